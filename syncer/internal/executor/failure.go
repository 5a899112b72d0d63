package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// The codes of the causes that the executor finds itself. docs/stuck.md explains each.
const (
	codeRejected       = "Rejected"
	codeImmutable      = "Immutable"
	codeKindNotServed  = "KindNotServed"
	codeConfirmation   = "Confirmation"
	codeOldHook        = "OldHook"
	codeOutcomeUnknown = "OutcomeUnknown"
	codeOwnership      = "Ownership"
	codeTimeout        = "Timeout"
	codeGone           = "Gone"
)

// Failure is a plan that could be run, and did not succeed. Any other error means that it could not be run.
type Failure struct {
	Message string
	Cause   *model.Cause
	// Retry means that another attempt may do better.
	Retry bool
	// Refused means that the API server said no, and would say so again.
	Refused bool
	Err     error
	// explain finds the cause. It is left until the rest of the wave has been stopped.
	explain func(ctx context.Context)
}

func (f *Failure) Error() string { return f.Message }
func (f *Failure) Unwrap() error { return f.Err }

// TimeoutCause is the cause of a wait that has run out of time. cause may be nil, and summary then stands in for it.
func TimeoutCause(cause *model.Cause, summary string) *model.Cause {
	advice := model.Remedy{Text: "If it needs more time, set the annotation " + api.AnnotationTimeout + " on the object or the app."}
	return cmp.Or(cause, &model.Cause{Code: codeTimeout, Summary: summary}).WithRemedies(advice)
}

// CauseOf explains an error. It is nil for none.
func CauseOf(err error) *model.Cause {
	if err == nil {
		return nil
	}
	rejection, ok := errors.AsType[*kube.Rejection](err)
	if !ok {
		return diagnose.Error(err)
	}
	cause := &model.Cause{Code: codeRejected, Summary: rejection.Message, Blocker: true}
	switch rejection.Reason {
	case kube.Immutable:
		cause.Code, cause.Remedies = codeImmutable, []model.Remedy{{Text: "Revert the change in git, or recreate the " + rejection.Ref.Kind + "."}}
		if cause.Fields = rejection.Fields; plan.Recreatable(rejection.Ref) {
			cause.Remedies = append(cause.Remedies, model.Remedy{Action: model.RemedyRecreate, Ref: rejection.Ref, Text: "Recreate " + rejection.Ref.Short()})
		}
	case kube.Invalid, kube.Allocated:
		cause.Remedies = []model.Remedy{{Text: "Fix the manifest in git."}}
	case kube.MissingNamespace:
		cause.Remedies = []model.Remedy{{Text: "Create the namespace, or add the sync option CreateNamespace=true."}}
	case kube.MissingKind:
		cause.Remedies = []model.Remedy{{Text: "If an earlier wave installs the kind, add the sync option SkipDryRunOnMissingResource=true."}}
	default:
		cause = diagnose.Rejection(rejection)
	}
	if !IsTransient(err) || rejection.Reason == kube.WebhookDown {
		cause.Chain = slices.Insert(cause.Chain, 0, model.Link{Ref: rejection.Ref})
	}
	return cause
}

// IsTransient reports whether the same request may succeed later with nothing changed.
func IsTransient(err error) bool {
	if reason := kube.ReasonOf(err); reason != "" {
		return reason.Transient()
	}
	return model.IsFault(err) || errors.Is(err, context.DeadlineExceeded)
}

// IsUnanswered reports whether it is the API server itself that failed.
func IsUnanswered(err error) bool { return IsTransient(err) && kube.ReasonOf(err) != kube.WebhookDown }

// requestFailure is not tried again if it is about the manifest itself.
func requestFailure(ref model.Ref, err error) *Failure {
	failure := &Failure{Message: model.Sentence(err.Error()), Cause: CauseOf(err), Retry: true, Err: err}
	switch reason := kube.ReasonOf(err); {
	case reason == "":
		failure.Message = model.Sentence(fmt.Sprintf("%s: %v", ref, err))
	case reason == kube.WebhookDown:
		failure.Message = model.Sentence(fmt.Sprintf("%s could not be written: %s", ref, failure.Cause.Summary))
	case reason == kube.Invalid, reason == kube.Immutable:
		failure.Retry, failure.Refused = false, true
	case !reason.Transient():
		failure.Refused = true
	}
	return failure
}

func deletedMeanwhile(step *plan.Step) *Failure {
	failure := &Failure{Retry: true, Message: step.Ref.Short() + " was deleted while the sync waited for it.", Cause: &model.Cause{
		Code: codeGone, Chain: []model.Link{{Ref: step.Ref}}, Summary: "something else deleted it", Remedies: []model.Remedy{model.SyncAgain},
	}}
	if step.IsHook() {
		failure.Message = "The hook " + step.Ref.Short() + " was deleted before it finished."
	}
	return failure
}

func outcomeUnknown(step *plan.Step) *Failure {
	const advice = "Check whether it did its work before you start it again."
	return &Failure{
		Message: "Hook " + step.Ref.Short() + ": outcome unknown. It cannot be found after a restart, and was not run again. " + advice,
		Cause: &model.Cause{
			Code: codeOutcomeUnknown, Chain: []model.Link{{Ref: step.Ref}}, Summary: "outcome unknown: it may have run, but cannot be found",
			Remedies: []model.Remedy{{Text: advice}, model.SyncAgain},
		},
	}
}
