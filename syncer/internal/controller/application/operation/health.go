package operation

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// blindPause gives an operator time to react to a change, where the health rule cannot tell old status from new.
const blindPause = 2 * time.Second

// healthWait waits for an object to be healthy, or for a hook to end. It is nil when the reply already settles it.
func (a *attempt) healthWait(i int, written *kube.Result) *wait {
	step, uid := &a.plan[i], written.Live.UID
	var trustFrom time.Time
	if written.Live.Health.Blind && written.Action != kube.Unchanged {
		trustFrom = time.Now().Add(blindPause)
	}
	if !written.Live.Health.Gates || (trustFrom.IsZero() && !isHook(step) && written.Live.Health.Status == api.Healthy && !written.Live.Health.Unobserved) {
		return nil
	}
	w := a.objectWait(i, written.Live, "Waiting for "+step.Ref.Short()+" to be healthy")
	if isHook(step) {
		w.reason = fmt.Sprintf("Waiting for the %s hook %s to finish", step.Phase, step.Ref.Short())
	}
	var oldFailure atomic.Bool
	oldFailure.Store(a.failedBefore(step, written))
	w.explain = func(ctx context.Context) *model.Cause {
		cause := a.world.whyUnhealthy(ctx, step.Ref)
		if oldFailure.Load() {
			cause.Summary, cause.Blocker = cause.Summary+", as it was before this sync", true
		}
		return cause
	}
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
		case oldFailure.Load() && live.Health.Health == step.Live.Health:
			return false, nil
		default:
			oldFailure.Store(false)
			return a.judge(ctx, i, w, live)
		}
	}
	return w
}

// failedBefore reports a Degraded verdict that is older than this sync, and that the write gives no reason to take as new.
// Such an object does not fail the sync. The wave waits for it as for a blocker, since later waves may need it.
func (a *attempt) failedBefore(step *plan.Step, written *kube.Result) bool {
	old := step.Live
	if isHook(step) || isCronJob(step.Ref) || old == nil || old.UID != string(written.Live.UID) || old.Health.Status != api.Degraded {
		return false
	}
	untouched := a.resumed.Digest == "" && a.current().RetryCount == 0
	return untouched && (written.Action == kube.Unchanged || written.Live.Health.Blind)
}

func isCronJob(ref model.Ref) bool { return ref.Is("batch", "CronJob") }

func (a *attempt) judge(ctx context.Context, i int, w *wait, live *kube.Entry) (bool, error) {
	switch status := live.Health.Status; {
	case live.Health.Gates && live.Health.Unobserved && status != api.Suspended:
		// The verdict is about the spec before the latest change.
		a.pauseIfSuspended(w, live)
		return false, nil
	case !live.Health.Gates, status == "", status == api.Healthy:
		return true, nil
	case status == api.Degraded && isCronJob(live.Ref):
		a.editStep(i, func(step *model.Step) { step.Note = "Its last run failed, which says nothing about this sync." })
		return true, nil
	case status == api.Degraded:
		return false, a.unhealthy(i, live, live.Ref.Short()+" is degraded")
	case plan.IsPVC(live.Ref) && a.awaitsFirstPod(ctx, live.Ref):
		a.editStep(i, func(step *model.Step) { step.Message = "Waits for its first pod, so it does not hold the wave." })
		return true, nil
	default:
		if until := live.Health.Expires; status == api.Progressing && !until.Equal(w.until) {
			a.edit(func() { w.until, w.next = until, "The operation fails." })
		}
		a.pauseIfSuspended(w, live)
		return false, nil
	}
}

func (a *attempt) awaitsFirstPod(ctx context.Context, claim model.Ref) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return a.world.awaitsFirstPod(ctx, claim)
}

func (a *attempt) pauseIfSuspended(w *wait, live *kube.Entry) {
	if suspended := live.Health.Status == api.Suspended; suspended != w.held {
		a.edit(func() { w.suspend(suspended) })
	}
}

// unhealthy is the failure of an object that the API server had accepted.
func (a *attempt) unhealthy(i int, live *kube.Entry, what string) *ending {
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
func (a *attempt) objectWait(i int, live *kube.Entry, reason string) *wait {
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
