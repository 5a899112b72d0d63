package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"headway/syncer/api"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// The codes of the causes that the runner finds itself. docs/stuck.md explains each.
const (
	codeRejected       = "Rejected"
	codeImmutable      = "Immutable"
	codeNotPermitted   = "Project"
	codeShared         = "SharedResource"
	codeConfirmation   = "Confirmation"
	codeOldHook        = "OldHook"
	codeOutcomeUnknown = "OutcomeUnknown"
	codeRenderChanged  = "RenderChanged"
	codePlanChanged    = "PlanChanged"
	codeOwnership      = "Ownership"
	codeEmpty          = "Empty"
	codeTimeout        = "Timeout"
	codePaused         = "DeletionPaused"
	codeGone           = "Gone"
)

var (
	timeoutAdvice = model.Remedy{Text: "If it needs more time, set the annotation " + api.AnnotationTimeout + " on the object or the app."}
	syncAgain     = model.Remedy{Action: model.RemedySync, Text: "Sync again"}

	deletionRemedies = []model.Remedy{
		{Action: model.RemedyForceDelete, Text: "Force delete the app"},
		{Action: model.RemedyKeepResources, Text: "Delete the app and keep what is left"},
	}
	pausedRemedies = slices.Concat([]model.Remedy{{Action: model.RemedyResumeDelete, Text: "Resume the deletion"}}, deletionRemedies)
)

// causeOf explains an error. It is nil for none.
func causeOf(err error) *model.Cause {
	if err == nil {
		return nil
	}
	cause := diagnose.Error(err)
	rejection, ok := errors.AsType[*kube.Rejection](err)
	if !ok {
		return cause
	}
	own := &model.Cause{Code: codeRejected, Summary: rejection.Message, Blocker: true}
	switch rejection.Reason {
	case kube.Immutable:
		own.Code, own.Remedies = codeImmutable, []model.Remedy{{Text: "Revert the change in git, or recreate the " + rejection.Ref.Kind + "."}}
		if plan.Recreatable(rejection.Ref) {
			own.Remedies = append(own.Remedies, model.Remedy{Action: model.RemedyRecreate, Ref: rejection.Ref, Text: "Recreate " + rejection.Ref.Short()})
		}
	case kube.Invalid, kube.Allocated:
		own.Remedies = []model.Remedy{{Text: "Mend the manifest in git."}}
	case kube.MissingNamespace:
		own.Remedies = []model.Remedy{{Text: "Create the namespace, or add the sync option CreateNamespace=true."}}
	case kube.MissingKind:
		own.Remedies = []model.Remedy{{Text: "If an earlier wave installs the kind, add the sync option SkipDryRunOnMissingResource=true."}}
	default:
		own = cause
		if cause.Summary == err.Error() {
			own.Summary = rejection.Message
		}
	}
	if !passing(err) || rejection.Reason == kube.WebhookDown {
		own.Chain = slices.Insert(own.Chain, 0, model.Link{Ref: rejection.Ref})
	}
	return own
}

// passing reports whether the same request may succeed later with nothing changed.
func passing(err error) bool {
	if sort := kube.ReasonOf(err); sort != "" {
		return sort.Transient()
	}
	_, fault := errors.AsType[*model.Fault](err)
	return fault || errors.Is(err, context.DeadlineExceeded)
}

// unanswered reports whether it is the API server itself that failed.
func unanswered(err error) bool { return passing(err) && kube.ReasonOf(err) != kube.WebhookDown }

// refusal is the failure of a request. One that is about the manifest itself is not tried again.
func refusal(ref model.Ref, err error) *ending {
	end := &ending{phase: api.Failed, message: sentence(err.Error()), cause: causeOf(err), retry: true, wraps: err}
	switch sort := kube.ReasonOf(err); {
	case sort == "":
		end.message = sentence(fmt.Sprintf("%s: %v", ref, err))
	case sort == kube.WebhookDown:
		end.message = sentence(fmt.Sprintf("%s could not be written: %s", ref, end.cause.Summary))
	case sort == kube.Invalid, sort == kube.Immutable:
		end.retry = false
		fallthrough
	case !sort.Transient():
		end.refused = true
	}
	return end
}

func vanished(step *plan.Step) *ending {
	cause := &model.Cause{Code: codeGone, Chain: []model.Link{{Ref: step.Ref}}, Summary: "something else deleted it", Remedies: []model.Remedy{syncAgain}}
	if isHook(step) {
		return &ending{phase: api.Failed, retry: true, cause: cause, message: "The hook " + step.Ref.Short() + " was deleted before it finished."}
	}
	return &ending{phase: api.Failed, retry: true, cause: cause, message: step.Ref.Short() + " was deleted while the sync waited for it."}
}

func outcomeUnknown(step *plan.Step) *ending {
	const advice = "Check whether it did its work before you start it again."
	return &ending{
		phase:   api.Failed,
		message: "Hook " + step.Ref.Short() + ": outcome unknown. It cannot be found after a restart, and was not run again. " + advice,
		cause: &model.Cause{
			Code: codeOutcomeUnknown, Chain: []model.Link{{Ref: step.Ref}}, Summary: "outcome unknown: it may have run, but cannot be found",
			Remedies: []model.Remedy{{Text: advice}, syncAgain},
		},
	}
}

func renderChanged() *ending {
	const summary = "the manifests render differently than before the restart"
	return &ending{
		phase: api.Failed, message: "The sync was stopped, so as not to mix two renders: " + summary + ". Sync again.",
		cause: &model.Cause{Code: codeRenderChanged, Summary: summary, Remedies: []model.Remedy{syncAgain}},
	}
}

// anywayRemedies offers to put the check off, where an earlier step of the plan could make a difference.
func anywayRemedies(p plan.Plan, failed model.Ref) []model.Remedy {
	at := slices.IndexFunc(p, func(step plan.Step) bool { return step.Ref == failed })
	if at < 0 || !slices.ContainsFunc(p[:at], func(step plan.Step) bool { return isHook(&step) }) {
		return nil
	}
	return []model.Remedy{
		{Text: "If a hook clears the way, sync anyway, or set the annotation " + api.AnnotationPreflight + `: "false" on the object.`},
		{Action: model.RemedySyncAnyway, Text: "Sync anyway"},
	}
}

func orCause(cause *model.Cause, code, summary string) *model.Cause {
	return cmp.Or(cause, &model.Cause{Code: code, Summary: summary})
}

// withRemedies returns a copy of the cause with more ways out. A cause that has been published is never changed.
func withRemedies(cause *model.Cause, remedies ...model.Remedy) *model.Cause {
	if cause == nil || len(remedies) == 0 {
		return cause
	}
	more := *cause
	more.Remedies = slices.Clone(cause.Remedies)
	for _, remedy := range remedies {
		if remedy.Action == model.RemedyForceDelete { // Forcing the app covers forcing one of its objects.
			more.Remedies = slices.DeleteFunc(more.Remedies, func(r model.Remedy) bool { return r.Action == remedy.Action })
		}
		if !slices.ContainsFunc(more.Remedies, func(r model.Remedy) bool {
			return r == remedy || (r.Action != "" && r.Action == remedy.Action && r.Ref == remedy.Ref)
		}) {
			more.Remedies = append(more.Remedies, remedy)
		}
	}
	return &more
}

// withAdvice adds the ways out that need no button, for those who read only the message.
func withAdvice(message string, cause *model.Cause) string {
	if cause == nil {
		return message
	}
	for _, remedy := range cause.Remedies {
		if remedy.Action == "" && !strings.Contains(message, remedy.Text) {
			message += " " + remedy.Text
		}
	}
	return message
}

// withWaysOut is withAdvice for a wait. One that is as it should be needs none.
func withWaysOut(message string, cause *model.Cause) string {
	if !diagnose.Telling(cause) {
		return message
	}
	if message = withAdvice(message, cause); slices.Contains(cause.Remedies, deletionRemedies[1]) {
		message += " To stop waiting, force delete the app, or delete it with cascade=false."
	}
	return message
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// listed names the first few.
func listed(refs []model.Ref) string {
	const most = 5
	var names []string
	for _, ref := range refs[:min(len(refs), most)] {
		names = append(names, ref.String())
	}
	if len(refs) > most {
		return strings.Join(names, ", ") + fmt.Sprintf(" and %d more", len(refs)-most)
	}
	return strings.Join(names, ", ")
}

// removalSummary goes on from words such as "Deleted the app" to "… and 2 objects. Kept 1 object."
func removalSummary(opening string, steps []model.Step) string {
	counts := countDone(steps)
	if n := counts[model.ActionDelete]; n > 0 {
		opening += " and " + count(n, "object")
	}
	opening += "."
	if n := counts[model.ActionKeep]; n > 0 {
		opening += " Kept " + count(n, "object") + "."
	}
	if n := counts[model.ActionHook]; n > 0 {
		opening += " Ran " + count(n, "hook") + "."
	}
	return opening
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

// tally sums up what was done, as in "2 created, 1 pruned."
func tally(steps []model.Step) string {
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
		parts = append(parts, count(n, "hook")+" run")
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing to do") + "."
}
