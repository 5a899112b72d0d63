package applicationset

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/model"
)

// item is an app that the set wants, owns, or both.
type item struct {
	name string
	// wanted is nil for an app that is no longer generated.
	wanted *generators.App
	// live is nil for an app that does not exist, or that belongs to another.
	live   *App
	change model.SetChange
	note   string
	// problem is why the app is skipped, or why its change failed. Reason is its word in the set's conditions.
	problem error
	reason  string

	// step counts from 1, and is 0 for an app in no step.
	step    int
	rollout api.RolloutCode
}

// plan is what a pass should do, app by app, in order of name.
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

// compare sets the apps that a set wants against those that exist.
func compare(ctx context.Context, updater *updater, expansion *generators.Expansion, engine Engine) plan {
	var p plan
	wanted := map[string]bool{}
	set := updater.set
	for i := range expansion.Apps {
		app := &expansion.Apps[i]
		wanted[app.Object.Name] = true
		p = append(p, compareWanted(ctx, set, app, updater, engine))
	}
	for _, live := range engine.Owned(set.UID) {
		if !wanted[live.Object.Name] {
			p = append(p, compareUnwanted(set, live, len(expansion.Failures) > 0))
		}
	}
	slices.SortFunc(p, func(a, b *item) int { return strings.Compare(a.name, b.name) })
	return p
}

func compareWanted(ctx context.Context, set *api.ApplicationSet, wanted *generators.App, updater *updater, engine Engine) *item {
	it := &item{name: wanted.Object.Name, wanted: wanted}
	live, exists := engine.App(it.name)
	problem := wanted.Err
	if exists {
		if clash := otherOwner(set, live.Object); clash != nil {
			it.skip(clash)
			return it
		}
		it.live = &live
	}
	if problem == nil {
		problem = engine.Validate(wanted.Object)
	}
	switch {
	case problem != nil:
		it.skip(problem)
	case !exists:
		it.change = model.SetCreate
	case live.Object.DeletionTimestamp != nil:
		it.change, it.note = model.SetDeleting, "It is made again once it has gone."
	default:
		it.compareLive(ctx, set, updater)
	}
	return it
}

func (it *item) compareLive(ctx context.Context, set *api.ApplicationSet, updater *updater) {
	switch edits, err := updater.edits(ctx, it.live.Object, it.wanted.Object); {
	case err != nil:
		it.skip(err)
	case len(edits) == 0:
	case set.Spec.SyncPolicy.Updates():
		it.change = model.SetUpdate
	default:
		it.change, it.note = model.SetKeep, "It differs from the template, and the policy "+set.Spec.SyncPolicy.ApplicationsSync+" updates nothing."
	}
}

func compareUnwanted(set *api.ApplicationSet, live App, doubt bool) *item {
	it := &item{name: live.Object.Name, live: &live, change: model.SetKeep}
	switch {
	case live.Object.DeletionTimestamp != nil:
		it.change = model.SetDeleting
	case doubt:
		it.note = "It is left as it is while the set cannot be read in full."
	case !set.Spec.SyncPolicy.Deletes():
		it.note = "It is no longer generated, and the policy " + set.Spec.SyncPolicy.ApplicationsSync + " deletes nothing."
	default:
		it.change = model.SetDelete
	}
	return it
}

// otherOwner says who else controls an app, if anyone does.
func otherOwner(set *api.ApplicationSet, app *api.Application) error {
	switch owner := metav1.GetControllerOfNoCopy(app); {
	case owner == nil || owner.UID == set.UID:
		return nil
	case owner.Kind == api.ApplicationSetKind.Kind && owner.Name == set.Name:
		return fmt.Errorf("it belongs to an earlier set named %s. It is made again once Kubernetes has deleted it", set.Name)
	default:
		return fmt.Errorf("it belongs to %s %s. Give it another name in one of the two", owner.Kind, owner.Name)
	}
}

// deferDeletions lets only the last step that still has apps to lose go ahead.
func deferDeletions(p plan) {
	last := 0
	for _, it := range p.with(model.SetDelete, model.SetDeleting) {
		if it.wanted == nil {
			last = max(last, it.step)
		}
	}
	for _, it := range p.with(model.SetDelete) {
		if it.step < last {
			it.note = fmt.Sprintf("It is deleted once the apps of step %d have gone.", last)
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
		it.note = "It is deleted once app " + p[missing].name + " has been made, which may take over its objects."
	}
}

// deferred reports a deletion whose turn has not come.
func (it *item) deferred() bool { return it.change == model.SetDelete && it.note != "" }
