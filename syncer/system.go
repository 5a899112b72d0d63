package syncer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"headway/syncer/internal/report/bundle"
	"headway/syncer/model"
)

// System returns the state of Headway itself, and of all that it depends on.
func (e *Engine) System() *model.System {
	apps := e.Apps()
	system := &model.System{
		Version: e.config.Version, Namespace: e.config.Namespace, StartedAt: e.startedAt,
		Repositories: e.repositories(apps), Clusters: e.clusters(apps), Parts: e.parts(),
		Work: e.watchdog.Running(), Overdue: e.watchdog.Overdue(), Renders: e.renderer.Status(),
	}
	if err := e.gate.Own(); err != nil {
		system.ReadOnly = err.Error()
	}
	return system
}

func (e *Engine) clusters(apps []*model.App) []model.Cluster {
	users := map[string][]string{}
	for _, shown := range apps {
		users[shown.Server] = append(users[shown.Server], shown.ID)
	}
	var all []model.Cluster
	for _, dest := range e.destinations.All() {
		shown := model.Cluster{Name: dest.Name, Server: dest.Server}
		if dest.Live != nil {
			shown = dest.Live.Status()
		} else {
			shown.Error = dest.Err.Error()
		}
		shown.Project, shown.Namespaces, shown.Apps = dest.Project, dest.Namespaces, users[dest.Server]
		all = append(all, shown)
	}
	slices.SortFunc(all, func(a, b model.Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Server, b.Server))
	})
	return all
}

func (e *Engine) parts() []model.Part {
	home := e.home.Status()
	control := model.Part{Name: "Control cluster", Contact: home.Contact, Detail: "Kubernetes " + home.Version}
	if at := slices.IndexFunc(home.Watches, e.watchFails); at >= 0 && control.Error == "" {
		control.Contact = home.Watches[at].Contact
		control.Error = "the watch of " + home.Watches[at].Kind + " fails: " + control.Error
	}
	settings := model.Part{Name: "Settings", Contact: model.Contact{LastSuccess: home.LastSuccess}}
	if settings.Error = strings.Join(e.settings.Snapshot().Problems, "; "); e.settings.Fault() != nil {
		settings.Error = e.settings.Fault().Error()
	}
	parts := []model.Part{control, settings, e.gate.Lease.Status(), e.recorder.Status(), {Name: "Data directory", Contact: e.sources.Disk()}}
	if install := e.install.Load(); install != nil && install.Error != "" {
		parts = append(parts, model.Part{Name: "Setup", Contact: *install})
	}
	if err := e.watchdog.Stuck(); err != nil {
		parts = append(parts, model.Part{Name: "Watchdog", Contact: model.Contact{Error: err.Error()}})
	}
	return parts
}

// watchFails passes over the Secrets that an observer's credentials are not meant to read.
func (e *Engine) watchFails(watch model.Watch) bool {
	expected := e.config.Observe && watch.Kind == "Secret" && watch.LastSuccess.IsZero()
	return watch.Error != "" && !expected
}

// Bundle writes the support bundle, a zip of state, recent errors and profiles.
func (e *Engine) Bundle(ctx context.Context, w io.Writer) error {
	stacks, err := e.watchdog.Stacks()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return bundle.Write(ctx, w, e.System(), e.Apps(), stacks)
}

// Metrics serves every series in Prometheus's format.
func (e *Engine) Metrics() http.Handler { return e.metrics.Handler() }
