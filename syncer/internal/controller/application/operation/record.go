package operation

import (
	"cmp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Record returns what the status alone tells of an operation.
func Record(app *api.Application, appID string, state *api.OperationState) *model.Operation {
	outcome := ProgressOf(state).Outcome
	op := &model.Operation{
		ID: ID(app, state), App: appID, Project: app.Spec.ProjectName(), Kind: KindOf(&state.Operation),
		Actor: cmp.Or(state.Operation.InitiatedBy.Username, state.Operation.InfoValue(infoEditor)), Automated: state.Operation.InitiatedBy.Automated,
		DryRun: state.Operation.Sync != nil && state.Operation.Sync.DryRun,
		Phase:  state.Phase, Message: api.RedactText(state.Message), StartedAt: state.StartedAt.Time,
		Terminated: outcome == OutcomeTerminated || outcome == OutcomeSuperseded, Superseded: outcome == OutcomeSuperseded,
	}
	if sync := state.Operation.Sync; sync != nil {
		op.Applied = model.Applied{Options: optionsOf(&state.Operation), Partial: op.Kind == model.KindSync && len(sync.Resources) > 0}
	}
	if IsAutoRollback(&state.Operation) {
		op.Reason = &model.Cause{Code: "Unhealthy", Summary: state.Operation.InfoValue(InfoReason)}
	}
	attempt := model.Attempt{StartedAt: op.StartedAt}
	if state.FinishedAt != nil {
		attempt.FinishedAt, attempt.Message = state.FinishedAt.Time, op.Message
	}
	if state.Phase.Ended() {
		op.FinishedAt = attempt.FinishedAt
	}
	if result := state.SyncResult; result != nil {
		op.Sources = WithoutValues(result.AllSources())
		for _, id := range result.AllRevisions() {
			op.Revisions = append(op.Revisions, model.Revision{ID: id})
		}
		for _, resource := range result.Resources {
			attempt.Steps = append(attempt.Steps, stepOf(resource, state.Phase.Ended()))
		}
	}
	op.Attempts = []model.Attempt{attempt}
	return op
}

func optionsOf(op *api.Operation) (options []string) {
	add := func(holds bool, option string) {
		if holds {
			options = append(options, option)
		}
	}
	add(op.Sync.Prune, "prune")
	add(forced(op.Sync), "force")
	add(op.Sync.SyncStrategy != nil && op.Sync.SyncStrategy.Apply != nil, "no hooks")
	add(Anyway(op), "without preflight")
	add(len(op.Sync.Manifests) > 0, "local manifests")
	for _, ref := range ToRecreate(op) {
		add(true, "recreate "+ref.Short())
	}
	for _, ref := range ToRegenerate(op) {
		add(true, "regenerate "+ref.Short())
	}
	return append(options, op.Sync.SyncOptions...)
}

func forced(sync *api.SyncOperation) bool {
	strategy := sync.SyncStrategy
	return strategy != nil && (strategy.Apply != nil && strategy.Apply.Force || strategy.Hook != nil && strategy.Hook.Force)
}

// WithoutValues leaves out the parts of a source that may hold secrets.
func WithoutValues(sources []api.Source) []api.Source {
	var bare []api.Source
	for _, s := range sources {
		bare = append(bare, api.Source{RepoURL: api.Redact(s.RepoURL), Path: s.Path, TargetRevision: s.TargetRevision, Chart: s.Chart, Ref: s.Ref, Name: s.Name})
	}
	return bare
}

func stepOf(result api.ResourceResult, ended bool) model.Step {
	step := model.Step{
		Phase: cmp.Or(result.SyncPhase, api.Sync), Action: model.ActionUpdate, State: model.StepSucceeded,
		Ref:     model.Ref{Group: result.Group, Kind: result.Kind, Namespace: result.Namespace, Name: result.Name},
		Version: result.Version, Message: result.Message, Images: result.Images,
	}
	switch {
	case result.HookType != "":
		step.Action = model.ActionHook
	case result.Status == api.ResultPruneSkipped:
		step.Action = model.ActionKeep
	case step.Phase == api.Delete:
		step.Action = model.ActionDelete
	case result.Status == api.ResultPruned:
		step.Action = model.ActionPrune
	}
	switch {
	case result.Status == api.ResultSyncFailed, result.HookPhase == api.Failed, result.HookPhase == api.Error:
		step.State = model.StepFailed
	case result.HookPhase == api.Running && !ended:
		step.State = model.StepWaiting
	}
	return step
}

// ResultsOf gives the steps that have started, in Argo CD's form.
func ResultsOf(op *model.Operation, request *api.Operation) []api.ResourceResult {
	var results []api.ResourceResult
	for _, step := range op.Steps() {
		if step.Begun() || step.Action == model.ActionKeep {
			result := resultOf(step)
			result.Message = resultMessage(step, op, request)
			results = append(results, result)
		}
	}
	return results
}

func resultOf(step model.Step) api.ResourceResult {
	result := api.ResourceResult{
		Group: step.Ref.Group, Version: step.Version, Kind: step.Ref.Kind, Namespace: step.Ref.Namespace, Name: step.Ref.Name,
		Status: api.ResultSynced, SyncPhase: step.Phase, HookPhase: api.Succeeded, Images: step.Images,
	}
	switch step.Action {
	case model.ActionHook:
		// It has a status once it has been created.
		if result.HookType = step.Phase; step.State == model.StepRunning && step.UID == "" {
			result.Status = ""
		}
	case model.ActionKeep:
		result.Status = api.ResultPruneSkipped
	case model.ActionPrune, model.ActionDelete:
		result.Status = api.ResultPruned
	default:
	}
	switch {
	case step.Active(), step.State == model.StepPending:
		result.HookPhase = api.Running
	case step.State != model.StepSucceeded && step.Action != model.ActionKeep:
		result.HookPhase = api.Failed
		// A step has a UID once its write or delete has been accepted.
		if step.UID == "" {
			result.Status = api.ResultSyncFailed
		}
	}
	return result
}

// resultMessage begins with Argo CD's words. A step that was read back from the status has them in its message.
func resultMessage(step model.Step, op *model.Operation, request *api.Operation) string {
	words, text := step.Reply, cmp.Or(step.Message, step.Note)
	switch {
	case step.Action == model.ActionKeep && request.Sync != nil && !request.Sync.Prune:
		words = "ignored (requires pruning)"
	case step.Action == model.ActionKeep:
		words = "ignored (no prune)"
	case step.State == model.StepStopped && step.Action == model.ActionHook && step.UID != "" && op.Terminated && !op.Superseded:
		return "Terminated"
	case step.State == model.StepFailed && step.UID != "":
		return text
	case step.State != model.StepFailed && step.State != model.StepStopped && slices.Contains([]model.Action{model.ActionHook, model.ActionPrune, model.ActionDelete}, step.Action):
		return cmp.Or(words, text)
	}
	switch {
	case strings.HasPrefix(text, words):
		return text
	case strings.Contains(words, text):
		return words
	}
	return model.JoinNonEmpty(": ", words, text)
}
