package executor

import (
	"fmt"
	"strings"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// This file words model.Step.Reply.

const prunedReply = "pruned"

// writtenReply is what kubectl prints, such as "deployment.apps/web configured".
func writtenReply(ref model.Ref, action string) string {
	return strings.ToLower(ref.GroupKind().String()) + "/" + ref.Name + " " + action
}

func dryRunReply(step *plan.Step) string {
	const suffix = " (dry run)"
	switch step.Action {
	case model.ActionPrune, model.ActionDelete:
		return prunedReply + suffix
	case model.ActionUpdate:
		return writtenReply(step.Ref, string(kube.Configured)+suffix)
	case model.ActionUnchanged:
		return writtenReply(step.Ref, string(kube.Unchanged)+suffix)
	case model.ActionReplace:
		return writtenReply(step.Ref, string(kube.Replaced)+suffix)
	default:
		return writtenReply(step.Ref, string(kube.Created)+suffix)
	}
}

// refusedReply is empty for most errors, and for nil.
func refusedReply(ref model.Ref, err error) string {
	if reason := kube.ReasonOf(err); reason == kube.Invalid || reason == kube.Immutable {
		return fmt.Sprintf("%s %q is invalid", ref.GroupKind(), ref.Name)
	}
	return model.Headline(err)
}
