package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const findingResources = "Waiting to find the app's resources"

// deletion removes the objects of an app, or one of them.
type deletion struct {
	*run
	request operation.Deletion
}

func newAppDeletion(env Env, link Link, b backend, state api.OperationState) *deletion {
	d := &deletion{run: newRun(env, link, b, state), request: operation.DeletionOf(env.App())}
	d.pauses = true
	d.waiter.Next, d.waiter.Remedies = "The deletion goes on as soon as this is over. It has no time limit.", deletionRemedies
	return d
}

func (d *deletion) deleteApp(ctx, _ context.Context) *result {
	if d.request.ID != read(d.journal, func(r *record) string { return r.op.ID }) {
		// A new request came before this one could start, and the controller is about to cancel it.
		<-ctx.Done()
		return resultOf(context.Cause(ctx))
	}
	if d.request.KeepResources || d.request.Force {
		// A delete hook that an earlier request left running would keep its finalizer for ever.
		d.releaseHooks(ctx, executor.UnreachableAfter/2)
		d.journal.edit(func(r *record) { r.attempt().Steps, r.progress.Attempt = nil, plan.Progress{} })
	}
	switch {
	case d.request.KeepResources:
		d.journal.emit(executor.Planned{Steps: KeptSteps(d.existing())})
		return succeeded(ResourcesKept)
	case d.request.Force:
		return d.force(ctx)
	}
	if err := d.waiter.AwaitHold(ctx, d.hold()); err != nil {
		return resultOf(err)
	}
	var last *result
	for {
		if err := d.awaitRetry(ctx, last); err != nil {
			return resultOf(err)
		}
		if last = d.attempt(ctx); last.phase == api.Succeeded || ctx.Err() != nil {
			return last
		}
		if !last.Retry && !last.Refused {
			last.Cause = last.Cause.WithRemedies(pausedRemedies...)
			return last
		}
		if err := d.scheduleRetry(ctx, last, api.Retry{}); err != nil {
			return resultOf(err)
		}
	}
}

func (d *deletion) attempt(ctx context.Context) *result {
	var in *planInput
	var p plan.Plan
	err := d.waiter.RetryUntilSuccess(ctx, findingResources, func(ctx context.Context) (err error) {
		if in, p, err = d.plan(ctx); err != nil {
			return err
		}
		return in.partial
	})
	if err != nil {
		return resultOf(err)
	}
	app := d.env.App()
	config := executor.Config{Plan: p, Cluster: in.cluster, Options: app.Spec.Policy().SyncOptions, Removal: executor.DeleteApp, Guards: executor.Guards{Owners: in.owners}}
	if d.request.Background || slices.Contains(app.Finalizers, api.FinalizerResources+"/background") {
		config.Propagation = metav1.DeletePropagationBackground
	}
	e := d.newExecutor(config)
	if err := d.checkpoint(ctx); err != nil {
		return resultOf(err)
	}
	if err := e.Run(ctx, p.Waves()); err != nil {
		end := resultOf(err)
		end.Message = end.Cause.Advise(end.Message)
		return end
	}
	e.DeleteHooks(ctx)
	return succeeded(deletionSummary("Deleted the app", e.Steps()))
}

func (d *deletion) force(ctx context.Context) *result {
	var in *planInput
	var p plan.Plan
	bounded, cancel := context.WithTimeout(ctx, executor.UnreachableAfter)
	defer cancel()
	err := d.waiter.IfSlow(findingResources, func() (err error) {
		in, p, err = d.plan(bounded)
		return err
	})
	if err != nil {
		var steps []model.Step
		for _, ref := range listedIn(d.env.App()) {
			steps = append(steps, model.Step{Phase: api.Delete, Action: model.ActionDelete, Ref: ref, State: model.StepFailed, Message: executor.LeftBehind(err.Error())})
		}
		d.journal.emit(executor.Planned{Steps: steps})
		return forced("Force deleted the app without reaching its resources ("+err.Error()+").", steps)
	}
	e := d.newExecutor(executor.Config{Plan: p, Cluster: in.cluster, Options: d.env.App().Spec.Policy().SyncOptions})
	if err := d.checkpoint(ctx); err != nil {
		return resultOf(err)
	}
	if err := e.ForceDelete(ctx, d.forceOptions()); err != nil {
		return resultOf(err)
	}
	end := forced(deletionSummary("Force deleted the app", e.Steps()), e.Steps())
	if in.partial != nil {
		end.Message += " " + model.Sentence("More may be left, as not all could be read: "+in.partial.Error())
	}
	return end
}

func (d *deletion) forceOptions() executor.ForceOptions {
	return executor.ForceOptions{RemoveFinalizers: d.request.RemoveFinalizers, ChildRequest: d.request.ForChild}
}

func (d *deletion) plan(ctx context.Context) (*planInput, plan.Plan, error) {
	app, force := d.env.App(), d.request.Force
	input := plan.DeleteInput{
		Options: app.Spec.Policy().SyncOptions, Force: force, Started: cmp.Or(app.DeletionTimestamp, &d.journal.state().StartedAt).Time,
		Cascade: force || app.DeletionTimestamp == nil || operation.HasFinalizer(app, api.FinalizerResources),
	}
	for finalizer, phase := range map[string]api.Phase{api.FinalizerPreDelete: api.PreDelete, api.FinalizerPostDelete: api.PostDelete} {
		if operation.HasFinalizer(app, finalizer) && !force {
			input.Hooks = append(input.Hooks, phase)
		}
	}
	in, err := d.load(ctx, app, len(input.Hooks) > 0)
	if err != nil {
		return nil, nil, err
	}
	if in.local {
		input.Self = model.Ref{Group: api.GroupVersion.Group, Kind: "Application", Namespace: app.Namespace, Name: app.Name}
	}
	if input.Cascade {
		in.partial = errors.Join(in.partial, d.addUncached(ctx, in, app))
	}
	input.Objects, input.Revision = in.objects, d.journal.state().SyncResult.Revision
	return in, plan.Delete(input), nil
}

// load renders only for the sake of delete hooks. An app is often deleted because its directory
// or its repository has gone, so the hooks then come from the last revision that was deployed.
func (d *deletion) load(ctx context.Context, app *api.Application, hooks bool) (*planInput, error) {
	if !hooks {
		return d.backend.load(ctx, Target{NoRender: true})
	}
	candidates := []*api.SyncResult{operation.Requested(app, api.SyncOperation{})}
	if d.journal.progress().Pinned {
		candidates[0] = d.journal.state().SyncResult
	} else if n := len(app.Status.History); n > 0 {
		last := app.Status.History[n-1]
		candidates = append(candidates, operation.Requested(app, api.SyncOperation{Source: last.Source, Sources: last.Sources, Revision: last.Revision, Revisions: last.Revisions}))
	}
	var first error
	for _, candidate := range candidates {
		in, err := d.backend.load(ctx, Target{Sources: candidate.AllSources(), Revisions: candidate.AllRevisions()})
		if err == nil {
			d.journal.edit(func(r *record) {
				r.state.SyncResult = candidate
				r.pin(in.revisions)
			})
			return in, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// addUncached asks the API server for what the status lists and the cache lacks, as the watch may lag.
func (d *deletion) addUncached(ctx context.Context, in *planInput, app *api.Application) error {
	cached := map[model.Ref]bool{}
	for _, o := range in.objects {
		cached[o.Ref] = o.Live != nil
	}
	refs := slices.DeleteFunc(listedIn(app), func(ref model.Ref) bool { return cached[ref] || !in.covers(ref) })
	found := make([]plan.Object, len(refs))
	err := forEach(ctx, d.env, len(refs), func(ctx context.Context, i int) error {
		live, err := readLive(ctx, in.cluster, refs[i])
		if live != nil {
			found[i] = withLive(d.env, plan.Object{Ref: refs[i], Forbidden: in.forbids(refs[i])}, live)
		}
		if executor.IsTransient(err) {
			return err
		}
		return nil
	})
	in.objects = append(in.objects, slices.DeleteFunc(found, func(o plan.Object) bool { return o.Live == nil })...)
	return cmp.Or(err, context.Cause(ctx))
}

// ResourcesKept is the message of a deletion that touched nothing but the Application.
const ResourcesKept = "The app was deleted, and its resources were kept."

// KeptSteps are the steps of such a deletion.
func KeptSteps(refs []model.Ref) (steps []model.Step) {
	for _, ref := range refs {
		steps = append(steps, model.Step{Phase: api.Delete, Action: model.ActionKeep, Ref: ref, State: model.StepSkipped})
	}
	return steps
}

// existing returns the objects that the app's status lists, less those that are known never to have been created.
func (d *deletion) existing() (refs []model.Ref) {
	cluster, err := d.backend.connect()
	for _, r := range d.env.App().Status.Resources {
		if ref := model.RefOf(r); r.Name != "" && (err != nil || r.Status != api.OutOfSync || cluster.Cached(ref) != nil) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func listedIn(app *api.Application) []model.Ref {
	var refs []model.Ref
	for _, resource := range app.Status.Resources {
		if resource.Name != "" {
			refs = append(refs, model.RefOf(resource))
		}
	}
	return refs
}
