package kernel

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ClaimInterface marks an interface as this process's, until Close or the end of the process.
// The mark is an abstract socket, which belongs to the network namespace as the interface does.
func ClaimInterface(name string, index int) (io.Closer, error) {
	address := &unix.SockaddrUnix{Name: fmt.Sprintf("@lightpath/interface/%d", index)}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	claim := os.NewFile(uintptr(fd), address.Name)
	if err = unix.Bind(fd, address); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	} else if errors.Is(err, unix.EADDRINUSE) {
		err = explainClaim(fd, address, name)
	}
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	return claim, nil
}

func explainClaim(fd int, address *unix.SockaddrUnix, name string) error {
	if err := unix.Connect(fd, address); err != nil {
		return fmt.Errorf("another Lightpath process already uses %s; find it with `ss -xlp | grep lightpath`, and stop it first", name)
	}
	holder, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return err
	}
	return fmt.Errorf("another Lightpath process (pid %d) already uses %s; stop it first, or give it all the ports", holder.Pid, name)
}
