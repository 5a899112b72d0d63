// Package bench measures Headway on the sandbox, with default settings. Each scenario starts from a
// new cluster. docs/performance.md describes the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// Options choose what to measure.
type Options struct {
	// Scenarios are names from Names. None means all.
	Scenarios []string
	// Apps is the size of the fleet, and Scale that of the large one.
	Apps, Scale int
	// Beside is a commit, or the path of a binary, to run at the same moment as this checkout.
	Beside string
	// BigApp and Unmanaged are the numbers of objects in those scenarios.
	BigApp, Unmanaged int
	// Rest is how long the fleet is watched at rest.
	Rest time.Duration
	// ArgoCD is the path of an argocd binary to measure too.
	ArgoCD string
	// Flux is a directory with Flux's source-controller, its kustomize-controller and their CRDs, to measure too.
	Flux string
	// Profiles is a directory for Headway's CPU and heap profiles. Taking them slows it down.
	Profiles string
}

// run is one benchmark.
type run struct {
	Options
	out    io.Writer
	floors map[int]cost // by number of apps
}

type scenario struct {
	name string
	run  func(*run, scope.T)
}

var scenarios = []scenario{
	{"fleet", (*run).fleet},
	{"single", (*run).single},
	{"big", (*run).bigApp},
	{"unmanaged", (*run).unmanaged},
	{"pages", (*run).pages},
	{"churn", (*run).churn},
	{"crds", (*run).crds},
	{"scale", (*run).scale},
	{"beside", (*run).beside},
	{"replicas", (*run).replicas},
	{"argocd", (*run).argoCD},
	{"flux", (*run).flux},
}

// Names lists the scenarios in the order that they run.
func Names() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// Run prints the figures to out as the rows of a Markdown table.
func Run(ctx context.Context, options Options, out io.Writer) error {
	for _, name := range options.Scenarios {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	if min(options.Apps, options.Scale) < len(tools) {
		return fmt.Errorf("the fleet needs at least %d apps, one for each kind of source", len(tools))
	}
	if err := scope.Run(ctx, "build", func(t scope.T) { harness.Binary(t) }); err != nil {
		return err
	}
	r := &run{Options: options, out: out, floors: map[int]cost{}}
	fmt.Fprint(out, "| Measure | Result | Target |\n|---|---|---|\n")
	var errs []error
	for _, s := range scenarios {
		if ctx.Err() == nil && (len(options.Scenarios) == 0 || slices.Contains(options.Scenarios, s.name)) {
			errs = append(errs, scope.Run(ctx, s.name, func(t scope.T) { s.run(r, t) }))
		}
	}
	return errors.Join(errs...)
}

func (r *run) report(measure, target, format string, args ...any) {
	fmt.Fprintf(r.out, "| %s | %s | %s |\n", measure, fmt.Sprintf(format, args...), target)
}

// times are the samples of one latency.
type times []time.Duration

func (ts times) String() string {
	sorted := slices.Sorted(slices.Values(ts))
	return fmt.Sprintf("%.3f s (median of %d; worst %.3f s)", sorted[len(ts)/2].Seconds(), len(ts), sorted[len(ts)-1].Seconds())
}

func inFloors(d, floor time.Duration) string {
	return fmt.Sprintf("%.1f s, %.1f × floor", d.Seconds(), d.Seconds()/floor.Seconds())
}
