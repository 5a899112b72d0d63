package plan

import "time"

// Progress is how far the run of a plan has come. It is stored in the Application, so its JSON form must stay readable.
type Progress struct {
	// Digest is that of the manifests. It is set before the first change.
	Digest string `json:"digest,omitempty"`
	// Done is the last wave that has succeeded.
	Done  Position     `json:"done,omitzero"`
	Hooks HookProgress `json:"hooks,omitzero"`
	// Postponed is SyncInput.Postponed, so that a resume makes the same plan.
	Postponed map[string]Position `json:"postponed,omitempty"`
	// Recreating is a wave that has begun to recreate objects, and Old the start of each UID that has to go.
	Recreating Position `json:"recreating,omitzero"`
	Old        string   `json:"old,omitempty"`
	// Failure is set once the run has failed, while its SyncFail hooks run and its hooks are cleaned up.
	Failure string `json:"failure,omitempty"`
	Retry   bool   `json:"retry,omitempty"`
}

// HookProgress counts hooks as the plan numbers them.
type HookProgress struct {
	// Intended is the last hook that may have been created, and IntendedAt when that was decided.
	Intended   int       `json:"intended,omitempty"`
	IntendedAt time.Time `json:"intendedAt,omitzero"`
	// Created is the last hook that is known to have been created.
	Created int `json:"created,omitempty"`
}

// Started reports whether the run may have changed something.
func (p Progress) Started() bool { return p.Digest != "" }

// Finished reports whether the step is done. A removal that is still in the plan never is.
func (p Progress) Finished(step *Step) bool {
	return step.Writes() && p.Done != Position{} && step.Compare(p.Done) <= 0
}

// MayHaveCreated reports whether the run recorded that it was about to create the hook.
func (p Progress) MayHaveCreated(hook *Step) bool {
	return hook.Runs() && hook.Hook <= p.Hooks.Intended
}
