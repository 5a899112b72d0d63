// Package diff says whether an app's live objects equal its manifests, and how they differ.
//
// The API server decides, by a dry run, so defaults and other spellings never show as drift. Verdicts
// are cached by content: with nothing changed, a comparison sends no request. Whatever
// leaves this package for a person to read has the values of Secrets masked.
package diff

import (
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Input is an app, its manifests and its cluster.
type Input struct {
	App *api.Application
	ID  string
	// Manifests may be empty. The result is then what the app owns.
	Manifests []*manifest.Manifest
	// Unrendered means that no render stands behind Manifests, as when the app is being deleted.
	Unrendered bool
	View       *kube.View
	Access     kube.Access
	Cache      *Cache
	Settings   *settings.Snapshot
	// Guard runs work that has a goroutine of its own, and turns a panic into its error.
	Guard func(doing string, work func() error) error
	// Permit is the project's verdict on an object. What it refuses is not even read.
	Permit func(model.Ref) error
	// Previous, if any, is the app's last result, parts of which are used again.
	Previous *Result
	// ReadOnly sends no dry run, and Fresh trusts no cached verdict.
	ReadOnly, Fresh bool
}

// Result is the outcome of a comparison. It is never changed once returned.
type Result struct {
	// Items are the manifests in their order, and then the objects that only the cluster has.
	Items      []Item
	Status     api.SyncCode
	Health     model.Health
	Conditions []api.Condition
	// Partial is why something could not be read. Nothing may be pruned while it is set.
	Partial error
	// Recheck, unless it is zero, is when a verdict that rests on a refusal is due to be tried again.
	Recheck time.Time

	prepared map[digest]*prepared
}

// Item is the verdict on one object.
type Item struct {
	Ref model.Ref
	// Desired is the manifest as it is applied: in its namespace, normalized and with its tracking metadata. It is nil for an extraneous object.
	Desired *manifest.Manifest
	Live    *kube.Entry
	// Status is empty for a hook.
	Status      api.SyncCode
	Hook, Prune bool
	// Checked means that the API server accepted a dry run of Desired against this very object.
	Checked bool
	// Rejected is the dry run's refusal, Forbidden the project's, and Unreadable why there is no verdict.
	Rejected, Forbidden, Unreadable error
	// SharedWith is the other app whose tracking annotation the live object carries.
	SharedWith string

	// sum is the hash of Desired, and drift the fields that differ.
	sum   digest
	drift []model.FieldChange
	// autoscaled means that another of the app's manifests scales this object.
	autoscaled bool
}

// comparison is one call of Compare.
type comparison struct {
	Input
	rules  *ignoreRules
	result *Result
	report report
	// declared holds every object that the manifests name, those that are never applied included.
	declared map[model.Ref]bool
}

// Compare judges each object of an app, and has the view watch them. It fails only when the cluster is down or ctx ends.
func Compare(ctx context.Context, in Input) (*Result, error) {
	if err := in.View.Connected(ctx); err != nil {
		return nil, err
	}
	c := &comparison{Input: in, rules: rulesOf(in), result: &Result{}, declared: map[model.Ref]bool{}}
	c.prepareAll()
	known := c.known()
	if err := in.View.Watch(ctx, append(c.wanted(), known...)); err != nil {
		return nil, err
	}
	found, err := c.search(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.judgeAll(ctx); err != nil {
		return nil, err
	}
	c.addExtraneous(known, found)
	c.noteFieldConflicts()
	c.noteNamespaceClashes()
	c.result.Status, c.result.Health = c.status(), c.health()
	c.result.Conditions = c.report.conditions()
	return c.result, nil
}

func (in Input) permit(ref model.Ref) error {
	if in.Permit == nil {
		return nil
	}
	return in.Permit(ref)
}

func (in Input) excluded(ref model.Ref) bool {
	return in.Settings.Excluded(in.View.Server(), ref.GroupKind())
}

// Covers reports whether the settings and the cluster's Secret let Headway look at an object.
func (in Input) Covers(ref model.Ref) bool { return !in.excluded(ref) && in.View.Reaches(ref) }

// Forbids reports whether the app's project refuses an object.
func (in Input) Forbids(ref model.Ref) bool { return in.permit(ref) != nil }

func (c *comparison) wanted() []model.Ref {
	refs := make([]model.Ref, 0, len(c.result.Items))
	for _, item := range c.result.Items {
		if item.Forbidden == nil {
			refs = append(refs, item.Ref)
		}
	}
	return refs
}

// known returns the objects that the status lists and the manifests do not. They say where to look for tracked objects.
func (c *comparison) known() []model.Ref {
	var refs []model.Ref
	for _, resource := range c.App.Status.Resources {
		ref := model.Ref{Group: resource.Group, Kind: resource.Kind, Namespace: resource.Namespace, Name: resource.Name}
		if !c.declared[ref] && c.Covers(ref) && !c.Forbids(ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// search has the view watch the app's objects of kinds that neither the manifests nor the status name, and returns those that are new to it.
func (c *comparison) search(ctx context.Context) ([]model.Ref, error) {
	tracked := c.View.Tracked()
	// An app that has objects and no status was restored, or made again. Its first verdict must not miss any.
	restored := c.Previous == nil && len(c.App.Status.Resources) == 0 && len(tracked) > 0
	switch {
	case c.Fresh, restored:
		c.View.SearchNow(ctx)
	case c.Previous == nil, c.App.Annotations[api.AnnotationRefresh] != "":
		c.View.SearchSoon()
	}
	found := slices.DeleteFunc(c.View.Found(), func(ref model.Ref) bool { return c.declared[ref] || !c.Covers(ref) || c.Forbids(ref) })
	watched := slices.Clone(found)
	for _, live := range tracked {
		// While Headway only observes, no status will name it.
		if c.ReadOnly && !c.declared[live.Ref] && len(live.Owners) == 0 {
			watched = append(watched, live.Ref)
		}
	}
	if len(watched) == 0 {
		return nil, nil
	}
	return found, c.View.Watch(ctx, watched)
}

// readable records what is wrong with the cache for an object, and returns the error if it is of no use.
func (c *comparison) readable(ref model.Ref) error {
	unreadable, lagging := c.View.Trouble(ref)
	switch {
	case unreadable != nil:
		c.unreadable(unreadable)
	case lagging != nil:
		c.report.add(api.ComparisonWarning, lagging.Error()+". Changes there are noticed late")
	}
	return unreadable
}

func (c *comparison) unreadable(err error) {
	c.report.add(api.ComparisonError, err.Error())
	if c.result.Partial == nil {
		c.result.Partial = err
	}
}

// addExtraneous adds what carries the app's tracking annotation and is not in its manifests.
func (c *comparison) addExtraneous(known, found []model.Ref) {
	listed := map[model.Ref]bool{}
	for _, ref := range slices.Concat(known, found) {
		// It stays in the result, or the status would forget where to look for it.
		if err := c.readable(ref); err != nil && !listed[ref] {
			listed[ref] = true
			c.result.Items = append(c.result.Items, Item{Ref: ref, Status: api.SyncUnknown, Unreadable: err})
		}
	}
	for _, live := range c.View.Tracked() {
		if c.declared[live.Ref] || listed[live.Ref] || len(live.Owners) > 0 || c.excluded(live.Ref) || c.keepsNamespace(live.Ref, known) {
			continue
		}
		item := Item{Ref: live.Ref, Live: live, Forbidden: c.permit(live.Ref), Hook: live.Annotations.IsHook()}
		switch {
		case item.Forbidden != nil:
			item.Status = api.SyncUnknown
		case !item.Hook:
			item.Status, item.Prune = api.OutOfSync, true
		}
		c.result.Items = append(c.result.Items, item)
	}
}
