package executor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// AnnotationStamp names the operation, the attempt and the phase that created a hook.
const AnnotationStamp = "headway/operation"

// Stamp tells the hooks of one run from those of others.
type Stamp struct {
	// Series is the same for every attempt of an operation.
	Series string
	// Attempt counts from 0.
	Attempt int64
}

func (s Stamp) prefix() string { return fmt.Sprintf("%s/%d/", s.Series, s.Attempt) }

func (s Stamp) of(hook *plan.Step) string { return s.prefix() + string(hook.Phase) }

// inSeries reports whether some attempt of the operation created the hook.
func (s Stamp) inSeries(live *kube.Entry) bool {
	return strings.HasPrefix(live.Annotations[AnnotationStamp], s.Series+"/")
}

type hookResult int

const (
	hookRunning hookResult = iota
	hookSucceeded
	hookFailed
)

func resultOfHook(live *kube.Entry) hookResult {
	switch status := live.Health.Status; {
	case live.Health.Gates && live.Health.Unobserved:
		return hookRunning
	case !live.Health.Gates, status == "", status == api.Healthy:
		return hookSucceeded
	case status == api.Degraded, status == api.HealthUnknown:
		return hookFailed
	default:
		return hookRunning
	}
}

// hooks creates each hook at most once, whenever the process dies. Only a step's own goroutine writes to its entries.
type hooks struct {
	*run
	writer  *writer
	remover *remover
	// adopted holds, for each hook that an earlier process created, the object.
	adopted []*kube.Entry
	// inUse marks each hook that was to be recreated, and is applied over as something needs it.
	inUse []bool
}

// prepare finds the hook that an earlier process created for this attempt. Or else it removes
// that of an earlier run, once that has ended.
func (h *hooks) prepare(ctx context.Context, i int) error {
	step := &h.Plan[i]
	old, err := h.readWithRetry(ctx, i)
	switch {
	case err != nil:
		return err
	case old != nil && old.Annotations[AnnotationStamp] == h.Stamp.of(step):
		h.adopted[i] = old
		return nil
	case h.Resume.Progress.MayHaveCreated(step) && h.wasCreated(ctx, step):
		return outcomeUnknown(step)
	case old == nil, step.Write != plan.Recreate && !old.Deleting:
		return nil
	}
	if !old.Deleting {
		err := h.retryUntilSuccess(ctx, i, "Waiting to find out what uses "+step.Ref.Short(), func(ctx context.Context) (err error) {
			h.inUse[i], err = h.mustKeep(ctx, i, true)
			return err
		})
		if err != nil || h.inUse[i] {
			return err
		}
	}
	if step.Runs() && !old.Deleting && resultOfHook(old) == hookRunning {
		if err := h.await(ctx, i, h.oldHookCondition(i, old)); err != nil {
			return err
		}
	}
	return h.remover.deleteAndWait(ctx, i, old, h.remover.policyFor(old))
}

// wasCreated judges a hook that was about to be created when the process died, and is not there. Its finalizer
// would have kept it, so it never came to be, unless the record or its events show that someone has removed it.
func (h *hooks) wasCreated(ctx context.Context, step *plan.Step) bool {
	progress := h.Resume.Progress.Hooks
	return step.Hook <= progress.Created || !ask(ctx, h.Cluster.LastEvent, step.Ref).Before(progress.IntendedAt.Truncate(time.Second))
}

// oldHookCondition is over when the hook has ended, is gone, is suspended, or turns out never to have started.
func (h *hooks) oldHookCondition(i int, old *kube.Entry) *condition {
	c := h.objectCondition(i, old.UID, "Waiting for the earlier run of the hook "+old.Ref.Short()+" to finish")
	c.Cause = &model.Cause{Code: codeOldHook, Chain: []model.Link{{Ref: old.Ref}}, Summary: "it is still running"}
	c.remedies = []model.Remedy{{Action: model.RemedyDeleteResource, Ref: old.Ref, Text: "Kill the running hook"}}
	c.probe = func(ctx context.Context) (bool, error) {
		live, err := h.api.read(ctx, old.Ref)
		if err != nil || live == nil || live.UID != old.UID || live.Deleting || resultOfHook(live) != hookRunning {
			return true, err
		}
		return ask(ctx, h.Cluster.HookIsIdle, old.Ref), nil
	}
	return c
}

// recordIntent records that the batch's hooks are about to be created.
func (h *hooks) recordIntent(ctx context.Context, batch []int) error {
	hooks := h.filter(batch, func(step *plan.Step) bool {
		return step.IsHook() && step.Runs() && !h.Resume.Progress.MayHaveCreated(step)
	})
	if len(hooks) == 0 {
		return nil
	}
	for _, i := range hooks {
		h.steps.start(i)
	}
	h.Emit(HooksIntended{Hook: h.Plan[hooks[len(hooks)-1]].Hook, At: time.Now()})
	return h.Checkpoint(ctx)
}

// recordCreation records that they have been.
func (h *hooks) recordCreation(ctx context.Context, batch []int) error {
	hooks := h.filter(batch, func(step *plan.Step) bool {
		return step.IsHook() && step.Runs() && step.Hook > h.Resume.Progress.Hooks.Created
	})
	if len(hooks) == 0 {
		return nil
	}
	h.Emit(HooksCreated{Hook: h.Plan[hooks[len(hooks)-1]].Hook})
	return h.Checkpoint(ctx)
}

func (h *hooks) start(ctx context.Context, i int) (*condition, error) {
	if live := h.adopted[i]; live != nil {
		return h.adopt(i, live, "adopted after a restart"), nil
	}
	stamp, write := h.Stamp.of(&h.Plan[i]), h.writer.write
	if h.inUse[i] {
		write = h.writer.apply
	}
	result, err := write(ctx, i, stamp)
	if err == nil {
		return h.healthCondition(i, result), nil
	}
	if IsUnanswered(err) || kube.ReasonOf(err) == kube.Exists {
		// It may be only the reply that was lost, and a retry would then run the hook again.
		live, readErr := h.readWithRetry(ctx, i)
		if live != nil && live.Annotations[AnnotationStamp] == stamp {
			return h.adopt(i, live, "created"), nil
		}
		err = cmp.Or(readErr, err)
	}
	return nil, err
}

func (h *hooks) adopt(i int, live *kube.Entry, message string) *condition {
	h.steps.start(i)
	h.steps.record(StepAccepted{Step: i, UID: live.UID, Message: message, Reply: writtenReply(live.Ref, string(kube.Created))})
	return h.healthCondition(i, &kube.Result{Live: live, Action: kube.Unchanged})
}
