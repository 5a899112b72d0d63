package model

import (
	"slices"

	"headway/syncer/api"
)

// AppLink is the link to an app itself, in a chain of causes that goes on into it.
func AppLink(id string) Link {
	return Link{App: id, Ref: Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Name: id}}
}

// AwaitsApps reports whether o is a sync that has changed nothing and waits for other apps. It may be nil.
func (o *Operation) AwaitsApps() bool { return o.Offers(RemedySyncAnyway) }

// Offers reports whether o is running, and its wait has this way out. It may be nil.
func (o *Operation) Offers(action RemedyAction) bool {
	return o.Running() && o.Wait != nil && o.Wait.Cause != nil &&
		slices.ContainsFunc(o.Wait.Cause.Remedies, func(r Remedy) bool { return r.Action == action })
}
