// Package autorollback decides whether an app goes back to its last healthy release by itself.
// It does no I/O and reads no clock.
package autorollback

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
)

const (
	// longestRecovery is how long an app must stay Healthy for its fault to be over. A container that keeps crashing is Healthy for a moment each time.
	longestRecovery = time.Minute
	// localRelease is one of manifests that a person supplied. The history cannot bring it back.
	localRelease = "local"
)

// Record is what is known of the health of an app's releases. It is the value of api.AnnotationReleaseHealth.
// A release is named by its revisions and sources, in the form of an autosync.Baseline, so a second sync of one is no new release.
type Record struct {
	// App is a UID, so that a copy of the annotation means nothing on another app.
	App types.UID `json:"app"`
	// Serial counts the changes, and so tells a record from one that is yet to be written.
	Serial int64 `json:"serial"`
	// Release is the one that was deployed last, and LastHealthy the one to go back to.
	Release     string `json:"release,omitempty"`
	LastHealthy string `json:"lastHealthy,omitempty"`
	// HealthySince and FaultSince are Unix times, or 0.
	HealthySince int64 `json:"healthySince,omitempty"`
	FaultSince   int64 `json:"faultSince,omitempty"`
	// Proven means that Release has stayed Healthy for as long as a fault may last.
	Proven bool `json:"proven,omitempty"`
	// Inherited means that a proven release already had a fault when it was replaced.
	Inherited bool `json:"inherited,omitempty"`
	// RolledBack means that Release is a rollback, or that one away from it has been tried.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// Read returns the record of an app, which is empty if it has none that is its own.
func Read(app *api.Application) Record {
	var r Record
	if json.Unmarshal([]byte(app.Annotations[api.AnnotationReleaseHealth]), &r) != nil || r.App != app.UID {
		return Record{App: app.UID}
	}
	return r
}

func (r Record) String() string {
	text, _ := json.Marshal(r) // It has only plain fields.
	return string(text)
}

// Replaced reports whether another release has been deployed since the record was last advanced.
func (r Record) Replaced(f Facts) bool {
	release := releaseOf(f.Last)
	return r.Release != "" && release != "" && release != r.Release
}

// Advance returns the record as it stands after what has been observed.
func (r Record) Advance(f Facts) Record {
	next := r
	next.followRelease(f)
	next.followHealth(f)
	if next != r {
		next.Serial++
	}
	return next
}

func (r *Record) followRelease(f Facts) {
	release := releaseOf(f.Last)
	if n := len(f.History); r.Release == "" && release == "" && n > 0 {
		release = releaseOfEntry(f.History[n-1])
	}
	if release != "" && release != r.Release {
		if r.HealthySince != 0 && r.FaultSince == 0 {
			r.markHealthy(f)
		}
		*r = Record{
			App: r.App, Serial: r.Serial, Release: release, LastHealthy: r.LastHealthy,
			Inherited: r.Inherited || (r.Proven && r.FaultSince != 0),
		}
	}
	if f.Last != nil && operation.IsRollback(&f.Last.Operation) && (releaseOf(f.Last) != "" || f.Last.Operation.InitiatedBy.Automated) {
		r.RolledBack = true
	}
}

func (r *Record) followHealth(f Facts) {
	// Until a sync counts as a release, what it does to the app's health is not that of the release before it.
	if f.Health == "" || r.Release == "" || (f.Last.Running() && releaseOf(f.Last) != r.Release) {
		return
	}
	if r.HealthySince != 0 {
		healthyFor := f.Now.Sub(time.Unix(r.HealthySince, 0))
		if healthyFor >= min(f.After, longestRecovery) {
			r.FaultSince, r.Inherited = 0, false
		}
		if healthyFor >= f.After {
			r.Proven = true
			r.markHealthy(f)
		}
	}
	switch {
	case f.Health != api.Healthy:
		r.HealthySince = 0
	case r.HealthySince == 0 && !f.Last.Running():
		r.HealthySince = f.second()
	}
	switch {
	case f.Outside && !r.Proven:
		r.FaultSince = 0 // The release gets its whole time once that fault has passed.
	case (f.Outside || f.faulty()) && r.FaultSince == 0:
		r.FaultSince = f.second()
	}
}

// markHealthy passes over a release whose sync never succeeded, as the history has no entry to go back to.
func (r *Record) markHealthy(f Facts) {
	if f.entryOf(r.Release) != nil {
		r.LastHealthy = r.Release
	}
}

// releaseOf is empty unless the operation is a sync of the whole app that has applied something other than a hook. state may be nil.
func releaseOf(state *api.OperationState) string {
	if state == nil || state.SyncResult == nil || state.Operation.Sync == nil || len(state.Operation.Sync.Resources) > 0 {
		return ""
	}
	applied := slices.ContainsFunc(state.SyncResult.Resources, func(r api.ResourceResult) bool {
		return r.HookType == "" && (r.Status == api.ResultSynced || r.Status == api.ResultPruned)
	})
	switch {
	case !applied && state.Phase != api.Succeeded:
		return ""
	case len(state.Operation.Sync.Manifests) > 0:
		return localRelease
	}
	return autosync.NewBaseline(state.SyncResult.AllRevisions(), state.SyncResult.AllSources(), "").String()
}

func releaseOfEntry(entry api.HistoryEntry) string {
	return autosync.NewBaseline(entry.AllRevisions(), entry.AllSources(), "").String()
}
