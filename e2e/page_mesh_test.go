package e2e

import (
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"lightpath/internal/agent/history"
	"lightpath/internal/agent/overview"
	"lightpath/internal/agent/tally"
	"lightpath/internal/daemon"
	"lightpath/internal/fabric"
	"lightpath/internal/health"
	"lightpath/internal/lab"
)

// subjectOf is the host or the cable that a part of the mesh's picture stands for.
const subjectOf = `e.dataset.key.replace(/^\S+ /, "")`

// servePage runs `lightpath page` on a free port of this machine's loopback, and returns its link.
func servePage(t *testing.T, stateDir string, args ...string) string {
	t.Helper()
	args = append([]string{"page", "--json", "--listen", "127.0.0.1:0", "--state-dir", stateDir}, args...)
	cmd := exec.Command(program, args...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		must(t, cmd.Wait())
	})
	var link struct{ URL string }
	must(t, json.NewDecoder(stdout).Decode(&link))
	return link.URL
}

// cableBetween is the ID that a direct cable has on the page.
func (b *testbed) cableBetween(first, second string) string {
	return fmt.Sprintf("%s/%s %s/%s", first, b.PortTo(first, second), second, b.PortTo(second, first))
}

// The page is d's, which takes no part in the transfer:
//
//	a - b - c
//	 \     /
//	  e - d
func TestAnyHostShowsTheMeshAndItsBadCable(t *testing.T) {
	b := up(t, wired(lab.Ring), rates(testRate/8, testRate/4), func(o *lab.Options) { o.Hosts, o.Guests = 5, 1 })
	ab := b.cableBetween("a", "b")
	bc := b.cableBetween("b", "c")
	ae := b.cableBetween("a", "e")
	v := visit(t, servePage(t, b.Path("d")))
	v.sees("h2", "as d sees it")
	v.seesJust(".is-cable.idle", subjectOf, ab, bc, b.cableBetween("c", "d"), b.cableBetween("d", "e"), ae)
	v.sees(`.is-host[data-key="host c"] .minor`, "veth-c-1")
	v.seesNo(`.alerts, [data-action="book"]`)

	finish := b.send("a-1", "b-1")
	v.sees(`.is-label.loaded[data-key="label `+ab+`"] text`, "b/s")
	v.sees("tbody tr", "on a → b")
	// By keyboard, since the button moves as the figures beside it change.
	v.does(chromedp.Focus(chromedp.CSS(`[data-action="trace"]`)))
	v.presses("\r")
	v.seesJust(".is-cable.on-route", subjectOf, ab)
	v.seesJust(".is-host.on-route", subjectOf, "a", "b")
	v.shoots("mesh-route", "light")

	// The route follows the transfer round the other side of the ring.
	b.fault("silent", "a/"+b.PortTo("a", "b"))
	v.seesJust(".is-cable.bad", subjectOf, ab)
	v.sees(".alerts", "The cable between "+strings.Replace(ab, " ", " and ", 1)+" carries nothing")
	v.sees(".alerts", "plugged in at both ends")
	v.seesJust(".is-host.on-route", subjectOf, "a", "b", "c", "d", "e")
	v.presses("\x1b")
	v.seesNo(".on-route, .faded")
	v.shoots("mesh-bad-cable", "dark")
	b.try("c", "lightpath", "mesh", "--plot", b.Path("mesh.svg")).wantSuccess(t)
	plot := readFile(t, b.Path("mesh.svg"))
	if !containsAll(plot, []string{">silent<", ">e<", "veth-c-1"}) {
		t.Errorf("the plot lacks the bad cable, a host or a guest: %s", plot)
	}
	finish()
	must(t, b.Repair())
	v.seesNo(".is-cable.bad, .alerts")

	b.try("b", "lightpath", "pause").wantSuccess(t)
	v.sees(".alerts", "On b, the agent is paused")
	v.seesJust(".is-host.warned", subjectOf, "b")
	v.opens("warnings")
	v.sees("tbody code", "lightpath resume")

	v.goesTo(servePage(t, b.Path("a")))
	v.opens("history")
	v.finds(`figure.bars rect.moved_bytes:not([height="0"])`)
	v.sees(`td[data-heading="Guest"]`, "veth-a-1")
	v.sees(`td[data-heading="Between"]`, "a/"+b.PortTo("a", "b")+" ↔ b")
	b.fault("kill", "a")
	v.sees("#banner", "the agent on this host is not running")
	must(t, b.Repair())
	v.seesNo("#banner")
}

func TestOffLoopbackAnAgentsPageNeedsTLS(t *testing.T) {
	b := up(t, cable)
	listen := []string{"lightpath", "page", "--listen", b.Addr("a").String() + ":7403"}
	b.try("a", listen...).wantRefusal(t, 2, "in clear", "--cert-file")
	b.try("a", "lightpath", "page", "--token-file", b.Path("none")).wantRefusal(t, 1, "--token-file")
	b.try("a", "lightpath", "page", "--state-dir", t.TempDir()).wantRefusal(t, 1, "check that it is started")

	const token = "one+that/outlasts-a-restart="
	certFile, keyFile := b.writeCertificate()
	secure := []string{"--cert-file", certFile, "--key-file", keyFile, "--token-file", b.write("page.token", token+"\n")}
	b.background("a", append(listen, secure...)...)
	must(t, b.AwaitListener(bounded(t), "a", 7403))
	// The certificate is for 127.0.0.1.
	reply := b.sh("b", "curl -fsS --noproxy '*' --cacert %s --connect-to ::a: -H 'Authorization: Bearer %s' "+
		"https://127.0.0.1:7403/api/v1/overview", certFile, token)
	if !strings.Contains(reply, `"name":"a"`) {
		t.Errorf("got %s", reply)
	}

	link := servePage(t, b.Path("a"), secure...)
	if !strings.HasPrefix(link, "https://") || strings.Contains(link, "token") {
		t.Fatalf("want HTTPS, and a file's token in no link, got %s", link)
	}
	v := visit(t, link+"#token=wrong", readCertificate(t, certFile))
	v.sees("#sign-in-error", "Refused: the token is missing or wrong")
	v.seesNo("#app")
	v.types("#token", token+"\r")
	v.seesJust(".is-host", subjectOf, "a", "b")

	v.goesTo(behindProxy(t, servePage(t, b.Path("b")), "/hosts/b").link)
	v.sees("h2", "as b sees it")
	v.opens("history")
	v.sees("main", "No bulk is recorded")
}

// scriptAgent answers in an agent's place, and returns its state directory.
func scriptAgent(t *testing.T, mesh overview.Overview, records history.Records) string {
	dir := t.TempDir()
	listener, err := daemon.Listen(daemon.Agent, dir)
	must(t, err)
	answers := map[string]any{
		daemon.ViewRoute:   mesh,
		daemon.RecentRoute: history.Recent{Batches: []history.Batch{{ID: 1, Records: records}}},
	}
	answer := func(w http.ResponseWriter, r *http.Request) { _ = json.NewEncoder(w).Encode(answers[r.URL.Path]) }
	var running sync.WaitGroup
	running.Go(func() { _ = daemon.Serve(t.Context(), listener, http.HandlerFunc(answer)) })
	t.Cleanup(func() {
		running.Wait()
		listener.Release()
	})
	return dir
}

// madeUpMesh cables each host to those that are some steps further round a ring. A step of 0 leads to a switch.
// The first cable is bad, and every third is busy.
func madeUpMesh(hosts int, steps ...int) overview.Overview {
	name := func(host int) string { return fmt.Sprintf("pve-%02d", host%hosts+1) }
	mesh := overview.Overview{Name: name(0), Transfers: []overview.Transfer{}}
	for host := range hosts {
		guests := []string{"backup", "postgres-primary", "mail", "web"}[:(host+2)%5]
		mesh.Hosts = append(mesh.Hosts, overview.Host{
			Name: name(host), State: overview.InReach, Guests: guests, GuestCount: len(guests),
		})
		for i, step := range steps {
			near := fabric.HostPort{Host: name(host), Port: fmt.Sprintf("enp%ds0f0", i+1)}
			far := fabric.HostPort{Host: name(host + step), Port: fmt.Sprintf("enp%ds0f1", i+1)}
			c := overview.Cable{
				ID: fmt.Sprint(near, " ", far), Ends: []fabric.HostPort{near, far}, State: overview.Up, Speed: 10 * fabric.Gbit,
			}
			if step == 0 {
				c.ID, c.Ends, c.Switch = near.String(), c.Ends[:1], "switch 1"
			}
			count := len(mesh.Cables)
			if count%3 == 1 {
				c.SendRate = fabric.Rate(1+count%9) * 1040 * fabric.Mbit
			}
			mesh.Cables = append(mesh.Cables, c)
		}
	}
	bad := &mesh.Cables[0]
	bad.State, bad.Code = overview.Bad, string(health.NoCarrier)
	warning := health.Warning{Code: health.NoCarrier, Cause: bad.Title() + " has no link", Remedy: "plug it in"}
	mesh.Warnings = []overview.Warning{{Warning: warning, Cable: bad.ID}}
	busy := mesh.Cables[1]
	mesh.Transfers = append(mesh.Transfers, overview.Transfer{
		Host: busy.Ends[0].Host, Guest: "backup", Peer: name(2),
		Flow: "tcp [2001:db8:4:1::17]:40112 > [2001:db8:4:1::23]:8007",
		Rate: busy.SendRate, Moved: true, Why: "moved onto the path to " + name(2), Cables: []string{busy.ID},
	})
	return mesh
}

// madeUpDay has traffic in each of the last 20 hours.
func madeUpDay(guest string) (records history.Records) {
	now := time.Now().Truncate(time.Hour)
	for hour := range 20 {
		start := now.Add(-time.Duration(hour+1) * time.Hour)
		bytes := fabric.Size(1+hour*hour%17) << 32
		services := []string{"ssh", "nfs", "ceph"}
		service := services[hour%3]
		subject := history.Subject{Peer: fmt.Sprintf("pve-%02d", 2+hour%2), Guest: guest, Service: service}
		moved := tally.Amount{Moved: bytes, Received: fabric.Size(hour%5) << 31, Saved: float64(bytes >> 27)}
		stayed := tally.Amount{Stayed: fabric.Size(hour%4) << 31}
		routed := history.Subject{Peer: "192.0.2.7", Service: "smb", Reason: tally.OtherNetwork}
		records.Rows = append(records.Rows,
			history.Row{Start: start.Unix(), Span: 3600, Subject: subject, Amount: moved},
			history.Row{Start: start.Unix(), Span: 3600, Subject: routed, Amount: stayed})
	}
	records.Transfers = []history.Transfer{{
		Start: now.Add(-time.Hour), End: now, Flow: "tcp 192.0.2.1:40112 > 192.0.2.2:22",
		Peer: "pve-02", Guest: guest, Service: "ssh", Moved: 1 << 32, Route: "pve-01 > pve-02",
	}}
	records.Faults = []tally.Fault{{
		Start: now.Add(-time.Hour), End: now, Port: "enp1s0f0", Peer: "pve-02", Code: string(health.Silent), Times: 3,
	}}
	return records
}

func TestMeshesOfAllShapesAreReadableOnADeskAndOnAPhone(t *testing.T) {
	t.Parallel()
	const guest = `<img src=x onerror="alert(1)">`
	meshes := map[string]overview.Overview{
		"three": madeUpMesh(3, 1), "full": madeUpMesh(5, 1, 2), "switch": madeUpMesh(8, 0), "crowd": madeUpMesh(64, 1, 8),
	}
	links := map[string]string{}
	for name, mesh := range meshes {
		dir := scriptAgent(t, mesh, madeUpDay(guest))
		links[name] = servePage(t, dir)
		plot := dir + "/mesh.png"
		shots := os.Getenv("LIGHTPATH_SCREENSHOTS")
		if shots != "" {
			plot = shots + "/plot-" + name + ".png"
		}
		lightpath(t, "mesh", "--json", "--state-dir", dir, "--plot", plot).wantSuccess(t)
		_, err := png.Decode(strings.NewReader(readFile(t, plot)))
		must(t, err)
	}
	v := visit(t, "about:blank")
	for _, screen := range []string{"desk", "phone"} {
		if screen == "phone" {
			must(t, v.BecomePhone())
		}
		for name, mesh := range meshes {
			v.goesTo(links[name])
			v.seesJust(".mesh", `e.querySelectorAll(".is-host").length`, fmt.Sprint(len(mesh.Hosts)))
			v.seesJust(".is-label.bad text", "e.textContent", "no link")
			// A picture that is too wide is shrunk, with its letters.
			v.seesJust(".mesh", "e.clientWidth / e.viewBox.baseVal.width > 0.8", "true")
			v.seesInWindow(".alerts strong", "has no link")
			v.shoots(screen+"-"+name, "light")
			v.needsNoSideScrolling()
		}
		v.goesTo(links["three"])
		v.opens("hosts")
		v.sees(`td[data-heading="Guests"]`, "postgres-primary")
		v.shoots(screen+"-hosts", "light")
		v.needsNoSideScrolling()
		v.opens("history")
		v.seesJust("figure.bars", `e.querySelectorAll("g").length`, "20", "16")
		v.sees(`td[data-heading="Guest"]`, guest)
		v.shoots(screen+"-history", "light")
		v.needsNoSideScrolling()
	}
	v.clicks(`.spans a[href$="=2592000"]`)
	v.sees("figcaption", "each day")
}
