package model

import (
	"time"

	"headway/syncer/api"
)

// SyncRequest asks for a sync or a rollback, or for the preview of one.
type SyncRequest struct {
	Actor string
	// Sync is the operation. The app's own options are used when its SyncOptions are nil.
	Sync api.SyncOperation
	// Retry is the app's own when nil.
	Retry *api.Retry
	Info  []api.Info
	// Rollback is the id of the history entry to go back to.
	Rollback *int64
	// Recreate lists objects to delete and create again. A StatefulSet keeps its pods.
	Recreate []Ref
	// Regenerate lists objects whose generated values, such as a chart's random password, are regenerated.
	Regenerate []Ref
	// Anyway defers preflight to each wave, and does not wait for other apps.
	Anyway bool
	// Digest is that of the Preview that the person saw, if any.
	Digest string
	// LastOperation, if set, is that of the Preview. The request fails with ErrOvertaken once there has been another.
	LastOperation *string
	// AllDiffs lifts a preview's limit on the number of diffs.
	AllDiffs bool
}

// ErrOvertaken keeps a button that is pressed twice from starting two syncs.
var ErrOvertaken = Errorf(Conflict, "another operation has begun since the preview, so none was started")

// TerminateRequest asks for the end of an operation.
type TerminateRequest struct {
	Actor string
	// Operation, when set, is the ID of the one operation that may be stopped.
	Operation string
}

// DeleteRequest asks for a deletion, changes one that has begun, or previews one.
type DeleteRequest struct {
	Actor string
	// Resource, when set, is the one object of the app to delete in place of the app.
	Resource Ref
	// KeepResources deletes the app alone.
	KeepResources bool
	// Background deletes each object without waiting for its children.
	Background bool
	// Force deletes in the background, in no order and with no hooks, and ends even if the cluster is unreachable.
	Force bool
	// RemoveFinalizers, with Force, also removes the finalizers that block.
	RemoveFinalizers bool
	// Digest is that of the Preview that the person saw, if any.
	Digest string
	// ConfirmLoss accepts the Loss that the Preview names. Without it, the deletion of such a Resource is refused.
	ConfirmLoss bool
}

// LogRequest picks the log of one container.
type LogRequest struct {
	Pod Ref
	// Container is the pod's default one when empty.
	Container    string
	Previous     bool
	Follow       bool
	Timestamps   bool
	TailLines    int64
	SinceSeconds int64
	SinceTime    time.Time
}

// PatchRequest changes one live object of an app.
type PatchRequest struct {
	Ref Ref
	// Type is the media type of the patch, such as application/merge-patch+json.
	Type  string
	Patch []byte
}

// Container is the state of one container of a pod.
type Container struct {
	Name string
	// Restarts tells one run from the next, and HasLog means that there has been a run.
	Restarts int32
	HasLog   bool
	// Waiting is why it has not started, and Over means that it will not run again.
	Waiting string
	Over    bool
}
