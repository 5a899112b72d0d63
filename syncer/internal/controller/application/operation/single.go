package operation

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// DeleteResource deletes one object, which the caller has found to belong to the app. The operation
// is published but never checkpointed, so it may run beside a sync. Its failure is returned too.
func DeleteResource(ctx context.Context, env Env, req model.DeleteRequest) error {
	env.Checkpoint = func(context.Context, api.OperationState) error { return nil }
	c := newChoice(env.App(), req)
	r := newRun(env, realBackend{env: env}, deletionState(env.App(), c, nil))
	r.single, r.op.Resource = true, req.Resource
	if env.Timeout > 0 {
		r.progress.Deadline = time.Now().Add(env.Timeout)
	}
	end, err := r.supervise(ctx, func(_, timed context.Context) *ending { return r.deleteOne(timed, req, c) })
	if err == nil && end.phase != api.Succeeded {
		return end
	}
	return err
}

func (r *run) planOne(ctx context.Context, ref model.Ref) (*attempt, error) {
	w, err := r.backend.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := w.read(ctx, ref)
	if err != nil {
		return nil, err
	}
	if live == nil {
		return nil, model.Errorf(model.NotFound, "%s does not exist", ref)
	}
	return r.begin(w, plan.DeleteOne(withLive(r.env, plan.Object{Ref: ref}, live)), nil), nil
}

func (r *run) deleteOne(ctx context.Context, req model.DeleteRequest, c choice) *ending {
	ref := req.Resource
	a, err := r.planOne(ctx, ref)
	if err == nil && req.Digest != "" && req.Digest != objectDigest(r.env.App(), &a.plan[0]) {
		err = ErrPlanChanged
	}
	if err != nil {
		return asEnding(err)
	}
	switch {
	case c.KeepResources:
		a.propagation = metav1.DeletePropagationOrphan
	case c.Force:
		return a.force(ctx, c)
	case c.Background:
		a.propagation = metav1.DeletePropagationBackground
	}
	if err := a.runWaves(ctx, a.plan.Waves()); err != nil {
		return asEnding(err)
	}
	return &ending{phase: api.Succeeded, message: "Deleted " + ref.String() + "."}
}
