package operation

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// loopAfter is how long foreground deletion may hold an object whose own children have gone.
const loopAfter = 1500 * time.Millisecond

// prune removes an object that the plan found to be the app's, if the API server still says so.
func (a *attempt) prune(ctx context.Context, i int) (*wait, error) {
	live, err := a.stillRemovable(ctx, i)
	if err != nil || live == nil {
		return nil, err
	}
	// The children are noted first, so that their replacements can be told from them.
	rest := a.goneWait(i, live)
	if err := a.delete(ctx, i, live, a.policyFor(live)); err != nil {
		return nil, err
	}
	a.editStep(i, func(step *model.Step) { step.UID, step.Message = string(live.UID), "deleted" })
	return rest, nil
}

// stillRemovable returns the object, or ends the step if that is gone or must now be spared.
func (a *attempt) stillRemovable(ctx context.Context, i int) (*kube.Entry, error) {
	step := &a.plan[i]
	live, err := a.read(ctx, step.Ref)
	if err != nil {
		return nil, err
	}
	if live == nil || (a.single && string(live.UID) != step.Live.UID) {
		a.endStep(i, model.StepSucceeded, "already gone", nil)
		return nil, nil
	}
	if a.single {
		return live, nil
	}
	now := step.Object
	now.Live, now.DeclaredBy = liveOf(live, a.env.ID), cmp.Or(a.declarers[step.Ref], a.declaredBy(ctx, step.Ref))
	reason := plan.Spared(now, step.Action, a.options)
	if reason == "" && !step.Confirm && plan.NeedsConfirmation(now, step.Action, a.options) {
		reason = "It has come to need confirmation since the operation began."
	}
	if reason == "" && plan.IsNamespace(step.Ref) {
		reason = a.holdsSpared(step.Ref.Name)
	}
	if reason == "" {
		return live, nil
	}
	a.editStep(i, func(shown *model.Step) {
		shown.Action, shown.State, shown.Note = model.ActionKeep, model.StepSkipped, reason
	})
	return nil, nil
}

func (a *attempt) holdsSpared(namespace string) string {
	for _, step := range a.steps() {
		if step.Action == model.ActionKeep && step.Ref.Namespace == namespace {
			return "It holds " + step.Ref.Short() + ", which stays."
		}
	}
	return ""
}

// declaredBy gives the engine a moment to forget an app that this plan has just deleted.
func (a *attempt) declaredBy(ctx context.Context, ref model.Ref) string {
	for giveUp := time.Now().Add(maxPoll); ; {
		other := a.env.Declared(ref)
		if !a.removesApp(other) || time.Now().After(giveUp) || sleep(ctx, firstPoll/4) != nil {
			return other
		}
	}
}

func (a *attempt) removesApp(id string) bool {
	return id != "" && slices.ContainsFunc(a.plan, func(step plan.Step) bool {
		return step.Removes() && plan.IsApplication(step.Ref) && (id == step.Ref.Name || id == step.Ref.Namespace+"_"+step.Ref.Name)
	})
}

// policyFor prefers background deletion where there is no child to wait for: the garbage
// collector takes many seconds over the foreground deletion of a kind that is new to it.
func (a *attempt) policyFor(live *kube.Entry) metav1.DeletionPropagation {
	switch {
	case a.propagation != "":
		return a.propagation
	case len(a.world.descendants(live.UID)) > 0:
		return metav1.DeletePropagationForeground
	default:
		return metav1.DeletePropagationBackground
	}
}

// delete sends the DELETE, and frees the object of Headway's own finalizer.
func (a *attempt) delete(ctx context.Context, i int, live *kube.Entry, policy metav1.DeletionPropagation) error {
	err := a.change(ctx, func(ctx context.Context) error {
		if i != noStep {
			a.startStep(i)
		}
		if live.Deleting && (policy != metav1.DeletePropagationBackground || slices.Contains(live.Finalizers, metav1.FinalizerOrphanDependents)) {
			// Asking again would put back a finalizer that the garbage collector is done with, or take children that are to stay.
			return nil
		}
		return a.slow("Waiting for the API server to delete "+live.Ref.Short(), func() error {
			return a.world.delete(ctx, live.Ref, live.UID, policy)
		})
	})
	if err != nil {
		return err
	}
	return a.release(ctx, live)
}

// goneWait waits for this very object to go. It ends a foreground deletion that would never end.
func (a *attempt) goneWait(i int, old *kube.Entry) *wait {
	w := a.objectWait(i, old, "Waiting for "+old.Ref.Short()+" to be deleted")
	if w.endless = a.plan[i].Action == model.ActionDelete; a.plan[i].Action != model.ActionPrune {
		// The object's time-out is for its work, and not for making way or for its app's deletion.
		w.timeout = nil
	}
	w.explain = func(ctx context.Context) *model.Cause { return a.world.whyStays(ctx, old.Ref) }
	loop := newLoopWatch(a.world.descendants(old.UID))
	w.probe = func(ctx context.Context) (bool, error) {
		live, err := a.read(ctx, old.Ref)
		if err != nil || live == nil || live.UID != old.UID {
			return true, err
		}
		foreground := slices.Contains(live.Finalizers, metav1.FinalizerDeleteDependents)
		if foreground && time.Since(w.since) >= loopAfter && loop.futile(a.world.descendants(old.UID)) {
			a.editStep(i, func(step *model.Step) {
				step.Note = "Foreground deletion did not end although its children went, as happens when they are recreated. It was finished in the background."
			})
			return false, a.delete(ctx, noStep, live, metav1.DeletePropagationBackground)
		}
		return false, a.release(ctx, live)
	}
	return w
}

// loopWatch tells children that take their time from children that keep coming back.
type loopWatch struct {
	original, newcomers map[types.UID]bool
}

func newLoopWatch(children []types.UID) *loopWatch {
	l := &loopWatch{original: map[types.UID]bool{}, newcomers: map[types.UID]bool{}}
	for _, uid := range children {
		l.original[uid] = true
	}
	return l
}

// futile reports whether all the first children have gone, or new ones have appeared more than once.
// Children of a kind that is not watched cannot be seen, so "all gone" has to be enough.
func (l *loopWatch) futile(children []types.UID) bool {
	returned, remains := len(l.newcomers) > 0, false
	again := false
	for _, uid := range children {
		switch {
		case l.original[uid]:
			remains = true
		case !l.newcomers[uid]:
			l.newcomers[uid], again = true, returned
		}
	}
	return !remains || again
}
