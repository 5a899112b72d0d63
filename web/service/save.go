package service

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// SaveOptions are those of Argo CD's API.
type SaveOptions struct {
	SkipValidation bool
	// Upsert lets Apply change an app that exists.
	Upsert bool
}

// Apply validates and creates an app. The same app again succeeds, and a different one of that name needs Upsert.
func (s *Edits) Apply(ctx context.Context, app *api.Application, options SaveOptions) (*api.Application, error) {
	id := app.ID(s.apps.Namespace())
	app.Spec.Normalize()
	// Without the permission, creating is still tried, so that the refusal is recorded.
	if !auth.From(ctx).CanIn(auth.Create, app.Spec.Project, id) {
		return s.Create(ctx, app)
	}
	old, err := s.apps.Get(ctx, id)
	if err != nil {
		if err := s.validateChange(ctx, options, nil, app); err != nil {
			return nil, err
		}
		return s.Create(ctx, app)
	}
	unchanged := func(object *api.Application) bool {
		object = object.DeepCopy()
		object.Spec.Normalize()
		merged := object.DeepCopy()
		merge(merged, app)
		return SameJSON(merged, object)
	}
	// The same app may come with its credentials, or as it was shown.
	stored, exists := s.apps.engine.App(id)
	switch {
	case old.Deleting():
		return nil, model.Errorf(model.Conflict, "application %s is being deleted; create it again once it is gone", app.Name)
	case unchanged(old.Object), exists && unchanged(stored.Object):
		return old.Object, nil
	case !options.Upsert:
		return nil, model.ErrDiffers("application")
	}
	return s.Edit(ctx, old, options, func(into *api.Application) error {
		merge(into, app)
		return nil
	})
}

// merge gives into the spec of from, and adds its labels, annotations and finalizers.
func merge(into, from *api.Application) {
	into.Spec = from.Spec
	mergeMetadata(&into.ObjectMeta, &from.ObjectMeta)
}

func mergeMetadata(into, from *metav1.ObjectMeta) {
	into.Labels, into.Annotations = union(into.Labels, from.Labels), union(into.Annotations, from.Annotations)
	for _, finalizer := range from.Finalizers {
		if !slices.Contains(into.Finalizers, finalizer) {
			into.Finalizers = append(into.Finalizers, finalizer)
		}
	}
}

func union(base, added map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, added)
	return all
}

// Edit validates an edit on the app as the caller last saw it, and then makes it on the app as it is.
func (s *Edits) Edit(ctx context.Context, old *model.App, options SaveOptions, edit func(*api.Application) error) (*api.Application, error) {
	trial := old.Object.DeepCopy()
	if err := edit(trial); err != nil {
		return nil, err
	}
	if trial.Name != old.Object.Name || trial.Namespace != old.Object.Namespace {
		return nil, model.Errorf(model.Invalid, "the name and namespace of application %s cannot change", old.Object.Name)
	}
	if err := s.validateChange(ctx, options, &old.Object.Spec, trial); err != nil {
		return nil, err
	}
	return s.Update(ctx, old.ID, edit)
}

// validateChange checks what differs from the spec before. So an app whose source is broken can still have its policy changed.
func (s *Edits) validateChange(ctx context.Context, options SaveOptions, before *api.ApplicationSpec, app *api.Application) error {
	switch {
	case options.SkipValidation, SameJSON(before, &app.Spec):
		return nil
	case before != nil && SameJSON(before.AllSources(), app.Spec.AllSources()):
		return s.Validate(ctx, app)
	}
	app, err := s.proposed(ctx, app)
	if err != nil {
		return err
	}
	return s.engine.TryRender(ctx, app)
}

// SameJSON reports whether a caller could not tell a from b.
func SameJSON[T any](a, b T) bool {
	if reflect.DeepEqual(a, b) { // This is the usual case, and quick where they share their parts.
		return true
	}
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}
