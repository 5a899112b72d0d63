package guard

import (
	"context"
	"fmt"
	"slices"

	"headway/syncer/model"
	"headway/web/auth"
)

// Sets are the engine's ApplicationSets.
type Sets interface {
	Sets() []*model.Set
	Set(name string) (*model.Set, bool)
	RefreshSet(name string) error
	ConfirmSetDeletion(ctx context.Context, name, code string) error
}

// Sets returns the sets that the caller may see, by name.
func (e *Engine) Sets(ctx context.Context) []*model.Set {
	caller := auth.From(ctx)
	var seen []*model.Set
	for _, set := range e.inner.Sets() {
		if caller.CanIn(auth.GetSet, set.Project(), set.ID) {
			seen = append(seen, e.visible(caller, set))
		}
	}
	return seen
}

// Set fails with auth.ErrDenied, also when there is no such set.
func (e *Engine) Set(ctx context.Context, name string) (*model.Set, error) {
	set, err := e.wholeSet(ctx, name)
	if err != nil {
		return nil, err
	}
	return e.visible(auth.From(ctx), set), nil
}

func (e *Engine) wholeSet(ctx context.Context, name string) (*model.Set, error) {
	set, ok := e.inner.Set(name)
	if !ok || !auth.From(ctx).CanIn(auth.GetSet, set.Project(), name) {
		return nil, auth.ErrDenied
	}
	return set, nil
}

// RefreshSet needs only the right to see the set, as the refresh of an app does.
func (e *Engine) RefreshSet(ctx context.Context, name string) error {
	if _, err := e.wholeSet(ctx, name); err != nil {
		return err
	}
	return e.inner.RefreshSet(name)
}

// MayConfirmSetDeletion checks for the rights to update the set and to delete each app that it holds.
func (*Engine) MayConfirmSetDeletion(ctx context.Context, set *model.Set) error {
	caller := auth.From(ctx)
	if !caller.CanIn(auth.UpdateSet, set.Project(), set.ID) {
		return auth.Lacks(auth.UpdateSet)
	}
	if slices.ContainsFunc(set.Held(), func(app model.SetApp) bool { return !caller.CanIn(auth.Delete, app.Project, app.Name) }) {
		return auth.Lacks(auth.Delete)
	}
	return nil
}

// ConfirmSetDeletion releases the held deletion with this code.
func (e *Engine) ConfirmSetDeletion(ctx context.Context, name, code string) error {
	return change{action: "confirm-set-deletion", detail: fmt.Sprintf("set %s: %s", name, code)}.run(ctx, func(string) error {
		set, err := e.wholeSet(ctx, name)
		if err != nil {
			return err
		}
		if err := e.MayConfirmSetDeletion(ctx, set); err != nil {
			return err
		}
		// The rights were checked for the apps of this snapshot, so it must be the one that the code stands for.
		if code == "" || code != set.HeldDeletion {
			return model.Errorf(model.Conflict, "the apps that the set would delete are no longer those that were shown")
		}
		return e.inner.ConfirmSetDeletion(ctx, name, code)
	})
}
