package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/executor"
	"headway/syncer/model"
)

// The codes of the causes that the runner finds itself. docs/stuck.md explains each.
const (
	codeRejected      = "Rejected"
	codeNotPermitted  = "Project"
	codeShared        = "SharedResource"
	codeRenderChanged = "RenderChanged"
	codePlanChanged   = "PlanChanged"
	codeEmpty         = "Empty"
	codePaused        = "DeletionPaused"
)

var (
	keepResources    = model.Remedy{Action: model.RemedyKeepResources, Text: "Delete the app and keep what is left"}
	deletionRemedies = []model.Remedy{{Action: model.RemedyForceDelete, Text: "Force delete the app"}, keepResources}
	pausedRemedies   = slices.Concat([]model.Remedy{{Action: model.RemedyResumeDelete, Text: "Resume the deletion"}}, deletionRemedies)
)

// ByProject reports whether a cause is the refusal of the app's project.
func ByProject(cause *model.Cause) bool { return cause.Code == codeNotPermitted }

// result is how an attempt or an operation ends. The Failure of a success has only its Message.
type result struct {
	phase   api.OperationPhase
	outcome operation.Outcome
	executor.Failure
}

func succeeded(message string) *result {
	return &result{phase: api.Succeeded, Failure: executor.Failure{Message: message}}
}

// resultOf is Failed for an executor.Failure. Any other error means that the operation could not be carried out.
func resultOf(err error) *result {
	if failure, ok := errors.AsType[*executor.Failure](err); ok {
		return &result{phase: api.Failed, Failure: *failure}
	}
	return &result{phase: api.Error, Failure: executor.Failure{
		Message: model.Sentence(err.Error()), Cause: executor.CauseOf(err), Retry: !errors.Is(err, model.ErrPanic), Err: err,
	}}
}

// rejection is a failure before the first change.
type rejection struct{ *executor.Failure }

// text puts the consequence between the failure and the advice.
func (r rejection) text(consequence string) string {
	return r.Cause.Advise(r.Message + " " + consequence)
}

func (r rejection) result() *result {
	end := &result{phase: api.Failed, outcome: operation.OutcomeRejected, Failure: *r.Failure}
	end.Message = r.text("Nothing was changed.")
	return end
}

func renderChanged() *result {
	const summary = "the manifests render differently than before the restart"
	return &result{phase: api.Failed, Failure: executor.Failure{
		Message: "The sync was stopped, so as not to mix two renders: " + summary + ". Sync again.",
		Cause:   &model.Cause{Code: codeRenderChanged, Summary: summary, Remedies: []model.Remedy{model.SyncAgain}},
	}}
}

func countDone(steps []model.Step) map[model.Action]int {
	counts := map[model.Action]int{}
	for _, step := range steps {
		if step.State == model.StepSucceeded || step.Action == model.ActionKeep {
			counts[step.Action]++
		}
	}
	return counts
}

// syncSummary sums up what was done, as in "2 created, 1 pruned."
func syncSummary(steps []model.Step) string {
	counts := countDone(steps)
	var parts []string
	for _, done := range []struct {
		action model.Action
		word   string
	}{
		{model.ActionCreate, "created"}, {model.ActionUpdate, "updated"}, {model.ActionReplace, "replaced"},
		{model.ActionRecreate, "recreated"}, {model.ActionUnchanged, "unchanged"}, {model.ActionPrune, "pruned"},
		{model.ActionKeep, "kept"},
	} {
		if n := counts[done.action]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", done.word))
		}
	}
	if n := counts[model.ActionHook]; n > 0 {
		parts = append(parts, model.Count(n, "hook")+" run")
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing to do") + "."
}

// deletionSummary goes on from words such as "Deleted the app" to "… and 2 objects. Kept 1 object."
func deletionSummary(opening string, steps []model.Step) string {
	counts := countDone(steps)
	if n := counts[model.ActionDelete]; n > 0 {
		opening += " and " + model.Count(n, "object")
	}
	opening += "."
	if n := counts[model.ActionKeep]; n > 0 {
		opening += " Kept " + model.Count(n, "object") + "."
	}
	if n := counts[model.ActionHook]; n > 0 {
		opening += " Ran " + model.Count(n, "hook") + "."
	}
	return opening
}

// forced sums up a force delete, which succeeds whatever it leaves.
func forced(message string, steps []model.Step) *result {
	var left []model.Ref
	finalizers := 0
	for _, step := range steps {
		if finalizers += len(step.Finalizers); step.State == model.StepFailed {
			left = append(left, step.Ref)
		}
	}
	if finalizers > 0 {
		message += " Removed " + model.Count(finalizers, "finalizer") + "."
	}
	if len(left) > 0 {
		message += " " + executor.LeftBehind(model.ListRefs(left))
	}
	return succeeded(message)
}
