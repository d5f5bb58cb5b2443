package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/config"
	"lightpath/internal/controller/booking"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// ownEtcd runs on loopback. It has an address of its own there, so that no other test can take its ports.
type ownEtcd struct {
	t              *testing.T
	host, url, dir string
	args           []string
	stop           func() outcome
}

var etcdCount atomic.Int32

func newEtcd(t *testing.T, scheme string) *ownEtcd {
	testenv.NeedPrograms(t, "etcd", "curl")
	e := &ownEtcd{
		t:    t,
		dir:  t.TempDir(),
		host: fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()>>8%250, os.Getpid()%256, 1+etcdCount.Add(1)%250),
	}
	e.url = fmt.Sprintf("%s://%s:12379", scheme, e.host)
	e.args = []string{
		"--data-dir", filepath.Join(e.dir, "data"), "--listen-client-urls", e.url, "--advertise-client-urls", e.url,
		"--listen-peer-urls", "http://" + e.host + ":12380", "--listen-metrics-urls", "http://" + e.host + ":12381",
	}
	return e
}

func (e *ownEtcd) start(args ...string) {
	e.args = append(e.args, args...)
	e.stop = sync.OnceValue(startUntil(e.t, os.Kill, "etcd", e.args...))
	stop := e.stop
	e.t.Cleanup(func() { stop() })
	must(e.t, lab.Await(bounded(e.t), func() error {
		metrics := runOutside(e.t, "curl", "-s", "--noproxy", "*", "http://"+e.host+":12381/metrics").stdout
		return errorIf(!strings.Contains(metrics, "etcd_server_is_leader 1"), "etcd is not ready")
	}))
}

// startEtcd runs one until the test ends, and returns its URL.
func startEtcd(t *testing.T, args ...string) string {
	e := newEtcd(t, "http")
	e.start(args...)
	return e.url
}

func etcdAt(urls ...string) store.Etcd {
	return store.Etcd{Endpoints: urls, Prefix: "/test", Lease: 30 * time.Second}
}

func awaitLead(t *testing.T, etcd store.Etcd, follow func(string)) *store.Lead {
	cluster := etcd.Connect()
	t.Cleanup(cluster.Close)
	lead, err := cluster.AwaitLead(bounded(t), "test", follow)
	must(t, err)
	t.Cleanup(lead.Resign)
	return lead
}

func etcdClient(t *testing.T, url string) *clientv3.Client {
	client, err := clientv3.NewFromURL(url)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func bookings(first, count int, note string) (records []record.Record) {
	ends := [2]fabric.HostPort{
		{Host: strings.Repeat("a", 64), Port: "eth1"}, {Host: strings.Repeat("b", 64), Port: "eth1"},
	}
	for i := range count {
		records = append(records, record.Booking{ID: first + i, Ends: ends, Author: strings.Repeat("c", 100), Note: note})
	}
	return records
}

func wantRecordCount(t *testing.T, lead *store.Lead, want int) {
	t.Helper()
	records, err := lead.Load(bounded(t))
	if err != nil || len(records) != want {
		t.Fatalf("there are %d records, want %d: %v", len(records), want, err)
	}
}

func TestEtcdTakesTheLargestChangeWholeAndNoneFromAFormerLeader(t *testing.T) {
	t.Parallel()
	url := startEtcd(t)
	first := awaitLead(t, etcdAt(url), func(string) {})
	// JSON takes six bytes for each of these.
	old := bookings(1, booking.Max, strings.Repeat("<", 200))
	must(t, first.Seed(bounded(t), old))
	wantRecordCount(t, first, booking.Max)
	change := record.Change{Drop: old, Put: bookings(10000, record.MaxChange-booking.Max, "")}
	must(t, first.Write(bounded(t), change))

	second := awaitLead(t, etcdAt(url), func(string) { first.Resign() })
	wantRecordCount(t, second, len(change.Put))
	if second.Term <= first.Term {
		t.Errorf("term %d follows %d", second.Term, first.Term)
	}
	// Its lease is taken away behind its back, as if it had been frozen.
	client := etcdClient(t, url)
	_, err := client.Delete(bounded(t), "/test/leader/", clientv3.WithPrefix())
	must(t, err)
	err = second.Write(bounded(t), record.Change{Drop: change.Put})
	if !errors.Is(err, store.ErrDeposed) || second.Confirm(bounded(t)) == nil {
		t.Errorf("a former leader's write gave %v", err)
	}
	wantRecordCount(t, awaitLead(t, etcdAt(url), func(string) {}), len(change.Put))
}

// deafRelay passes requests to etcd. Once it is deaf, it loses the answers.
func deafRelay(t *testing.T, url string, deaf *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		if err != nil {
			return
		}
		running.Go(func() {
			_, _ = io.Copy(far, near)
			far.Close()
		})
		for buffer := make([]byte, 4096); err == nil; {
			var size int
			size, err = far.Read(buffer)
			if !deaf.Load() {
				_, _ = near.Write(buffer[:size])
			}
		}
	}
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			running.Go(func() { relay(near) })
		}
	})
	return "http://" + listener.Addr().String()
}

func TestAWriteWhoseAnswerIsLostIsMadeOnceAndEndsNoTerm(t *testing.T) {
	t.Parallel()
	url := startEtcd(t)
	var deaf [2]atomic.Bool
	deaf[1].Store(true)
	// The second way answers only after the write has been carried out.
	lead := awaitLead(t, etcdAt(deafRelay(t, url, &deaf[0]), deafRelay(t, url, &deaf[1])), func(string) {})
	client, records := etcdClient(t, url), bookings(1, 1, "")
	key := "/test/records/" + records[0].Key()
	stored := client.Watch(bounded(t), key, clientv3.WithRev(1))
	deaf[0].Store(true)
	written := make(chan error)
	go func() { written <- lead.Write(bounded(t), record.Change{Put: records}) }()
	<-stored
	deaf[1].Store(false)
	must(t, <-written)

	got, err := client.Get(bounded(t), key)
	must(t, err)
	if got.Kvs[0].Version != 1 {
		t.Errorf("it was written %d times", got.Kvs[0].Version)
	}
	must(t, lead.Confirm(bounded(t)))
	must(t, lead.Write(bounded(t), record.Change{Drop: records}))
	wantRecordCount(t, lead, 0)
}

func TestAFullEtcdRefusesWritesAndKeepsItsLeader(t *testing.T) {
	t.Parallel()
	url := startEtcd(t, "--quota-backend-bytes", "300000")
	lead := awaitLead(t, etcdAt(url), func(string) {})
	confirmed := 0
	err := lab.Await(bounded(t), func() error {
		err := lead.Write(bounded(t), record.Change{Put: bookings(confirmed, 30, "")})
		if err == nil {
			confirmed += 30
		}
		return errorIf(!store.IsFull(err), "after %d records: %v", confirmed, err)
	})
	must(t, err)
	must(t, lead.Confirm(bounded(t)))
	wantRecordCount(t, lead, confirmed)
}

// writeCertificates makes ca.pem, and server and client each as .pem and .key.
func writeCertificates(t *testing.T, dir, host string) {
	testenv.NeedPrograms(t, "openssl")
	const script = `cd $0; new="openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
		$new -subj /CN=ca -keyout ca.key -out ca.pem
		$new -subj /CN=other -keyout other.key -out other.pem
		for name in server client; do
			$new -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
				-addext subjectAltName=IP:$1 -addext basicConstraints=CA:false
		done`
	runOutside(t, "sh", "-ec", script, dir, host).wantSuccess(t)
}

// enableLogins lets `fabric` write under /lightpath/, and `reader` only read there.
func enableLogins(t *testing.T, e *ownEtcd) {
	call := func(route, body string) {
		runOutside(t, "curl", "-sS", "--fail-with-body", "--noproxy", "*", "--cacert", e.dir+"/ca.pem",
			"--cert", e.dir+"/client.pem", "--key", e.dir+"/client.key", e.url+"/v3/auth/"+route, "-d", body).wantSuccess(t)
	}
	for user, rights := range map[string]string{"root": "", "fabric": "READWRITE", "reader": "READ"} {
		call("user/add", fmt.Sprintf(`{"name": %q, "password": "sesame"}`, user))
		call("role/add", fmt.Sprintf(`{"name": %q}`, user))
		call("user/grant", fmt.Sprintf(`{"user": %q, "role": %[1]q}`, user))
		if rights != "" {
			// The range is from /lightpath/ to /lightpath0, in base 64.
			call("role/grant", fmt.Sprintf(
				`{"name": %q, "perm": {"permType": %q, "key": "L2xpZ2h0cGF0aC8=", "range_end": "L2xpZ2h0cGF0aDA="}}`, user, rights))
		}
	}
	call("enable", "{}")
}

// voidTokens does to the tokens of `fabric` what time, or an orderly restart, would.
func voidTokens(t *testing.T, e *ownEtcd) {
	authority, err := config.ReadAuthority(e.dir + "/ca.pem")
	must(t, err)
	certificate, err := config.ReadCertificate(e.dir+"/client.pem", e.dir+"/client.key")
	must(t, err)
	root, err := clientv3.New(clientv3.Config{
		Endpoints: []string{e.url}, Username: "root", Password: "sesame",
		TLS: &tls.Config{RootCAs: authority, Certificates: []tls.Certificate{*certificate}},
	})
	must(t, err)
	defer root.Close()
	_, err = root.UserChangePassword(bounded(t), "fabric", "sesame")
	must(t, err)
}

func TestEtcdWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	e := newEtcd(t, "https")
	writeCertificates(t, e.dir, e.host)
	e.start("--cert-file", e.dir+"/server.pem", "--key-file", e.dir+"/server.key",
		"--trusted-ca-file", e.dir+"/ca.pem", "--client-cert-auth", "--bcrypt-cost", "4")
	enableLogins(t, e)

	must(t, os.WriteFile(e.dir+"/right", []byte("sesame\n"), 0o600))
	must(t, os.WriteFile(e.dir+"/wrong", []byte("barley\n"), 0o600))
	c := newLoneController(t, e.dir)
	right := []string{
		"ca_file: ca.pem", "cert_file: client.pem, key_file: client.key", "user: fabric, password_file: right",
	}
	with := func(settings ...string) string {
		return fmt.Sprintf("endpoints: [%s], lease: 10s, %s", e.url, strings.Join(settings, ", "))
	}
	for _, wrong := range []struct {
		place         int
		setting, want string
	}{
		{0, "ca_file: other.pem", "has a certificate that is not trusted"},
		{1, "prefix: /lightpath", "wants a client certificate"},
		{2, "user: fabric, password_file: wrong", "refuses the user or the password"},
		{2, "user: reader, password_file: right", "does not let this user read and write"},
		{2, "prefix: /lightpath", "does not let this user read and write"},
	} {
		settings := slices.Replace(slices.Clone(right), wrong.place, wrong.place+1, wrong.setting)
		lightpath(t, "controller", "check", "--config", c.config(with(settings...))).wantRefusal(t, 1, wrong.want)
	}
	lightpath(t, "controller", "check", "--config", c.config(with(right...))).wantSuccess(t, "Ready")

	stop := c.start(with(right...))
	c.awaitPrinted("circuit add a b --note first", "first")
	e.stop()
	e.start()
	c.awaitPrinted("circuit list", "first")
	c.awaitPrinted("circuit remove 1", "Removed")
	voidTokens(t, e)
	c.try("circuit add a b --note second").wantSuccess(t, "second")
	stop().wantSuccess(t)

	stop = c.start(with(right[0], right[1], "user: fabric, password_file: wrong"))
	c.awaitPrinted("doctor", "etcd refuses the user or the password")
	log := stop().stderr
	if strings.Contains(log, "barley") {
		t.Errorf("the log has the password: %s", log)
	}
}

// loneController runs outside a lab, with a switch that takes no orders.
type loneController struct {
	t   *testing.T
	dir string
}

func newLoneController(t *testing.T, dir string) loneController {
	c := loneController{t, dir}
	lightpath(t, "keygen", c.dir+"/fabric.key").wantSuccess(t)
	return c
}

// config writes the file, with the keys of `etcd` if there are any.
func (c loneController) config(etcd string) string {
	text := `listen: "127.0.0.1:0"
api: {listen: "127.0.0.1:0"}
key_file: fabric.key
state_dir: state
switches: [{name: ocs, driver: exec, command: [echo, '{"circuits": []}'], ports: {1: a/eth1, 2: b/eth1}}]
`
	if etcd != "" {
		text += "etcd: {" + etcd + "}"
	}
	must(c.t, os.WriteFile(c.dir+"/controller.yaml", []byte(text), 0o600))
	return c.dir + "/controller.yaml"
}

func (c loneController) start(etcd string) (stop func() outcome) {
	return startOutside(c.t, program, "controller", "--config", c.config(etcd))
}

func (c loneController) try(command string) outcome {
	return lightpath(c.t, append(strings.Fields(command), "--state-dir", c.dir+"/state")...)
}

func (c loneController) awaitPrinted(command, want string) {
	c.t.Helper()
	must(c.t, lab.Await(bounded(c.t), func() error {
		result := c.try(command)
		return errorIf(!strings.Contains(result.stdout, want), "%v", result)
	}))
}

func TestTwoEtcdsThatWereNeverJoinedElectNobody(t *testing.T) {
	t.Parallel()
	first, second := startEtcd(t), startEtcd(t)
	etcd := fmt.Sprintf("endpoints: [%s, %s]", first, second)
	c := newLoneController(t, t.TempDir())
	lightpath(t, "controller", "check", "--config", c.config(etcd)).wantRefusal(t, 1, "not members of one etcd cluster")
	stop := c.start(etcd)
	defer stop()
	c.awaitPrinted("doctor", "no_leader")
	c.awaitPrinted("doctor", "is not in one cluster")
	c.try("circuit add a b").wantRefusal(t, 1, "knows of no leader")

	// Two ways to the first outvote the second, even though that is asked first.
	relay := deafRelay(t, first, new(atomic.Bool))
	lead := awaitLead(t, etcdAt(relay, first), func(string) {})
	cluster := etcdAt(second, relay, first).Connect()
	defer cluster.Close()
	must(t, lab.Await(bounded(t), func() error {
		outages := cluster.Outages()
		return errorIf(len(outages) != 1 || outages[0].Endpoint != second, "the outages are %v", outages)
	}))
	followed := false
	next, err := cluster.AwaitLead(bounded(t), "next", func(string) {
		followed = true
		lead.Resign()
	})
	must(t, err)
	defer next.Resign()
	if !followed {
		t.Error("it led beside the other")
	}
}

func TestRecordsThatEtcdHasLostAreNotReplacedByOlderOnes(t *testing.T) {
	t.Parallel()
	url := startEtcd(t)
	c := newLoneController(t, t.TempDir())
	stop := c.start("")
	c.awaitPrinted("circuit add a b --note stale", "stale")
	stop().wantSuccess(t)

	stop = c.start("endpoints: " + url)
	defer stop()
	c.awaitPrinted("circuit list", "stale")
	c.try("circuit remove 1").wantSuccess(t)
	_, err := etcdClient(t, url).Delete(bounded(t), "/lightpath/", clientv3.WithPrefix())
	must(t, err)
	c.awaitPrinted("doctor", "etcd has lost this fabric's pins and bookings")
	c.try("circuit list").wantFailure(t)

	must(t, os.Remove(c.dir+"/state/etcd-used"))
	c.awaitPrinted("circuit list", "stale")
}

func TestAStandbyThatCameBeforeTheFirstRecordsNoticesTheirLoss(t *testing.T) {
	t.Parallel()
	url := startEtcd(t)
	lead := awaitLead(t, etcdAt(url), func(string) {})
	c := newLoneController(t, t.TempDir())
	stop := c.start("prefix: /test, endpoints: " + url)
	defer stop()
	c.awaitPrinted("status", "standing by")
	must(t, lead.Seed(bounded(t), bookings(1, 1, "")))
	must(t, lab.Await(bounded(t), func() error {
		_, err := os.Stat(c.dir + "/state/etcd-used")
		return err
	}))
	_, err := etcdClient(t, url).Delete(bounded(t), "/test/", clientv3.WithPrefix())
	must(t, err)
	c.awaitPrinted("doctor", "etcd has lost this fabric's pins and bookings")
}
