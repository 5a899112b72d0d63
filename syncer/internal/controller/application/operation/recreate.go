package operation

import (
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
)

const uidPrefix = 8

// recordRecreations notes which objects the wave is about to delete, so that a resume can tell them from their successors.
func (a *attempt) recordRecreations(ctx context.Context, wave plan.Wave) error {
	steps := a.filter(wave.Steps(), func(step *plan.Step) bool { return step.Write == plan.Recreate && !isHook(step) })
	if len(steps) == 0 || a.resumed.Recreating == wave.Position {
		return nil
	}
	old := make([]string, len(a.plan))
	err := a.parallel(ctx, steps, func(ctx context.Context, i int) error {
		live, err := a.mustRead(ctx, i)
		if live != nil {
			old[i] = shortUID(live)
		}
		return a.failStep(ctx, i, err)
	})
	if err != nil {
		return err
	}
	return a.checkpoint(ctx, func(p *progress) { p.Attempt.Recreating, p.Attempt.Old = wave.Position, strings.Join(old, "") })
}

func shortUID(live *kube.Entry) string {
	return string(live.UID[:min(len(live.UID), uidPrefix)]) + " "
}

func (a *attempt) makeWay(ctx context.Context, i int) error {
	old := a.cursor().Old
	return a.deleteForRecreation(ctx, i, func(live *kube.Entry) bool { return strings.Contains(old, shortUID(live)) })
}

// deleteForRecreation never removes an object whose replacement would be refused.
func (a *attempt) deleteForRecreation(ctx context.Context, i int, isOld func(*kube.Entry) bool) error {
	step := &a.plan[i]
	live, err := a.mustRead(ctx, i)
	switch {
	case err != nil:
		return err
	case live == nil || !isOld(live):
		// An earlier process may have stopped between the StatefulSet and its pods.
		return a.deleteOrphanedPods(ctx, i, false)
	}
	err = a.call(ctx, writeTimeout, func(ctx context.Context) error { return a.world.check(ctx, step, create) })
	if obstacle := obstacleOf(err); err != nil && obstacle != plan.Taken && !live.Deleting {
		return err
	}
	var set liveStatefulSet
	if plan.IsStatefulSet(step.Ref) {
		err := a.call(ctx, readTimeout, func(ctx context.Context) (err error) {
			set, err = a.world.statefulSet(ctx, step.Desired)
			return err
		})
		if err != nil {
			return err
		}
	}
	// The garbage collector would take the PVCs along with the pods, so such pods are deleted one by one.
	policy := metav1.DeletePropagationBackground
	if step.Orphan || set.ownsPVCs {
		policy = metav1.DeletePropagationOrphan
	}
	if err := a.delete(ctx, i, live, policy); err != nil {
		return err
	}
	if err := a.await(ctx, a.goneWait(i, live)); err != nil || policy != metav1.DeletePropagationOrphan {
		return err
	}
	return a.deleteOrphanedPods(ctx, i, !step.Orphan)
}

// deleteOrphanedPods frees the names that a new StatefulSet needs. Unless all is set, the pods that it will adopt stay.
func (a *attempt) deleteOrphanedPods(ctx context.Context, i int, all bool) error {
	step := &a.plan[i]
	if !plan.IsStatefulSet(step.Ref) || (step.Orphan && !all) {
		return nil
	}
	var pods []*kube.Entry
	err := a.call(ctx, readTimeout, func(ctx context.Context) (err error) {
		pods, err = a.world.orphanedPods(ctx, step.Desired, all)
		return err
	})
	for _, pod := range pods {
		err = errors.Join(err, a.delete(ctx, noStep, pod, metav1.DeletePropagationBackground))
	}
	return err
}
