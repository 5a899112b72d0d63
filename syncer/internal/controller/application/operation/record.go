package operation

import (
	"cmp"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Record returns what the status alone tells of an operation.
func Record(app *api.Application, appID string, state *api.OperationState) *model.Operation {
	outcome := ProgressOf(state).Outcome
	op := &model.Operation{
		ID: ID(app, state), App: appID, Project: app.Spec.ProjectName(), Kind: KindOf(&state.Operation),
		Actor: state.Operation.InitiatedBy.Username, Automated: state.Operation.InitiatedBy.Automated,
		DryRun: state.Operation.Sync != nil && state.Operation.Sync.DryRun,
		Phase:  state.Phase, Message: api.RedactText(state.Message), StartedAt: state.StartedAt.Time,
		Terminated: outcome == OutcomeTerminated || outcome == OutcomeSuperseded, Superseded: outcome == OutcomeSuperseded,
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
		Version: result.Version, Message: result.Message,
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
func ResultsOf(steps []model.Step) []api.ResourceResult {
	var results []api.ResourceResult
	for _, step := range steps {
		if step.Begun() || step.Action == model.ActionKeep {
			results = append(results, resultOf(step))
		}
	}
	return results
}

func resultOf(step model.Step) api.ResourceResult {
	result := api.ResourceResult{
		Group: step.Ref.Group, Version: step.Version, Kind: step.Ref.Kind, Namespace: step.Ref.Namespace, Name: step.Ref.Name,
		Status: api.ResultSynced, Message: cmp.Or(step.Message, step.Note), SyncPhase: step.Phase, HookPhase: api.Succeeded,
	}
	switch step.Action {
	case model.ActionHook:
		result.Status, result.HookType = "", step.Phase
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
