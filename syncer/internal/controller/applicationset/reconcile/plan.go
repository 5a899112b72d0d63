package reconcile

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// item is an app that the set wants, owns, or both.
type item struct {
	name string
	// wanted is nil for an app that is no longer generated.
	wanted *generators.App
	// live is nil for an app that does not exist, or that belongs to another.
	live   *peers.App
	change model.SetChange
	note   string
	// deferred marks a deletion whose turn has not come.
	deferred bool
	// confirmedBy is the person who let its deletion go ahead, if one did.
	confirmedBy string
	// problem is why the app is skipped, or why its change failed. Reason is its word in the set's conditions.
	problem error
	reason  string

	// step counts from 1, and is 0 for an app in no step.
	step    int
	rollout api.RolloutCode
	// sync is the operation that the rollout has yet to start.
	sync *api.SyncOperation
}

// plan is what a round should do, app by app, in order of name.
type plan []*item

func (p plan) with(changes ...model.SetChange) plan {
	return slices.DeleteFunc(slices.Clone(p), func(it *item) bool { return !slices.Contains(changes, it.change) })
}

// failed reports a write that is worth trying again.
func (p plan) failed() bool {
	return slices.ContainsFunc(p, func(it *item) bool { return it.problem != nil && it.change != model.SetSkip })
}

func (it *item) skip(problem error) {
	it.change, it.problem, it.reason = model.SetSkip, problem, "ApplicationValidationError"
}

func (it *item) labels() map[string]string {
	if it.live != nil {
		return it.live.Object.Labels
	}
	return it.wanted.Object.Labels
}

// planApps sets the apps that a set wants against those that exist. With incomplete, it may want more.
func planApps(set *api.ApplicationSet, wanted []Wanted, owned []peers.App, incomplete bool) plan {
	var p plan
	names := map[string]bool{}
	for _, app := range wanted {
		names[app.Object.Name] = true
		p = append(p, planWanted(set, app))
	}
	for _, live := range owned {
		if !names[live.Object.Name] {
			p = append(p, planUnwanted(set, live, incomplete))
		}
	}
	slices.SortFunc(p, func(a, b *item) int { return strings.Compare(a.name, b.name) })
	return p
}

func planWanted(set *api.ApplicationSet, app Wanted) *item {
	it := &item{name: app.Object.Name, wanted: app.App}
	if app.Live != nil {
		if clash := OtherOwner(set, app.Live.Object); clash != nil {
			it.skip(clash)
			return it
		}
	}
	switch it.live = app.Live; {
	case app.Invalid != nil:
		it.skip(app.Invalid)
	case app.Live == nil:
		it.change = model.SetCreate
	case app.Live.Object.DeletionTimestamp != nil:
		it.change, it.note = model.SetDeleting, "It is created again once it has gone."
	case app.Undecided != nil:
		it.skip(app.Undecided)
	case !app.Differs:
	case set.Spec.SyncPolicy.Updates():
		it.change = model.SetUpdate
	default:
		it.change, it.note = model.SetKeep, "It differs from the template, and the policy "+set.Spec.SyncPolicy.ApplicationsSync+" updates nothing."
	}
	return it
}

// planDeletion is for a set that is being deleted. Kubernetes deletes its apps, unless they must go in order.
func planDeletion(set *api.ApplicationSet, owned []peers.App) plan {
	ordered := reverses(set) && set.Spec.SyncPolicy.Deletes() && !slices.Contains(set.Finalizers, metav1.FinalizerOrphanDependents)
	var p plan
	for _, live := range owned {
		it := &item{name: live.Object.Name, live: &live, change: model.SetKeep}
		if live.Object.DeletionTimestamp != nil {
			it.change = model.SetDeleting
		} else if ordered {
			it.change = model.SetDelete
		}
		p = append(p, it)
	}
	return p
}

func planUnwanted(set *api.ApplicationSet, live peers.App, incomplete bool) *item {
	it := &item{name: live.Object.Name, live: &live, change: model.SetKeep}
	switch {
	case live.Object.DeletionTimestamp != nil:
		it.change = model.SetDeleting
	case incomplete:
		it.note = "It is left as it is while the ApplicationSet cannot be read in full."
	case !set.Spec.SyncPolicy.Deletes():
		it.note = "It is no longer generated, and the policy " + set.Spec.SyncPolicy.ApplicationsSync + " deletes nothing."
	default:
		it.change = model.SetDelete
	}
	return it
}

// OtherOwner says who else controls an app, if anyone does.
func OtherOwner(set *api.ApplicationSet, app *api.Application) error {
	switch owner := metav1.GetControllerOfNoCopy(app); {
	case owner == nil || owner.UID == set.UID:
		return nil
	case owner.Kind == api.ApplicationSetKind.Kind && owner.Name == set.Name:
		return fmt.Errorf("it belongs to an earlier ApplicationSet named %s. It is made again once Kubernetes has deleted it", set.Name)
	default:
		return fmt.Errorf("it belongs to %s %s. Give it another name in one of the two", owner.Kind, owner.Name)
	}
}

// deferDeletions lets only the last step that still has apps to lose go ahead.
func deferDeletions(p plan, stepsUnreadable bool) {
	last := 0
	for _, it := range p.with(model.SetDelete, model.SetDeleting) {
		if it.wanted == nil {
			last = max(last, it.step)
		}
	}
	for _, it := range p.with(model.SetDelete) {
		if stepsUnreadable {
			it.deferred, it.note = true, "It is deleted once the steps of the strategy can be read."
		} else if it.step < last {
			it.deferred, it.note = true, fmt.Sprintf("It is deleted once the apps of step %d have gone.", last)
		}
	}
}

// awaitNewApps puts off deletions while an app cannot be made: it may be an old one under a new name.
func awaitNewApps(p plan) {
	missing := slices.IndexFunc(p, func(it *item) bool { return it.live == nil && it.problem != nil })
	if missing < 0 {
		return
	}
	for _, it := range p.with(model.SetDelete) {
		it.deferred, it.note = true, "It is deleted once app "+p[missing].name+" has been made, which may take over its objects."
	}
}
