package branchplan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

const (
	// parallel is how many apps of one plan are rendered and checked at once.
	parallel = 4
	// deepest is how far apps of apps are followed.
	deepest  = 10
	mostApps = 5000
)

type key struct {
	id    string
	isSet bool
}

// versions are those before the merge and after it. One is nil for something that is created or deleted.
type versions[T any] struct{ before, after *T }

// target is an app or an ApplicationSet that the merge may change.
type target struct {
	key
	app versions[api.Application]
	set versions[api.ApplicationSet]
	// by is the result that declares it differently than before. It is nil if only its files change.
	by *result
}

func (t *target) sameAs(other *target) bool {
	return reflect.DeepEqual(t.app, other.app) && reflect.DeepEqual(t.set, other.set)
}

// result is what the merge would do to one target.
type result struct {
	model.AppPlan
	target *target
	// quiet marks one that has nothing to report of itself.
	quiet    bool
	children []*target
	// refusedByProject marks a rejection that another version of the project might lift.
	refusedByProject bool
	// server is the app's destination.
	server  string
	secrecy secrecy
	hidden  *render.Hidden
	// plainDiffs rest on no live value.
	plainDiffs []model.Diff
	plain      []model.Ref
}

// settle plans what the merge touches, and then again whatever those results declare differently, until nothing changes.
func (r *run) settle(ctx context.Context) (all []*result, unsettled error) {
	touched, results := r.touched(ctx), map[key]*result{}
	for depth := 0; ctx.Err() == nil; depth++ {
		targets := withChildren(touched, results)
		maps.DeleteFunc(results, func(k key, _ *result) bool { return targets[k] == nil })
		due := slices.DeleteFunc(slices.Collect(maps.Values(targets)), func(t *target) bool { return results[t.key] != nil && results[t.key].target.sameAs(t) })
		if len(targets) > mostApps {
			unsettled = fmt.Errorf("the merge changes more than %d apps, and not all were planned", mostApps)
		} else if depth == deepest && len(due) > 0 {
			unsettled = fmt.Errorf("apps declare apps more than %d levels deep, and not all were planned", deepest)
		}
		if len(due) == 0 || unsettled != nil {
			break
		}

		planned := make([]*result, len(due))
		var group errgroup.Group
		group.SetLimit(parallel)
		for i, t := range due {
			group.Go(func() error {
				planned[i] = r.planTarget(ctx, t)
				return nil
			})
		}
		_ = group.Wait() // Each failure is in its result.
		for _, found := range planned {
			results[found.target.key] = found
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(results)), func(found *result) bool { return found.quiet }), unsettled
}

func (r *run) planTarget(ctx context.Context, t *target) *result {
	found := &result{target: t, AppPlan: model.AppPlan{Name: t.id, IsSet: t.isSet, Verdict: model.PlanSyncs}}
	if t.by != nil {
		found.secrecy = t.by.secrecy.inherited()
	}
	err := r.config.Watchdog.Guard("a plan", "planning "+t.id, func() error {
		if t.isSet {
			return r.planSet(ctx, found)
		}
		return r.planApp(ctx, found)
	})
	if err != nil {
		found.fail(err)
	}
	return found
}

// touched returns the apps and sets that read the branch, less the apps whose renders are known to stay.
func (r *run) touched(ctx context.Context) (targets []*target) {
	stays := map[string]bool{}
	for _, id := range slices.Concat(untouched(ctx, r.config.Apps, r.merge), r.config.UntouchedElsewhere(ctx, r.branch)) {
		stays[id] = true
	}
	for _, a := range r.config.Apps.Members() {
		if app := a.Object(); app.DeletionTimestamp == nil && !stays[a.ID] && slices.ContainsFunc(a.Reads(), r.merge.Moves) {
			targets = append(targets, &target{key: key{id: a.ID}, app: versions[api.Application]{app, app}})
		}
	}
	for _, s := range r.config.Sets.All() {
		set := s.Peer().Object
		reads := slices.ContainsFunc(generators.Repositories(set.Spec.Generators), func(url string) bool { return generators.IsTemplated(url) || r.merge.In(url) })
		if reads && set.DeletionTimestamp == nil {
			targets = append(targets, &target{key: key{s.ID, true}, set: versions[api.ApplicationSet]{set, set}})
		}
	}
	return targets
}

// withChildren lets what a parent declares take the place of what is live.
func withChildren(touched []*target, results map[key]*result) map[key]*target {
	targets := map[key]*target{}
	for _, k := range slices.SortedFunc(maps.Keys(results), func(a, b key) int { return cmp.Compare(a.id, b.id) }) {
		for _, child := range results[k].children {
			// One parent drops it, and another takes it up.
			if other := targets[child.key]; other != nil {
				moved := *child
				if child.app.after == nil && child.set.after == nil {
					moved = *other
				}
				moved.app.before, moved.set.before = cmp.Or(other.app.before, child.app.before), cmp.Or(other.set.before, child.set.before)
				child = &moved
			}
			targets[child.key] = child
		}
	}
	for _, t := range touched {
		targets[t.key] = cmp.Or(targets[t.key], t)
	}
	return targets
}

// declaredApp is a manifest as it would stand in the cluster: with the status, and the annotations, of the live app of its name.
func (r *run) declaredApp(id string, manifest *api.Application) *api.Application {
	live, exists := r.config.Apps.Registry.Find(id)
	if manifest == nil || !exists {
		return manifest
	}
	app, stored := *manifest, live.Object()
	app.UID, app.Status, app.Annotations = stored.UID, stored.Status, map[string]string{}
	for _, kept := range []string{api.AnnotationManaged, api.AnnotationSkipReconcile} {
		if value, ok := stored.Annotations[kept]; ok {
			app.Annotations[kept] = value
		}
	}
	maps.Copy(app.Annotations, manifest.Annotations)
	return &app
}

// childApp is for an app that a parent or a set declares. One that exists already is updated, whoever declared it before.
func (r *run) childApp(by *result, id string, before, after *api.Application) *target {
	t := &target{key: key{id: id}, by: by, app: versions[api.Application]{r.declaredApp(id, before), r.declaredApp(id, after)}}
	if live, exists := r.config.Apps.Registry.Find(id); exists && (before == nil || after == nil) {
		t.app.before = live.Object()
	}
	return t
}

// childSet is childApp for an ApplicationSet.
func (r *run) childSet(by *result, id string, before, after *api.ApplicationSet) *target {
	t := &target{key: key{id, true}, by: by, set: versions[api.ApplicationSet]{before, after}}
	if live, exists := r.config.Sets.Find(id); exists && (before == nil || after == nil) {
		t.set.before = live.Peer().Object
	}
	return t
}

func actionOf[T any](v versions[T]) model.Action {
	switch {
	case v.before == nil:
		return model.ActionCreate
	case v.after == nil:
		return model.ActionDelete
	}
	return model.ActionUpdate
}
