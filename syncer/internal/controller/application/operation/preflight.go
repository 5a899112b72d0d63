package operation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const nothingChanged = " Nothing was changed."

// unchecked marks a step that has had no dry run.
const unchecked plan.Obstacle = -1

func obstacleOf(err error) plan.Obstacle {
	switch kube.ReasonOf(err) {
	case kube.Invalid:
		return plan.Invalid
	case kube.Immutable:
		return plan.Immutable
	case kube.MissingNamespace:
		return plan.NoNamespace
	case kube.MissingKind:
		return plan.NoKind
	case kube.MissingDependency:
		return plan.NoDependency
	case kube.Terminating:
		return plan.Terminating
	case kube.Forbidden:
		return plan.Forbidden
	case kube.Quota, kube.Allocated:
		return plan.Taken
	case kube.Denied:
		return plan.Denied
	case kube.WebhookDown:
		return plan.WebhookDown
	default:
		return 0
	}
}

// maxPostponed keeps the record of an operation small. Past it, the rejections stand.
const maxPostponed = 200

// checked runs preflight. Steps that a later change may make possible are put off until after it,
// and it then returns the attempt with that plan, checked in turn.
func (a *attempt) checked(ctx context.Context, s *scene, thorough bool) (*attempt, error) {
	a.postponed = make([]*plan.Step, len(a.plan))
	err := a.preflight(ctx, s, thorough)
	postponed := map[string]plan.Position{}
	for i, after := range a.postponed {
		if after != nil && len(postponed) < maxPostponed {
			postponed[a.plan[i].Ref.Key()] = after.Position
		}
	}
	if a.postponed = nil; err != nil || len(postponed) == 0 {
		return a, err
	}
	s.input.Postponed = postponed
	a.edit(func() { a.progress.Attempt.Postponed = postponed })
	next := a.begin(s.world, plan.Sync(s.input), a.options)
	next.propagation, next.owners = a.propagation, a.owners
	return next, next.preflight(ctx, s, thorough)
}

// preflight dry-runs the whole plan. A thorough one, for a person to read, also checks what a real run leaves for later.
func (a *attempt) preflight(ctx context.Context, s *scene, thorough bool) error {
	if err := a.permitted(s); err != nil {
		return err
	}
	var steps []int
	newNamespace := ""
	for i := range a.plan {
		switch step := &a.plan[i]; {
		case !step.Writes(), a.over(step), step.Action == model.ActionUnchanged && s.checked[step.Ref]:
		case !thorough && step.Action == model.ActionUpdate && s.checked[step.Ref]:
			// The comparison has just sent this very dry run.
		case step.Defer || a.resumed.Digest != "":
			a.deferred[i] = unchecked
		case !thorough && newNamespace != "" && step.Ref.Namespace == newNamespace:
			// The answer is known, and the real check follows the plan's first change.
			a.deferred[i] = plan.NoNamespace
		default:
			steps = append(steps, i)
			if i == 0 && plan.IsNamespace(step.Ref) && step.Live == nil {
				newNamespace = step.Ref.Name
			}
		}
	}
	end := a.checkAll(ctx, steps, func(ctx context.Context, i int) error { return a.check(ctx, i, 0) })
	if end == nil {
		return context.Cause(ctx)
	}
	if end.outcome = rejected; end.refused {
		end.retry = false
		end.cause = withRemedies(end.cause, anywayRemedies(a.plan, end.cause.Chain[0].Ref)...)
	}
	end.message = withAdvice(end.message+nothingChanged, end.cause)
	return end
}

// permitted refuses what no dry run would: a plan that nobody asked for, objects that the project forbids or another
// app owns, and unreadable time-outs.
func (a *attempt) permitted(s *scene) error {
	if cause := cmp.Or(a.unconfirmed(s), a.prunesAll(s)); cause != nil {
		return &ending{phase: api.Failed, outcome: rejected, cause: cause, message: withAdvice(sentence(cause.Summary)+nothingChanged, cause)}
	}
	if s.invalid != nil {
		cause := &model.Cause{Code: codeRejected, Summary: s.invalid.Error()}
		return &ending{phase: api.Failed, outcome: rejected, cause: cause, message: sentence(cause.Summary) + nothingChanged}
	}
	for i := range a.plan {
		step := &a.plan[i]
		if !step.Writes() {
			continue
		}
		var cause *model.Cause
		_, badTimeout := parseTimeout(step.Annotations()[api.AnnotationTimeout])
		switch {
		case s.forbidden[step.Desired] != nil:
			cause = &model.Cause{Code: codeNotPermitted, Summary: s.forbidden[step.Desired].Error()}
		case s.shared[step.Ref] != "" && a.options.Has("FailOnSharedResource=true"):
			cause = &model.Cause{
				Code: codeShared, Summary: "it belongs to app " + s.shared[step.Ref] + ", and FailOnSharedResource=true is set",
				Remedies: []model.Remedy{{Text: "Remove it from one of the two apps."}},
			}
		case badTimeout != nil:
			cause = &model.Cause{Code: codeRejected, Summary: badTimeout.Error()}
		default:
			continue
		}
		cause.Chain = []model.Link{{Ref: step.Ref}}
		message := fmt.Sprintf("%s cannot be synced: %s", step.Ref, sentence(cause.Summary))
		a.endStep(i, model.StepFailed, message, cause)
		return &ending{phase: api.Failed, outcome: rejected, cause: cause, message: withAdvice(message+nothingChanged, cause)}
	}
	return nil
}

// prunesAll refuses to empty the app, unless that is allowed or a person asked for it at this very revision.
func (a *attempt) prunesAll(s *scene) *model.Cause {
	state, auto := a.current(), a.env.App().Spec.Policy().Automated
	byHand := !state.Operation.InitiatedBy.Automated && (state.RetryCount == 0 || !state.Operation.Retry.Refresh)
	declares := func(o plan.Object) bool { return o.Desired != nil && !o.Desired.Annotations.IsHook() }
	if byHand || (auto != nil && auto.AllowEmpty) || slices.ContainsFunc(s.objects, declares) || len(a.filter(a.allSteps(), (*plan.Step).Removes)) == 0 {
		return nil
	}
	return &model.Cause{
		Code: codeEmpty, Summary: "the source has no manifests, so the sync would prune every object of this app",
		Remedies: []model.Remedy{{Text: "If that is meant, sync by hand with prune, or set allowEmpty."}, syncAgain},
	}
}

// checkAll finds every rejection, so that one commit can mend them all. It returns the first that no retry would mend, else the first.
func (a *attempt) checkAll(ctx context.Context, steps []int, check func(context.Context, int) error) *ending {
	if len(steps) == 0 {
		return nil
	}
	defer a.enter(&wait{step: noStep, reason: "Checking the plan with a dry run", quiet: true})()
	failures := make([]*ending, len(a.plan))
	stopped := a.parallel(ctx, steps, func(ctx context.Context, i int) error {
		err := check(ctx, i)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		failures[i] = asEnding(a.failStep(ctx, i, err))
		if obstacleOf(err) == 0 {
			// The cluster does not answer, and would not for the others either.
			return failures[i]
		}
		return nil
	})
	failures = slices.DeleteFunc(failures, func(end *ending) bool { return end == nil })
	switch {
	case ctx.Err() != nil, len(failures) == 0 && stopped == nil:
		return nil
	case len(failures) == 0:
		return asEnding(stopped)
	}
	first := *failures[max(0, slices.IndexFunc(failures, func(end *ending) bool { return end.refused }))]
	if len(failures) > 1 {
		first.message += fmt.Sprintf(" The same check failed for %s.", count(len(failures)-1, "other object"))
	}
	return &first
}

// check dry-runs a step. A rejection that a step from index from on may cure is only noted.
func (a *attempt) check(ctx context.Context, i, from int) error {
	step := &a.plan[i]
	how := apply
	switch step.Write {
	case plan.Recreate:
		how = create
	case plan.Replace:
		how = replace
	case plan.Apply:
	}
	err := a.call(ctx, writeTimeout, func(ctx context.Context) error { return a.world.check(ctx, step, how) })
	obstacle := obstacleOf(err)
	if obstacle == plan.Immutable && step.Force {
		a.noteForced(i)
		return nil
	}
	if obstacle == 0 {
		return err
	}
	cure, curable := a.plan.Cure(i, from, obstacle, err.Error())
	if a.postponed != nil && !isHook(step) {
		if a.postponed[i] = a.laterCure(ctx, i, err, curable); a.postponed[i] != nil {
			return nil
		}
	}
	note := "Its kind is not served yet, so it cannot be checked."
	switch {
	case curable:
		note = "It can be checked only after " + cure.Ref.Short() + ". For now: " + sentence(causeOf(err).Summary)
	case obstacle == plan.NoKind && step.KindMayCome:
	case obstacle == plan.Terminating && step.Live != nil && step.Write == plan.Recreate:
		note = "The old object is still being deleted."
	default:
		return err
	}
	a.deferred[i] = obstacle
	a.editStep(i, func(shown *model.Step) {
		if shown.Note == "" {
			shown.Note = note
		}
	})
	return nil
}

// laterCure returns the step after which a rejected one should be tried, if that does not start before it already.
func (a *attempt) laterCure(ctx context.Context, i int, rejection error, curable bool) *plan.Step {
	if kube.ReasonOf(rejection) != kube.Allocated {
		if later, ok := a.plan.LaterCure(i, obstacleOf(rejection), rejection.Error()); ok && !curable {
			return later
		}
		return nil
	}
	// Who has a port can be known, so there is no need to guess.
	for j := len(a.plan) - 1; j >= 0 && !a.plan.StartsBefore(j, i); j-- {
		other := &a.plan[j]
		if j == i || !plan.IsService(other.Ref) || other.Live == nil || other.Synced || other.Action == model.ActionKeep {
			continue
		}
		holds := false
		err := a.call(ctx, readTimeout, func(ctx context.Context) (err error) {
			holds, err = a.world.holdsAddress(ctx, other.Ref, a.plan[i].Desired)
			return err
		})
		if err == nil && holds {
			return other
		}
	}
	return nil
}

// recheck dry-runs what preflight left for this wave, so that a wave is not half applied.
func (a *attempt) recheck(ctx context.Context, wave plan.Wave) error {
	first := wave.Batches[0][0]
	steps := slices.DeleteFunc(wave.Steps(), func(i int) bool {
		step := &a.plan[i]
		if a.deferred[i] == 0 || step.Phase == api.SyncFail || (isHook(step) && a.mayHaveStarted(step)) {
			return true
		}
		_, later := a.plan.Cure(i, first, a.deferred[i], "")
		return later && a.deferred[i] != unchecked
	})
	return a.checkAgain(ctx, steps, func(ctx context.Context, i int) error {
		return a.patiently(ctx, i, func(ctx context.Context) error { return a.check(ctx, i, first) })
	})
}

// recheckNamespaced runs the checks that a missing Namespace had hidden, before anything is put into it.
func (a *attempt) recheckNamespaced(ctx context.Context) error {
	shown, created := a.steps(), map[string]bool{}
	for i := range a.plan {
		if plan.IsNamespace(a.plan[i].Ref) && shown[i].UID != "" {
			created[a.plan[i].Ref.Name] = true
		}
	}
	steps := slices.DeleteFunc(a.allSteps(), func(i int) bool { return a.deferred[i] != plan.NoNamespace || !created[a.plan[i].Ref.Namespace] })
	return a.checkAgain(ctx, steps, func(ctx context.Context, i int) error {
		a.deferred[i] = 0
		a.editStep(i, func(shown *model.Step) { shown.Note = a.plan[i].Note })
		return a.check(ctx, i, 0)
	})
}

func (a *attempt) checkAgain(ctx context.Context, steps []int, check func(context.Context, int) error) error {
	if end := a.checkAll(ctx, steps, check); end != nil {
		end.message = withAdvice(end.message, end.cause)
		return end
	}
	return context.Cause(ctx)
}
