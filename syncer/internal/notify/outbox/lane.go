package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/model"
)

const (
	// ordered is for how many failures the first message of a chain holds up the rest. It may be one that the service will never take.
	ordered = 4
	// failurePause spares a service that is down, however many chains wait for it.
	failurePause = 250 * time.Millisecond
	// shownFor is how long a message that was given up shows as a fault, unless another is delivered.
	shownFor = 24 * time.Hour
)

var retries = backoff.Policy{First: time.Second, Limit: time.Minute}

// ownFault is a failure that says nothing of the service, so the messages behind it need not wait.
type ownFault struct{ error }

// Own marks a failure as that of the message.
func Own(err error) error { return ownFault{err} }

// chain is messages that belong together, oldest first.
type chain[T any] struct {
	messages []*Message[T]
	failures int
	// fault is the last failure, and has the time of the next try.
	fault model.Contact
}

// lane delivers the messages for one service.
type lane[T any] struct {
	outbox *Outbox[T]
	name   string
	wake   chan struct{}

	mu          sync.Mutex
	chains      map[string]*chain[T]
	count       int
	inFlight    *Message[T]
	lastSuccess time.Time
	// lost is the last message that was given up.
	lost model.Contact
}

func newLane[T any](o *Outbox[T], name string) *lane[T] {
	return &lane[T]{outbox: o, name: name, wake: make(chan struct{}, 1), chains: map[string]*chain[T]{}}
}

func (l *lane[T]) add(m *Message[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.chains[m.Chain] == nil {
		l.chains[m.Chain] = &chain[T]{}
	}
	if slices.ContainsFunc(l.chains[m.Chain].messages, func(other *Message[T]) bool { return other.name == m.name }) {
		return // Its cluster has gone and come back.
	}
	l.chains[m.Chain].messages = append(l.chains[m.Chain].messages, m)
	l.count++
	changes.Wake(l.wake)
}

func (l *lane[T]) hurry(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.chains[name]; c != nil && c.fault.Error != "" {
		c.fault.NextTry = time.Now()
		changes.Wake(l.wake)
	}
}

func (l *lane[T]) waiting(name string) (inLane, inChain int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.chains[name]; c != nil {
		if inChain = len(c.messages); slices.Contains(c.messages, l.inFlight) {
			inChain--
		}
	}
	return l.count, inChain
}

func (l *lane[T]) state() Lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := Lane{Name: l.name, Waiting: l.count}
	if l.lost.Since.After(l.lastSuccess) && time.Since(l.lost.Since) < shownFor {
		state.Contact = l.lost
	}
	for _, c := range l.chains {
		if c.fault.Error != "" && (state.NextTry.IsZero() || c.fault.Since.Before(state.Since)) {
			state.Contact = c.fault
		}
	}
	state.LastSuccess = l.lastSuccess
	return state
}

// next returns the chain whose turn comes first, and when. One that has not failed goes before all that have.
func (l *lane[T]) next() (first *chain[T], at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.chains {
		if first == nil || c.fault.NextTry.Before(at) || c.fault.NextTry.Equal(at) && c.messages[0].At.Before(first.messages[0].At) {
			first, at = c, c.fault.NextTry
		}
	}
	return first, at
}

func (l *lane[T]) run(ctx context.Context) {
	deliver := l.outbox.config.Open()
	for ctx.Err() == nil {
		var timer <-chan time.Time
		switch c, at := l.next(); {
		case c == nil:
		case time.Until(at) > 0:
			timer = time.After(time.Until(at))
		case l.deliverChain(ctx, c, deliver):
			continue
		default:
			timer = time.After(failurePause)
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-timer:
		}
	}
}

// deliverChain reports whether all went well.
func (l *lane[T]) deliverChain(ctx context.Context, c *chain[T], deliver Deliver[T]) bool {
	l.mu.Lock()
	messages, failures := slices.Clone(c.messages), c.failures
	l.mu.Unlock()

	var failure error
	refused := 0
	for _, m := range messages {
		err := l.attempt(ctx, c, m, deliver)
		if err == nil {
			continue
		}
		if failure == nil {
			failure = fmt.Errorf("%s: %w", m.About, err)
		}
		// A second refusal in a row is the service's own fault, most likely.
		if !errors.As(err, new(ownFault)) {
			if refused++; failures < ordered || refused > 1 {
				break
			}
		}
	}

	defer l.outbox.config.Changed()
	l.mu.Lock()
	defer l.mu.Unlock()
	if failure == nil || ctx.Err() != nil {
		c.failures, c.fault = 0, model.Contact{}
		return true
	}
	if c.failures++; c.failures == 1 {
		l.outbox.config.Log.Warn("a delivery failed, and is tried again", "to", l.name, "error", failure)
	}
	c.fault.Fail(failure, time.Now().Add(retries.After(c.failures)))
	return false
}

// attempt returns nil once the message has left the outbox.
func (l *lane[T]) attempt(ctx context.Context, c *chain[T], m *Message[T], deliver Deliver[T]) error {
	config := &l.outbox.config
	if m.uid != "" {
		runs := config.Runs(m.Cluster)
		if err := config.Shard(m.Cluster); runs && err != nil {
			return err
		}
		if !runs || l.isGone(ctx, m) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.remove(c, m)
			return nil
		}
	}
	l.mu.Lock()
	l.inFlight = m
	l.mu.Unlock()
	body, err := m.Body()
	if err == nil {
		err = deliver(ctx, body)
	}
	gone := err == nil || (time.Since(m.At) > Lifetime && ctx.Err() == nil)
	if gone && m.uid != "" {
		// Nothing more is delivered until this is recorded, or a crash would repeat more than one. A shutdown still makes one try.
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			return config.Control.Delete(ctx, config.Gate, l.outbox.key(m), m.uid) == nil, nil
		})
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight = nil; !gone {
		return err
	}
	if err == nil {
		l.lastSuccess = time.Now()
	} else {
		config.Log.Error("a delivery was given up", "to", l.name, "message", m.About, "error", err)
		l.lost = model.Contact{Since: time.Now(), Error: fmt.Sprintf("%s was given up after a day: %v", m.About, err)}
	}
	l.remove(c, m)
	return nil
}

// isGone finds a message that another process has delivered while this one was frozen or cut off.
func (l *lane[T]) isGone(ctx context.Context, m *Message[T]) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := l.outbox.config.Control.Get(ctx, l.outbox.key(m))
	return apierrors.IsNotFound(err)
}

// remove needs the lock.
func (l *lane[T]) remove(c *chain[T], m *Message[T]) {
	c.messages = slices.DeleteFunc(c.messages, func(other *Message[T]) bool { return other == m })
	if l.count--; len(c.messages) == 0 {
		delete(l.chains, m.Chain)
	}
}
