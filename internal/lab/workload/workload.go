// Package workload runs real, unmodified programs that send from a lab's host a to its host b, and checks what arrives.
package workload

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed" // The MPI program.
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"lightpath/internal/lab"
)

// Run does a job once, and returns how long the program took.
type Run func(context.Context) (time.Duration, error)

// Job is one program's way to send a number of bytes.
type Job struct {
	Name string
	// Needs are the programs that must be installed.
	Needs []string
	// Prepare starts what the job needs. That lasts until the context ends and the lab is closed.
	Prepare func(ctx context.Context, l *lab.Lab, size int) (Run, error)
}

// Jobs lists those that make one long transfer.
var Jobs = []Job{
	{"rsync", []string{"rsync"}, prepareRsync},
	{"curl", []string{"curl"}, prepareCurl},
	{"MPI", []string{"mpicc.openmpi", "mpirun.openmpi"}, prepareMPI},
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func timed(l *lab.Lab, node string, args ...string) Run {
	return func(ctx context.Context) (time.Duration, error) {
		started := time.Now()
		_, err := l.Run(ctx, node, args...)
		return time.Since(started), err
	}
}

// copying checks, after each run, the file that the run has written.
func copying(run Run, path string, want []byte) Run {
	return func(ctx context.Context) (time.Duration, error) {
		took, err := run(ctx)
		if err != nil {
			return 0, err
		}
		got, err := os.ReadFile(path)
		if err == nil && !bytes.Equal(got, want) {
			err = errors.New("the copy differs from the original")
		}
		return took, errors.Join(err, os.Remove(path))
	}
}

func prepareRsync(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	data := randomBytes(size)
	run := copying(timed(l, "a", "rsync", l.Path("original"), "b::lab/copy"), l.Path("copy"), data)
	return run, errors.Join(os.WriteFile(l.Path("original"), data, 0o600), serveRsync(ctx, l))
}

// serveRsync lets a write to the lab's directory through b.
func serveRsync(ctx context.Context, l *lab.Lab) error {
	settings := fmt.Sprintf("[lab]\npath = %s\nread only = no\nuse chroot = no\nuid = 0\ngid = 0\n", l.Path())
	err := os.WriteFile(l.Path("rsyncd.conf"), []byte(settings), 0o600)
	if err != nil {
		return err
	}
	_, err = l.Start("b", nil, nil, "rsync", "--daemon", "--no-detach",
		"--log-file", l.Path("rsyncd.log"), "--config", l.Path("rsyncd.conf"))
	if err != nil {
		return err
	}
	return l.AwaitListener(ctx, "b", 873)
}

func prepareCurl(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	data := randomBytes(size)
	run := timed(l, "b", "curl", "--noproxy", "*", "-fsS", "-o", l.Path("download"), "http://a:8080/")
	return copying(run, l.Path("download"), data), serveHTTP(ctx, l, data)
}

// serveHTTP answers any request to port 8080 of a with the same data.
func serveHTTP(ctx context.Context, l *lab.Lab, data []byte) error {
	var listener net.Listener
	err := l.Do("a", func() (err error) {
		listener, err = net.Listen("tcp", ":8080")
		return err
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return nil
}

//go:embed mpi/send.c
var mpiSource []byte

func prepareMPI(ctx context.Context, l *lab.Lab, size int) (Run, error) {
	// The lab's directory may forbid programs.
	dir, err := os.MkdirTemp("", "lightpath-mpi")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = os.RemoveAll(dir) })
	// Open MPI starts its daemon on b through this, in place of ssh.
	shell := fmt.Sprintf("#!/bin/sh\nnode=$1\nshift\nexec %s --name %s exec \"$node\" -- sh -c \"$*\"\n",
		l.Binary+" lab", l.Name)
	err = errors.Join(os.WriteFile(dir+"/send.c", mpiSource, 0o600), os.WriteFile(dir+"/shell", []byte(shell), 0o700))
	if err != nil {
		return nil, err
	}
	_, err = l.Run(ctx, "a", "mpicc.openmpi", "-O2", "-Wall", "-Werror", "-o", dir+"/send", dir+"/send.c")
	if err != nil {
		return nil, err
	}
	return timed(l, "a", "mpirun.openmpi", "--allow-run-as-root", "--host", "a,b", "--bind-to", "none",
		"--mca", "plm_rsh_agent", dir+"/shell", "--mca", "pml", "ob1",
		"--mca", "btl", "tcp,self", "--mca", "mpi_yield_when_idle", "1",
		"--mca", "btl_tcp_if_include", "198.18.0.0/24", "--mca", "oob_tcp_if_include", "198.18.0.0/24",
		dir+"/send", strconv.Itoa(size)), nil
}
