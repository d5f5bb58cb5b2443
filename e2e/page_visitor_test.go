package e2e

import (
	"context"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"lightpath/internal/lab"
	"lightpath/internal/lab/browser"
	"lightpath/internal/testenv"
)

// visitor is a user of the page, whose methods fail the test.
type visitor struct {
	*browser.Browser
	t *testing.T
}

// pageAddress signs in with what follows its #.
func (b *testbed) pageAddress() string {
	var running sync.WaitGroup
	b.t.Cleanup(running.Wait)
	address, err := b.OpenPage(b.t.Context(), &running)
	must(b.t, err)
	return address
}

func visit(t *testing.T, url string, trusted ...*x509.Certificate) visitor {
	testenv.NeedPrograms(t, "chromium")
	ctx, cancel := context.WithTimeout(context.Background(), 4*waitTimeout)
	t.Cleanup(cancel)
	tab, err := browser.Open(ctx, url, trusted...)
	must(t, err)
	v := visitor{tab, t}
	t.Cleanup(func() {
		if t.Failed() {
			shown, _ := tab.Each("body", "e.innerText")
			t.Logf("--- the page\n%.3000s", shown)
		}
		tab.Close()
		must(t, tab.Troubles())
	})
	return v
}

func (v visitor) does(steps ...chromedp.Action[chromedp.Void]) {
	v.t.Helper()
	must(v.t, v.Do(steps...))
}

// goesTo loads a page anew, even if only what follows its # differs.
func (v visitor) goesTo(url string) {
	v.t.Helper()
	v.does(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (v visitor) presses(keys string) {
	v.t.Helper()
	v.does(chromedp.KeyEvent(keys))
}

func (v visitor) clicks(selector string) {
	v.t.Helper()
	v.finds(selector)
	v.does(chromedp.Click(chromedp.CSS(selector)))
}

// doubleClicks sends both clicks, as a mouse does. The second hits whatever is there by then.
func (v visitor) doubleClicks(selector string, between func()) {
	v.t.Helper()
	v.finds(selector)
	v.does(chromedp.ScrollIntoView(chromedp.CSS(selector)))
	var at [2]float64
	for axis, expression := range []string{"r.x + r.width / 2", "r.y + r.height / 2"} {
		var err error
		at[axis], err = strconv.ParseFloat(v.reads(selector, "(r => "+expression+")(e.getBoundingClientRect())")[0], 64)
		must(v.t, err)
	}
	v.does(chromedp.MouseClickXY(at[0], at[1]))
	between()
	v.does(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

func (v visitor) opens(view string) {
	v.t.Helper()
	v.clicks(`nav a[href="#` + view + `"]`)
	v.finds("#view-" + view)
}

func (v visitor) types(selector, keys string) {
	v.t.Helper()
	v.finds(selector)
	v.does(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// fills replaces what a field holds. Keys would not do for a date, whose order is the browser's.
func (v visitor) fills(selector, value string) {
	v.t.Helper()
	v.finds(selector)
	v.reads(selector, `(e.value = `+strconv.Quote(value)+`, e.dispatchEvent(new Event("input", {bubbles: true})))`)
}

func (v visitor) reads(selector, expression string) []string {
	v.t.Helper()
	values, err := v.Each(selector, expression)
	must(v.t, err)
	return values
}

func (v visitor) sees(selector, want string) {
	v.t.Helper()
	must(v.t, v.Await(bounded(v.t), selector, want))
}

func (v visitor) finds(selector string) {
	v.t.Helper()
	must(v.t, lab.Await(bounded(v.t), func() error {
		found, err := v.Each(selector, "true")
		return errorIf(len(found) == 0, "nothing visible matches %s (%v)", selector, err)
	}))
}

// seesJust waits until the elements that a selector matches have these values of an expression, in any order.
func (v visitor) seesJust(selector, expression string, want ...string) {
	v.t.Helper()
	slices.Sort(want)
	must(v.t, lab.Await(bounded(v.t), func() error {
		got, err := v.Each(selector, expression)
		slices.Sort(got)
		return errorIf(err != nil || !slices.Equal(got, want), "%s has %q, want %q (%v)", selector, got, want, err)
	}))
}

func (v visitor) seesNo(selector string) {
	v.t.Helper()
	must(v.t, lab.Await(bounded(v.t), func() error {
		got, err := v.Text(selector)
		return errorIf(err != nil || got != "", "%s shows %q (%v)", selector, got, err)
	}))
}

// seesInWindow is sees, for something that needs no scrolling.
func (v visitor) seesInWindow(selector, want string) {
	v.t.Helper()
	v.sees(selector, want)
	v.seesJust(selector, "(r => r.top >= 0 && r.bottom <= innerHeight)(e.getBoundingClientRect())", "true")
}

// needsNoSideScrolling also fails on a phone that has zoomed out to fit the page.
func (v visitor) needsNoSideScrolling() {
	v.t.Helper()
	v.seesJust("html", "e.scrollWidth <= e.clientWidth && visualViewport.scale === 1", "true")
	v.seesJust("main", `[...e.querySelectorAll(".scroll")].filter(s => s.scrollWidth > s.clientWidth).length`, "0")
}

// shoots saves a picture, if LIGHTPATH_SCREENSHOTS names a directory for them.
func (v visitor) shoots(name, scheme string) {
	dir := os.Getenv("LIGHTPATH_SCREENSHOTS")
	if dir != "" {
		picture, err := v.Picture(scheme)
		must(v.t, err)
		must(v.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}
