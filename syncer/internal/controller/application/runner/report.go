package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/executor"
	"headway/syncer/model"
)

// mainWait picks the wait that a person should look at first. It is nil if none is worth showing.
func (r *record) mainWait() (wait *model.Wait, kind executor.WaitKind, others int) {
	var first *executor.Wait
	for i := range r.waits {
		w := &r.waits[i].Wait
		if w.Quiet && time.Since(w.Since) < executor.ExplainAfter {
			continue
		}
		if others++; first == nil || w.Urgency > first.Urgency {
			first = w
		}
	}
	if first == nil {
		return nil, executor.ForCluster, 0
	}
	return first.At(time.Now(), r.progress.Deadline), first.Kind, others - 1
}

// waiting is what the controller decides by.
func (r *record) waiting() operation.Waiting {
	wait, kind, _ := r.mainWait()
	if wait == nil {
		return operation.Waiting{}
	}
	w := operation.Waiting{ForConfirmation: kind == executor.ForConfirmation || kind == executor.ForOwners, ForDependencies: kind == executor.ForDependencies}
	blocked, deletes := wait.Cause != nil && wait.Cause.Blocker, r.op.Kind.Deletes()
	hookAtWork := slices.ContainsFunc(r.op.Steps(), func(step model.Step) bool {
		// A hook has a UID once it has been created.
		return step.Action == model.ActionHook && step.UID != "" && step.Active() && !diagnose.CannotStart(step.Cause) && !diagnose.Suspended(step.Cause)
	})
	betweenAttempts, stuck := !r.attempt().FinishedAt.IsZero(), wait.Stalled || blocked || diagnose.Suspended(wait.Cause) || kind == executor.ForOwners
	w.Supersedable = !deletes && (betweenAttempts || (stuck && !hookAtWork))
	w.Troubled = wait.Stalled || blocked || len(r.op.Attempts) > 1 || w.Supersedable || w.ForConfirmation || (deletes && wait.Cause != nil)
	if wait.Cause != nil {
		w.Cause = r.hide().Text(wait.String())
	}
	return w
}

// message is the operation in one line. It holds no count of seconds, so it changes only with the facts.
func (r *record) message() string {
	wait, _, others := r.mainWait()
	if wait == nil {
		return cmp.Or(r.progress.Attempt.Failure, "In progress.")
	}
	// Between attempts the cause is that of the failure, which the message opens with.
	text, retrying := model.Sentence(wait.String()), !r.progress.RetryAt.IsZero()
	if retrying {
		text = model.Sentence(wait.Reason)
	}
	if wait.Stalled {
		text = "Stalled. " + text
	}
	if others > 0 {
		text += fmt.Sprintf(" Also waiting for %s.", model.Count(others, "other object"))
	}
	if cause := wait.Cause; cause != nil && !retrying && diagnose.Telling(cause) {
		if text = cause.Advise(text); slices.Contains(cause.Remedies, keepResources) {
			text += " To stop waiting, force delete the app, or delete it with cascade=false."
		}
	}
	if !wait.Deadline.IsZero() && wait.Next != "" {
		text += fmt.Sprintf(" At %s: %s", wait.Deadline.UTC().Format(time.RFC3339), wait.Next)
	}
	return strings.TrimSpace(r.progress.Attempt.Failure + " " + text)
}

// timeline returns the operation as it is now.
func (r *record) timeline() *model.Operation {
	op := copyOf(r.op)
	if op.Running() {
		op.Wait, _, _ = r.mainWait()
		op.Message = r.message()
	}
	return r.hide().Operation(op)
}

// copyOf returns a copy that shares nothing that a record changes in place.
func copyOf(op *model.Operation) *model.Operation {
	clone := *op
	clone.Attempts = slices.Clone(op.Attempts)
	if n := len(clone.Attempts); n > 0 {
		clone.Attempts[n-1].Steps = slices.Clone(clone.Attempts[n-1].Steps)
	}
	return &clone
}

// status returns the state to write to the Application.
func (r *record) status() api.OperationState {
	state, p := r.state.DeepCopy(), r.progress
	if state.Phase.Ended() {
		p.Deadline, p.RetryAt = time.Time{}, time.Time{}
	} else {
		state.Message = r.statusMessage()
	}
	if r.clockStopped() && !p.Deadline.IsZero() {
		p.Deadline, p.Left = time.Time{}, max(time.Until(p.Deadline), time.Second)
	}
	hide := r.hide()
	state.Message, p.Attempt.Failure = hide.Text(state.Message), hide.Text(p.Attempt.Failure)
	operation.SetProgress(state, r.op.ID, p)
	state.SyncResult.Resources = operation.ResultsOf(hide.Operation(r.op), &state.Operation)
	return *state
}
