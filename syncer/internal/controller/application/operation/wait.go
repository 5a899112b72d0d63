package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	// A wait asks the API server by its own timer, as the watch may have lost the event.
	firstPoll = 250 * time.Millisecond
	maxPoll   = 2 * time.Second

	explainAfter = time.Second
	explainEvery = 3 * time.Second
	// Many waits share these rates, so that a wave of thousands does not flood the API server.
	pollGap    = 50 * time.Millisecond
	explainGap = 300 * time.Millisecond
	explainers = 3

	stallAfter     = 30 * time.Second
	blockerTimeout = 10 * time.Minute
	// blockerMemory spans the moments in which a crash-looping container runs.
	blockerMemory = time.Minute
)

const noStep = -1

// wait is something that has not happened yet. Once it has begun, the journal's lock guards what changes in it.
type wait struct {
	step   int
	ref    model.Ref
	uid    string
	reason string
	// probe asks whether the wait is over. An *ending ends it too; any other error is shown, and the wait goes on.
	probe func(ctx context.Context) (over bool, err error)
	// hint, which does no I/O, returns a new value when probing is worth it.
	hint func() string
	// explain finds the cause. It runs beside the wait, so it never delays the end of it.
	explain func(ctx context.Context) *model.Cause
	// timeout is the object's own, in place of all others. Zero is never.
	timeout *time.Duration
	// held stops the operation's clock.
	held bool
	// scheduled marks a wait that is as planned, and so never stalls. It ends at until, if that is set.
	scheduled bool
	until     time.Time
	next      string
	// stalled marks a scheduled wait that its cause shows to be getting nowhere.
	stalled bool
	// endless is not failed by a blocker.
	endless bool
	// quiet is not shown unless it lasts.
	quiet    bool
	remedies []model.Remedy
	// before is the same wait as an earlier process last showed it.
	before *model.Wait

	since, progressed     time.Time
	blocked, stillBlocked time.Time
	// suspendedAt is when the object was last suspended, and excused how long it has been before.
	suspendedAt    time.Time
	excused        time.Duration
	cause, trouble *model.Cause
	hints          map[string]bool
}

func (w *wait) shownCause() *model.Cause {
	if w.trouble != nil {
		return withRemedies(w.trouble, w.remedies...)
	}
	return withRemedies(w.cause, w.remedies...)
}

func (w *wait) urgency() int {
	switch {
	case w.trouble != nil:
		return 3
	case !w.blocked.IsZero():
		return 2
	case w.cause != nil:
		return 1
	default:
		return 0
	}
}

// suspend stops the clocks of the wait and of the operation, or lets them go on.
func (w *wait) suspend(suspended bool) {
	if w.held = suspended; suspended {
		w.suspendedAt = time.Now()
	} else {
		w.excused += time.Since(w.suspendedAt)
	}
}

// deadline is when this wait fails, whatever time the operation has left.
func (w *wait) deadline() time.Time {
	switch {
	case w.held:
		return time.Time{}
	case w.timeout != nil && *w.timeout > 0:
		return w.since.Add(w.excused + *w.timeout)
	case w.timeout == nil && !w.endless && !w.blocked.IsZero():
		return w.blocked.Add(blockerTimeout)
	default:
		return time.Time{}
	}
}

func (w *wait) model(operationDeadline time.Time) *model.Wait {
	m := &model.Wait{
		Ref: w.ref, UID: w.uid, Reason: w.reason, Since: w.since, Cause: w.shownCause(),
		Deadline: w.until, Next: w.next, Stalled: w.stalled || (!w.scheduled && time.Since(w.progressed) >= stallAfter),
	}
	if w.held || w.timeout != nil {
		operationDeadline = time.Time{}
	}
	for _, deadline := range []time.Time{w.deadline(), operationDeadline} {
		if !deadline.IsZero() && (m.Deadline.IsZero() || deadline.Before(m.Deadline)) {
			m.Deadline, m.Next = deadline, "The operation fails."
		}
	}
	return m
}

// await returns once the wait is over, has failed or is cancelled.
func (r *run) await(ctx context.Context, w *wait) error {
	defer r.enter(w)()
	ctx, cancel := context.WithCancel(ctx)
	var explaining sync.WaitGroup
	defer explaining.Wait()
	defer cancel()
	if w.explain != nil {
		explaining.Go(func() { r.keepExplaining(ctx, w) })
	}
	for pause := firstPoll; ; pause = min(2*pause, maxPoll) {
		// The hint is taken first, so that no change falls between the probe and the sleep.
		hint := r.takeHint(w)
		over, err := w.probe(ctx)
		if _, failed := errors.AsType[*ending](err); failed || (over && err == nil) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := r.review(w, err); err != nil {
			return err
		}
		if err := r.rest(ctx, w, hint, pause); err != nil {
			return err
		}
	}
}

// persist calls f until it succeeds, and says meanwhile why it does not.
func (r *run) persist(ctx context.Context, step int, reason string, f func(context.Context) error) error {
	return r.await(ctx, &wait{step: step, reason: reason, quiet: true, probe: func(ctx context.Context) (bool, error) { return true, f(ctx) }})
}

// enter shows the wait until the returned function is called.
func (r *run) enter(w *wait) (leave func()) {
	r.edit(func() {
		w.since, w.progressed, w.hints = cmp.Or(w.since, time.Now()), time.Now(), map[string]bool{}
		if w.before != nil && w.before.Stalled {
			w.progressed = w.since
		}
		if r.op.Kind.Deletes() && !r.single {
			w.next = cmp.Or(w.next, "The deletion goes on as soon as this is over. It has no time limit.")
			w.remedies = slices.Concat(w.remedies, deletionRemedies)
		}
		r.waits = append(r.waits, w)
		if w.step != noStep && !w.quiet {
			r.attempt().Steps[w.step].State = model.StepWaiting
		}
	})
	return func() {
		r.edit(func() { r.waits = slices.DeleteFunc(r.waits, func(other *wait) bool { return other == w }) })
	}
}

// takeHint counts a state that has not been seen before as progress, so that flapping is none.
func (r *run) takeHint(w *wait) string {
	if w.hint == nil {
		return ""
	}
	hint := w.hint()
	if !w.hints[hint] && len(w.hints) > 0 {
		r.edit(func() { w.progressed = time.Now() })
	}
	w.hints[hint] = true
	return hint
}

// review notes what the last probe ran into, and fails a wait that is past its deadline.
func (r *run) review(w *wait, probeErr error) error {
	if trouble := look(r.journal, func() bool { return w.trouble != nil }); trouble || probeErr != nil {
		cause := causeOf(probeErr)
		r.edit(func() {
			w.trouble = cause
			r.showCause(w)
		})
	}
	return look(r.journal, func() error {
		deadline := w.deadline()
		if deadline.IsZero() || time.Now().Before(deadline) {
			return nil
		}
		shown := model.Wait{Reason: w.reason, Cause: w.shownCause()}
		return &ending{
			phase: api.Failed, retry: true,
			message: fmt.Sprintf("Gave up after %s. %s", deadline.Sub(w.since).Round(time.Second), sentence(shown.String())),
			cause:   withRemedies(orCause(shown.Cause, codeTimeout, w.ref.Short()+" ran out of time"), timeoutAdvice),
		}
	})
}

func (j *journal) showCause(w *wait) {
	if w.step != noStep {
		j.attempt().Steps[w.step].Cause = w.shownCause()
	}
}

// rest sleeps until the hint differs or the time is up.
func (r *run) rest(ctx context.Context, w *wait, hint string, d time.Duration) error {
	start, ticker := time.Now(), time.NewTicker(d)
	defer ticker.Stop()
	for {
		woken := look(r.journal, func() chan struct{} { return r.woken })
		if w.hint != nil && w.hint() != hint {
			return nil
		}
		select {
		case <-woken:
		case <-ticker.C:
			if waits := look(r.journal, func() int { return len(r.waits) }); time.Since(start) >= time.Duration(waits)*pollGap {
				return nil
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *run) keepExplaining(ctx context.Context, w *wait) {
	// The first comes a little early, so that the first message in the status already has the cause.
	for pause := explainAfter * 3 / 4; sleep(ctx, pause) == nil && acquire(ctx, r.explaining) == nil; pause = explainEvery {
		var cause *model.Cause
		_ = r.guard(func() error {
			ctx, cancel := context.WithTimeout(ctx, readTimeout)
			defer cancel()
			cause = w.explain(ctx)
			return nil
		})
		if cause != nil && ctx.Err() == nil {
			r.edit(func() {
				w.learn(cause)
				r.showCause(w)
			})
		}
		_ = sleep(ctx, explainGap)
		<-r.explaining
	}
}

func (w *wait) learn(cause *model.Cause) {
	w.cause = cause
	switch now := time.Now(); {
	case cause.Blocker:
		w.stillBlocked = now
		if w.blocked.IsZero() {
			w.blocked = now
		}
		if before := w.before; before != nil && before.Cause != nil && before.Cause.Blocker && !before.Deadline.IsZero() {
			w.blocked, w.before = before.Deadline.Add(-blockerTimeout), nil
		}
	case now.Sub(w.stillBlocked) > blockerMemory:
		w.blocked = time.Time{}
	}
}
