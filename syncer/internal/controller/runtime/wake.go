package runtime

import (
	"context"
	"sync"
)

// Broadcast wakes any number of waiters. Its zero value is ready.
type Broadcast struct {
	mu      sync.Mutex
	channel chan struct{}
}

// Next returns a channel that the next Notify closes.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.channel == nil {
		b.channel = make(chan struct{})
	}
	return b.channel
}

// Notify wakes all who have called Next.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.channel != nil {
		close(b.channel)
		b.channel = nil
	}
}

// Wake leaves one pending wake-up in a channel of capacity one.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Await returns once done does, and asks again at each Notify.
func (b *Broadcast) Await(ctx context.Context, done func() bool) error {
	for {
		changed := b.Next()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
