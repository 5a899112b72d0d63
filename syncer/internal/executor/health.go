package executor

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// BlindPause gives an operator time to react to a change, where the health rule cannot tell old status from new.
const BlindPause = 2 * time.Second

// healthCheck follows the object of one step until it is healthy, or the hook has ended.
type healthCheck struct {
	*run
	i         int
	step      *plan.Step
	uid       types.UID
	condition *condition
	// trustFrom is when a verdict may be believed.
	trustFrom time.Time
	// oldFailure is set while the object is Degraded as it was before the sync.
	oldFailure atomic.Bool
}

// healthCondition is nil when the reply to the write already settles it.
func (r *run) healthCondition(i int, written *kube.Result) *condition {
	h, health := &healthCheck{run: r, i: i, step: &r.Plan[i], uid: written.Live.UID}, written.Live.Health
	if health.Blind && written.Action != kube.Unchanged {
		h.trustFrom = time.Now().Add(BlindPause)
	}
	if !health.Gates || (h.trustFrom.IsZero() && !h.step.IsHook() && health.Status == api.Healthy && !health.Unobserved) {
		return nil
	}
	reason := "Waiting for " + h.step.Ref.Short() + " to be healthy"
	if h.step.IsHook() {
		reason = fmt.Sprintf("Waiting for the %s hook %s to finish", h.step.Phase, h.step.Ref.Short())
	}
	h.oldFailure.Store(h.failedBefore(written))
	h.condition = r.objectCondition(i, h.uid, reason)
	h.condition.probe, h.condition.explain = h.probe, h.explain
	return h.condition
}

// failedBefore reports a Degraded verdict that is older than this sync, and that the write gives no reason to take as new.
// Such an object does not fail the sync. The wave waits for it as for a blocker, since later waves may need it.
func (h *healthCheck) failedBefore(written *kube.Result) bool {
	old := h.step.Live
	if h.step.IsHook() || isCronJob(h.step.Ref) || old == nil || old.UID != string(h.uid) || old.Health.Status != api.Degraded {
		return false
	}
	untouched := !h.Resume.Progress.Started() && h.Stamp.Attempt == 0
	return untouched && (written.Action == kube.Unchanged || written.Live.Health.Blind)
}

func isCronJob(ref model.Ref) bool { return ref.Is("batch", "CronJob") }

func (h *healthCheck) explain(ctx context.Context) *model.Cause {
	cause := h.Cluster.WhyUnhealthy(ctx, h.step.Ref)
	if h.oldFailure.Load() {
		cause.Summary, cause.Blocker = cause.Summary+", as it was before this sync", true
	}
	return cause
}

func (h *healthCheck) probe(ctx context.Context) (bool, error) {
	if err := Sleep(ctx, time.Until(h.trustFrom)); err != nil {
		return false, err
	}
	live, err := h.api.read(ctx, h.step.Ref)
	switch {
	case err != nil:
		return false, err
	case live == nil || (h.step.IsHook() && live.UID != h.uid):
		return false, deletedMeanwhile(h.step)
	case h.step.IsHook():
		return h.judgeHook(ctx, live)
	case h.oldFailure.Load() && live.Health.Health == h.step.Live.Health:
		return false, nil
	}
	h.oldFailure.Store(false)
	return h.judge(ctx, live)
}

func (h *healthCheck) judge(ctx context.Context, live *kube.Entry) (bool, error) {
	c, status := h.condition, live.Health.Status
	switch {
	case live.Health.Gates && live.Health.Unobserved && status != api.Suspended:
		// The verdict is about the spec before the latest change.
	case !live.Health.Gates, status == "", status == api.Healthy:
		return true, nil
	case status == api.Degraded && isCronJob(live.Ref):
		h.steps.note(h.i, "Its last run failed, which says nothing about this sync.")
		return true, nil
	case status == api.Degraded:
		return false, h.failure(live, live.Ref.Short()+" is degraded")
	case plan.IsPVC(live.Ref) && ask(ctx, h.Cluster.AwaitsFirstPod, live.Ref):
		h.steps.end(h.i, model.StepSucceeded, "Waits for its first pod, so it does not hold the wave.", nil)
		return true, nil
	case status == api.Progressing && !live.Health.Expires.Equal(c.Deadline):
		c.update(func() { c.Deadline, c.Next = live.Health.Expires, "The operation fails." })
	}
	c.setSuspended(status == api.Suspended)
	return false, nil
}

func (h *healthCheck) judgeHook(ctx context.Context, live *kube.Entry) (bool, error) {
	switch result := resultOfHook(live); {
	case result == hookSucceeded:
		h.captureLog(ctx)
		end := StepEnded{Step: h.i, State: model.StepSucceeded, Message: live.Health.Message, At: time.Now()}
		if live.Health.Custom {
			end.Reply = end.Message
		}
		h.steps.record(end)
		return true, nil
	case result == hookFailed:
		return false, h.failure(live, "The "+string(h.step.Phase)+" hook "+h.step.Ref.Short()+" failed")
	case live.Deleting:
		return false, deletedMeanwhile(h.step)
	case !h.step.Runs():
		// A PVC that is a hook may wait for the pod of a later one.
		return h.judge(ctx, live)
	}
	h.condition.setSuspended(live.Health.Status == api.Suspended)
	return false, nil
}

// failure is that of an object that the API server had accepted.
func (h *healthCheck) failure(live *kube.Entry, what string) *Failure {
	failure := &Failure{Retry: true, Message: model.Sentence(strings.TrimSuffix(what+": "+live.Health.Message, ": "))}
	failure.explain = func(ctx context.Context) {
		if h.step.IsHook() {
			h.captureLog(ctx)
		}
		if cause := h.Cluster.WhyUnhealthy(ctx, h.step.Ref); ctx.Err() == nil {
			failure.Cause, failure.Message = cause, model.Sentence(what+": "+cause.String())
			h.steps.end(h.i, model.StepFailed, failure.Message, cause)
		}
	}
	return failure
}

func (h *healthCheck) captureLog(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, explainFailureTimeout)
	defer cancel()
	h.steps.record(LogCaptured{Step: h.i, Log: h.Cluster.HookLog(ctx, h.step.Ref)})
}
