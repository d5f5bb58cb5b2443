package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"lightpath/internal/campaign/history"
	"lightpath/internal/fabric"
	"lightpath/internal/lab"
)

func TestThePageNamesABadCableUnderACircuit(t *testing.T) {
	b := up(t, rates(50*fabric.Mbit, 50*fabric.Mbit))
	v := visit(t, b.pageAddress())
	finish := b.send("a", "b")
	v.sees(".picture .circuit.up", "a/eth1 and b/eth1")
	b.awaitMoved("a")
	b.fault("silent", "b")
	v.sees(".alerts", "The cable from b/eth1 to port 2 of ocs1")
	v.sees(".alerts", "Reseat or replace the cable on eth1 of b")
	v.seesJust(".host:has(.bad)", "e.dataset.subject", "b")
	v.shoots("bad-cable", "light")
	v.opens("cabling")
	v.seesJust(".panel .wrong strong", "e.textContent", "b/eth1")
	v.opens("warnings")
	v.sees("tbody tr", "cable_bad")
	must(t, b.Repair())
	v.sees("main", "Nothing is wrong")

	v.opens("elephants")
	v.sees(`td[data-heading="Flow"]`, "tcp")
	v.fills("#filter", "c")
	v.sees("main", "Nothing here matches")
	v.fills("#filter", "b")
	v.sees(`td[data-heading="Flow"]`, "tcp")
	finish()
	v.seesJust(`td[data-heading="Runs on"]`, "e.textContent", "ended")
	v.seesJust(`td[data-heading="Rate"]`, "e.textContent", "–")
}

func TestThePageShowsNoFlowFarFasterThanItsLink(t *testing.T) {
	b := up(t, rates(50*fabric.Mbit, 50*fabric.Mbit))
	v := visit(t, b.pageAddress())
	v.opens("elephants")
	// A full queue makes TCP offer its segments again and again. It takes several flows to fill one.
	const flows = 6
	for range flows / 2 {
		b.send("a", "b")
		b.send("a", "c")
	}
	seen := map[string]bool{}
	b.await(func() error {
		rates := v.reads(`td[data-heading="Rate"]`, "e.textContent")
		for _, text := range rates {
			var rate fabric.Rate
			if text == "–" {
				continue
			}
			must(t, rate.Set(strings.ReplaceAll(text, "\u00a0", "")))
			// A queue takes a burst faster than its link does, but not three times as fast for long enough.
			must(t, errorIf(rate > 150*fabric.Mbit, "a flow is shown at %v", rate))
			seen[text] = true
		}
		return errorIf(len(rates) < flows || len(seen) < 5*flows, "the page has shown only %v", seen)
	})
}

// wantLengths checks how long each booking is.
func (b *testbed) wantLengths(want ...time.Duration) {
	b.t.Helper()
	var got []time.Duration
	for _, booking := range b.controllerStatus().Bookings {
		got = append(got, booking.End.Sub(booking.Start))
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("the bookings last %v, want %v", got, want)
	}
}

func TestThePageMakesEachChangeOnceAndShowsThatItWaits(t *testing.T) {
	b := up(t)
	certFile, _ := b.writeCertificate()
	front := behindProxy(t, b.pageAddress(), "")
	v := visit(t, front.link, readCertificate(t, certFile))
	// A browser's day could be one on which its clocks change. None do in the middle of July.
	day := fmt.Sprint(time.Now().Year()+1, "-07-15")
	v.clicks("#new")
	v.fills("#end-a", "a")
	v.fills("#end-b", "b")
	v.fills("#length", "90")
	v.clicks("#make")
	v.sees("#booking-error", "with its unit")
	v.fills("#length", "1h 17 min")
	v.fills("#start", "1"+day+"T10:00")
	v.clicks("#make")
	v.sees("#booking-error", "a year of four digits")
	v.fills("#start", day+"T10:00")
	front.holding(func() {
		v.doubleClicks("#make", func() { v.finds("#make[aria-busy]") })
		v.presses("\r")
	})
	v.finds("#view-bookings tbody tr")
	v.seesNo("dialog")
	b.wantLengths(77 * time.Minute)

	// This time the answer comes between the two clicks.
	const extend, until = `[data-action="extend"]`, `td[data-heading="Until"]`
	v.doubleClicks(extend, func() {
		v.sees(until, "12:17")
		v.finds(extend + ":not([aria-busy])")
	})
	front.holding(func() {
		v.clicks(extend)
		v.finds(extend + "[aria-busy]")
		v.clicks(extend)
	})
	v.sees(until, "13:17")
	v.clicks(`[data-action="reschedule"]`)
	v.fills("#until", day+"T09:00")
	v.clicks(`#ending [type="submit"]`)
	v.sees("#ending-error", "Refused")
	v.fills("#until", day+"T10:05")
	v.clicks(`#ending [type="submit"]`)
	v.sees(until, "10:05")
	b.wantLengths(5 * time.Minute)
	sent := front.changes.Load()
	if sent != 5 {
		t.Errorf("a booking, two hours and two ends took %d requests", sent)
	}
	v.opens("events")
	v.fills("#filter", "book")
	v.sees("tbody tr", "booking 1")
}

func TestThePageRefusesWhereItsUserLooks(t *testing.T) {
	const bookings = 25
	b := up(t)
	start := time.Now().Add(24 * time.Hour).UTC()
	for i := range bookings {
		at := start.Add(time.Duration(i) * time.Hour).Format(time.RFC3339)
		reply := b.curl("token", "POST", "/api/v1/bookings", `{"between": ["a", "b"], "for_s": 1800, "start": "`+at+`"}`)
		must(t, errorIf(!strings.Contains(reply, `"scheduled"`), "got %s", reply))
	}
	address, fragment, _ := strings.Cut(b.pageAddress(), "#")
	token, err := url.QueryUnescape(strings.TrimPrefix(fragment, "token="))
	must(t, err)
	v := visit(t, address+"#token=cut-short%3")
	v.sees("#sign-in-error", "Refused: the token is missing or wrong")
	v.seesJust("#sign-in-error code", "e.textContent", "token")
	v.fills("#user", "José Müller")
	v.types("#token", token+"\r")
	v.opens("bookings")
	row := fmt.Sprintf(`tr[data-key="%d"] `, bookings-1)
	v.clicks(row + `[data-action="extend"]`)
	v.seesInWindow(row+".error", fmt.Sprint("booking ", bookings))
	v.shoots("refusal", "light")
	v.clicks(row + `[data-action="remove"]`)
	v.clicks("#confirm-removal")
	v.seesNo(row)
	v.opens("events")
	v.sees("tbody tr", "José Müller")

	must(t, v.BecomePhone())
	for _, view := range []string{"fabric", "elephants", "cabling", "events", "warnings", "setup", "bookings"} {
		v.opens(view)
		v.shoots("phone-"+view, "light")
		v.needsNoSideScrolling()
	}
	v.seesJust("tbody tr:first-child td", `getComputedStyle(e, "::before").content.replaceAll('"', "")`,
		"No.", "Between", "From", "Until", "State", "By", "")

	b.fault("kill", lab.Controller)
	v.clicks(`tbody tr:last-child [data-action="remove"]`)
	v.clicks("#confirm-removal")
	v.seesInWindow("#removal-error", "The controller did not answer")
	v.clicks(`#removal [data-action="close"]`)
	v.opens("warnings")
	v.sees("main", "Not known")
	v.clicks(`[data-action="sign-out"]`)
	v.types("#token", "anything\r")
	v.sees("#sign-in-error", "cannot be checked")
	v.seesNo("#app")
	must(t, b.Repair())
	v.sees("#sign-in-error", "Refused")
}

// pageOf is the link to the page of either controller.
func (b *testbed) pageOf(node string) string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:7401"})
	forward.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return b.Dial(ctx, node, network, address)
		},
	}
	server := httptest.NewServer(forward)
	b.t.Cleanup(server.Close)
	return server.URL + "/#token=" + url.QueryEscape(strings.TrimSpace(readFile(b.t, b.Path(node, "token"))))
}

func TestAStandbysPageClaimsNothingAboutTheFabric(t *testing.T) {
	const leadersPage = "https://noc.example/fabric/"
	b := up(t, standby(t), controllerConfig("api: {url: '"+leadersPage+"'}"))
	leader := b.onLeader("list")
	other := map[string]string{lab.Controller: lab.Standby, lab.Standby: lab.Controller}
	v := visit(t, b.pageOf(other[leader]))
	v.sees("main", "This controller stands by")
	v.seesJust("main a", "e.href", leadersPage)
	v.seesJust("nav a", "e.hash", "#fabric", "#warnings")
	v.seesNo("#new, .figures")
	v.shoots("standby", "light")
	v.opens("warnings")
	v.sees("main", "A standby does not see the fabric")
}

func TestThePageWarnsOfAFailingSiteAndSaysWhereItsResultsStop(t *testing.T) {
	b := up(t, controllerConfig("campaign: campaign.yaml"), idle(lab.Controller))
	b.write("campaign.yaml", "{every: 1h, tests: {kind: throughput, time: 100ms}, sites: c}")
	results, err := history.Take(bounded(t), b.Path("campaign.db"))
	must(t, err)
	for minute := range 21 {
		round := time.Now().Add(time.Duration(minute-21) * time.Minute)
		result := history.Result{Series: history.Series{Site: "c", Test: "throughput"}, Round: round, Status: history.Failed}
		result.Details = history.Details{Kind: "throughput", Time: round, Reason: "the connection was refused"}
		must(t, results.Add(bounded(t), result))
	}
	results.Close()
	b.start(lab.Controller)
	v := visit(t, b.pageAddress())
	v.opens("warnings")
	v.sees("tbody tr", "c has failed")
	v.opens("sites")
	v.clicks("a.site")
	v.sees(".more", "only the latest")
	v.seesJust("tbody", "e.rows.length", "20")
	v.clicks(".more a")
	v.seesJust("tbody", "e.rows.length > 20", "true")
	v.seesNo(".more")
	must(t, v.BecomePhone())
	v.shoots("phone-site", "light")
	v.needsNoSideScrolling()
}
