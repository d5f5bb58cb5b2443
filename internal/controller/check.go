package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/controller/store"
)

// Report is what Check has found.
type Report struct {
	Switches []SwitchReport `json:"switches"`
	// EtcdOutages are the members that do not work, while another does.
	EtcdOutages []store.Outage `json:"etcd_outages,omitempty"`
}

// SwitchReport is what a switch showed of itself.
type SwitchReport struct {
	Name      string `json:"name"`
	Driver    string `json:"driver"`
	Place     string `json:"place"`
	Reachable bool   `json:"reachable"`
	Model     string `json:"model"`
	// Problem is empty if the controller could work with the switch.
	Problem     string             `json:"problem"`
	Connections []ConnectionReport `json:"connections"`
	// UnfitPorts get no circuits. The others can be used, so they are no Problem.
	UnfitPorts []UnfitPort `json:"unfit_ports"`
}

// UnfitPort is a port of the config whose state is disabled or failed. End is empty if the config names no host.
type UnfitPort struct {
	Port  int    `json:"port"`
	End   string `json:"end"`
	State string `json:"state"`
}

// ConnectionReport is an entry of a switch's table. An end is empty if its port is not in the config.
type ConnectionReport struct {
	Ports [2]int    `json:"ports"`
	Ends  [2]string `json:"ends"`
	Half  bool      `json:"half"`
	// Foreign says that the switch marks it as someone else's.
	Foreign bool `json:"foreign"`
}

// Check reads the key, reaches etcd if there is one, and logs in to each switch and lists it.
// It changes nothing, here or there.
func Check(ctx context.Context, settings Config) (report Report, err error) {
	_, err = config.ReadKeys(settings.KeyFile)
	if err != nil {
		return report, settings.file.Errorf("key_file", "%w", err)
	}
	if settings.Etcd.shared != nil {
		report.EtcdOutages, err = settings.Etcd.shared.Check(ctx)
		if err != nil {
			return report, settings.file.Errorf("etcd", "%w; check `etcd` here, and `etcdctl endpoint health`", err)
		}
	} else {
		err = store.CheckFile(settings.StateDir)
		if err != nil {
			return report, err
		}
	}
	for _, sw := range settings.Switches {
		report.Switches = append(report.Switches, checkSwitch(ctx, sw, tracer(settings.Trace, sw.Name)))
	}
	return report, ctx.Err()
}

func checkSwitch(ctx context.Context, sw SwitchConfig, trace func(string)) SwitchReport {
	report := SwitchReport{Name: sw.Name, Driver: sw.kind.String(), Place: sw.place(), Connections: []ConnectionReport{}}
	report.UnfitPorts = []UnfitPort{}
	device := sw.Open(trace)
	defer device.Close()
	connections, err := device.List(ctx)
	if err != nil {
		report.Problem = err.Error()
		if errors.Is(err, line.ErrLogin) {
			report.Problem += "; check the user and the password or key that the config gives for it"
		}
		return report
	}
	var missing []int
	report.Reachable = true
	report.Model, missing = device.Describe()
	if len(missing) > 0 {
		written := slices.DeleteFunc(slices.Sorted(maps.Keys(sw.Ports)), func(text string) bool {
			number, _ := sw.kind.port(text)
			return !slices.Contains(missing, number)
		})
		report.Problem = fmt.Sprintf("it lacks the ports %v; correct `ports` or `fibres`", written)
	}
	for _, connection := range connections {
		report.Connections = append(report.Connections, ConnectionReport{
			Ports: [2]int{connection.A, connection.B},
			Ends:  [2]string{sw.ports[connection.A].Written.String(), sw.ports[connection.B].Written.String()},
			Half:  connection.Half, Foreign: connection.Foreign,
		})
	}
	unfit := device.Unfit()
	for _, port := range slices.Sorted(maps.Keys(unfit)) {
		report.UnfitPorts = append(report.UnfitPorts, UnfitPort{port, sw.ports[port].Written.String(), unfit[port]})
	}
	return report
}

func tracer(out io.Writer, name string) func(string) {
	if out == nil {
		return nil
	}
	return func(line string) { fmt.Fprintln(out, time.Now().Format("15:04:05.000"), name, line) }
}
