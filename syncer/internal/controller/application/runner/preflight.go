package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// preflight checks the plan, and changes nothing. Steps that a later change may make possible
// are put off until after it, and p is then the plan with that order.
func (s *syncRun) preflight(ctx context.Context, p *syncPlan, thorough bool) (*rejection, error) {
	if refused := s.refusal(p); refused != nil {
		return &rejection{refused}, nil
	}
	options := executor.PreflightOptions{Checked: map[model.Ref]bool{}, Thorough: thorough, MayPostpone: true}
	for _, item := range p.items {
		options.Checked[item.Ref] = item.Checked
	}
	postpone, err := p.executor.Preflight(ctx, options)
	if err == nil && len(postpone) > 0 {
		s.journal.edit(func(r *record) { r.progress.Attempt.Postponed = postpone })
		p.input.Postponed, options.MayPostpone = postpone, false
		p.steps = plan.Sync(p.input)
		s.announce(p)
		_, err = p.executor.Preflight(ctx, options)
	}
	if failure, ok := errors.AsType[*executor.Failure](err); ok && ctx.Err() == nil {
		return &rejection{failure}, nil
	}
	return nil, err
}

// refusal is what no dry run would find: a plan that nobody asked for, objects that the project forbids or another
// app owns, and unreadable time-outs.
func (s *syncRun) refusal(p *syncPlan) *executor.Failure {
	cause := cmp.Or(s.changedSinceConfirmed(p), s.prunesEverything(p))
	if cause == nil && p.invalid != nil {
		cause = &model.Cause{Code: codeRejected, Summary: p.invalid.Error()}
	}
	if cause != nil {
		return &executor.Failure{Message: model.Sentence(cause.Summary), Cause: cause}
	}
	for i := range p.steps {
		step := &p.steps[i]
		_, badTimeout := step.Annotations().Timeout()
		item := p.items[step.Desired]
		switch {
		case !step.Writes():
			continue
		case item.Forbidden != nil:
			cause = &model.Cause{Code: codeNotPermitted, Summary: item.Forbidden.Error()}
		case item.SharedWith != "" && s.op.Sync.SyncOptions.Has("FailOnSharedResource=true"):
			cause = &model.Cause{
				Code: codeShared, Summary: "it belongs to app " + item.SharedWith + ", and FailOnSharedResource=true is set",
				Remedies: []model.Remedy{{Text: "Remove it from one of the two apps."}},
			}
		case step.ShedsPVCs:
			cause = &model.Cause{
				Code: codeRejected, Summary: "it would be scaled down, and its persistentVolumeClaimRetentionPolicy would then delete PVCs, which an automatic rollback never does",
				Remedies: []model.Remedy{{Action: model.RemedyRollback, Text: "Roll back"}},
			}
		case badTimeout != nil:
			cause = &model.Cause{Code: codeRejected, Summary: badTimeout.Error()}
		default:
			continue
		}
		cause.Chain = []model.Link{{Ref: step.Ref}}
		failure := &executor.Failure{Message: fmt.Sprintf("%s cannot be synced: %s", step.Ref, model.Sentence(cause.Summary)), Cause: cause, Err: item.Forbidden}
		p.executor.Reject(i, failure)
		return failure
	}
	return nil
}

// prunesEverything refuses to empty the app, unless that is allowed or a person asked for it at this very revision.
func (s *syncRun) prunesEverything(p *syncPlan) *model.Cause {
	auto := s.env.App().Spec.Policy().Automated
	byHand := !s.op.InitiatedBy.Automated && (s.journal.state().RetryCount == 0 || !s.op.Retry.Refresh)
	declares := func(o plan.Object) bool { return o.Desired != nil && !o.Desired.Annotations.IsHook() }
	if byHand || (auto != nil && auto.AllowEmpty) || slices.ContainsFunc(p.objects, declares) || len(p.steps.Removals()) == 0 {
		return nil
	}
	return &model.Cause{
		Code: codeEmpty, Summary: "the source has no manifests, so the sync would prune every object of this app",
		Remedies: []model.Remedy{{Text: "If that is meant, sync by hand with prune, or set allowEmpty."}, model.SyncAgain},
	}
}

// changedSinceConfirmed refuses a sync that a person confirmed, if what it would do has changed since.
func (s *syncRun) changedSinceConfirmed(p *syncPlan) *model.Cause {
	confirmed, ok := operation.ConfirmedOf(&s.op)
	if !ok {
		return nil
	}
	// Once the sync has begun, what it has pruned is rightly missing.
	now, begun := p.confirmed(s.env.App()), s.journal.state().RetryCount > 0 || s.journal.progress().Attempt.Started()
	if confirmed.Content == now.Content && (begun || confirmed.Prunes == now.Prunes) {
		return nil
	}
	return &model.Cause{
		Code: codePlanChanged, Summary: "the manifests, the destination or the objects to prune have changed since the sync was confirmed",
		Remedies: []model.Remedy{model.SyncAgain},
	}
}
