package service

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

func refOf(kind schema.GroupVersionKind, object metav1.Object) model.Ref {
	return model.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// announce emits the Kubernetes Event that the caller did something to one of Headway's own objects.
func (s *Apps) announce(ctx context.Context, kind schema.GroupVersionKind, object metav1.Object, reason, deed string) {
	s.engine.Emit(model.Event{Ref: refOf(kind, object), UID: string(object.GetUID()), Reason: reason, Message: auth.From(ctx).Actor() + " " + deed})
}

// announcing announces work on an app, if it succeeds. The app may be gone by then.
func (s *Apps) announcing(ctx context.Context, id, reason, deed string, work func() error) error {
	app, known := s.engine.App(id)
	err := work()
	if err == nil && known {
		s.announce(ctx, api.ApplicationKind, app.Object, reason, deed)
	}
	return err
}

func (s *Apps) eventsOf(ctx context.Context, kind schema.GroupVersionKind, object metav1.Object) ([]model.Event, error) {
	return s.engine.EventsOf(ctx, refOf(kind, object), string(object.GetUID()))
}

// Events are those of the Application itself.
func (s *Apps) Events(ctx context.Context, id string) ([]model.Event, error) {
	app, err := s.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.eventsOf(ctx, api.ApplicationKind, app.Object)
}

// Events are those of the ApplicationSet itself.
func (s *Sets) Events(ctx context.Context, id string) ([]model.Event, error) {
	set, err := s.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.apps.eventsOf(ctx, api.ApplicationSetKind, set.Object)
}

// Events are those of the AppProject itself.
func (s *Projects) Events(ctx context.Context, name string) ([]model.Event, error) {
	project, err := s.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.apps.eventsOf(ctx, api.AppProjectKind, project)
}
