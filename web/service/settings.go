package service

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// SettingsEngine has what clients read of Argo CD's ConfigMaps.
type SettingsEngine interface {
	Installation() model.Installation
	NotificationKeys() []string
	DeclarerOf(setting model.Setting) string
	DefinesLinks(key string) bool
	Links(ctx context.Context, key string, subject model.LinkSubject) ([]model.DeepLink, error)
}

// Settings are for anyone who is signed in.
type Settings struct {
	apps     *Apps
	projects *Projects
	clusters *Clusters
	engine   SettingsEngine
}

// Installation returns false for a caller who is signed out.
func (s *Settings) Installation(ctx context.Context) (model.Installation, bool) {
	if caller := auth.From(ctx); !caller.SignedIn() && !caller.Anonymous {
		return model.Installation{}, false
	}
	return s.engine.Installation(), true
}

// Notifications returns the names of the services, triggers or templates in argocd-notifications-cm. kind is one of those words, in the singular.
func (s *Settings) Notifications(kind string) (names []string) {
	for _, key := range s.engine.NotificationKeys() {
		if name, ok := strings.CutPrefix(key, kind+"."); ok {
			// A service is "service.TYPE" or "service.TYPE.NAME".
			if _, own, named := strings.Cut(name, "."); named && kind == "service" {
				name = own
			}
			names = append(names, name)
		}
	}
	return names
}

// FromGit reports whether an app declares the object that holds a setting. It names the app if the caller may see that.
func (s *Settings) FromGit(ctx context.Context, setting model.Setting) (app string, declared bool) {
	app = s.engine.DeclarerOf(setting)
	if _, err := s.apps.Get(ctx, app); err != nil {
		return "", app != ""
	}
	return app, true
}

// AppLinks returns the deep links of an app or, if it is given, of one of its live objects.
func (s *Settings) AppLinks(ctx context.Context, id string, object json.RawMessage) ([]model.DeepLink, error) {
	key := "application.links"
	if object != nil {
		key = "resource.links"
	}
	app, err := s.apps.Get(ctx, id)
	if err != nil || !s.engine.DefinesLinks(key) {
		return nil, err
	}
	subject := model.LinkSubject{App: app.Object, Resource: object, Cluster: &api.ClusterSpec{Server: app.Server, Name: app.ClusterName}}
	if cluster, err := s.clusters.Get(ctx, ClusterID{Server: app.Server}); err == nil {
		subject.Cluster = &cluster.ClusterSpec
	}
	subject.ManagedByURL = cmp.Or(append([]string{app.Object.Annotations["argocd.argoproj.io/managed-by-url"]}, auth.From(ctx).Site().URLs...)...)
	subject.Project, _ = s.projects.Get(ctx, app.Object.Spec.ProjectName()) // Without it, the links that need it are left out.
	return s.engine.Links(ctx, key, subject)
}

// ProjectLinks returns the deep links of a project.
func (s *Settings) ProjectLinks(ctx context.Context, name string) ([]model.DeepLink, error) {
	project, err := s.projects.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.engine.Links(ctx, "project.links", model.LinkSubject{Project: project})
}
