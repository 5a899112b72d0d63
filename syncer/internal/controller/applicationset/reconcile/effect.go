package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/ownership/peers"
)

// Effect is work that Reconcile asks for. What is observed of an app is a hint that something needs doing:
// each effect that writes asks the API server first.
type Effect interface{ effect() }

// Generate runs the generators beside the rounds, so that a hung repository delays no repair. Only one runs at a time.
type Generate struct {
	// Run is that of the Generated which it ends with.
	Run int
	Set *api.ApplicationSet
	// Refresh asks the repositories again, and Forget also every plugin and git host.
	Refresh, Forget bool
}

// CancelGenerate gives up on the run of the generators. It still ends with a Generated.
type CancelGenerate struct{}

// RefreshApps asks apps to read their repositories, unless they have since a time.
type RefreshApps struct {
	IDs   []string
	Since time.Time
}

// ConfirmSet fails with ErrOutdated unless the API server has the set as it was observed.
// The deletion of a set's apps can be seen before that of the set.
type ConfirmSet struct{}

// EditSet takes off the refresh annotation, and adds or removes the resources finalizer.
type EditSet struct{ AddFinalizer, RemoveFinalizer bool }

// WriteStatus replaces the set's status.
type WriteStatus struct{ Status api.SetStatus }

// ChangeApps makes each change. One that fails holds up no other.
type ChangeApps struct {
	Changes []Change
	// Basis, if any, are apps that must still be as they were observed. Else nothing is changed.
	Basis []peers.App
}

// Change is one write to one app.
type Change struct {
	Verb Verb
	Name string
	// Wanted is set for Create and Update, Live for all but Create, and Sync for Sync.
	Wanted *api.Application
	Live   *peers.App
	Sync   *api.SyncOperation
	// ConfirmedBy is the person who let a Delete go ahead, if one did.
	ConfirmedBy string
}

// Verb is what a Change does.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	// Release makes an app outlive its set.
	Release Verb = "release"
	Sync    Verb = "sync"
)

func (Generate) effect()       {}
func (CancelGenerate) effect() {}
func (RefreshApps) effect()    {}
func (ConfirmSet) effect()     {}
func (EditSet) effect()        {}
func (WriteStatus) effect()    {}
func (ChangeApps) effect()     {}

// ErrOutdated ends a round that began with an old version of the set.
var ErrOutdated = errors.New("the ApplicationSet has changed")

// Outcome is what came of some effects.
type Outcome struct {
	// Err is the failure to read or write the set itself.
	Err  error
	Apps map[string]AppFailure
}

// AppFailure is a Change that failed. Reason is its word in the set's conditions.
type AppFailure struct {
	Err    error
	Reason string
}

// Failure is the AppFailure for an error of this change.
func (c Change) Failure(err error) AppFailure {
	reason := map[Verb]string{Create: "CreateApplicationError", Delete: "DeleteApplicationError"}[c.Verb]
	return AppFailure{Err: fmt.Errorf("cannot %s it: %w", c.Verb, err), Reason: cmp.Or(reason, "UpdateApplicationError")}
}
