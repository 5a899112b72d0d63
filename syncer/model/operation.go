package model

import (
	"time"

	"headway/syncer/api"
)

// OperationKind is what an operation sets out to do.
type OperationKind string

// The kinds of operation.
const (
	KindSync        OperationKind = "sync"
	KindSelfHeal    OperationKind = "self-heal"
	KindRollback    OperationKind = "rollback"
	KindDelete      OperationKind = "delete"
	KindForceDelete OperationKind = "force-delete"
)

// Deletes reports whether the operation removes the app or one of its objects.
func (k OperationKind) Deletes() bool { return k == KindDelete || k == KindForceDelete }

// Operation is one run of a plan, with every attempt.
type Operation struct {
	// ID is unique, safe in a URL, and the same after a resume.
	ID      string        `json:"id"`
	App     string        `json:"app"`
	Project string        `json:"project"`
	Kind    OperationKind `json:"kind"`
	// Resource is set on the deletion of one object of the app.
	Resource Ref `json:"resource,omitzero"`
	// Actor is a user's name. For what Headway started itself it is empty, unless that deployed the user's edit.
	Actor     string `json:"actor,omitempty"`
	Automated bool   `json:"automated,omitempty"`
	DryRun    bool   `json:"dryRun,omitempty"`
	// Observed marks an operation that Argo CD ran while Headway watched.
	Observed bool `json:"observed,omitempty"`
	// Sources have their Helm values and parameters left out, as those may hold secrets.
	Sources   []api.Source `json:"sources,omitempty"`
	Revisions []Revision   `json:"revisions,omitempty"`
	Applied   Applied      `json:"applied,omitzero"`
	// Changes are set only on the way to the history, which keeps them apart.
	Changes []Change `json:"-"`

	Phase      api.OperationPhase `json:"phase"`
	Message    string             `json:"message,omitempty"`
	StartedAt  time.Time          `json:"startedAt"`
	FinishedAt time.Time          `json:"finishedAt,omitzero"`
	// Terminated marks an operation that a person stopped, or a newer commit superseded.
	Terminated bool `json:"terminated,omitempty"`
	// Superseded marks the second of those.
	Superseded bool `json:"superseded,omitempty"`
	// Wait is what a running operation waits for now, a retry included.
	Wait *Wait `json:"wait,omitempty"`
	// Reason is the fault for which a rollback was started automatically.
	Reason *Cause `json:"reason,omitempty"`
	// Cause is why it failed, or what it was waiting for when it was terminated.
	Cause    *Cause    `json:"cause,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`

	// RecordedAt and Basis decide between the accounts that two replicas give of one operation.
	RecordedAt time.Time `json:"-"`
	Basis      Basis     `json:"-"`
}

// Basis is how a process knows of an operation. Releases store the numbers.
type Basis int

// The bases.
const (
	// RanIt is the account of the process that ran the operation.
	RanIt Basis = iota
	// FromStatus has only what the Application shows, and Presumed is an end that nobody saw.
	FromStatus
	Presumed
)

// Running reports whether o is an operation that has not ended. It may be nil.
func (o *Operation) Running() bool { return o != nil && !o.Phase.Ended() }

// Failed reports whether o ended badly by itself. It may be nil.
func (o *Operation) Failed() bool {
	return o != nil && !o.Terminated && (o.Phase == api.Failed || o.Phase == api.Error)
}

// Steps returns the steps of the latest attempt.
func (o *Operation) Steps() []Step {
	if len(o.Attempts) == 0 {
		return nil
	}
	return o.Attempts[len(o.Attempts)-1].Steps
}

// Attempt is one pass over the plan. A retry adds another and leaves this one as it ended.
type Attempt struct {
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	Message    string    `json:"message,omitempty"`
	Steps      []Step    `json:"steps,omitempty"`
}

// Revision is a source pinned to a commit, a chart version or a digest.
type Revision struct {
	ID string `json:"id"`
	// Message is the subject line of a commit.
	Message string    `json:"message,omitempty"`
	Author  string    `json:"author,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

// RevisionIDs returns the ID of each revision.
func RevisionIDs(revisions []Revision) []string {
	var ids []string
	for _, revision := range revisions {
		ids = append(ids, revision.ID)
	}
	return ids
}

// Action is what a step does to its object.
type Action string

// The actions.
const (
	ActionCreate    Action = "create"
	ActionUpdate    Action = "update"
	ActionUnchanged Action = "unchanged"
	// ActionReplace overwrites the object in place.
	ActionReplace Action = "replace"
	// ActionRecreate deletes the object and creates it again.
	ActionRecreate Action = "recreate"
	ActionHook     Action = "hook"
	ActionPrune    Action = "prune"
	ActionDelete   Action = "delete"
	// ActionKeep leaves an object that would otherwise go. The step's Note says why.
	ActionKeep Action = "keep"
)

// StepState is how far a step has come.
type StepState string

// The states of a step. The last three are for an operation that ended first: Skipped never started,
// Applied was written and had not become healthy, and Stopped was still running.
const (
	StepPending   StepState = "Pending"
	StepRunning   StepState = "Running"
	StepWaiting   StepState = "Waiting"
	StepSucceeded StepState = "Succeeded"
	StepFailed    StepState = "Failed"
	StepSkipped   StepState = "Skipped"
	StepApplied   StepState = "Applied"
	StepStopped   StepState = "Stopped"
)

// Step is one action on one object, as planned and then as run.
type Step struct {
	Phase   api.Phase `json:"phase"`
	Wave    int       `json:"wave"`
	Action  Action    `json:"action"`
	Ref     Ref       `json:"ref"`
	Version string    `json:"version,omitempty"`
	// Note is what a person should know beforehand, such as what may be left behind.
	Note string `json:"note,omitempty"`
	// Finalizers are those that a force delete removes.
	Finalizers []string `json:"finalizers,omitempty"`
	// Images are those of the manifest's containers.
	Images []string `json:"images,omitempty"`

	State      StepState `json:"state"`
	UID        string    `json:"uid,omitempty"`
	Message    string    `json:"message,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Reply is the API server's answer as Argo CD words it, such as "service/web created".
	Reply string `json:"reply,omitempty"`
	// Cause is why it waits or failed, or in a preview why the API server rejects it.
	Cause *Cause `json:"cause,omitempty"`
	// Evidence outlives the object, and holds a hook's last log lines.
	Evidence []Evidence `json:"evidence,omitempty"`
}

// Active reports whether the step has started and not ended.
func (s Step) Active() bool { return s.State == StepRunning || s.State == StepWaiting }

// Begun also holds for a step that is known only from an Application's status, which has no times.
func (s Step) Begun() bool {
	return !s.StartedAt.IsZero() || (s.State != StepPending && s.State != StepSkipped)
}

// Preview is a plan that has not run.
type Preview struct {
	Kind      OperationKind `json:"kind"`
	Revisions []Revision    `json:"revisions,omitempty"`
	Steps     []Step        `json:"steps"`
	Diffs     []Diff        `json:"diffs,omitempty"`
	// Warnings are sentences, such as that a set will bring a deleted app back.
	Warnings []string `json:"warnings,omitempty"`
	// Loss says what Headway itself loses if this one object is deleted. It is empty for most.
	Loss string `json:"loss,omitempty"`
	// Digest, passed back in the request, makes it fail with Conflict if the plan has changed.
	Digest string `json:"digest"`
	// LastOperation is the ID of the app's last one, if it has any.
	LastOperation string `json:"lastOperation,omitempty"`
}
