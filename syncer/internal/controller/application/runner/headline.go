package runner

import (
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// A sync's message in the Application begins with Argo CD's words, which scripts match. Pages and the history have only Headway's.

// statusMessage is that of an operation that runs.
func (r *record) statusMessage() string {
	wait, kind, _ := r.mainWait()
	switch {
	case r.op.Kind.Deletes():
		return r.message()
	case r.progress.Attempt.Failure != "":
		return r.failedAs + r.message()
	case wait == nil:
		return r.message()
	}
	at := slices.IndexFunc(r.op.Steps(), func(step model.Step) bool { return step.Ref == wait.Ref && step.Active() && step.UID != "" })
	var what string
	switch {
	case kind == executor.ForConfirmation:
		what = "pruning confirmation of"
	case at < 0:
		return r.message()
	case r.op.Steps()[at].Action == model.ActionHook:
		what = "completion of hook"
	case r.op.Steps()[at].Action == model.ActionPrune:
		what = "deletion of"
	default:
		what = "healthy state of"
	}
	return fmt.Sprintf("waiting for %s %s/%s/%s. %s", what, wait.Ref.Group, wait.Ref.Kind, wait.Ref.Name, r.message())
}

// endMessage is that of one that has ended.
func (r *record) endMessage(end *result) string {
	if r.op.Kind.Deletes() {
		return end.Message
	}
	text := r.headline(end) + end.Message
	if r.state.RetryCount > 0 && end.phase != api.Succeeded {
		text += fmt.Sprintf(" (retried %d times).", r.state.RetryCount)
	}
	return text
}

// headline ends in its own punctuation, unless it is empty.
func (r *record) headline(end *result) string {
	failed := slices.IndexFunc(r.op.Steps(), func(step model.Step) bool { return step.State == model.StepFailed })
	switch words := model.Headline(end.Err); {
	case end.phase == api.Succeeded && r.op.DryRun:
		return "successfully synced (no more tasks). "
	case end.phase == api.Succeeded:
		return "successfully synced (all tasks run). "
	case end.outcome == operation.OutcomeTerminated, end.outcome == operation.OutcomeSuperseded:
		return ""
	case failed < 0 && words != "":
		return words + ": "
	case failed < 0:
		return ""
	case words != "", kube.ReasonOf(end.Err) == kube.MissingKind:
		return "one or more synchronization tasks are not valid: "
	case r.op.Steps()[failed].UID == "":
		return "one or more objects failed to apply, reason: "
	}
	return "one or more synchronization tasks completed unsuccessfully, reason: "
}
