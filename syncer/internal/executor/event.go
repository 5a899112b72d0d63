package executor

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Event is something that has happened in the run of a plan: Planned, a StepEvent, a ProgressEvent, WaitChanged or WaitEnded.
type Event interface{ event() }

// Planned announces every step before the first is taken. Later events name a step by its index here.
type Planned struct{ Steps []model.Step }

// WaitChanged is the beginning of a wait, or a change in it.
type WaitChanged struct {
	ID   int
	Wait Wait
}

// WaitEnded is the end of a wait, however it ended.
type WaitEnded struct{ ID int }

func (Planned) event()     {}
func (WaitChanged) event() {}
func (WaitEnded) event()   {}

// StepEvent is a change of one step.
type StepEvent interface {
	Event
	// Apply makes the change in the steps that Planned announced.
	Apply(steps []model.Step)
}

type stepEvent struct{}

func (stepEvent) event() {}

// StepStarted comes before the step's first request that writes.
type StepStarted struct {
	stepEvent
	Step int
	At   time.Time
}

// Apply keeps the first start of a step that is taken again.
func (e StepStarted) Apply(steps []model.Step) {
	steps[e.Step].State, steps[e.Step].StartedAt = model.StepRunning, cmp.Or(steps[e.Step].StartedAt, e.At)
}

// StepAccepted means that the API server has taken the write or the delete of the object with this UID.
type StepAccepted struct {
	stepEvent
	Step    int
	UID     types.UID
	Message string
	Reply   string
}

// Apply also clears the cause of an earlier wait.
func (e StepAccepted) Apply(steps []model.Step) {
	step := &steps[e.Step]
	step.UID, step.Message, step.Reply, step.Cause = string(e.UID), e.Message, e.Reply, nil
}

// StepWaiting means that the step waits for its object.
type StepWaiting struct {
	stepEvent
	Step int
}

// Apply implements StepEvent.
func (e StepWaiting) Apply(steps []model.Step) { steps[e.Step].State = model.StepWaiting }

// StepExplained gives the cause of a step's wait, or nil when that has passed.
type StepExplained struct {
	stepEvent
	Step  int
	Cause *model.Cause
}

// Apply implements StepEvent.
func (e StepExplained) Apply(steps []model.Step) { steps[e.Step].Cause = e.Cause }

// StepNoted says what is unusual about a step. With an Action, the step does something other than was planned.
type StepNoted struct {
	stepEvent
	Step   int
	Note   string
	Action model.Action
}

// Apply skips a step that has come to keep its object.
func (e StepNoted) Apply(steps []model.Step) {
	step := &steps[e.Step]
	if step.Note, step.Action = e.Note, cmp.Or(e.Action, step.Action); e.Action == model.ActionKeep {
		step.State = model.StepSkipped
	}
}

// LogCaptured holds the end of a hook's log, which goes when the hook is deleted.
type LogCaptured struct {
	stepEvent
	Step int
	Log  []model.Evidence
}

// Apply implements StepEvent.
func (e LogCaptured) Apply(steps []model.Step) { steps[e.Step].Evidence = e.Log }

// FinalizersRemoved names finalizers that a force delete has removed, or in a preview would remove.
type FinalizersRemoved struct {
	stepEvent
	Step  int
	Names []string
}

// Apply implements StepEvent.
func (e FinalizersRemoved) Apply(steps []model.Step) {
	steps[e.Step].Finalizers = slices.Concat(steps[e.Step].Finalizers, e.Names)
}

// StepEnded is the result of a step.
type StepEnded struct {
	stepEvent
	Step    int
	State   model.StepState
	Message string
	Reply   string
	Cause   *model.Cause
	At      time.Time
}

// Apply keeps the step's last message and reply if the event has none.
func (e StepEnded) Apply(steps []model.Step) {
	step := &steps[e.Step]
	step.State, step.Cause, step.Message = e.State, e.Cause, cmp.Or(e.Message, step.Message)
	step.Reply = cmp.Or(e.Reply, step.Reply)
	step.StartedAt, step.FinishedAt = cmp.Or(step.StartedAt, e.At), e.At
}

// ProgressEvent is something that a resume must know of.
type ProgressEvent interface {
	Event
	Advance(*plan.Progress)
}

// WaveDone means that every step of the wave has succeeded.
type WaveDone struct{ Wave plan.Position }

// HooksIntended comes before the creation of the hooks up to this number, and HooksCreated after it.
type HooksIntended struct {
	Hook int
	At   time.Time
}

// HooksCreated means that the hooks up to this number exist.
type HooksCreated struct{ Hook int }

// RecreationIntended comes before a wave deletes the objects that it recreates. OldUIDs tells them from their successors.
type RecreationIntended struct {
	Wave    plan.Position
	OldUIDs string
}

func (WaveDone) event()           {}
func (HooksIntended) event()      {}
func (HooksCreated) event()       {}
func (RecreationIntended) event() {}

// Advance never goes back.
func (e WaveDone) Advance(p *plan.Progress) {
	if e.Wave.Compare(p.Done) > 0 {
		p.Done = e.Wave
	}
}

// Advance implements ProgressEvent.
func (e HooksIntended) Advance(p *plan.Progress) { p.Hooks.Intended, p.Hooks.IntendedAt = e.Hook, e.At }

// Advance implements ProgressEvent.
func (e HooksCreated) Advance(p *plan.Progress) { p.Hooks.Created = e.Hook }

// Advance implements ProgressEvent.
func (e RecreationIntended) Advance(p *plan.Progress) { p.Recreating, p.Old = e.Wave, e.OldUIDs }
