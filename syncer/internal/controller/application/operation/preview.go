package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// maxDiffs bounds the reads and dry runs of one preview.
const maxDiffs = 200

// rehearse plans a sync and runs its preflight, with no means to write. A failure of preflight is returned as the ending.
func rehearse(ctx context.Context, env Env, op api.Operation) (*attempt, *scene, *ending, error) {
	if err := valid(env.App(), &op); err != nil {
		return nil, nil, nil, model.Errorf(model.Invalid, "%w", err)
	}
	b := syncBackend(env, &op)
	b.dryRun, env.Previous = true, nil
	r := newSyncRun(env, b, Begin(env.App(), op, time.Now()))
	s, p, err := r.planSync(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	a := r.begin(s.world, p, op.Sync.SyncOptions)
	if s.observed {
		return a, s, nil, nil
	}
	a, err = a.checked(ctx, s, true)
	if end, ok := errors.AsType[*ending](err); ok {
		return a, s, end, nil
	}
	return a, s, nil, err
}

// Check returns nil if the sync would pass its preflight. It changes and publishes nothing.
func Check(ctx context.Context, env Env, op api.Operation) error {
	_, _, end, err := rehearse(ctx, env, op)
	if end != nil {
		return end
	}
	return err
}

// PreviewSync returns the steps that Sync would take. One that the API server rejects has a Cause.
// Unless allDiffs is set, the number of diffs is limited.
func PreviewSync(ctx context.Context, env Env, op api.Operation, allDiffs bool) (*model.Preview, error) {
	env = frozen(env)
	a, s, end, err := rehearse(ctx, env, op)
	if err != nil {
		return nil, err
	}
	preview := a.preview(s.revisions)
	preview.Digest, preview.Warnings = a.syncDigest(s), a.doubtWarnings(s)
	if s.observed {
		preview.Warnings = append(preview.Warnings, "The API server has not checked this plan, as Headway sends no dry run while it only observes.")
	}
	if end != nil {
		preview.Warnings = append(preview.Warnings, strings.Replace(end.message, nothingChanged, " The sync would fail, and change nothing.", 1))
	}
	changes := a.filter(a.allSteps(), func(step *plan.Step) bool {
		return !isHook(step) && step.Action != model.ActionKeep && step.Action != model.ActionUnchanged
	})
	if len(changes) > maxDiffs && !allDiffs {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("Only the first %d of %d changes are shown as a diff.", maxDiffs, len(changes)))
		changes = changes[:maxDiffs]
	}
	diffs := make([]model.Diff, len(a.plan))
	err = a.parallel(ctx, changes, func(ctx context.Context, i int) error {
		return a.call(ctx, writeTimeout, func(ctx context.Context) error {
			diffs[i] = s.diff(ctx, &a.plan[i])
			return nil
		})
	})
	preview.Diffs = slices.DeleteFunc(diffs, func(diff model.Diff) bool { return diff.Ref.IsZero() })
	return preview, err
}

func (a *attempt) preview(revisions []model.Revision) *model.Preview {
	preview := &model.Preview{Kind: a.op.Kind, Revisions: revisions, Steps: a.steps()}
	for i := range preview.Steps {
		shown := &preview.Steps[i]
		shown.State, shown.Message, shown.StartedAt, shown.FinishedAt = model.StepPending, "", time.Time{}, time.Time{}
	}
	return preview
}

// PreviewDelete returns the steps that Delete or DeleteResource would take.
func PreviewDelete(ctx context.Context, env Env, req model.DeleteRequest) (*model.Preview, error) {
	app := env.App()
	c := newChoice(app, req)
	r := newRun(env, realBackend{env: env, dryRun: true}, deletionState(app, c, nil))
	var a *attempt
	var warnings []string
	switch {
	case !req.Resource.IsZero():
		var err error
		if a, err = r.planOne(ctx, req.Resource); err != nil {
			return nil, err
		}
	case c.KeepResources:
		return unplanned(c, app, model.ActionKeep, ""), nil
	default:
		bounded, cancel := context.WithTimeout(ctx, unreachableAfter)
		defer cancel()
		s, p, err := r.planDelete(bounded, c)
		if err != nil {
			outlook := "The deletion will wait for that. This list is from the app's status."
			if c.Force {
				outlook = "A force delete leaves all of them behind."
			}
			return unplanned(c, app, model.ActionDelete, sentence("The app's resources cannot be reached: "+err.Error())+" "+outlook), nil
		}
		if s.partial != nil {
			warnings = append(warnings, sentence("This list may not be whole: "+s.partial.Error()))
		}
		if a = r.begin(s.world, p, nil); !c.Force {
			warnings = append(warnings, a.doubtWarnings(s)...)
		}
	}
	if c.RemoveFinalizers {
		if err := a.foresee(ctx); err != nil {
			return nil, err
		}
	}
	preview := a.preview(r.op.Revisions)
	preview.Warnings, preview.Digest = warnings, deletionDigest(app, a.plan)
	if !req.Resource.IsZero() {
		preview.Digest = objectDigest(app, &a.plan[0])
	}
	return preview, nil
}

// unplanned is a preview made from the status alone.
func unplanned(c choice, app *api.Application, action model.Action, warning string) *model.Preview {
	preview := &model.Preview{Kind: c.kind()}
	var p plan.Plan
	for _, ref := range listedIn(app) {
		preview.Steps = append(preview.Steps, model.Step{Phase: api.Delete, Action: action, Ref: ref, State: model.StepPending})
		p = append(p, plan.Step{Object: plan.Object{Ref: ref}, Action: action})
	}
	preview.Digest = deletionDigest(app, p)
	if warning != "" {
		preview.Warnings = []string{warning}
	}
	return preview
}
