package branchplan

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

// planSet finds the apps that an ApplicationSet would create, change and delete. It reports itself only if it fails.
func (r *run) planSet(ctx context.Context, found *result) error {
	v := found.target.set
	set := cmp.Or(v.after, v.before)
	found.Action, found.Project, found.quiet = actionOf(v), generators.Project(set), true
	// A set can send a Secret to any address, which is why only admins write them.
	var live *api.ApplicationSet
	if s, ok := r.config.Sets.Find(found.Name); ok {
		live = s.Peer().Object
	}
	isLive := live != nil && reflect.DeepEqual(fields.Plain(set.Spec.Generators), fields.Plain(live.Spec.Generators))
	switch callsOut := v.after != nil && generators.CallsOut(v.after.Spec.Generators); {
	case !r.trusted && (callsOut || v.after != nil && found.target.by != nil):
		return unknownError{errors.New("for a fork's revision, no ApplicationSet runs that it has changed, or that calls a plugin or a git host's API")}
	case callsOut && !isLive:
		return unknownError{errors.New("its generators call a plugin or a git host's API, and do not run before they are merged")}
	}
	var permit func(url string) error
	if !r.trusted {
		found.secrecy.text, permit = true, func(url string) error {
			if r.merge.In(url) || slices.Contains(generators.Repositories(set.Spec.Generators), url) {
				return nil
			}
			return errFork
		}
	}

	was, will := r.config.Sets.WhatIf(ctx, found.Name, v.before, v.after, r.merge, permit)
	if err := newFailure(was, will); err != nil {
		return err
	}
	before, after := byName(was), byName(will)
	namespaces, policy := r.config.Settings.AppNamespaces(), set.Spec.SyncPolicy
	for _, name := range slices.Sorted(maps.Keys(after)) {
		id := namespaces.ID(set.Namespace, name)
		if _, exists := r.config.Apps.Registry.Find(id); !reflect.DeepEqual(before[name], after[name]) && (policy.Updates() || !exists) {
			found.children = append(found.children, r.childApp(found, id, before[name], after[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		// While a generator fails, a set deletes nothing.
		if after[name] == nil && len(will.Failures) == 0 && (policy.Deletes() || v.after == nil) {
			found.children = append(found.children, r.childApp(found, namespaces.ID(set.Namespace, name), before[name], nil))
		}
	}
	return nil
}

func failuresOf(x *generators.Expansion) (all []error) {
	for _, failure := range x.Failures {
		all = append(all, failure.Err)
	}
	for _, app := range x.Apps {
		if app.Err != nil {
			all = append(all, model.Errorf(model.Invalid, "app %s: %w", app.Object.Name, app.Err))
		}
	}
	return all
}

// newFailure returns the first that the set did not have before, or that keeps the merge's effect from being seen.
func newFailure(was, will *generators.Expansion) error {
	old := failuresOf(was)
	for _, err := range failuresOf(will) {
		if model.IsFault(err) || errors.Is(err, errFork) {
			return err
		}
		if !slices.ContainsFunc(old, func(other error) bool { return other.Error() == err.Error() }) {
			return model.Errorf(model.Invalid, "%w", err)
		}
	}
	return nil
}

func byName(x *generators.Expansion) map[string]*api.Application {
	apps := map[string]*api.Application{}
	for _, app := range x.Apps {
		apps[app.Object.Name] = app.Object
	}
	return apps
}
