package service

import (
	"context"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/web/auth"
)

// SetEngine has the ApplicationSets.
type SetEngine interface {
	Sets() []*model.Set
	Set(name string) (*model.Set, bool)
	RefreshSet(ctx context.Context, name string) error
	GenerateApps(ctx context.Context, set *api.ApplicationSet) ([]*api.Application, error)
	SaveSet(ctx context.Context, set *api.ApplicationSet, change func(*api.ApplicationSet) error) (saved *api.ApplicationSet, created bool, err error)
	DeleteSet(ctx context.Context, id string) error
	ConfirmSetDeletion(ctx context.Context, name, code, actor string) error
}

var errSetsNotListed = model.Errorf(model.Unavailable, "Headway has not yet listed the ApplicationSets")

// Sets are the ApplicationSets.
type Sets struct {
	apps   *Apps
	engine SetEngine
}

// Visible returns all the sets that are known so far and that the caller may see, by name.
func (s *Sets) Visible(ctx context.Context) (seen []*model.Set) {
	changes.Follow(ctx, changes.Sets)
	v := s.apps.viewer(ctx)
	for _, set := range s.engine.Sets() {
		if v.CanIn(auth.GetSet, set.Project(), set.ID) {
			seen = append(seen, v.set(set))
		}
	}
	return seen
}

// List returns those of them that fit the filter.
func (s *Sets) List(ctx context.Context, filter Filter) ([]*model.Set, error) {
	matches, err := filter.matcher()
	if err != nil {
		return nil, err
	}
	unlisted, seen := s.apps.engine.Ready(), s.Visible(ctx)
	if unlisted != nil && len(seen) == 0 {
		return nil, errSetsNotListed
	}
	return keep(seen, func(set *model.Set) bool { return matches(set.Object, set.Project()) }), nil
}

// Get fails with auth.ErrDenied, also when there is no such set.
func (s *Sets) Get(ctx context.Context, name string) (*model.Set, error) {
	set, err := s.wholeSet(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.apps.viewer(ctx).set(set), nil
}

// Find is Get for clients that must tell a missing set from a hidden one, as "argocd appset create" must. It tells those
// who could find out anyway: who may create a set of that name, or see one in every project.
func (s *Sets) Find(ctx context.Context, id string) (*model.Set, error) {
	// Asked first, as a set that is missing from a list that is not whole may still exist.
	unlisted, access, caller := s.apps.engine.Ready(), s.apps.engine.Access(), auth.From(ctx)
	if _, exists := s.engine.Set(id); exists {
		return s.Get(ctx, id)
	}
	if unlisted != nil || access == nil {
		return nil, errSetsNotListed
	}
	mayCreate := func(p *api.AppProject) bool { return caller.CanIn(auth.CreateSet, p.Name, id) }
	if caller.CanIn(auth.GetSet, "*", id) || slices.ContainsFunc(access.Projects, mayCreate) {
		return nil, model.Errorf(model.NotFound, "applicationsets.argoproj.io %q not found", id)
	}
	return nil, auth.ErrDenied
}

func (s *Sets) wholeSet(ctx context.Context, name string) (*model.Set, error) {
	changes.Follow(ctx, changes.Sets)
	set, ok := s.engine.Set(name)
	if !ok || !auth.From(ctx).CanIn(auth.GetSet, set.Project(), name) {
		return nil, auth.ErrDenied
	}
	return set, nil
}

// Refresh needs only the permission to see the set, as the refresh of an app does.
func (s *Sets) Refresh(ctx context.Context, name string) error {
	if _, err := s.wholeSet(ctx, name); err != nil {
		return err
	}
	return s.engine.RefreshSet(ctx, name)
}

// MayConfirmDeletion checks for the permissions to update the set and to delete each app that it holds.
func (*Sets) MayConfirmDeletion(ctx context.Context, set *model.Set) error {
	caller := auth.From(ctx)
	if !caller.CanIn(auth.UpdateSet, set.Project(), set.ID) {
		return auth.Lacks(auth.UpdateSet)
	}
	if slices.ContainsFunc(set.Held(), func(app model.SetApp) bool { return !caller.CanIn(DeleteApp.Permission, app.Project, app.Name) }) {
		return auth.Lacks(auth.Delete)
	}
	return nil
}

// ConfirmDeletion releases the held deletion with this code.
func (s *Sets) ConfirmDeletion(ctx context.Context, name, code string) error {
	return s.apps.run(ctx, change{action: "confirm-set-deletion", detail: fmt.Sprintf("set %s: %s", name, code)}, func(actor string) error {
		set, err := s.wholeSet(ctx, name)
		if err != nil {
			return err
		}
		if err := s.MayConfirmDeletion(ctx, set); err != nil {
			return err
		}
		// The permissions were checked for the apps of this snapshot, so it must be the one that the code stands for.
		if code == "" || code != set.HeldDeletion {
			return model.Errorf(model.Conflict, "the apps that the ApplicationSet would delete are no longer those that were shown")
		}
		return s.engine.ConfirmSetDeletion(ctx, name, code, actor)
	})
}
