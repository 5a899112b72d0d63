package operation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// annotationStamp names the operation, the attempt and the phase that created a hook.
const annotationStamp = "headway/operation"

// tidyWithin bounds the release and deletion of hooks. The next operation sees to what is left.
const tidyWithin = 30 * time.Second

type hookResult int

const (
	hookRunning hookResult = iota
	hookSucceeded
	hookFailed
)

func resultOfHook(live *kube.Entry) hookResult {
	switch status := live.Health.Status; {
	case live.Health.Gates && live.Health.Unobserved:
		return hookRunning
	case !live.Health.Gates, status == "", status == api.Healthy:
		return hookSucceeded
	case status == api.Degraded, status == api.HealthUnknown:
		return hookFailed
	default:
		return hookRunning
	}
}

func (a *attempt) stampFor(step *plan.Step) string { return a.stamp + string(step.Phase) }

// mayHaveStarted reports whether an earlier process recorded that it was about to create the hook.
func (a *attempt) mayHaveStarted(step *plan.Step) bool {
	return step.Runs() && step.Hook <= a.resumed.Hooks.Intended
}

// clearHook finds the hook that an earlier process created for this attempt. Or else it removes
// that of an earlier run, once that has ended.
func (a *attempt) clearHook(ctx context.Context, i int) error {
	step := &a.plan[i]
	old, err := a.mustRead(ctx, i)
	switch {
	case err != nil:
		return err
	case old != nil && old.Annotations[annotationStamp] == a.stampFor(step):
		a.adopted[i] = old
		return nil
	case a.mayHaveStarted(step) && a.wasCreated(ctx, step):
		return outcomeUnknown(step)
	case old == nil, step.Write != plan.Recreate && !old.Deleting:
		return nil
	}
	if !old.Deleting {
		err := a.persist(ctx, i, "Waiting to find out what uses "+step.Ref.Short(), func(ctx context.Context) (err error) {
			a.inUse[i], err = a.spareHook(ctx, i, true)
			return err
		})
		if err != nil || a.inUse[i] {
			return err
		}
	}
	if step.Runs() && !old.Deleting && resultOfHook(old) == hookRunning {
		if err := a.await(ctx, a.oldHookWait(i, old)); err != nil {
			return err
		}
	}
	if err := a.delete(ctx, i, old, a.policyFor(old)); err != nil {
		return err
	}
	return a.await(ctx, a.goneWait(i, old))
}

// spareHook reports whether a hook must stay whatever its delete policy, and notes why on its step.
// It fails only when the cluster does not answer.
func (a *attempt) spareHook(ctx context.Context, i int, withEnded bool) (bool, error) {
	step, note := &a.plan[i], ""
	switch other := a.env.Declared(step.Ref); {
	case a.env.Loss(step.Ref) != "":
		note = "It is not deleted, as Headway needs it."
	case other != "" && !runsAsHook(step):
		note = "It is not deleted, as app " + other + " declares or uses it."
	case plan.HoldsData(step.Ref):
		user, err := a.userOf(ctx, step.Ref, withEnded)
		switch {
		case passing(err):
			return false, err
		case err != nil:
			note = sentence("It is not deleted, as it may be in use: " + err.Error())
		case !user.IsZero():
			note = plan.InUse(user)
		}
	}
	if note != "" {
		a.editStep(i, func(shown *model.Step) { shown.Note = note })
	}
	return note != "", nil
}

// runsAsHook is true of a Job or a Pod, which would not run if it were spared.
func runsAsHook(step *plan.Step) bool { return step.Ref.Is("batch", "Job") || step.Ref.Is("", "Pod") }

// userOf also counts the objects that the plan is about to apply.
func (a *attempt) userOf(ctx context.Context, ref model.Ref, withEnded bool) (user model.Ref, err error) {
	mount := fmt.Appendf(nil, `"claimName":%q`, ref.Name)
	for i := range a.plan {
		step := &a.plan[i]
		if step.Desired == nil || isHook(step) || step.Removes() {
			continue
		}
		if (plan.IsNamespace(ref) && step.Ref.Namespace == ref.Name) ||
			(plan.IsPVC(ref) && step.Ref.Namespace == ref.Namespace && bytes.Contains(step.Desired.JSON, mount)) {
			return step.Ref, nil
		}
	}
	err = a.call(ctx, readTimeout, func(ctx context.Context) error {
		user, err = a.world.userOf(ctx, ref, withEnded)
		return err
	})
	return user, err
}

// wasCreated judges a hook that was about to be created when the process died, and is not there. Its finalizer
// would have kept it, so it never came to be, unless the record or its events show that someone has removed it.
func (a *attempt) wasCreated(ctx context.Context, step *plan.Step) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	hooks := a.resumed.Hooks
	return step.Hook <= hooks.Created || !a.world.lastEvent(ctx, step.Ref).Before(hooks.IntendedAt.Truncate(time.Second))
}

// oldHookWait is over when the hook has ended, is gone, is suspended, or turns out never to have started.
func (a *attempt) oldHookWait(i int, old *kube.Entry) *wait {
	w := a.objectWait(i, old, "Waiting for the earlier run of the hook "+old.Ref.Short()+" to finish")
	w.cause = &model.Cause{Code: codeOldHook, Chain: []model.Link{{Ref: old.Ref}}, Summary: "it is still running"}
	w.remedies = []model.Remedy{{Action: model.RemedyDeleteResource, Ref: old.Ref, Text: "Kill the running hook"}}
	w.probe = func(ctx context.Context) (bool, error) {
		live, err := a.read(ctx, old.Ref)
		if err != nil || live == nil || live.UID != old.UID || live.Deleting || resultOfHook(live) != hookRunning {
			return true, err
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		return a.world.idle(ctx, old.Ref), nil
	}
	return w
}

// intendHooks records that the batch's hooks are about to be created.
func (a *attempt) intendHooks(ctx context.Context, batch []int) error {
	hooks := a.filter(batch, func(step *plan.Step) bool { return isHook(step) && step.Runs() && !a.mayHaveStarted(step) })
	if len(hooks) == 0 {
		return nil
	}
	for _, i := range hooks {
		a.startStep(i)
	}
	return a.checkpoint(ctx, func(p *progress) {
		p.Attempt.Hooks.Intended, p.Attempt.Hooks.IntendedAt = a.plan[hooks[len(hooks)-1]].Hook, time.Now()
	})
}

// confirmHooks records that they have been.
func (a *attempt) confirmHooks(ctx context.Context, batch []int) error {
	hooks := a.filter(batch, func(step *plan.Step) bool { return isHook(step) && step.Runs() && step.Hook > a.resumed.Hooks.Created })
	if len(hooks) == 0 {
		return nil
	}
	return a.checkpoint(ctx, func(p *progress) { p.Attempt.Hooks.Created = a.plan[hooks[len(hooks)-1]].Hook })
}

func (a *attempt) startHook(ctx context.Context, i int) (*wait, error) {
	step := &a.plan[i]
	if live := a.adopted[i]; live != nil {
		return a.adopt(i, live, "adopted after a restart"), nil
	}
	result, err := a.write(ctx, i, a.stampFor(step))
	if err == nil {
		return a.healthWait(i, result), nil
	}
	if unanswered(err) || kube.ReasonOf(err) == kube.Exists {
		// It may be only the reply that was lost, and a retry would then run the hook again.
		live, readErr := a.mustRead(ctx, i)
		if live != nil && live.Annotations[annotationStamp] == a.stampFor(step) {
			return a.adopt(i, live, "created"), nil
		}
		err = cmp.Or(readErr, err)
	}
	return nil, err
}

func (a *attempt) adopt(i int, live *kube.Entry, message string) *wait {
	a.startStep(i)
	a.editStep(i, func(shown *model.Step) { shown.UID, shown.Message = string(live.UID), message })
	return a.healthWait(i, &kube.Result{Live: live, Action: kube.Unchanged})
}

func (a *attempt) judgeHook(ctx context.Context, i int, w *wait, live *kube.Entry) (bool, error) {
	step := &a.plan[i]
	switch result := resultOfHook(live); {
	case result == hookSucceeded:
		a.editStep(i, func(shown *model.Step) { shown.Message = live.Health.Message })
		a.keepLog(ctx, i)
		return true, nil
	case result == hookFailed:
		return false, a.unhealthy(i, live, "The "+string(step.Phase)+" hook "+step.Ref.Short()+" failed")
	case live.Deleting:
		return false, vanished(step)
	case !step.Runs():
		// A claim that is a hook may wait for the pod of a later one.
		return a.judge(ctx, i, w, live)
	default:
		a.pauseIfSuspended(w, live)
		return false, nil
	}
}

func (a *attempt) keepLog(ctx context.Context, i int) {
	ctx, cancel := context.WithTimeout(ctx, explainFailureWithin)
	defer cancel()
	evidence := a.world.hookLog(ctx, a.plan[i].Ref)
	a.editStep(i, func(step *model.Step) { step.Evidence = evidence })
}

// begun also holds for a step that is known only from the status, which has no times.
func begun(step model.Step) bool {
	return !step.StartedAt.IsZero() || (step.State != model.StepPending && step.State != model.StepSkipped)
}

// startedHooks lists the hooks that this attempt may have created.
func (a *attempt) startedHooks() []int {
	shown := a.steps()
	return slices.DeleteFunc(a.filter(a.allSteps(), isHook), func(i int) bool { return !begun(shown[i]) && !a.mayHaveStarted(&a.plan[i]) })
}

// endHooks carries out the delete policies, which follow the result of the whole attempt.
// A hook that still runs is left, and so is all that it may depend on.
func (a *attempt) endHooks(ctx context.Context, succeeded bool) {
	shown, hooks := a.steps(), a.startedHooks()
	running := slices.ContainsFunc(hooks, func(i int) bool { return active(shown[i].State) && shown[i].UID != "" })
	a.tidyHooks(ctx, hooks, func(step *plan.Step, result hookResult) bool {
		policy := step.Annotations().DeletePolicy()
		if succeeded {
			return policy.OnSuccess
		}
		return policy.OnFailure && (result == hookFailed || (result == hookSucceeded && !running))
	})
}

// tidyHooks releases hooks whose results have been saved, and deletes those that are to go.
func (a *attempt) tidyHooks(ctx context.Context, hooks []int, goes func(*plan.Step, hookResult) bool) {
	bounded, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	err := a.parallel(bounded, hooks, func(ctx context.Context, i int) error {
		step := &a.plan[i]
		return a.persist(ctx, noStep, "Waiting to tidy up the hook "+step.Ref.Short(), func(ctx context.Context) error {
			live, err := a.read(ctx, step.Ref)
			switch {
			case err != nil || live == nil || !a.created(live):
			case goes(step, resultOfHook(live)) && !plan.IsCRD(step.Ref):
				var spared bool
				if spared, err = a.spareHook(ctx, i, false); spared {
					err = a.release(ctx, live)
				} else if err == nil {
					err = a.delete(ctx, noStep, live, a.policyFor(live))
				}
			default:
				err = a.release(ctx, live)
			}
			if err != nil && !passing(err) {
				a.editStep(i, func(shown *model.Step) { shown.Note = sentence("It could not be tidied up: " + err.Error()) })
				return nil
			}
			return err
		})
	})
	if err != nil && ctx.Err() == nil {
		a.env.Log.Warn("could not tidy up hooks", "error", err)
	}
}

// created reports whether some attempt of this operation created the hook.
func (r *run) created(live *kube.Entry) bool {
	return strings.HasPrefix(live.Annotations[annotationStamp], look(r.journal, func() string { return r.progress.Series })+"/")
}

func (a *attempt) release(ctx context.Context, live *kube.Entry) error {
	if !slices.Contains(live.Finalizers, api.FinalizerHook) {
		return nil
	}
	return a.change(ctx, func(ctx context.Context) error { return a.world.release(ctx, live.Ref, live.UID, api.FinalizerHook) })
}

// releaseStale frees hooks that an earlier operation could not reach, whose finalizer would block their Namespace for ever.
func (a *attempt) releaseStale(ctx context.Context, objects []plan.Object) {
	for _, o := range objects {
		if o.Live == nil || !o.Live.Owned || !slices.Contains(o.Live.Finalizers, api.FinalizerHook) {
			continue
		}
		if live := a.world.peek(o.Ref); live != nil && !strings.HasPrefix(live.Annotations[annotationStamp], a.stamp) {
			if err := a.release(ctx, live); err != nil && ctx.Err() == nil {
				a.env.Log.Warn("could not release an old hook", "hook", o.Ref.String(), "error", err)
			}
		}
	}
}

// releaseHooks frees the hooks that an earlier process or request left, and lets them run on.
func (r *run) releaseHooks(ctx context.Context, limit time.Duration) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := r.abandonHooks(bounded, false); err != nil && ctx.Err() == nil {
		r.env.Log.Warn("could not release hooks", "error", err)
	}
}

// abandonHooks releases the hooks of an operation that was stopped. It needs no plan, as there may be none yet.
func (r *run) abandonHooks(ctx context.Context, kill bool) error {
	hooks := slices.DeleteFunc(slices.Concat(r.recorded, r.steps()), func(step model.Step) bool { return step.Action != model.ActionHook || !begun(step) })
	if len(hooks) == 0 || look(r.journal, func() bool { return r.op.DryRun }) {
		return nil
	}
	w, err := r.backend.connect(ctx)
	if err != nil {
		return err
	}
	a := r.in(w)
	var errs []error
	// The last hooks are the ones that still run.
	for _, hook := range slices.Backward(hooks) {
		live, err := a.read(ctx, hook.Ref)
		switch {
		case err != nil || live == nil || !r.created(live):
		case kill && resultOfHook(live) == hookRunning && slices.Contains(live.Finalizers, api.FinalizerHook):
			err = a.delete(ctx, noStep, live, metav1.DeletePropagationBackground)
		default:
			err = a.release(ctx, live)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
