package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// failHookTimeout is what SyncFail hooks get when the operation has already run out of time.
const failHookTimeout = 10 * time.Minute

// Sync starts or resumes a sync. It returns nil once the operation has ended, in whatever phase, and that is in the status.
func Sync(ctx context.Context, env Env, state api.OperationState) error {
	return runSync(ctx, env, syncBackend(env, &state.Operation), state)
}

func syncBackend(env Env, op *api.Operation) realBackend {
	if op.Sync == nil {
		return realBackend{env: env, dryRun: true}
	}
	return realBackend{env: env, options: op.Sync.SyncOptions, dryRun: op.Sync.DryRun}
}

func runSync(ctx context.Context, env Env, b backend, state api.OperationState) error {
	r := newSyncRun(env, b, state)
	_, err := r.supervise(ctx, r.sync)
	return err
}

func newSyncRun(env Env, b backend, state api.OperationState) *run {
	app := env.App()
	if state.SyncResult == nil && state.Operation.Sync != nil {
		result := requested(app, *state.Operation.Sync.DeepCopy())
		result.ManagedNamespaceMetadata = namespaceMetadataOf(&state)
		state.SyncResult = result
	}
	r := newRun(env, b, state)
	r.limited = true
	r.followTimeout()
	return r
}

// followTimeout moves the deadline when the app's time-out has changed, so that a person can give a slow sync more time.
func (r *run) followTimeout() {
	timeout, err := timeoutOf(r.env.App(), r.env.Timeout)
	if err != nil || timeout == look(r.journal, func() time.Duration { return r.progress.Timeout }) {
		return
	}
	r.edit(func() {
		switch p := &r.progress; {
		case timeout == 0:
			p.Deadline = time.Time{}
		case p.Deadline.IsZero():
			p.Deadline = time.Now().Add(timeout)
		default:
			p.Deadline = p.Deadline.Add(timeout - p.Timeout)
		}
		r.progress.Timeout = timeout
	})
}

// requested is the sync result before any revision has been resolved.
func requested(app *api.Application, sync api.SyncOperation) *api.SyncResult {
	result := &api.SyncResult{Source: sync.Source, Sources: sync.Sources, Revision: sync.Revision, Revisions: sync.Revisions}
	if spec := app.Spec.DeepCopy(); len(result.AllSources()) == 0 && spec.MultiSource() {
		result.Sources = spec.Sources
	} else if len(result.AllSources()) == 0 {
		result.Source = spec.Source
	}
	return result
}

// sync makes attempts until one ends the operation.
func (r *run) sync(ctx, timed context.Context) *ending {
	op := r.current().Operation
	if err := valid(r.env.App(), &op); err != nil {
		return &ending{phase: api.Error, message: sentence(err.Error()), cause: &model.Cause{Code: codeRejected, Summary: err.Error()}}
	}
	var last *ending
	for {
		if err := r.awaitRetry(timed, last); err != nil {
			return asEnding(err)
		}
		last = r.syncOnce(ctx, timed)
		retries := r.current().RetryCount
		if !last.retry || timed.Err() != nil || op.Sync.DryRun || (op.Retry.Limit >= 0 && retries >= op.Retry.Limit) {
			if retries > 0 {
				last.message += fmt.Sprintf(" It took %s.", count(int(retries)+1, "attempt"))
			}
			return last
		}
		if err := r.scheduleRetry(timed, last, op.Retry); err != nil {
			return asEnding(err)
		}
	}
}

func valid(app *api.Application, op *api.Operation) error {
	if op.Sync == nil {
		return errors.New("the operation has no sync field, so there is nothing to do")
	}
	_, badTimeout := timeoutOf(app, 0)
	_, badBackoff := backoff(op.Retry, 1)
	_, badPolicy := propagationOf(op.Sync.SyncOptions)
	return errors.Join(badTimeout, badBackoff, badPolicy)
}

func (r *run) syncOnce(ctx, timed context.Context) *ending {
	a, s, err := r.prepareSync(timed)
	if digest := r.cursor().Digest; digest != "" && (err != nil || digest != s.digest) {
		r.releaseHooks(ctx, tidyWithin)
		if err == nil {
			return renderChanged()
		}
	}
	if err != nil {
		return asEnding(err)
	}
	if a.resumed.Failure != "" {
		return a.failed(ctx, timed, &ending{phase: api.Failed, message: a.resumed.Failure, retry: a.resumed.Retry})
	}
	dryRun := r.current().Operation.Sync.DryRun
	if a, err = a.checked(timed, s, dryRun); err != nil {
		return asEnding(err)
	}
	if dryRun {
		return a.rehearsed()
	}
	if err := a.checkpoint(timed, func(p *progress) { p.Attempt.Digest = s.digest }); err != nil {
		return asEnding(err)
	}
	a.releaseStale(timed, s.objects)
	waves := slices.DeleteFunc(a.plan.Waves(), func(wave plan.Wave) bool { return wave.Phase == api.SyncFail })
	if err := a.runWaves(timed, waves); err != nil {
		return a.failed(ctx, timed, asEnding(err))
	}
	return a.succeeded(ctx)
}

// prepareSync renders, compares and plans.
func (r *run) prepareSync(ctx context.Context) (*attempt, *scene, error) {
	resuming := r.cursor().Digest != ""
	if !resuming && !r.current().Operation.Sync.DryRun {
		if err := r.hold(ctx); err != nil {
			return nil, nil, err
		}
	}
	var s *scene
	var p plan.Plan
	load := func(ctx context.Context) (err error) {
		s, p, err = r.planSync(ctx)
		return err
	}
	const reason = "Rendering the manifests and comparing them with the cluster"
	var err error
	if resuming {
		// Failing now would let a retry run the hooks again, and leave those that run unwatched.
		err = r.persist(ctx, noStep, reason, load)
	} else {
		err = r.slow(reason, func() error { return load(ctx) })
	}
	if err != nil {
		return nil, nil, errors.Join(context.Cause(ctx), err)
	}
	sync := r.current().Operation.Sync
	if !sync.DryRun && r.prunesMustWait(ctx, s, p) {
		s.input.PruneAtEnd = true
		p = plan.Sync(s.input)
	}
	options := sync.SyncOptions
	a := r.begin(s.world, p, options)
	a.owners = s.owners
	a.propagation, err = propagationOf(options)
	return a, s, err
}

func (r *run) planSync(ctx context.Context) (*scene, plan.Plan, error) {
	state, app := r.current(), r.env.App()
	op, result := state.Operation, state.SyncResult
	resolved := look(r.journal, func() bool { return r.progress.Pinned }) ||
		(op.InitiatedBy.Automated && state.RetryCount == 0 && len(result.AllRevisions()) > 0)
	s, err := r.backend.load(ctx, Target{
		Sources: result.AllSources(), Revisions: result.AllRevisions(), Manifests: op.Sync.Manifests, Refresh: !resolved,
		Regenerate: refsIn(&op, infoRegenerate), Operation: RequestID(&op), Whole: len(op.Sync.Resources) == 0, Automated: op.InitiatedBy.Automated,
	})
	if err != nil {
		return nil, nil, err
	}
	r.pin(s.revisions)
	r.metadata = app.Spec.Policy().ManagedNamespaceMetadata.DeepCopy()
	in := plan.SyncInput{
		Objects: s.objects, Sync: *op.Sync, Recreate: refsIn(&op, infoRecreate), Partial: s.partial != nil, Postponed: r.cursor().Postponed,
		Defer:       Anyway(&op) || app.Annotations[api.AnnotationPreflight] == "false",
		Destination: app.Spec.Destination.Namespace, Revision: r.current().SyncResult.Revision, Started: state.StartedAt.Time,
	}
	// Once the sync has begun, what it has pruned is rightly missing.
	if !op.InitiatedBy.Automated && state.RetryCount == 0 && r.cursor().Digest == "" && s.invalid == nil {
		if unmatched := in.Unmatched(); len(unmatched) > 0 {
			s.invalid = fmt.Errorf("the sync names %s, which the app does not have. Check the group, kind, namespace and name", listed(unmatched))
		}
	}
	if op.Sync.SyncOptions.Has("CreateNamespace=true") && in.Destination != "" {
		if in.Namespace, err = namespaceToWrite(ctx, app, s.world); err != nil {
			return nil, nil, err
		}
	}
	if err := inspect(ctx, s.world, &in); err != nil {
		return nil, nil, err
	}
	s.input = in
	return s, plan.Sync(in), nil
}

// inspect asks the cluster about the few objects whose steps depend on what uses them.
// An answer that is refused changes no step, as the runner asks again before it deletes a hook.
func inspect(ctx context.Context, w world, in *plan.SyncInput) error {
	for i := range in.Objects {
		o := &in.Objects[i]
		if o.Live == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		var err error
		switch {
		case plan.IsPVC(o.Ref) && o.Desired == nil && in.Sync.Prune:
			o.UsedBy, err = w.userOf(ctx, o.Ref, false)
		case plan.HoldsData(o.Ref) && !plan.IsNamespace(o.Ref) && o.Desired != nil && o.Desired.Annotations.IsHook():
			o.UsedBy, err = w.userOf(ctx, o.Ref, true)
		case plan.IsStatefulSet(o.Ref) && o.Desired != nil && slices.Contains(in.Recreate, o.Ref):
			var set liveStatefulSet
			set, err = w.statefulSet(ctx, o.Desired)
			o.SelectorChanged = set.selectorChanged
		}
		if cancel(); passing(err) {
			return err
		}
	}
	return nil
}

// pin makes every later attempt, and a resume, render these revisions.
func (r *run) pin(revisions []model.Revision) {
	r.edit(func() {
		result, ids := r.state.SyncResult, model.RevisionIDs(revisions)
		result.Revision, result.Revisions = "", nil
		if len(result.Sources) > 0 {
			result.Revisions = ids
		} else if len(ids) > 0 {
			result.Revision = ids[0]
		}
		r.op.Revisions, r.op.Sources, r.progress.Pinned = revisions, withoutValues(result.AllSources()), true
	})
}

// namespaceToWrite returns the destination namespace, unless that exists and has no metadata to manage.
func namespaceToWrite(ctx context.Context, app *api.Application, w world) (*plan.Object, error) {
	m := diff.Namespace(app)
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := w.read(ctx, m.Ref)
	// Metadata that the spec has dropped is taken off.
	managed := app.Spec.Policy().ManagedNamespaceMetadata != nil || syncedNamespaceMetadata(app) != nil
	switch {
	case err != nil && passing(err):
		return nil, err
	case !managed && (live != nil || err != nil):
		// Credentials that may not read a Namespace cannot create one either.
		return nil, nil
	}
	o := &plan.Object{Ref: m.Ref, Version: m.Version, Desired: m}
	if live != nil {
		o.Live = liveOf(live, "")
	}
	return o, nil
}

func (a *attempt) rehearsed() *ending {
	for i := range a.plan {
		if a.plan[i].Action != model.ActionKeep && a.plan[i].Phase != api.SyncFail {
			a.endStep(i, model.StepSucceeded, "dry run", nil)
		}
	}
	return &ending{phase: api.Succeeded, message: "The dry run passed, and changed nothing. A sync would have: " + tally(a.steps())}
}

func (a *attempt) succeeded(ctx context.Context) *ending {
	if len(a.startedHooks()) > 0 {
		// Once a hook is deleted, only the record says that it ran.
		if err := a.checkpoint(ctx, func(*progress) {}); err != nil {
			return asEnding(err)
		}
		a.endHooks(ctx, true)
	}
	// The comparison goes by what the sync has put on the namespace, and not by the Namespace.
	a.edit(func() { a.state.SyncResult.ManagedNamespaceMetadata = a.metadata })
	return &ending{phase: api.Succeeded, message: "Synced: " + tally(a.steps())}
}

// failed runs the SyncFail hooks. The failure is recorded, and shown, before anything is waited for.
func (a *attempt) failed(ctx, timed context.Context, end *ending) *ending {
	waves := slices.DeleteFunc(a.plan.Waves(), func(wave plan.Wave) bool { return wave.Phase != api.SyncFail })
	if ctx.Err() != nil {
		return end
	}
	if len(waves) == 0 && len(a.startedHooks()) == 0 {
		if unanswered(end) {
			// Auto-sync takes an Error up again once the cluster is back, which is safe with no hook to repeat.
			end.phase = api.Error
		}
		return end
	}
	if timed.Err() != nil {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeoutCause(ctx, failHookTimeout, errors.New("it did not finish in time"))
		defer cancel()
		a.edit(func() { a.progress.Deadline = time.Now().Add(failHookTimeout) })
	}
	a.edit(func() { a.op.Cause = end.cause })
	if a.checkpoint(ctx, func(p *progress) { p.Attempt.Failure, p.Attempt.Retry = end.message, end.retry }) != nil {
		return end
	}
	if err := a.runWaves(timed, waves); err != nil {
		end.message += " Then a SyncFail hook did not succeed: " + asEnding(err).message
	}
	if len(waves) > 0 && a.checkpoint(ctx, func(p *progress) { p.Attempt.Done = waves[0].Position }) != nil {
		return end
	}
	a.endHooks(ctx, false)
	return end
}
