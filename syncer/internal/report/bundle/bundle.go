// Package bundle writes the support bundle: a zip of state, recent errors and profiles, which holds no secret.
package bundle

import (
	"archive/zip"
	"context"
	"encoding/json"
	"io"
	"runtime/pprof"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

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

func bundledApps(apps []*model.App) []bundledApp {
	var all []bundledApp
	for _, shown := range apps {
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

// Write takes about two seconds, for the CPU profile. Profiles hold call stacks and sizes, never contents.
func Write(ctx context.Context, w io.Writer, system *model.System, apps []*model.App, overdueStacks []byte) error {
	profile := func(name string, debug int) func(io.Writer) error {
		return func(w io.Writer) error { return pprof.Lookup(name).WriteTo(w, debug) }
	}
	archive := zip.NewWriter(w)
	for _, file := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"system.json", func(w io.Writer) error { return writeJSON(w, system) }},
		{"apps.json", func(w io.Writer) error { return writeJSON(w, bundledApps(apps)) }},
		{"goroutines.txt", profile("goroutine", 1)},
		{"overdue-stacks.txt", func(w io.Writer) error { _, err := w.Write(overdueStacks); return err }},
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

func writeJSON[T any](w io.Writer, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = w.Write(append(api.RedactJSON(data), '\n'))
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
