package softswitch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lightpath/internal/fabric"
)

type handler func(c *console, ctx context.Context, arguments []string) (lines []string, err error)

type command struct {
	name, arguments, help string
	run                   handler
}

func commands() []command {
	return []command{
		{"connection", "<port1> <port2>", "join two free ports, both ways", (*console).connect},
		{"no connection", "[<port1> <port2>]", "part two ports, or all", (*console).disconnect},
		{"default connection", "", "have just the connections that --connect gave at the start", (*console).connectDefaults},
		{
			"connection cycle", "",
			"take all ports, and pair each with every other in turn, over and over", (*console).startCycle,
		},
		{"no connection cycle", "", "stop that, and restore the connections from before it", (*console).stopCycle},
		{"show connections", "", "list the connections", (*console).list},
		{"clear connections", "", "part all ports", (*console).disconnect},
		{
			"ip address", "[dhcp | <addr>[/<bits>]]",
			"lease an address, or set a fixed one; alone, show it", (*console).setAddress,
		},
		{"no ip address dhcp", "", "stop leasing, and keep the present address until another is set", (*console).stopDHCP},
		{"no ip address", "", "remove the address and the gateway", (*console).removeAddress},
		{"show ip address", "", "show the address", (*console).setAddress},
		{"ip netmask", "[<mask>]", "set the netmask, as 255.255.252.0 or /22; alone, show it", (*console).setNetmask},
		{"default ip netmask", "", "set the netmask to 255.255.255.0", (*console).resetNetmask},
		{"show ip netmask", "", "show the netmask", (*console).setNetmask},
		{"ip default-gateway", "[<addr>]", "set the gateway; alone, show it", (*console).setGateway},
		{"no ip default-gateway", "", "remove the gateway", (*console).removeGateway},
		{"default ip default-gateway", "", "the same, since the default is none", (*console).removeGateway},
		{"show ip default-gateway", "", "show the gateway", (*console).setGateway},
		{"show ip interface", "", "show the interface and all its settings", (*console).showInterface},
		{"version", "", "name this switch and its ports", (*console).showVersion},
		{"show version", "", "the same as version", (*console).showVersion},
		{"help", "[<words>]", "explain the commands, or those that have these words", (*console).showHelp},
		{"show help", "[<words>]", "the same as help", (*console).showHelp},
		{"quit", "", "log out", (*console).quit},
	}
}

// findCommand picks the one with the longest name.
func findCommand(words []string) (found *command, arguments []string) {
	for _, candidate := range commands() {
		name := strings.Fields(candidate.name)
		matches := len(words) >= len(name) && slices.Equal(words[:len(name)], name)
		if matches && (found == nil || len(candidate.name) > len(found.name)) {
			found = &candidate
			arguments = words[len(name):]
		}
	}
	return found, arguments
}

func parseCircuit(arguments []string) (fabric.Circuit, error) {
	if len(arguments) == 2 {
		a, errA := strconv.Atoi(arguments[0])
		b, errB := strconv.Atoi(arguments[1])
		if errA == nil && errB == nil {
			return fabric.Join(a, b), nil
		}
	}
	return fabric.Circuit{}, errors.New("give two port numbers, as in `connection 1 2`")
}

// changed logs and saves a change to the connections that has been made.
func (c *console) changed(what string, err error) error {
	if err != nil {
		return err
	}
	c.log.Info(what)
	return c.save(false)
}

func (c *console) connect(ctx context.Context, arguments []string) ([]string, error) {
	circuit, err := parseCircuit(arguments)
	if err == nil {
		err = c.unlessCycling(func() error { return c.table.connect(ctx, circuit) })
	}
	return nil, c.changed("connected "+circuit.String(), err)
}

func (c *console) disconnect(ctx context.Context, arguments []string) ([]string, error) {
	if len(arguments) == 0 {
		return nil, c.changed("disconnected all", c.replace(ctx, nil))
	}
	circuit, err := parseCircuit(arguments)
	if err == nil {
		err = c.unlessCycling(func() error { return c.table.disconnect(circuit) })
	}
	return nil, c.changed("disconnected "+circuit.String(), err)
}

func (c *console) connectDefaults(ctx context.Context, _ []string) ([]string, error) {
	return nil, c.changed("restored the default connections", c.replace(ctx, c.config.Defaults))
}

func (c *console) startCycle(context.Context, []string) ([]string, error) {
	c.beginCycle()
	return nil, c.changed("started the cycle", nil)
}

func (c *console) stopCycle(ctx context.Context, _ []string) ([]string, error) {
	return nil, c.changed("stopped the cycle", c.endCycle(ctx))
}

func (c *console) list(context.Context, []string) (lines []string, _ error) {
	for _, circuit := range c.table.list() {
		lines = append(lines, fmt.Sprintf("%d <-> %d", circuit.A, circuit.B))
	}
	return lines, nil
}

func (c *console) showVersion(context.Context, []string) ([]string, error) {
	return []string{fmt.Sprintf("Lightpath software switch %s, %d ports", c.config.Version, len(c.table.ports))}, nil
}

func (*console) showHelp(_ context.Context, words []string) (lines []string, _ error) {
	for _, command := range commands() {
		if strings.Contains(command.name, strings.Join(words, " ")) {
			lines = append(lines, fmt.Sprintf("%-36s %s", command.name+" "+command.arguments, command.help))
		}
	}
	if lines == nil {
		return nil, fmt.Errorf("no command has %+q in it; `help` lists them all", strings.Join(words, " "))
	}
	return lines, nil
}

func (c *console) quit(context.Context, []string) ([]string, error) {
	c.last = func() {}
	return nil, nil
}
