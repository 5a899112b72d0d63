package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// rollout is how far a RollingSync has come. It is worked out from the apps in each round, and stored nowhere.
type rollout struct {
	steps   []step
	invalid error
	// open is the first step with an app that is not done. It counts from 1, and is 0 when all are done.
	open int
}

type step struct {
	apps plan
	// limit is how many of them may update at a time.
	limit int
}

// newRollout sorts the apps into steps. One that fits several belongs to the first.
func newRollout(strategy *api.SetStrategy, p plan) rollout {
	if err := checkStrategy(strategy); err != nil || !strategy.Rolling() {
		return rollout{invalid: err}
	}
	specs := strategy.RollingSync.Steps
	r := rollout{steps: make([]step, len(specs))}
	for _, it := range p {
		it.step = 1 + slices.IndexFunc(specs, func(spec api.RolloutStep) bool { return matches(spec, it.labels()) })
		if it.step > 0 && it.wanted != nil {
			r.steps[it.step-1].apps = append(r.steps[it.step-1].apps, it)
		}
	}
	for i, spec := range specs {
		r.steps[i].limit = limit(spec.MaxUpdate, len(r.steps[i].apps))
	}
	return r
}

func checkStrategy(strategy *api.SetStrategy) error {
	switch {
	case !slices.Contains([]string{"", "AllAtOnce", "RollingSync"}, strategy.Type):
		return fmt.Errorf("strategy.type is %q; it must be AllAtOnce or RollingSync", strategy.Type)
	case !slices.Contains([]string{"", "AllAtOnce", "Reverse"}, strategy.DeletionOrder):
		return fmt.Errorf("strategy.deletionOrder is %q; it must be AllAtOnce or Reverse", strategy.DeletionOrder)
	case !strategy.Rolling():
		return nil
	case len(strategy.RollingSync.Steps) == 0:
		return errors.New("RollingSync has no steps, so it syncs no app. Add strategy.rollingSync.steps")
	}
	for i, spec := range strategy.RollingSync.Steps {
		for _, expression := range spec.MatchExpressions {
			if expression.Operator != "In" && expression.Operator != "NotIn" {
				return fmt.Errorf("step %d has the operator %q; it must be In or NotIn", i+1, expression.Operator)
			}
		}
		if count, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUpdate, 100, false); spec.MaxUpdate != nil && (err != nil || count < 0) {
			return fmt.Errorf("step %d has maxUpdate %q; it must be a count or a percentage", i+1, spec.MaxUpdate)
		}
	}
	return nil
}

func matches(spec api.RolloutStep, labels map[string]string) bool {
	return !slices.ContainsFunc(spec.MatchExpressions, func(expression api.MatchExpression) bool {
		value, labelled := labels[expression.Key]
		return (labelled && slices.Contains(expression.Values, value)) != (expression.Operator == "In")
	})
}

// limit rounds a percentage down, but to nothing only when it is 0%.
func limit(maxUpdate *intstr.IntOrString, apps int) int {
	if maxUpdate == nil {
		return apps
	}
	count, _ := intstr.GetScaledValueFromIntOrPercent(maxUpdate, apps, false) // It has been checked.
	asked, _ := intstr.GetScaledValueFromIntOrPercent(maxUpdate, 100, false)
	return max(count, min(asked, 1))
}

// assess gives each app its place in the rollout.
func (r *rollout) assess(p plan) {
	if r.steps == nil {
		return
	}
	for _, it := range p {
		if it.wanted == nil {
			continue
		}
		var note string
		it.rollout, note = r.place(it)
		if it.step == 0 {
			note = "It matches no step, so the ApplicationSet does not sync it."
		} else if it.rollout != api.RolloutHealthy && (r.open == 0 || it.step < r.open) {
			r.open = it.step
		}
		it.note = cmp.Or(it.note, note)
	}
	ready := map[*item]bool{}
	for _, it := range r.ready() {
		ready[it] = true
	}
	for _, it := range p {
		if it.sync != nil && it.step >= r.open && it.step > 0 {
			it.note = r.turn(it, ready[it])
		}
	}
}

func (r *rollout) place(it *item) (api.RolloutCode, string) {
	if it.live == nil || (it.change != "" && it.change != model.SetKeep) {
		return api.RolloutWaiting, ""
	}
	app := it.live
	switch {
	case app.Operating:
		return api.RolloutRunning, ""
	case app.Object.Operation != nil:
		return api.RolloutPending, ""
	case app.Comparison == nil && app.Ready():
		// After a restart the last verdict stands until there is a new one. No later step begins on it, as it rests on no new read.
		return api.RolloutHealthy, ""
	case !app.Settled():
		return api.RolloutRunning, ""
	case app.Sync == api.SyncUnknown:
		return api.RolloutWaiting, "It cannot be compared."
	}
	decision := decide(app)
	switch {
	case decision.Sync != nil && app.Hold != "":
		return api.RolloutWaiting, app.Hold
	case decision.Sync != nil:
		it.sync = decision.Sync
		return api.RolloutWaiting, ""
	case decision.Refusal != "":
		return api.RolloutRunning, decision.Refusal
	case app.Health != api.Healthy:
		return api.RolloutRunning, ""
	}
	return api.RolloutHealthy, ""
}

// decide follows auto-sync without selfHeal: each revision is tried once.
func decide(app *peers.App) autosync.Decision {
	spec, policy, auto := app.Object.Spec, app.Object.Spec.Policy(), api.Automated{}
	if policy.Automated != nil {
		auto = api.Automated{Prune: policy.Automated.Prune, AllowEmpty: policy.Automated.AllowEmpty}
	}
	spec.SyncPolicy, policy.Automated = &policy, &auto
	return autosync.Decide(autosync.Facts{
		Spec: &spec, Status: app.Sync, Resources: app.Resources, Revisions: app.Revisions, Last: app.LastOperation,
	})
}

// turn says what an app that needs a sync waits for.
func (r *rollout) turn(it *item, ready bool) string {
	switch s := r.steps[it.step-1]; {
	case it.step > r.open:
		return fmt.Sprintf("It syncs once the apps of step %d are Healthy.", r.open)
	case s.limit == 0:
		return "Its step has maxUpdate 0, so it waits for a person to sync it."
	case !ready:
		return fmt.Sprintf("It waits for its turn: its step updates %d at a time.", s.limit)
	}
	return ""
}

func (s step) busy() plan {
	return slices.DeleteFunc(slices.Clone(s.apps), func(it *item) bool {
		return it.rollout != api.RolloutRunning && it.rollout != api.RolloutPending
	})
}

// ready returns the apps whose syncs may start. Those that are not Healthy go first, as they have least to lose.
func (r *rollout) ready() plan {
	if r.open == 0 {
		return nil
	}
	s := r.steps[r.open-1]
	var unhealthy, healthy plan
	for _, it := range s.apps {
		if it.sync == nil {
			continue
		}
		if it.live.Health == api.Healthy {
			healthy = append(healthy, it)
		} else {
			unhealthy = append(unhealthy, it)
		}
	}
	due := append(unhealthy, healthy...)
	return due[:min(len(due), max(0, s.limit-len(s.busy())))]
}
