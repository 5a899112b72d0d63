package runtime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"headway/syncer/model"
)

const (
	// grace is how long cancelled work may take to return before the engine counts as stuck.
	// Every remote call obeys its context, so only a fault of Headway's own can use it up.
	grace = time.Minute
	// dumpEvery keeps many overdue apps from each stopping the world for a dump.
	dumpEvery   = time.Minute
	keptOverdue = 20
)

// ErrOverdue is the error of work that passed its deadline.
var ErrOverdue = errors.New("passed its deadline")

// Watchdog tracks running work. Work that passes its deadline is canceled and named, and all goroutine stacks
// are saved. A panic becomes the error of the work that caused it. Its methods are safe for concurrent use.
type Watchdog struct {
	stacksPath string
	log        *slog.Logger

	mu       sync.Mutex
	running  map[*task]struct{}
	overdue  []model.Work
	dumpedAt time.Time
}

type task struct {
	model.Work
	cancelledAt time.Time
}

// NewWatchdog returns a Watchdog that saves stacks to the file at stacksPath.
func NewWatchdog(stacksPath string, log *slog.Logger) *Watchdog {
	return &Watchdog{stacksPath: stacksPath, log: log, running: map[*task]struct{}{}}
}

// Do runs work and reports it meanwhile. A limit of 0 is for work that keeps its own deadlines.
func (w *Watchdog) Do(ctx context.Context, owner, doing string, limit time.Duration, work func(context.Context) error) error {
	t := &task{Work: model.Work{Owner: owner, Doing: doing, Since: time.Now()}}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if limit > 0 {
		t.Deadline = t.Since.Add(limit)
		timer := time.AfterFunc(limit, func() {
			w.note(t.Work, "passed its deadline")
			cancel(fmt.Errorf("%s %w of %s", doing, ErrOverdue, limit))
		})
		defer timer.Stop()
	}
	w.locked(func() { w.running[t] = struct{}{} })
	defer w.locked(func() { delete(w.running, t) })
	defer context.AfterFunc(ctx, func() { w.locked(func() { t.cancelledAt = time.Now() }) })()
	err := w.Guard(owner, doing, func() error { return work(ctx) })
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrOverdue) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// Guard turns a panic in work into its error. Do does not reach the goroutines that its work starts, so they call this.
func (w *Watchdog) Guard(owner, doing string, work func() error) (err error) {
	since := time.Now()
	defer func() {
		if value := recover(); value != nil {
			w.log.Error("panic", "owner", owner, "doing", doing, "value", value, "stack", string(debug.Stack()))
			w.note(model.Work{Owner: owner, Doing: doing, Since: since}, "panicked")
			err = fmt.Errorf("%s %w (%v); the support bundle has the stack", doing, model.ErrPanic, value)
		}
	}()
	return work()
}

// Queue reports work as waiting for a free slot, until done is called.
func (w *Watchdog) Queue(owner, doing string) (done func()) {
	t := &task{Work: model.Work{Owner: owner, Doing: doing, Since: time.Now(), Queued: true}}
	w.locked(func() { w.running[t] = struct{}{} })
	return func() { w.locked(func() { delete(w.running, t) }) }
}

func (w *Watchdog) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// note records work that went wrong, and saves the stacks while they still show where it is.
func (w *Watchdog) note(work model.Work, what string) {
	work.Doing += " " + what
	dump := false
	w.locked(func() {
		w.overdue = append([]model.Work{work}, w.overdue[:min(len(w.overdue), keptOverdue-1)]...)
		if dump = time.Since(w.dumpedAt) >= dumpEvery; dump {
			w.dumpedAt = time.Now()
		}
	})
	if !dump {
		return
	}
	stacks := bytes.NewBufferString(fmt.Sprintf("%s: %s\n\n", work.Owner, work.Doing))
	err := errors.Join(pprof.Lookup("goroutine").WriteTo(stacks, 1), os.WriteFile(w.stacksPath, stacks.Bytes(), 0o600))
	w.log.Warn("work went wrong", "owner", work.Owner, "work", work.Doing, "stacks", w.stacksPath, "error", err)
}

// Running lists the present work, oldest first.
func (w *Watchdog) Running() []model.Work {
	var all []model.Work
	w.locked(func() {
		for t := range w.running {
			all = append(all, t.Work)
		}
	})
	slices.SortFunc(all, func(a, b model.Work) int { return a.Since.Compare(b.Since) })
	return all
}

// Overdue lists the latest work that passed its deadline or panicked, newest first.
func (w *Watchdog) Overdue() []model.Work {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overdue
}

// Stacks returns the latest saved goroutine stacks.
func (w *Watchdog) Stacks() ([]byte, error) { return os.ReadFile(w.stacksPath) }

// Stuck names work that was cancelled long ago and has not returned. Only a restart ends such work.
func (w *Watchdog) Stuck() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for t := range w.running {
		if since := time.Since(t.cancelledAt); !t.cancelledAt.IsZero() && since > grace {
			return fmt.Errorf("%s: %s was cancelled %s ago and has not stopped", t.Owner, t.Doing, since.Round(time.Second))
		}
	}
	return nil
}
