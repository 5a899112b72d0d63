package browser

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"headway/test/sandbox/scope"
)

// Axe returns the script of axe-core, which `make axe` puts in the user's cache directory.
func Axe() (string, error) {
	// This is the Makefile's CACHE, which on macOS is not os.UserCacheDir.
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	script, err := os.ReadFile(filepath.Join(cache, "headway", "axe", "node_modules", "axe-core", "axe.min.js"))
	if err != nil {
		return "", fmt.Errorf("axe-core is not installed: run `make axe` to check accessibility (%w)", err)
	}
	return string(script), nil
}

const violations = `axe.run({resultTypes: ["violations"], preload: false, rules: {"target-size": {enabled: true}}}).then(({violations}) => violations
	.filter(({impact}) => impact === "serious" || impact === "critical")
	.flatMap(({id, nodes}) => nodes.slice(0, 3).map((node) => id + ": " + node.html + "\n" + node.failureSummary))
	.join("\n"))`

// Violations runs axe, the script that Axe gave, and describes what it rates serious or critical.
func (tab *Tab) Violations(axe string) string {
	tab.t.Helper()
	if tab.Eval("typeof axe") == "undefined" {
		scope.Check(tab.t, chromedp.Do(tab.ctx, chromedp.Evaluate[chromedp.Void](axe)))
	}
	return tab.Eval(violations)
}
