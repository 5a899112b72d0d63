package pages

import (
	"context"
	"slices"

	"headway/store"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

// changesPage shows what one operation changed, or each of those that led from the oldest of several to the newest.
func changesPage(v *visit) (views.Page, error) {
	ids := v.form["operation"]
	if len(ids) == 0 || len(ids) > pageSize {
		return views.Page{}, model.Errorf(model.Invalid, "choose from 1 to %d operations", pageSize)
	}
	var chosen []*model.Operation
	for _, id := range ids {
		op, err := v.service.History.Operation(v.ctx, id)
		if err != nil {
			return views.Page{}, err
		}
		if chosen = append(chosen, op); op.App != chosen[0].App {
			return views.Page{}, auth.ErrDenied
		}
	}
	slices.SortFunc(chosen, func(a, b *model.Operation) int { return a.StartedAt.Compare(b.StartedAt) })
	oldest, newest := chosen[0], chosen[len(chosen)-1]
	page := views.Changes{App: newest.App, Linked: v.sees(newest.App), Since: views.When(oldest.ID != newest.ID, oldest)}
	// The record of an operation that has ended stays as it is.
	stamp := views.When(newest.Running(), v.service.History.Version(v.ctx))
	page.Operations = load(v, "changes", stamp, longLife, func(ctx context.Context) ([]views.OperationChanges, error) {
		return changesBetween(ctx, v, oldest, newest)
	})
	return views.Page{Title: "What changed in " + newest.App, Body: views.ChangesPage(page)}, nil
}

// changesBetween is newest first, and leaves out the oldest unless that is the only one.
func changesBetween(ctx context.Context, v *visit, oldest, newest *model.Operation) (all []views.OperationChanges, err error) {
	ops := []*model.Operation{newest}
	if oldest.ID != newest.ID {
		between, err := v.service.History.Operations(ctx, store.Filter{App: newest.App, Before: newest.ID, Search: store.Search{From: oldest.StartedAt}, Limit: pageSize + 1})
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(between, func(op *model.Operation) bool { return op.ID == oldest.ID })
		if at < 0 {
			return nil, model.Errorf(model.Invalid, "more than %d operations lie between these: choose two that are closer", pageSize)
		}
		ops = append(ops, between[:at]...)
	}
	for _, listed := range ops {
		op, changes, err := v.service.History.Changes(ctx, listed.ID)
		if err != nil {
			return nil, err
		}
		shown := views.OperationChanges{Operation: op, Diffs: v.diffsView(nil)}
		for _, change := range changes {
			shown.Done = append(shown.Done, model.Step{Ref: change.Ref, Action: change.Action})
			shown.Diffs.List = append(shown.Diffs.List, model.Diff{
				Ref: change.Ref, Prune: change.Action == model.ActionPrune, Before: asYAML(change.Before), After: asYAML(change.After), Note: change.Note,
			})
		}
		all = append(all, shown)
	}
	return all, nil
}
