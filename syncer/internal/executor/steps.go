package executor

import (
	"slices"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// stepLog is the executor's own record of its steps. Every change to it is emitted.
type stepLog struct {
	mu    sync.Mutex
	steps []model.Step
	emit  func(Event)
}

func (l *stepLog) record(event StepEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	event.Apply(l.steps)
	l.emit(event)
}

func (l *stepLog) get(i int) model.Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.steps[i]
}

func (l *stepLog) all() []model.Step {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.steps)
}

func (l *stepLog) start(i int) { l.record(StepStarted{Step: i, At: time.Now()}) }

func (l *stepLog) note(i int, note string) { l.record(StepNoted{Step: i, Note: note}) }

func (l *stepLog) end(i int, state model.StepState, message string, cause *model.Cause) {
	l.record(StepEnded{Step: i, State: state, Message: message, Cause: cause, At: time.Now()})
}

// resumedSteps returns the plan's steps, with what an earlier process recorded of them, and when it started those
// that are taken again. Steps that the plan no longer has, as their objects are gone, come last.
func resumedSteps(p plan.Plan, resume Resume) (steps []model.Step, startedBefore map[int]time.Time) {
	type key struct {
		api.Phase
		model.Ref
	}
	begun := map[key]model.Step{}
	for _, step := range resume.Steps {
		if step.Begun() {
			begun[key{step.Phase, step.Ref}] = step
		}
	}
	steps, startedBefore = make([]model.Step, len(p)), map[int]time.Time{}
	for i := range p {
		step := &p[i]
		before, known := begun[key{step.Phase, step.Ref}]
		delete(begun, key{step.Phase, step.Ref})
		steps[i] = step.Model()
		failed, finished := resume.Progress.Failure != "" && step.Phase != api.SyncFail, resume.Progress.Finished(step)
		switch {
		case step.Action == model.ActionKeep:
			steps[i].State = model.StepSkipped
		case known && (failed || (finished && !before.Active())):
			steps[i] = before
			steps[i].Wave = step.Wave
		case !failed && finished:
			steps[i].State, steps[i].StartedAt, steps[i].FinishedAt = model.StepSucceeded, time.Now(), time.Now()
		case known && before.UID != "" && step.IsHook() == (before.Action == model.ActionHook):
			// It is taken again, but what it did the first time is what counts.
			steps[i].Action, steps[i].StartedAt = before.Action, before.StartedAt
			startedBefore[i] = before.StartedAt
		case !failed && step.IsHook() && resume.Progress.MayHaveCreated(step):
			steps[i].State, steps[i].StartedAt = model.StepRunning, time.Now()
		}
	}
	for _, step := range resume.Steps {
		if _, left := begun[key{step.Phase, step.Ref}]; left && step.Action != model.ActionKeep {
			if step.Active() {
				step.State, step.Cause = model.StepSucceeded, nil
			}
			steps = append(steps, step)
		}
	}
	return steps, startedBefore
}
