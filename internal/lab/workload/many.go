package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"lightpath/internal/lab"
)

// These jobs have many files, objects or connections.
var (
	RsyncTree   = Job{"rsync of a tree, files of 1 kB to 4 MB", []string{"rsync", "diff"}, prepareTree}
	HTTPObjects = Job{"curl, objects of 256 KiB, a connection each", []string{"curl"}, prepareHTTPObjects}
	// NFS needs the stock kernel.
	NFS = Job{"NFS with nconnect=16", []string{"rpc.nfsd", "mount.nfs4"}, prepareNFS}
)

func prepareTree(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	const sizes, directories = 13, 10
	for i := 0; size > 0; i++ {
		data := randomBytes(min(size, 1000<<(i%sizes)))
		size -= len(data)
		directory := strconv.Itoa(i % directories)
		err := errors.Join(
			os.MkdirAll(l.Path("tree", directory), 0o700),
			os.WriteFile(l.Path("tree", directory, strconv.Itoa(i)), data, 0o600),
		)
		if err != nil {
			return nil, err
		}
	}
	copyTree := timed(l, "a", "rsync", "--recursive", l.Path("tree")+"/", "b::lab/copy")
	run := func(ctx context.Context) (time.Duration, error) {
		took, err := copyTree(ctx)
		if err == nil {
			_, err = l.Run(ctx, "b", "diff", "--recursive", "--brief", l.Path("tree"), l.Path("copy"))
		}
		return took, errors.Join(err, os.RemoveAll(l.Path("copy")))
	}
	return run, serveRsync(ctx, l)
}

func prepareHTTPObjects(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	object := randomBytes(256 << 10)
	count := size / len(object)
	run := timed(l, "b", "curl", "--noproxy", "*", "-fsS", "-H", "Connection: close",
		"-o", l.Path("object-#1"), fmt.Sprintf("http://a:8080/[1-%d]", count))
	for i := range count {
		run = copying(run, l.Path(fmt.Sprint("object-", i+1)), object)
	}
	return run, serveHTTP(ctx, l, object)
}

// Each program of a lab has mounts of its own, so the server and the client are one script each.
//
//nolint:misspell // exportfs is a program.
const (
	nfsServer = `mount -t tmpfs tmpfs /var/lib/nfs
		touch /var/lib/nfs/etab
		mount -t nfsd nfsd /proc/fs/nfsd
		exportfs -o rw,async,no_root_squash,no_subtree_check,fsid=0 "*:$0"
		trap 'rpc.nfsd 0; kill $!' TERM
		rpc.mountd --foreground --no-nfs-version 3 --no-udp --no-tcp &
		rpc.nfsd --no-nfs-version 3 --grace-time 10 8
		wait`
	nfsClient = `mount -t nfs4 -o vers=4.2,nconnect=16 b:/ /mnt
		touch /mnt/copy # This waits until the server's grace period is over.
		started=$(date +%s%N)
		dd if="$0" of=/mnt/copy bs=1M conv=fsync status=none
		echo $(($(date +%s%N) - started))ns
		umount /mnt`
)

// prepareNFS times the copy of one file, without the mount.
func prepareNFS(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	data := randomBytes(size)
	err := errors.Join(os.WriteFile(l.Path("original"), data, 0o600), os.Mkdir(l.Path("export"), 0o700))
	if err != nil {
		return nil, err
	}
	_, err = l.Start("b", nil, os.Stderr, "sh", "-ec", nfsServer, l.Path("export"))
	if err != nil {
		return nil, err
	}
	run := func(ctx context.Context) (time.Duration, error) {
		output, err := l.Run(ctx, "a", "sh", "-ec", nfsClient, l.Path("original"))
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(strings.TrimSpace(output))
	}
	return copying(run, l.Path("export", "copy"), data), l.AwaitListener(ctx, "b", 2049)
}
