package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// run is one operation in one process: what syncs and deletions have in common.
type run struct {
	*supervisor
	env     Env
	backend backend
	// recorded holds the steps that the status had when this process took the operation up.
	recorded []model.Step
}

func newRun(env Env, link Link, b backend, state api.OperationState) *run {
	op := operation.Record(env.App(), env.ID, &state)
	r := &run{env: env, backend: b, recorded: slices.Clone(op.Steps())}
	if link.Previous != nil && link.Previous.ID == op.ID {
		link.Reason, op.Applied.Images = cmp.Or(link.Reason, link.Previous.Reason), slices.Clone(link.Previous.Applied.Images)
	}
	op.Reason = cmp.Or(link.Reason, op.Reason)
	beginApplied(op, &state)
	if link.Previous == nil || link.Previous.ID != op.ID || len(link.Previous.Attempts) == 0 {
		link.Previous = nil
	} else {
		op.Attempts, op.Revisions = copyOf(link.Previous).Attempts, link.Previous.Revisions
	}
	progress := operation.ProgressOf(&state)
	progress.Series = cmp.Or(progress.Series, op.ID)
	if progress.Left > 0 {
		progress.Deadline, progress.Left = time.Now().Add(progress.Left), 0
	}
	state = *state.DeepCopy()
	state.SyncResult = cmp.Or(state.SyncResult, &api.SyncResult{})
	r.supervisor = newSupervisor(env, link, record{op: op, state: state, progress: progress, tickedAt: time.Now(), hide: env.hide})
	r.stopHooks, r.keepLogs = r.abandonHooks, r.captureLogs
	return r
}

// newExecutor completes config with what the operation knows, and shows its plan as the steps of the present attempt.
func (r *run) newExecutor(config executor.Config) *executor.Executor {
	state, progress := r.journal.state(), r.journal.progress()
	config.App, config.Stamp = r.env.ID, executor.Stamp{Series: progress.Series, Attempt: state.RetryCount}
	config.Resume = executor.Resume{Progress: progress.Attempt, Steps: r.journal.steps()}
	if r.link.Previous != nil {
		config.Resume.Wait = r.link.Previous.Wait
	}
	config.Guards.Hold, config.Guards.DeclaredBy, config.Guards.Loss = r.hold(), r.env.DeclaredBy, r.env.Loss
	config.Guards.Confirmation = func() string { return operation.Confirmation(r.env.App(), state.StartedAt.Time) }
	config.Runtime = executor.Runtime{Emit: r.journal.emit, Checkpoint: r.checkpoint, Waiter: r.waiter, Guard: r.env.Guard, Log: r.env.Log}
	return executor.New(config)
}

// hold asks on behalf of the operation as it is now.
func (r *run) hold() func() *executor.Hold {
	state := r.journal.state()
	return func() *executor.Hold { return r.env.Hold(state) }
}

// scheduleRetry closes the attempt. From this checkpoint on, a resume starts the next one.
func (r *run) scheduleRetry(ctx context.Context, failed *result, retry api.Retry) error {
	app := r.env.App()
	r.journal.edit(func(rec *record) {
		rec.failedAs = rec.headline(failed)
		rec.endAttempt(failed.Message)
		rec.state.RetryCount++
		rec.state.FinishedAt = new(metav1.Now())
		delay, _ := operation.RetryDelay(retry, rec.state.RetryCount) // It has been validated.
		next := plan.Progress{Failure: failed.Message}
		if rec.op.Kind.Deletes() {
			next.Done = rec.progress.Attempt.Done // What a deletion has done stays done.
		}
		rec.progress.RetryAt, rec.progress.Attempt = time.Now().Add(delay), next
		if retry.Refresh {
			sync := *rec.state.Operation.Sync.DeepCopy()
			if rec.state.Operation.InitiatedBy.Automated {
				sync.Source, sync.Sources = nil, nil
			}
			sync.Revision, sync.Revisions = "", nil
			result := operation.Requested(app, sync)
			result.ManagedNamespaceMetadata = operation.NamespaceMetadata(&rec.state)
			rec.state.SyncResult, rec.progress.Pinned = result, false
		}
	})
	return r.checkpoint(ctx)
}

// awaitRetry waits until the next attempt is due, if one is scheduled, and opens it. last may be nil.
func (r *run) awaitRetry(ctx context.Context, last *result) error {
	if state, progress := r.journal.state(), r.journal.progress(); !progress.RetryAt.IsZero() {
		r.journal.edit(func(rec *record) { rec.endAttempt(progress.Attempt.Failure) })
		wait := model.Wait{Reason: fmt.Sprintf("Waiting for retry %d", state.RetryCount), Deadline: progress.RetryAt, Next: "It is tried again."}
		if limit := state.Operation.Retry.Limit; limit > 0 {
			wait.Reason += fmt.Sprintf(" of %d", limit)
		}
		if last != nil {
			wait.Cause = last.Cause
		}
		err := r.waiter.During(executor.Wait{Wait: wait, Scheduled: true}, func() error { return executor.Sleep(ctx, time.Until(progress.RetryAt)) })
		if err != nil {
			return err
		}
	}
	r.journal.edit((*record).beginAttempt)
	return nil
}

// releaseHooks frees the hooks that an earlier process or request left, and lets them run on.
func (r *run) releaseHooks(ctx context.Context, limit time.Duration) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := r.abandonHooks(bounded, false); err != nil && ctx.Err() == nil {
		r.env.Log.Warn("could not release hooks", "error", err)
	}
}

// captureLogs keeps the end of the log of each hook that still runs.
func (r *run) captureLogs(ctx context.Context) {
	for i, step := range r.journal.steps() {
		if step.Action != model.ActionHook || step.UID == "" || !step.Active() {
			continue
		}
		if cluster, err := r.backend.connect(); err == nil {
			r.journal.emit(executor.LogCaptured{Step: i, Log: cluster.HookLog(ctx, step.Ref)})
		}
	}
}

func (r *run) abandonHooks(ctx context.Context, kill bool) error {
	var hooks []model.Ref
	for _, step := range slices.Concat(r.recorded, r.journal.steps()) {
		if step.Action == model.ActionHook && step.Begun() {
			hooks = append(hooks, step.Ref)
		}
	}
	if len(hooks) == 0 || operation.IsDryRun(&r.journal.state().Operation) {
		return nil
	}
	cluster, err := r.backend.connect()
	if err != nil {
		return err
	}
	return executor.AbandonHooks(ctx, cluster, executor.Stamp{Series: r.journal.progress().Series}, hooks, kill)
}
