package service

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"headway/syncer/model"
	"headway/web/auth"
)

// SystemEngine is what the engine knows of itself.
type SystemEngine interface {
	System() *model.System
	Metrics() http.Handler
	Bundle(ctx context.Context, w io.Writer) error
}

// System tells how Headway, its repositories and its clusters are doing.
type System struct {
	apps   *Apps
	engine SystemEngine
}

// Get returns as much as the caller may see.
func (s *System) Get(ctx context.Context) *model.System {
	return s.view(ctx, func(id string) bool {
		app, ok := s.apps.engine.App(id)
		return ok && auth.From(ctx).CanApp(GetApp.Permission, app)
	})
}

// Summary is Get without the apps of each repository and cluster, which spares a permission check for each.
func (s *System) Summary(ctx context.Context) *model.System {
	return s.view(ctx, func(string) bool { return false })
}

func (s *System) view(ctx context.Context, showsApp func(id string) bool) *model.System {
	caller, seen := auth.From(ctx), *s.engine.System()
	seen.Repositories = keep(seen.Repositories, func(r model.Repository) bool { return caller.CanScoped(auth.GetRepository, r.Project, r.URL) })
	for i, repo := range seen.Repositories {
		seen.Repositories[i].Apps = keep(repo.Apps, showsApp)
	}
	seen.Clusters = keep(seen.Clusters, func(c model.Cluster) bool { return caller.CanScoped(auth.GetCluster, c.Project, c.Server) })
	for i, cluster := range seen.Clusters {
		seen.Clusters[i].Apps = keep(cluster.Apps, showsApp)
	}
	if !ReadMetrics.Allowed(ctx) {
		seen.Parts, seen.Work, seen.Overdue = nil, nil, nil
	} else if problems := caller.SettingsProblems(); len(problems) > 0 {
		seen.Parts = append(slices.Clip(seen.Parts), model.Part{Name: "Access", Contact: model.Contact{Error: strings.Join(problems, "\n")}})
	}
	return &seen
}

// Metrics returns the handler of the Prometheus metrics, which name every app.
func (s *System) Metrics(ctx context.Context) (http.Handler, error) {
	if err := ReadMetrics.check(ctx); err != nil {
		return nil, err
	}
	return s.engine.Metrics(), nil
}

// Bundle writes a support bundle.
func (s *System) Bundle(ctx context.Context, w io.Writer) error {
	err := ExportBundle.check(ctx)
	if err == nil {
		err = s.engine.Bundle(ctx, w)
	}
	return audited(ctx, ExportBundle.on("", ""), err)
}
