package operation

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// blindPause gives an operator time to react to a change, where the health rule cannot tell old status from new.
	blindPause = 2 * time.Second
	// settleWithin is how long the API server gets to notice an earlier step, such as a new CRD or role.
	settleWithin = 10 * time.Second
	uidPrefix    = 8
)

// verb is a way to send a manifest.
type verb int

const (
	apply verb = iota
	create
	replace
)

func (a *attempt) startWrite(ctx context.Context, i int) (*wait, error) {
	result, err := a.write(ctx, i, "")
	if err != nil {
		return nil, err
	}
	return a.healthWait(i, result), nil
}

// write brings the object to what its manifest says, in the way that the step asks for.
func (a *attempt) write(ctx context.Context, i int, stamp string) (*cluster.Result, error) {
	step, how := &a.plan[i], apply
	switch {
	case step.Write == plan.Replace:
		how = replace
	case step.Write == plan.Recreate && isHook(step):
		how = create
	case step.Write == plan.Recreate:
		if err := a.makeWay(ctx, i); err != nil {
			return nil, err
		}
	}
	result, err := a.send(ctx, i, how, stamp)
	switch {
	case cluster.SortOf(err) == cluster.Immutable && step.Force:
		a.editStep(i, func(shown *model.Step) {
			if !isHook(step) {
				shown.Action = model.ActionRecreate
			}
		})
		err = a.deleteForRecreation(ctx, i, func(*cluster.Entry) bool { return true })
	case err == nil && result.Live.Deleting && !isHook(step):
		// The write went to an object that is on its way out.
		err = a.await(ctx, a.goneWait(i, result.Live))
	default:
		return result, err
	}
	if err != nil {
		return nil, err
	}
	return a.send(ctx, i, apply, stamp)
}

func (a *attempt) send(ctx context.Context, i int, how verb, stamp string) (result *cluster.Result, err error) {
	step := &a.plan[i]
	err = a.patiently(ctx, i, func(ctx context.Context) error {
		return a.change(ctx, func(ctx context.Context) error {
			a.startStep(i)
			return a.slow("Waiting for the API server to accept "+step.Ref.Short(), func() error {
				result, err = a.world.write(ctx, step, how, stamp)
				return err
			})
		})
	})
	if err != nil {
		return nil, err
	}
	a.editStep(i, func(shown *model.Step) {
		shown.UID, shown.Cause = string(result.Live.UID), nil
		shown.Message = strings.Join(append([]string{string(result.Action)}, result.Notes...), "; ")
	})
	return result, nil
}

// patiently repeats, for a short while, a request whose obstacle an earlier step should have removed.
func (a *attempt) patiently(ctx context.Context, i int, request func(context.Context) error) error {
	giveUp := time.Now().Add(settleWithin)
	for pause := firstPoll / 4; ; pause = min(2*pause, time.Second) {
		err := request(ctx)
		obstacle := obstacleOf(err)
		if obstacle == 0 || obstacle == plan.Immutable || a.deferred[i] == 0 || time.Now().After(giveUp) {
			return err
		}
		if _, curable := a.plan.Cure(i, 0, obstacle, err.Error()); !curable {
			return err
		}
		leave := a.enter(&wait{step: noStep, ref: a.plan[i].Ref, reason: "Waiting for an earlier step to take effect", cause: causeOf(err)})
		err = sleep(ctx, pause)
		leave()
		if err != nil {
			return err
		}
	}
}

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

func shortUID(live *cluster.Entry) string {
	return string(live.UID[:min(len(live.UID), uidPrefix)]) + " "
}

func (a *attempt) makeWay(ctx context.Context, i int) error {
	old := a.cursor().Old
	return a.deleteForRecreation(ctx, i, func(live *cluster.Entry) bool { return strings.Contains(old, shortUID(live)) })
}

// deleteForRecreation never removes an object whose replacement would be refused.
func (a *attempt) deleteForRecreation(ctx context.Context, i int, isOld func(*cluster.Entry) bool) error {
	step := &a.plan[i]
	live, err := a.mustRead(ctx, i)
	if err != nil || live == nil || !isOld(live) {
		return err
	}
	err = a.call(ctx, writeTimeout, func(ctx context.Context) error { return a.world.check(ctx, step, create) })
	if obstacle := obstacleOf(err); err != nil && obstacle != plan.Taken && !live.Deleting {
		return err
	}
	policy := metav1.DeletePropagationBackground
	if step.Orphan {
		policy = metav1.DeletePropagationOrphan
	}
	if err := a.delete(ctx, i, live, policy); err != nil {
		return err
	}
	return a.await(ctx, a.goneWait(i, live))
}

// healthWait waits for an object to be healthy, or for a hook to end. It is nil when the reply already settles it.
func (a *attempt) healthWait(i int, written *cluster.Result) *wait {
	step, uid := &a.plan[i], written.Live.UID
	var trustFrom time.Time
	if written.Live.Health.Blind && written.Action != cluster.Unchanged {
		trustFrom = time.Now().Add(blindPause)
	}
	if !written.Live.Health.Gates || (trustFrom.IsZero() && !isHook(step) && written.Live.Health.Status == api.Healthy) {
		return nil
	}
	w := a.objectWait(i, written.Live, "Waiting for "+step.Ref.Short()+" to be healthy")
	if isHook(step) {
		w.reason = fmt.Sprintf("Waiting for the %s hook %s to finish", step.Phase, step.Ref.Short())
	}
	w.explain = func(ctx context.Context) *model.Cause { return a.world.whyUnhealthy(ctx, step.Ref) }
	w.probe = func(ctx context.Context) (bool, error) {
		if err := sleep(ctx, time.Until(trustFrom)); err != nil {
			return false, err
		}
		live, err := a.read(ctx, step.Ref)
		switch {
		case err != nil:
			return false, err
		case live == nil || (isHook(step) && live.UID != uid):
			return false, vanished(step)
		case isHook(step):
			return a.judgeHook(ctx, i, w, live)
		default:
			return a.judge(ctx, i, w, live)
		}
	}
	return w
}

func (a *attempt) judge(ctx context.Context, i int, w *wait, live *cluster.Entry) (bool, error) {
	switch status := live.Health.Status; {
	case !live.Health.Gates, status == "", status == api.Healthy:
		return true, nil
	case status == api.Degraded:
		return false, a.unhealthy(i, live, live.Ref.Short()+" is degraded")
	case live.Ref.Is("", "PersistentVolumeClaim") && a.awaitsFirstPod(ctx, live.Ref):
		a.editStep(i, func(step *model.Step) { step.Message = "Waits for its first pod, so it does not hold the wave." })
		return true, nil
	default:
		a.pauseIfSuspended(w, live)
		return false, nil
	}
}

func (a *attempt) awaitsFirstPod(ctx context.Context, claim model.Ref) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return a.world.awaitsFirstPod(ctx, claim)
}

func (a *attempt) pauseIfSuspended(w *wait, live *cluster.Entry) {
	if suspended := live.Health.Status == api.Suspended; suspended != w.held {
		a.edit(func() { w.suspend(suspended) })
	}
}

// unhealthy is the failure of an object that the API server had accepted.
func (a *attempt) unhealthy(i int, live *cluster.Entry, what string) *ending {
	step := &a.plan[i]
	end := &ending{phase: api.Failed, retry: true, message: sentence(strings.TrimSuffix(what+": "+live.Health.Message, ": "))}
	end.explain = func(ctx context.Context) {
		if isHook(step) {
			a.keepLog(ctx, i)
		}
		if cause := a.world.whyUnhealthy(ctx, step.Ref); ctx.Err() == nil {
			end.cause, end.message = cause, sentence(what+": "+cause.String())
			a.endStep(i, model.StepFailed, end.message, cause)
		}
	}
	return end
}

// objectWait is the part that all waits on an object share.
func (a *attempt) objectWait(i int, live *cluster.Entry, reason string) *wait {
	step := &a.plan[i]
	w := &wait{step: i, ref: step.Ref, uid: string(live.UID), reason: reason, since: a.startedBefore[i]}
	if previous := a.env.Previous; !w.since.IsZero() && previous != nil && previous.Wait != nil && previous.Wait.Ref == step.Ref {
		w.before = previous.Wait
	}
	w.hint = func() string {
		cached := a.world.peek(step.Ref)
		if cached == nil {
			return ""
		}
		return fmt.Sprint(cached.UID, cached.Deleting, cached.Finalizers, cached.Health.Status, cached.Health.Message)
	}
	if timeout, err := parseTimeout(step.Annotations()[api.AnnotationTimeout]); err == nil {
		w.timeout = timeout
	}
	return w
}
