package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"headway/syncer/backoff"
	"headway/syncer/model"
)

const (
	// ExplainAfter is how long a wait lasts before it has a cause and is worth showing.
	ExplainAfter = time.Second
	explainEvery = 3 * time.Second
	// All waits of an operation share these rates, so that a wave of thousands does not flood the API server.
	pollGap       = 50 * time.Millisecond
	explainGap    = 300 * time.Millisecond
	maxExplaining = 3
)

// pollBackoff is how often a wait asks the API server by its own timer, as the watch may have lost the event.
var pollBackoff = backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}

// Waiter runs the waits of one operation, and emits their changes. It is safe for concurrent use.
type Waiter struct {
	// Next and Remedies, if set before the first wait, are said of every wait.
	Next     string
	Remedies []model.Remedy

	emit       func(Event)
	guard      func(func() error) error
	explaining *semaphore.Weighted

	mu           sync.Mutex
	lastID, open int
	// woken is closed, and replaced, by Wake.
	woken chan struct{}
}

// NewWaiter takes the Emit and the Guard of a Runtime.
func NewWaiter(emit func(Event), guard func(func() error) error) *Waiter {
	return &Waiter{emit: emit, guard: guard, explaining: semaphore.NewWeighted(maxExplaining), woken: make(chan struct{})}
}

// Wake tells the waits that the cluster or the app may have changed. A lost call costs time, as every wait has a timer too.
func (w *Waiter) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.woken)
	w.woken = make(chan struct{})
}

// During shows a wait for as long as f runs.
func (w *Waiter) During(wait Wait, f func() error) error {
	defer w.begin(&condition{Wait: wait})()
	return f()
}

// IfSlow names a call that does not return soon.
func (w *Waiter) IfSlow(reason string, f func() error) error {
	return w.During(Wait{Wait: model.Wait{Reason: reason}, Quiet: true}, f)
}

// RetryUntilSuccess calls f until it succeeds, and says meanwhile why it does not.
func (w *Waiter) RetryUntilSuccess(ctx context.Context, reason string, f func(context.Context) error) error {
	return w.await(ctx, retrying(reason, f))
}

// AwaitHold returns once hold returns nil. The operation's clock stands still meanwhile.
func (w *Waiter) AwaitHold(ctx context.Context, hold func() *Hold) error {
	if hold() == nil {
		return nil
	}
	c := &condition{Wait: Wait{Wait: model.Wait{Reason: "Held"}, StopsClock: true, Scheduled: true}}
	c.hint = func() string {
		if now := hold(); now != nil {
			return now.String()
		}
		return ""
	}
	c.probe = func(context.Context) (bool, error) {
		now := hold()
		if now != nil {
			c.update(func() {
				c.Kind, c.Ref, c.Reason, c.Cause = now.Kind, now.Ref, now.Reason, now.Cause
				c.Deadline, c.Next, c.Stalled = now.Deadline, now.Next, now.Stalled
			})
		}
		return now == nil, nil
	}
	return w.await(ctx, c)
}

// begin emits the wait, and returns the function that ends it.
func (w *Waiter) begin(c *condition) (end func()) {
	w.mu.Lock()
	w.lastID++
	w.open++
	id := w.lastID
	w.mu.Unlock()

	c.publish = func(wait Wait) { w.emit(WaitChanged{ID: id, Wait: wait}) }
	c.update(func() {
		c.Since, c.ProgressedAt = cmp.Or(c.Since, time.Now()), time.Now()
		if c.resumes != nil && c.resumes.Stalled {
			c.ProgressedAt = c.Since
		}
		c.Next, c.remedies = cmp.Or(c.Next, w.Next), slices.Concat(c.remedies, w.Remedies)
	})
	return func() {
		w.mu.Lock()
		w.open--
		w.mu.Unlock()
		w.emit(WaitEnded{ID: id})
	}
}

// await returns once the wait is over, has failed or is canceled.
func (w *Waiter) await(ctx context.Context, c *condition) error {
	defer w.begin(c)()
	ctx, cancel := context.WithCancel(ctx)
	var explaining sync.WaitGroup
	defer explaining.Wait()
	defer cancel()
	if c.explain != nil {
		explaining.Go(func() { w.keepExplaining(ctx, c) })
	}
	seen, delay := map[string]bool{}, pollBackoff.Delays()
	for {
		// The hint is taken first, so that no change falls between the probe and the sleep.
		hint := ""
		if c.hint != nil {
			hint = c.hint()
		}
		// Only a state that has not been seen before is progress, so that flapping is none.
		if len(seen) > 0 && !seen[hint] {
			c.update(func() { c.ProgressedAt = time.Now() })
		}
		seen[hint] = true

		over, err := c.probe(ctx)
		if _, failed := errors.AsType[*Failure](err); failed || (over && err == nil) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil || c.probeFault != nil {
			c.updateCause(func() { c.probeFault = CauseOf(err) })
		}
		if wait := c.snapshot(); !wait.FailsAt.IsZero() && !time.Now().Before(wait.FailsAt) {
			return &Failure{
				Retry: true, Cause: TimeoutCause(wait.Cause, wait.Ref.Short()+" ran out of time"),
				Message: fmt.Sprintf("Gave up after %s. %s", wait.FailsAt.Sub(wait.Since).Round(time.Second), model.Sentence(wait.String())),
			}
		}
		if err := w.sleep(ctx, c, hint, delay()); err != nil {
			return err
		}
	}
}

func (w *Waiter) state() (woken <-chan struct{}, open int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.woken, w.open
}

// sleep returns when the hint differs or the time is up.
func (w *Waiter) sleep(ctx context.Context, c *condition, hint string, d time.Duration) error {
	start, ticker := time.Now(), time.NewTicker(d)
	defer ticker.Stop()
	for {
		woken, _ := w.state()
		if c.hint != nil && c.hint() != hint {
			return nil
		}
		select {
		case <-woken:
		case <-ticker.C:
			if _, open := w.state(); time.Since(start) >= time.Duration(open)*pollGap {
				return nil
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (w *Waiter) keepExplaining(ctx context.Context, c *condition) {
	// The first comes a little early, so that a wait already has its cause when it is first reported.
	for pause := ExplainAfter * 3 / 4; Sleep(ctx, pause) == nil && w.explaining.Acquire(ctx, 1) == nil; pause = explainEvery {
		var cause *model.Cause
		_ = w.guard(func() error { // A panic is logged, and leaves the wait without a cause.
			ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
			defer cancel()
			cause = c.explain(ctx)
			return nil
		})
		if cause != nil && ctx.Err() == nil {
			c.learn(cause)
		}
		_ = Sleep(ctx, explainGap)
		w.explaining.Release(1)
	}
}
