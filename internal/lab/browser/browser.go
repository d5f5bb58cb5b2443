// Package browser drives headless Chromium, for the tests and benchmarks of the web page.
package browser

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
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
// It accepts the trusted certificates, whoever has signed them.
func Open(ctx context.Context, url string, trusted ...*x509.Certificate) (*Browser, error) {
	var keys []string
	for _, certificate := range trusted {
		hash := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
		keys = append(keys, base64.StdEncoding.EncodeToString(hash[:]))
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WindowSize(1440, 940),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("ignore-certificate-errors-spki-list", strings.Join(keys, ",")))
	allocator, end := chromedp.NewExecAllocator(ctx, options...)
	b := &Browser{}
	tab, endTab := chromedp.NewContext(allocator, chromedp.WithListener(b.hear))
	b.ctx = tab
	b.Close = func() {
		endTab()
		end()
	}

	err := b.Do(chromedp.Navigate(url))
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Browser) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	thrown, is := event.(*runtime.EventExceptionThrown)
	if is {
		b.troubles = append(b.troubles, fmt.Errorf("%s %+v", thrown.ExceptionDetails.Text, thrown.ExceptionDetails.Exception))
	} else {
		logged, is := event.(*log.EventEntryAdded)
		if is && logged.Entry.Source == "security" {
			b.troubles = append(b.troubles, errors.New(logged.Entry.Text))
		}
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
	texts, err := b.Each(selector, "e.textContent")
	return strings.Join(texts, "\n"), err
}

// Each gives the value of a JavaScript expression for each visible element e that a selector matches.
func (b *Browser) Each(selector, expression string) ([]string, error) {
	script := fmt.Sprintf("[...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => String(%s))",
		strconv.Quote(selector), expression)
	return chromedp.Run(b.ctx, chromedp.Evaluate[[]string](script))
}

// BecomePhone gives the tab the screen of a small one.
func (b *Browser) BecomePhone() error {
	return b.Do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile))
}

// Await waits until that has some text in it.
func (b *Browser) Await(ctx context.Context, selector, want string) error {
	return lab.Await(ctx, func() error {
		got, err := b.Text(selector)
		if err != nil || !strings.Contains(got, want) {
			return errors.Join(err, fmt.Errorf("%s lacks %q: %.500q", selector, want, got))
		}
		return nil
	})
}

// Picture is a PNG of the whole page, in the light or the dark scheme.
func (b *Browser) Picture(scheme string) ([]byte, error) {
	media := emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media)
	if err != nil {
		return nil, err
	}
	return chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
}
