package model

import (
	"slices"
	"time"

	"headway/syncer/api"
)

// Set is the present state of one ApplicationSet.
type Set struct {
	// ID is the set's name, or namespace_name outside the control namespace.
	ID string
	// Object carries Headway's own status, even when Headway may not write it.
	Object     *api.ApplicationSet
	Generators []Generator
	// GeneratedAt is when the generators last ran, and NextRun when they run again unless something wakes them.
	GeneratedAt, NextRun time.Time
	// Apps are those that the set wants or owns, by name.
	Apps []SetApp
	// Waits are all that keeps the set from being done: a held deletion first, then errors, deletions and the rollout.
	Waits []*Wait
	// HeldDeletion is the code that confirms the deletion of the apps whose Change is SetHeld. It is empty when none is held.
	HeldDeletion string
	// ReadOnly says why Headway changes nothing for this set. It is empty when it may.
	ReadOnly string
}

// Generator is the last run of one of a set's generators.
type Generator struct {
	// Kind is its key in the spec, such as "git", and Detail says what it reads.
	Kind, Detail string
	Results      int
	Error        string
}

// SetApp is an app that a set wants or owns.
type SetApp struct {
	// Name is the app's ID.
	Name, Project string
	// Parameters are those that it was made from, flattened and sorted, with long values cut.
	Parameters []api.Info
	// Sync and Health are empty while the app does not exist.
	Sync   api.SyncCode
	Health api.HealthCode
	Exists bool
	Change SetChange
	// Note says why the change has not happened, or what the app waits for in a rollout.
	Note string
	// Step counts from 1, and is 0 outside a rollout.
	Step    int
	Rollout api.RolloutCode
}

// SetChange is what is still to happen to an app of a set. It is empty for an app that is as the set wants it.
type SetChange string

// The changes.
const (
	SetCreate SetChange = "create"
	SetUpdate SetChange = "update"
	SetDelete SetChange = "delete"
	// SetHeld is a deletion that waits for a person.
	SetHeld SetChange = "held"
	// SetDeleting is an app whose deletion has begun.
	SetDeleting SetChange = "deleting"
	// SetKeep is an app that differs or is no longer generated, and that the set leaves alone.
	SetKeep SetChange = "keep"
	// SetSkip is a generated app that cannot be made.
	SetSkip SetChange = "skip"
)

// Project is the template's, which permissions on the set go by.
func (s *Set) Project() string { return s.Object.Spec.Template.Spec.ProjectName() }

// Held returns the apps whose deletion waits for a person.
func (s *Set) Held() []SetApp {
	return slices.DeleteFunc(slices.Clone(s.Apps), func(app SetApp) bool { return app.Change != SetHeld })
}
