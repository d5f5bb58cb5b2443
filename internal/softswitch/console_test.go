package softswitch

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/accelerator"
	"lightpath/internal/fabric"
)

// fibres stand in for the kernel. The end-to-end tests use the real one.
type fibres map[fabric.Circuit]bool

func (f fibres) join(c fabric.Circuit) error   { f[c] = true; return nil }
func (f fibres) part(c fabric.Circuit) error   { delete(f, c); return nil }
func (fibres) setCarrier(fabric.Circuit, bool) {}

func newConsole(optics fibres) *console {
	return &console{table: newTable(optics, []int{1, 2, 3, 4}, 0, 0), password: "secret", version: "v1", log: slog.New(slog.DiscardHandler)}
}

type script struct {
	net.Conn
	input  io.Reader
	output strings.Builder
}

func (s *script) Read(p []byte) (int, error)  { return s.input.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.output.Write(p) }

func converse(c *console, input string) string {
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // Skips the wait after a failed login.
	conn, _ := net.Pipe()
	defer conn.Close()
	s := &script{Conn: conn, input: strings.NewReader(input)}
	c.serve(ctx, s)
	return s.output.String()
}

func TestConsole(t *testing.T) {
	for input, want := range map[string]string{
		"connection 2 1\r\n  CONNECTION 3   4\nshow connections\n":            "> 1 <-> 2\r\n3 <-> 4\r\nOK",
		"connection 1 2\nconnection 3 4\nno connection 2 1\nshow connections": "> 3 <-> 4\r\nOK",
		"connection 1 2\nclear connections\nconnection 2 3\nshow connections": "> 2 <-> 3\r\nOK",
		"connection 1 2\nconnection 2 3\n":                                    "ERROR: port 2 is in use",
		"connection 1 9\n":                                                    "ERROR: there is no port 9",
		"connection 1 1\n":                                                    "ERROR: port 1 cannot",
		"no connection 1\n":                                                   "ERROR: give two port numbers",
		"clear connections 1 2\n":                                             "takes nothing",
		"version\n":                                                           "software switch v1, 4 ports",
		"help\n":                                                              "no connection [<port1> <port2>]",
		"\x1b[2J\n":                                                           `unknown command "\x1b[2J"`,
		strings.Repeat("x", 999):                                              "a line may have 256 bytes",
	} {
		if got := converse(newConsole(fibres{}), "admin\nsecret\n"+input); !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q in it", input, got, want)
		}
	}
	for _, input := range []string{"admin\nwrong\n", "root\nsecret\n", "admin\nsecret\nquit\n"} {
		optics := fibres{}
		if converse(newConsole(optics), input+"connection 1 2\n"); len(optics) > 0 {
			t.Errorf("a command was obeyed after %q", input)
		}
	}
}

func FuzzConsole(f *testing.F) {
	f.Add("connection 1 2\nconnection 3 4\nno connection 1 2\nshow connections\nhelp\nclear connections\nquit\n")
	f.Fuzz(func(t *testing.T, input string) {
		optics, used := fibres{}, map[int]bool{}
		c := newConsole(optics)
		converse(c, "admin\nsecret\n"+input)
		for _, circuit := range c.table.list() {
			if used[circuit.A] || used[circuit.B] || !optics[circuit] || len(optics) != len(c.table.list()) {
				t.Fatalf("the table is %v, and the fibres are %v", c.table.list(), optics)
			}
			used[circuit.A], used[circuit.B] = true, true
		}
	})
}

func driverOf(c *console, password string) *accelerator.Console {
	device := accelerator.New(driver.Settings{Password: password})
	device.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		listener, err := net.Listen(network, "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		go func() {
			defer listener.Close()
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				c.serve(ctx, conn)
			}
		}()
		return net.Dial(network, listener.Addr().String())
	}
	return device
}

func TestTheDriverAndTheConsoleAgree(t *testing.T) {
	circuits := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fabric.Circuit {
		return fabric.Join(rapid.IntRange(1, 5).Draw(t, "a"), rapid.IntRange(1, 5).Draw(t, "b"))
	}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		optics, model := fibres{}, fibres{}
		device := driverOf(newConsole(optics), "secret")
		defer device.Close()
		for range 4 {
			batch := driver.Batch{Remove: circuits.Draw(t, "remove"), Add: circuits.Draw(t, "add")}
			results, err := device.Apply(t.Context(), batch)
			if err != nil || len(results) != len(batch.Remove)+len(batch.Add) {
				t.Fatalf("got %v, %v", results, err)
			}
			for i, result := range results {
				if result.Outcome == driver.Done && i < len(batch.Remove) {
					delete(model, result.Circuit)
				} else if result.Outcome == driver.Done {
					model[result.Circuit] = true
				}
			}
			listed, err := device.List(t.Context())
			if err != nil || len(listed) != len(model) || slices.ContainsFunc(listed, func(c driver.Connection) bool { return !model[c.Circuit] }) {
				t.Fatalf("listed %v, %v; want %v", listed, err, model)
			}
		}
	})
	if _, err := driverOf(newConsole(fibres{}), "wrong").List(t.Context()); !errors.Is(err, accelerator.ErrLogin) {
		t.Errorf("a wrong password gave %v", err)
	}
}
