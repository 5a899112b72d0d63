// Package operation is how an operation is written in an Application: the request in its operation field, the
// progress in status.operationState, and a deletion's options in an annotation. It does no I/O and reads no clock.
//
// Releases store all of this, so every form that was ever written must stay readable.
package operation

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"headway/syncer/api"
)

// The causes with which to cancel an operation's context in order to end it. Wrap one to say more,
// as in fmt.Errorf("%w by %s", ErrTerminated, actor): the text becomes the operation's message.
var (
	// ErrTerminated is a person's request, so hooks that are still running are deleted.
	ErrTerminated = errors.New("terminated")
	// ErrSuperseded makes way for something newer, and leaves hooks running.
	ErrSuperseded = errors.New("superseded")
	// ErrReplaced ends a deletion for a new request, which adopts its hooks.
	ErrReplaced = fmt.Errorf("%w by a new request", ErrSuperseded)
)

// Waiting is what a running operation waits for, as far as decisions need to know. It is zero while it does not wait.
type Waiting struct {
	// ForConfirmation means that a person's confirmation would end the wait.
	ForConfirmation bool
	// ForDependencies marks a sync that has changed nothing, and waits for other apps.
	ForDependencies bool
	// Supersedable means that a newer commit may take over: the sync is between retries, is stalled
	// or waits for what does not come by itself, and no hook is at work.
	Supersedable bool
	// Troubled means that a person should look at it.
	Troubled bool
	// Cause is the wait and its cause in one line. It is empty while no cause is known.
	Cause string
}

const idLength = 20

// NewID returns a random ID.
func NewID() string { return strings.ToLower(rand.Text()[:idLength]) }

// Digest returns an ID that depends on nothing but its parts.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:])[:idLength]
}

// validID keeps out of URLs whatever else a hand-written operation may hold.
func validID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// ID returns the ID of an operation, also of one that Argo CD ran. It is empty for a nil state.
func ID(app *api.Application, state *api.OperationState) string {
	if state == nil {
		return ""
	}
	if id := RequestID(&state.Operation); validID(id) {
		return id
	}
	return Digest(string(app.UID), state.StartedAt.UTC().Format(time.RFC3339))
}

// LastID returns the ID of the operation in the app's status, if there is one.
func LastID(app *api.Application) string { return ID(app, app.Status.OperationState) }

// InProgress reports whether the Application asks for an operation, or shows one that has not ended.
func InProgress(app *api.Application) bool {
	return app.Operation != nil || app.Status.OperationState.Running()
}

// WritesHistory reports whether the state is the end of a successful, whole and real sync.
func WritesHistory(state *api.OperationState) bool {
	sync := state.Operation.Sync
	return state.Phase == api.Succeeded && state.SyncResult != nil && sync != nil && !sync.DryRun && len(sync.Resources) == 0
}
