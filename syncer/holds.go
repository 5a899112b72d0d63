package syncer

import (
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

func (a *app) connectForOperation(context.Context) (*kube.View, kube.Access, error) {
	p, err := a.connect(a.object())
	if err != nil {
		return nil, kube.Access{}, err
	}
	return p.view, p.access, nil
}

// holdOperation returns what keeps an operation's next wave from starting, if anything does.
func (a *app) holdOperation(state *api.OperationState) *model.Wait {
	obj := a.object()
	if operation.IsDeletion(&state.Operation) {
		return a.awaitDependents(state)
	}
	if state.Operation.Sync != nil && state.Operation.Sync.DryRun {
		return nil
	}
	if wait := a.window(obj, state.StartedAt.Time, !state.Operation.InitiatedBy.Automated); wait != nil {
		return wait
	}
	approved, _ := time.Parse(time.RFC3339, obj.Annotations[api.AnnotationDeletionApproved])
	if ref := a.revivesArgo(state.Operation.Sync); !ref.IsZero() && approved.Before(state.StartedAt.Truncate(time.Second)) {
		return &model.Wait{Ref: ref, Reason: "Waiting for a person to confirm", Since: state.StartedAt.Time, Cause: &model.Cause{
			Code: "RevivesArgo", Chain: []model.Link{{Ref: ref}}, Summary: "this sync would start Argo CD's controller again",
			Remedies: []model.Remedy{
				{Text: "Remove the controller from git, or set its replicas to 0 there."},
				{Action: model.RemedyTerminate, Text: "Terminate"},
				{Action: model.RemedyConfirm, Text: "Start Argo CD anyway"},
			},
		}}
	}
	return a.awaitDependencies(state)
}

// window returns the sync window that blocks now. A project that cannot be read is reported by the comparison.
func (a *app) window(obj *api.Application, startedAt time.Time, manual bool) *model.Wait {
	_, rules, err := a.engine.rules(obj)
	if err != nil {
		return nil
	}
	return rules.Window(time.Now(), startedAt, manual)
}

// revivesArgo returns a stopped controller of Argo CD that this sync would give replicas.
func (a *app) revivesArgo(sync *api.SyncOperation) model.Ref {
	found := a.assessment.Load()
	if found == nil || sync == nil || !a.engine.isControlCluster(found.cluster.Server) {
		return model.Ref{}
	}
	for _, item := range found.items() {
		if item.Status != api.Synced && item.Desired != nil && a.engine.gate.StartsArgo(item.Desired) && selects(sync, item.Ref) {
			return item.Ref
		}
	}
	return model.Ref{}
}

func selects(sync *api.SyncOperation, ref model.Ref) bool {
	return len(sync.Resources) == 0 || slices.ContainsFunc(sync.Resources, func(r api.SyncResource) bool { return r.Kind == ref.Kind && r.Name == ref.Name })
}
