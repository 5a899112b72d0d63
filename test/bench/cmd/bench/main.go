// Command bench measures Headway on the sandbox, and prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"headway/test/bench"
)

func main() {
	var options bench.Options
	flag.Func("run", "`scenarios` to run, split by commas: "+strings.Join(bench.Names(), ", ")+" (default: all)", func(names string) error {
		options.Scenarios = strings.Split(names, ",")
		return nil
	})
	flag.IntVar(&options.Apps, "apps", 200, "apps in the fleet")
	flag.IntVar(&options.Scale, "scale", 2000, "apps in the large fleet")
	flag.StringVar(&options.Beside, "beside", "", "`commit`, or path of a binary, to run at the same moment as this checkout")
	flag.IntVar(&options.BigApp, "big", 5000, "objects in the big app")
	flag.IntVar(&options.Unmanaged, "unmanaged", 50000, "objects that no app manages")
	flag.DurationVar(&options.Rest, "rest", time.Minute, "how long to measure at rest")
	flag.StringVar(&options.ArgoCD, "argocd", "", "`path` of an argocd binary to measure too; see docs/performance.md")
	flag.StringVar(&options.Flux, "flux", "", "`directory` with Flux's controllers and CRDs, to measure too; see docs/performance.md")
	flag.StringVar(&options.Profiles, "profile", "", "`directory` to save Headway's CPU and heap profiles in")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := bench.Run(ctx, options, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
