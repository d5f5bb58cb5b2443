package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/controller/api"
	"lightpath/internal/controller/outbox"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// circuit runs `lightpath circuit` beside a node's controller.
func (b *testbed) circuit(node, args string) outcome {
	b.t.Helper()
	return b.try(node, append([]string{"lightpath", "circuit"}, strings.Fields(args)...)...)
}

func (b *testbed) controllerStatus() api.Status {
	b.t.Helper()
	status, err := b.ControllerStatus(bounded(b.t))
	must(b.t, err)
	return status
}

// editConfig changes the controller's config, for its next start.
func (b *testbed) editConfig(old, replacement string) {
	b.t.Helper()
	text, err := os.ReadFile(b.Path("controller.yaml"))
	must(b.t, errorIf(err != nil || !strings.Contains(string(text), old), "the config lacks %q", old))
	b.write("controller.yaml", strings.Replace(string(text), old, replacement, 1))
}

// curl asks the controller's API, and returns the body and then the status.
func (b *testbed) curl(tokenFile, method, route, body string) string {
	b.t.Helper()
	testenv.NeedPrograms(b.t, "curl")
	return b.sh(lab.Controller,
		`curl -s -w '%%{http_code}' -H "Authorization: Bearer $(cat %s)" `+
			`-H 'Content-Type: application/json' -X %s -d '%s' 'http://127.0.0.1:7401%s'`,
		b.Path(lab.Controller, tokenFile), method, body, route)
}

func TestAPinTakesItsPortsAndOutlastsAKill(t *testing.T) {
	b := up(t, func(o *lab.Options) { o.LinkUp = 300e6 })
	b.send("a", "c")
	b.awaitMoved("a")
	b.circuit(lab.Controller, "add a b --wait --note backup").wantSuccess(t, "a/eth1", "up", "backup")
	paths := b.status("b").Paths
	if len(paths) != 1 || paths[0].Peer != "a" {
		t.Errorf("--wait returned while b had %+v", paths)
	}
	b.circuit(lab.Controller, "add c b --at +1h --for 1h").wantRefusal(t,
		1, "booking 1 of a/eth1 and b/eth1", "is in the way")
	b.fault("restart", lab.Controller)
	b.awaitPrinted(lab.Controller, "flows", "booking 1 holds a port")
	b.awaitCircuits(fabric.Join(1, 2))
	b.circuit(lab.Controller, "remove b a").wantSuccess(t, "Removed booking 1")
	b.awaitMoved("a")
	log := b.Log(lab.Controller)
	if !containsAll(log, []string{
		`reason="it makes way for booking 1"`, `msg="booking 1 removed"`, `on the controller's host"`,
	}) {
		t.Error("the log lacks a reason or an author")
	}
}

func TestABookingComesIsExtendedAndGoes(t *testing.T) {
	b := up(t)
	b.circuit(lab.Controller, "add a b --at +2s --for 1h").wantSuccess(t, "1 ")
	b.circuit(lab.Controller, "add b c --at +2h --for 1h").wantSuccess(t, "scheduled")
	b.circuit(lab.Controller, "extend 1 --for 30m").wantSuccess(t)
	b.circuit(lab.Controller, "extend a b --for 1h").wantRefusal(t, 1, "booking 2")
	b.fault("restart", lab.Controller)
	b.awaitPaths("a", 1)
	first := b.controllerStatus().Bookings[0]
	if first.End.Sub(first.Start).Minutes() != 90 {
		t.Errorf("after a restart it is %+v", first)
	}
	b.circuit(lab.Controller, "extend 1 --until +5s").wantSuccess(t)
	b.awaitCircuits()
	b.circuit(lab.Controller, "remove 1").wantRefusal(t, 1, "no booking 1")
	b.circuit(lab.Controller, "add a z").wantRefusal(t, 1, `"z"`)
	b.circuit(lab.Controller, "add a b --for 10").wantRefusal(t, 2, "with a unit")
	b.fault("silent", "c")
	b.circuit(lab.Controller, "add a c --for 1m --wait --timeout 1s").wantRefusal(t, 1, "booking 3 is stored")
}

func TestATopologyIsAppliedWholeOrNotAtAll(t *testing.T) {
	b := up(t, twoPorts)
	b.circuit(lab.Controller,
		"apply "+b.write("ring.yaml", "circuits:\n  - [a/eth1, b/eth1]\n  - [b, c/eth1]\n  - c a\n")).
		wantSuccess(t, "PINNED")
	ring := []fabric.Circuit{fabric.Join(1, 2), fabric.Join(3, 5), fabric.Join(4, 6)}
	b.awaitCircuits(ring...)
	b.circuit(lab.Controller, "apply "+b.write("bad.yaml", "- [a, b]\n- [a, b]\n- [a, c]\n")).wantRefusal(t,
		1, "bad.yaml:3:")
	b.circuit(lab.Controller, "apply "+b.write("empty.yaml", "circuits:\n")).wantRefusal(t, 1, "no circuits are listed")
	b.circuit(lab.Controller, "apply --dry-run "+b.write("none.yaml", "circuits: []\n")).wantSuccess(t, "WOULD REMOVE")
	b.fault("restart", lab.Controller)
	b.circuit(lab.Controller, "apply "+b.write("line.yaml", "circuits: [[c, b], [b, a]]")).wantSuccess(t,
		"Pinned already: 2")
	b.awaitCircuits(ring[:2]...)
	b.wantMade(3)
}

// Packets between addresses on the ports themselves stand in for RDMA: agents see neither.
func TestPostedDemandAndPortCountersHoldACircuitWithNoAgentAtOneEnd(t *testing.T) {
	b := up(t, idle("c"))
	b.editConfig("    timeout:", "    no_agent: [3]\n    timeout:")
	b.restart(lab.Controller)
	b.serveIperf3("c")
	b.sh("c", "ip address add 192.0.2.3/24 dev eth1; ip link set eth1 up")
	b.sh("a", "ip address add 192.0.2.1/24 dev eth1")
	reply := b.curl("token", "PUT", api.DemandRoute+"/job-7", `{"between": ["a", "c"], "rate_bps": 1e9, "for_s": 600}`)
	if !strings.HasSuffix(reply, "200") {
		t.Fatal(reply)
	}
	b.fault("restart", lab.Controller)
	b.awaitCircuits(fabric.Join(1, 3))
	b.awaitPrinted(lab.Controller, "flows", "posted as job-7", "on circuit 1-3")
	bulk := b.background("a", "iperf3", "-c", "192.0.2.3", "-t", "0")
	b.await(func() error {
		circuits := b.controllerStatus().Circuits
		return errorIf(len(circuits) == 0 || circuits[0].Rate < 20*fabric.Mbit, "the traffic is not seen: %+v", circuits)
	})
	b.curl("token", "DELETE", api.DemandRoute+"/job-7", "")
	before := b.traffic("c", "eth1").ReceivedBytes
	b.await(func() error {
		return errorIf(b.traffic("c", "eth1").ReceivedBytes < before+100<<20, "the circuit has gone")
	})
	b.awaitHealthy(lab.Controller)
	_ = bulk.Stop()
	b.awaitCircuits()
}

func TestAWaitingPairGetsItsTurn(t *testing.T) {
	b := up(t, controllerConfig("max_wait: 4s"))
	b.send("a", "b")
	b.awaitCircuits(fabric.Join(1, 2))
	b.send("a", "c")
	b.awaitCircuits(fabric.Join(1, 3))
	b.awaitCircuits(fabric.Join(1, 2))
}

func TestAPairThatFillsOneCircuitGetsASecond(t *testing.T) {
	b := up(t, rates(testRate/2, testRate/2), twoPorts)
	b.send("a", "b")
	b.send("a", "b")
	b.awaitShare("eth1", "eth2", 0.5)
}

func TestTheAPIDescribesItselfStreamsEventsAndHasAReadOnlyToken(t *testing.T) {
	b := up(t)
	const pin = `{"between": ["a", "b"]}`
	for _, step := range [][5]string{
		{"read-token", "GET", api.BookingsRoute, "", "200"},
		{"read-token", "POST", api.BookingsRoute, pin, "403"},
		{"../fabric.key", "GET", api.EventsRoute, "", "401"},
		{"token", "POST", api.BookingsRoute, pin, "200"},
		{"token", "POST", api.BookingsRoute, `{"between": ["a", "c"]}`, "409"},
		{"token", "DELETE", api.BookingRoute(9), "", "404"},
		{"token", "POST", api.BookingsRoute, `{"between": ["a"]}`, "422"},
		{"token", "POST", api.BookingsRoute, `{"between": ["a", "c"], "for": 5}`, "422"},
		{"token", "PUT", api.TopologyRoute + "?dry_run=true", `{"circuits": []}`, "422"},
		{"token", "PUT", api.TopologyRoute, `{}`, "422"},
		{"token", "PUT", api.TopologyRoute, `{"circuits": [["a", "b", "c"]]}`, "422"},
	} {
		reply := b.curl(step[0], step[1], step[2], step[3])
		if !strings.HasSuffix(reply, step[4]) {
			t.Errorf("%v gave %s", step, reply)
		}
	}
	var document struct{ Paths map[string]any }
	must(t, json.Unmarshal([]byte(strings.TrimSuffix(b.curl("read-token", "GET", "/openapi.json", ""), "200")), &document))
	for _, route := range []string{
		"status", "flows", "cabling", "bookings", "bookings/{id}",
		"bookings/{id}/extend", "topology", "demand/{name}", "events",
	} {
		if document.Paths["/api/v1/"+route] == nil {
			t.Errorf("the document lacks %s", route)
		}
	}

	conn, err := b.Dial(bounded(t), lab.Controller, "tcp", "127.0.0.1:7401")
	must(t, err)
	defer conn.Close()
	deadline, _ := bounded(t).Deadline()
	must(t, conn.SetDeadline(deadline))
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nAuthorization: Bearer %s\r\n\r\n",
		api.EventsRoute, strings.TrimSpace(b.sh(lab.Controller, "cat %s", b.Path(lab.Controller, "read-token"))))
	b.circuit(lab.Controller, "remove 1").wantSuccess(t)
	var told []string
	for lines := bufio.NewScanner(conn); !slices.Contains(told, "booking 1 removed") ||
		!slices.Contains(told, "circuit removed"); {
		var event outbox.Event
		if !lines.Scan() {
			t.Fatalf("the stream ended after %q: %v", told, lines.Err())
		}
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		if isData {
			must(t, json.Unmarshal([]byte(data), &event))
			must(t, errorIf(event.Reason+event.Author == "", "%s has neither reason nor author", data))
			told = append(told, event.Kind+" "+event.What)
		}
	}
}

// writeCertificate returns the files of one for 127.0.0.1, and of its key.
func (b *testbed) writeCertificate() (certFile, keyFile string) {
	server := httptest.NewUnstartedServer(nil)
	server.StartTLS()
	server.Close()
	encode := func(c tls.Certificate) (string, string) {
		key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
		must(b.t, err)
		return b.write("api.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))),
			b.write("api.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	}
	return encode(server.TLS.Certificates[0])
}

func TestOffLoopbackTheAPINeedsTLS(t *testing.T) {
	b := up(t, controllerConfig("api: {listen: ':7401'}"), idle(lab.Controller))
	b.try(lab.Controller, b.DaemonArgs(lab.Controller)...).wantRefusal(t, 1, "in clear", "cert_file")
	certFile, keyFile := b.writeCertificate()
	b.editConfig("':7401'", fmt.Sprintf("':7401', cert_file: %s, key_file: %s", certFile, keyFile))
	b.start(lab.Controller)
	ask := "list --token-file " + b.Path(lab.Controller, "token") + " --api "
	b.circuit(lab.Controller, ask+"https://127.0.0.1:7401 --ca-file "+certFile).wantSuccess(t, "No circuits")
	b.circuit(lab.Controller, ask+"https://127.0.0.1:7401").wantRefusal(t, 1, "--ca-file")
	b.circuit("a", ask+"http://controller:7401").wantRefusal(t, 1, "in clear")
}

func TestABookingIsShortenedOnceAndAbsurdTimesAreRefused(t *testing.T) {
	b := up(t)
	b.circuit(lab.Controller, "add a b").wantSuccess(t, "pinned")
	b.circuit(lab.Controller, "shorten 1 --by 1h").wantRefusal(t, 1, "is a pin")
	b.circuit(lab.Controller, "shorten a b --until +3h").wantSuccess(t)
	b.circuit(lab.Controller, "shorten 1 --until +4h").wantRefusal(t, 1, "circuit extend")
	b.circuit(lab.Controller, "shorten 1 --by 4h").wantRefusal(t, 1, "give a later one")
	end := b.controllerStatus().Bookings[0].End.Add(-2 * time.Hour)
	b.circuit(lab.Controller, "shorten 1 --by 1h").wantSuccess(t)

	extend := api.BookingRoute(1) + "/extend"
	sooner := fmt.Sprintf(`{"end": %q}`, end.Format(time.RFC3339Nano))
	for _, step := range [][4]string{
		{extend, sooner, end.Format(time.RFC3339Nano), "200"},
		{extend, sooner, end.Format(time.RFC3339Nano), "200"},
		{extend, `{"end": "+012027-01-01T00:00:00.000Z"}`, `"detail":"the end is not a time; write it like`, "422"},
		{extend, `{"end": "9999-12-31T23:00:00-12:00"}`, "write a time before", "422"},
		{api.BookingsRoute, `{"between": ["a", "c"], "start": "12027-01-01T00:00:00Z"}`, "four digits", "422"},
		{api.BookingsRoute, `{"between": ["a", "c"], "start": "9999-01-01T00:00:00Z"}`, "write a time before", "422"},
		{api.BookingsRoute, `{"between": ["a", "z"]}`, "choose a host", "404"},
	} {
		reply := b.curl("token", "POST", step[0], step[1])
		if !strings.Contains(reply, step[2]) || !strings.HasSuffix(reply, step[3]) {
			t.Errorf("%v gave %s", step, reply)
		}
	}
	b.await(func() error {
		changes := strings.Count(b.Log(lab.Controller), "booking 1 changed")
		return errorIf(changes != 3, "the log has %d changes, want 3", changes)
	})
}

func TestAnAuthorHasAnyPrintableName(t *testing.T) {
	b := up(t)
	testenv.NeedPrograms(t, "curl")
	b.sh(lab.Controller, `SUDO_USER='José "50%%" Müller' lightpath circuit add a b --at +1h --for 1m`)
	author := b.controllerStatus().Bookings[0].Author
	if author != `José "50%" Müller on the controller's host` {
		t.Errorf("the author is %q", author)
	}
	start := 1
	for header, want := range map[string]string{
		"Jos%C3%A9%20M%C3%BCller":    `"author":"José Müller at`,
		"a+b@c":                      `"author":"a+b@c at`,
		strings.Repeat("%C3%A9", 64): `"author":"` + strings.Repeat("é", 64),
		strings.Repeat("%C3%A9", 65): `"detail":"the user's name is too long`,
		"a%0Ab":                      `"detail":"the user's name has a control character`,
		"a%E2%80%AEb":                `"detail":"the user's name has a control character`,
		"50%":                        `"detail":"the user's name is not percent-encoded`,
		"%FF":                        `"detail":"the user's name is not percent-encoded`,
	} {
		start++
		at := time.Now().Add(time.Duration(start) * time.Hour).Format(time.RFC3339)
		reply := b.sh(lab.Controller, `curl -s -H "Authorization: Bearer $(cat %s)" -H 'Lightpath-User: %s' `+
			`-H 'Content-Type: application/json' -d '{"between": ["a", "b"], "start": "%s", "for_s": 60}' `+
			`http://127.0.0.1:7401%s`, b.Path(lab.Controller, "token"), header, at, api.BookingsRoute)
		if !strings.Contains(reply, want) {
			t.Errorf("%s gave %s", header, reply)
		}
	}
}

func TestAFullDiskRefusesBookingsAndDoctorSaysSoUntilThereIsRoom(t *testing.T) {
	b := up(t, idle("a", "b", "c", lab.Controller))
	// Only the controller sees this small disk. The test reaches it through the controller's own root.
	must(t, os.Mkdir(b.Path("small"), 0o700))
	b.editConfig("state_dir: controller", "state_dir: small")
	controller := b.background(lab.Controller, "unshare", "--mount", "sh", "-ec",
		fmt.Sprintf("mount -t tmpfs -o size=1m none %s; exec lightpath controller --config %s",
			b.Path("small"), b.Path("controller.yaml")))
	dir := fmt.Sprintf("/proc/%d/root%s", controller.PID(), b.Path("small"))
	b.awaitPrinted(lab.Controller, "circuit add a b --note kept --state-dir "+dir, "kept")
	if os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	const book = "add a b --note changed --state-dir "
	b.circuit(lab.Controller, book+dir).wantRefusal(t, 1, "was not stored", "controller.db", "is full", "free some space")
	b.try(lab.Controller, "lightpath", "doctor", "--state-dir", dir).wantFailure(t, "ERROR store_failed", "is full")
	b.circuit(lab.Controller, "list --state-dir "+dir).wantSuccess(t, "kept")

	must(t, os.Remove(dir+"/filler"))
	b.await(func() error {
		result := b.try(lab.Controller, "lightpath", "doctor", "--state-dir", dir)
		return errorIf(!strings.Contains(result.stdout, "host_absent") ||
			strings.Contains(result.stdout, "store_failed"), "%v", result)
	})
	b.circuit(lab.Controller, book+dir).wantSuccess(t, "changed")
}
