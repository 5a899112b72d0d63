package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// unreachableAfter is how long a force delete tries a cluster that does not answer, or a request that is refused.
	unreachableAfter = 8 * time.Second
	// finalizerGrace lets a controller that works clean up before its finalizer is removed.
	finalizerGrace = 2 * time.Second
	// leaveAfter is when a force delete that removes finalizers gives up on what still stays.
	leaveAfter = 30 * time.Second
	// childAppGrace is how long a child app gets to force its own objects, which is longer than it can need.
	childAppGrace = leaveAfter + 2*unreachableAfter
)

var errUnreachable = errors.New("the cluster does not answer")

func (r *run) forceApp(ctx context.Context, c choice) *ending {
	var s *scene
	var p plan.Plan
	bounded, cancel := context.WithTimeout(ctx, unreachableAfter)
	defer cancel()
	err := r.slow("Waiting to find the app's resources", func() (err error) {
		s, p, err = r.planDelete(bounded, c)
		return err
	})
	if err != nil {
		steps := unreachableSteps(r.env.App(), err)
		r.edit(func() { r.attempt().Steps = steps })
		return forced("Force deleted the app without reaching its resources ("+err.Error()+").", steps)
	}
	a := r.begin(s.world, p, r.env.App().Spec.Policy().SyncOptions)
	if err := a.checkpoint(ctx, func(*progress) {}); err != nil {
		return asEnding(err)
	}
	end := a.force(ctx, c)
	if s.partial != nil {
		end.message += " " + sentence("More may be left, as not all could be read: "+s.partial.Error())
	}
	return end
}

// unreachableSteps lists what the status says that the app has.
func unreachableSteps(app *api.Application, why error) []model.Step {
	var steps []model.Step
	for _, ref := range listedIn(app) {
		steps = append(steps, model.Step{Phase: api.Delete, Action: model.ActionDelete, Ref: ref, State: model.StepFailed, Message: leftBehind(why.Error())})
	}
	return steps
}

func leftBehind(why string) string { return sentence("Left behind: " + why) }

// forced sums up a force delete, which succeeds whatever it leaves.
func forced(what string, steps []model.Step) *ending {
	var left []model.Ref
	var finalizers []string
	for _, step := range steps {
		if step.State == model.StepFailed {
			left = append(left, step.Ref)
		}
		finalizers = append(finalizers, step.Finalizers...)
	}
	end := &ending{phase: api.Succeeded, message: what}
	if len(finalizers) > 0 {
		end.message += " Removed " + count(len(finalizers), "finalizer") + "."
	}
	if len(left) > 0 {
		end.message += " " + leftBehind(listed(left))
	}
	return end
}

// forcing is one force delete.
type forcing struct {
	*attempt
	choice
	// heard is when the cluster last answered, in Unix nanoseconds.
	heard atomic.Int64
}

func (a *attempt) force(ctx context.Context, c choice) *ending {
	f := &forcing{attempt: a, choice: c}
	a.remove = f.remove
	err := a.runWaves(ctx, a.plan.Waves())
	if err != nil && !errors.Is(err, errUnreachable) {
		return asEnding(err)
	}
	for i, step := range a.steps() {
		if step.Action == model.ActionDelete && step.State != model.StepSucceeded && err != nil {
			a.endStep(i, model.StepFailed, leftBehind(err.Error()), nil)
		}
	}
	if a.single {
		return forced("Force deleted "+a.plan[0].Ref.String()+".", a.steps())
	}
	return forced(removalSummary("Force deleted the app", a.steps()), a.steps())
}

func (f *forcing) remove(ctx context.Context, i int) (*wait, error) {
	step, start := &f.plan[i], time.Now()
	f.heard.Store(start.UnixNano())
	var sent *kube.Entry
	w := f.objectWait(i, &kube.Entry{}, "Waiting for "+step.Ref.Short()+" to be deleted")
	w.uid, w.timeout, w.endless = step.Live.UID, nil, true
	w.explain = func(ctx context.Context) *model.Cause { return f.world.whyStays(ctx, step.Ref) }
	if f.RemoveFinalizers {
		w.until, w.next = start.Add(patienceFor(step.Ref)), "It is left behind."
	}
	w.probe = func(ctx context.Context) (gone bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, unreachableAfter)
		defer cancel()
		if sent == nil {
			if sent, err = f.send(ctx, i); err == nil && sent == nil {
				return true, nil
			}
		}
		if err == nil {
			gone, err = f.push(ctx, i, sent, time.Since(start))
		}
		return f.judge(i, w, gone, err, time.Since(start))
	}
	return w, nil
}

func patienceFor(ref model.Ref) time.Duration {
	if plan.IsApplication(ref) {
		return childAppGrace + unreachableAfter
	}
	return leaveAfter
}

// send deletes the object, and returns it as it was. It is nil if that is gone or spared.
func (f *forcing) send(ctx context.Context, i int) (*kube.Entry, error) {
	live, err := f.stillRemovable(ctx, i)
	if err != nil || live == nil {
		return nil, err
	}
	if plan.IsApplication(live.Ref) && slices.ContainsFunc(live.Finalizers, IsAppFinalizer) {
		// Its own deletion knows its objects. Stripping its finalizer would strand them.
		child := f.choice
		child.ID, child.App = derivedID(f.ID, string(live.UID)), string(live.UID)
		err = f.change(ctx, func(ctx context.Context) error {
			return f.world.annotate(ctx, live.Ref, live.UID, api.AnnotationDeletion, encode(child))
		})
	}
	if err == nil && live.Deleting {
		// Its controller has had its chance, and its children are still known.
		err = f.strip(ctx, i, 0)
	}
	if err == nil {
		err = f.delete(ctx, i, live, metav1.DeletePropagationBackground)
	}
	if err != nil {
		return nil, err
	}
	f.editStep(i, func(step *model.Step) { step.UID, step.Message = string(live.UID), "deleted" })
	return live, nil
}

// push reports whether the object has gone, and otherwise removes what holds it.
func (f *forcing) push(ctx context.Context, i int, sent *kube.Entry, waited time.Duration) (bool, error) {
	live, err := f.read(ctx, sent.Ref)
	if err != nil || live == nil || live.UID != sent.UID {
		return err == nil, err
	}
	if waited < finalizerGrace {
		return false, nil
	}
	return false, f.strip(ctx, i, waited)
}

func (f *forcing) strip(ctx context.Context, i int, waited time.Duration) error {
	if !f.RemoveFinalizers {
		return nil
	}
	step := &f.plan[i]
	holders, err := f.world.holders(ctx, step.Ref)
	errs := []error{err}
	for _, holder := range holders {
		if plan.IsApplication(holder.Ref) && holder.Ref == step.Ref && waited < childAppGrace {
			holder.Finalizers = slices.DeleteFunc(holder.Finalizers, IsAppFinalizer)
		}
		if len(holder.Finalizers) == 0 {
			continue
		}
		err := f.change(ctx, func(ctx context.Context) error {
			return f.world.release(ctx, holder.Ref, holder.UID, holder.Finalizers...)
		})
		if errs = append(errs, err); err == nil {
			f.editStep(i, func(shown *model.Step) {
				shown.Finalizers = slices.Concat(shown.Finalizers, finalizersOf(step.Ref, holder))
			})
		}
	}
	if step.Ref.Is("", "Pod") && waited > 0 {
		errs = append(errs, f.change(ctx, func(ctx context.Context) error { return f.world.kill(ctx, step.Ref, types.UID(step.Live.UID)) }))
	}
	return errors.Join(errs...)
}

// finalizersOf names a holder's finalizers, and the holder too if it is not the step's own object.
func finalizersOf(own model.Ref, holder diagnose.Holder) []string {
	var names []string
	for _, name := range holder.Finalizers {
		if holder.Ref != own {
			name += " on " + holder.Ref.String()
		}
		names = append(names, name)
	}
	return names
}

// judge decides when to give up on one object, or on the whole cluster.
func (f *forcing) judge(i int, w *wait, gone bool, err error, waited time.Duration) (bool, error) {
	silent := unanswered(err)
	if !silent {
		f.heard.Store(time.Now().UnixNano())
	}
	var cause *model.Cause
	switch {
	case gone:
		return true, nil
	case silent && time.Since(time.Unix(0, f.heard.Load())) >= unreachableAfter:
		return false, &ending{phase: api.Failed, message: err.Error(), wraps: errUnreachable}
	case err != nil && waited >= unreachableAfter && !silent, err != nil && waited >= leaveAfter:
		cause = causeOf(err)
	case f.RemoveFinalizers && waited >= patienceFor(w.ref):
		cause = orCause(look(f.journal, func() *model.Cause { return w.cause }), codeTimeout, "it is still being deleted")
	default:
		return false, err
	}
	f.endStep(i, model.StepFailed, leftBehind(cause.String()), cause)
	return true, nil
}

// foresee notes on each step of a preview which finalizers would be removed.
func (a *attempt) foresee(ctx context.Context) error {
	return a.parallel(ctx, a.filter(a.allSteps(), (*plan.Step).Removes), func(ctx context.Context, i int) error {
		step := &a.plan[i]
		var holders []diagnose.Holder
		err := a.call(ctx, readTimeout, func(ctx context.Context) (err error) {
			holders, err = a.world.holders(ctx, step.Ref)
			return err
		})
		var names, notes []string
		for _, holder := range holders {
			names = append(names, finalizersOf(step.Ref, holder)...)
		}
		switch {
		case err != nil:
			notes = append(notes, sentence("Its finalizers could not be read: "+err.Error()))
		case plan.IsApplication(step.Ref):
			notes = append(notes, "This app is force deleted in the same way, with all its resources.")
		case len(names) > 0:
			notes = append(notes, "Whatever these finalizers were to clean up, such as cloud resources, may be left behind.")
		}
		if plan.IsNamespace(step.Ref) {
			notes = append(notes, "Finalizers are also removed from whatever else in it does not go.")
		}
		if slices.ContainsFunc(step.Live.Finalizers, func(name string) bool { return strings.HasSuffix(name, "-protection") }) {
			notes = append(notes, fmt.Sprintf("Volume protection is never removed, so this %s stays while it is in use.", step.Ref.Kind))
		}
		a.editStep(i, func(shown *model.Step) {
			shown.Finalizers, shown.Note = names, strings.TrimSpace(shown.Note+" "+strings.Join(notes, " "))
		})
		return nil
	})
}
