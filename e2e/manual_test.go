package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"lightpath/internal/campaign/plan"
	"lightpath/internal/cli"
	"lightpath/internal/controller/driver"
	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

var commandLine = regexp.MustCompile(`(?m)^ *(?:sudo )?lightpath ([^#;|>\\&\n]+)`)

// wantKnown checks the commands and flags that some text shows.
func wantKnown(t *testing.T, where, text string) {
	for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
		cmd, rest, err := cli.Root().Find(strings.Fields(match[1]))
		if err == nil {
			err = cmd.ParseFlags(rest)
		}
		if err != nil {
			t.Errorf("%s: `%s`: %v", where, match[0], err)
		}
	}
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		wantKnown(t, cmd.CommandPath(), cmd.Example)
		if !strings.Contains(cmd.Example, "lightpath ") && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, member := range cmd.Commands() {
			check(member)
		}
	}
	check(cli.Root())
}

// manual lists every page, in whatever folder.
func manual(t *testing.T) []string {
	pages := []string{"../README.md", "../CHANGELOG.md", "../CONTRIBUTING.md", "../bench/results.md"}
	must(t, filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	return pages
}

var (
	codeBlock    = regexp.MustCompile("(?s)```.*?```")
	pageHeading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
)

// anchors names a page's headings as GitHub does.
func anchors(text string) []string {
	var names []string
	for _, heading := range pageHeading.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
		name := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestTheManualsLinksResolve(t *testing.T) {
	linked := map[string]bool{"../README.md": true}
	for _, page := range manual(t) {
		for _, link := range relativeLink.FindAllStringSubmatch(readFile(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
				linked[target] = true
			}
			text, err := os.ReadFile(target)
			if err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(string(text)), anchor) {
				t.Errorf("%s: %s has no heading %s", page, target, anchor)
			}
		}
	}
	for _, page := range manual(t) {
		if !linked[page] {
			t.Errorf("no page links to %s", page)
		}
	}
}

func TestTheManualsCommandsExist(t *testing.T) {
	shellBlock := regexp.MustCompile("(?s)```sh\n.*?```")
	for _, page := range manual(t) {
		for _, block := range shellBlock.FindAllString(readFile(t, page), -1) {
			wantKnown(t, page, block)
		}
	}
}

func TestTheManualsCampaignLoads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "campaign.yaml")
	must(t, os.WriteFile(path, []byte(strings.Join(yamlBlocks(t, "reference/campaigns.md"), "")), 0o600))
	_, err := plan.Load(path)
	must(t, err)
}

func yamlBlocks(t *testing.T, page string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").
		FindAllStringSubmatch(readFile(t, "../docs/"+page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Circuits that are made by hand stand in for the three cables.
func TestTheStorageClustersHeartbeatStaysOnThePrimary(t *testing.T) {
	b := up(t, twoPorts, idle("a", "b", "c", lab.Controller), rates(testRate/2, testRate/2))
	must(t, b.ByHand(bounded(t), driver.Batch{Add: join(1, 2, 4, 3, 5, 6)}))
	blocks := yamlBlocks(t, "guides/cable.md")
	file := b.write("agent.yaml", blocks[0])
	for _, host := range b.HostNames() {
		must(t, b.StartDaemonAs(bounded(t), host, []string{"lightpath", "agent", "--config", file}))
	}
	port := b.capture(lab.Switch, "a-eth1", 64)
	b.datagrams(netip.AddrPortFrom(b.Addr("b"), 5405), 1400, nil)
	b.send("a", "c")
	b.send("b", "c")
	b.awaitOn("b", "eth2", "eth0")
	b.awaitReason("a", "moved")
	b.awaitReason("a", "forbidden_by_rule")
	moved := port.count(ipv4Protocol(unix.IPPROTO_UDP))
	if moved > 0 {
		t.Errorf("%d heartbeats took the cable", moved)
	}
	b.write("agent.yaml", blocks[1])
	b.Daemon("a").Signal(unix.SIGHUP)
	b.awaitPrinted("a", "status", "reserve (rule 1)")
	b.awaitPrinted("a", "doctor --config "+file)
	b.try("a", "lightpath", "doctor", "--port", "eth7").wantFailure(t, "port_missing")
	b.try("a", "lightpath", "agent", "--config", b.write("empty.yaml", "# nothing\n")).wantRefusal(t, 1, "no port")
}

func TestTheAgentNeedsNoMoreThanItsUnitGrants(t *testing.T) {
	testenv.NeedPrograms(t, "setpriv")
	b := up(t, cable, idle("a"))
	granted := regexp.MustCompile(`AmbientCapabilities=(.*)`).
		FindStringSubmatch(readFile(t, "../packaging/systemd/lightpath-agent.service"))[1]
	capabilities := "-all," + strings.NewReplacer("cap_", "+", " ", ",").Replace(strings.ToLower(granted))
	// The lab's own directory, and the test's program, are root's alone.
	dir, err := os.MkdirTemp("", "unit")
	must(t, err)
	defer os.RemoveAll(dir)
	b.sh("a", "cd %s; cp %s lightpath; cp %s .; echo 'shape: true' | cat %s - >agent.yaml; chown -R nobody .",
		dir, program, b.Path("fabric.key"), absolute(t, "../packaging/examples/agent.yaml"))
	var systemd *net.UnixConn
	must(t, b.Do("a", func() (err error) {
		systemd, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "@notify"})
		return err
	}))
	defer systemd.Close()
	log, err := os.Create(b.Path("a.log"))
	must(t, err)
	defer log.Close()
	agent, err := b.Start("a", nil, log, "setpriv", "--reuid=nobody",
		"--regid=nogroup", "--clear-groups", "--no-new-privs", "--bounding-set="+capabilities,
		"--inh-caps="+capabilities, "--ambient-caps="+capabilities, "env", "NOTIFY_SOCKET=@notify",
		dir+"/lightpath", "agent", "--config", dir+"/agent.yaml", "--state-dir", dir+"/run")
	must(t, err)
	said := make([]byte, 100)
	must(t, systemd.SetDeadline(time.Now().Add(waitTimeout)))
	size, err := systemd.Read(said)
	if err != nil || string(said[:size]) != "READY=1" {
		t.Fatalf("it said %q: %v", said[:size], err)
	}
	status := readFile(t, fmt.Sprintf("/proc/%d/status", agent.PID()))
	if !containsAll(status, []string{"Uid:\t65534", "CapEff:\t000000c000003000"}) {
		t.Errorf("it runs with %s", status)
	}
	b.send("a", "b")
	b.awaitMoved("a")
	b.awaitPrinted("a", "doctor --state-dir "+dir+"/run")
	must(t, agent.Stop())
	b.awaitUnmoved("a")
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}
