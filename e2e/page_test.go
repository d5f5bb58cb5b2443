package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"lightpath/internal/fabric"
	"lightpath/internal/lab"
	"lightpath/internal/lab/rig"
)

func TestThePageRunsTheFabric(t *testing.T) {
	const hostile = `<img src=x onerror="alert(1)">`
	b := upAlone(t, findCabling, idle("d"), func(o *lab.Options) { o.Hosts = 4 })
	address, _, _ := strings.Cut(b.pageAddress(), "#")
	token := func(name string) string {
		return strings.TrimSpace(b.sh(lab.Controller, "cat %s", b.Path(lab.Controller, name)))
	}
	v := visit(t, address)
	v.types("#token", "wrong\r")
	v.sees("#sign-in-error", "Refused: the token is missing or wrong")
	v.shoots("sign-in", "light")
	v.types("#token", token("token")+"\r")
	b.awaitCabling("a", "b", "c", "")
	v.sees("main", "No circuits")

	finish := b.send("a", "b")
	v.sees(".picture .circuit.up", "Mb/s")
	v.opens("elephants")
	v.sees("tbody tr", "moved onto the path to b")
	v.shoots("elephants", "light")
	v.opens("fabric")
	v.clicks(`tbody [data-action="book"]`)
	v.types("#note", hostile+"\r")
	v.sees(".picture .circuit.booked", "a/eth1 and b/eth1")
	finish()

	// One host by keyboard, and one by mouse.
	must(t, v.Do(chromedp.Focus(chromedp.CSS(`.host[data-subject="c"]`))))
	v.presses("\r")
	v.clicks(`.host[data-subject="a"] circle`)
	v.clicks(`#booking [type="submit"]`)
	v.sees("#booking-error", "booking 1 of a/eth1 and b/eth1")
	v.shoots("clash", "light")
	v.clicks(`#booking [data-action="close"]`)
	v.opens("bookings")
	v.sees("tbody tr", hostile)
	v.shoots("bookings", "dark")
	v.clicks(`tbody [data-action="remove"]`)
	v.clicks("#confirm-removal")
	v.sees("main", "No bookings")
	b.awaitCircuits()

	v.opens("setup")
	v.sees("#command", "--port eth1 --controller "+b.ControllerAddress())
	command, err := v.Text("#command")
	must(t, err)
	words := strings.Fields(strings.Replace(command, "fabric.key", b.Path("fabric.key"), 1))
	must(t, b.StartDaemonAs(bounded(t), "d", words[1:]))
	v.sees(".steps", "eth1 is on port 4 of ocs1")
	v.shoots("setup", "light")

	// Host names are checked, but an interface may be named almost anything.
	b.sh("c", "ip link add '<img>' type veth")
	b.restart("c", "--port", "<img>")
	v.opens("warnings")
	v.sees("tbody tr", "c/<img>")
	v.shoots("warnings", "light")
	v.opens("cabling")
	v.sees(".panel", "d/eth1")
	v.shoots("cabling", "light")
	v.opens("events")
	v.sees("tbody tr", hostile)
	v.shoots("events", "light")

	v.opens("fabric")
	b.fault("kill", lab.Controller)
	v.sees("#banner", "has not answered")
	v.shoots("disconnected", "light")
	must(t, b.Repair())
	v.seesNo("#banner")
	v.clicks(`[data-action="sign-out"]`)
	v.types("#token", token("read-token")+"\r")
	v.sees(".host", "d/eth1")
	v.seesNo(`[data-action="book"], [data-action="pick"]`)
}

func TestThePageWithThreeHundredHosts(t *testing.T) {
	b := upAlone(t, rig.Options)
	r := rig.New(b.Lab)
	t.Cleanup(r.Close)
	crowd, err := r.Crowd(300, func(int) {})
	must(t, err)
	v := visit(t, b.pageAddress())
	for host := 0; host < 120; host += 2 {
		crowd.Send(host, 120+host*7%130, fabric.Rate(1+host%9)*fabric.Gbit)
	}
	crowd.Send(260, 299, fabric.Gbit)
	v.sees(".picture .circuit.up", "node261/eth1 and node300/eth1")
	v.sees(".figures", "300 of 300")
	v.shoots("crowd", "light")
	v.types("#filter", "node300")
	v.sees(".host", "node261")
	v.seesNo(`.host[data-subject="node001"]`)
}

func TestOtherSitesCanChangeNothing(t *testing.T) {
	b := up(t)
	address, _, _ := strings.Cut(b.pageAddress(), "#")
	for _, test := range []struct {
		method, route, site string
		want                int
	}{
		{"GET", "", "none", 200},
		{"GET", "metrics", "none", 401},
		{"POST", "api/v1/bookings", "same-origin", 401},
		{"POST", "api/v1/bookings", "cross-site", 403},
	} {
		request, err := http.NewRequestWithContext(bounded(t), test.method, address+test.route, nil)
		must(t, err)
		request.Header.Set("Sec-Fetch-Site", test.site)
		request.Close = true
		response, err := http.DefaultTransport.RoundTrip(request)
		must(t, err)
		response.Body.Close()
		if response.StatusCode != test.want ||
			!strings.HasPrefix(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%+v gave %s with %v", test, response.Status, response.Header)
		}
	}
}
