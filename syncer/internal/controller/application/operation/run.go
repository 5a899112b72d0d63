package operation

import (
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
	tickEvery    = 500 * time.Millisecond
	publishEvery = 100 * time.Millisecond
	// endWithin bounds each of the two things that may delay the news of an end: hooks and the status.
	endWithin = 350 * time.Millisecond
	// lingerFor bounds what is still done for an operation that was terminated.
	lingerFor = 15 * time.Second
)

// ending is how an attempt or an operation ends. As an error it is a failure.
type ending struct {
	phase   api.OperationPhase
	message string
	cause   *model.Cause
	outcome outcome
	// retry means that another attempt may do better.
	retry bool
	// refused means that the API server said no, and would say so again.
	refused bool
	wraps   error
	// explain finds the cause. It is left until the rest of the wave has been stopped.
	explain func(ctx context.Context)
}

func (e *ending) Error() string { return e.message }

func (e *ending) Unwrap() error { return e.wraps }

// run is one operation in one process.
type run struct {
	*journal
	env     Env
	backend backend
	// recorded holds the steps that the status had when this process took the operation up.
	recorded []model.Step
	// metadata is the managedNamespaceMetadata that the plan was made from.
	metadata *api.NamespaceMetadata
	// limited marks an operation that the app's time-out applies to.
	limited bool
	// single marks the deletion of one object that a person has picked.
	single bool
	// overtaken, if set, returns a cause with which to end the operation.
	overtaken func() error
	// explaining has a slot for each diagnosis that may run.
	explaining chan struct{}
	// saving is held during a checkpoint, and guards saved, the message that was last written.
	saving chan struct{}
	saved  string
}

// work is the body of an operation. Its timed context also ends at the operation's deadline.
type work func(ctx, timed context.Context) *ending

func newRun(env Env, b backend, state api.OperationState) *run {
	op := Record(env.App(), env.ID, &state)
	recorded := slices.Clone(op.Steps())
	if env.Previous != nil && env.Previous.ID == op.ID && len(env.Previous.Attempts) > 0 {
		op.Attempts, op.Revisions = copyOf(env.Previous).Attempts, env.Previous.Revisions
	}
	r := &run{journal: newJournal(op, state), env: env, backend: b, recorded: recorded, saving: make(chan struct{}, 1)}
	r.explaining = make(chan struct{}, explainers)
	r.state.Operation.SetInfo(infoID, op.ID)
	if r.state.SyncResult == nil {
		r.state.SyncResult = &api.SyncResult{}
	}
	if r.progress.Series == "" {
		r.progress.Series = op.ID
	}
	r.saved = r.message()
	return r
}

// supervise does the work in a goroutine of its own, so that nothing that hangs can keep
// the operation from ending. It returns the ending, once that has been checkpointed.
func (r *run) supervise(ctx context.Context, do work) (*ending, error) {
	r.env.Publish(look(r.journal, r.timeline))
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if r.state.Phase == api.Terminating {
		stop(ErrTerminated)
	}
	timed, expire := context.WithCancelCause(working)
	defer expire(nil)

	var end *ending
	done := make(chan struct{})
	go func() {
		defer close(done)
		if working.Err() == nil {
			end = asEnding(r.guard(func() error { return do(working, timed) }))
		}
	}()
	go r.report(working)
	r.follow(working, done, stop, expire)

	cause := context.Cause(working)
	stop(nil)
	switch {
	case cause == nil:
		return end, r.end(ctx, end)
	case errors.Is(cause, ErrTerminated), errors.Is(cause, ErrSuperseded):
		stopped := r.interrupt(ctx, cause, done)
		return stopped, r.end(ctx, stopped)
	default:
		within(done, 2*writeGrace)
		return nil, cause
	}
}

// follow publishes changes and keeps the clock, until the work is done or cancelled.
func (r *run) follow(ctx context.Context, done <-chan struct{}, stop, expire context.CancelCauseFunc) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	var due <-chan time.Time
	shown := look(r.journal, r.message)
	publish := func() {
		op := look(r.journal, r.timeline)
		r.env.Publish(op)
		due, shown = nil, op.Message
	}
	for {
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-r.env.Wake:
			r.wake()
		case <-r.dirty:
			if due == nil {
				due = time.After(r.spaced(publishEvery))
			}
		case <-due:
			publish()
		case <-ticker.C:
			if r.limited {
				r.followTimeout()
			}
			if r.tick() {
				expire(r.timeout())
			}
			// A wait comes into view, and stalls, with no edit.
			if look(r.journal, r.message) != shown {
				publish()
			}
		}
		if r.overtaken != nil {
			if cause := r.overtaken(); cause != nil {
				stop(cause)
			}
		}
	}
}

// spaced stretches the time between reports, each of which costs in proportion to the size of the plan.
func (r *run) spaced(d time.Duration) time.Duration {
	const stepsPerInterval = 250
	return d * time.Duration(1+look(r.journal, func() int { return len(r.op.Steps()) })/stepsPerInterval)
}

// timeout is the failure of an operation that has reached its deadline.
func (r *run) timeout() error {
	end := &ending{phase: api.Failed, message: "Timed out."}
	if wait := r.lastWait(); wait != nil {
		end.message, end.cause = "Timed out. "+sentence(wait.String()), wait.Cause
	}
	end.cause = withRemedies(orCause(end.cause, codeTimeout, "the operation ran out of time"), timeoutAdvice)
	return end
}

func (r *run) lastWait() *model.Wait {
	return look(r.journal, func() *model.Wait {
		wait, _ := r.shownWait()
		return wait
	})
}

// interrupt ends an operation whose work may still hang. What it does to hooks goes on for a while if the cluster is slow.
func (r *run) interrupt(ctx context.Context, cause error, done <-chan struct{}) *ending {
	end := &ending{phase: api.Failed, message: sentence("Operation " + cause.Error()), outcome: superseded}
	if errors.Is(cause, ErrTerminated) {
		end.outcome = terminated
	}
	if end.outcome == terminated && r.overtaken != nil {
		end.message += " The deletion is paused."
		end.cause = &model.Cause{Code: codePaused, Summary: "the deletion was " + cause.Error(), Remedies: pausedRemedies}
	}
	if errors.Is(cause, errOvertaken) {
		// The request that takes over adopts the hooks.
		return end
	}
	tidied := make(chan struct{})
	go func() {
		defer close(tidied)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lingerFor)
		defer cancel()
		// A hook whose creation was on its way is known only once the work has returned.
		within(done, 2*writeGrace)
		if err := r.guard(func() error { return r.abandonHooks(ctx, end.outcome == terminated) }); err != nil {
			r.env.Log.Warn("could not tidy up the hooks of a stopped operation", "error", err)
		}
	}()
	within(tidied, endWithin)
	return end
}

// end records the ending. People hear of it once the status has it too, or soon after if that is slow.
func (r *run) end(ctx context.Context, end *ending) error {
	op, state := r.finish(end)
	publish := sync.OnceFunc(func() { r.env.Publish(op) })
	defer publish()
	defer time.AfterFunc(endWithin, publish).Stop()

	save := func(ctx context.Context) error { return r.save(ctx, func() api.OperationState { return state }) }
	err := ctx.Err()
	for pause := firstPoll; ctx.Err() == nil; pause = min(2*pause, maxPoll) {
		if err = save(ctx); err == nil {
			return nil
		}
		err = errors.Join(err, sleep(ctx, pause))
	}
	if cause := context.Cause(ctx); !errors.Is(cause, ErrTerminated) && !errors.Is(cause, ErrSuperseded) {
		return errors.Join(cause, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lingerFor)
	defer cancel()
	return save(ctx)
}

func (r *run) save(ctx context.Context, snapshot func() api.OperationState) error {
	if err := acquire(ctx, r.saving); err != nil {
		return err
	}
	defer func() { <-r.saving }()
	state := snapshot()
	if err := r.env.Checkpoint(ctx, state); err != nil {
		return fmt.Errorf("write the app's status: %w", err)
	}
	r.saved = state.Message
	return nil
}

func (r *run) saveNow(ctx context.Context) error {
	return r.save(ctx, func() api.OperationState { return look(r.journal, r.status) })
}

// checkpoint makes a change to the progress, and returns once a resume would see it.
func (r *run) checkpoint(ctx context.Context, change func(*progress)) error {
	r.edit(func() { change(&r.progress) })
	return r.persist(ctx, noStep, "Waiting to record the operation's progress", r.saveNow)
}

// report keeps the message in the status current. A wait that is soon over costs no write.
func (r *run) report(ctx context.Context) {
	for sleep(ctx, tickEvery) == nil {
		if acquire(ctx, r.saving) != nil {
			return
		}
		stale := look(r.journal, func() bool {
			wait, _ := r.shownWait()
			if explained := wait != nil && (wait.Cause != nil || wait.Stalled); !explained && r.env.Crowded != nil && r.env.Crowded() {
				return false
			}
			return r.message() != r.saved && (wait == nil || time.Since(wait.Since) >= explainAfter)
		})
		<-r.saving
		if stale {
			if err := r.guard(func() error { return r.saveNow(ctx) }); err != nil && ctx.Err() == nil {
				r.env.Log.Debug("could not report a wait", "error", err)
				_ = sleep(ctx, maxPoll)
			}
			_ = sleep(ctx, r.spaced(tickEvery)-tickEvery)
		}
	}
}

// asEnding finds the failure in err. Any other error means that the operation could not be carried out.
func asEnding(err error) *ending {
	if end, ok := errors.AsType[*ending](err); ok {
		return end
	}
	return &ending{phase: api.Error, message: sentence(err.Error()), cause: causeOf(err), retry: !errors.Is(err, model.ErrPanic)}
}
