package runner

import (
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// maxAttempts is how many the timeline keeps, as retries may be endless.
const maxAttempts = 50

// journal is the record of one operation, safe for concurrent use.
type journal struct {
	// changed tells the supervisor that there is something to report.
	changed chan struct{}

	mu     sync.Mutex
	record record
}

// edit runs change under the lock, and has the result reported.
func (j *journal) edit(change func(*record)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.record)
	changes.Wake(j.changed)
}

// read returns what get makes of the record under the lock.
func read[T any](j *journal, get func(*record) T) T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return get(&j.record)
}

func (j *journal) emit(event executor.Event) { j.edit(func(r *record) { r.apply(event) }) }

func (j *journal) state() *api.OperationState {
	return read(j, func(r *record) *api.OperationState { return r.state.DeepCopy() })
}

func (j *journal) progress() operation.Progress {
	return read(j, func(r *record) operation.Progress { return r.progress })
}

func (j *journal) steps() []model.Step {
	return read(j, func(r *record) []model.Step { return slices.Clone(r.op.Steps()) })
}

// record is what the executor's events and the runner's own steps add up to.
// The timeline, the status and the message are all made from it.
type record struct {
	op       *model.Operation
	state    api.OperationState
	progress operation.Progress
	// waits are open, in the order in which they began.
	waits    []executor.WaitChanged
	tickedAt time.Time
	// failedAs is the headline of the attempt's failure.
	failedAs string
	// changeBytes is the size of op.Changes.
	changeBytes int
	hide        func() model.Hider
}

func (r *record) apply(event executor.Event) {
	switch event := event.(type) {
	case executor.Planned:
		r.attempt().Steps = event.Steps
	case executor.StepEvent:
		event.Apply(r.attempt().Steps)
	case executor.ProgressEvent:
		event.Advance(&r.progress.Attempt)
	case executor.WaitChanged:
		if at := slices.IndexFunc(r.waits, func(w executor.WaitChanged) bool { return w.ID == event.ID }); at >= 0 {
			r.waits[at] = event
		} else {
			r.waits = append(r.waits, event)
		}
	case executor.WaitEnded:
		r.waits = slices.DeleteFunc(r.waits, func(w executor.WaitChanged) bool { return w.ID == event.ID })
	}
}

func (r *record) attempt() *model.Attempt { return &r.op.Attempts[len(r.op.Attempts)-1] }

// pin makes every later attempt, and a resume, render these revisions.
func (r *record) pin(revisions []model.Revision) {
	result, ids := r.state.SyncResult, model.RevisionIDs(revisions)
	result.Revision, result.Revisions = "", nil
	if len(result.Sources) > 0 {
		result.Revisions = ids
	} else if len(ids) > 0 {
		result.Revision = ids[0]
	}
	r.op.Revisions, r.op.Sources, r.progress.Pinned = revisions, operation.WithoutValues(result.AllSources()), true
}

// beginAttempt opens a new attempt, unless the last is still open.
func (r *record) beginAttempt() {
	if !r.progress.RetryAt.IsZero() {
		r.progress.RetryAt, r.progress.Attempt.Failure = time.Time{}, ""
	}
	r.state.FinishedAt, r.op.Cause = nil, nil
	if !r.attempt().FinishedAt.IsZero() {
		r.op.Attempts = append(r.op.Attempts[max(0, len(r.op.Attempts)+1-maxAttempts):], model.Attempt{StartedAt: time.Now()})
	}
}

// endAttempt says of each step that has not ended how far it came.
func (r *record) endAttempt(message string) {
	attempt, now := r.attempt(), time.Now()
	if !attempt.FinishedAt.IsZero() {
		return
	}
	attempt.FinishedAt, attempt.Message = now, message
	for i := range attempt.Steps {
		step := &attempt.Steps[i]
		if step.State == model.StepPending {
			step.State = model.StepSkipped
		}
		if !step.Active() {
			continue
		}
		step.State, step.FinishedAt, step.Message = model.StepStopped, now, "Had not finished when the operation stopped."
		switch {
		case step.Action == model.ActionHook:
		case step.UID == "" && r.op.Applied.Kept != "":
			r.op.Applied.Kept = model.KeptSome // Its request may still land.
		case step.UID != "" && step.Action != model.ActionPrune && step.Action != model.ActionDelete:
			step.State = model.StepApplied
		}
	}
}

// lastCause is what held the operation up when it was stopped, if anything did.
func (r *record) lastCause() (cause *model.Cause) {
	for _, step := range r.op.Steps() {
		if c := step.Cause; c != nil && diagnose.Telling(c) && (cause == nil || c.Blocker && !cause.Blocker) {
			cause = new(*c)
		}
	}
	if cause != nil {
		cause.Remedies = slices.DeleteFunc(slices.Clone(cause.Remedies), func(remedy model.Remedy) bool {
			return remedy.Action == model.RemedyTerminate || remedy.Action == model.RemedyConfirm
		})
	}
	return cause.WithRemedies(model.SyncAgain)
}

// end ends the operation, and returns the last that is said of it.
func (r *record) end(end *result) *Ending {
	if end.outcome == operation.OutcomeTerminated && !r.op.Kind.Deletes() {
		end.Cause = r.lastCause()
	}
	end.Message, end.Cause = r.hide().Text(end.Message), r.hide().Cause(end.Cause)
	r.endAttempt(end.Message)
	now := metav1.Now()
	r.op.Phase, r.op.Message, r.op.Cause, r.op.FinishedAt = end.phase, end.Message, end.Cause, now.Time
	r.op.Superseded = end.outcome == operation.OutcomeSuperseded
	r.op.Terminated = end.outcome == operation.OutcomeTerminated || r.op.Superseded
	r.state.Phase, r.state.Message, r.state.FinishedAt = end.phase, r.endMessage(end), &now
	r.progress.Outcome = end.outcome
	if !r.op.Kind.Deletes() {
		r.progress.Attempt = plan.Progress{}
	}
	ending := &Ending{State: r.status(), Timeline: r.timeline()}
	if end.phase != api.Succeeded {
		ending.Err = &end.Failure
	}
	return ending
}

// setTimeout moves the deadline when the time-out has changed, so that a person can give a slow sync more time.
func (r *record) setTimeout(timeout time.Duration) {
	switch p := &r.progress; {
	case timeout == 0:
		p.Deadline = time.Time{}
	case p.Deadline.IsZero():
		p.Deadline = time.Now().Add(timeout)
	default:
		p.Deadline = p.Deadline.Add(timeout - p.Timeout)
	}
	r.progress.Timeout = timeout
}

func (r *record) clockStopped() bool {
	return len(r.waits) > 0 && !slices.ContainsFunc(r.waits, func(w executor.WaitChanged) bool { return !w.Wait.StopsClock })
}

// tick moves the clock on, and reports whether the operation has run out of time.
func (r *record) tick() (expired bool) {
	now, deadline := time.Now(), &r.progress.Deadline
	if r.clockStopped() && !deadline.IsZero() {
		*deadline = deadline.Add(now.Sub(r.tickedAt))
	}
	r.tickedAt = now
	return !deadline.IsZero() && !now.Before(*deadline)
}
