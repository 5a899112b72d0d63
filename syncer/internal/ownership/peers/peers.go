// Package peers is how an app sees the other apps and the ApplicationSets: which of them declare an object, whether
// that is known at all, and whether those that it depends on are ready.
//
// All of it goes through a Directory of what each has published, so the others need not run in this process.
// Nothing here does I/O.
package peers

import (
	"iter"
	"reflect"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/ownership"
	"headway/syncer/model"
)

// Presence is the answer to whether something exists.
type Presence int

// The answers.
const (
	// Unknown is not Absent: whatever would be deleted or skipped on its account must wait.
	Unknown Presence = iota
	Absent
	Present
)

// Directory holds what each app and set has published. Its methods are safe for concurrent use, and never block.
type Directory interface {
	App(id string) (App, Presence)
	Set(id string) (Set, Presence)
	// Apps and Sets return those that are known, by ID, and why there may be more.
	Apps() (iter.Seq[App], error)
	Sets() ([]Set, error)
	// Claiming returns the apps whose Claims include the object, in whatever cluster.
	Claiming(ref model.Ref) []App
	// LastDeletion is when the deletion of an app of this set was last first seen. The name is empty for the apps of no set.
	LastDeletion(set string) time.Time
	// RefreshApp and RefreshSet ask for a read of the repositories, unless there has been one since t.
	RefreshApp(id string, t time.Time)
	RefreshSet(id string, t time.Time)
}

// App is an Application, and what its controller has made of it.
type App struct {
	ID string
	// Object is the newest version that has been seen. State may lag behind it.
	Object *api.Application
	// SpecVersion counts the changes of the spec.
	SpecVersion  int
	Repositories ownership.Repositories
	// SourcesChangedAt is when one of its repositories last told of a change.
	SourcesChangedAt time.Time
	// Remote marks an app of another replica, which hears of commits by itself.
	Remote bool
	*State
}

// State is one moment of an app's controller, so that a verdict is never paired with another moment's freshness.
type State struct {
	// Spec is the one that the controller went by.
	Spec        *api.ApplicationSpec
	Sync        api.SyncCode
	Health      api.HealthCode
	Revisions   []string
	Resources   []api.ResourceStatus
	SourceTypes []api.SourceType
	// Operating means that an operation has started and not ended.
	Operating bool
	// Current marks a verdict on Spec, from a comparison begun after the last operation ended.
	Current bool
	// LastID is that of the operation in the status.
	LastID string
	// LastOperation is the last that was no dry run. It may be nil.
	LastOperation *api.OperationState
	// Hold says why only a person may sync the app, such as a pause.
	Hold string
	// Comparison is nil before the first has ended.
	Comparison  *Comparison
	Explanation Explanation
}

// Comparison is the app's last comparison.
type Comparison struct {
	SpecVersion int
	// Began is when it began, and ReadAt a time after which the repositories were read for it.
	Began, ReadAt time.Time
	// Err is why it gave no verdict. The rest is then from earlier ones.
	Err error
	// Rendered means that the app's manifests have been known at some time.
	Rendered  bool
	Revisions []string
	Children  []Child
}

// Explanation says how the app is doing, for the messages of those that wait for it. No decision rests on its words.
type Explanation struct {
	// Summary is a clause that names none of the app's objects.
	Summary string
	// Cause begins with the app, and leads on to what it waits for or suffers from.
	Cause model.Cause
	// Troubled means that a person should look at the app.
	Troubled bool
}

// CauseWith returns the cause under the code of whoever waits.
func (e Explanation) CauseWith(code string) *model.Cause {
	cause := e.Cause
	cause.Code, cause.Remedies = code, slices.Clone(cause.Remedies)
	return &cause
}

// Settled reports a Current verdict that the newest version of the Application does not outdate.
func (a App) Settled() bool {
	return a.Current && a.Object.Operation == nil && a.Object.DeletionTimestamp == nil && reflect.DeepEqual(&a.Object.Spec, a.Spec)
}

// Ready reports whether the app is Synced and Healthy.
func (s *State) Ready() bool { return s.Sync == api.Synced && s.Health == api.Healthy }

// ReadSince reports whether the state rests on a read of the repositories that began no earlier than t.
func (s *State) ReadSince(t time.Time) bool {
	return s.Comparison != nil && !s.Comparison.ReadAt.Before(t)
}

// compared reports whether the last comparison is of the present spec.
func (a App) compared() bool { return a.Comparison != nil && a.Comparison.SpecVersion == a.SpecVersion }

// behind reports whether a repository has changed since the last comparison began. Another one is then due.
func (a App) behind() bool {
	return a.Comparison != nil && !a.Comparison.Began.After(a.SourcesChangedAt)
}

// Set is an ApplicationSet, and what its controller has made of it.
type Set struct {
	ID string
	// Object is the newest version that has been seen.
	Object *api.ApplicationSet
	Reach  Reach
	// SourcesChangedAt is when something that its generators read last changed.
	SourcesChangedAt time.Time
	// Remote is as in App.
	Remote bool
	SetState
}

// SetState is the outcome of a set's last reconciliation.
type SetState struct {
	// Generation is that of the spec that it went by. It is 0 before the first.
	Generation int64
	// Began is when the generators began the run that it went by, and ReadAt a time after which they read their sources.
	Began, ReadAt time.Time
	// Pending says which app is not yet as the set wants it. It is empty when all are.
	Pending string
	// Failing means that Pending is an error, and will not pass by itself.
	Failing bool
}

// Reach is what a set may concern, whatever its generators give.
type Reach struct {
	// Repositories are the URLs that its apps may deploy from, and Generated those that its generators read, with Project's credentials.
	Repositories, Generated []string
	Project                 string
	Destinations            []api.Destination
}

// Child is an Application or an ApplicationSet that an app declares, and that Headway would run.
type Child struct {
	ID    string
	IsSet bool
	// App or Set is the manifest. Both are nil if the cluster has it already.
	App   *api.Application
	Set   *api.ApplicationSet
	Reach Reach
}
