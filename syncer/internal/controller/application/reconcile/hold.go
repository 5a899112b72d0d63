package reconcile

import (
	"fmt"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/model"
)

// Holds are the two holds on auto-sync that last until the app's manifests change.
// Each is the text of an autosync.Baseline, and is empty when there is no such hold.
type Holds struct{ Rollback, Takeover string }

// Hold is why auto-sync waits until a person resumes it.
type Hold int

// The holds, of which the first that applies counts.
const (
	NoHold Hold = iota
	Paused
	RolledBack
	// TakenOver is an app that Argo CD showed as Synced, until Headway has found the same.
	TakenOver
)

// holds returns them as they stand after the last comparison, which the Application may not show yet.
func (s *State) holds(app *Object) Holds {
	if c := s.Comparison; c != nil && c.holdsBefore == app.Holds && c.holdsAfter != app.Holds && s.Current(app.Application, time.Time{}) != nil {
		return c.holdsAfter
	}
	return app.Holds
}

// Hold returns what holds the app's auto-sync.
func (s *State) Hold(app *Object) Hold {
	_, paused := app.Annotations[api.AnnotationPaused]
	switch holds := s.holds(app); {
	case paused:
		return Paused
	case holds.Rollback != "":
		return RolledBack
	case holds.Takeover != "":
		return TakenOver
	}
	return NoHold
}

// HoldMessage is empty for NoHold.
func (s *State) HoldMessage(app *Object) string {
	switch s.Hold(app) {
	case NoHold:
		return ""
	case Paused:
		return "Auto-sync was paused by " + app.Annotations[api.AnnotationPaused] + "."
	case RolledBack:
		return "Auto-sync is held after a rollback, until the app's manifests change or someone resumes it."
	case TakenOver:
	}
	if difference := s.TakeoverDifference(app); difference != "" {
		return "Auto-sync is held: " + difference + ". Review the diff, and then sync or resume. A commit that changes the app also lifts the hold."
	}
	return "Auto-sync is held until Headway has compared this app, which it has taken over from Argo CD."
}

// TakeoverDifference is empty unless Headway has found one that holds auto-sync.
func (s *State) TakeoverDifference(app *Object) string {
	c := s.Current(app.Application, time.Time{})
	if c == nil || c.Diff.Status != api.OutOfSync || s.holds(app).Takeover == "" || c.holdsAfter.Takeover == "" {
		return ""
	}
	const most = 3
	var names []string
	for _, r := range c.Diff.Resources {
		if r.Status == api.OutOfSync {
			names = append(names, model.RefOf(r).Short())
		}
	}
	text := "Argo CD showed this app as Synced, and Headway finds a difference"
	if len(names) > 0 {
		text += " in " + strings.Join(names[:min(len(names), most)], ", ")
	}
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	for _, cause := range c.Manifests.Helm3 {
		text += ". " + strings.TrimSuffix(cause, ".")
	}
	return text
}

// RollbackBaseline is the hold that a rollback leaves behind: the manifests that auto-sync would bring back.
// Until this writer has read the repositories it may know only an older commit, beside which the bad one would pass
// for a change. The baseline is then left open, for the first comparison to fill in.
func (s *State) RollbackBaseline(app *api.Application) string {
	if c := s.Comparison; c != nil && c.Manifests != nil && c.JudgedSpec != nil && !c.ReadAt.Before(s.Writer.Since) {
		return autosync.NewBaseline(c.Revisions(), c.JudgedSpec.AllSources(), c.Manifests.Digest).String()
	}
	return autosync.NewBaseline(nil, app.Spec.AllSources(), "").String()
}
