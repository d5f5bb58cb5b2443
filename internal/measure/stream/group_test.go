package stream

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var loopback = net.IPv4(127, 0, 0, 1)

// join gives two groups the ends of one more stream over the loopback.
func join(t *testing.T, client *Group, ours Role, server *Group, theirs Role) {
	t.Helper()
	var near, far net.Conn
	if client.UDP {
		listening, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback})
		check(t, err)
		near, err = net.Dial("udp", listening.LocalAddr().String())
		check(t, err)
		far = listening
	} else {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
		check(t, err)
		defer listener.Close()
		near, err = net.Dial("tcp", listener.Addr().String())
		check(t, err)
		far, err = listener.Accept()
		check(t, err)
	}
	adopt(t, client, near, ours)
	adopt(t, server, far, theirs)
}

func adopt(t *testing.T, group *Group, conn net.Conn, role Role) {
	t.Helper()
	defer conn.Close()
	fd, err := Detach(conn.(syscall.Conn))
	check(t, err)
	check(t, group.Tune(fd))
	check(t, group.Add(fd, role))
	t.Cleanup(group.Close)
}

// patient is a plan that only the streams end.
func patient() Plan {
	return Plan{
		StallTimeout: time.Minute,
		Watch:        func(Interval) error { return nil },
		Silence:      func() time.Duration { return 0 },
	}
}

// runBoth runs a sender and a receiver, each until its own budget or file ends.
func runBoth(t *testing.T, sender, receiver *Group) (sent, received []Report) {
	t.Helper()
	var both errgroup.Group
	both.Go(func() (err error) {
		received, err = receiver.Run(t.Context(), patient())
		return err
	})
	both.Go(func() (err error) {
		sent, err = sender.Run(t.Context(), patient())
		return err
	})
	check(t, both.Wait())
	return sent, received
}

func TestStreamsShareOneBudgetToTheByte(t *testing.T) {
	// No multiple of the length, so that the last write is cut.
	const budget = 3_000_001
	for _, options := range []Options{{}, {ZeroCopy: true}, {SkipCopy: true}, {Window: 64 << 10}} {
		options.Length = 128 << 10
		sender := &Group{Options: options}
		receiver := &Group{Options: options}
		sender.ToSend.Limit = budget
		receiver.ToReceive.Limit = budget
		for range 3 {
			join(t, sender, Send, receiver, Receive)
		}
		sent, _ := runBoth(t, sender, receiver)
		// One stream may end the test while another is still counting its last read.
		receiver.working.Wait()
		var written, delivered, read int64
		for i := range sent {
			written += sent[i].Bytes
			delivered += sent[i].Delivered
			read += receiver.streams[i].bytes.Load()
		}
		if written != budget || delivered != budget || read != budget {
			t.Errorf("%+v: %d written, %d delivered and %d read", options, written, delivered, read)
		}
	}
}

func TestAFileArrivesWhole(t *testing.T) {
	content := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(content)
	dir := t.TempDir()
	source := filepath.Join(dir, "source")
	copied := filepath.Join(dir, "copy")
	check(t, os.WriteFile(source, content, 0o600))
	for _, zeroCopy := range []bool{false, true} {
		from, err := os.Open(source)
		check(t, err)
		to, err := os.Create(copied)
		check(t, err)
		sender := &Group{Options: Options{Length: 50_000, ZeroCopy: zeroCopy}, File: from}
		receiver := &Group{Options: Options{Length: 7000}, File: to}
		receiver.ToReceive.Limit = int64(len(content))
		join(t, sender, Send, receiver, Receive)
		runBoth(t, sender, receiver)
		receiver.Close()
		got, err := os.ReadFile(copied)
		check(t, err)
		if !bytes.Equal(got, content) {
			t.Errorf("zero copy %t: the copy of %d bytes differs", zeroCopy, len(got))
		}
	}
}

func TestDatagramsArriveNumberedAndMarked(t *testing.T) {
	// So few that the socket holds them all, however late the receiver starts.
	const count, length, tos = 20, 500, 32
	for _, batched := range []bool{false, true} {
		options := Options{UDP: true, Length: length, TOS: tos, GSO: batched, GRO: batched}
		sender := &Group{Options: options}
		receiver := &Group{Options: options}
		// The last datagram is filled up.
		sender.ToSend.Limit = count*length - 1
		receiver.ToReceive.Limit = count * length
		join(t, sender, Send, receiver, Receive)
		sent, received := runBoth(t, sender, receiver)
		got := received[0].Datagrams
		if sent[0].Datagrams.Packets != count || got.Packets != count || got.Lost+got.OutOfOrder+got.Dropped != 0 {
			t.Errorf("batched %t: sent %+v, received %+v", batched, sent[0].Datagrams, got)
		}
		mark := received[0].Details.TOS
		if mark == nil || *mark != tos {
			t.Errorf("batched %t: the mark was not seen", batched)
		}
	}
}

func TestEachRequestIsAnsweredAndTimed(t *testing.T) {
	const count = 50
	options := Options{Length: 10, Response: 3000, NoDelay: true}
	client := &Group{Options: options}
	server := &Group{Options: options, Server: true}
	client.ToSend.Limit = count * 10
	join(t, client, Ask, server, Answer)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { _, _ = server.Run(ctx, patient()) })
	reports, err := client.Run(ctx, patient())
	stop()
	serving.Wait()
	check(t, err)
	if reports[0].Times.TotalCount() != count || reports[0].Bytes != count*3010 {
		t.Errorf("got %d times, and %d bytes", reports[0].Times.TotalCount(), reports[0].Bytes)
	}
}

func TestTheWarmUpSpendsNoBudget(t *testing.T) {
	var group Group
	budget := &group.ToSend
	budget.Limit = 150
	got := []int{group.claim(budget, 1000)}
	group.counting.Store(true)
	for range 3 {
		got = append(got, group.claim(budget, 100))
	}
	if !slices.Equal(got, []int{1000, 100, 50, 0}) {
		t.Error(got)
	}
}

func TestATestBothWaysEndsWithItsLastBudget(t *testing.T) {
	var group Group
	group.counting.Store(true)
	group.ToSend.Limit = 10
	group.ToReceive.Limit = 10
	group.claim(&group.ToSend, 10)
	if group.spent() {
		t.Error("it ended with something still to receive")
	}
	// One stream has claimed most of the rest, and has yet to count it.
	group.claim(&group.ToReceive, 6)
	last := &stream{Group: &group}
	more, _ := last.keep(make([]byte, 100))
	if more || last.bytes.Load() != 4 || group.spent() {
		t.Errorf("after %d bytes, more is %v and the end is %v", last.bytes.Load(), more, group.spent())
	}
	group.ToReceive.kept.Add(6)
	if !group.spent() {
		t.Error("it did not end")
	}
}
