// Package browser drives the dashboard in a real Chromium, which it finds on PATH and shares among all tabs.
// A helper waits until the page is ready for it, and one that fails ends the T that it belongs to.
// Any error in a tab's console, a breach of the content security policy included, fails that T too.
package browser

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"headway/test/sandbox/scope"
)

// RequireEnv names the variable that makes a missing browser or axe-core a failure, where it would be a skip.
const RequireEnv = "HEADWAY_REQUIRE_BROWSER"

// Find returns the path of Chromium.
func Find() (string, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no chromium on PATH: install it to run the browser tests")
}

var shared struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

func start() {
	path, err := Find()
	if shared.err = err; err != nil {
		return
	}
	// Chromium is killed at the end, so it cannot clear its own temporary files.
	home, err := os.MkdirTemp("", "headway-browser-")
	if shared.err = err; err != nil {
		return
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.UserDataDir(home), chromedp.Env("TMPDIR="+home),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		// As root, Chromium does not start with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	shared.ctx, shared.err = ctx, chromedp.Do(ctx)
	shared.stop = func() {
		cancel()
		release()
		_ = os.RemoveAll(home) // It is a temporary directory.
	}
}

// Stop ends the shared Chromium, if it was started.
func Stop() {
	if shared.stop != nil {
		shared.stop()
	}
}

// Tab is one window, with cookies of its own.
type Tab struct {
	t    scope.T
	ctx  context.Context
	site string

	mu       sync.Mutex
	errors   []string
	expected []string
}

// Open returns a window on the Headway at site, signed in with token unless that is empty.
func Open(t scope.T, site, token string) *Tab {
	t.Helper()
	shared.once.Do(start)
	scope.Check(t, shared.err)
	ctx, cancel := chromedp.NewContext(shared.ctx, chromedp.WithNewBrowserContext())
	tab := &Tab{t: t, ctx: ctx, site: site}
	tab.do()
	var reading sync.WaitGroup
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning) {
				tab.record(message.Text + " (" + message.URL + ")")
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		reading.Wait()
		for _, text := range tab.errors {
			t.Errorf("the browser's console has an error: %s", text)
		}
	})

	// Windows of tests that run at once must each act as the one in front.
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	scope.Check(t, err)
	if token != "" {
		_, err = chromedp.Call(ctx, network.SetCookie, network.SetCookieParams{Name: "argocd.token", Value: token, URL: site})
		scope.Check(t, err)
	}
	tab.Resize(1440, 900)
	tab.Prefer("light")
	return tab
}

func (tab *Tab) record(text string) {
	tab.mu.Lock()
	defer tab.mu.Unlock()
	if !slices.ContainsFunc(tab.expected, func(part string) bool { return strings.Contains(text, part) }) {
		tab.errors = append(tab.errors, text)
	}
}

// Expect lets console errors that hold this text pass, such as the status of a request that is meant to be refused.
func (tab *Tab) Expect(text string) {
	tab.mu.Lock()
	defer tab.mu.Unlock()
	tab.expected = append(tab.expected, text)
}

func (tab *Tab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	scope.Check(tab.t, chromedp.Do(tab.ctx, steps...))
}

// TrustAnyCertificate lets the tab visit the sandbox's HTTPS servers, whose certificates are their own.
func (tab *Tab) TrustAnyCertificate() {
	tab.t.Helper()
	_, err := chromedp.Call(tab.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	scope.Check(tab.t, err)
}

// Resize sets the size of the viewport.
func (tab *Tab) Resize(width, height int64) {
	tab.t.Helper()
	tab.do(chromedp.EmulateViewport(width, height))
}

// Prefer sets the system's colour scheme to "light" or "dark". It also stills the spinners, which cost much CPU with no GPU.
func (tab *Tab) Prefer(scheme string) {
	tab.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"}}
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	scope.Check(tab.t, err)
}

// Screenshot returns the viewport as a PNG.
func (tab *Tab) Screenshot() []byte {
	tab.t.Helper()
	image, err := chromedp.Run(tab.ctx, chromedp.CaptureScreenshot())
	scope.Check(tab.t, err)
	return image
}
