package reconcile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

// Causes that stop an operation without ending it.
var (
	errWithdrawn      = errors.New("the request was replaced or removed before the operation began")
	errEndedElsewhere = errors.New("the Application shows that the operation has ended")
	errReconnect      = errors.New("the cluster's Secret has changed")
)

// Operation is what this process is doing about the app's operation. The Application says what is asked.
type Operation struct {
	Phase Phase
	// State is ahead of the Application's. It is nil in the phases Idle, External and Abandoned.
	State *api.OperationState
	run

	// runs counts the effects RunOperation, and so names the last.
	runs int
	// endedAt is when the last operation ended, and notBefore spaces out the resumes of one that cannot be carried on.
	endedAt, notBefore time.Time
	termination        termination
	// observed is the version of the last StatusObserved.
	observed string
}

// run is what lasts as long as Operation.State.
type run struct {
	// Waiting is what the runner last reported.
	Waiting operation.Waiting
	// StartedAt is when this process started or resumed the operation.
	StartedAt time.Time

	// origin is the Application that the operation was started from, until the status shows the operation.
	origin     *api.Application
	connection uint64
	loaded     OperationLoaded
	// checkpoint waits for State to be written.
	checkpoint chan<- error
	// history is the app's history with the entry for an ended State.
	history []api.HistoryEntry
	// rolledBackFrom is the hold that an automatic rollback leaves.
	rolledBackFrom string
	// edit is the value of api.AnnotationEditedBy that the operation deploys.
	edit string
}

// Busy reports whether this process runs an operation, or has yet to write its end.
func (o *Operation) Busy() bool { return o.Phase != Idle && o.Phase != External }

// QueueMessage is what an app says while it is Queued.
func QueueMessage(cluster string) string {
	return "Waiting for its turn, as many apps are syncing to cluster " + cluster + "."
}

// operate stops the operation that runs if anything calls for that, or else starts one.
func operate(s *State, p *pass) {
	o := &s.Operation
	if o.State != nil {
		supervise(s, p)
	}
	o.termination.answer(p, p.App.Status.OperationState)
	if o.Busy() {
		return
	}
	if p.App.Status.OperationState.Running() {
		o.on(seenRunning)
	} else {
		o.on(seenEnded)
	}
	if o.observed != p.App.ResourceVersion {
		o.observed = p.App.ResourceVersion
		p.emit(StatusObserved{App: p.App.Application})
	}
	if s.Writer.Refusal != nil || p.App.DeletionTimestamp != nil {
		s.AutoSync = AutoSync{checking: s.AutoSync.checking}
	}
	if s.Writer.Refusal != nil || s.handingBack || !p.Due(o.notBefore) {
		return
	}
	if state := nextOperation(s, p); state != nil && s.Writer.reloaded(p, s.Write.running != nil) {
		start(s, p, *state)
	}
}

// nextOperation returns what the Application asks for, or else what auto-sync does, if anything.
func nextOperation(s *State, p *pass) *api.OperationState {
	app := p.App.Application
	state, deleting := app.Status.OperationState, app.DeletionTimestamp != nil
	switch {
	case state.Running() && (!deleting || !operation.IsDeletion(&state.Operation)):
		return state
	case deleting:
		if phase := operation.DeletionPhase(app); phase == api.Succeeded || phase == api.Failed || !slices.ContainsFunc(app.Finalizers, api.IsAppFinalizer) {
			return nil
		}
		return new(operation.DeletionOf(app).Begin(app, state, p.Now))
	case app.Operation != nil:
		return new(operation.Begin(app, *app.Operation, p.Now, p.newID()))
	}
	if op := automatic(s, p); op != nil {
		return new(operation.Begin(app, *op, p.Now, p.newID()))
	}
	return nil
}

func start(s *State, p *pass, state api.OperationState) {
	o, app := &s.Operation, p.App.Application
	o.runs++
	edit := ""
	if operation.LastID(app) != operation.ID(app, &state) && operation.TakeEdit(app, &state.Operation) {
		edit = app.Annotations[api.AnnotationEditedBy]
	}
	effect := RunOperation{Run: o.runs, State: state, Queued: p.Cluster.Connection != 0 && state.Operation.InitiatedBy.Automated && state.SyncResult == nil}
	if !effect.Queued {
		o.on(started)
	} else if o.on(enqueued); p.Cluster.QueueFull {
		state.Message = QueueMessage(p.Cluster.Name)
	}
	o.State, o.run, o.observed = &state, run{StartedAt: p.Now, origin: app, connection: p.Cluster.Connection, edit: edit}, ""
	if a := &s.AutoRollback; a.to != nil && operation.IsAutoRollback(&state.Operation) {
		effect.Reason, o.rolledBackFrom = a.reason, a.record.Hold()
		a.due, a.to = false, nil
	}
	if o.termination.id == operation.ID(app, &state) && o.on(stopped) {
		effect.Stop = o.termination.cause
	}
	p.run(effect)
	s.Comparing.notBefore = p.Now.Add(compareGapWhileOperating)
	if !operation.IsDryRun(&state.Operation) {
		s.AutoSync.noteStart(s.Comparison)
	}
	supervise(s, p)
}

// supervise follows an operation that has a State.
func supervise(s *State, p *pass) {
	o, app := &s.Operation, p.App.Application
	id := operation.ID(app, o.State)
	inStatus := operation.LastID(app) == id
	if inStatus {
		o.origin = nil
	}
	if o.origin == nil {
		o.on(recorded)
	}
	switch deleting := app.DeletionTimestamp != nil; {
	case withdrawn(s, p):
		o.abandon(p, errWithdrawn)
	case inStatus && app.Status.OperationState.Phase == api.Terminating:
		o.stop(p, operation.ErrTerminated)
	case deleting && !operation.IsDeletion(&o.State.Operation):
		o.stop(p, fmt.Errorf("%w by the app's deletion", operation.ErrSuperseded))
	case deleting && id != operation.DeletionOf(app).ID:
		o.stop(p, operation.ErrReplaced)
	case o.origin == nil && o.connection != p.Cluster.Connection:
		o.stop(p, errReconnect)
	case outdated(s, p):
		o.stop(p, fmt.Errorf("%w by a newer revision", operation.ErrSuperseded))
	case s.AutoRollback.to != nil && o.origin == nil:
		o.stop(p, fmt.Errorf("%w by an automatic rollback", operation.ErrSuperseded))
	}
}

// withdrawn reports whether a sync that is not in the status yet was started from a version of the Application that no longer holds.
func withdrawn(s *State, p *pass) bool {
	origin, app := s.Operation.origin, p.App.Application
	switch {
	case origin == nil, origin == app, origin.DeletionTimestamp != nil:
		return false
	case origin.Operation != nil:
		return !reflect.DeepEqual(origin.Operation, app.Operation)
	}
	// Auto-sync decided on it, or it is an automatic rollback, which only a pause holds.
	hold := s.Hold(p.App)
	held := hold == Paused || (hold != NoHold && !operation.IsRollback(&s.Operation.State.Operation))
	return app.Operation != nil || operation.LastID(origin) != operation.LastID(app) || !reflect.DeepEqual(&origin.Spec, &app.Spec) || held
}

// endedElsewhere reports a sync that runs although the status shows its end, as when the last write of an earlier writer
// arrives late. A deletion is left out, as it is tried again under the same ID.
func (o *Operation) endedElsewhere(app *api.Application) bool {
	return o.State != nil && o.Phase != Ended && !operation.IsDeletion(&o.State.Operation) &&
		operation.LastID(app) == operation.ID(app, o.State) && app.Status.OperationState.Phase.Ended()
}

func (o *Operation) stop(p *pass, cause error) {
	if o.on(stopped) {
		p.run(CancelOperation{Cause: cause})
	}
}

// abandon stops the operation, and forgets what it has not written.
func (o *Operation) abandon(p *pass, cause error) {
	checkpoint := o.checkpoint
	if o.on(lost) && o.Phase == Abandoned {
		p.run(CancelOperation{Cause: cause})
	}
	if checkpoint != nil {
		p.run(Reply[error]{checkpoint, cause})
	}
}

// current reports whether what this run reports still counts.
func (o *Operation) current(run int) bool { return run == o.runs && o.State != nil && o.Phase != Ended }

// wrote is told that the Application shows this state, on which this checkpoint was waiting. Either may be nil.
func (o *Operation) wrote(p *pass, state *api.OperationState, checkpoint chan<- error) {
	if checkpoint != nil && checkpoint == o.checkpoint {
		p.run(Reply[error]{checkpoint, nil})
		o.checkpoint = nil
	}
	if state == nil || operation.ID(p.App.Application, state) != operation.ID(p.App.Application, o.State) {
		return
	}
	o.origin = nil
	if state == o.State && o.on(written) {
		o.termination.answer(p, state)
		p.emit(OperationWritten{State: state})
		p.Requeue(p.Now)
	}
}

// OperationAdmitted means that it is a Queued operation's turn.
type OperationAdmitted struct{ Run int }

func (m OperationAdmitted) deliver(s *State, _ *pass) {
	if s.Operation.current(m.Run) {
		s.Operation.on(admitted)
	}
}

// OperationLoaded means that a sync which is no dry run has rendered its manifests.
type OperationLoaded struct {
	Run    int
	Digest string
	// Kinds has one entry for each kind that the sync may apply, for the status to list before it does.
	Kinds []api.ResourceStatus
}

func (m OperationLoaded) deliver(s *State, _ *pass) {
	if s.Operation.current(m.Run) {
		s.Operation.loaded = m
	}
}

// OperationWaiting is a change in what the operation waits for.
type OperationWaiting struct {
	Run     int
	Waiting operation.Waiting
}

func (m OperationWaiting) deliver(s *State, _ *pass) {
	if s.Operation.current(m.Run) {
		s.Operation.Waiting = m.Waiting
	}
}

// Checkpoint asks for a state to be written. It is answered once the Application shows it, or will never.
type Checkpoint struct {
	Run   int
	State *api.OperationState
	Reply chan<- error
}

func (m Checkpoint) deliver(s *State, p *pass) {
	if o := &s.Operation; o.current(m.Run) {
		o.State, o.checkpoint = m.State, m.Reply
	} else {
		p.run(Reply[error]{m.Reply, errWithdrawn})
	}
}

// OperationExited ends a RunOperation. It has the operation's last State, or else the error that interrupted it.
type OperationExited struct {
	State *api.OperationState
	Err   error
}

func (m OperationExited) deliver(s *State, p *pass) {
	o, state := &s.Operation, m.State
	if errors.Is(m.Err, model.ErrPanic) {
		// Resuming would only panic again.
		if o.notBefore = p.Now.Add(time.Minute); o.State != nil {
			state = new(*o.State)
			state.Phase, state.Message, state.FinishedAt = api.Error, m.Err.Error(), &metav1.Time{Time: p.Now}
		}
	} else if state == nil || (state.Phase == api.Error && operation.IsDeletion(&state.Operation)) {
		o.notBefore = p.Now.Add(time.Second)
	}
	if state == nil {
		o.on(interrupted)
		return
	}
	if o.on(ended); o.Phase != Ended {
		return
	}
	o.State, o.endedAt, o.Waiting, o.checkpoint = state, p.Now, operation.Waiting{}, nil
	if operation.WritesHistory(state) {
		o.history = appstatus.WithEntry(p.App.Application, state)
	}
	// The app is compared at once, so that one write can carry both the result and the new verdict.
	s.Comparing.due, s.Comparing.notBefore = s.Comparing.due|DueCluster, time.Time{}
	p.emit(OperationEnded{State: state})
}
