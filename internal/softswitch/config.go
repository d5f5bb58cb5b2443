package softswitch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/softswitch/crossbar"
)

// Config is a software switch's settings.
type Config struct {
	Ports        Ports
	PasswordFile string
	Listen       config.Address
	// Delay is how long a connection takes to make. LinkUp is how long its ports have no carrier after that.
	Delay, LinkUp time.Duration
	// Defaults are the connections of a first start.
	// CycleTime is how long the cycle holds a pairing, once its links are up.
	Defaults  Circuits
	CycleTime time.Duration
	// Serial, Management and StateDir may be empty.
	Serial               string
	Baud                 int
	Management, StateDir string
	Version              string
}

// DefaultConfig lacks the ports and the password.
func DefaultConfig() Config {
	return Config{
		Listen: "127.0.0.1:7423", CycleTime: 5 * time.Second, Baud: kernel.DefaultBaud, Version: daemon.Version(),
	}
}

func (c Config) portNumbers() []int { return slices.Sorted(maps.Keys(c.Ports)) }

// Check refuses settings that are out of range, or contradict each other.
func (c Config) Check() error {
	if len(c.Ports) < 2 {
		return errors.New("a switch needs at least two ports, as in --port 1=eth1 --port 2=eth2")
	}
	if c.CycleTime < 10*time.Millisecond || c.Baud <= 0 {
		return errors.New("--cycle-time must be 10ms or more, and --baud above zero")
	}
	err := checkFree(c.portNumbers(), nil, c.Defaults)
	if err != nil {
		return fmt.Errorf("--connect: %w; name each --port at most once", err)
	}
	if slices.Contains(slices.Collect(maps.Values(c.Ports)), c.Management) {
		return fmt.Errorf("%s is both a port and --mgmt; choose one", c.Management)
	}
	return nil
}

// Ports names the interface behind each port number.
type Ports map[int]string

// Set adds one, in the form 1=eth1.
func (p *Ports) Set(text string) error {
	numberText, name, _ := strings.Cut(text, "=")
	number, err := strconv.Atoi(numberText)
	switch {
	case err != nil || number < 1 || number > fabric.MaxSwitchPort || fabric.CheckInterfaceName(name) != nil:
		return fmt.Errorf("%q is not NUMBER=IFACE; write it like 1=eth1", text)
	case (*p)[number] != "" || slices.Contains(slices.Collect(maps.Values(*p)), name):
		return fmt.Errorf("port %d or %s is given twice; remove one", number, name)
	case len(*p) == crossbar.MaxPorts:
		return fmt.Errorf("more than %d ports; give fewer", crossbar.MaxPorts)
	case *p == nil:
		*p = Ports{}
	}
	(*p)[number] = name
	return nil
}

func (Ports) String() string { return "" }

// Type names the value in help texts.
func (*Ports) Type() string { return "number=iface" }

// Circuits is a list of connections.
type Circuits []fabric.Circuit

// Set adds one, in the form 1-2.
func (c *Circuits) Set(text string) error {
	circuit, err := parseCircuit(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("-=:, ", r) }))
	if err != nil {
		return fmt.Errorf("%q is not two ports; write them like 1-2", text)
	}
	*c = append(*c, circuit)
	return nil
}

func (Circuits) String() string { return "" }

// Type names the value in help texts.
func (*Circuits) Type() string { return "port-port" }
