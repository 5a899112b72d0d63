package model

import (
	"cmp"
	"fmt"
	"slices"

	"headway/syncer/api"
)

// AppLink is the link to an app itself, in a chain of causes that goes on into it.
func AppLink(id string) Link {
	return Link{App: id, Ref: Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Name: id}}
}

// CauseForOthers says what the app is doing or suffering from, to something that waits for it.
// The chain begins with the app. Its buttons and logs stay behind, as the rights to them are that app's own.
func (a *App) CauseForOthers(code string) *Cause {
	cause := &Cause{Code: code, Chain: []Link{AppLink(a.ID)}, Summary: a.Standing()}
	wait := a.Trouble
	if wait == nil && a.Operation.Running() {
		wait = a.Operation.Wait
	}
	if wait == nil {
		return cause
	}
	cause.Summary = wait.Reason
	if inner := wait.Cause; inner != nil {
		for _, link := range inner.Chain {
			cause.Chain = append(cause.Chain, Link{Ref: link.Ref, App: cmp.Or(link.App, a.ID)})
		}
		cause.Summary = inner.Summary
		cause.Evidence = slices.DeleteFunc(slices.Clone(inner.Evidence), func(e Evidence) bool { return e.Log })
		cause.Remedies = slices.DeleteFunc(slices.Clone(inner.Remedies), func(r Remedy) bool { return r.Action != "" })
	}
	return cause
}

// Standing says in a clause how far the app is, and names none of its objects.
func (a *App) Standing() string {
	status := &a.Object.Status
	switch {
	case a.Deleting():
		return "it is being deleted"
	case a.Operation.Running() || a.Object.Operation != nil:
		return "it is syncing"
	case a.ComparedAt.IsZero():
		return "it has not been compared yet"
	case status.Sync.Status == api.OutOfSync && a.AutoSyncHold != "":
		return "it is OutOfSync. " + a.AutoSyncHold
	case status.Sync.Status == api.OutOfSync && a.Object.Spec.AutoSync() == nil:
		return "it is OutOfSync, and does not sync by itself"
	}
	return fmt.Sprintf("it is %s and %s", status.Sync.Status, status.Health.Status)
}

// AwaitsApps reports whether o is a sync that has changed nothing and waits for other apps. It may be nil.
func (o *Operation) AwaitsApps() bool { return o.Offers(RemedySyncAnyway) }

// Offers reports whether o is running, and its wait has this way out. It may be nil.
func (o *Operation) Offers(action RemedyAction) bool {
	return o.Running() && o.Wait != nil && o.Wait.Cause != nil &&
		slices.ContainsFunc(o.Wait.Cause.Remedies, func(r Remedy) bool { return r.Action == action })
}
