package runner

import (
	"context"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// syncPlan is the plan of one attempt, and what it was made from.
type syncPlan struct {
	*planInput
	input plan.SyncInput
	steps plan.Plan
	// namespaceMetadata is the managedNamespaceMetadata that the plan applies.
	namespaceMetadata *api.NamespaceMetadata
	// executor is set once the steps have been announced.
	executor *executor.Executor
}

// waves returns those of SyncFail, or all the others.
func (p *syncPlan) waves(syncFail bool) []plan.Wave {
	return slices.DeleteFunc(p.steps.Waves(), func(wave plan.Wave) bool { return (wave.Phase == api.SyncFail) != syncFail })
}

// announce gives the plan an executor.
func (s *syncRun) announce(p *syncPlan) {
	propagation, _ := operation.Propagation(s.op.Sync.SyncOptions) // It has been validated.
	p.executor = s.newExecutor(executor.Config{
		Plan: p.steps, Cluster: p.cluster, Options: s.op.Sync.SyncOptions, Propagation: propagation, Guards: executor.Guards{Owners: p.owners},
	})
}

func (s *syncRun) load(ctx context.Context) (*syncPlan, error) {
	state, progress, app, op := s.journal.state(), s.journal.progress(), s.env.App(), &s.op
	revisions, automated := state.SyncResult.AllRevisions(), op.InitiatedBy.Automated
	resolved := progress.Pinned || (automated && state.RetryCount == 0 && len(revisions) > 0)
	loaded, err := s.backend.load(ctx, Target{
		Sources: state.SyncResult.AllSources(), Revisions: revisions, Manifests: op.Sync.Manifests, Refresh: !resolved,
		Regenerate: operation.ToRegenerate(op), Operation: operation.ID(app, state), Whole: len(op.Sync.Resources) == 0, Automated: automated && !operation.IsRollback(op),
	})
	if err != nil {
		return nil, err
	}
	s.journal.edit(func(r *record) { r.pin(loaded.revisions) })
	in := plan.SyncInput{
		Objects: loaded.objects, Sync: *op.Sync, Recreate: operation.ToRecreate(op), Partial: loaded.partial != nil, Postponed: progress.Attempt.Postponed,
		KeepData:    operation.IsAutoRollback(op),
		Defer:       operation.Anyway(op) || app.Annotations[api.AnnotationPreflight] == "false",
		Destination: app.Spec.Destination.Namespace, Revision: s.journal.state().SyncResult.Revision, Started: state.StartedAt.Time,
	}
	// Once the sync has begun, what it has pruned is rightly missing.
	if !automated && state.RetryCount == 0 && !progress.Attempt.Started() && loaded.invalid == nil {
		if unmatched := in.Unmatched(); len(unmatched) > 0 {
			loaded.invalid = fmt.Errorf("the sync names %s, which the app does not have. Check the group, kind, namespace and name", model.ListRefs(unmatched))
		}
	}
	if op.Sync.SyncOptions.Has("CreateNamespace=true") && in.Destination != "" {
		if in.Namespace, err = namespaceToWrite(ctx, app, loaded.cluster); err != nil {
			return nil, err
		}
	}
	if err := inspect(ctx, loaded.cluster, &in); err != nil {
		return nil, err
	}
	return &syncPlan{planInput: loaded, input: in, steps: plan.Sync(in), namespaceMetadata: app.Spec.Policy().ManagedNamespaceMetadata.DeepCopy()}, nil
}

// inspect asks the cluster about the few objects whose steps depend on what uses them.
// An answer that is refused changes no step, as the executor asks again before it deletes a hook.
func inspect(ctx context.Context, cluster executor.Inspector, in *plan.SyncInput) error {
	for i := range in.Objects {
		o := &in.Objects[i]
		if o.Live == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, executor.ReadTimeout)
		var err error
		switch {
		case plan.IsPVC(o.Ref) && o.Desired == nil && in.Sync.Prune:
			o.UsedBy, err = cluster.UserOf(ctx, o.Ref, false)
		case plan.HoldsData(o.Ref) && !plan.IsNamespace(o.Ref) && o.Desired != nil && o.Desired.Annotations.IsHook():
			o.UsedBy, err = cluster.UserOf(ctx, o.Ref, true)
		case plan.IsStatefulSet(o.Ref) && o.Desired != nil && slices.Contains(in.Recreate, o.Ref):
			var set executor.LiveStatefulSet
			set, err = cluster.StatefulSet(ctx, o.Desired)
			o.SelectorChanged = set.SelectorChanged
		case plan.IsStatefulSet(o.Ref) && o.Desired != nil && in.KeepData:
			var set executor.LiveStatefulSet
			set, err = cluster.StatefulSet(ctx, o.Desired)
			o.ShedsPVCs = set.ShedsPVCs
		}
		if cancel(); executor.IsTransient(err) {
			return err
		}
	}
	return nil
}

// namespaceToWrite returns the destination namespace, unless that exists and has no metadata to manage.
func namespaceToWrite(ctx context.Context, app *api.Application, cluster executor.Reader) (*plan.Object, error) {
	m := diff.Namespace(app)
	live, err := readLive(ctx, cluster, m.Ref)
	// Metadata that the spec has dropped is taken off.
	managed := app.Spec.Policy().ManagedNamespaceMetadata != nil || operation.SyncedNamespaceMetadata(app) != nil
	switch {
	case executor.IsTransient(err):
		return nil, err
	case !managed && (live != nil || err != nil):
		// Credentials that may not read a Namespace cannot create one either.
		return nil, nil
	}
	o := &plan.Object{Ref: m.Ref, Version: m.Version, Desired: m}
	if live != nil {
		o.Live = executor.LiveOf(live, "")
	}
	return o, nil
}
