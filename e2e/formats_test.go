package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lightpath/internal/agent"
	"lightpath/internal/campaign/plan"
	"lightpath/internal/cli"
	"lightpath/internal/config"
	"lightpath/internal/controller"
	"lightpath/internal/controller/record"
	"lightpath/internal/controller/store"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/measure/stream"
	"lightpath/internal/testenv"
	"lightpath/internal/wire"
)

// samples is a copy of what the first release wrote and read. The originals never change.
type samples struct {
	t   *testing.T
	dir string
}

func firstRelease(t *testing.T) samples {
	s := samples{t, t.TempDir()}
	must(t, os.CopyFS(s.dir, os.DirFS("testdata/formats/1")))
	// A checkout's files may be anyone's to write, and a campaign's must not be.
	must(t, os.Chmod(s.path("campaign.yaml"), 0o600))
	return s
}

func (s samples) path(name string) string { return filepath.Join(s.dir, name) }
func (s samples) text(name string) string { return readFile(s.t, s.path(name)) }

// wantKept fails unless all that some JSON says is still there. More may have been added.
func wantKept(t *testing.T, stored string, now any) {
	t.Helper()
	encoded, err := json.Marshal(now)
	must(t, err)
	var before, after any
	must(t, json.Unmarshal([]byte(stored), &before))
	must(t, json.Unmarshal(encoded, &after))
	must(t, kept("", before, after))
}

func kept(path string, before, after any) error {
	switch before := before.(type) {
	case map[string]any:
		entries, _ := after.(map[string]any)
		for key, value := range before {
			err := kept(path+"/"+key, value, entries[key])
			if err != nil {
				return err
			}
		}
		return nil
	case []any:
		items, _ := after.([]any)
		items = append(items, make([]any, len(before))...)
		for i, value := range before {
			err := kept(fmt.Sprint(path, "/", i), value, items[i])
			if err != nil {
				return err
			}
		}
		return nil
	}
	return errorIf(!reflect.DeepEqual(before, after), "%s was %v, and now is %v", path, before, after)
}

func TestStoredMessagesAreStillUnderstood(t *testing.T) {
	s := firstRelease(t)
	keys, err := config.ReadKeys(s.path("fabric.key"))
	must(t, err)
	// The stored agent has its own certificate, and only writes lines.
	certificate, err := tls.LoadX509KeyPair(s.path("agent.pem"), s.path("agent.pem"))
	must(t, err)
	ours, theirs := net.Pipe()
	defer ours.Close()
	text, done := s.text("messages.jsonl"), make(chan struct{})
	go func() {
		defer close(done)
		stored := tls.Client(theirs, &tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true})
		go func() { _, _ = stored.Write([]byte(text)) }()
		for err := error(nil); err == nil; {
			_, err = stored.Read(make([]byte, 4096))
		}
	}()
	conn, err := wire.Accept(bounded(t), ours, keys, wire.Hello{Versions: wire.Spoken})
	must(t, err)
	lines := strings.Split(strings.TrimSpace(text), "\n")
	wantKept(t, lines[0], wire.Message{Hello: &conn.Peer})
	var got []wire.Message
	_ = conn.Exchange(bounded(t), nil, func(message wire.Message) {
		got = append(got, message)
		if len(got) == len(lines)-1 {
			conn.Close()
		}
	})
	wantKept(t, "["+strings.Join(lines[1:], ",")+"]", got)
	ours.Close()
	<-done

	var details stream.Details
	must(t, json.Unmarshal([]byte(s.text("stream-details.json")), &details))
	wantKept(t, s.text("stream-details.json"), details)
}

func (s samples) wantRecords(from store.Store) {
	records, err := from.Load(bounded(s.t))
	must(s.t, err)
	byKey := map[string]record.Record{}
	for _, r := range records {
		byKey[r.Key()] = r
	}
	wantKept(s.t, s.text("records.json"), byKey)
}

func TestStoredDatabasesStillOpen(t *testing.T) {
	t.Parallel()
	s := firstRelease(t)
	records, err := store.Open(bounded(t), s.dir)
	must(t, err)
	defer records.Close()
	s.wantRecords(records)
	printed := lightpath(t, "campaign", "report", s.path("campaign.yaml"), "--json")
	printed.wantSuccess(t)
	wantKept(t, s.text("results.json"), json.RawMessage(printed.stdout))

	url := startEtcd(t)
	client, err := clientv3.NewFromURL(url)
	must(t, err)
	defer client.Close()
	var values map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(s.text("records.json")), &values))
	put := func(key, value string) {
		_, err := client.Put(bounded(t), key, value)
		must(t, err)
	}
	put("/lightpath/version", "1")
	for key, value := range values {
		put("/lightpath/records/"+key, string(value))
	}
	s.wantRecords(awaitLead(t,
		store.Etcd{Endpoints: []string{url}, Prefix: "/lightpath", Lease: waitTimeout}, func(string) {}))
}

func TestStoredStateIsStillTakenUp(t *testing.T) {
	b, s := up(t, idle("a", "b", "c", lab.Controller, lab.Switch)), firstRelease(t)
	must(t, os.Mkdir(b.Path("kept"), 0o700))
	b.write("kept/softswitch.json", s.text("softswitch.json"))
	b.managed()
	b.awaitCircuits(fabric.Join(1, 3))
	b.awaitOutput(lab.Switch, showManagement, `inet 198.19.2.7/22 [^\n]*\ndefault via 198.19.0.1`)

	must(t, b.SetCeilings("a", 64*fabric.MiB, 64*fabric.MiB))
	b.tune("--revert --state-dir "+s.dir).wantSuccess(t, "-> 4096 16384 131072")

	program := b.write("robot.sh", fmt.Sprintf("cat >%s; cat %s", b.Path("request"), s.path("exec-reply.json")))
	r := b.rig()
	r.Config = fmt.Sprintf("driver: exec, command: [sh, %s]", program)
	must(t, r.WriteConfig(threeHosts, ""))
	b.check().wantSuccess(t, "Connections: 2", "b/eth1", "not both")
	wantKept(t, s.text("exec-request.json"), json.RawMessage(readFile(t, b.Path("request"))))
}

func TestStoredAndExampleConfigsStillLoad(t *testing.T) {
	examples := firstRelease(t)
	for _, name := range []string{"agent.yaml", "cluster.yaml", "controller.yaml", "campaign.yaml"} {
		must(t, os.WriteFile(examples.path(name), []byte(readFile(t, "../packaging/examples/"+name)), 0o600))
	}
	stored := firstRelease(t)
	for _, path := range []string{stored.path("agent.yaml"), examples.path("agent.yaml"), examples.path("cluster.yaml")} {
		_, err := agent.LoadConfig(path, agent.Config{}, nil)
		must(t, err)
	}
	for _, s := range []samples{stored, examples} {
		_, err := controller.LoadConfig(s.path("controller.yaml"))
		must(t, err)
		_, err = plan.Load(s.path("campaign.yaml"))
		must(t, err)
	}
	_, err := controller.LoadTopology(stored.path("topology.yaml"))
	must(t, err)
	lightpath(t, "simulate", stored.path("trace.csv"), "--json").wantSuccess(t, "4250000000")
}

func TestStoredCommandLinesAndRoutesStillExist(t *testing.T) {
	testenv.NeedPrograms(t, "curl")
	b, s := up(t, idle("a", "b", "c")), firstRelease(t)
	wantKept(t, s.text("api.json"),
		json.RawMessage(strings.TrimSuffix(b.curl("read-token", "GET", "/openapi.json", ""), "200")))
	for line := range strings.Lines(s.text("commands.txt")) {
		words, flags, _ := strings.Cut(line, ":")
		cmd, rest, err := cli.Root().Find(strings.Fields(words))
		must(t, errorIf(err != nil || len(rest) > 0, "`%s` is gone", words))
		for flag := range strings.FieldsSeq(flags) {
			if cmd.Flag(flag) == nil && (len(flag) > 1 || cmd.Flags().ShorthandLookup(flag) == nil) {
				t.Errorf("`%s` has lost the flag %s", words, flag)
			}
		}
	}
}
