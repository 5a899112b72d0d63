package harness

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// requestInfo names the info pair by which a test knows its own operation.
const requestInfo = "test request"

// Operation is an operation as the Application's status shows it.
type Operation struct{ api.OperationState }

// ID is what the history and the pages know the operation by.
func (o *Operation) ID() string { return o.Operation.InfoValue("headway/id") }

// Timeline describes the operation, for a failure message.
func (o *Operation) Timeline() string {
	text := fmt.Sprintf("%s after %d retries: %s\n", o.Phase, o.RetryCount, o.Message)
	if o.SyncResult != nil {
		for _, r := range o.SyncResult.Resources {
			text += fmt.Sprintf("  %s %s/%s: %s %s %s\n", r.SyncPhase, r.Kind, r.Name, r.Status, r.HookPhase, r.Message)
		}
	}
	return text
}

// WaitFor waits until the Application exists and done is true of it, and returns it.
// What completes the words "gave up waiting for the app to".
func (a *App) WaitFor(what string, done func(*api.Application) bool) (app *api.Application) {
	a.h.t.Helper()
	a.h.Eventually("the app "+a.Name+" to "+what, func() bool {
		app = a.Lookup()
		return app != nil && done(app)
	})
	return app
}

// current reports whether the status is about the last commit made through the App. An app
// that follows anything but main of one repository is always current.
func (a *App) current(app *api.Application) bool {
	source := app.Spec.Source
	followsHead := a.head != "" && !app.Spec.MultiSource() && source.TargetRevision == "main" && strings.HasSuffix(source.RepoURL, a.Name+".git")
	return !followsHead || app.Status.Sync.Revision == a.head || app.Status.Sync.Revision == a.Repo.Head()
}

// Settled reports whether an app is Synced and Healthy, with no operation asked for or running.
func Settled(app *api.Application) bool {
	state := app.Status.OperationState
	return app.Status.Sync.Status == api.Synced && app.Status.Health.Status == api.Healthy &&
		app.Operation == nil && (state == nil || state.Phase.Ended())
}

// WaitSynced waits until the app is Settled at its repository's last commit.
func (a *App) WaitSynced() *api.Application {
	a.h.t.Helper()
	return a.WaitFor("be Synced and Healthy", func(app *api.Application) bool { return Settled(app) && a.current(app) })
}

// WaitStatus waits until the app has this sync status at its repository's last commit.
func (a *App) WaitStatus(status api.SyncCode) *api.Application {
	a.h.t.Helper()
	return a.WaitFor("be "+string(status), func(app *api.Application) bool { return app.Status.Sync.Status == status && a.current(app) })
}

// WaitHealth waits until the app has this health.
func (a *App) WaitHealth(health api.HealthCode) *api.Application {
	a.h.t.Helper()
	return a.WaitFor("be "+string(health), func(app *api.Application) bool { return app.Status.Health.Status == health })
}

// WaitCondition waits for a condition whose message holds all the words, and returns the message.
// The type "" stands for any.
func (a *App) WaitCondition(kind api.ConditionType, words ...string) (message string) {
	a.h.t.Helper()
	a.WaitFor(fmt.Sprintf("have a condition %s with %q", kind, words), func(app *api.Application) bool {
		return slices.ContainsFunc(app.Status.Conditions, func(c api.Condition) bool {
			message = c.Message
			return (kind == "" || c.Type == kind) && HoldsAll(message, words...)
		})
	})
	return message
}

// WaitAppGone waits until the Application does not exist.
func (a *App) WaitAppGone() {
	a.h.t.Helper()
	a.h.Eventually("the app "+a.Name+" to be gone", func() bool { return a.Lookup() == nil })
}

// WaitOperation waits until done is true of the running or last operation, and returns that.
func (a *App) WaitOperation(what string, done func(*api.OperationState) bool) (op *Operation) {
	a.h.t.Helper()
	a.WaitFor(what, func(app *api.Application) bool {
		op = OperationOf(app)
		return op != nil && done(&op.OperationState)
	})
	return op
}

// OperationOf returns the running or last operation, with Headway's notes on it among its info. It may be nil.
func OperationOf(app *api.Application) *Operation {
	if app.Status.OperationState == nil {
		return nil
	}
	var notes struct{ State struct{ Info []api.Info } }
	_ = json.Unmarshal([]byte(app.Annotations[api.AnnotationOperationState]), &notes) // There may be none.
	op := &Operation{*app.Status.OperationState}
	op.Operation.Info = slices.Concat(op.Operation.Info, notes.State.Info)
	return op
}

// WaitMessage waits until the message of the running or last operation holds all the words.
func (a *App) WaitMessage(words ...string) *Operation {
	a.h.t.Helper()
	return a.WaitOperation(fmt.Sprintf("have an operation that says %q", words), func(state *api.OperationState) bool {
		return HoldsAll(state.Message, words...)
	})
}

// WaitCause waits until the running or last operation shows a cause with this code, in the history and in its
// message. That message must also hold the names, which are of objects and no wording of Headway's.
func (a *App) WaitCause(code string, names ...string) *Operation {
	a.h.t.Helper()
	return a.WaitOperation(fmt.Sprintf("have an operation with the cause %s, about %q", code, names), func(state *api.OperationState) bool {
		id := state.Operation.InfoValue("headway/id")
		if !HoldsAll(state.Message, names...) || !slices.ContainsFunc(a.History(), func(op *model.Operation) bool { return op.ID == id }) {
			return false
		}
		op := a.h.Record(id)
		cause := op.Cause
		if op.Wait != nil {
			cause = op.Wait.Cause
		}
		return cause != nil && cause.Code == code && strings.Contains(state.Message, cause.Summary)
	})
}

// WaitSyncOf waits until a sync of this commit has ended, well or not.
func (a *App) WaitSyncOf(revision string) *Operation {
	a.h.t.Helper()
	return a.WaitOperation("end a sync of "+revision, func(state *api.OperationState) bool {
		asked := state.Operation.Sync != nil && slices.Contains(state.Operation.Sync.AllRevisions(), revision)
		done := state.SyncResult != nil && slices.Contains(state.SyncResult.AllRevisions(), revision)
		return state.Phase.Ended() && (asked || done)
	})
}

// CommitAndWait commits files to an auto-synced app, and waits until their sync has ended.
func (a *App) CommitAndWait(files Files) *Operation {
	a.h.t.Helper()
	return a.WaitSyncOf(a.Commit(files))
}

// SyncOption changes a sync before it is asked for.
type SyncOption func(*api.Operation)

// Prune makes a sync prune.
func Prune(op *api.Operation) { op.Sync.Prune = true }

// DryRun makes a sync a dry run.
func DryRun(op *api.Operation) { op.Sync.DryRun = true }

// StartSync asks for a sync through the operation field, with the sync options of the app's
// policy, once no other operation runs. The returned function waits for its end.
func (a *App) StartSync(options ...SyncOption) (wait func() *Operation) {
	a.h.t.Helper()
	idle := a.WaitFor("have no operation", func(app *api.Application) bool { return app.Operation == nil })
	op := &api.Operation{Sync: &api.SyncOperation{SyncOptions: idle.Spec.Policy().SyncOptions}, InitiatedBy: api.Initiator{Username: "test"}}
	for _, option := range options {
		option(op)
	}
	request := rand.Text()
	op.SetInfo(requestInfo, request)
	a.Update(func(app *api.Application) { app.Operation = op })
	return func() *Operation {
		a.h.t.Helper()
		return a.WaitOperation("end its sync", func(state *api.OperationState) bool {
			return state.Operation.InfoValue(requestInfo) == request && state.Phase.Ended()
		})
	}
}

// Sync is StartSync, and waits for the end.
func (a *App) Sync(options ...SyncOption) *Operation {
	a.h.t.Helper()
	return a.StartSync(options...)()
}

// MustSync is Sync for one that must succeed.
func (a *App) MustSync(options ...SyncOption) *Operation {
	a.h.t.Helper()
	op := a.Sync(options...)
	if op.Phase != api.Succeeded {
		a.h.t.Fatalf("the sync of %s did not succeed: %s", a.Name, op.Timeline())
	}
	return op
}

// HoldsAll reports whether text holds every one of the words.
func HoldsAll(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
