// Command screenshots takes the README's pictures of the demo, into docs/images.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"headway/test/e2e/browser"
	"headway/test/sandbox/demo"
	"headway/test/sandbox/scope"
)

const directory = "docs/images"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := scope.Run(ctx, "screenshots", run)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(t scope.T) {
	_, err := browser.Find()
	scope.Check(t, err)
	scope.Check(t, os.MkdirAll(directory, 0o755))
	t.Cleanup(browser.Stop)
	t.Logf("Starting the demo.")
	world := demo.Start(t)
	tab := browser.Open(t, world.URL, world.Admin().Token)
	save := func(name string) {
		file := filepath.Join(directory, name+".png")
		scope.Check(t, os.WriteFile(file, tab.Screenshot(), 0o644))
		t.Logf("Wrote %s.", file)
	}

	tab.Resize(1360, 900)
	tab.Go("/apps/checkout")
	tab.See("#stuck", "2.8.0-missing")
	save("stuck")

	tab.Resize(1360, 832)
	tab.Go("/apps")
	save("apps")

	tab.Resize(1360, 1180)
	tab.Go(world.PlanPath())
	tab.See("#plan-verdict")
	save("plan")

	tab.Resize(1360, 832)
	tab.Prefer("dark")
	tab.Go("/apps/storefront")
	tab.Click("#timeline")
	tab.See(".step")
	save("timeline")
}
