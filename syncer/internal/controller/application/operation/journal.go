package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// journal is the state of one operation. The timeline, the status and the message are all made from it.
type journal struct {
	// dirty tells the supervisor that there is something to publish.
	dirty chan struct{}

	mu       sync.Mutex
	op       *model.Operation
	state    api.OperationState
	progress progress
	waits    []*wait
	// woken is closed, and replaced, when the cluster or the app may have changed.
	woken  chan struct{}
	ticked time.Time
}

func newJournal(op *model.Operation, state api.OperationState) *journal {
	j := &journal{
		dirty: make(chan struct{}, 1), woken: make(chan struct{}), ticked: time.Now(),
		op: op, state: *state.DeepCopy(), progress: progressOf(&state),
	}
	if j.progress.Left > 0 {
		j.progress.Deadline, j.progress.Left = time.Now().Add(j.progress.Left), 0
	}
	return j
}

// edit runs change under the lock, and has the result published.
func (j *journal) edit(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	select {
	case j.dirty <- struct{}{}:
	default:
	}
}

// look returns what read makes of the journal under the lock.
func look[T any](j *journal, read func() T) T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return read()
}

func (j *journal) attempt() *model.Attempt { return &j.op.Attempts[len(j.op.Attempts)-1] }

func (j *journal) editStep(i int, change func(*model.Step)) {
	j.edit(func() { change(&j.attempt().Steps[i]) })
}

func (j *journal) startStep(i int) {
	j.editStep(i, func(step *model.Step) {
		step.State = model.StepRunning
		if step.StartedAt.IsZero() {
			step.StartedAt = time.Now()
		}
	})
}

func (j *journal) endStep(i int, state model.StepState, message string, cause *model.Cause) {
	j.editStep(i, func(step *model.Step) {
		step.State, step.Cause, step.FinishedAt = state, cause, time.Now()
		if message != "" {
			step.Message = message
		}
		if step.StartedAt.IsZero() {
			step.StartedAt = step.FinishedAt
		}
	})
}

func (j *journal) steps() []model.Step {
	return look(j, func() []model.Step { return slices.Clone(j.op.Steps()) })
}

func (j *journal) current() *api.OperationState {
	return look(j, func() *api.OperationState { return j.state.DeepCopy() })
}

func (j *journal) cursor() cursor { return look(j, func() cursor { return j.progress.Attempt }) }

func (j *journal) wake() {
	j.mu.Lock()
	defer j.mu.Unlock()
	close(j.woken)
	j.woken = make(chan struct{})
}

// held reports whether the operation's clock stands still.
func (j *journal) held() bool {
	return len(j.waits) > 0 && !slices.ContainsFunc(j.waits, func(w *wait) bool { return !w.held && w.timeout == nil })
}

// tick moves the clock on, and reports whether the operation has run out of time.
func (j *journal) tick() (expired bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now, deadline := time.Now(), &j.progress.Deadline
	if j.held() && !deadline.IsZero() {
		*deadline = deadline.Add(now.Sub(j.ticked))
	}
	j.ticked = now
	return !deadline.IsZero() && !now.Before(*deadline)
}

// shownWait picks the wait that a person should look at first.
func (j *journal) shownWait() (shown *model.Wait, others int) {
	var first *wait
	for _, w := range j.waits {
		if w.quiet && time.Since(w.since) < explainAfter {
			continue
		}
		others++
		if first == nil || w.urgency() > first.urgency() {
			first = w
		}
	}
	if first == nil {
		return nil, 0
	}
	return first.model(j.progress.Deadline), others - 1
}

// message is the operation in one line. It holds no count of seconds, so it changes only with the facts.
func (j *journal) message() string {
	wait, others := j.shownWait()
	text := ""
	if wait != nil {
		text = sentence(wait.String())
		if !j.progress.RetryAt.IsZero() {
			// The cause is that of the failure, which the message opens with.
			text = sentence(wait.Reason)
		}
		if wait.Stalled {
			text = "Stalled. " + text
		}
		if others > 0 {
			text += fmt.Sprintf(" Also waiting for %s.", count(others, "other object"))
		}
		if cause := wait.Cause; cause != nil && j.progress.RetryAt.IsZero() {
			text = withWaysOut(text, cause)
		}
		if !wait.Deadline.IsZero() && wait.Next != "" {
			text += fmt.Sprintf(" At %s: %s", wait.Deadline.UTC().Format(time.RFC3339), wait.Next)
		}
	}
	return cmp.Or(strings.TrimSpace(j.progress.Attempt.Failure+" "+text), "In progress.")
}

// timeline returns the operation as it is now.
func (j *journal) timeline() *model.Operation {
	op := copyOf(j.op)
	if op.Running() {
		op.Wait, _ = j.shownWait()
		op.Message = j.message()
	}
	return op
}

// status returns the state to checkpoint.
func (j *journal) status() api.OperationState {
	state, p := j.state.DeepCopy(), j.progress
	switch {
	case state.Phase.Ended():
		p.Deadline, p.RetryAt = time.Time{}, time.Time{}
	case j.held() && !p.Deadline.IsZero():
		p.Deadline, p.Left = time.Time{}, max(time.Until(p.Deadline), time.Second)
		fallthrough
	default:
		state.Message = j.message()
	}
	state.Operation.SetInfo(infoProgress, encode(p))
	state.SyncResult.Resources = resultsOf(j.op.Steps())
	return *state
}

// endAttempt settles the steps that have not ended.
func (j *journal) endAttempt(message string) {
	attempt, now := j.attempt(), time.Now()
	if !attempt.FinishedAt.IsZero() {
		return
	}
	attempt.FinishedAt, attempt.Message = now, message
	for i := range attempt.Steps {
		step := &attempt.Steps[i]
		if active(step.State) {
			step.FinishedAt, step.Message = now, "Had not finished when the operation stopped."
		}
		if active(step.State) || step.State == model.StepPending {
			step.State = model.StepSkipped
		}
	}
}

// finish ends the operation, and returns the last that is said of it.
func (j *journal) finish(end *ending) (*model.Operation, api.OperationState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.endAttempt(end.message)
	now := metav1.Now()
	j.op.Phase, j.op.Message, j.op.Cause, j.op.FinishedAt = end.phase, end.message, end.cause, now.Time
	j.op.Terminated = end.outcome == terminated || end.outcome == superseded
	j.op.Superseded = end.outcome == superseded
	j.state.Phase, j.state.Message, j.state.FinishedAt = end.phase, end.message, &now
	j.progress.Outcome = end.outcome
	if !j.op.Kind.Deletes() {
		j.progress.Attempt = cursor{}
	}
	return j.timeline(), j.status()
}
