// Package stock boots Debian's own kernel under QEMU, with emulated NICs and this machine's files. It has the
// drivers, bonds, VLANs and qdiscs that a development kernel may lack. The guest has no way out.
package stock

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Emulator is the program that Run needs.
const Emulator = "qemu-system-x86_64"

// KernelVariable names the directory that tools/stock-kernel.sh has filled.
const KernelVariable = "LIGHTPATH_STOCK_KERNEL"

// Ifupdown2 is where a guest finds the files of that package, from the root on.
const Ifupdown2 = "/run/ifupdown2"

const guestVariable = "LIGHTPATH_STOCK_GUEST"

// statusFile gets the job's exit status through a serial port of its own. On the console, the kernel writes into the
// middle of lines.
const statusFile = "status"

// Drivers are those of the emulated NICs. The Accelerator itself came with an e1000.
var Drivers = []string{"e1000", "virtio_net", "vmxnet3"}

// SerialAdapters are the ends of a job's serial cable, as udev names them.
var SerialAdapters = [2]string{
	"/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_0-if00-port0",
	"/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_1-if00-port0",
}

// USBDriver is the module of the guest's USB bus. To load it plugs the SerialAdapters in, and to remove it pulls them.
const USBDriver = "xhci_pci"

//go:embed systemd.sh
var becomeSystemd []byte

// InGuest reports whether this process runs under the stock kernel.
func InGuest() bool { return os.Getenv(guestVariable) != "" }

// Job is a program to run in a guest, as root.
type Job struct {
	// Program is copied in, and Files beside it. The rest of the machine's files are there to read.
	Program string
	Args    []string
	Files   []string
	Env     []string
	// Drivers each get two cables, which Cables names.
	Drivers []string
	// Tap, if set, is one in the caller's namespace. The guest's eth0 is plugged into it, with virtio and its offloads.
	Tap string
	// Systemd makes that the first process, and the job a service. The root is then a new, writable one that has
	// only /usr of the machine's files.
	Systemd bool
	// SerialCable joins the two SerialAdapters.
	SerialCable bool
	Output      io.Writer
}

// Cables names the NICs at the ends of a driver's two cables.
func Cables(driver string) (first, second [2]string) {
	return [2]string{driver + "-0", driver + "-1"}, [2]string{driver + "-2", driver + "-3"}
}

// Path is where a guest finds one of its job's files.
func Path(file string) string { return filepath.Join("/run/job", filepath.Base(file)) }

// errStaleCode is a fault of QEMU before 8.1. While the kernel patches its own code, it sets a breakpoint there, and
// the other processor can meet that after it has been removed.
var errStaleCode = errors.New("the emulator ran code that the kernel had replaced")

// Run boots a guest for a job, and fails if the job does. Only errStaleCode, which is no fault of the job, gets
// another boot.
func Run(ctx context.Context, job Job) error {
	const mostBoots = 3
	for boots := 1; ; boots++ {
		err := boot(ctx, job)
		if !errors.Is(err, errStaleCode) || boots == mostBoots {
			return err
		}
		fmt.Fprintf(job.Output, "%v; booting again\n", err)
	}
}

func boot(ctx context.Context, job Job) error {
	kernel := os.Getenv(KernelVariable)
	_, err := os.Stat(filepath.Join(kernel, "vmlinuz"))
	if err != nil {
		return fmt.Errorf("%s names no kernel; `make test` and `make bench` unpack one", KernelVariable)
	}
	dir, err := os.MkdirTemp("", "lightpath-stock")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	err = job.prepare(dir, kernel)
	if err != nil {
		return err
	}

	// The signal comes when the thread that started it ends, and labs end threads all the time.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	qemu := exec.CommandContext(ctx, Emulator, job.machine(dir, kernel)...)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	console, err := qemu.StdoutPipe()
	if err != nil {
		return err
	}

	qemu.Stderr = qemu.Stdout
	err = qemu.Start()
	if err != nil {
		return err
	}
	staleCode := copyConsole(job.Output, console)
	err = qemu.Wait()
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", Emulator, err), ctx.Err())
	}
	if staleCode {
		return errStaleCode
	}

	written, err := os.ReadFile(filepath.Join(dir, statusFile))
	if err != nil {
		return err
	}
	status := strings.TrimSpace(string(written))
	if status != "0" {
		return fmt.Errorf("the guest ended with the status %q", status)
	}
	return nil
}

// copyConsole leaves out what the emulator and the kernel say on every run.
func copyConsole(output io.Writer, console io.Reader) (staleCode bool) {
	lines := bufio.NewReader(console)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return staleCode
		}
		line = strings.TrimRight(line, "\r\n")
		staleCode = staleCode || strings.Contains(line, "Oops: int3:")
		if !strings.Contains(line, "is not connected to host network") && !strings.HasSuffix(line, "sysrq: Resetting") {
			fmt.Fprintln(output, line)
		}
	}
}

// processor lacks CMPXCHG16B, which the kernel's allocator would use. QEMU 7.2 can leave a pointer in the flags after
// that instruction. If this sets the direction flag, the kernel clears memory backwards, over another packet.
const processor = "max,la57=off,cx16=off"

func (job Job) machine(dir, kernel string) []string {
	const share = "local,security_model=none,readonly=on,multidevs=remap"
	args := []string{
		"-accel", "tcg", "-cpu", processor, "-smp", "2", "-m", "2G", "-nodefaults", "-no-reboot",
		"-display", "none", "-serial", "stdio", "-serial", "file:" + filepath.Join(dir, statusFile),
		"-kernel", filepath.Join(kernel, "vmlinuz"), "-initrd", filepath.Join(kernel, "initrd.img"),
		"-append", "console=ttyS0 quiet loglevel=3 panic=-1 oops=panic mitigations=off net.ifnames=0 tsc=reliable",
		"-virtfs", share + ",mount_tag=machine,path=/",
		"-virtfs", share + ",mount_tag=job,path=" + dir,
	}

	for number, nic := range job.nics() {
		model := strings.Replace(nic.driver, "virtio_net", "virtio-net-pci", 1)
		args = append(args,
			"-netdev", fmt.Sprintf("hubport,id=n%d,hubid=%d", number, number/2),
			"-device", fmt.Sprintf("%s,netdev=n%d,mac=%s,romfile=", model, number, nic.mac))
	}
	if job.Tap != "" {
		args = append(args, "-netdev", "tap,id=tap,script=no,downscript=no,vnet_hdr=on,ifname="+job.Tap,
			"-device", "virtio-net-pci,netdev=tap,romfile=")
	}
	if job.SerialCable {
		cable := "socket,path=" + filepath.Join(dir, "cable")
		args = append(args, "-device", "qemu-xhci",
			"-chardev", cable+",id=end0,server=on,wait=off",
			"-device", "usb-serial,chardev=end0,serial=0,always-plugged=on",
			"-chardev", cable+",id=end1",
			"-device", "usb-serial,chardev=end1,serial=1,always-plugged=on")
	}
	return args
}

type nic struct{ driver, name, mac string }

func (job Job) nics() (nics []nic) {
	for _, driver := range job.Drivers {
		first, second := Cables(driver)
		for _, name := range append(first[:], second[:]...) {
			nics = append(nics, nic{driver, name, fmt.Sprintf("52:54:00:00:00:%02x", len(nics)+1)})
		}
	}
	return nics
}

// prepare fills the directory that the guest sees as /run/job. Its file `run` becomes the guest's first process.
func (job Job) prepare(dir, kernel string) error {
	for _, file := range append([]string{job.Program}, job.Files...) {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		err = os.WriteFile(filepath.Join(dir, filepath.Base(file)), data, 0o755)
		if err != nil {
			return err
		}
	}

	modprobe := "#!/bin/sh\nexec /sbin/modprobe -d /run/kernel \"$@\"\n"
	const environment = "export PATH=/usr/sbin:/usr/bin:/sbin:/bin " + guestVariable + "=1"
	script := []string{
		environment,
		"mkdir /run/kernel",
		"mount --bind " + quote(filepath.Join(kernel, "root")) + " /run/kernel",
		"mkdir " + Ifupdown2,
		"mount --bind " + quote(filepath.Join(kernel, "ifupdown2")) + " " + Ifupdown2,
		"mkdir /run/init",
		"mount --bind " + quote(filepath.Join(kernel, "init")) + " /run/init",
		"mount -t tmpfs tmpfs /tmp",
		"echo /run/job/modprobe >/proc/sys/kernel/modprobe",
		"ip link set lo up",
	}

	for _, driver := range job.Drivers {
		script = append(script, "/run/job/modprobe "+driver)
	}
	if job.Tap != "" {
		script = append(script, "/run/job/modprobe virtio_net")
	}
	for _, nic := range job.nics() {
		const rename = "ip link set $(grep -l %s /sys/class/net/*/address | cut -d/ -f5) name %s"
		script = append(script, fmt.Sprintf(rename, nic.mac, nic.name))
	}

	command := "env"
	for _, word := range append(append(job.Env, Path(job.Program)), job.Args...) {
		command += " " + quote(word)
	}
	work := []string{environment, command, "echo $? >/dev/ttyS1", "echo"}
	// A reset drops what a port has not sent yet. To change a port's settings, stty first waits for that.
	work = append(work, "stty -F /dev/ttyS1 -echo", "stty -F /dev/ttyS0 -echo")
	work = append(work, "echo b >/proc/sysrq-trigger", "sleep 60")
	if job.Systemd {
		script = append(script, "exec /run/job/systemd")
	} else {
		script = append(script, ". /run/job/job")
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "systemd"), becomeSystemd, 0o755),
		os.WriteFile(filepath.Join(dir, "job"), []byte(strings.Join(work, "\n")+"\n"), 0o755),
		os.WriteFile(filepath.Join(dir, "modprobe"), []byte(modprobe), 0o755),
		os.WriteFile(filepath.Join(dir, "run"), []byte(strings.Join(script, "\n")+"\n"), 0o755))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
