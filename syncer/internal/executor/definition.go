package executor

import (
	"context"
	"errors"
	"slices"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// onceServed repeats a request for as long as the app's own CRD is on its way to serving the step's kind. That has no
// limit of its own: an API server establishes CRDs one at a time, and its discovery follows later still.
// The steps from index pending on have yet to run, so a CRD among them is not waited for.
func (r *run) onceServed(ctx context.Context, i, pending int, request func(context.Context) error) error {
	step, err := &r.Plan[i], request(ctx)
	isDefinition := func(other plan.Step) bool { return other.Ref == step.Definition }
	if obstacleOf(err) != plan.NoKind || step.Definition.IsZero() || slices.ContainsFunc(r.Plan[pending:], isDefinition) {
		return err
	}
	c := &condition{Wait: Wait{Wait: model.Wait{Ref: step.Ref, Reason: "Waiting for the cluster to serve the kind " + step.Ref.Kind}}}
	c.Cause = &model.Cause{Code: codeKindNotServed, Chain: []model.Link{{Ref: step.Definition}}, Summary: "the API server does not serve its kind yet"}
	c.probe = func(ctx context.Context) (bool, error) {
		var live *LiveDefinition
		readErr := r.api.call(ctx, ReadTimeout, func(ctx context.Context) (err error) {
			live, err = r.Cluster.Definition(ctx, step.Definition)
			return err
		})
		switch {
		case readErr != nil:
			return false, readErr
		case live == nil:
			return true, nil
		case live.Refusal != "":
			err = neverServed(step, "is not established: "+live.Refusal)
		case !slices.Contains(live.Versions, step.Desired.Version):
			err = neverServed(step, "does not serve version "+step.Desired.Version)
		default:
			err = request(ctx)
		}
		return obstacleOf(err) != plan.NoKind, nil
	}
	if stopped := r.Waiter.await(ctx, c); stopped != nil {
		return stopped
	}
	return err
}

// errNeverServed is behind a rejection that no waiting will lift.
var errNeverServed = errors.New("the CRD will not serve the kind")

func neverServed(step *plan.Step, why string) error {
	return &kube.Rejection{Ref: step.Ref, Reason: kube.Invalid, Message: step.Definition.Short() + " " + why, Err: errNeverServed}
}
