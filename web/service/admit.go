package service

import (
	"context"
	"errors"

	"headway/syncer/model"
	"headway/web/auth"
)

// AppRef is the app that a request names. Project, if set, is the one that the caller takes it to be in.
type AppRef struct {
	Name      string `json:"name"`
	Namespace string `json:"appNamespace,omitempty"`
	Project   string `json:"project,omitempty"`
}

// App lets a request that embeds an AppRef name its app.
func (r AppRef) App() AppRef { return r }

type appKey struct{}

// AppOf returns the app that Admit checked.
func AppOf(ctx context.Context) *model.App {
	app, _ := ctx.Value(appKey{}).(*model.App)
	return app
}

// Admit checks the rule of a route or a method, and returns the handler's context.
// The refusal of a change is recorded, with request as its detail, unless that is empty.
func (s *Service) Admit(ctx context.Context, rule auth.Rule, ref AppRef, request string) (context.Context, error) {
	caller, id, err := auth.From(ctx), "", auth.ErrDenied
	switch {
	case rule.Scope == auth.ScopePublic:
		return ctx, nil
	case !caller.SignedIn() && !caller.Anonymous:
		return ctx, auth.ErrSignIn
	case rule.Scope == auth.ScopeFiltered, rule.Scope == auth.ScopeAll && caller.Can(rule.Permission, "*"):
		return ctx, nil
	case rule.Scope == auth.ScopeApp:
		var app *model.App
		id = s.Apps.ID(ref.Namespace, ref.Name)
		if app, err = s.Apps.findIn(ctx, rule.Permission, ref.Project, id); err == nil {
			return context.WithValue(ctx, appKey{}, app), nil
		}
	}
	if errors.Is(err, auth.ErrDenied) && rule.Change != "" && request != "" && caller.SignedIn() {
		caller.Audit(ctx, rule.Change, id, request, err)
	}
	return ctx, err
}

// findIn is find, but says "not found" to a caller who names a project in which they would see the app.
func (s *Apps) findIn(ctx context.Context, p auth.Permission, project, id string) (*model.App, error) {
	// Asked first, as an app that is missing from a list that is not whole may still exist.
	unlisted := s.engine.Ready()
	app, err := s.find(ctx, p, id)
	notFound := model.Errorf(model.NotFound, "applications.argoproj.io %q not found in project %q", id, project)
	switch {
	case err == nil && project != "" && project != app.Object.Spec.ProjectName():
		return nil, notFound
	case err != nil && unlisted != nil:
		return nil, ErrNotListed
	case err != nil && project != "":
		if exists, unknown := s.Exists(ctx, project, id); !exists && unknown == nil {
			return nil, notFound
		}
	}
	return app, err
}
