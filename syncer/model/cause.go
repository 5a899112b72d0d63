package model

import (
	"slices"
	"strings"
	"time"
)

// Cause is why something waits or failed, and what can be done about it.
type Cause struct {
	// Code names the sort of cause, such as "ImagePull". docs/stuck.md lists them.
	Code string `json:"code"`
	// Chain leads from what the app declares down to the object at fault.
	Chain []Link `json:"chain,omitempty"`
	// Summary is the end of the chain, such as "image shop:1.4 not found".
	Summary string `json:"summary"`
	// Fields are those that the API server refuses to change, if that is the cause.
	Fields []string `json:"fields,omitempty"`
	// Blocker marks a cause that is unlikely to pass by itself, so a wait on it fails early.
	Blocker bool `json:"blocker,omitempty"`
	// Shared is the Subject of a Fault that other apps may have too.
	Shared   string     `json:"shared,omitempty"`
	Evidence []Evidence `json:"evidence,omitempty"`
	Remedies []Remedy   `json:"remedies,omitempty"`
}

// String gives the whole chain: "Deployment web > Pod web-x2 > image shop:1.4 not found".
func (c *Cause) String() string {
	var text strings.Builder
	for _, link := range c.Chain {
		text.WriteString(link.Ref.Short() + " > ")
	}
	return text.String() + c.Summary
}

// WithRemedies returns a copy of the cause with more ways out. It is nil for a nil cause.
func (c *Cause) WithRemedies(remedies ...Remedy) *Cause {
	if c == nil || len(remedies) == 0 {
		return c
	}
	more := *c
	more.Remedies = slices.Clone(c.Remedies)
	for _, remedy := range remedies {
		if remedy.Action == RemedyForceDelete { // Forcing the app covers forcing one of its objects.
			more.Remedies = slices.DeleteFunc(more.Remedies, func(r Remedy) bool { return r.Action == remedy.Action })
		}
		if !slices.ContainsFunc(more.Remedies, func(r Remedy) bool {
			return r == remedy || (r.Action != "" && r.Action == remedy.Action && r.Ref == remedy.Ref)
		}) {
			more.Remedies = append(more.Remedies, remedy)
		}
	}
	return &more
}

// Advise adds to a message the ways out that need no button, for those who read only the message. The cause may be nil.
func (c *Cause) Advise(message string) string {
	if c == nil {
		return message
	}
	for _, remedy := range c.Remedies {
		if remedy.Action == "" && !strings.Contains(message, remedy.Text) {
			message += " " + remedy.Text
		}
	}
	return message
}

// Link is one object in a chain of causes.
type Link struct {
	Ref Ref `json:"ref"`
	// App is set once the chain has gone on into another app. A link to that app itself has the kind Application.
	App string `json:"app,omitempty"`
}

// Evidence is an event, a condition or log lines that prove a cause. It is kept with the operation.
type Evidence struct {
	// Title says what it is, such as "Event BackOff" or "Log of container web".
	Title string    `json:"title"`
	Ref   Ref       `json:"ref,omitzero"`
	Text  string    `json:"text"`
	Time  time.Time `json:"time,omitzero"`
	// Log marks what a container wrote, which is only for those who may read the app's logs.
	Log bool `json:"log,omitempty"`
}

// Remedy is one way out. Without an Action it is advice, such as the edit to make in git.
type Remedy struct {
	Action RemedyAction `json:"action,omitempty"`
	// Text is the advice, or the label of the button.
	Text string `json:"text"`
	// Ref is the object that the action is for, if it is not the whole app.
	Ref Ref `json:"ref,omitzero"`
}

// RemedyAction is a request to the engine that a page offers as a button.
type RemedyAction string

// The remedies, each with the request that carries it out.
const (
	RemedySync           RemedyAction = "sync"            // a plain SyncRequest
	RemedySyncAnyway     RemedyAction = "sync-anyway"     // SyncRequest.Anyway
	RemedyRecreate       RemedyAction = "recreate"        // SyncRequest.Recreate, with Ref
	RemedyRollback       RemedyAction = "rollback"        // SyncRequest.Rollback, to the last good entry
	RemedyTerminate      RemedyAction = "terminate"       // Terminate
	RemedyRefresh        RemedyAction = "refresh"         // Refresh
	RemedyResume         RemedyAction = "resume"          // PauseAutoSync, with false
	RemedyConfirm        RemedyAction = "confirm"         // ConfirmDeletion
	RemedyDeleteResource RemedyAction = "delete-resource" // DeleteRequest.Resource, with Ref; this kills a hook
	RemedyResumeDelete   RemedyAction = "resume-delete"   // a cascading DeleteRequest, again
	RemedyKeepResources  RemedyAction = "keep-resources"  // DeleteRequest.KeepResources
	RemedyForceDelete    RemedyAction = "force-delete"    // DeleteRequest.Force and RemoveFinalizers; of Ref, if set
	RemedyLogs           RemedyAction = "logs"            // Logs, of the pod in Ref
)

// Remedies that many causes offer.
var (
	SyncAgain  = Remedy{Action: RemedySync, Text: "Sync again"}
	SyncAnyway = Remedy{Action: RemedySyncAnyway, Text: "Sync anyway"}
)

// Wait is something that has not happened yet, with the reason. For an app it also stands for a failure or ill health.
type Wait struct {
	Ref Ref    `json:"ref,omitzero"`
	UID string `json:"uid,omitempty"`
	// Reason is a short heading, such as "Waiting for Deployment web to be healthy" or "Sync failed".
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Deadline is when Next happens. It is zero when nothing is timed.
	Deadline time.Time `json:"deadline,omitzero"`
	// Next is a sentence on what happens then, such as "The sync fails."
	Next string `json:"next,omitempty"`
	// Stalled marks a wait that has shown no progress for a while.
	Stalled bool   `json:"stalled,omitempty"`
	Cause   *Cause `json:"cause,omitempty"`
}

// String gives the reason and the chain in one line.
func (w *Wait) String() string {
	if w.Cause == nil {
		return w.Reason
	}
	return w.Reason + ": " + w.Cause.String()
}
