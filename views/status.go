package views

import (
	"cmp"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Tone is the colour of a status.
type Tone string

// The tones. Only Warn and Bad tint a row.
const (
	OK   Tone = "ok"
	Busy Tone = "busy"
	Warn Tone = "warn"
	Bad  Tone = "bad"
	Idle Tone = "idle"
)

func (t Tone) icon() string {
	return cmp.Or(map[Tone]string{OK: "tick", Warn: "warning", Bad: "cross"}[t], "info")
}

// Status is a shape, a word and a colour, which always go together.
type Status struct {
	Icon, Word string
	Tone       Tone
}

var (
	unknown = Status{"question", "Unknown", Idle}

	healthStatuses = map[api.HealthCode]Status{
		api.Healthy:     {"tick", "Healthy", OK},
		api.Progressing: {"arc", "Progressing", Busy},
		api.Degraded:    {"cross", "Degraded", Bad},
		api.Suspended:   {"pause", "Suspended", Idle},
		api.Missing:     {"ring", "Missing", Warn},
	}
	syncStatuses = map[api.SyncCode]Status{
		api.Synced:    {"equal", "Synced", OK},
		api.OutOfSync: {"unequal", "OutOfSync", Warn},
	}
	phaseStatuses = map[api.OperationPhase]Status{
		api.Running:     {"arc", "Running", Busy},
		api.Terminating: {"arc", "Terminating", Warn},
		api.Succeeded:   {"tick", "Succeeded", OK},
		api.Failed:      {"cross", "Failed", Bad},
		api.Error:       {"cross", "Error", Bad},
	}
	stepStatuses = map[model.StepState]Status{
		model.StepPending:   {"circle", "Pending", Idle},
		model.StepRunning:   {"arc", "Running", Busy},
		model.StepWaiting:   {"hourglass", "Waiting", Busy},
		model.StepSucceeded: {"tick", "Done", OK},
		model.StepFailed:    {"cross", "Failed", Bad},
		model.StepSkipped:   {"skip", "Skipped", Idle},
		model.StepApplied:   {"warning", "Applied, not healthy", Warn},
		model.StepStopped:   {"stop", "Stopped while running", Warn},
	}
)

func healthStatus(code api.HealthCode) Status { return cmp.Or(healthStatuses[code], unknown) }
func syncStatus(code api.SyncCode) Status     { return cmp.Or(syncStatuses[code], unknown) }
func stepStatus(state model.StepState) Status { return cmp.Or(stepStatuses[state], unknown) }

func operationStatus(op *model.Operation) Status {
	switch {
	case op.Terminated && !op.Running():
		return Status{"stop", "Terminated", Idle}
	case op.Phase == api.Running && op.Wait != nil && op.Wait.Stalled:
		return Status{"hourglass", "Waiting", Warn}
	}
	return cmp.Or(phaseStatuses[op.Phase], unknown)
}

func contactStatus(contact model.Contact) Status {
	switch {
	case contact.Error != "":
		return Status{"cross", "Failing", Bad}
	case contact.LastSuccess.IsZero():
		return Status{"ring", "Not tried", Idle}
	}
	return Status{"tick", "Working", OK}
}

// TroubleTone tells an app that is broken from one that only waits. It is empty when all is well.
func TroubleTone(app *model.App) Tone {
	status := &app.Object.Status
	switch {
	case app.Trouble == nil:
		return ""
	case app.SyncFailed && !app.Operation.Running(), status.Health.Status == api.Degraded, status.Sync.Status == api.SyncUnknown:
		return Bad
	}
	return Warn
}

// actionTone makes what destroys something stand out in a plan.
func actionTone(action model.Action) Tone {
	return cmp.Or(map[model.Action]Tone{
		model.ActionCreate: OK, model.ActionUpdate: Busy, model.ActionReplace: Warn,
		model.ActionRecreate: Bad, model.ActionPrune: Bad, model.ActionDelete: Bad,
	}[action], Idle)
}

func current(is bool) templ.Attributes { return When(is, templ.Attributes{"aria-current": "true"}) }
