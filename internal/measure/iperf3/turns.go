package iperf3

import (
	"errors"
	"net"
	"sync"
	"syscall"
)

// The answers to a test that wants to run alone.
// Nobody waits while holding a turn, so two hosts cannot block each other.
var (
	// ErrTurnTaken is for a short while: the other test has asked for a turn too.
	ErrTurnTaken = errors.New("another test has its turn")
	// ErrInUse may last for hours.
	ErrInUse = errors.New("another client's test is running")
)

// TakeHostTurn keeps the servers and campaigns of this host from starting a test that wants to run alone.
// The lock is a name in the network namespace, which needs no file or privilege, and ends with its process.
func TakeHostTurn() (release func(), _ error) {
	lock, err := net.ListenPacket("unixgram", "@lightpath-test-turn")
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, ErrTurnTaken
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// turns lets the tests that ask for it run one at a time, and counts for each test the others that it met.
type turns struct {
	mu      sync.Mutex
	running map[*runningTest]bool
}

// runningTest is what turns knows of a test.
type runningTest struct {
	party  string
	alone  bool
	idle   bool
	others int
}

// begin notes that a test runs, until end is called. A client on this host has taken the host's turn itself.
func (t *turns) begin(test Test, fromThisHost bool) (end func() (others int), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	release := func() {}
	if test.Alone {
		err = t.obstacle()
	}
	if test.Alone && err == nil && !fromThisHost {
		release, err = TakeHostTurn()
	}
	if err != nil {
		return nil, err
	}

	ours := &runningTest{party: test.Party, alone: test.Alone}
	for other := range t.running {
		// A turn that is only held loads no link.
		if !other.idle && !test.reflect && (test.Party == "" || other.party != test.Party) {
			other.others++
			ours.others++
		}
	}

	ours.idle = test.reflect
	t.running[ours] = true
	return sync.OnceValue(func() int {
		t.mu.Lock()
		defer t.mu.Unlock()
		release()
		delete(t.running, ours)
		return ours.others
	}), nil
}

func (t *turns) obstacle() (err error) {
	for other := range t.running {
		if other.alone {
			return ErrTurnTaken
		}
		err = ErrInUse
	}
	return err
}
