package e2e

import (
	"testing"

	"lightpath/internal/lab/workload"
	"lightpath/internal/testenv"
)

func TestRealProgramsAreMoved(t *testing.T) {
	for _, job := range workload.Jobs {
		t.Run(job.Name, func(t *testing.T) {
			testenv.NeedPrograms(t, job.Needs...)
			b := up(t, cable)
			const size = 64 << 20
			run, err := job.Prepare(bounded(t), b.Lab, size)
			must(t, err)
			sent := b.sentBy("a", []string{"eth1", "eth0"}, func() { _, err = run(bounded(t)) })
			must(t, err)
			if sent[0] < size*3/4 || sent[1] > size/4 {
				t.Errorf("%d bytes left by the port, and %d by the primary", sent[0], sent[1])
			}
		})
	}
}
