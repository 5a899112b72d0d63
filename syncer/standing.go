package syncer

import (
	"reflect"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// standing is an app as those who wait for it see it: dependents, and the rollout of its set.
// It is one value, so that a verdict is never paired with another moment's freshness.
type standing struct {
	shown *model.App
	// settled marks a verdict on the shown spec, from a comparison begun after the last operation ended.
	settled     bool
	refreshedAt time.Time
	last        *api.OperationState
	// hold says why only a person may sync the app.
	hold string
}

// stand publishes the app's standing, and wakes whoever waits for it.
func (a *app) stand(obj *api.Application, refusal error) {
	found := a.assessment.Load()
	next := standing{shown: a.snapshot.Load(), last: a.auto.last, hold: a.pause(obj)}
	idle := !a.operating.busy() && obj.Operation == nil && !running(obj.Status.OperationState)
	if next.settled = idle && a.current(obj, a.operating.endedAt) != nil; found != nil {
		next.refreshedAt = found.refreshedAt
	}
	if refusal != nil {
		next.hold = "Headway does not sync it: " + refusal.Error()
	}
	if next != *a.standing.Load() {
		a.standing.Store(&next)
		a.engine.appChanged(a)
	}
}

// settledFor also holds the standing against a newer version of the Application, which the app's loop has yet to look at.
func (s *standing) settledFor(obj *api.Application) bool {
	shown := s.shown.Object
	return s.settled && obj.Operation == nil && obj.DeletionTimestamp == nil &&
		(obj.ResourceVersion == shown.ResourceVersion || reflect.DeepEqual(&obj.Spec, &shown.Spec))
}

// refreshedSince reports whether now rests on a look at the app's repositories that began after since. If not, it asks for one.
func (a *app) refreshedSince(now *standing, since time.Time) bool {
	if now.refreshedAt.After(since) {
		return true
	}
	if asked := a.refreshAskedAt.Load(); asked == nil || !asked.After(since) {
		a.refreshAskedAt.Store(new(time.Now()))
		a.request(dueRefresh)
	}
	return false
}
