package softswitch

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
)

// fibres stand in for the kernel. The end-to-end tests use the real one.
type fibres map[fabric.Circuit]bool

func (f fibres) join(c fabric.Circuit) error {
	f[c] = true
	return nil
}

func (f fibres) part(c fabric.Circuit) error {
	delete(f, c)
	return nil
}

func (fibres) setCarrier(fabric.Circuit, bool) {}

func newSwitch(optics fibres) *appliance {
	config := Config{Version: "v1", Defaults: Circuits{fabric.Join(1, 4)}, CycleTime: time.Hour}
	return newAppliance(config, newTable(optics, []int{1, 2, 3, 4}, 0, 0), "secret", slog.New(slog.DiscardHandler))
}

type script struct {
	stream
	input  io.Reader
	output strings.Builder
}

func (s *script) Read(p []byte) (int, error)  { return s.input.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.output.Write(p) }
func (*script) SetDeadline(time.Time) error   { return nil }

func converse(a *appliance, echoes bool, input string) string {
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // Skips the wait after a failed login.
	s := &script{input: strings.NewReader(input)}
	_ = (&console{appliance: a, terminal: newTerminal(s, echoes), log: a.log}).serve(ctx)
	_ = a.endCycle(ctx)
	return s.output.String()
}

func TestConsole(t *testing.T) {
	for input, want := range map[string]string{
		"connection 2 1\r\n  CONNECTION 3   4\rshow connections":                            "> 1 <-> 2\r\n3 <-> 4\r\nOK",
		"connection 1 2\nconnection 3 4\nno connection 2 1\nshow connections":               "> 3 <-> 4\r\nOK",
		"connection 1 2\nclear connections\nconnection 2 3\nshow connections":               "> 2 <-> 3\r\nOK",
		"connection 1 2\ndefault connection\nshow connections":                              "> 1 <-> 4\r\nOK",
		"connection 1 3\nconnection cycle\nno connection cycle\nshow connections":           "> 1 <-> 3\r\nOK",
		"connection cycle\nclear connections\nconnection 1 2\nshow connections":             "> 1 <-> 2\r\nOK",
		"quit\x15connection 1 3\x7f2\nshow connections":                                     "> 1 <-> 2\r\nOK",
		"connection 1 2" + strings.Repeat(" ", 999) + "3\nconnection 1 3\nshow connections": "> 1 <-> 3\r\nOK",

		"connection cycle\nconnection 1 2": "ERROR: the cycle has all ports",
		"connection 1 2\nconnection 2 3":   "ERROR: port 2 is in use",
		"connection 1 9":                   "ERROR: there is no port 9",
		"connection 1 1":                   "ERROR: port 1 cannot",
		"no connection 1":                  "ERROR: give two port numbers",
		"clear connections 1 2":            "takes nothing",
		"show version":                     "software switch v1, 4 ports",
		"\x1b[2J":                          `unknown command "\x1b[2J"`,
		strings.Repeat("x", 999):           "a line may have 256 bytes",
	} {
		got := converse(newSwitch(fibres{}), false, "admin\nsecret\n"+input+"\n")
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q in it", input, got, want)
		}
	}
	const command = "connection 1 2\n"
	for _, input := range []string{
		"admin\nwrong\n" + command, "root\nsecret\n" + command, "admin\nsecret\nquit\n" + command,
		"admin\nsecret\n\x04" + command, "admin\nsecret\nconnection 1 2",
	} {
		optics := fibres{}
		converse(newSwitch(optics), false, input)
		if len(optics) > 0 {
			t.Errorf("a command was obeyed in %q", input)
		}
	}
}

func TestEveryCommandHasHelpAndIPNeedsAnInterface(t *testing.T) {
	for _, command := range commands() {
		got := converse(newSwitch(fibres{}), false, fmt.Sprintf("admin\nsecret\nhelp %s\n%[1]s ?\n%[1]s\n", command.name))
		if strings.Count(got, command.help+"\r\n") < 2 ||
			strings.Contains(got, "--mgmt") != slices.Contains(strings.Fields(command.name), "ip") {
			t.Errorf("%s gave %q", command.name, got)
		}
	}
}

func TestASerialLineEchoesAllButThePassword(t *testing.T) {
	got := converse(newSwitch(fibres{}), true, "\radmin\rsecret\rquit\r")
	if got != "login: \r\nlogin: admin\r\npassword: \r\nOK\r\nlightpath> quit\r\nOK\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestACycleMeetsEveryPairOnceAndRepeats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ports := rapid.SliceOfNDistinct(rapid.IntRange(1, 99), 2, 20, rapid.ID).Draw(t, "ports")
		rounds, met := len(ports)-1+len(ports)%2, map[fabric.Circuit]bool{}
		for round := range rounds {
			circuits := fabric.Tournament(ports, round)
			err := checkFree(ports, nil, circuits)
			if err != nil || !slices.Equal(circuits, fabric.Tournament(ports, round+rounds)) {
				t.Fatalf("round %d is %v: %v", round, circuits, err)
			}
			for _, circuit := range circuits {
				met[circuit] = true
			}
		}
		if len(met) != len(ports)*(len(ports)-1)/2 {
			t.Fatalf("only these met: %v", met)
		}
	})
}

func TestGuessesFromOneSourceWaitTheirTurn(t *testing.T) {
	g, now := &newSwitch(fibres{}).gate, time.Now()
	guesser := netip.MustParsePrefix("192.0.2.1/32")
	other := netip.MustParsePrefix("192.0.2.2/32")
	for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second} {
		admitted, _, wait := g.try(now, guesser, "admin", "guess")
		if admitted || wait != want {
			t.Fatalf("got %v and a wait of %v, want %v", admitted, wait, want)
		}
		_, judged, _ := g.try(now.Add(want-1), guesser, "admin", "secret")
		if judged {
			t.Fatal("a second connection got an answer early")
		}
		admitted, _, _ = g.try(now, other, "admin", "secret")
		if !admitted {
			t.Fatal("another source was held up")
		}
		now = now.Add(want)
	}
}

func FuzzConsole(f *testing.F) {
	f.Add("connection 1 2\nconnection cycle\nno connection cycle\nno connection 1 2\ndefault connection\nhelp ip\n" +
		"clear connections\nquit\n")
	f.Fuzz(func(t *testing.T, input string) {
		optics := fibres{}
		a := newSwitch(optics)
		converse(a, true, "admin\nsecret\n"+input)
		listed := a.table.list()
		if checkFree(a.table.ports, nil, listed) != nil || len(optics) != len(listed) ||
			slices.ContainsFunc(listed, func(c fabric.Circuit) bool { return !optics[c] }) {
			t.Fatalf("the table is %v, and the fibres are %v", listed, optics)
		}
	})
}
