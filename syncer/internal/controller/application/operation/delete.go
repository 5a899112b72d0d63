package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

var errOvertaken = fmt.Errorf("%w by a new request", ErrSuperseded)

// Delete starts or resumes the deletion of the app's objects. It has no deadline, as there is nothing
// to go back to. It returns nil when the app's finalizers may be removed, and ErrTerminated while
// it is paused. A new request in api.AnnotationDeletion takes over as an operation of its own.
func Delete(ctx context.Context, env Env) error {
	return runDelete(ctx, env, realBackend{env: env, options: env.App().Spec.Policy().SyncOptions})
}

func runDelete(ctx context.Context, env Env, b backend) error {
	last := env.App().Status.OperationState
	for {
		app := env.App()
		c := choiceOf(app)
		r := newRun(env, b, deletionState(app, c, last))
		switch r.state.Phase {
		case api.Succeeded:
			return nil
		case api.Failed:
			return ErrTerminated
		}
		r.overtaken = func() error {
			if next := choiceOf(env.App()); next.ID != c.ID {
				return errOvertaken
			}
			return nil
		}
		end, err := r.supervise(ctx, func(ctx, _ context.Context) *ending { return r.deleteApp(ctx, c) })
		switch {
		case err != nil, end.phase == api.Succeeded:
			return err
		case end.phase == api.Error:
			return end
		case end.outcome != superseded || ctx.Err() != nil:
			return ErrTerminated
		}
		last = new(look(r.journal, r.status))
	}
}

// deletionState returns the state of the operation that carries out this choice.
func deletionState(app *api.Application, c choice, last *api.OperationState) api.OperationState {
	if last != nil && ID(app, last) == c.ID {
		state := *last.DeepCopy()
		if state.Phase == api.Error {
			state.Phase, state.FinishedAt = api.Running, nil
		}
		return state
	}
	state := api.OperationState{Phase: api.Running, StartedAt: metav1.Now(), Operation: api.Operation{InitiatedBy: api.Initiator{Username: c.Actor}}}
	p := progress{Series: derivedID(string(app.UID), "hooks")}
	if before := progressOf(last); before.Series == p.Series && last.SyncResult != nil {
		// Hooks that have succeeded do not run again. One that was killed or lost does, now that a person has asked.
		p.Pinned, p.Attempt.Done, state.RetryCount = before.Pinned, before.Attempt.Done, last.RetryCount+1
		if before.Outcome == superseded || !last.Phase.Ended() {
			p.Attempt.Hooks, state.RetryCount = before.Attempt.Hooks, last.RetryCount
		}
		state.SyncResult = last.SyncResult.DeepCopy()
		state.SyncResult.Resources = slices.DeleteFunc(state.SyncResult.Resources, func(r api.ResourceResult) bool { return r.HookType == "" })
	}
	state.Operation.SetInfo(infoID, c.ID)
	state.Operation.SetInfo(infoKind, string(c.kind()))
	state.Operation.SetInfo(infoProgress, encode(p))
	return state
}

func (r *run) deleteApp(ctx context.Context, c choice) *ending {
	if c.KeepResources || c.Force {
		// A delete hook that an earlier request left running would keep its finalizer for ever.
		r.releaseHooks(ctx, unreachableAfter/2)
		r.edit(func() { r.attempt().Steps, r.progress.Attempt = nil, cursor{} })
	}
	switch {
	case c.KeepResources:
		return &ending{phase: api.Succeeded, message: "The app was deleted, and its resources were kept."}
	case c.Force:
		return r.forceApp(ctx, c)
	}
	if err := r.hold(ctx); err != nil {
		return asEnding(err)
	}
	var last *ending
	for {
		if err := r.awaitRetry(ctx, last); err != nil {
			return asEnding(err)
		}
		if last = r.deleteOnce(ctx, c); last.phase == api.Succeeded || ctx.Err() != nil {
			return last
		}
		if !last.retry && !last.refused {
			last.cause = withRemedies(last.cause, pausedRemedies...)
			return last
		}
		if err := r.scheduleRetry(ctx, last, api.Retry{}); err != nil {
			return asEnding(err)
		}
	}
}

func (r *run) deleteOnce(ctx context.Context, c choice) *ending {
	var a *attempt
	err := r.persist(ctx, noStep, "Waiting to find the app's resources", func(ctx context.Context) error {
		s, p, err := r.planDelete(ctx, c)
		if err != nil {
			return err
		}
		if s.partial != nil {
			return s.partial
		}
		a = r.begin(s.world, p, r.env.App().Spec.Policy().SyncOptions)
		a.owners = s.owners
		return nil
	})
	if err != nil {
		return asEnding(err)
	}
	a.remove = a.insist
	if c.Background || slices.Contains(r.env.App().Finalizers, api.FinalizerResources+"/background") {
		a.propagation = metav1.DeletePropagationBackground
	}
	if err := a.checkpoint(ctx, func(*progress) {}); err != nil {
		return asEnding(err)
	}
	if err := a.runWaves(ctx, a.plan.Waves()); err != nil {
		end := asEnding(err)
		end.message = withAdvice(end.message, end.cause)
		return end
	}
	a.tidyHooks(ctx, a.filter(a.allSteps(), isHook), func(step *plan.Step, _ hookResult) bool {
		own := step.Annotations()
		return !own.HelmKeeps() && !own.Options().Has("Delete=false") && !plan.IsNamespace(step.Ref)
	})
	return &ending{phase: api.Succeeded, message: removalSummary("Deleted the app", a.steps())}
}

func (r *run) planDelete(ctx context.Context, c choice) (*scene, plan.Plan, error) {
	app, state := r.env.App(), r.current()
	in := plan.DeleteInput{
		Options: app.Spec.Policy().SyncOptions, Force: c.Force, Started: state.StartedAt.Time,
		Cascade: c.Force || app.DeletionTimestamp == nil || hasFinalizer(app.Finalizers, api.FinalizerResources),
	}
	if app.DeletionTimestamp != nil {
		in.Started = app.DeletionTimestamp.Time
	}
	for finalizer, phase := range map[string]api.Phase{api.FinalizerPreDelete: api.PreDelete, api.FinalizerPostDelete: api.PostDelete} {
		if hasFinalizer(app.Finalizers, finalizer) && !c.Force {
			in.Hooks = append(in.Hooks, phase)
		}
	}
	s, err := r.loadForDeletion(ctx, app, len(in.Hooks) > 0)
	if err != nil {
		return nil, nil, err
	}
	if s.local {
		in.Self = model.Ref{Group: api.GroupVersion.Group, Kind: "Application", Namespace: app.Namespace, Name: app.Name}
	}
	if in.Cascade {
		s.partial = errors.Join(s.partial, r.findUnseen(ctx, s, app))
	}
	in.Objects, in.Revision = s.objects, r.current().SyncResult.Revision
	return s, plan.Delete(in), nil
}

// loadForDeletion renders only for the sake of delete hooks. An app is often deleted because its folder
// or its repository has gone, so the hooks then come from the last revision that was deployed.
func (r *run) loadForDeletion(ctx context.Context, app *api.Application, hooks bool) (*scene, error) {
	if !hooks {
		return r.backend.load(ctx, Target{NoRender: true})
	}
	candidates := []*api.SyncResult{requested(app, api.SyncOperation{})}
	if look(r.journal, func() bool { return r.progress.Pinned }) {
		candidates[0] = r.current().SyncResult
	} else if n := len(app.Status.History); n > 0 {
		last := app.Status.History[n-1]
		candidates = append(candidates, requested(app, api.SyncOperation{Source: last.Source, Sources: last.Sources, Revision: last.Revision, Revisions: last.Revisions}))
	}
	var first error
	for _, candidate := range candidates {
		s, err := r.backend.load(ctx, Target{Sources: candidate.AllSources(), Revisions: candidate.AllRevisions()})
		if err == nil {
			r.edit(func() { r.state.SyncResult = candidate })
			r.pin(s.revisions)
			return s, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// findUnseen asks the API server for what the status lists and the cache lacks, as the watch may lag.
func (r *run) findUnseen(ctx context.Context, s *scene, app *api.Application) error {
	seen := map[model.Ref]bool{}
	for _, o := range s.objects {
		seen[o.Ref] = o.Live != nil
	}
	a := r.in(s.world)
	refs := slices.DeleteFunc(listedIn(app), func(ref model.Ref) bool { return seen[ref] || !s.covers(ref) })
	found := make([]plan.Object, len(refs))
	err := r.parallel(ctx, upTo(len(refs)), func(ctx context.Context, i int) error {
		live, err := a.read(ctx, refs[i])
		if live != nil {
			found[i] = withLive(r.env, plan.Object{Ref: refs[i], Forbidden: s.forbids(refs[i])}, live)
		}
		if passing(err) {
			return err
		}
		return nil
	})
	s.objects = append(s.objects, slices.DeleteFunc(found, func(o plan.Object) bool { return o.Live == nil })...)
	return err
}

func listedIn(app *api.Application) []model.Ref {
	var refs []model.Ref
	for _, resource := range app.Status.Resources {
		if resource.Name != "" {
			refs = append(refs, model.Ref{Group: resource.Group, Kind: resource.Kind, Namespace: resource.Namespace, Name: resource.Name})
		}
	}
	return refs
}

// insist is prune for a deletion, which does not fail: a refused DELETE is a wait with a cause.
func (a *attempt) insist(ctx context.Context, i int) (rest *wait, err error) {
	err = a.persist(ctx, i, "Waiting to delete "+a.plan[i].Ref.Short(), func(ctx context.Context) error {
		rest, err = a.prune(ctx, i)
		return err
	})
	return rest, err
}
