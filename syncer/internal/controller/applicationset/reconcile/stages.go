package reconcile

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"headway/syncer/api"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

func changeApps(verb func(*item) Verb, items plan) []Effect {
	if len(items) == 0 {
		return nil
	}
	changes := make([]Change, len(items))
	for i, it := range items {
		changes[i] = Change{Verb: verb(it), Name: it.name, Live: it.live, Sync: it.sync, ConfirmedBy: it.confirmedBy}
		if it.wanted != nil {
			changes[i].Wanted = it.wanted.Object
		}
	}
	return []Effect{ChangeApps{Changes: changes}}
}

func plannedVerb(it *item) Verb { return Verb(it.change) }

func (p *pass) dueDeletions() plan {
	return slices.DeleteFunc(p.plan.with(model.SetDelete), func(it *item) bool { return it.deferred })
}

// apply creates and updates apps.
func (p *pass) apply() (effects []Effect) {
	_, refreshAsked := p.Set.Annotations[api.AnnotationSetRefresh]
	// Deletion in reverse order needs the finalizer.
	lacksFinalizer := reverses(p.Set) && p.Set.DeletionTimestamp == nil && !slices.Contains(p.Set.Finalizers, api.FinalizerResources)
	if refreshAsked || lacksFinalizer {
		effects = append(effects, EditSet{AddFinalizer: lacksFinalizer})
	}
	writes := p.plan.with(model.SetCreate, model.SetUpdate)
	if len(writes)+len(p.dueDeletions()) == 0 {
		return effects
	}
	effects = append(effects, ConfirmSet{})
	// The hold is recorded before any app is created, since new apps would hide its reason from a restart.
	if p.held.code != "" && p.Set.Status.Condition(api.DeletionHeld).Type == "" {
		effects = append(effects, p.writeStatus()...)
	}
	return append(effects, changeApps(plannedVerb, writes)...)
}

// delete deletes apps, or releases those of a deleted set that must not delete them.
func (p *pass) delete() []Effect {
	if p.holdsDeletedSet() && !p.Set.Spec.SyncPolicy.Deletes() {
		return changeApps(func(*item) Verb { return Release }, p.plan)
	}
	return changeApps(plannedVerb, p.dueDeletions())
}

func (p *pass) holdsDeletedSet() bool {
	return p.planned && p.Set.DeletionTimestamp != nil && slices.Contains(p.Set.Finalizers, api.FinalizerResources)
}

// finish lets a deleted set go: at once, after its apps have gone in order, or after they have been released.
// For any other it starts the syncs whose turn has come.
func (p *pass) finish() []Effect {
	switch {
	case p.planned && p.Set.DeletionTimestamp == nil:
		return p.roll()
	case !p.holdsDeletedSet(), p.plan.failed(), reverses(p.Set) && p.Set.Spec.SyncPolicy.Deletes() && len(p.plan.with(model.SetDelete, model.SetDeleting)) > 0:
		return nil
	}
	return []Effect{EditSet{RemoveFinalizer: true}}
}

// dueSync is when an app was first seen to need a sync to some revisions.
type dueSync struct {
	revisions string
	since     time.Time
}

func (p *pass) roll() []Effect {
	due := map[string]dueSync{}
	for _, it := range p.plan {
		if it.sync == nil {
			continue
		}
		due[it.name] = p.due[it.name]
		if revisions := strings.Join(it.sync.AllRevisions(), ","); due[it.name].since.IsZero() || due[it.name].revisions != revisions {
			due[it.name] = dueSync{revisions, p.now}
		}
	}
	p.due = due
	// An app that a failed generator or template has left as it was would pass for one that is done.
	ready := p.rollout.ready()
	if len(p.Generated.Failures) > 0 || len(ready) == 0 {
		return nil
	}
	// An earlier step may look done only because it has not yet seen the commit.
	var refresh RefreshApps
	for _, it := range ready {
		if since := due[it.name].since; since.After(refresh.Since) {
			refresh.Since = since
		}
	}
	var earlier []peers.App
	for _, step := range p.rollout.steps[:p.rollout.open-1] {
		for _, it := range step.apps {
			if earlier = append(earlier, *it.live); !it.live.ReadSince(refresh.Since) {
				refresh.IDs = append(refresh.IDs, it.live.ID)
			}
		}
	}
	if len(refresh.IDs) > 0 {
		return []Effect{refresh}
	}
	syncs := changeApps(func(*item) Verb { return Sync }, ready)[0].(ChangeApps)
	syncs.Basis = earlier
	return []Effect{ConfirmSet{}, syncs}
}

func (p *pass) writeStatus() []Effect {
	if p.status = p.newStatus(); equality.Semantic.DeepEqual(p.status, p.Set.Status) {
		return nil
	}
	return []Effect{WriteStatus{Status: p.status}}
}
