package destination

import (
	"context"
	"slices"
	"sync"
	"time"

	"headway/syncer/internal/kube"
)

const (
	// busySyncs is enough to keep an API server busy. More would finish no sooner, and each costs memory and status writes.
	busySyncs = 12
	// turnStall is how long nothing may move before those inside are taken to hang or wait, and stop counting.
	turnStall = 500 * time.Millisecond
)

// SyncLimiter lets the automatic syncs to one cluster start a few at a time, in the order that they came.
// Syncs that hang hold nobody up, and count again once they move. Its zero value is ready.
type SyncLimiter struct {
	mu   sync.Mutex
	line []*turn
	// admitted holds each app's sync that has started and not left, and inside those of them that count.
	admitted   map[string]*turn
	inside     map[*turn]bool
	stall      *time.Timer
	admittedAt time.Time
}

type turn struct {
	app  string
	come chan struct{}
}

// Enter returns when it is the app's turn, or ctx has ended. The caller leaves
// when it is done or begins to wait for something, and may do so more than once.
func (t *SyncLimiter) Enter(ctx context.Context, app string) (leave func()) {
	own := &turn{app: app, come: make(chan struct{})}
	t.change(func() { t.line = append(t.line, own) })
	select {
	case <-own.come:
	case <-ctx.Done():
	}
	return sync.OnceFunc(func() {
		t.change(func() {
			if t.admitted[app] == own {
				delete(t.admitted, app)
			} else {
				t.line = slices.DeleteFunc(t.line, func(other *turn) bool { return other == own })
			}
			delete(t.inside, own)
		})
	})
}

// Moved is told that the app's sync has made progress.
func (t *SyncLimiter) Moved(app string) {
	t.change(func() {
		if own := t.admitted[app]; own != nil {
			t.inside[own] = true
			t.stopStall()
		}
	})
}

// see takes each write that has been answered, a dry run too, for progress.
func (t *SyncLimiter) see(req kube.Request) {
	if req.Code != 0 && !slices.Contains([]string{"Get", "List", "Watch"}, req.Verb) {
		t.Moved(req.App)
	}
}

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
		t.admitted, t.inside = map[string]*turn{}, map[*turn]bool{}
	}
	edit()
	for len(t.line) > 0 && len(t.inside) < busySyncs {
		next := t.line[0]
		t.admitted[next.app], t.inside[next] = next, true
		close(next.come)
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
