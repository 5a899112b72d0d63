package operation

import (
	"context"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// ErrPlanChanged refuses a request whose digest is not that of the plan as it is now.
var ErrPlanChanged = model.Errorf(model.Conflict, "the plan has changed since it was shown")

// Binding is what a person was shown of a sync.
type Binding struct {
	pinned  *api.SyncResult
	digests string
}

// Confirm plans a sync again, and fails with ErrPlanChanged unless the preview would have this digest.
func Confirm(ctx context.Context, env Env, op api.Operation, digest string) (Binding, error) {
	env = frozen(env)
	a, s, _, err := rehearse(ctx, env, op)
	if err != nil {
		return Binding{}, err
	}
	if a.syncDigest(s) != digest {
		return Binding{}, ErrPlanChanged
	}
	return Binding{a.current().SyncResult, contentDigest(env.App(), s) + " " + extraneousDigest(s)}, nil
}

// Bind has op name the sources and revisions that were shown, and fail if they come to render otherwise.
func (b Binding) Bind(op *api.Operation) {
	op.Sync.Source, op.Sync.Sources, op.Sync.Revision, op.Sync.Revisions = b.pinned.Source, b.pinned.Sources, b.pinned.Revision, b.pinned.Revisions
	op.Retry.Refresh = false
	op.SetInfo(infoConfirmed, b.digests)
}

// frozen gives env one version of the Application, so that a digest is of the spec that was planned.
func frozen(env Env) Env {
	app := env.App()
	env.App = func() *api.Application { return app }
	return env
}

// syncDigest stands for all that a person is shown of a sync. The names of hooks are left out, as some hold the time.
func (a *attempt) syncDigest(s *scene) string {
	app := a.env.App()
	parts := append(model.RevisionIDs(s.revisions), string(app.UID), encode(app.Spec), s.digest)
	for i, shown := range a.steps()[:len(a.plan)] {
		if !isHook(&a.plan[i]) {
			parts = append(parts, string(shown.Action)+" "+shown.Ref.Key())
		}
	}
	return derivedID(parts...)
}

func contentDigest(app *api.Application, s *scene) string {
	return derivedID(encode(app.Spec.Destination), s.digest)
}

// extraneousDigest stands for what the sync may prune.
func extraneousDigest(s *scene) string {
	var keys []string
	for _, o := range s.objects {
		if s.input.Sync.Prune && o.Desired == nil && !o.Annotations().IsHook() {
			keys = append(keys, o.Ref.Key())
		}
	}
	return derivedID(slices.Sorted(slices.Values(keys))...)
}

// unconfirmed says why a sync that a person confirmed must not run, if what it would do has changed since.
func (a *attempt) unconfirmed(s *scene) *model.Cause {
	state := a.current()
	content, extraneous, confirmed := strings.Cut(state.Operation.InfoValue(infoConfirmed), " ")
	// Once the sync has begun, what it has pruned is rightly missing.
	begun := state.RetryCount > 0 || a.resumed.Digest != ""
	if !confirmed || (content == contentDigest(a.env.App(), s) && (begun || extraneous == extraneousDigest(s))) {
		return nil
	}
	return &model.Cause{
		Code: codePlanChanged, Summary: "the manifests, the destination or the objects to prune have changed since the sync was confirmed",
		Remedies: []model.Remedy{syncAgain},
	}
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
	return derivedID(append(slices.Sorted(slices.Values(keys)), string(app.UID))...)
}

func objectDigest(app *api.Application, step *plan.Step) string {
	return derivedID(string(app.UID), step.Live.UID)
}
