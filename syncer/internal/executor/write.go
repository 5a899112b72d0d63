package executor

import (
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// writer sends manifests, and deletes the objects that have to be recreated.
type writer struct {
	*run
	preflight *preflight
	remover   *remover
	// oldUIDs has the start of the UID of each object that the present wave recreates.
	oldUIDs string
}

// write brings the object to what its manifest says, in the way that the step asks for. A hook gets the stamp.
func (w *writer) write(ctx context.Context, i int, stamp string) (*kube.Result, error) {
	step, verb := &w.Plan[i], Apply
	switch {
	case step.Write == plan.Replace:
		verb = Replace
	case step.Write == plan.Recreate && step.IsHook():
		verb = Create
	case step.Write == plan.Recreate:
		if err := w.deleteForRecreation(ctx, i, func(live *kube.Entry) bool { return strings.Contains(w.oldUIDs, shortUID(live)) }); err != nil {
			return nil, err
		}
	}
	result, err := w.send(ctx, i, verb, stamp)
	switch {
	case kube.ReasonOf(err) == kube.Immutable && step.Force:
		w.noteForced(i)
		err = w.deleteForRecreation(ctx, i, func(*kube.Entry) bool { return true })
	case err == nil && result.Live.Deleting && !step.IsHook():
		// The write went to an object that is being deleted.
		err = w.await(ctx, i, w.remover.goneCondition(i, result.Live))
	default:
		return result, err
	}
	if err != nil {
		return nil, err
	}
	return w.apply(ctx, i, stamp)
}

// apply deletes nothing, whatever the step asks for.
func (w *writer) apply(ctx context.Context, i int, stamp string) (*kube.Result, error) {
	return w.send(ctx, i, Apply, stamp)
}

func (w *writer) send(ctx context.Context, i int, verb Verb, stamp string) (result *kube.Result, err error) {
	step := &w.Plan[i]
	request := func(ctx context.Context) error {
		return w.api.write(ctx, func(ctx context.Context) error {
			w.steps.start(i)
			return w.Waiter.IfSlow("Waiting for the API server to accept "+step.Ref.Short(), func() error {
				result, err = w.Cluster.Write(ctx, step, verb, stamp)
				return err
			})
		})
	}
	err = w.preflight.retryBriefly(ctx, i, func(ctx context.Context) error { return w.onceServed(ctx, i, i, request) })
	if err != nil {
		return nil, err
	}
	message := strings.Join(append([]string{string(result.Action)}, result.Notes...), "; ")
	w.steps.record(StepAccepted{Step: i, UID: result.Live.UID, Message: message, Reply: writtenReply(step.Ref, message)})
	return result, nil
}

// noteForced shows that an object is recreated since it cannot be updated.
func (r *run) noteForced(i int) {
	step, note := &r.Plan[i], "It cannot be updated, and the sync is forced."
	if plan.IsStatefulSet(step.Ref) {
		note += " " + plan.PodsReplaced
	}
	if !step.IsHook() {
		r.steps.record(StepNoted{Step: i, Action: model.ActionRecreate, Note: note})
	}
}

// intendRecreations records which objects the wave is about to delete, so that a resume can tell them from their successors.
func (w *writer) intendRecreations(ctx context.Context, wave plan.Wave) error {
	steps := w.filter(wave.Steps(), func(step *plan.Step) bool { return step.Write == plan.Recreate && !step.IsHook() })
	if len(steps) == 0 || w.Resume.Progress.Recreating == wave.Position {
		return nil
	}
	old := make([]string, len(w.Plan))
	err := w.parallel(ctx, steps, func(ctx context.Context, i int) error {
		live, err := w.readWithRetry(ctx, i)
		if live != nil {
			old[i] = shortUID(live)
		}
		return w.failStep(ctx, i, err)
	})
	if err != nil {
		return err
	}
	w.oldUIDs = strings.Join(old, "")
	w.Emit(RecreationIntended{Wave: wave.Position, OldUIDs: w.oldUIDs})
	return w.Checkpoint(ctx)
}

func shortUID(live *kube.Entry) string { return string(live.UID[:min(len(live.UID), 8)]) + " " }

// deleteForRecreation never removes an object whose replacement would be refused.
func (w *writer) deleteForRecreation(ctx context.Context, i int, isOld func(*kube.Entry) bool) error {
	step := &w.Plan[i]
	live, err := w.readWithRetry(ctx, i)
	switch {
	case err != nil:
		return err
	case live == nil || !isOld(live):
		// An earlier process may have stopped between the StatefulSet and its pods.
		return w.deleteOrphanedPods(ctx, i, false)
	}
	err = w.api.call(ctx, WriteTimeout, func(ctx context.Context) error { return w.Cluster.DryRun(ctx, step, Create) })
	if err != nil && obstacleOf(err) != plan.Taken && !live.Deleting {
		return err
	}
	var set LiveStatefulSet
	if plan.IsStatefulSet(step.Ref) {
		err := w.api.call(ctx, ReadTimeout, func(ctx context.Context) (err error) {
			set, err = w.Cluster.StatefulSet(ctx, step.Desired)
			return err
		})
		if err != nil {
			return err
		}
	}
	if !step.Orphan && !set.OwnsPVCs {
		return w.remover.deleteAndWait(ctx, i, live, metav1.DeletePropagationBackground)
	}
	// The garbage collector would take the PVCs along with the pods, so such pods are deleted one by one.
	if err := w.remover.deleteAndWait(ctx, i, live, metav1.DeletePropagationOrphan); err != nil {
		return err
	}
	return w.deleteOrphanedPods(ctx, i, !step.Orphan)
}

// deleteOrphanedPods frees the names that a new StatefulSet needs. Unless all is set, the pods that it will adopt stay.
func (w *writer) deleteOrphanedPods(ctx context.Context, i int, all bool) error {
	step := &w.Plan[i]
	if !plan.IsStatefulSet(step.Ref) || (step.Orphan && !all) {
		return nil
	}
	var pods []*kube.Entry
	err := w.api.call(ctx, ReadTimeout, func(ctx context.Context) (err error) {
		pods, err = w.Cluster.OrphanedPods(ctx, step.Desired, all)
		return err
	})
	for _, pod := range pods {
		err = errors.Join(err, w.remover.delete(ctx, noStep, pod, metav1.DeletePropagationBackground))
	}
	return err
}
