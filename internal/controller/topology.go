package controller

import (
	"errors"
	"fmt"
	"strings"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
)

// Topology is a file that lists the circuits to pin.
type Topology struct {
	Circuits [][2]string
	file     *config.File
}

// LoadTopology reads a file like `circuits: [[a, b], [c/eth2, d]]`.
func LoadTopology(path string) (t Topology, err error) {
	var written struct {
		Circuits [][]string `yaml:"circuits" config:"bare"`
	}
	t.file, err = config.Load(path, &written)
	if err != nil {
		return t, err
	}
	t.Circuits = [][2]string{}
	if len(written.Circuits) == 0 && (written.Circuits == nil || !t.file.Has("circuits")) {
		return t, t.file.Errorf("circuits",
			"no circuits are listed; write lines like `- [a, b]` under `circuits:`, or `circuits: []` to remove all pins")
	}
	for i, ends := range written.Circuits {
		ends = strings.Fields(strings.ReplaceAll(strings.Join(ends, " "), ",", " "))
		if len(ends) != 2 {
			return t, t.blame(i, errors.New("a circuit joins two hosts; write it like `- [a, b]` or `- [a/eth2, b]`"))
		}
		t.Circuits = append(t.Circuits, [2]string(ends))
	}
	return t, nil
}

func (t Topology) blame(place int, err error) error {
	key := fmt.Sprintf("[%d]", place)
	if t.file.Has(key) {
		return t.file.Errorf(key, "%w", err)
	}
	return t.file.Errorf(fmt.Sprintf("circuits[%d]", place), "%w", err)
}

// Explain names the line that a controller's refusal is about, if it is about one.
func (t Topology) Explain(err error) error {
	problem, refused := errors.AsType[*daemon.Problem](err)
	if refused && len(problem.Errors) > 0 && problem.Errors[0].Location == "body.circuits" {
		place, isPlace := problem.Errors[0].Value.(float64)
		if isPlace {
			return t.blame(int(place), err)
		}
	}
	return err
}
