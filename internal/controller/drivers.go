package controller

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/accelerator"
	"lightpath/internal/controller/driver/calient"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/driver/netconf"
	"lightpath/internal/controller/driver/openflow"
	"lightpath/internal/controller/driver/polatis"
	"lightpath/internal/controller/driver/program"
	"lightpath/internal/fabric"
)

// kind is a driver, or one protocol of a driver that has several. The first of those is its default.
type kind struct {
	driver, protocol string
	// ways are the keys that can say where the switch is; one is given. needs are required, and takes optional.
	ways, needs, takes []string
	// tcpPort completes an address that has none.
	tcpPort       string
	timeout, poll time.Duration
	// parsePort and checkCredential are nil where ports are numbers, and any text will do.
	parsePort       func(string) (int, error)
	checkCredential func(string) error
	open            func(SwitchConfig, line.Settings) driver.Device
}

var kinds = []kind{
	{
		driver: "accelerator", ways: []string{"address", "serial"}, needs: []string{"password_file"}, takes: []string{"baud"},
		tcpPort: "7423", timeout: 5 * time.Second,
		open: func(_ SwitchConfig, link line.Settings) driver.Device { return accelerator.New(link) },
	},
	{
		driver:   "polatis",
		protocol: "scpi",
		ways:     []string{"address", "serial"},
		takes:    []string{"baud", "fibres", "max_batch"},
		tcpPort:  "5025",
		open:     func(_ SwitchConfig, link line.Settings) driver.Device { return polatis.NewSCPI(link) },
	},
	{
		driver: "polatis", protocol: "netconf", ways: []string{"address"}, needs: []string{"user", "host_key"},
		takes:   []string{"password_file", "identity_file", "fibres", "egress_offset", "max_batch"},
		tcpPort: "830",
		timeout: 30 * time.Second,
		open: func(sw SwitchConfig, link line.Settings) driver.Device {
			return polatis.NewNETCONF(netconf.New(netconf.OverSSH(link, sw.HostKey, sw.identity)), sw.EgressOffset)
		},
	},
	{
		driver: "calient", ways: []string{"address"}, needs: []string{"user", "password_file"}, takes: []string{"fibres"},
		tcpPort: "3083", parsePort: calient.ParsePort, checkCredential: calient.CheckCredential,
		open: func(_ SwitchConfig, link line.Settings) driver.Device { return calient.New(link) },
	},
	{
		driver: "openflow", ways: []string{"address", "socket", "listen"},
		takes: []string{"datapath_id", "table", "fibres", "max_batch"}, tcpPort: "6653",
		open: func(sw SwitchConfig, link line.Settings) driver.Device {
			return openflow.New(link, sw.DatapathID, sw.Table)
		},
	},
	{
		driver: "exec", ways: []string{"command"}, takes: []string{"max_batch"}, timeout: time.Minute, poll: 30 * time.Second,
		open: func(sw SwitchConfig, link line.Settings) driver.Device {
			return program.Program{Settings: link, Switch: sw.Name, Command: sw.Command, Dir: sw.dir}
		},
	},
}

// Drivers names the drivers.
func Drivers() (names []string) {
	for _, k := range kinds {
		names = append(names, k.driver)
	}
	return slices.Compact(names)
}

// Protocols names those of a driver that has several, the default first.
func Protocols(driver string) (names []string) {
	for _, k := range kinds {
		if strings.EqualFold(k.driver, driver) && k.protocol != "" {
			names = append(names, k.protocol)
		}
	}
	return names
}

// findKind returns, with an error, the key that is to blame.
func findKind(driver, protocol string) (_ kind, key string, _ error) {
	for _, k := range kinds {
		if strings.EqualFold(k.driver, driver) && (protocol == "" || strings.EqualFold(k.protocol, protocol)) {
			return k, "", nil
		}
	}
	protocols := Protocols(driver)
	if protocols != nil {
		return kind{}, "protocol", fmt.Errorf("the driver %s has no protocol %q; choose %s",
			driver, protocol, strings.Join(protocols, " or "))
	}
	if slices.Contains(Drivers(), strings.ToLower(driver)) {
		return kind{}, "protocol", fmt.Errorf("the driver %s has only one protocol; remove `protocol`", driver)
	}
	return kind{}, "driver", fmt.Errorf("there is no driver %q; choose from %s", driver, strings.Join(Drivers(), ", "))
}

func (k kind) String() string {
	if k.protocol == "" {
		return k.driver
	}
	return k.driver + " over " + k.protocol
}

func (k kind) keys() []string { return slices.Concat(k.ways, k.needs, k.takes) }

// missing lists the keys that a switch of this kind needs besides those that it has.
func (k kind) missing(has func(key string) bool) []string {
	needs := slices.Clone(k.needs)
	if !slices.ContainsFunc(k.ways, has) {
		needs = slices.Insert(needs, 0, k.ways[0])
	}
	if has("listen") { // Any bridge may call.
		needs = append(needs, "datapath_id")
	}
	if slices.Contains(k.takes, "identity_file") && !has("identity_file") {
		needs = append(needs, "password_file")
	}
	return slices.DeleteFunc(needs, has)
}

func (k kind) port(text string) (int, error) {
	if k.parsePort != nil {
		return k.parsePort(text)
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 || number > fabric.MaxSwitchPort {
		return 0, fmt.Errorf("there is no port %q; they go from 1 to %d", text, fabric.MaxSwitchPort)
	}
	return number, nil
}
