package applicationset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/model"
)

// rollout is how far a RollingSync has come. It is worked out from the apps in each pass, and stored nowhere.
type rollout struct {
	steps   []step
	invalid error
	// open is the first step with an app that is not done. It counts from 1, and is 0 when all are done.
	open int
	// syncs are the operations that apps still need.
	syncs map[string]*api.SyncOperation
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
	r.syncs = map[string]*api.SyncOperation{}
	for _, it := range p {
		if it.wanted == nil {
			continue
		}
		var note string
		it.rollout, note = r.place(it)
		if it.step == 0 {
			note = "It matches no step, so the set does not sync it."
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
		if r.syncs[it.name] != nil && it.step >= r.open && it.step > 0 {
			it.note = r.turn(it, ready[it])
		}
	}
}

func (r *rollout) place(it *item) (api.RolloutCode, string) {
	if it.live == nil || (it.change != "" && it.change != model.SetKeep) {
		return api.RolloutWaiting, ""
	}
	app, status := it.live, &it.live.State.Object.Status
	switch {
	case app.State.Operation.Running():
		return api.RolloutRunning, ""
	case app.Object.Operation != nil:
		return api.RolloutPending, ""
	case app.State.ComparedAt.IsZero() && app.State.Trouble == nil && status.Sync.Status == api.Synced && status.Health.Status == api.Healthy:
		// After a restart the last verdict stands until there is a new one. No later step begins on it, as it is not Current.
		return api.RolloutHealthy, ""
	case !app.Settled:
		return api.RolloutRunning, ""
	case status.Sync.Status == api.SyncUnknown:
		return api.RolloutWaiting, "It cannot be compared."
	}
	decision := decide(app)
	switch {
	case decision.Sync != nil && app.Hold != "":
		return api.RolloutWaiting, app.Hold
	case decision.Sync != nil:
		r.syncs[it.name] = decision.Sync
		return api.RolloutWaiting, ""
	case decision.Refusal != "":
		return api.RolloutRunning, decision.Refusal
	case status.Health.Status != api.Healthy:
		return api.RolloutRunning, ""
	}
	return api.RolloutHealthy, ""
}

// decide follows auto-sync without selfHeal: each revision is tried once.
func decide(app *App) autosync.Decision {
	spec, policy, auto := app.Object.Spec, app.Object.Spec.Policy(), api.Automated{}
	if policy.Automated != nil {
		auto = api.Automated{Prune: policy.Automated.Prune, AllowEmpty: policy.Automated.AllowEmpty}
	}
	spec.SyncPolicy, policy.Automated = &policy, &auto
	status := &app.State.Object.Status
	return autosync.Decide(autosync.Facts{
		Spec: &spec, Status: status.Sync.Status, Resources: status.Resources, Revisions: status.Sync.AllRevisions(), Last: app.Last,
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
	var ill, well plan
	for _, it := range s.apps {
		if r.syncs[it.name] == nil {
			continue
		}
		if it.live.State.Object.Status.Health.Status == api.Healthy {
			well = append(well, it)
		} else {
			ill = append(ill, it)
		}
	}
	due := append(ill, well...)
	return due[:min(len(due), max(0, s.limit-len(s.busy())))]
}

// dueSync is when an app was first seen to need a sync to some revisions.
type dueSync struct {
	revisions string
	since     time.Time
}

// roll starts the syncs whose turn has come.
func (p *pass) roll(ctx context.Context) error {
	due := map[string]dueSync{}
	for name, sync := range p.rollout.syncs {
		due[name] = p.due[name]
		if revisions := strings.Join(sync.AllRevisions(), ","); due[name].since.IsZero() || due[name].revisions != revisions {
			due[name] = dueSync{revisions, time.Now()}
		}
	}
	p.due = due
	// An app that a failed generator or template has left as it was would pass for one that is done.
	if len(p.generation.latest.Failures) > 0 {
		return nil
	}
	ready := p.rollout.ready()
	if len(ready) == 0 || !p.earlierStepsCurrent(ready) {
		return nil
	}
	if err := p.confirmSet(ctx); err != nil {
		return err
	}
	each(ready, func(it *item) {
		if err := p.Engine.Sync(ctx, *it.live, *p.rollout.syncs[it.name]); err != nil {
			it.problem, it.reason = fmt.Errorf("cannot sync it: %w", err), "UpdateApplicationError"
		}
	})
	return nil
}

// earlierStepsCurrent guards against an earlier step that looks done only because it has not yet seen the commit.
func (p *pass) earlierStepsCurrent(ready plan) bool {
	var since time.Time
	for _, it := range ready {
		if at := p.due[it.name].since; at.After(since) {
			since = at
		}
	}
	current := true
	for _, s := range p.rollout.steps[:p.rollout.open-1] {
		for _, it := range s.apps {
			current = p.Engine.Current(*it.live, since) && current
		}
	}
	return current
}
