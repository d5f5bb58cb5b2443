package e2e

import (
	"testing"

	"lightpath/internal/agent/host"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

func TestAgentsAndMeasurementsSeeTheSameSpeed(t *testing.T) {
	b := up(t, cable, idle("a", "b"))
	b.sh("a", "ip link add upper link eth1 type macvlan && ip link set eth1 up && ip link set upper up")
	for command, want := range map[string]fabric.Rate{
		"tc qdisc add dev eth1 root tbf rate 40mbit burst 32k latency 10ms": 40 * fabric.Mbit,
		"tc qdisc add dev eth1 root handle 1: htb default 1 && " +
			"tc class add dev eth1 parent 1: classid 1:1 htb rate 30mbit": 30 * fabric.Mbit,
	} {
		b.sh("a", "tc qdisc del dev eth1 root; %s", command)
		for _, name := range []string{"eth1", "upper"} {
			must(t, b.Do("a", func() error {
				found, _, err := host.Survey(host.Choices{Ports: []string{name}})
				if err != nil {
					return err
				}
				ofAgent, measured := found.Ports[0].Speed, kernel.SpeedOf(name)
				if ofAgent != want || measured != want {
					t.Errorf("%s: an agent sees %v on %s, and a measurement %v", command, ofAgent, name, measured)
				}
				return nil
			}))
		}
	}
}
