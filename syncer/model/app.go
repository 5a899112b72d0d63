package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"time"

	"headway/syncer/api"
)

// App is the present state of one Application.
type App struct {
	// ID is api.Application.ID.
	ID string
	// Object carries Headway's own status, even when Headway may not write it, and no managedFields.
	Object *api.Application
	// Server and ClusterName are the destination, once it is resolved.
	Server, ClusterName string
	// Revisions are what each source's target resolved to in the last comparison.
	Revisions  []Revision
	ComparedAt time.Time
	// StaleSince is when the cluster or repository was last heard from, while it cannot be reached.
	StaleSince time.Time
	// Operation is the running one, else the last.
	Operation *Operation
	// SyncFailed means that the last operation that was no dry run has failed.
	SyncFailed bool
	// Trouble answers "why is it stuck": a long wait, a failure, a fault or ill health. It is nil when all is well.
	Trouble *Wait
	// AutoSyncHold says why auto-sync is on but does not act, such as a pause, a rollback or a window.
	AutoSyncHold string
	// Paused marks a hold that a person can lift with PauseAutoSync.
	Paused bool
	// ReadOnly says why Headway may not change this app's objects. It is empty when it may.
	ReadOnly string
	// Argo is set while Argo CD runs this app and Headway only watches.
	Argo *ArgoVerdict
	// Adopted marks an app that was taken over from Argo CD and can be handed back.
	Adopted bool
	// Set is the ApplicationSet that makes this app, and Parent the ID of the app that declares it.
	Set, Parent string
	DependsOn   []string
	// Orphans counts the objects of its namespace that no app tracks, if its project asks for them.
	Orphans int
}

// Deleting reports whether the app's deletion has begun.
func (a *App) Deleting() bool { return a.Object.DeletionTimestamp != nil }

// ListsLike reports whether a list of apps would filter, sort and count the two in the same way.
func (a *App) ListsLike(other *App) bool {
	type listing struct {
		project, cluster, shared, summary string
		to                                api.Destination
		sync                              api.SyncCode
		health                            api.HealthCode
		running, failed, troubled         bool
		argo                              ArgoVerdict
	}
	of := func(app *App) listing {
		spec, status := &app.Object.Spec, &app.Object.Status
		l := listing{
			project: spec.Project, cluster: app.ClusterName, to: spec.Destination, sync: status.Sync.Status, health: status.Health.Status,
			running: app.Operation.Running(), failed: app.SyncFailed, troubled: app.Trouble != nil, argo: *cmp.Or(app.Argo, &ArgoVerdict{}),
		}
		if l.troubled && app.Trouble.Cause != nil {
			if l.shared = app.Trouble.Cause.Shared; l.shared != "" {
				l.summary = app.Trouble.Cause.Summary
			}
		}
		return l
	}
	return of(a) == of(other) && maps.Equal(a.Object.Labels, other.Object.Labels)
}

// SlowComparison is the Reason of the Trouble of an app whose comparison hangs.
const SlowComparison = "The comparison is slow"

// ComparisonFailure says why the last comparison failed, or left something out. It is empty if it did neither.
func (a *App) ComparisonFailure() string { return api.ComparisonFailure(a.Object.Status.Conditions) }

// ArgoVerdict is what Argo CD wrote in an app's status.
type ArgoVerdict struct {
	Sync   api.SyncCode
	Health api.HealthCode
	// Differs marks a verdict that is not the same as Headway's.
	Differs bool
}

// Health is how an object is doing. Status is empty for a kind that has no health.
type Health struct {
	Status  api.HealthCode `json:"status,omitempty" pb:"1"`
	Message string         `json:"message,omitempty" pb:"2"`
}

// Node is an object in an app's tree. Each object appears once, and siblings are ordered by Ref.Compare.
type Node struct {
	Ref     Ref
	Version string
	// UID is empty for an object that does not exist.
	UID       string
	CreatedAt time.Time
	Health    Health
	// Sync is set on what the app declares or tracks, hooks aside.
	Sync api.SyncCode
	// Fact is one short detail, such as "2/3 ready".
	Fact   string
	Images []string
	// URLs come from the cluster, and may have any scheme.
	URLs                  []string
	Hook, Prune, Deleting bool
	// Orphan marks an object of the destination namespace that no app tracks.
	Orphan bool
	// Retired marks a ReplicaSet or the like that has been replaced and scaled to nothing.
	Retired bool
	// App is the ID of the app that this object is, if it is an Application.
	App      string
	Children []*Node
}

// Diff is how one object would change. Secret values are masked.
type Diff struct {
	Ref    Ref          `json:"ref"`
	Status api.SyncCode `json:"status"`
	Prune  bool         `json:"prune,omitempty"`
	// Before and After are YAML, with ignored and server-set fields left out. One is empty for a creation or a prune.
	Before string `json:"before"`
	After  string `json:"after"`
	// Changes lists the fields that differ.
	Changes []FieldChange `json:"changes,omitempty"`
	// Note says why the diff is less sure than usual, or why the API server rejects the change.
	Note string `json:"note,omitempty"`
}

// FieldChange is a field that differs, and who last wrote its live value.
type FieldChange struct {
	// Path is a JSON pointer.
	Path    string    `json:"path"`
	Manager string    `json:"manager,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

// Detail is all that is known of one object of an app. Secret values are masked.
type Detail struct {
	// Node has its Children.
	Node *Node
	// Live and Desired have no managedFields. Either may be nil.
	Live, Desired json.RawMessage `json:",omitempty"`
	// Diff is nil for a child that the app does not declare.
	Diff *Diff
	// Cause is why the object is unhealthy or does not go.
	Cause *Cause
	// Containers are those of a pod or pod template, the default one first.
	Containers []string
	// Actions is empty, and ActionsErr set, if a discovery script has failed.
	Actions    []OfferedAction
	ActionsErr error `json:"-"`
	// Generated lists, as JSON pointers, the fields that a chart makes at random and that keep their live values.
	Generated []string
}

// Event is a Kubernetes event.
type Event struct {
	Ref     Ref    `json:"ref"`
	Warning bool   `json:"warning,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Count   int    `json:"count"`
	// UID is that of the object, and Source the component that reported the event.
	UID    string    `json:"uid,omitempty"`
	Source string    `json:"source,omitempty"`
	First  time.Time `json:"first,omitzero"`
	Last   time.Time `json:"last"`
}
