package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// claimProtocol is set aside for experiments, and claimNetwork, 240.0.0.0/4, is reserved. Nothing is sent to either.
const (
	claimProtocol = 253
	claimNetwork  = 0xf0 << 24
)

// ClaimInterface marks an interface as this process's, until Close or the end of the process.
//
// The mark is a raw socket whose address is made of the interface's index. It belongs to the network
// namespace as the interface does, and only a privileged process can make one.
func ClaimInterface(name string, index int) (io.Closer, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, claimProtocol)
	if err != nil {
		return nil, fmt.Errorf("claim %s: %w; run as root, or with CAP_NET_RAW", name, err)
	}
	claim := os.NewFile(uintptr(fd), "claim on "+name)
	var address unix.SockaddrInet4
	binary.BigEndian.PutUint32(address.Addr[:], claimNetwork|uint32(index))
	var own unix.Stat_t
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1),
		unix.Bind(fd, &address),
		unix.Fstat(fd, &own))
	if err == nil {
		// Raw sockets can share an address. Each claimant binds before it looks, so two never both succeed.
		err = refuseIfShared(name, address.Addr, strconv.FormatUint(own.Ino, 10))
	}
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	return claim, nil
}

func refuseIfShared(name string, addr [4]byte, ownInode string) error {
	const addressColumn, inodeColumn = 1, 9
	sockets, err := os.ReadFile("/proc/thread-self/net/raw")
	if err != nil {
		return err
	}
	address := fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(addr[:]), claimProtocol)
	for line := range strings.Lines(string(sockets)) {
		columns := strings.Fields(line)
		if len(columns) > inodeColumn && columns[addressColumn] == address && columns[inodeColumn] != ownInode {
			holder := holderOf(columns[inodeColumn])
			return fmt.Errorf("another Lightpath process (%s) already uses %s; stop it first, or add your ports to that process",
				holder, name)
		}
	}
	return nil
}

func holderOf(inode string) string {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, path := range descriptors {
		target, _ := os.Readlink(path)
		if target == "socket:["+inode+"]" {
			return "pid " + strings.Split(path, "/")[2]
		}
	}
	return "`sudo ss -wap` lists it"
}
