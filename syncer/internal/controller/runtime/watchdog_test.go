package runtime

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func newWatchdog(t *testing.T) *Watchdog {
	t.Helper()
	return NewWatchdog(filepath.Join(t.TempDir(), "stacks.txt"), slog.New(slog.DiscardHandler))
}

func TestOverdueWorkIsCancelledAndNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatchdog(t)
		err := w.Do(t.Context(), "app shop", "comparing", time.Minute, func(ctx context.Context) error {
			if running := w.Running(); len(running) != 1 || running[0].Doing != "comparing" {
				t.Errorf("running = %v, want the comparison", running)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, ErrOverdue) || !strings.Contains(err.Error(), "comparing") {
			t.Errorf("error = %v, want it to name the overdue comparison", err)
		}
		if overdue := w.Overdue(); len(overdue) != 1 || overdue[0].Owner != "app shop" {
			t.Errorf("overdue = %v, want app shop", overdue)
		}
		if stacks, err := w.Stacks(); err != nil || !strings.Contains(string(stacks), t.Name()) {
			t.Errorf("the saved stacks do not show the work (%v):\n%s", err, stacks)
		}
		if len(w.Running()) != 0 || w.Stuck() != nil {
			t.Errorf("running = %v, stuck = %v after the work returned", w.Running(), w.Stuck())
		}
	})
}

func TestQueuedWorkIsListedUntilItsTurn(t *testing.T) {
	w := newWatchdog(t)
	done := w.Queue("app shop", "waiting for its turn to sync")
	if running := w.Running(); len(running) != 1 || !running[0].Queued {
		t.Errorf("running = %v, want one queued entry", running)
	}
	if done(); len(w.Running()) != 0 {
		t.Errorf("running = %v after its turn came", w.Running())
	}
}

func TestPanicBecomesAnError(t *testing.T) {
	w := newWatchdog(t)
	err := w.Do(t.Context(), "app shop", "syncing", 0, func(context.Context) error { panic("boom") })
	if err == nil || !strings.Contains(err.Error(), "boom") || len(w.Overdue()) != 1 {
		t.Errorf("error = %v, overdue = %v; want the panic in both", err, w.Overdue())
	}
}

func TestOnlyWorkThatIgnoresCancellationIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatchdog(t)
		ctx, cancel := context.WithCancel(t.Context())
		release := make(chan struct{})
		defer close(release)
		go func() {
			_ = w.Do(ctx, "app shop", "syncing", 0, func(context.Context) error { <-release; return nil })
		}()
		time.Sleep(time.Hour)
		if err := w.Stuck(); err != nil {
			t.Errorf("long work counts as stuck: %v", err)
		}
		cancel()
		time.Sleep(grace + time.Second)
		if err := w.Stuck(); err == nil || !strings.Contains(err.Error(), "app shop") {
			t.Errorf("stuck = %v, want it to name app shop", err)
		}
	})
}
