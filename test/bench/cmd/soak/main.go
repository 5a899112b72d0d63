// Command soak runs Headway through a seeded campaign of changes and faults.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"headway/test/bench/soak"
	"headway/test/sandbox/scope"
)

func main() {
	var options soak.Options
	flag.Uint64Var(&options.Seed, "seed", rand.Uint64N(1e6), "the seed of the random choices; a new one each time unless given")
	flag.IntVar(&options.Apps, "apps", 50, "the number of apps")
	flag.DurationVar(&options.Duration, "for", 20*time.Minute, "how long changes and faults go on")
	flag.IntVar(&options.FaultEvery, "fault-every", 40, "changes between two faults; there are four changes a second")
	flag.IntVar(&options.Replicas, "replicas", 0, "replicas that share the apps and a PostgreSQL, in the place of a writer and a standby")
	flag.Parse()
	if options.Apps < 1 || options.FaultEvery < 1 {
		fmt.Fprintln(os.Stderr, "-apps and -fault-every must be at least 1")
		os.Exit(2)
	}

	fmt.Printf("Soaking %d apps for %s with seed %d.\n", options.Apps, options.Duration, options.Seed)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := scope.Run(ctx, "soak", func(t scope.T) { soak.Run(t, options) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	fmt.Println("PASS")
}
