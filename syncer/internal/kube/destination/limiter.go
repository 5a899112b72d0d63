package destination

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// busySyncs is enough to keep an API server busy. More would finish no sooner, and each costs memory and status writes.
	busySyncs = 12
	// turnStall is how long nothing may move before those inside are taken to hang or wait, and stop counting.
	turnStall = 500 * time.Millisecond
)

// SyncLimiter lets the automatic syncs to one cluster start a few at a time, in the order that they came.
// Syncs that hang hold nobody up. Its zero value is ready.
type SyncLimiter struct {
	mu         sync.Mutex
	inside     map[chan struct{}]bool
	line       []chan struct{}
	stall      *time.Timer
	admittedAt time.Time
}

// Enter returns when it is the caller's turn, or ctx has ended. The caller leaves
// when it is done or begins to wait for something, and may do so more than once.
func (t *SyncLimiter) Enter(ctx context.Context) (leave func()) {
	turn := make(chan struct{})
	t.change(func() { t.line = append(t.line, turn) })
	select {
	case <-turn:
	case <-ctx.Done():
	}
	return sync.OnceFunc(func() {
		t.change(func() {
			if !t.inside[turn] {
				t.line = slices.DeleteFunc(t.line, func(other chan struct{}) bool { return other == turn })
			}
			delete(t.inside, turn)
		})
	})
}

// Moved is told of each write that has been answered.
func (t *SyncLimiter) Moved() { t.change(t.stopStall) }

// Busy reports whether half the places are taken.
func (t *SyncLimiter) Busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.inside) >= busySyncs/2
}

// Full reports whether one who came now would wait.
func (t *SyncLimiter) Full() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.inside) >= busySyncs
}

// AdmittedAt is when the line last moved up.
func (t *SyncLimiter) AdmittedAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.admittedAt
}

func (t *SyncLimiter) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inside == nil {
		t.inside = map[chan struct{}]bool{}
	}
	edit()
	for len(t.line) > 0 && len(t.inside) < busySyncs {
		t.inside[t.line[0]] = true
		close(t.line[0])
		t.line, t.admittedAt = t.line[1:], time.Now()
		t.stopStall()
	}
	if len(t.line) > 0 && t.stall == nil {
		t.stall = time.AfterFunc(turnStall, func() {
			t.change(func() {
				clear(t.inside)
				t.stopStall()
			})
		})
	}
}

func (t *SyncLimiter) stopStall() {
	if t.stall != nil {
		t.stall.Stop()
		t.stall = nil
	}
}
