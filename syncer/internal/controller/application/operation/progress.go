package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// progress is what a resume needs. It is kept in the operation's info, and stays small.
type progress struct {
	// Series goes into the stamp of hooks. A deletion keeps it when it is paused or forced.
	Series string `json:"series,omitempty"`
	// Pinned means that the revisions in the sync result have been resolved.
	Pinned bool `json:"pinned,omitempty"`
	// Timeout is the one that the deadline was worked out from.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Deadline is when the operation times out. While its clock stands still, Left is set instead.
	Deadline time.Time     `json:"deadline,omitzero"`
	Left     time.Duration `json:"left,omitempty"`
	// RetryAt is set between attempts.
	RetryAt time.Time `json:"retryAt,omitzero"`
	Attempt cursor    `json:"attempt,omitzero"`
	Outcome outcome   `json:"outcome,omitempty"`
}

// cursor is how far an attempt has come.
type cursor struct {
	// Digest is that of the manifests. It is set before the first change.
	Digest string `json:"digest,omitempty"`
	// Done is the last wave that has ended well.
	Done  plan.Position `json:"done,omitzero"`
	Hooks hookCursor    `json:"hooks,omitzero"`
	// Postponed is plan.SyncInput.Postponed, so that a resume makes the same plan.
	Postponed map[string]plan.Position `json:"postponed,omitempty"`
	// Recreating is a wave that has begun to recreate objects, and Old the start of each UID that has to go.
	Recreating plan.Position `json:"recreating,omitzero"`
	Old        string        `json:"old,omitempty"`
	// Failure is set once the attempt has failed, while its SyncFail hooks run and its hooks are tidied up.
	Failure string `json:"failure,omitempty"`
	Retry   bool   `json:"retry,omitempty"`
}

// hookCursor counts hooks as the plan numbers them.
type hookCursor struct {
	// Intended is the last hook that may have been created, and IntendedAt when that was decided.
	Intended   int       `json:"intended,omitempty"`
	IntendedAt time.Time `json:"intendedAt,omitzero"`
	// Created is the last hook that is known to have been.
	Created int `json:"created,omitempty"`
}

// outcome tells apart the ways in which an operation is Failed.
type outcome string

const (
	rejected   outcome = "rejected"
	terminated outcome = "terminated"
	superseded outcome = "superseded"
)

func progressOf(state *api.OperationState) progress {
	var p progress
	if state == nil || json.Unmarshal([]byte(state.Operation.InfoValue(infoProgress)), &p) != nil {
		return progress{}
	}
	return p
}

// ID returns the ID of an operation, also of one that Argo CD ran.
func ID(app *api.Application, state *api.OperationState) string {
	if id := state.Operation.InfoValue(infoID); validID(id) {
		return id
	}
	return derivedID(string(app.UID), state.StartedAt.UTC().Format(time.RFC3339))
}

func derivedID(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:])[:idLength]
}

// WritesHistory reports whether the state is the end of a successful, whole and real sync.
func WritesHistory(state *api.OperationState) bool {
	sync := state.Operation.Sync
	return state.Phase == api.Succeeded && state.SyncResult != nil && sync != nil && !sync.DryRun && len(sync.Resources) == 0
}

// Rejected reports whether the operation failed in preflight, so that its last attempt changed nothing.
func Rejected(state *api.OperationState) bool { return progressOf(state).Outcome == rejected }

// Terminated reports whether a person stopped the operation.
func Terminated(state *api.OperationState) bool { return progressOf(state).Outcome == terminated }

// Superseded reports whether the operation was ended to make way for another.
func Superseded(state *api.OperationState) bool { return progressOf(state).Outcome == superseded }

// Supersedable reports whether a newer commit may take over: the sync is between retries, is stalled or
// waits for what does not come by itself, and no hook is at work.
func Supersedable(op *model.Operation) bool {
	if !op.Running() || op.Wait == nil || op.Kind.Deletes() {
		return false
	}
	if n := len(op.Attempts); n > 0 && !op.Attempts[n-1].FinishedAt.IsZero() {
		return true
	}
	for _, step := range op.Steps() {
		// A hook has a UID once it has been created.
		if step.Action == model.ActionHook && step.UID != "" && active(step.State) && !diagnose.CannotStart(step.Cause) && !diagnose.Suspended(step.Cause) {
			return false
		}
	}
	cause := op.Wait.Cause
	return op.Wait.Stalled || diagnose.Suspended(cause) || (cause != nil && (cause.Blocker || cause.Code == codeOwnership))
}

func active(state model.StepState) bool {
	return state == model.StepRunning || state == model.StepWaiting
}

// DeletionID returns the ID of the operation that carries out the app's deletion.
func DeletionID(app *api.Application) string { return choiceOf(app).ID }

// DeletionPaused reports whether the app's deletion waits for a person to resume, force or call it off.
func DeletionPaused(app *api.Application) bool {
	state := app.Status.OperationState
	return app.DeletionTimestamp != nil && state != nil && state.Phase == api.Failed && ID(app, state) == choiceOf(app).ID
}
