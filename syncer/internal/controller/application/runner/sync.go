package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// failHookTimeout is what SyncFail hooks get when the operation has already run out of time.
const failHookTimeout = 10 * time.Minute

// syncRun is a sync or a rollback.
type syncRun struct {
	*run
	op api.Operation
}

func newSyncRun(env Env, link Link, b backend, state api.OperationState) *syncRun {
	if state.SyncResult == nil && state.Operation.Sync != nil {
		result := operation.Requested(env.App(), *state.Operation.Sync.DeepCopy())
		result.ManagedNamespaceMetadata = operation.NamespaceMetadata(&state)
		state.SyncResult = result
	}
	s := &syncRun{run: newRun(env, link, b, state), op: state.Operation}
	s.timeout = func() (time.Duration, error) { return operation.Timeout(env.App(), env.Timeout) }
	return s
}

// sync makes attempts until one ends the operation.
func (s *syncRun) sync(ctx, timed context.Context) *result {
	if err := operation.Validate(s.env.App(), &s.op); err != nil {
		return &result{phase: api.Error, Failure: executor.Failure{Message: model.Sentence(err.Error()), Cause: &model.Cause{Code: codeRejected, Summary: err.Error()}}}
	}
	var last *result
	for {
		if err := s.awaitRetry(timed, last); err != nil {
			return resultOf(err)
		}
		last = s.attempt(ctx, timed)
		retries, limit := s.journal.state().RetryCount, s.op.Retry.Limit
		if !last.Retry || timed.Err() != nil || s.op.Sync.DryRun || (limit >= 0 && retries >= limit) {
			if retries > 0 {
				last.Message += fmt.Sprintf(" It took %s.", model.Count(int(retries)+1, "attempt"))
			}
			return last
		}
		if err := s.scheduleRetry(timed, last, s.op.Retry); err != nil {
			return resultOf(err)
		}
	}
}

// attempt is one pass over a plan.
func (s *syncRun) attempt(ctx, timed context.Context) *result {
	resumed := s.journal.progress().Attempt
	p, err := s.prepare(timed, resumed.Started())
	if resumed.Started() && (err != nil || resumed.Digest != p.digest) {
		s.releaseHooks(ctx, executor.HookCleanupTimeout)
		if err == nil {
			return renderChanged()
		}
	}
	if err != nil {
		return resultOf(err)
	}
	if resumed.Failure != "" {
		return s.fail(ctx, timed, p, resultOf(&executor.Failure{Message: resumed.Failure, Retry: resumed.Retry}))
	}
	if rejected, err := s.preflight(timed, p, s.op.Sync.DryRun); err != nil {
		return resultOf(err)
	} else if rejected != nil {
		return rejected.result()
	}
	if s.op.Sync.DryRun {
		p.executor.PassDryRun()
		return succeeded("The dry run passed, and changed nothing. A sync would have: " + syncSummary(p.executor.Steps()))
	}

	s.journal.edit(func(r *record) { r.progress.Attempt.Digest = p.digest })
	if err := s.checkpoint(timed); err != nil {
		return resultOf(err)
	}
	p.executor.ReleaseStaleHooks(timed, p.objects)
	if err := p.executor.Run(timed, p.waves(false)); err != nil {
		return s.fail(ctx, timed, p, resultOf(err))
	}
	if p.executor.StartedHooks() {
		// Once a hook is deleted, only the record says that it ran.
		if err := s.checkpoint(ctx); err != nil {
			return resultOf(err)
		}
		p.executor.ApplyHookDeletePolicies(ctx, true)
	}
	// The comparison goes by what the sync has put on the namespace, and not by the Namespace.
	s.journal.edit(func(r *record) { r.state.SyncResult.ManagedNamespaceMetadata = p.namespaceMetadata })
	return succeeded("Synced: " + syncSummary(p.executor.Steps()))
}

// prepare renders, compares and plans.
func (s *syncRun) prepare(ctx context.Context, resuming bool) (p *syncPlan, err error) {
	if !resuming && !s.op.Sync.DryRun {
		if err := s.waiter.AwaitHold(ctx, s.hold()); err != nil {
			return nil, err
		}
	}
	load := func(ctx context.Context) (err error) {
		p, err = s.load(ctx)
		return err
	}
	const reason = "Rendering the manifests and comparing them with the cluster"
	if resuming {
		// Failing now would let a retry run the hooks again, and leave those that run unwatched.
		err = s.waiter.RetryUntilSuccess(ctx, reason, load)
	} else {
		err = s.waiter.IfSlow(reason, func() error { return load(ctx) })
	}
	if err != nil {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	if !s.op.Sync.DryRun && s.prunesMustWait(ctx, p) {
		p.input.PruneAtEnd = true
		p.steps = plan.Sync(p.input)
	}
	p.observe(s.witness())
	s.describe(p)
	s.announce(p)
	return p, nil
}

// prunesMustWait gives the other apps a moment to read the same commit, and reports whether an uncertainty remains.
func (s *syncRun) prunesMustWait(ctx context.Context, p *syncPlan) bool {
	refs := p.steps.Removals()
	if p.owners == nil || len(refs) == 0 {
		return false
	}
	var uncertainty *peers.Uncertainty
	giveUp, delay := time.Now().Add(executor.UncertaintyGrace), backoff.Policy{First: 10 * time.Millisecond, Limit: 250 * time.Millisecond}.Delays()
	_ = s.waiter.IfSlow("Checking that no other app declares what this sync would prune", func() (err error) {
		for uncertainty = p.owners.Uncertainty(refs, true); uncertainty != nil && uncertainty.Brief && time.Now().Before(giveUp) && err == nil; uncertainty = p.owners.Uncertainty(refs, true) {
			err = executor.Sleep(ctx, delay())
		}
		return err // Whatever comes next notices a context that has ended.
	})
	return uncertainty != nil
}

// fail runs the SyncFail hooks. The failure is recorded, and shown, before anything is waited for.
func (s *syncRun) fail(ctx, timed context.Context, p *syncPlan, end *result) *result {
	waves := p.waves(true)
	if ctx.Err() != nil {
		return end
	}
	if len(waves) == 0 && !p.executor.StartedHooks() {
		if executor.IsUnanswered(end.Err) {
			// Auto-sync takes an Error up again once the cluster is back, which is safe with no hook to repeat.
			end.phase = api.Error
		}
		return end
	}
	if timed.Err() != nil {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeoutCause(ctx, failHookTimeout, errors.New("it did not finish in time"))
		defer cancel()
		s.journal.edit(func(r *record) { r.progress.Deadline = time.Now().Add(failHookTimeout) })
	}
	s.journal.edit(func(r *record) {
		r.op.Cause, r.progress.Attempt.Failure, r.progress.Attempt.Retry = end.Cause, end.Message, end.Retry
		r.failedAs = r.headline(end)
	})
	if s.checkpoint(ctx) != nil {
		return end
	}
	if len(waves) > 0 {
		if err := p.executor.Run(timed, waves); err != nil {
			end.Message += " Then a SyncFail hook did not succeed: " + resultOf(err).Message
		}
		if s.journal.emit(executor.WaveDone{Wave: waves[0].Position}); s.checkpoint(ctx) != nil {
			return end
		}
	}
	p.executor.ApplyHookDeletePolicies(ctx, false)
	return end
}
