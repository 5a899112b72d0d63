package syncer

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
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
	if err := e.gate.own(); err != nil {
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
	for _, dest := range e.destinations.all() {
		shown := model.Cluster{Name: dest.Name, Server: dest.Server}
		if dest.live != nil {
			shown = dest.live.Status()
		} else {
			shown.Error = dest.err.Error()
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
	if settings.Error = strings.Join(e.settings.snapshot().Problems, "; "); e.settings.fault() != nil {
		settings.Error = e.settings.fault().Error()
	}
	parts := []model.Part{control, settings, e.gate.lease.Status(), e.recorder.status()}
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
	expected := e.config.Observe && watch.Kind == secretKind.Kind && watch.LastSuccess.IsZero()
	return watch.Error != "" && !expected
}

// bundledApp is what a support bundle tells of an app. The spec is left out, as Helm values may hold secrets, and so are pod logs.
type bundledApp struct {
	ID         string          `json:"id"`
	Project    string          `json:"project"`
	Server     string          `json:"server"`
	Sync       api.SyncCode    `json:"sync"`
	Health     api.HealthCode  `json:"health"`
	Resources  int             `json:"resources"`
	ComparedAt time.Time       `json:"comparedAt,omitzero"`
	Conditions []api.Condition `json:"conditions,omitempty"`
	Operation  string          `json:"operation,omitempty"`
	Trouble    string          `json:"trouble,omitempty"`
	ReadOnly   string          `json:"readOnly,omitempty"`
}

func (e *Engine) bundledApps() []bundledApp {
	var all []bundledApp
	for _, shown := range e.Apps() {
		status := &shown.Object.Status
		entry := bundledApp{
			ID: shown.ID, Project: shown.Object.Spec.ProjectName(), Server: shown.Server, Sync: status.Sync.Status, Health: status.Health.Status,
			Resources: len(status.Resources), ComparedAt: shown.ComparedAt, Conditions: status.Conditions, ReadOnly: shown.ReadOnly,
		}
		if op := shown.Operation; op != nil {
			entry.Operation = string(op.Kind) + " " + string(op.Phase) + ": " + op.Message
		}
		if shown.Trouble != nil {
			entry.Trouble = shown.Trouble.String()
		}
		all = append(all, entry)
	}
	return all
}

// Bundle writes a zip of state, recent errors and profiles. Profiles hold call stacks and sizes, never contents.
func (e *Engine) Bundle(ctx context.Context, w io.Writer) error {
	profile := func(name string, debug int) func(io.Writer) error {
		return func(w io.Writer) error { return pprof.Lookup(name).WriteTo(w, debug) }
	}
	archive := zip.NewWriter(w)
	for _, file := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"system.json", func(w io.Writer) error { return indented(w).Encode(e.System()) }},
		{"apps.json", func(w io.Writer) error { return indented(w).Encode(e.bundledApps()) }},
		{"goroutines.txt", profile("goroutine", 1)},
		{"overdue-stacks.txt", e.writeStacks},
		{"heap.pprof", profile("heap", 0)},
		{"cpu.pprof", func(w io.Writer) error { return profileCPU(ctx, w) }},
	} {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: file.name, Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			err = file.write(entry)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func indented(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder
}

func (e *Engine) writeStacks(w io.Writer) error {
	stacks, err := e.watchdog.Stacks()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		_, err = w.Write(stacks)
	}
	return err
}

// profileCPU leaves the file empty while another bundle is being made, as a process has one profiler.
func profileCPU(ctx context.Context, w io.Writer) error {
	if pprof.StartCPUProfile(w) == nil {
		defer pprof.StopCPUProfile()
		select {
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
		}
	}
	return ctx.Err()
}
