// Package browser drives headless Chromium, for the tests and benchmarks of the web page.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"lightpath/internal/lab"
)

// Browser is one tab.
type Browser struct {
	ctx context.Context
	// Close ends Chromium.
	Close func()

	mu       sync.Mutex
	troubles []error
}

// Open starts the chromium on the PATH, which ends with the context at the latest.
func Open(ctx context.Context, url string) (*Browser, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WindowSize(1440, 940),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, end := chromedp.NewExecAllocator(ctx, options...)
	b := &Browser{}
	tab, endTab := chromedp.NewContext(allocator, chromedp.WithListener(b.hear))
	b.ctx, b.Close = tab, func() { endTab(); end() }
	if err := b.Do(chromedp.Navigate(url)); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Browser) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if thrown, is := event.(*runtime.EventExceptionThrown); is {
		b.troubles = append(b.troubles, fmt.Errorf("%s %+v", thrown.ExceptionDetails.Text, thrown.ExceptionDetails.Exception))
	} else if logged, is := event.(*log.EventEntryAdded); is && logged.Entry.Source == "security" {
		b.troubles = append(b.troubles, errors.New(logged.Entry.Text))
	}
}

// Troubles are the exceptions that the page has thrown, and its breaches of the content security policy.
func (b *Browser) Troubles() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Join(b.troubles...)
}

// Do carries out steps, such as real clicks and keys.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) error {
	return chromedp.Do(b.ctx, steps...)
}

// Text is that of all visible elements that a selector matches.
func (b *Browser) Text(selector string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string](
		`[...document.querySelectorAll(`+strconv.Quote(selector)+`)].filter(e => e.checkVisibility()).map(e => e.textContent).join("\n")`))
}

// Await waits until that has some text in it.
func (b *Browser) Await(ctx context.Context, selector, want string) error {
	return lab.Await(ctx, func() error {
		if got, err := b.Text(selector); err != nil || !strings.Contains(got, want) {
			return errors.Join(err, fmt.Errorf("%s lacks %q: %.500q", selector, want, got))
		}
		return nil
	})
}

// Picture is a PNG of the window, in the light or the dark scheme.
func (b *Browser) Picture(scheme string) ([]byte, error) {
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
		return nil, err
	}
	return chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
}
