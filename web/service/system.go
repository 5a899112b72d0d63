package service

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/web/auth"
)

// SystemEngine is what the engine knows of itself.
type SystemEngine interface {
	System() *model.System
	RecentSystem() *model.System
	Metrics() http.Handler
	Bundle(ctx context.Context, w io.Writer) error
}

// System tells how Headway, its repositories and its clusters are doing.
type System struct {
	apps   *Apps
	engine SystemEngine
}

// Get returns as much as the caller may see. That includes each fault that holds up an app of theirs.
func (s *System) Get(ctx context.Context) *model.System {
	changes.Follow(ctx, changes.Objects)
	return s.view(ctx, s.engine.System(), true)
}

// Summary is Get without the apps of each repository and cluster, which spares a permission check for each. It may be a few seconds old.
func (s *System) Summary(ctx context.Context) *model.System {
	return s.view(ctx, s.engine.RecentSystem(), false)
}

func (s *System) view(ctx context.Context, whole *model.System, withApps bool) *model.System {
	caller := auth.From(ctx)
	// seenIn tells the caller's apps, of one project if that is set.
	seenIn := func(project string) func(string) bool {
		return func(id string) bool {
			app, ok := s.apps.engine.App(id)
			return ok && (project == "" || project == app.Object.Spec.ProjectName()) && caller.CanApp(GetApp.Permission, app)
		}
	}
	shown := func(apps []string) []string {
		if !withApps {
			return nil
		}
		return keep(apps, seenIn(""))
	}
	holdsUp := func(contact model.Contact, project string, apps []string) bool {
		return contact.Error != "" && slices.ContainsFunc(apps, seenIn(project))
	}
	seen := *whole
	seen.Repositories, seen.Clusters = []model.Repository{}, []model.Cluster{}
	for _, repo := range whole.Repositories {
		if !caller.CanScoped(auth.GetRepository, repo.Project, repo.URL) {
			if !holdsUp(repo.Contact, repo.Project, repo.Apps) {
				continue
			}
			repo = model.Repository{Contact: repo.Contact, URL: repo.URL, Type: repo.Type, Project: repo.Project, Apps: repo.Apps}
		}
		repo.Apps = shown(repo.Apps)
		seen.Repositories = append(seen.Repositories, repo)
	}
	for _, cluster := range whole.Clusters {
		if !caller.CanScoped(auth.GetCluster, cluster.Project, cluster.Server) {
			if !holdsUp(cluster.Contact, cluster.Project, cluster.Apps) {
				continue
			}
			cluster = model.Cluster{Contact: cluster.Contact, Name: cluster.Name, Server: cluster.Server, Project: cluster.Project, Apps: cluster.Apps}
		}
		cluster.Apps = shown(cluster.Apps)
		seen.Clusters = append(seen.Clusters, cluster)
	}
	if !ReadMetrics.Allowed(ctx) {
		seen.Parts, seen.Work, seen.Overdue = ownFaults(caller, whole.Parts), nil, nil
	} else if problems := caller.SettingsProblems(); len(problems) > 0 {
		seen.Parts = append(slices.Clip(seen.Parts), model.Part{Name: "Access", Contact: model.Contact{Error: strings.Join(problems, "\n")}})
	}
	return &seen
}

// ownFaults are the parts that concern a caller who may not see the system.
func ownFaults(caller *auth.Identity, parts []model.Part) (faults []model.Part) {
	for _, part := range parts {
		switch {
		case part.Error == "":
		case part.Project != "" && caller.Can(auth.GetProject, part.Project):
			faults = append(faults, part)
		case part.Project != "" && caller.CanIn(auth.Get, part.Project, "*"), part.Name == model.ControlCluster:
			faults = append(faults, model.Part{Name: part.Name, Contact: model.Contact{Since: part.Since, Error: "It has a fault, whose cause an administrator can see."}})
		}
	}
	return faults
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
