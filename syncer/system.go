package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/report/bundle"
	"headway/syncer/model"
)

// Monitor tells how Headway itself is doing.
type Monitor struct {
	config       Config
	startedAt    time.Time
	shared       *application.Config
	apps         *application.Controller
	settings     *Settings
	repositories *Repositories
	clusters     *Clusters
	// exchange is nil unless this is a replica.
	exchange *exchange.Exchange
	// home follows Headway's own objects. It is apart from the local destination, which a Secret may limit or remove.
	home      *kube.Cluster
	installer *installer
	// heartbeat is when the engine last checked itself, in Unix nanoseconds.
	heartbeat atomic.Int64
	projects  atomic.Pointer[projectParts]
	recent    atomic.Pointer[recentSystem]
	status    atomic.Pointer[exchange.Status]
}

// Alive fails only when the engine itself has stopped making progress. A dead remote never fails it.
func (m *Monitor) Alive() error {
	if beat := m.heartbeat.Load(); beat != 0 && time.Since(time.Unix(0, beat)) > 2*time.Minute {
		return errors.New("the engine has not answered its own check for two minutes")
	}
	return m.shared.Runtime.Watchdog.Stuck()
}

// Ready says what Headway still lacks in order to serve, or returns nil.
func (m *Monitor) Ready() error {
	switch install := m.installer.status.Load(); {
	case install == nil && m.shared.Gate.Lead() == nil:
		return errors.New("starting: checking the CRDs and the settings, and installing what is missing")
	case install == nil:
		return errors.New("starting: " + m.shared.Gate.Describe())
	case signin.Possible(m.settings.Access()):
		return m.apps.Listed()
	case install.Error != "":
		return errors.New(install.Error)
	}
	return errors.Join(errors.New("the sign-in settings have not been read yet"), m.shared.Settings.Fault())
}

// own is this process's part of the system, with no lists of apps.
func (m *Monitor) own() *model.System {
	system := &model.System{
		Version: m.config.Version, Namespace: m.config.Namespace, StartedAt: m.startedAt, Parts: m.parts(),
		Work: m.shared.Runtime.Watchdog.Running(), Overdue: m.shared.Runtime.Watchdog.Overdue(), Renders: m.shared.Renderer.Status(),
	}
	if err := m.shared.Gate.Own(); err != nil {
		system.ReadOnly = err.Error()
	}
	for _, dest := range m.shared.Destinations.All() {
		if m.shared.Destinations.Runs(dest.Server) {
			system.Clusters = append(system.Clusters, m.clusters.statusOf(dest.Cluster))
		}
	}
	return system
}

// System returns the state of Headway itself, of its other replicas, and of all that it depends on.
func (m *Monitor) System() *model.System {
	system, apps := m.own(), m.repositories.apps.Apps()
	if system.Repositories = m.repositories.states(apps); m.exchange != nil {
		m.addReplicas(system)
	}
	users := map[string][]string{}
	for _, shown := range apps {
		users[shown.Server] = append(users[shown.Server], shown.ID)
	}
	for i := range system.Clusters {
		system.Clusters[i].Apps = users[system.Clusters[i].Server]
	}
	slices.SortFunc(system.Clusters, func(a, b model.Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Server, b.Server))
	})
	return system
}

// addReplicas adds the others' work, and those of their faults that this one does not have too.
func (m *Monitor) addReplicas(system *model.System) {
	elsewhere, own := m.clusters.elsewhere(), slices.Clone(system.Parts)
	for _, config := range m.shared.Settings.Snapshot().Clusters {
		if !m.shared.Destinations.Runs(config.Server) {
			cluster := elsewhere[[2]string{config.Server, config.Project}]
			cluster.Name, cluster.Server, cluster.Project = config.Name, config.Server, config.Project
			system.Clusters = append(system.Clusters, cluster)
		}
	}
	system.Parts = append(system.Parts, m.exchange.Parts()...)
	for _, other := range m.exchange.Statuses() {
		theirs := other.System
		for _, part := range theirs.Parts {
			if part.Error != "" && !slices.ContainsFunc(own, func(p model.Part) bool { return p.Name == part.Name && p.Error != "" }) {
				part.Name = fmt.Sprintf("%s, of replica %d", part.Name, other.Replica)
				system.Parts = append(system.Parts, part)
			}
		}
		system.Work, system.Overdue = slices.Concat(system.Work, theirs.Work), slices.Concat(system.Overdue, theirs.Overdue)
		pool, more := &system.Renders, theirs.Renders
		pool.Size, pool.Busy, pool.Queued = pool.Size+more.Size, pool.Busy+more.Busy, pool.Queued+more.Queued
		pool.Renders, pool.Hits = pool.Renders+more.Renders, pool.Hits+more.Hits
	}
	slices.SortStableFunc(system.Work, func(a, b model.Work) int { return a.Since.Compare(b.Since) })
}

// report renews what the other replicas are told of this one.
func (m *Monitor) report() {
	self, _ := m.shared.Gate.Division.Self()
	status := &exchange.Status{Replica: self.Number, System: m.own(), Notifications: m.shared.Notifier.Status(), APIVersionsOf: map[string]int{}}
	for _, repo := range m.shared.Sources.Status() {
		repo.Apps = nil
		status.System.Repositories = append(status.System.Repositories, repo)
	}
	for _, cluster := range status.System.Clusters {
		at := slices.IndexFunc(status.APIVersions, func(list []string) bool { return slices.Equal(list, cluster.APIVersions) })
		if at < 0 {
			at, status.APIVersions = len(status.APIVersions), append(status.APIVersions, cluster.APIVersions)
		}
		status.APIVersionsOf[cluster.Server] = at
	}
	m.status.Store(status)
}

// recentSystem is the state as of one version of the changes that concern everyone.
type recentSystem struct {
	*model.System
	version uint64
}

// RecentSystem is System as it was a few seconds ago at most. Every page shows some of it, and it takes a look at every app.
func (m *Monitor) RecentSystem() *model.System {
	version := m.shared.Runtime.Changed.Version()
	if recent := m.recent.Load(); recent != nil && recent.version == version {
		return recent.System
	}
	recent := &recentSystem{m.System(), version}
	m.recent.Store(recent)
	return recent.System
}

// followFaults renews RecentSystem, and tells every page when a fault has come or gone. It also proves to Alive that the shared locks are free.
func (m *Monitor) followFaults(ctx context.Context) error {
	changed := &m.shared.Runtime.Changed
	apps := changed.Watch(changes.Listing)
	defer apps.Close()
	for faults := 0; ; {
		version := changed.Version()
		system := m.System()
		m.recent.Store(&recentSystem{system, version})
		if m.heartbeat.Store(time.Now().UnixNano()); m.exchange != nil {
			m.report()
		}
		if system.Faults() != faults {
			faults = system.Faults()
			changed.Notify()
		}
		// Each round looks at every app, so a large fleet gets fewer.
		if executor.Sleep(ctx, min(max(time.Second, time.Duration(m.apps.Len())*500*time.Microsecond), 5*time.Second)) != nil {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
		case <-apps.Woken():
			apps.Take()
		case <-time.After(4 * time.Second):
		}
	}
}

func (m *Monitor) parts() []model.Part {
	home := m.home.Status()
	control := model.Part{Name: model.ControlCluster, Contact: home.Contact, Detail: "Kubernetes " + home.Version}
	if at := slices.IndexFunc(home.Watches, m.watchFails); at >= 0 && control.Error == "" {
		control.Contact = home.Watches[at].Contact
		control.Error = "the watch of " + home.Watches[at].Kind + " fails: " + control.Error
	}
	settings := model.Part{Name: "Settings", Contact: model.Contact{LastSuccess: home.LastSuccess}}
	if settings.Error = strings.Join(m.shared.Settings.Snapshot().Problems, "; "); m.shared.Settings.Fault() != nil {
		settings.Error = m.shared.Settings.Fault().Error()
	}
	parts := []model.Part{control, settings, m.shared.Gate.Status(), m.shared.Recorder.Status(), {Name: "Data directory", Contact: m.shared.Sources.Disk()}}
	for _, p := range m.shared.Renderer.Plugins() {
		part := model.Part{Name: "Plugin " + p.Name, Contact: p.Contact, Detail: "Renders the sources that name it"}
		if p.Discovers {
			part.Detail = "Finds its sources by discovery"
		}
		parts = append(parts, part)
	}
	parts = slices.Concat(parts, m.projectParts(), m.shared.Notifier.Parts())
	if install := m.installer.status.Load(); install != nil && install.Error != "" {
		parts = append(parts, model.Part{Name: "Setup", Contact: *install})
	}
	if err := m.shared.Runtime.Watchdog.Stuck(); err != nil {
		parts = append(parts, model.Part{Name: "Watchdog", Contact: model.Contact{Error: err.Error()}})
	}
	return parts
}

// projectParts are the projects of one snapshot whose rules are broken.
type projectParts struct {
	of    *settings.Snapshot
	parts []model.Part
}

func (m *Monitor) projectParts() []model.Part {
	snapshot := m.shared.Settings.Snapshot()
	if known := m.projects.Load(); known != nil && known.of == snapshot {
		return known.parts
	}
	found := &projectParts{of: snapshot}
	for _, p := range cmp.Or(snapshot.Access, &model.Access{}).Projects {
		if problems := project.Problems(p); len(problems) > 0 {
			found.parts = append(found.parts, model.Part{Name: "Project " + p.Name, Project: p.Name, Contact: model.Contact{Error: strings.Join(problems, "\n")}})
		}
	}
	m.projects.Store(found)
	return found.parts
}

// watchFails skips the Secrets that an observer's credentials are not meant to read.
func (m *Monitor) watchFails(watch model.Watch) bool {
	expected := m.config.Observe && watch.Kind == "Secret" && watch.LastSuccess.IsZero()
	return watch.Error != "" && !expected
}

// Bundle writes the support bundle, a zip of state, recent errors and profiles.
func (m *Monitor) Bundle(ctx context.Context, w io.Writer) error {
	stacks, err := m.shared.Runtime.Watchdog.Stacks()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return bundle.Write(ctx, w, m.System(), m.repositories.apps.Apps(), stacks)
}

// CountSignIn counts an attempt to sign in with a password.
func (m *Monitor) CountSignIn(succeeded bool) { m.shared.Metrics.SignIn(succeeded) }

// Metrics serves every series in Prometheus's format.
func (m *Monitor) Metrics() http.Handler { return m.shared.Metrics.Handler() }

// ownShare is what a replica's metrics cover, so that a sum over the replicas counts everything once.
type ownShare struct{ *Engine }

func (o ownShare) App(id string) (*model.App, bool) {
	if a, here := o.apps.Find(id); here {
		return a.Snapshot(), true
	}
	return nil, false
}

func (o ownShare) Apps() (apps []*model.App) {
	for _, a := range o.apps.All() {
		apps = append(apps, a.Snapshot())
	}
	return apps
}

func (o ownShare) Sets() []*model.Set {
	if !o.sets.Leads() {
		return nil
	}
	return o.Engine.Sets()
}

func (o ownShare) System() *model.System {
	system := o.own()
	if system.Repositories = o.states(o.Apps()); o.exchange != nil {
		system.Parts = append(system.Parts, o.exchange.Parts()...)
	}
	return system
}

func (o ownShare) ConfiguredClusters() []api.Cluster {
	return slices.DeleteFunc(o.Engine.ConfiguredClusters(), func(c api.Cluster) bool { return !o.shared.Destinations.Runs(c.Server) })
}
