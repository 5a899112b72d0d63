package model

import (
	"encoding/json"
	"time"

	"headway/syncer/api"
)

// Applied is what tells one sync from another of the same revisions.
type Applied struct {
	// Options are those of the request, such as "prune" or "Replace=true".
	Options []string `json:"options,omitempty"`
	// Parameters are the Helm values and the Kustomize images that the app set. A value that may be a secret is masked.
	Parameters []api.Info `json:"parameters,omitempty"`
	// Images are those that it brought to a workload.
	Images []string `json:"images,omitempty"`
	// Partial marks a sync of chosen objects, and LeftOut has the first of the others that were out of sync.
	Partial bool  `json:"partial,omitempty"`
	LeftOut []Ref `json:"leftOut,omitempty"`
	// Kept says how many of its Changes the history has. It is empty for none.
	Kept Kept `json:"kept,omitempty"`
}

// Kept is how whole the record of an operation's changes is.
type Kept string

// KeptSome is that of an operation that was resumed, or with a write whose answer was lost.
const (
	KeptAll  Kept = "all"
	KeptSome Kept = "some"
)

// Change is what one write did to one object, by the API server's answer. Secret values are masked.
type Change struct {
	// At grows with each change of an operation.
	At     time.Time `json:"at"`
	Ref    Ref       `json:"ref"`
	Action Action    `json:"action"`
	// Before and After have no status, and no field that the server sets for itself. One is missing for a creation or a prune.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Note says why both are missing.
	Note string `json:"note,omitempty"`
}

// Outcome is how one sync or rollback ended, as far as statistics need to know.
type Outcome struct {
	App, Project          string
	StartedAt, FinishedAt time.Time
	Succeeded, Terminated bool
	// Cause is the code of a failure's, or "Unknown".
	Cause string
}
