package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// maxDiffs bounds the reads and dry runs of one preview.
const maxDiffs = 200

// dryRun is a sync that has been planned and checked, with no means to write.
type dryRun struct {
	*syncPlan
	// app is the one version of the Application that it went by.
	app   *api.Application
	state *api.OperationState
	// rejected is nil if the plan passes preflight.
	rejected *rejection
}

func dryRunSync(ctx context.Context, env Env, op api.Operation) (*dryRun, error) {
	app := env.App()
	env.App = func() *api.Application { return app }
	if err := operation.Validate(app, &op); err != nil {
		return nil, model.Errorf(model.Invalid, "%w", err)
	}
	s := newSyncRun(env, Link{}, envBackend{env: env, options: op.Sync.SyncOptions, dryRun: true}, operation.Begin(app, op, time.Now(), operation.NewID()))
	p, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	s.announce(p)
	run := &dryRun{syncPlan: p, app: app, state: s.journal.state()}
	if !p.observed {
		run.rejected, err = s.preflight(ctx, p, true)
	}
	return run, err
}

// Check returns nil if the sync would pass its preflight. It changes and reports nothing.
func Check(ctx context.Context, env Env, op api.Operation) error {
	run, err := dryRunSync(ctx, env, op)
	if err == nil && run.rejected != nil {
		return run.rejected.Failure
	}
	return err
}

// Confirm plans a sync again, and fails with ErrPlanChanged unless its preview would have this digest.
// The function that it returns binds an operation to that plan.
func Confirm(ctx context.Context, env Env, op api.Operation, digest string) (bind func(*api.Operation), err error) {
	run, err := dryRunSync(ctx, env, op)
	if err != nil {
		return nil, err
	}
	if run.previewDigest(run.app) != digest {
		return nil, ErrPlanChanged
	}
	return func(op *api.Operation) { operation.Bind(op, run.state.SyncResult, run.confirmed(run.app)) }, nil
}

// Checked is a sync that has been planned, and put to the API server.
type Checked struct {
	// Steps that are rejected have a Cause.
	Steps []model.Step
	// Rejection is nil if it would pass its preflight. Unchecked means that there was none, as Headway only observes.
	Rejection *model.Cause
	Unchecked bool
}

// CheckSync is PreviewSync without the diffs and the digest.
func CheckSync(ctx context.Context, env Env, op api.Operation) (Checked, error) {
	run, err := dryRunSync(ctx, env, op)
	if err != nil {
		return Checked{}, err
	}
	checked := Checked{Steps: env.hide().Preview(&model.Preview{Steps: pendingSteps(run.executor)}).Steps, Unchecked: run.observed}
	if run.rejected != nil {
		checked.Rejection = env.hide().Cause(cmp.Or(run.rejected.Cause, &model.Cause{Code: codeRejected, Summary: run.rejected.Message}))
		checked.Unchecked = !run.rejected.Refused && run.rejected.Err != nil && executor.IsTransient(run.rejected.Err)
	}
	return checked, nil
}

// PreviewSync returns the steps that Run would take. One that the API server rejects has a Cause.
// Unless allDiffs is set, the number of diffs is limited.
func PreviewSync(ctx context.Context, env Env, op api.Operation, allDiffs bool) (*model.Preview, error) {
	preview, err := previewSync(ctx, env, op, allDiffs)
	return env.hide().Preview(preview), err
}

func previewSync(ctx context.Context, env Env, op api.Operation, allDiffs bool) (*model.Preview, error) {
	run, err := dryRunSync(ctx, env, op)
	if err != nil {
		return nil, err
	}
	preview := &model.Preview{
		Kind: operation.KindOf(&op), Revisions: run.revisions, Steps: pendingSteps(run.executor),
		Digest: run.previewDigest(run.app), Warnings: slices.Concat(uncertaintyWarnings(run.owners, run.steps), run.takeovers()),
		LastOperation: operation.LastID(run.app),
	}
	if run.observed {
		preview.Warnings = append(preview.Warnings, "The API server has not checked this plan, as Headway sends no dry run while it only observes.")
	}
	if run.rejected != nil {
		preview.Warnings = append(preview.Warnings, run.rejected.text("The sync would fail, and change nothing."))
	}
	changes := slices.DeleteFunc(slices.Clone(run.steps), func(step plan.Step) bool {
		return step.IsHook() || step.Action == model.ActionKeep || step.Action == model.ActionUnchanged
	})
	if len(changes) > maxDiffs && !allDiffs {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("Only the first %d of %d changes are shown as a diff.", maxDiffs, len(changes)))
		changes = changes[:maxDiffs]
	}
	diffs := make([]model.Diff, len(changes))
	err = forEach(ctx, env, len(changes), func(ctx context.Context, i int) error {
		ctx, cancel := context.WithTimeout(ctx, executor.WriteTimeout)
		defer cancel()
		diffs[i] = run.diff(ctx, changes[i].Ref)
		return nil
	})
	preview.Diffs = slices.DeleteFunc(diffs, func(d model.Diff) bool { return d.Ref.IsZero() })
	return preview, err
}

// takeovers name the apps whose objects the sync would write over.
func (p *syncPlan) takeovers() (warnings []string) {
	byOwner := map[string][]model.Ref{}
	for _, step := range p.steps {
		if owner := p.items[step.Desired].SharedWith; owner != "" {
			byOwner[owner] = append(byOwner[owner], step.Ref)
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		warnings = append(warnings, fmt.Sprintf("This takes over what belongs to the app %s: %s.", owner, model.ListRefs(byOwner[owner])))
	}
	return warnings
}

func pendingSteps(e *executor.Executor) []model.Step {
	steps := e.Steps()
	for i := range steps {
		step := &steps[i]
		step.State, step.Message, step.StartedAt, step.FinishedAt = model.StepPending, "", time.Time{}, time.Time{}
	}
	return steps
}

// uncertaintyWarnings tell a preview's reader what the removals would wait for.
func uncertaintyWarnings(owners executor.Owners, p plan.Plan) []string {
	if refs := p.Removals(); owners != nil && len(refs) > 0 {
		if uncertainty := owners.Uncertainty(refs, false); uncertainty != nil {
			return []string{"Nothing is deleted until this is known, or a person confirms: " + uncertainty.String() + "."}
		}
	}
	return nil
}

// PreviewDelete returns the steps that the deletion of the app, or of one of its objects, would take.
func PreviewDelete(ctx context.Context, env Env, req model.DeleteRequest) (*model.Preview, error) {
	preview, err := previewDelete(ctx, env, req)
	return env.hide().Preview(preview), err
}

func previewDelete(ctx context.Context, env Env, req model.DeleteRequest) (*model.Preview, error) {
	app, d := env.App(), newRequestedDeletion(env, Link{}, envBackend{env: env, dryRun: true}, req)
	preview := &model.Preview{Kind: d.request.Kind()}
	var e *executor.Executor
	switch {
	case !req.Resource.IsZero():
		var err error
		if e, err = d.planObject(ctx, req.Resource); err != nil {
			return nil, err
		}
		preview.Digest = objectDigest(app, &e.Plan[0])
	case req.KeepResources:
		return fromStatus(preview, app, d.existing(), model.ActionKeep), nil
	default:
		bounded, cancel := context.WithTimeout(ctx, executor.UnreachableAfter)
		defer cancel()
		in, p, err := d.plan(bounded)
		if err != nil {
			outlook := "The deletion will wait for that. This list is from the app's status."
			if req.Force {
				outlook = "A force delete leaves all of them behind."
			}
			preview.Warnings = []string{model.Sentence("The app's resources cannot be reached: "+err.Error()) + " " + outlook}
			return fromStatus(preview, app, listedIn(app), model.ActionDelete), nil
		}
		if in.partial != nil {
			preview.Warnings = append(preview.Warnings, model.Sentence("This list may not be whole: "+in.partial.Error()))
		}
		if !req.Force {
			preview.Warnings = append(preview.Warnings, uncertaintyWarnings(in.owners, p)...)
		}
		e, preview.Digest = d.newExecutor(executor.Config{Plan: p, Cluster: in.cluster}), deletionDigest(app, p)
	}
	if d.request.RemoveFinalizers {
		if err := e.PreviewFinalizers(ctx); err != nil {
			return nil, err
		}
	}
	preview.Steps, preview.Revisions = pendingSteps(e), read(d.journal, (*record).timeline).Revisions
	return preview, nil
}

// fromStatus completes a preview with objects that the app's status lists.
func fromStatus(preview *model.Preview, app *api.Application, refs []model.Ref, action model.Action) *model.Preview {
	var p plan.Plan
	for _, ref := range refs {
		preview.Steps = append(preview.Steps, model.Step{Phase: api.Delete, Action: action, Ref: ref, State: model.StepPending})
		p = append(p, plan.Step{Object: plan.Object{Ref: ref}, Action: action})
	}
	preview.Digest = deletionDigest(app, p)
	return preview
}
