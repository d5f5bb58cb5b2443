package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"lightpath/internal/controller/driver"
	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
	"lightpath/internal/lab"
)

func (r *Rig) startSoftswitch(args ...string) error {
	r.order, r.chatter = "connection 1 ", "% the fan is dusty\r\n"
	r.Table = func() (fibres []driver.Fibre, _ error) {
		circuits, err := r.lab.Circuits(r.ctx)
		for _, c := range circuits {
			fibres = append(fibres, driver.Fibre{From: c.A, To: c.B}, driver.Fibre{From: c.B, To: c.A})
		}
		return fibres, err
	}
	r.Meddle = func(f driver.Fibre) error {
		return r.lab.ByHand(r.ctx, driver.Batch{Add: []fabric.Circuit{fabric.Join(f.From, f.To)}})
	}
	r.Clear = func() error {
		circuits, err := r.lab.Circuits(r.ctx)
		return cmp.Or(err, r.lab.ByHand(r.ctx, driver.Batch{Remove: circuits}))
	}
	return r.lab.StartDaemon(r.ctx, lab.Switch, args...)
}

func (r *Rig) accelerator() error {
	address, err := r.relayTo(func() (io.ReadWriteCloser, error) {
		return r.lab.Dial(r.ctx, lab.Switch, "tcp", r.lab.ConsoleAddress())
	})
	r.Config = fmt.Sprintf("driver: accelerator, address: '%v', password_file: switch.password", address)
	return cmp.Or(err, r.startSoftswitch())
}

// acceleratorSerial joins two pseudo-terminals as a null-modem cable would.
func (r *Rig) acceleratorSerial() error {
	front, frontPath, err := Terminal(r.ctx)
	if err != nil {
		return err
	}
	back, backPath, err := Terminal(r.ctx)
	if err != nil {
		return err
	}
	r.cannotDrop = true
	r.running.Go(func() { r.join(front, back) })
	r.Config = fmt.Sprintf("driver: accelerator, serial: %s, password_file: switch.password", frontPath)
	return r.startSoftswitch("--serial", backPath)
}

// Terminal makes a raw pseudo-terminal that lasts until the context ends.
// It returns the far end, and the path of the device.
func Terminal(ctx context.Context) (far *os.File, path string, _ error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, "", err
	}
	far = os.NewFile(uintptr(fd), "ptmx")
	index, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	err = cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	path = fmt.Sprintf("/dev/pts/%d", index)
	// The far end reads errors while nobody has the device open.
	held, openErr := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	context.AfterFunc(ctx, func() {
		_ = far.Close()
		_ = held.Close()
	})
	raw, rawErr := kernel.OpenSerial(path, kernel.DefaultBaud)
	return far, path, cmp.Or(err, openErr, rawErr, raw.Close())
}
