package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// HookCleanupTimeout bounds the release and deletion of hooks. The next operation sees to what is left.
const HookCleanupTimeout = 30 * time.Second

// StartedHooks reports whether this run, or the one that it resumes, may have created a hook.
func (e *Executor) StartedHooks() bool { return len(e.hooks.started()) > 0 }

// ApplyHookDeletePolicies follows the result of the whole sync. A hook that still runs is left, and so is all that it may depend on.
func (e *Executor) ApplyHookDeletePolicies(ctx context.Context, succeeded bool) {
	steps, hooks := e.steps.all(), e.hooks.started()
	running := slices.ContainsFunc(hooks, func(i int) bool { return steps[i].Active() && steps[i].UID != "" })
	e.hooks.cleanUp(ctx, hooks, func(step *plan.Step, result hookResult) bool {
		policy := step.Annotations().DeletePolicy()
		if succeeded {
			return policy.OnSuccess
		}
		return policy.OnFailure && (result == hookFailed || (result == hookSucceeded && !running))
	})
}

// DeleteHooks removes the hooks of an app's deletion, but for those that ask to be kept.
func (e *Executor) DeleteHooks(ctx context.Context) {
	e.hooks.cleanUp(ctx, e.filter(e.allSteps(), (*plan.Step).IsHook), func(step *plan.Step, _ hookResult) bool {
		own := step.Annotations()
		return !own.HelmKeeps() && !own.Options().Has("Delete=false") && !plan.IsNamespace(step.Ref)
	})
}

// ReleaseStaleHooks frees hooks that an earlier operation could not reach, whose finalizer would block their Namespace for ever.
func (e *Executor) ReleaseStaleHooks(ctx context.Context, objects []plan.Object) {
	for _, o := range objects {
		if o.Live == nil || !o.Live.Owned || !slices.Contains(o.Live.Finalizers, api.FinalizerHook) {
			continue
		}
		if live := e.Cluster.Cached(o.Ref); live != nil && !strings.HasPrefix(live.Annotations[AnnotationStamp], e.Stamp.prefix()) {
			if err := e.api.releaseHook(ctx, live); err != nil && ctx.Err() == nil {
				e.Log.Warn("could not release an old hook", "hook", o.Ref.String(), "error", err)
			}
		}
	}
}

// AbandonHooks releases the hooks of an operation that was stopped, and with kill deletes those that still run.
// It needs no plan, as there may be none yet.
func AbandonHooks(ctx context.Context, cluster Cluster, stamp Stamp, hooks []model.Ref, kill bool) error {
	c := newClient(cluster)
	var errs []error
	// The last hooks are the ones that still run.
	for _, ref := range slices.Backward(hooks) {
		live, err := c.read(ctx, ref)
		if err == nil && live != nil && stamp.inSeries(live) {
			if kill && resultOfHook(live) == hookRunning && slices.Contains(live.Finalizers, api.FinalizerHook) {
				err = c.write(ctx, func(ctx context.Context) error { return c.delete(ctx, live, metav1.DeletePropagationBackground) })
			}
			if err == nil {
				err = c.releaseHook(ctx, live)
			}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (h *hooks) started() []int {
	steps := h.steps.all()
	return slices.DeleteFunc(h.filter(h.allSteps(), (*plan.Step).IsHook), func(i int) bool {
		return !steps[i].Begun() && !h.Resume.Progress.MayHaveCreated(&h.Plan[i])
	})
}

// cleanUp releases hooks whose results have been recorded, and deletes those that are to go.
func (h *hooks) cleanUp(ctx context.Context, hooks []int, goes func(*plan.Step, hookResult) bool) {
	bounded, cancel := context.WithTimeout(ctx, HookCleanupTimeout)
	defer cancel()
	err := h.parallel(bounded, hooks, func(ctx context.Context, i int) error {
		return h.Waiter.RetryUntilSuccess(ctx, "Waiting to clean up the hook "+h.Plan[i].Ref.Short(), func(ctx context.Context) error {
			err := h.cleanUpOne(ctx, i, goes)
			if err != nil && !IsTransient(err) {
				h.steps.note(i, model.Sentence("It could not be cleaned up: "+err.Error()))
				return nil
			}
			return err
		})
	})
	if err != nil && ctx.Err() == nil {
		h.Log.Warn("could not clean up hooks", "error", err)
	}
}

func (h *hooks) cleanUpOne(ctx context.Context, i int, goes func(*plan.Step, hookResult) bool) error {
	step := &h.Plan[i]
	live, err := h.api.read(ctx, step.Ref)
	if err != nil || live == nil || !h.Stamp.inSeries(live) {
		return err
	}
	if goes(step, resultOfHook(live)) && !plan.IsCRD(step.Ref) {
		keep, err := h.mustKeep(ctx, i, false)
		if err != nil {
			return err
		}
		if !keep {
			return h.remover.delete(ctx, noStep, live, h.remover.policyFor(live))
		}
	}
	return h.api.releaseHook(ctx, live)
}

// mustKeep reports whether a hook must stay whatever its delete policy, and notes why on its step.
// It fails only when the cluster does not answer.
func (h *hooks) mustKeep(ctx context.Context, i int, withEndedPods bool) (bool, error) {
	ref, note := h.Plan[i].Ref, ""
	// A Job or a Pod would not run if it were kept.
	runs := ref.Is("batch", "Job") || ref.Is("", "Pod")
	switch other := h.Guards.DeclaredBy(ref); {
	case h.Guards.Loss(ref) != "":
		note = "It is not deleted, as Headway needs it."
	case other != "" && !runs:
		note = "It is not deleted, as app " + other + " declares or uses it."
	case plan.HoldsData(ref):
		user, err := h.userOf(ctx, ref, withEndedPods)
		switch {
		case IsTransient(err):
			return false, err
		case err != nil:
			note = model.Sentence("It is not deleted, as it may be in use: " + err.Error())
		case !user.IsZero():
			note = plan.InUse(user)
		}
	}
	if note != "" {
		h.steps.note(i, note)
	}
	return note != "", nil
}

// userOf also counts the objects that the plan is about to apply.
func (h *hooks) userOf(ctx context.Context, ref model.Ref, withEndedPods bool) (user model.Ref, err error) {
	mount := fmt.Appendf(nil, `"claimName":%q`, ref.Name)
	for i := range h.Plan {
		step := &h.Plan[i]
		if step.Desired == nil || step.IsHook() || step.Removes() {
			continue
		}
		if (plan.IsNamespace(ref) && step.Ref.Namespace == ref.Name) ||
			(plan.IsPVC(ref) && step.Ref.Namespace == ref.Namespace && bytes.Contains(step.Desired.JSON, mount)) {
			return step.Ref, nil
		}
	}
	err = h.api.call(ctx, ReadTimeout, func(ctx context.Context) error {
		user, err = h.Cluster.UserOf(ctx, ref, withEndedPods)
		return err
	})
	return user, err
}
