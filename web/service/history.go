package service

import (
	"context"
	"time"

	"headway/store"
	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/web/auth"
)

// History reads past operations and the audit trail.
type History struct {
	apps  *Apps
	store *store.Store
}

// Operations lists those that the caller may see, newest first and without steps. filter.Visible may narrow them further.
func (s *History) Operations(ctx context.Context, filter store.Filter) ([]*model.Operation, error) {
	v, wanted := s.apps.viewer(ctx), filter.Visible
	filter.Visible = func(project, app string) bool { return (wanted == nil || wanted(project, app)) && v.Sees(project, app) }
	ops, err := s.store.Operations(ctx, filter)
	for i, op := range ops {
		ops[i] = v.censor(op.Project, op.App).operation(op)
	}
	return ops, err
}

// Operation prefers the engine's copy, which is there even when the store cannot write.
func (s *History) Operation(ctx context.Context, id string) (op *model.Operation, err error) {
	for _, app := range s.apps.engine.Apps() {
		if app.Operation != nil && app.Operation.ID == id {
			changes.Follow(ctx, changes.App(app.ID))
			op = app.Operation
		}
	}
	if op != nil && len(op.Attempts) == 0 { // The list may leave them out.
		app, ok := s.apps.engine.App(op.App)
		if op = nil; ok && app.Operation != nil && app.Operation.ID == id {
			op = app.Operation
		}
	}
	if op == nil {
		changes.Follow(ctx, changes.History)
		if op, err = s.store.Operation(ctx, id); err != nil && model.CodeOf(err) != model.NotFound {
			return nil, err
		}
	} else if op.Running() {
		// The history, which lists are read from, can have the end sooner than a replica that does not run the app.
		if saved, err := s.store.Operation(ctx, id); err == nil && !saved.Running() && len(saved.Attempts) >= len(op.Attempts) {
			op = saved
		}
	}
	v := s.apps.viewer(ctx)
	if op == nil || !v.Sees(op.Project, op.App) {
		return nil, auth.ErrDenied
	}
	return v.censor(op.Project, op.App).operation(op), nil
}

// Changes returns an operation, and what it did to each object.
func (s *History) Changes(ctx context.Context, id string) (*model.Operation, []model.Change, error) {
	op, err := s.Operation(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	made, err := s.store.Changes(ctx, id)
	return op, made, err
}

// Version grows whenever the history may have more.
func (s *History) Version(ctx context.Context) uint64 {
	changes.Follow(ctx, changes.History)
	return s.apps.engine.Changes().Version(changes.History)
}

// Audit lists the audit trail, newest first.
func (s *History) Audit(ctx context.Context, filter store.AuditFilter) ([]store.AuditEntry, error) {
	if err := ReadAudit.check(ctx); err != nil {
		return nil, err
	}
	return s.store.Audit(ctx, filter)
}

// ParseSearch limits a search to the days from the first to the last, in UTC. Either may be empty.
func ParseSearch(search store.Search, first, last string) (store.Search, error) {
	var errFirst, errLast error
	if first != "" {
		search.From, errFirst = time.Parse(time.DateOnly, first)
	}
	if last != "" {
		search.To, errLast = time.Parse(time.DateOnly, last)
		search.To = search.To.AddDate(0, 0, 1)
	}
	const longest = 1000
	switch {
	case errFirst != nil || errLast != nil:
		return search, model.Errorf(model.Invalid, "write a day as 2026-01-31")
	case len(search.Words)+len(search.App)+len(search.Actor)+len(search.Action) > longest:
		return search, model.Errorf(model.Invalid, "a search has at most %d characters", longest)
	}
	return search, nil
}
