package service

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// EditEngine checks and saves Applications.
type EditEngine interface {
	ValidateApp(ctx context.Context, app *api.Application) error
	TryRender(ctx context.Context, app *api.Application) error
	PreviewApp(ctx context.Context, app *api.Application) (*model.Preview, error)
	CreateApp(ctx context.Context, app *api.Application) (*api.Application, error)
	Outlook(ctx context.Context, app *api.Application) string
	UpdateApp(ctx context.Context, id, actor string, change func(*api.Application) error) (*api.Application, error)
}

// Edits create and change Applications.
type Edits struct {
	apps   *Apps
	engine EditEngine
}

// checkName comes before any check of permissions: a name with "_" or "/" would pass for another app.
func checkName(app *api.Application) error {
	if problems := validation.IsDNS1123Subdomain(app.Name); len(problems) > 0 {
		return model.Errorf(model.Invalid, "%q cannot be the name of an app: use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end", app.Name)
	}
	if app.Namespace != "" && len(validation.IsDNS1123Label(app.Namespace)) > 0 {
		return model.Errorf(model.Invalid, "%q cannot be the name of a namespace", app.Namespace)
	}
	return nil
}

func (s *Edits) mayCreate(ctx context.Context, app *api.Application) error {
	if err := checkName(app); err != nil {
		return err
	}
	if !auth.From(ctx).CanIn(auth.Create, app.Spec.ProjectName(), app.ID(s.apps.Namespace())) {
		return auth.Lacks(auth.Create)
	}
	return nil
}

// mayChange checks what an edit needs beside the permission to update.
func (s *Edits) mayChange(ctx context.Context, before, after *api.Application) error {
	caller, id, project := auth.From(ctx), after.ID(s.apps.Namespace()), after.Spec.ProjectName()
	if project != before.Spec.ProjectName() && !caller.CanIn(auth.Create, project, id) {
		return model.Errorf(model.Refused, "move the app to project %s: %w", project, auth.Lacks(auth.Create))
	}
	freed := before.DeletionTimestamp != nil &&
		slices.ContainsFunc(before.Finalizers, func(f string) bool { return !slices.Contains(after.Finalizers, f) })
	if freed && !caller.CanIn(auth.ForceDelete, before.Spec.ProjectName(), id) {
		return model.Errorf(model.Refused, "remove a finalizer from an app that is being deleted: %w", auth.Lacks(auth.ForceDelete))
	}
	return nil
}

// mayPropose checks that the caller could save app. If its name is taken, a preview would show that app's objects.
func (s *Edits) mayPropose(ctx context.Context, app *api.Application) error {
	id := app.ID(s.apps.Namespace())
	if _, exists := s.apps.engine.App(id); !exists {
		return s.mayCreate(ctx, app)
	}
	if err := checkName(app); err != nil {
		return err
	}
	caller := auth.From(ctx)
	old, err := s.apps.find(ctx, UpdateApp.Permission, id)
	switch {
	case err == nil:
		before := *app
		before.Spec = old.Object.Spec
		return s.mayChange(ctx, &before, app)
	case caller.CanIn(auth.Create, app.Spec.ProjectName(), id):
		return model.Errorf(model.Conflict, "the name %s is taken", app.Name)
	}
	return auth.Lacks(auth.Create)
}

// proposed checks that the caller could save app, and returns it with the credentials that they were not shown.
func (s *Edits) proposed(ctx context.Context, app *api.Application) (*api.Application, error) {
	id := app.ID(s.apps.Namespace())
	old, exists := s.apps.engine.App(id)
	if err := s.mayPropose(ctx, app); model.CodeOf(err) == model.Refused {
		c := change{action: "create", app: id, detail: "in project " + app.Spec.ProjectName()}
		if exists {
			c.action = UpdateApp.Change
		}
		return nil, audited(ctx, c, err)
	} else if err != nil {
		return nil, err
	}
	var stored *api.Application
	if exists && auth.From(ctx).CanApp(UpdateApp.Permission, old) {
		stored = old.Object
	}
	whole := app.DeepCopy()
	return whole, unmask(whole, stored)
}

func unmask(app, stored *api.Application) error {
	if err := app.Unmask(stored); err != nil {
		return model.Errorf(model.Invalid, "%w", err)
	}
	return nil
}

// Validate needs the permission to create the app, or to update it if it exists.
func (s *Edits) Validate(ctx context.Context, app *api.Application) error {
	app, err := s.proposed(ctx, app)
	if err != nil {
		return err
	}
	return s.engine.ValidateApp(ctx, app)
}

// Preview needs the permission to create the app, or to update it if it exists.
func (s *Edits) Preview(ctx context.Context, app *api.Application) (*model.Preview, error) {
	app, err := s.proposed(ctx, app)
	if err != nil {
		return nil, err
	}
	return redactedPreview(s.engine.PreviewApp(ctx, app))
}

// Outlook says what auto-sync does once the app is saved, to a caller who could save it. It is empty if that is off.
func (s *Edits) Outlook(ctx context.Context, app *api.Application) string {
	if s.mayPropose(ctx, app) != nil {
		return ""
	}
	return s.engine.Outlook(ctx, app)
}

// Create needs the permission to create an app of that name in that project.
func (s *Edits) Create(ctx context.Context, app *api.Application) (*api.Application, error) {
	var created *api.Application
	c := change{action: "create", app: app.ID(s.apps.Namespace()), detail: "in project " + app.Spec.ProjectName()}
	err := s.apps.run(ctx, c, func(string) error {
		err := cmp.Or(s.mayCreate(ctx, app), unmask(app, nil))
		if err == nil {
			created, err = s.engine.CreateApp(ctx, app)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.apps.announce(ctx, api.ApplicationKind, created, model.ReasonCreated, "created application")
	return created.Masked(), nil
}

// Update needs the permission to update the app, and for a move the permission to create it in the other project.
func (s *Edits) Update(ctx context.Context, id string, edit func(*api.Application) error) (*api.Application, error) {
	var (
		updated *api.Application
		detail  string
	)
	caller := auth.From(ctx)
	err := s.apps.need(ctx, id, UpdateApp.Permission)
	if err == nil {
		updated, err = s.engine.UpdateApp(ctx, id, caller.Actor(), func(app *api.Application) error {
			// The app may have moved since the snapshot was taken.
			if !caller.CanIn(UpdateApp.Permission, app.Spec.ProjectName(), id) {
				return auth.ErrDenied
			}
			edited := app.Masked().DeepCopy()
			if err := edit(edited); err != nil {
				return err
			}
			if err := unmask(edited, app); err != nil {
				return err
			}
			edited.Name, edited.Namespace = app.Name, app.Namespace
			detail = describeEdit(app, edited)
			if err := s.mayChange(ctx, app, edited); err != nil {
				return err
			}
			app.Spec, app.Labels, app.Annotations, app.Finalizers = edited.Spec, edited.Labels, edited.Annotations, edited.Finalizers
			return nil
		})
	}
	if audited(ctx, UpdateApp.on(id, detail), err) != nil {
		return nil, err
	}
	if detail != "" {
		s.apps.announce(ctx, api.ApplicationKind, updated, model.ReasonUpdated, "updated application: "+detail)
	}
	return updated.Masked(), nil
}

// describeEdit names the fields that changed. Their values may be secret, as Helm's often are.
func describeEdit(before, after *api.Application) string {
	var text phrases
	was, is := reflect.ValueOf(before.Spec), reflect.ValueOf(after.Spec)
	for i := range was.NumField() {
		name, _, _ := strings.Cut(was.Type().Field(i).Tag.Get("json"), ",")
		text.addIf(!reflect.DeepEqual(was.Field(i).Interface(), is.Field(i).Interface()), "spec."+name)
	}
	text.addIf(!maps.Equal(before.Labels, after.Labels), "labels")
	text.addIf(!maps.Equal(before.Annotations, after.Annotations), "annotations")
	text.addIf(!slices.Equal(before.Finalizers, after.Finalizers), "finalizers")
	return text.String()
}
