package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// unchecked marks a step that has had no dry run.
	unchecked plan.Obstacle = -1
	// maxPostponed keeps the record of an operation small. Past it, the rejections stand.
	maxPostponed = 200
	// propagationTimeout is how long the API server gets to notice an earlier step, such as a new role.
	propagationTimeout = 10 * time.Second
)

var obstacles = map[kube.Reason]plan.Obstacle{
	kube.Invalid: plan.Invalid, kube.Immutable: plan.Immutable, kube.MissingNamespace: plan.NoNamespace, kube.MissingKind: plan.NoKind,
	kube.MissingDependency: plan.NoDependency, kube.Terminating: plan.Terminating, kube.Forbidden: plan.Forbidden,
	kube.Quota: plan.Taken, kube.Allocated: plan.Taken, kube.Denied: plan.Denied, kube.WebhookDown: plan.WebhookDown,
}

// obstacleOf is 0 for an error that is no answer of the API server about the object.
func obstacleOf(err error) plan.Obstacle { return obstacles[kube.ReasonOf(err)] }

// PreflightOptions say how much to check.
type PreflightOptions struct {
	// Checked holds the objects whose manifests have just passed a dry run.
	Checked map[model.Ref]bool
	// Thorough, for a person to read, also checks what a real run leaves for later.
	Thorough bool
	// MayPostpone lets a rejected step pass if a later step may make it possible.
	MayPostpone bool
}

// Preflight dry-runs the whole plan, and changes nothing. If it returns steps to postpone, as for
// plan.SyncInput.Postponed, the plan must be made again with them, and that one checked and run.
func (e *Executor) Preflight(ctx context.Context, options PreflightOptions) (postpone map[string]plan.Position, err error) {
	p, after := e.preflight, make([]*plan.Step, len(e.Plan))
	err = p.checkAll(ctx, p.stepsToCheck(options), func(ctx context.Context, i int) error {
		err := p.dryRun(ctx, i)
		if options.MayPostpone && !p.Plan[i].IsHook() && obstacleOf(err) != 0 {
			if after[i] = p.laterCure(ctx, i, err); after[i] != nil {
				return nil
			}
		}
		return p.deferIfCurable(i, 0, err)
	})
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Refused {
		failure.Retry, failure.Cause = false, failure.Cause.WithRemedies(syncAnywayRemedies(e.Plan, failure.Cause.Chain[0].Ref)...)
	}
	postpone = map[string]plan.Position{}
	for i, step := range after {
		if step != nil && len(postpone) < maxPostponed {
			postpone[e.Plan[i].Ref.Key()] = step.Position
		}
	}
	return postpone, err
}

// syncAnywayRemedies offers to put the check off, where an earlier hook could make a difference.
func syncAnywayRemedies(p plan.Plan, failed model.Ref) []model.Remedy {
	at := slices.IndexFunc(p, func(step plan.Step) bool { return step.Ref == failed })
	if at < 0 || !slices.ContainsFunc(p[:at], func(step plan.Step) bool { return step.IsHook() }) {
		return nil
	}
	return []model.Remedy{
		{Text: "If a hook clears the way, sync anyway, or set the annotation " + api.AnnotationPreflight + `: "false" on the object.`},
		model.SyncAnyway,
	}
}

// preflight knows which steps have yet to pass a dry run.
type preflight struct {
	*run
	// deferred holds, for each step, why it has not passed yet. Only that step's goroutine writes to it.
	deferred []plan.Obstacle
}

// stepsToCheck also marks the steps whose check has to wait.
func (p *preflight) stepsToCheck(options PreflightOptions) (steps []int) {
	newNamespace := ""
	for i := range p.Plan {
		switch step := &p.Plan[i]; {
		case !step.Writes(), p.Resume.Progress.Finished(step), step.Action == model.ActionUnchanged && options.Checked[step.Ref]:
		case !options.Thorough && step.Action == model.ActionUpdate && options.Checked[step.Ref]:
		case step.Defer || p.Resume.Progress.Started():
			p.deferred[i] = unchecked
		case !options.Thorough && newNamespace != "" && step.Ref.Namespace == newNamespace:
			// The answer is known, and the real check follows the plan's first change.
			p.deferred[i] = plan.NoNamespace
		default:
			steps = append(steps, i)
			if i == 0 && plan.IsNamespace(step.Ref) && step.Live == nil {
				newNamespace = step.Ref.Name
			}
		}
	}
	return steps
}

// checkAll finds every rejection, so that one commit can fix them all. It returns the first that no retry would fix, else the first.
func (p *preflight) checkAll(ctx context.Context, steps []int, check func(context.Context, int) error) error {
	if len(steps) == 0 {
		return context.Cause(ctx)
	}
	failures := make([]*Failure, len(p.Plan))
	stopped := p.Waiter.IfSlow("Checking the plan with a dry run", func() error {
		return p.parallel(ctx, steps, func(ctx context.Context, i int) error {
			err := check(ctx, i)
			if err == nil || ctx.Err() != nil {
				return nil
			}
			failed := p.failStep(ctx, i, err)
			if failures[i], _ = errors.AsType[*Failure](failed); obstacleOf(err) == 0 {
				return failed // The cluster does not answer, and would not for the others either.
			}
			return nil
		})
	})
	failures = slices.DeleteFunc(failures, func(failure *Failure) bool { return failure == nil })
	if ctx.Err() != nil || len(failures) == 0 {
		return cmp.Or(context.Cause(ctx), stopped)
	}
	first := *failures[max(0, slices.IndexFunc(failures, func(failure *Failure) bool { return failure.Refused }))]
	if len(failures) > 1 {
		first.Message += fmt.Sprintf(" The same check failed for %s.", model.Count(len(failures)-1, "other object"))
	}
	return &first
}

// dryRun passes a step that is forced past an immutable field.
func (p *preflight) dryRun(ctx context.Context, i int) error {
	step := &p.Plan[i]
	verb := map[plan.Write]Verb{plan.Apply: Apply, plan.Replace: Replace, plan.Recreate: Create}[step.Write]
	err := p.api.call(ctx, WriteTimeout, func(ctx context.Context) error { return p.Cluster.DryRun(ctx, step, verb) })
	if obstacleOf(err) == plan.Immutable && step.Force {
		p.noteForced(i)
		return nil
	}
	return err
}

// deferIfCurable only notes a rejection that a step from index from on may cure. It returns any other error.
func (p *preflight) deferIfCurable(i, from int, err error) error {
	step, obstacle := &p.Plan[i], obstacleOf(err)
	if obstacle == 0 {
		return err
	}
	note := "Its kind is not served yet, so it cannot be checked."
	switch cure, curable := p.Plan.Cure(i, from, obstacle, err.Error()); {
	case obstacle == plan.NoKind && slices.ContainsFunc(p.Plan, func(other plan.Step) bool { return other.Ref == step.Definition }):
		note = "It can be checked only once " + step.Definition.Short() + " is established."
	case curable:
		note = "It can be checked only after " + cure.Ref.Short() + ". For now: " + model.Sentence(CauseOf(err).Summary)
	case obstacle == plan.NoKind && step.KindMayCome:
	case obstacle == plan.Terminating && step.Live != nil && step.Write == plan.Recreate:
		note = "The old object is still being deleted."
	default:
		return err
	}
	p.deferred[i] = obstacle
	p.steps.note(i, cmp.Or(p.steps.get(i).Note, note))
	return nil
}

// laterCure returns the step after which a rejected one should be tried, if that does not start before it already.
func (p *preflight) laterCure(ctx context.Context, i int, rejection error) *plan.Step {
	if obstacle := obstacleOf(rejection); kube.ReasonOf(rejection) != kube.Allocated {
		_, curable := p.Plan.Cure(i, 0, obstacle, rejection.Error())
		if later, ok := p.Plan.LaterCure(i, obstacle, rejection.Error()); ok && !curable {
			return later
		}
		return nil
	}
	// Who has a port can be known, so there is no need to guess.
	for j := len(p.Plan) - 1; j >= 0 && !p.Plan.StartsBefore(j, i); j-- {
		other := &p.Plan[j]
		if j == i || !plan.IsService(other.Ref) || other.Live == nil || other.Synced || other.Action == model.ActionKeep {
			continue
		}
		holds := false
		err := p.api.call(ctx, ReadTimeout, func(ctx context.Context) (err error) {
			holds, err = p.Cluster.HoldsAddress(ctx, other.Ref, p.Plan[i].Desired)
			return err
		})
		if err == nil && holds {
			return other
		}
	}
	return nil
}

// checkWave dry-runs what was deferred to this wave, so that a wave is not half applied.
func (p *preflight) checkWave(ctx context.Context, wave plan.Wave) error {
	first := wave.Batches[0][0]
	steps := slices.DeleteFunc(wave.Steps(), func(i int) bool {
		step := &p.Plan[i]
		if p.deferred[i] == 0 || step.Phase == api.SyncFail || (step.IsHook() && p.Resume.Progress.MayHaveCreated(step)) {
			return true
		}
		_, later := p.Plan.Cure(i, first, p.deferred[i], "")
		return later && p.deferred[i] != unchecked
	})
	return p.checkDeferred(ctx, steps, func(ctx context.Context, i int) error {
		return p.retryBriefly(ctx, i, func(ctx context.Context) error {
			return p.deferIfCurable(i, first, p.onceServed(ctx, i, first, func(ctx context.Context) error { return p.dryRun(ctx, i) }))
		})
	})
}

// checkNewNamespaces runs the checks that a missing Namespace had hidden, before anything is put into it.
func (p *preflight) checkNewNamespaces(ctx context.Context) error {
	created := map[string]bool{}
	for _, step := range p.steps.all()[:len(p.Plan)] {
		if plan.IsNamespace(step.Ref) && step.UID != "" {
			created[step.Ref.Name] = true
		}
	}
	steps := slices.DeleteFunc(p.allSteps(), func(i int) bool { return p.deferred[i] != plan.NoNamespace || !created[p.Plan[i].Ref.Namespace] })
	return p.checkDeferred(ctx, steps, func(ctx context.Context, i int) error {
		p.deferred[i] = 0
		p.steps.note(i, p.Plan[i].Note)
		return p.deferIfCurable(i, 0, p.dryRun(ctx, i))
	})
}

func (p *preflight) checkDeferred(ctx context.Context, steps []int, check func(context.Context, int) error) error {
	err := p.checkAll(ctx, steps, check)
	if failure, ok := errors.AsType[*Failure](err); ok && ctx.Err() == nil {
		failure.Message = failure.Cause.Advise(failure.Message)
	}
	return err
}

// retryBriefly repeats a request whose obstacle an earlier step should have removed.
func (p *preflight) retryBriefly(ctx context.Context, i int, request func(context.Context) error) error {
	giveUp, delay := time.Now().Add(propagationTimeout), backoff.Policy{First: pollBackoff.First / 4, Limit: time.Second}.Delays()
	for {
		err := request(ctx)
		obstacle := obstacleOf(err)
		if obstacle == 0 || obstacle == plan.Immutable || errors.Is(err, errNeverServed) || p.deferred[i] == 0 || time.Now().After(giveUp) {
			return err
		}
		if _, curable := p.Plan.Cure(i, 0, obstacle, err.Error()); !curable {
			return err
		}
		wait := Wait{Wait: model.Wait{Ref: p.Plan[i].Ref, Reason: "Waiting for an earlier step to take effect", Cause: CauseOf(err)}}
		if err := p.Waiter.During(wait, func() error { return Sleep(ctx, delay()) }); err != nil {
			return err
		}
	}
}
