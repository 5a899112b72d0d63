package executor

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// noStep stands for a request that belongs to no step of the plan.
	noStep = -1
	// foregroundGrace is how long foreground deletion may hold an object whose own children have gone.
	foregroundGrace = 1500 * time.Millisecond
)

// remover prunes and deletes, and spares what must stay.
type remover struct {
	*run
	// owners is nil for a plan that waits for no other app, and once a person has confirmed.
	owners Owners
	// declarers has the apps that declared objects of the present wave when no uncertainty was left.
	declarers map[model.Ref]string
}

// prune removes an object that the plan found to be the app's, if the API server still says so.
func (r *remover) prune(ctx context.Context, i int) (*condition, error) {
	live, err := r.stillRemovable(ctx, i)
	if err != nil || live == nil {
		return nil, err
	}
	// The children are noted first, so that their replacements can be told from them.
	gone := r.goneCondition(i, live)
	if err := r.delete(ctx, i, live, r.policyFor(live)); err != nil {
		return nil, err
	}
	r.steps.record(StepAccepted{Step: i, UID: live.UID, Message: "deleted", Reply: prunedReply})
	return gone, nil
}

// deleteWithRetry is prune for a deletion, which does not fail: a refused DELETE is a wait with a cause.
func (r *remover) deleteWithRetry(ctx context.Context, i int) (gone *condition, err error) {
	err = r.retryUntilSuccess(ctx, i, "Waiting to delete "+r.Plan[i].Ref.Short(), func(ctx context.Context) error {
		gone, err = r.prune(ctx, i)
		return err
	})
	return gone, err
}

// stillRemovable returns the object, or ends the step if that is gone or must now be kept.
func (r *remover) stillRemovable(ctx context.Context, i int) (*kube.Entry, error) {
	step := &r.Plan[i]
	live, err := r.api.read(ctx, step.Ref)
	switch {
	case err != nil:
		return nil, err
	case live == nil, r.Removal == DeleteObject && string(live.UID) != step.Live.UID:
		r.steps.end(i, model.StepSucceeded, "already gone", nil)
		return nil, nil
	case r.Removal == DeleteObject:
		return live, nil
	}
	now := step.Object
	now.Live, now.DeclaredBy = LiveOf(live, r.App), cmp.Or(r.declarers[step.Ref], r.declaredBy(ctx, step.Ref))
	reason := plan.Kept(now, step.Action, r.Options)
	if reason == "" && !step.Confirm && plan.NeedsConfirmation(now, step.Action, r.Options) {
		reason = "It has come to need confirmation since the operation began."
	}
	if reason == "" && plan.IsNamespace(step.Ref) {
		steps := r.steps.all()
		if at := slices.IndexFunc(steps, func(s model.Step) bool { return s.Action == model.ActionKeep && s.Ref.Namespace == step.Ref.Name }); at >= 0 {
			reason = "It holds " + steps[at].Ref.Short() + ", which stays."
		}
	}
	if reason == "" {
		return live, nil
	}
	r.steps.record(StepNoted{Step: i, Action: model.ActionKeep, Note: reason})
	return nil, nil
}

// LiveOf returns what a plan for this app needs to know of an object.
func LiveOf(live *kube.Entry, app string) *plan.Live {
	return &plan.Live{
		UID: string(live.UID), Owned: live.App == app, Child: len(live.Owners) > 0,
		Finalizers: live.Finalizers, Annotations: live.Annotations, Health: live.Health.Health,
	}
}

// declaredBy gives the engine a moment to forget an app that this plan has just deleted.
func (r *remover) declaredBy(ctx context.Context, ref model.Ref) string {
	for giveUp := time.Now().Add(pollBackoff.Limit); ; {
		other := r.Guards.DeclaredBy(ref)
		if !r.removesApp(other) || time.Now().After(giveUp) || Sleep(ctx, pollBackoff.First/4) != nil {
			return other
		}
	}
}

func (r *remover) removesApp(id string) bool {
	return id != "" && slices.ContainsFunc(r.Plan, func(step plan.Step) bool {
		return step.Removes() && plan.IsApplication(step.Ref) && (id == step.Ref.Name || id == step.Ref.Namespace+"_"+step.Ref.Name)
	})
}

// policyFor prefers background deletion where there is no child to wait for: the garbage
// collector takes many seconds over the foreground deletion of a kind that is new to it.
func (r *remover) policyFor(live *kube.Entry) metav1.DeletionPropagation {
	switch {
	case r.Propagation != "":
		return r.Propagation
	case len(r.Cluster.Descendants(live.UID)) > 0:
		return metav1.DeletePropagationForeground
	default:
		return metav1.DeletePropagationBackground
	}
}

// delete sends the DELETE, and frees the object of Headway's own finalizer.
func (r *remover) delete(ctx context.Context, i int, live *kube.Entry, policy metav1.DeletionPropagation) error {
	err := r.api.write(ctx, func(ctx context.Context) error {
		if i != noStep {
			r.steps.start(i)
		}
		return r.Waiter.IfSlow("Waiting for the API server to delete "+live.Ref.Short(), func() error { return r.api.delete(ctx, live, policy) })
	})
	if err != nil {
		return err
	}
	return r.api.releaseHook(ctx, live)
}

func (r *remover) deleteAndWait(ctx context.Context, i int, live *kube.Entry, policy metav1.DeletionPropagation) error {
	if err := r.delete(ctx, i, live, policy); err != nil {
		return err
	}
	return r.await(ctx, i, r.goneCondition(i, live))
}

// goneCondition waits for this very object to go. It ends a foreground deletion that would never end.
func (r *remover) goneCondition(i int, old *kube.Entry) *condition {
	c := r.objectCondition(i, old.UID, "Waiting for "+old.Ref.Short()+" to be deleted")
	if c.limit.endless = r.Plan[i].Action == model.ActionDelete; r.Plan[i].Action != model.ActionPrune {
		// The object's time-out is for its work, and not for its recreation or its app's deletion.
		c.limit.timeout = nil
	}
	c.explain = func(ctx context.Context) *model.Cause { return r.Cluster.WhyNotDeleted(ctx, old.Ref) }
	children := childWatch{original: sets.New(r.Cluster.Descendants(old.UID)...), newcomers: sets.New[types.UID]()}
	c.probe = func(ctx context.Context) (bool, error) {
		live, err := r.api.read(ctx, old.Ref)
		if err != nil || live == nil || live.UID != old.UID {
			return true, err
		}
		foreground := slices.Contains(live.Finalizers, metav1.FinalizerDeleteDependents)
		if foreground && time.Since(c.Since) >= foregroundGrace && children.futile(r.Cluster.Descendants(old.UID)) {
			r.steps.note(i, "Foreground deletion did not end although its children went, as happens when they are recreated. It was finished in the background.")
			return false, r.delete(ctx, noStep, live, metav1.DeletePropagationBackground)
		}
		return false, r.api.releaseHook(ctx, live)
	}
	return c
}

// childWatch tells children that take their time from children that keep coming back.
type childWatch struct{ original, newcomers sets.Set[types.UID] }

// futile reports whether all the first children have gone, or new ones have appeared more than once.
// Children of a kind that is not watched cannot be seen, so "all gone" has to be enough.
func (w childWatch) futile(children []types.UID) bool {
	before := w.newcomers.Len()
	w.newcomers.Insert(slices.DeleteFunc(slices.Clone(children), w.original.Has)...)
	return !w.original.HasAny(children...) || (before > 0 && w.newcomers.Len() > before)
}
