// Package backoff is the one way that Headway spaces out repeated tries.
package backoff

import (
	"cmp"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Policy is a delay that grows from First to Limit.
type Policy struct {
	First, Limit time.Duration
	// Factor is 2 unless it is set.
	Factor float64
}

// maxSteps is more than any policy needs to reach its limit.
const maxSteps = 64

// Delays returns a function that gives the next delay at each call.
func (p Policy) Delays() wait.DelayFunc {
	return wait.Backoff{Duration: min(p.First, p.Limit), Factor: cmp.Or(p.Factor, 2), Cap: p.Limit, Steps: math.MaxInt}.DelayFunc()
}

// After returns the delay after this many failures in a row. That is First for one.
func (p Policy) After(failures int) time.Duration {
	next := p.Delays()
	for range min(failures, maxSteps) - 1 {
		next()
	}
	return next()
}

// Jitter adds up to a quarter at random, so that things which failed together do not try again together.
func Jitter(delay time.Duration) time.Duration { return wait.Jitter(delay, 0.25) }
