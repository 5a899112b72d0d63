package isolate

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"sync"
	"time"

	"headway/syncer/backoff"
)

const (
	firstPause   = 30 * time.Second
	longestPause = 10 * time.Minute
	// Code that is stopped for this many new subjects in a row pauses for all: a rule for a thousand apps must not cost its limit a thousand times.
	maxStreak = 3
)

// breaker lets the calls of one piece of code run one at a time, and refuses those that were stopped lately.
type breaker struct {
	mu    sync.Mutex
	codes map[[sha256.Size]byte]*code
}

// code is what is known of one Key.Code. It is forgotten when it has no callers and no recent failure.
type code struct {
	running chan struct{}
	// callers and keepUntil are guarded by breaker.mu, and the rest by running.
	callers   int
	keepUntil time.Time

	subjects map[string]failure
	streak   int
	paused   StoppedError
}

type failure struct {
	StoppedError
	count int
}

// turn is the slot to run one call.
type turn struct {
	breaker *breaker
	id      [sha256.Size]byte
	code    *code
	subject string
	// suspect marks a call that is likely to be stopped.
	suspect bool
}

func (b *breaker) begin(ctx context.Context, key Key) (*turn, error) {
	t := &turn{breaker: b, id: sha256.Sum256([]byte(key.Code)), subject: key.Subject}
	b.mu.Lock()
	if b.codes == nil {
		b.codes = map[[sha256.Size]byte]*code{}
	}
	if b.codes[t.id] == nil {
		b.codes[t.id] = &code{running: make(chan struct{}, 1), subjects: map[string]failure{}}
	}
	t.code = b.codes[t.id]
	t.code.callers++
	b.mu.Unlock()

	select {
	case t.code.running <- struct{}{}:
	case <-ctx.Done():
		t.leave(false)
		return nil, ctx.Err()
	}
	last, failed := t.code.subjects[t.subject]
	for _, stopped := range []StoppedError{last.StoppedError, t.code.paused} {
		if time.Now().Before(stopped.RetryAt) {
			<-t.code.running
			t.leave(false)
			return nil, &stopped
		}
	}
	t.suspect = failed || t.code.streak > 0
	return t, nil
}

// end records how the call went, and sets RetryAt if it was stopped.
func (t *turn) end(err error) {
	c, now := t.code, time.Now()
	stopped, wasStopped := errors.AsType[*StoppedError](err)
	switch {
	case err == nil:
		c.streak = 0
		delete(c.subjects, t.subject)
	case wasStopped:
		maps.DeleteFunc(c.subjects, func(_ string, f failure) bool { return now.Sub(f.RetryAt) > longestPause })
		last, again := c.subjects[t.subject]
		stopped.RetryAt = now.Add(backoff.Policy{First: firstPause, Limit: longestPause}.After(last.count + 1))
		c.subjects[t.subject] = failure{*stopped, last.count + 1}
		if !again {
			if c.streak++; c.streak%maxStreak == 0 {
				c.paused = *stopped
			}
		}
	}
	<-c.running
	t.leave(wasStopped)
}

func (t *turn) leave(failed bool) {
	b, now := t.breaker, time.Now()
	forgettable := func(_ [sha256.Size]byte, c *code) bool { return c.callers == 0 && now.After(c.keepUntil) }
	b.mu.Lock()
	defer b.mu.Unlock()
	t.code.callers--
	if failed {
		t.code.keepUntil = now.Add(2 * longestPause)
		maps.DeleteFunc(b.codes, forgettable)
	} else if forgettable(t.id, t.code) {
		delete(b.codes, t.id)
	}
}
