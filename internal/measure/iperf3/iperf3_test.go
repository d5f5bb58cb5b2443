package iperf3

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/measure/stream"
	"lightpath/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "iperf3")) }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T) string {
	server, err := Listen("127.0.0.1:0", ServerOptions{Limits: DefaultLimits}, slog.New(slog.DiscardHandler))
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context()) })
	t.Cleanup(serving.Wait)
	return server.Address().String()
}

func run(ctx context.Context, address string, test Test) (Outcome, error) {
	client, err := Dial(ctx, address, ClientOptions{})
	if err != nil {
		return Outcome{}, err
	}
	defer client.Close()
	return client.Run(ctx, test, Unobserved{})
}

func framed(text string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(text)))) + text
}

func TestTheServerSurvivesBadClients(t *testing.T) {
	address := serve(t)
	cookie := strings.Repeat("c", cookieSize)
	for said, want := range map[string]int32{
		"\xff\xff\xff\xff":              ErrorParameters,
		framed("{"):                     ErrorParameters,
		framed(`{"len":"x"}`):           ErrorParameters,
		framed(`{"len":-5}`):            ErrorLength,
		framed(`{"parallel":129}`):      ErrorStreams,
		framed(`{"udp":false,"len":4}`): ErrorDatagramLength,
		framed(`{"time":1e30}`):         ErrorDuration,
		framed(`{"sctp":true}`):         ErrorNotImplemented, framed(`{"window":1e10}`): ErrorWindow,
		framed(`{"authtoken":"x"}`): ErrorNotImplemented, framed(`{"warp":1}`): ErrorNotImplemented,
	} {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		_, err = io.WriteString(conn, cookie+said)
		must(t, err)
		got, _ := io.ReadAll(conn)
		if string(got) != "\x09"+string(errorBytes(want)) {
			t.Errorf("%q got %q", said, got)
		}
		conn.Close()
	}

	outcome, err := run(t.Context(), address, Test{Parallel: 2, Bytes: 1 << 20})
	must(t, err)
	if outcome.Theirs[0].Bytes+outcome.Theirs[1].Bytes != 1<<20 {
		t.Errorf("got %+v", outcome)
	}
}

func TestOnlyUnknownSwitchesThatAreOnAreRefused(t *testing.T) {
	p, err := readParameters([]byte(
		`{"udp":true,"gso":0,"gso_bf_size":65507,"gro":1,"flowlabel":1,"warp":0,"client_version":"9"}`))
	test, refused := p.test()
	if err != nil || refused != nil || test.GSO || !test.GRO {
		t.Errorf("got %+v, %v, %v", test, err, refused)
	}
	_, err = readParameters([]byte(`{"warp":true}`))
	if err == nil || !strings.Contains(err.Error(), "parameter warp") {
		t.Errorf("got %v", err)
	}
}

// onStart calls a function once a test's streams are there.
type onStart struct {
	Unobserved
	call func()
}

func (o onStart) Started([]stream.Socket) { o.call() }

func TestTestsTakeTurnsOrAreMarkedAsShared(t *testing.T) {
	for _, c := range []struct {
		first, second Test
		others        int
		err           error
	}{
		{Test{Alone: true}, Test{Alone: true}, 0, ErrTurnTaken}, {Test{}, Test{Alone: true}, 0, ErrInUse},
		{Test{Alone: true}, Test{}, 1, nil},
		{Test{Party: "a"}, Test{Party: "b"}, 1, nil},
		{Test{Party: "a"}, Test{Party: "a"}, 0, nil},
	} {
		address := serve(t)
		first, err := Dial(t.Context(), address, ClientOptions{})
		must(t, err)
		c.first.Parallel = 1
		c.first.Bytes = 1000
		c.second.Parallel = 1
		c.second.Bytes = 1000
		var second Outcome
		outcome, failure := first.Run(t.Context(), c.first, onStart{call: func() {
			second, err = run(t.Context(), address, c.second)
		}})
		first.Close()
		if failure != nil || !errors.Is(err, c.err) || second.Others != c.others || outcome.Others != c.others {
			t.Errorf("%+v: %d and %d others: %v, %v", c, outcome.Others, second.Others, failure, err)
		}
		_, err = run(t.Context(), address, Test{Parallel: 1, Bytes: 1, Alone: true})
		must(t, err)
	}
}

func TestUDPGoesOnlyToTheControlConnectionsAddress(t *testing.T) {
	address := serve(t)
	client, err := Dial(t.Context(), address, ClientOptions{})
	must(t, err)
	defer client.Close()
	test := Test{Parallel: 1, Reverse: true, Options: stream.Options{UDP: true, Length: 100, Rate: fabric.Mbit}}
	must(t, errors.Join(client.control.send(test.parameters()), client.expect(createStreams)))
	var conns []net.Conn
	for _, from := range []net.IP{{127, 0, 0, 2}, {127, 0, 0, 1}} {
		conn, err := (&net.Dialer{LocalAddr: &net.UDPAddr{IP: from}}).Dial("udp", address)
		must(t, err)
		defer conn.Close()
		_, err = conn.Write(hello)
		must(t, err)
		conns = append(conns, conn)
	}

	_, err = io.ReadFull(conns[1], make([]byte, 1000))
	must(t, errors.Join(err, conns[0].SetDeadline(time.Now().Add(50*time.Millisecond))))
	_, err = conns[0].Read(make([]byte, 100))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the stranger got an answer: %v", err)
	}
}

// Before 3.16, a stock client may be blocked reading the rest of a block when the test ends.
func TestTheServerEndsItsStreamsBeforeItWantsResults(t *testing.T) {
	address := serve(t)
	client, err := Dial(t.Context(), address, ClientOptions{})
	must(t, err)
	defer client.Close()
	test := Test{Parallel: 1, Reverse: true, Options: stream.Options{Length: 1000}}
	must(t, errors.Join(client.control.send(test.parameters()), client.expect(createStreams)))
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	_, err = conn.Write(client.cookie)
	must(t, errors.Join(err, client.expect(testStart), client.expect(testRunning), client.control.say(testEnd)))
	_, err = io.Copy(io.Discard, conn)
	must(t, errors.Join(err, client.expect(exchangeResults), client.control.send(struct{}{})))
	must(t, errors.Join(client.control.receive(&struct{}{}, maxResults), client.expect(displayResults)))
}

// scripted is a server that says its parts, each after the client has said something, and then hangs up.
func scripted(t *testing.T, parts ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for _, part := range parts {
			_, _ = conn.Read(make([]byte, 4096))
			_, _ = io.WriteString(conn, part)
		}
		_, _ = conn.Read(make([]byte, 4096))
	}()
	return listener.Addr().String()
}

func TestTheClientExplainsBadServers(t *testing.T) {
	const ready, running, ended = "\x09", "\x0a\x01\x02", "\x0d"
	for want, parts := range map[string][]string{
		"an iperf3 server":      {"SSH-2.0-OpenSSH\r\n"},
		"buffers that large":    {ready, string(errorBytes(ErrorSmallBuffer))},
		"iperf3's error 999":    {ready, string(errorBytes(999))},
		`says: \x1b[2J`:         {ready, "L" + framed(`{"refusal":"\u001b[2J"}`)},
		"was stopped":           {ready, running + "\x0b"},
		"the limit is":          {ready, running, ended, "\x7f\xff\xff\xff"},
		"missing or impossible": {ready, running, ended, framed(`{"streams":[{"id":1}]}`) + "\x0e"},
	} {
		_, err := run(t.Context(), scripted(t, parts...), Test{Parallel: 1, Bytes: 10})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNumbersAsAnyVersionWritesThem(t *testing.T) {
	var r results
	must(t, json.Unmarshal([]byte(
		`{"cpu_util_total":null,"streams":[{"id":1,"bytes":1.5e10,"retransmits":18446744073709551615,"jitter":null}]}`), &r))
	got, err := r.reports([]stream.Report{{Seconds: 3}})
	must(t, err)
	if got[0].Bytes != 15e9 || got[0].Retransmits != -1 || got[0].Seconds != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestParametersSurviveTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flag := func() bool { return rapid.Bool().Draw(t, "flag") }
		sent := Test{
			Parallel: rapid.IntRange(1, MaxStreams).Draw(t, "streams"),
			Reverse:  flag(),
			Duration: time.Duration(rapid.IntRange(0, 86400).Draw(t, "time")) * time.Second,
			Options: stream.Options{
				UDP:          flag(),
				NoDelay:      flag(),
				ZeroCopy:     flag(),
				WideCounters: flag(),
				Length:       rapid.IntRange(16, MaxDatagram).Draw(t, "length"),
				Rate:         fabric.Rate(rapid.Int64Range(0, 1e15).Draw(t, "rate")), TOS: rapid.IntRange(0, 255).Draw(t, "tos"),
			},
		}
		sent.Bidirectional = !sent.Reverse && flag()
		text, err := json.Marshal(sent.parameters())
		var p parameters
		must(t, errors.Join(err, json.Unmarshal(text, &p)))
		got, err := p.test()
		if err != nil || got != sent {
			t.Fatalf("%s gave %+v, %v", text, got, err)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(`{"tcp":true,"omit":0,"time":1,"num":0,"parallel":3,"len":131072,"lightpath":{"response_bytes":1}}`)
	f.Add(`{"streams":[{"id":1,"bytes":5,"end_time":1,"lightpath":{"sender":{}}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var p parameters
		var r results
		if json.Unmarshal([]byte(text), &p) == nil {
			test, err := p.test()
			if err == nil &&
				(test.Length < 1 || test.Length > MaxLength || len(test.clientRoles()) > 2*MaxStreams || test.Parallel < 1) {
				t.Errorf("%+v was let in", test)
			}
		}
		if json.Unmarshal([]byte(text), &r) == nil {
			reports, err := r.reports([]stream.Report{{Seconds: 1}})
			if err == nil && (reports[0].Bytes < 0 || reports[0].Seconds <= 0) {
				t.Errorf("%+v was believed", reports)
			}
		}
	})
}
