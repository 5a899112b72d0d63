// Package e2e tests the headway binary from outside, against the sandbox. Each file covers one behavior.
package e2e

import (
	"testing"

	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
)

// withBrowser ends the shared Chromium after the tests.
type withBrowser struct{ *testing.M }

func (m withBrowser) Run() int {
	defer browser.Stop()
	return m.M.Run()
}

func TestMain(m *testing.M) { harness.Main(withBrowser{m}) }
