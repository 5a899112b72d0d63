package operation

import (
	"encoding/json"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
)

// Progress is what a resume needs. It is a note of the operation, and stays small.
type Progress struct {
	// Series goes into the stamp of hooks. A deletion keeps it when it is paused or forced.
	Series string `json:"series,omitempty"`
	// Pinned means that the revisions in the sync result have been resolved.
	Pinned bool `json:"pinned,omitempty"`
	// Timeout is the one that the deadline was worked out from.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Deadline is when the operation times out. While its clock stands still, Left is set instead.
	Deadline time.Time     `json:"deadline,omitzero"`
	Left     time.Duration `json:"left,omitempty"`
	// RetryAt is set between attempts.
	RetryAt time.Time     `json:"retryAt,omitzero"`
	Attempt plan.Progress `json:"attempt,omitzero"`
	Outcome Outcome       `json:"outcome,omitempty"`
}

// Outcome tells apart the ways in which an operation is Failed.
type Outcome string

// The outcomes.
const (
	// OutcomeRejected is a failure in preflight, so the last attempt changed nothing.
	OutcomeRejected Outcome = "rejected"
	// OutcomeTerminated and OutcomeSuperseded follow ErrTerminated and ErrSuperseded.
	OutcomeTerminated Outcome = "terminated"
	OutcomeSuperseded Outcome = "superseded"
)

// ProgressOf is zero for a nil state, and for one that Headway did not write.
func ProgressOf(state *api.OperationState) Progress {
	var p Progress
	if state == nil || json.Unmarshal([]byte(state.Operation.InfoValue(infoProgress)), &p) != nil {
		return Progress{}
	}
	return p
}

// OutcomeOf is empty for most operations.
func OutcomeOf(state *api.OperationState) Outcome { return ProgressOf(state).Outcome }

// SetProgress writes the ID and the progress into a state.
func SetProgress(state *api.OperationState, id string, p Progress) {
	state.Operation.SetInfo(infoID, id)
	state.Operation.SetInfo(infoProgress, encode(p))
}
