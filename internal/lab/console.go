package lab

import (
	"context"
	"fmt"
	"net"
	"time"

	"lightpath/internal/config"
	"lightpath/internal/controller/driver"
	"lightpath/internal/controller/driver/accelerator"
	"lightpath/internal/controller/driver/line"
	"lightpath/internal/fabric"
)

// console reaches the software switch, as an operator would.
func (l *Lab) console() (*driver.Switch, error) {
	password, err := config.ReadSecret(l.Path("switch.password"))
	var layout driver.Layout
	for _, end := range l.portEnds() {
		layout.Ports = append(layout.Ports, end.number)
	}
	return driver.New(accelerator.New(line.Settings{
		Address: l.ConsoleAddress(), Password: password, Timeout: time.Minute + l.SwitchDelay,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			return l.Dial(ctx, Switch, network, address)
		},
	}), layout), err
}

// Circuits asks the software switch what it has connected.
func (l *Lab) Circuits(ctx context.Context) (circuits []fabric.Circuit, err error) {
	console, err := l.console()
	if err != nil {
		return nil, err
	}
	defer console.Close()
	connections, err := console.List(ctx)
	for _, connection := range connections {
		circuits = append(circuits, connection.Circuit)
	}
	return circuits, err
}

// ByHand changes the software switch behind the controller's back.
func (l *Lab) ByHand(ctx context.Context, batch driver.Batch) error {
	console, err := l.console()
	if err != nil {
		return err
	}
	defer console.Close()
	results, _, err := console.Apply(ctx, batch)
	for _, result := range results {
		if result.Outcome != driver.Done && err == nil {
			return fmt.Errorf("circuit %v: %s", result.Circuit, result.Detail)
		}
	}
	return err
}
