package runner

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// DeleteResource deletes one object, which the caller has found to belong to the app.
// The operation is reported but never checkpointed, so it may run beside a sync.
func DeleteResource(ctx context.Context, env Env, report func(*model.Operation), req model.DeleteRequest) (*Ending, error) {
	link := Link{
		Busy: func() bool { return false }, Checkpoint: func(context.Context, api.OperationState) error { return nil },
		Report: func(op *model.Operation, _ operation.Waiting) { report(op) },
	}
	d := newRequestedDeletion(env, link, envBackend{env: env}, req)
	d.timeout = func() (time.Duration, error) { return env.Timeout, nil }
	d.journal.edit(func(r *record) { r.op.Resource = req.Resource })
	return d.supervise(ctx, func(_, timed context.Context) *result { return d.deleteObject(timed, req) })
}

// newRequestedDeletion carries out a request that is not in the Application.
func newRequestedDeletion(env Env, link Link, b backend, req model.DeleteRequest) *deletion {
	request := operation.NewDeletion(env.App(), req)
	return &deletion{run: newRun(env, link, b, request.Begin(env.App(), nil, time.Now())), request: request}
}

func (d *deletion) planObject(ctx context.Context, ref model.Ref) (*executor.Executor, error) {
	cluster, err := d.backend.connect()
	if err != nil {
		return nil, err
	}
	live, err := readLive(ctx, cluster, ref)
	if err != nil {
		return nil, err
	}
	if live == nil {
		return nil, model.Errorf(model.NotFound, "%s does not exist", ref)
	}
	config := executor.Config{Plan: plan.DeleteOne(withLive(d.env, plan.Object{Ref: ref}, live)), Cluster: cluster, Removal: executor.DeleteObject}
	if d.request.KeepResources {
		config.Propagation = metav1.DeletePropagationOrphan
	} else if d.request.Background {
		config.Propagation = metav1.DeletePropagationBackground
	}
	return d.newExecutor(config), nil
}

func (d *deletion) deleteObject(ctx context.Context, req model.DeleteRequest) *result {
	e, err := d.planObject(ctx, req.Resource)
	switch {
	case err != nil:
	case req.Digest != "" && req.Digest != objectDigest(d.env.App(), &e.Plan[0]):
		err = ErrPlanChanged
	case d.request.Kind() == model.KindForceDelete:
		if err = e.ForceDelete(ctx, d.forceOptions()); err == nil {
			return forced("Force deleted "+req.Resource.String()+".", e.Steps())
		}
	default:
		if err = e.Run(ctx, e.Plan.Waves()); err == nil {
			return succeeded("Deleted " + req.Resource.String() + ".")
		}
	}
	return resultOf(err)
}
