package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"lightpath/internal/daemon"
	"lightpath/internal/health"
)

// Recent is what an agent has that its file lacks. Questions are answered in the asker's process, where they hold
// up no probe.
type Recent struct {
	Batches  []Batch          `json:"batches"`
	Warnings []health.Warning `json:"warnings"`
	// SpeedUnknown says that no primary has a known speed, so that no time saved can be estimated.
	SpeedUnknown bool `json:"speed_unknown"`
}

// Question is about some time. Periods are named in the zone of From.
type Question struct {
	From, To time.Time
	By       By
	// Transfers is how many to list.
	Transfers int
}

// Answer is a report, what its reader should know, and the records that it is made of.
type Answer struct {
	Report
	Remarks []string `json:"remarks"`
	Records Records  `json:"-"`
}

// Ask gets the records from the agent that has a state directory. If none answers, the file will do.
func Ask(ctx context.Context, stateDir string, q Question) (Answer, error) {
	answer := Answer{Remarks: []string{}}
	var recent Recent
	client, err := daemon.Connect(daemon.Agent, stateDir)
	if err != nil && !errors.Is(err, daemon.ErrNoDaemon) {
		return answer, err
	}
	if err == nil {
		err = client.Get(ctx, daemon.RecentRoute, &recent)
	}
	path := Path(stateDir)
	answered := err == nil
	if err != nil {
		_, absent := os.Stat(path)
		if errors.Is(absent, fs.ErrNotExist) {
			return answer, err
		}
		answer.Remarks = append(answer.Remarks, "The agent does not answer, so this shows only what it has saved to disk.")
	}
	for _, warning := range recent.Warnings {
		answer.Remarks = append(answer.Remarks, fmt.Sprintf("Warning: %s. Remedy: %s.", warning.Cause, warning.Remedy))
	}
	if recent.SpeedUnknown {
		answer.Remarks = append(answer.Remarks,
			"The LAN's NIC reports no speed, so the time saved is unknown. Give the agent --speed IFACE=RATE.")
	}
	answer.Records, err = Read(ctx, path, recent.Batches, q.From, q.To)
	if err != nil && answered {
		answer.Remarks = append(answer.Remarks, fmt.Sprintf("Warning: only the latest records are shown, since %v.", err))
		err = nil
	}
	answer.Report = answer.Records.Report(q, time.Now())
	return answer, err
}
