package reconcile

import (
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/model"
)

// Observed is what exists, as one call of Reconcile sees it.
type Observed struct {
	App      *Object
	Gate     Gate
	Cluster  Cluster
	Settings Settings
	// SyncedBySet means that the rollout of the app's set starts its syncs.
	SyncedBySet bool
	// DependencyFault is what is known to be wrong with the app's dependencies.
	DependencyFault *model.Cause
	// Requested holds the reasons to compare that have come up since the last call.
	Requested Due
	// ReadAfter is the time after which something waits for the app to have read its repositories.
	ReadAfter time.Time
	// Messages are the results and requests that have come since the last call, in order.
	Messages []Message
	// Random seeds jitter and the IDs of new operations.
	Random uint64
}

// SyncsItself reports whether the app is synced with no person asking.
func (o *Observed) SyncsItself() bool { return o.App.Spec.AutoSync() != nil || o.SyncedBySet }

// Object is one version of the Application.
type Object struct {
	*api.Application
	// Unreadable is why the object does not fit its type. It then has little more than its metadata.
	Unreadable error
	// SpecVersion counts the changes of the spec. The object's generation counts those of its status too.
	SpecVersion int
	// ArgoStatus marks a status that Argo CD wrote.
	ArgoStatus bool
	Holds      Holds
}

// NewObject needs the app's managedFields.
func NewObject(app *api.Application) *Object {
	o := &Object{Application: app, ArgoStatus: argocd.WroteStatus(app)}
	o.Holds = Holds{Rollback: app.Annotations[api.AnnotationRolledBack], Takeover: app.Annotations[api.AnnotationTakeover]}
	if o.ArgoStatus && argocd.ShowsSynced(app) { // A takeover that is yet to be reviewed.
		o.Holds.Takeover = autosync.NewBaseline(app.Status.Sync.AllRevisions(), app.Spec.AllSources(), "").String()
	}
	return o
}

// Gate is what this process may do with the app.
type Gate struct {
	// Refusal says why it may not write.
	Refusal error
	// Unmanaged means that the app is not Headway's to run, whoever holds the Lease.
	Unmanaged bool
	// LeaseSince is when this process last took the Lease.
	LeaseSince time.Time
	Argo       argocd.Stopped
}

// Cluster is the app's destination.
type Cluster struct {
	Name string
	// Connection changes with the cluster's Secret. It is 0 for a destination that is not valid.
	Connection uint64
	// Busy means that many requests are in flight, to it or to the control cluster.
	Busy bool
	// QueueFull means that an automatic sync would wait for its turn.
	QueueFull bool
}

// Settings are those of the installation and of the app's project.
type Settings struct {
	ControlNamespace string
	Poll, PollJitter time.Duration
	// Apps is how many there are.
	Apps int
	// Window returns the sync window that holds auto-sync at a time, if any. It is a pure function.
	Window func(at time.Time) *model.Wait
}

// Due is a set of reasons to compare.
type Due uint8

// The reasons.
const (
	// DueCluster is a change in the cluster or the settings.
	DueCluster Due = 1 << iota
	// DueSource is a change of the spec, or in one of the app's repositories.
	DueSource
	// DueRefresh asks the repositories again, and DueHardRefresh also renders and dry-runs again.
	DueRefresh
	DueHardRefresh
)

// Refreshes reports whether the repositories are asked.
func (d Due) Refreshes() bool { return d&(DueRefresh|DueHardRefresh) != 0 }
