package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/model"
)

const (
	tickEvery   = 500 * time.Millisecond
	reportEvery = 100 * time.Millisecond
	// hookGrace is how long the cleanup of hooks may delay the end of an operation that was stopped.
	hookGrace = 350 * time.Millisecond
	// logGrace is how long reading their logs may, which go with them.
	logGrace = 2 * time.Second
	// lingerFor bounds that cleanup, which goes on after the end.
	lingerFor = 15 * time.Second
)

// supervisor keeps an operation's clock, reports its changes and ends it, whatever its work is doing.
type supervisor struct {
	journal *journal
	link    Link
	waiter  *executor.Waiter
	guard   func(func() error) error
	log     *slog.Logger
	// timeout, if set, returns the operation's time-out, which may change while it runs.
	timeout func() (time.Duration, error)
	// stopHooks releases the hooks of an operation that was stopped, and with kill deletes those that still run.
	stopHooks func(ctx context.Context, kill bool) error
	// keepLogs comes before that.
	keepLogs func(ctx context.Context)
	// pauses marks an operation that a terminate only pauses.
	pauses bool

	// saving is held during a checkpoint, and guards saved, the message that was last written.
	saving *semaphore.Weighted
	saved  string
	// reporting keeps reports in order.
	reporting sync.Mutex
}

// work is the body of an operation. Its timed context also ends at the operation's deadline.
type work func(ctx, timed context.Context) *result

func newSupervisor(env Env, link Link, rec record) *supervisor {
	j := &journal{changed: make(chan struct{}, 1), record: rec}
	return &supervisor{
		journal: j, link: link, waiter: executor.NewWaiter(j.emit, env.Guard), guard: env.Guard, log: env.Log,
		saving: semaphore.NewWeighted(1), saved: rec.statusMessage(),
	}
}

// supervise does the work in a goroutine of its own, so that nothing that hangs can keep the operation from ending.
func (s *supervisor) supervise(ctx context.Context, do work) (*Ending, error) {
	s.followTimeout()
	s.report(ctx, true)
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if s.journal.state().Phase == api.Terminating {
		stop(operation.ErrTerminated)
	}
	timed, expire := context.WithCancelCause(working)
	defer expire(nil)

	var end *result
	done := make(chan struct{})
	go func() {
		defer close(done)
		if working.Err() != nil {
			return
		}
		if err := s.guard(func() error { end = do(working, timed); return nil }); err != nil {
			end = resultOf(err)
		}
	}()
	go s.keepMessageCurrent(working)
	s.follow(working, done, expire)

	cause := context.Cause(working)
	stop(nil)
	switch {
	case cause == nil:
		return s.end(end), nil
	case errors.Is(cause, operation.ErrTerminated), errors.Is(cause, operation.ErrSuperseded):
		return s.end(s.interrupt(ctx, cause, done)), nil
	default:
		within(done, 2*executor.WriteGrace)
		return nil, cause
	}
}

func (s *supervisor) end(end *result) *Ending {
	s.reporting.Lock() // A report that is on its way comes before the end.
	defer s.reporting.Unlock()
	return read(s.journal, func(r *record) *Ending { return r.end(end) })
}

// follow reports changes and keeps the clock, until the work is done or canceled.
func (s *supervisor) follow(ctx context.Context, done <-chan struct{}, expire context.CancelCauseFunc) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	var due <-chan time.Time
	reported := read(s.journal, (*record).message)
	for {
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-s.link.Wake:
			s.waiter.Wake()
		case <-s.journal.changed:
			if due == nil {
				due = time.After(s.spaced(reportEvery))
			}
		case <-due:
			due, reported = nil, s.report(ctx, false)
		case <-ticker.C:
			if s.followTimeout(); read(s.journal, (*record).tick) {
				expire(s.timedOut())
			}
			// A wait comes into view, and stalls, with no event.
			if read(s.journal, (*record).message) != reported {
				due, reported = nil, s.report(ctx, false)
			}
		}
	}
}

// report returns the message that it has reported. Only the first is made once ctx has ended.
func (s *supervisor) report(ctx context.Context, first bool) string {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	var waiting operation.Waiting
	timeline := read(s.journal, func(r *record) *model.Operation {
		waiting = r.waiting()
		return r.timeline()
	})
	if first || ctx.Err() == nil {
		s.link.Report(timeline, waiting)
	}
	return timeline.Message
}

// spaced stretches the time between reports, each of which costs in proportion to the size of the plan.
func (s *supervisor) spaced(d time.Duration) time.Duration {
	const stepsPerInterval = 250
	return d * time.Duration(1+read(s.journal, func(r *record) int { return len(r.op.Steps()) })/stepsPerInterval)
}

func (s *supervisor) followTimeout() {
	if s.timeout == nil {
		return
	}
	if timeout, err := s.timeout(); err == nil && timeout != s.journal.progress().Timeout {
		s.journal.edit(func(r *record) { r.setTimeout(timeout) })
	}
}

func (s *supervisor) mainWait() *model.Wait {
	return read(s.journal, func(r *record) *model.Wait {
		wait, _, _ := r.mainWait()
		return wait
	})
}

// timedOut is the failure of an operation that has reached its deadline.
func (s *supervisor) timedOut() *executor.Failure {
	failure := &executor.Failure{Message: "Timed out."}
	if wait := s.mainWait(); wait != nil {
		failure.Message, failure.Cause = "Timed out. "+model.Sentence(wait.String()), wait.Cause
	}
	failure.Cause = executor.TimeoutCause(failure.Cause, "the operation ran out of time")
	return failure
}

// interrupt ends an operation whose work may still hang. What it does to hooks goes on for a while if the cluster is slow.
func (s *supervisor) interrupt(ctx context.Context, cause error, done <-chan struct{}) *result {
	terminated := errors.Is(cause, operation.ErrTerminated)
	end := &result{phase: api.Failed, outcome: operation.OutcomeSuperseded, Failure: executor.Failure{Message: model.Sentence("Operation " + cause.Error())}}
	if terminated {
		end.outcome = operation.OutcomeTerminated
	}
	if terminated && s.pauses {
		end.Message += " The deletion is paused."
		end.Cause = &model.Cause{Code: codePaused, Summary: "the deletion was " + cause.Error(), Remedies: pausedRemedies}
	}
	if errors.Is(cause, operation.ErrReplaced) {
		return end
	}
	logsKept, cleanedUp := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(cleanedUp)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lingerFor)
		defer cancel()
		_ = s.guard(func() error { // A panic is logged, and costs only the logs.
			defer close(logsKept)
			ctx, cancel := context.WithTimeout(ctx, logGrace)
			defer cancel()
			s.keepLogs(ctx)
			return nil
		})
		// A hook whose creation was in flight is known only once the work has returned.
		within(done, 2*executor.WriteGrace)
		if err := s.guard(func() error { return s.stopHooks(ctx, terminated) }); err != nil {
			s.log.Warn("could not clean up the hooks of a stopped operation", "error", err)
		}
	}()
	within(logsKept, logGrace)
	within(cleanedUp, hookGrace)
	return end
}

func within(done <-chan struct{}, d time.Duration) {
	select {
	case <-done:
	case <-time.After(d):
	}
}

// checkpoint returns once a resume would see the record as it is now.
func (s *supervisor) checkpoint(ctx context.Context) error {
	return s.waiter.RetryUntilSuccess(ctx, "Waiting to record the operation's progress", func(ctx context.Context) error {
		return s.saveIf(ctx, func() bool { return true })
	})
}

func (s *supervisor) saveIf(ctx context.Context, needed func() bool) error {
	if s.saving.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.saving.Release(1)
	if !needed() {
		return nil
	}
	state := read(s.journal, (*record).status)
	if err := s.link.Checkpoint(ctx, state); err != nil {
		return fmt.Errorf("write the app's status: %w", err)
	}
	s.saved = state.Message
	return nil
}

// keepMessageCurrent saves a message that has changed. A wait that is soon over costs no write.
func (s *supervisor) keepMessageCurrent(ctx context.Context) {
	outdated := func() bool {
		wait := s.mainWait()
		if explained := wait != nil && (wait.Cause != nil || wait.Stalled); !explained && s.link.Busy() {
			return false
		}
		if read(s.journal, (*record).statusMessage) == s.saved || (wait != nil && time.Since(wait.Since) < executor.ExplainAfter) {
			return false
		}
		s.report(ctx, false) // Whoever reads of a wait in the status must find the controller aware of it.
		return true
	}
	for pause := tickEvery; executor.Sleep(ctx, pause) == nil; {
		saved := false
		err := s.guard(func() error { return s.saveIf(ctx, func() bool { saved = outdated(); return saved }) })
		if pause = tickEvery; saved {
			pause = s.spaced(tickEvery)
		}
		if err != nil && ctx.Err() == nil {
			s.log.Debug("could not report a wait", "error", err)
			pause += 2 * time.Second
		}
	}
}
