package executor

import (
	"cmp"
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
	// UnreachableAfter is how long a force delete tries a cluster that does not answer, or a request that is refused.
	UnreachableAfter = 8 * time.Second
	// LeaveAfter is when a force delete that removes finalizers gives up on what still stays.
	LeaveAfter = 30 * time.Second
	// finalizerGrace lets a controller that works clean up before its finalizer is removed.
	finalizerGrace = 2 * time.Second
	// childAppGrace is how long a child app gets to force its own objects, which is longer than it can need.
	childAppGrace = LeaveAfter + 2*UnreachableAfter
)

var errUnreachable = errors.New("the cluster does not answer")

// ForceOptions say how far a force delete goes.
type ForceOptions struct {
	RemoveFinalizers bool
	// ChildRequest returns the value of api.AnnotationDeletion that force deletes the Application with this UID in the same way.
	ChildRequest func(types.UID) string
}

// LeftBehind is the message of a step whose object a force delete could not remove.
func LeftBehind(why string) string { return model.Sentence("Left behind: " + why) }

// ForceDelete runs a plan of deletes. A step whose object stays fails, and the rest go on.
func (e *Executor) ForceDelete(ctx context.Context, options ForceOptions) error {
	f := &forcer{remover: e.remover, ForceOptions: options}
	e.remove = f.remove
	err := e.Run(ctx, e.Plan.Waves())
	if !errors.Is(err, errUnreachable) {
		return err
	}
	for i, step := range e.steps.all() {
		if step.Action == model.ActionDelete && step.State != model.StepSucceeded {
			e.steps.end(i, model.StepFailed, LeftBehind(err.Error()), nil)
		}
	}
	return nil
}

// forcer is one force delete.
type forcer struct {
	*remover
	ForceOptions
	// answeredAt is when the cluster last answered, in Unix nanoseconds.
	answeredAt atomic.Int64
}

func (f *forcer) remove(_ context.Context, i int) (*condition, error) {
	step, start := &f.Plan[i], time.Now()
	f.answeredAt.Store(start.UnixNano())
	c := f.objectCondition(i, types.UID(step.Live.UID), "Waiting for "+step.Ref.Short()+" to be deleted")
	c.limit = timeLimit{endless: true}
	c.explain = func(ctx context.Context) *model.Cause { return f.Cluster.WhyNotDeleted(ctx, step.Ref) }
	if f.RemoveFinalizers {
		c.Deadline, c.Next = start.Add(forceTimeout(step.Ref)), "It is left behind."
	}
	var deleted *kube.Entry
	c.probe = func(ctx context.Context) (gone bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, UnreachableAfter)
		defer cancel()
		if deleted == nil {
			if deleted, err = f.sendDelete(ctx, i); err == nil && deleted == nil {
				return true, nil
			}
		}
		if err == nil {
			gone, err = f.unblock(ctx, i, deleted, time.Since(start))
		}
		if !IsUnanswered(err) {
			f.answeredAt.Store(time.Now().UnixNano())
		}
		if gone {
			return true, nil
		}
		return f.giveUpIfDue(i, c, err, time.Since(start))
	}
	return c, nil
}

func forceTimeout(ref model.Ref) time.Duration {
	if plan.IsApplication(ref) {
		return childAppGrace + UnreachableAfter
	}
	return LeaveAfter
}

// sendDelete returns the object as it was. It is nil if that is gone or kept.
func (f *forcer) sendDelete(ctx context.Context, i int) (*kube.Entry, error) {
	live, err := f.stillRemovable(ctx, i)
	if err != nil || live == nil {
		return nil, err
	}
	if plan.IsApplication(live.Ref) && slices.ContainsFunc(live.Finalizers, api.IsAppFinalizer) {
		// Its own deletion knows its objects. Removing its finalizer would strand them.
		err = f.api.write(ctx, func(ctx context.Context) error {
			return f.Cluster.Annotate(ctx, live.Ref, live.UID, api.AnnotationDeletion, f.ChildRequest(live.UID))
		})
	}
	if err == nil && live.Deleting {
		// Its controller has had its chance, and its children are still known.
		err = f.removeFinalizers(ctx, i, 0)
	}
	if err == nil {
		err = f.delete(ctx, i, live, metav1.DeletePropagationBackground)
	}
	if err != nil {
		return nil, err
	}
	f.steps.record(StepAccepted{Step: i, UID: live.UID, Message: "deleted"})
	return live, nil
}

// unblock reports whether the object has gone, and otherwise removes what holds it.
func (f *forcer) unblock(ctx context.Context, i int, deleted *kube.Entry, waited time.Duration) (gone bool, err error) {
	live, err := f.api.read(ctx, deleted.Ref)
	if err != nil || live == nil || live.UID != deleted.UID {
		return err == nil, err
	}
	if waited < finalizerGrace {
		return false, nil
	}
	return false, f.removeFinalizers(ctx, i, waited)
}

func (f *forcer) removeFinalizers(ctx context.Context, i int, waited time.Duration) error {
	if !f.RemoveFinalizers {
		return nil
	}
	step := &f.Plan[i]
	holders, err := f.Cluster.Holders(ctx, step.Ref)
	errs := []error{err}
	for _, holder := range holders {
		if plan.IsApplication(holder.Ref) && holder.Ref == step.Ref && waited < childAppGrace {
			holder.Finalizers = slices.DeleteFunc(holder.Finalizers, api.IsAppFinalizer)
		}
		if len(holder.Finalizers) == 0 {
			continue
		}
		err := f.api.write(ctx, func(ctx context.Context) error {
			return f.Cluster.RemoveFinalizers(ctx, holder.Ref, holder.UID, holder.Finalizers...)
		})
		if errs = append(errs, err); err == nil {
			f.steps.record(FinalizersRemoved{Step: i, Names: finalizersOf(step.Ref, holder)})
		}
	}
	if step.Ref.Is("", "Pod") && waited > 0 {
		errs = append(errs, f.api.write(ctx, func(ctx context.Context) error { return f.Cluster.Kill(ctx, step.Ref, types.UID(step.Live.UID)) }))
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

// giveUpIfDue ends the wait for one object, or with errUnreachable that for the whole cluster.
func (f *forcer) giveUpIfDue(i int, c *condition, err error, waited time.Duration) (over bool, _ error) {
	var cause *model.Cause
	switch silent := IsUnanswered(err); {
	case silent && time.Since(time.Unix(0, f.answeredAt.Load())) >= UnreachableAfter:
		return false, &Failure{Message: err.Error(), Err: errUnreachable}
	case err != nil && waited >= UnreachableAfter && !silent, err != nil && waited >= LeaveAfter:
		cause = CauseOf(err)
	case f.RemoveFinalizers && waited >= forceTimeout(f.Plan[i].Ref):
		cause = cmp.Or(c.diagnosis(), &model.Cause{Code: codeTimeout, Summary: "it is still being deleted"})
	default:
		return false, err
	}
	f.steps.end(i, model.StepFailed, LeftBehind(cause.String()), cause)
	return true, nil
}

// PreviewFinalizers notes on each step which finalizers a force delete would remove. It changes nothing.
func (e *Executor) PreviewFinalizers(ctx context.Context) error {
	return e.parallel(ctx, e.filter(e.allSteps(), (*plan.Step).Removes), func(ctx context.Context, i int) error {
		step := &e.Plan[i]
		var holders []diagnose.Holder
		err := e.api.call(ctx, ReadTimeout, func(ctx context.Context) (err error) {
			holders, err = e.Cluster.Holders(ctx, step.Ref)
			return err
		})
		var names []string
		for _, holder := range holders {
			names = append(names, finalizersOf(step.Ref, holder)...)
		}
		notes := []string{step.Note}
		switch {
		case err != nil:
			notes = append(notes, model.Sentence("Its finalizers could not be read: "+err.Error()))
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
		e.steps.record(FinalizersRemoved{Step: i, Names: names})
		e.steps.note(i, strings.TrimSpace(strings.Join(notes, " ")))
		return nil
	})
}
