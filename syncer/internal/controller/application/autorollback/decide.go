package autorollback

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

// After returns how long a fault of a new release may last. It is zero for an app that does not roll back by itself.
func After(app *api.Application) (time.Duration, error) {
	value := strings.TrimSpace(app.Annotations[api.AnnotationAutoRollback])
	if value == "" || value == "false" {
		return 0, nil
	}
	after, err := time.ParseDuration(value)
	if err != nil || after < 0 {
		return 0, fmt.Errorf("the annotation %s is %.40q, and must be a duration such as 5m", api.AnnotationAutoRollback, value)
	}
	return after, nil
}

// Facts are what is observed of an app that rolls back by itself.
type Facts struct {
	After   time.Duration
	Now     time.Time
	History []api.HistoryEntry
	// Last is the running or last operation that is no dry run. It may be nil.
	Last *api.OperationState
	// Health is empty until the app has been compared since that operation ended, and while it cannot be.
	Health api.HealthCode
	// CompareErr is why it cannot be.
	CompareErr error
	// Cause, which may be nil, is why the app is not Healthy. Outside means that no release has a part in it.
	Cause   *model.Cause
	Outside bool
	// Hook is one that has not ended, and Window the sync window that denies an automatic sync. Either may be zero.
	Hook   model.Ref
	Window *model.Wait
	Paused bool
	// SyncAtWork marks a running operation that may yet get somewhere.
	SyncAtWork bool
}

func (f Facts) faulty() bool {
	return f.Health == api.Degraded || (f.Health != api.Healthy && f.Cause != nil && f.Cause.Blocker)
}

// second rounds up, so that no time is cut short.
func (f Facts) second() int64 { return f.Now.Add(time.Second - 1).Unix() }

func (f Facts) entryOf(release string) *api.HistoryEntry {
	for i, entry := range slices.Backward(f.History) {
		if releaseOfEntry(entry) == release {
			return &f.History[i]
		}
	}
	return nil
}

// Decision is what to do. The zero value is nothing.
type Decision struct {
	// To is the entry of the history to go back to, once At has come.
	To *api.HistoryEntry
	At time.Time
	// Refusal says why an app with a fault is not rolled back.
	Refusal string
}

// Message is for the app's status. It may be empty.
func (d Decision) Message() string {
	switch {
	case d.Refusal != "":
		return "The app is not rolled back automatically: " + d.Refusal + "."
	case d.To != nil:
		return fmt.Sprintf("Unless the app recovers, it is rolled back to history entry %d at %s.", d.To.ID, d.At.UTC().Format(time.RFC3339))
	}
	return ""
}

// Decide takes a record that has been advanced with the same facts.
func (r Record) Decide(f Facts) Decision {
	refuse := func(format string, args ...any) Decision { return Decision{Refusal: fmt.Sprintf(format, args...)} }
	to := f.entryOf(r.LastHealthy)
	switch {
	case f.CompareErr != nil && r.Release != "" && !r.Proven:
		return refuse("it cannot be compared, so the fault may lie outside the release")
	case f.Health == "" || f.Health == api.Healthy, f.Last.Running() && operation.IsRollback(&f.Last.Operation):
		return Decision{}
	case f.Outside:
		return refuse("the fault lies outside the release (%s)", f.Cause.Code)
	case r.FaultSince == 0 || !f.faulty():
		return Decision{}
	case r.Proven || r.Release == r.LastHealthy && !r.RolledBack:
		return refuse("this release had been Healthy, so the fault did not come with it")
	case r.RolledBack:
		return refuse("a rollback has been made or tried already")
	case r.Inherited:
		return refuse("the fault began before this release")
	case r.LastHealthy == "":
		return refuse("no earlier release is known to have been Healthy")
	case to == nil:
		return refuse("the last release that was Healthy is no longer in its history")
	case f.Paused:
		return refuse("a person has paused auto-sync")
	case f.Window != nil:
		return refuse("a sync window denies it")
	case !f.Hook.IsZero():
		return refuse("the hook %s has not ended", f.Hook.Short())
	}
	at := time.Unix(r.FaultSince, 0).Add(f.After)
	if f.SyncAtWork && !at.After(f.Now) {
		return refuse("an operation is still at work")
	}
	return Decision{To: to, At: at}
}

// ReviewAt is when the record changes although nothing else does. It is zero for never.
func (r Record) ReviewAt(after time.Duration) time.Time {
	switch {
	case r.HealthySince == 0:
	case r.FaultSince != 0 || r.Inherited:
		return time.Unix(r.HealthySince, 0).Add(min(after, longestRecovery))
	case !r.Proven:
		return time.Unix(r.HealthySince, 0).Add(after)
	}
	return time.Time{}
}

// Hold is the baseline at which auto-sync is held after a rollback from the present release.
// It is that release's and not the newest commit's, which may be the fix.
func (r Record) Hold() string { return r.Release }
