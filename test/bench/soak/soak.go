// Package soak runs Headway through a seeded campaign of random changes and faults, and checks that
// its promises hold throughout, and that every app converges once the faults stop. A seed fixes
// the choices, though not their timing.
package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/scope"
)

// Options size a campaign.
type Options struct {
	Seed     uint64
	Apps     int
	Duration time.Duration
	// FaultEvery is the number of changes between the starts of two faults.
	FaultEvery int
	// Replicas, unless it is zero, is how many share the apps and a PostgreSQL, in the place of a writer and a standby.
	Replicas int
}

const (
	// changePause is the time between two changes.
	changePause = 250 * time.Millisecond
	// leaseSteps is the number of changes between two looks at who writes.
	leaseSteps = 4
	// convergence is how long the apps have after the last fault. It covers the longest back-off.
	convergence = 5 * time.Minute
	// killShare is the part of the campaign in which Headway may be stopped. The rest runs in the same
	// processes, in which a leak can show.
	killShare = 0.6
)

type campaign struct {
	// Headway gives the cluster and the git server. The processes are reached through group.
	*harness.Headway
	*group
	Options
	t      scope.T
	random *rand.Rand
	// damage is apart from random, as the number of files that it is asked about depends on timing.
	damage   *rand.Rand
	gitHost  *faultproxy.Proxy
	apps     []*app
	witness  *witness
	harm     *harmWatch
	moves    *moves
	stateful *stateful

	deck     []fault
	running  []runningFault
	requests sync.WaitGroup
	counts   map[string]int
	diary    []string
}

// Run fails t for each promise that is broken.
func Run(t scope.T, options Options) {
	c := &campaign{Options: options, t: t, random: rand.New(rand.NewPCG(options.Seed, 0)), counts: map[string]int{}}
	c.damage = rand.New(rand.NewPCG(options.Seed, 1))
	c.group = startGroup(t, settings, options.Replicas)
	c.Headway = c.writer().Headway
	c.gitHost = faultproxy.Start(t, c.Git.URL, nil)
	c.witness, c.harm = watch(c.Headway, t), watchForHarm(c.Headway, t)
	var checking sync.WaitGroup
	checking.Go(c.checkReasons)
	t.Cleanup(func() {
		checking.Wait()
		if t.Failed() {
			t.Logf("What was done:\n%s", strings.Join(c.diary, "\n"))
		}
	})

	c.createApps()
	c.createMoves()
	c.createStateful()
	c.converge()
	before := c.footprint()
	c.torment()
	c.repair()
	repaired := time.Now()
	c.converge()
	t.Logf("Every app converged %s after the last fault.", time.Since(repaired).Round(time.Second))

	c.checkDeletes()
	c.checkHistory()
	c.checkFootprint(before)
	t.Logf("Seed %d: %s. Checked %d operations and %d hooks.", options.Seed, c.summary(), len(c.witness.operations()), c.witness.hookCount())
}

func (c *campaign) torment() {
	start := time.Now()
	for step := 0; time.Since(start) < c.Duration; step++ {
		c.endFaults(step)
		if step%c.FaultEvery == 0 {
			c.startFault(step, time.Since(start).Seconds() < killShare*c.Duration.Seconds())
		}
		c.change()
		select {
		case <-c.t.Context().Done():
			c.t.Fatalf("interrupted")
		case <-time.After(changePause):
		}
		c.checkRunning(c.t)
		if step%leaseSteps == 0 {
			c.followLease()
		}
	}
}

// repair ends the faults, and undoes what a person did on purpose to keep an app from syncing.
func (c *campaign) repair() {
	for _, f := range c.running {
		f.end()
	}
	c.requests.Wait()
	for _, a := range c.apps {
		if a.broken || a.stopped {
			c.commit(a)
		}
	}
	if c.moves.typo != "" {
		c.moves.typo = ""
		c.commitMoves()
	}
}

func (c *campaign) note(kind, subject string) {
	c.counts[kind]++
	c.diary = append(c.diary, fmt.Sprintf("%s %s %s", time.Now().UTC().Format("15:04:05.000"), kind, subject))
}

func (c *campaign) summary() string {
	var parts []string
	for kind, n := range c.counts {
		parts = append(parts, fmt.Sprintf("%s ×%d", kind, n))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func pick[T any](c *campaign, options ...T) T { return options[c.random.IntN(len(options))] }
