package runner

import (
	"encoding/json"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// ErrPlanChanged refuses a request whose digest is not that of the plan as it is now.
var ErrPlanChanged = model.Errorf(model.Conflict, "the plan has changed since it was shown")

// confirmed is what a sync that is bound to this plan must find again.
func (p *syncPlan) confirmed(app *api.Application) operation.Confirmed {
	var prunes []string
	for _, o := range p.objects {
		if p.input.Sync.Prune && o.Desired == nil && !o.Annotations().IsHook() {
			prunes = append(prunes, o.Ref.Key())
		}
	}
	slices.Sort(prunes)
	destination, _ := json.Marshal(app.Spec.Destination) // It was read from JSON.
	return operation.Confirmed{Content: operation.Digest(string(destination), p.digest), Prunes: operation.Digest(prunes...)}
}

// previewDigest stands for all that a person is shown of a sync. The names of hooks are left out, as some hold the time.
func (p *syncPlan) previewDigest(app *api.Application) string {
	spec, _ := json.Marshal(app.Spec) // It was read from JSON.
	parts := append(model.RevisionIDs(p.revisions), string(app.UID), string(spec), p.digest)
	for i, step := range p.executor.Steps()[:len(p.steps)] {
		if !p.steps[i].IsHook() {
			parts = append(parts, string(step.Action)+" "+step.Ref.Key())
		}
	}
	return operation.Digest(parts...)
}

// deletionDigest stands for the app and the objects that would go with it. Hooks are left out, as a force delete
// runs none. So is the whole list once the deletion has begun: it only shrinks from then on.
func deletionDigest(app *api.Application, p plan.Plan) string {
	var keys []string
	for i := range p {
		if step := &p[i]; step.Removes() && !step.Annotations().IsHook() && app.DeletionTimestamp == nil {
			keys = append(keys, step.Ref.Key())
		}
	}
	slices.Sort(keys)
	return operation.Digest(append(keys, string(app.UID))...)
}

func objectDigest(app *api.Application, step *plan.Step) string {
	return operation.Digest(string(app.UID), step.Live.UID)
}
