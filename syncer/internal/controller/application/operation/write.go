package operation

import (
	"context"
	"strings"
	"time"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// settleWithin is how long the API server gets to notice an earlier step, such as a new CRD or role.
	settleWithin = 10 * time.Second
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
func (a *attempt) write(ctx context.Context, i int, stamp string) (*kube.Result, error) {
	step, how := &a.plan[i], apply
	switch {
	case a.inUse[i]:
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
	case kube.ReasonOf(err) == kube.Immutable && step.Force && !a.inUse[i]:
		a.noteForced(i)
		err = a.deleteForRecreation(ctx, i, func(*kube.Entry) bool { return true })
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

// noteForced shows that an object is recreated since it cannot be updated.
func (a *attempt) noteForced(i int) {
	step, note := &a.plan[i], "It cannot be updated, and the sync is forced."
	if plan.IsStatefulSet(step.Ref) {
		note += " " + plan.PodsReplaced
	}
	if !isHook(step) {
		a.editStep(i, func(shown *model.Step) { shown.Action, shown.Note = model.ActionRecreate, note })
	}
}

func (a *attempt) send(ctx context.Context, i int, how verb, stamp string) (result *kube.Result, err error) {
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
