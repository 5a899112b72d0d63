package reconcile

import (
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Effect is work that Reconcile asks for. One that takes time runs beside the loop, and reports back with a Message.
type Effect interface{ effect() }

// Compare renders the app and compares it with the cluster. It ends with Compared. Only one runs at a time.
type Compare struct {
	// App has the state of the running operation, which the status may not show yet.
	App *api.Application
	Due Due
	// Holds are to be reviewed against what the app renders to.
	Holds       Holds
	SyncsItself bool
}

// CancelCompare gives up on the comparison that runs. It still ends with Compared.
type CancelCompare struct{}

// RunOperation starts or resumes an operation. It ends with OperationExited. Only one runs at a time.
type RunOperation struct {
	// Run is named by each of its messages.
	Run   int
	State api.OperationState
	// Queued makes it wait for its turn at the cluster first.
	Queued bool
	// Stop, if set, is the cause with which it is canceled before it starts.
	Stop error
	// Reason is the fault that an automatic rollback answers.
	Reason *model.Cause
}

// CancelOperation cancels the context of the operation that runs.
type CancelOperation struct{ Cause error }

// CheckSync runs the preflight of a sync alone. It ends with SyncChecked.
type CheckSync struct{ Operation api.Operation }

// Diagnose looks for the cause of an object's trouble. It ends with Diagnosed.
type Diagnose struct{ Subject Subject }

// Reload reads the Application from the API server. It ends with Reloaded.
type Reload struct{}

// Patch changes the Application from Live to Desired, if it is still at this version. It ends with Patched.
type Patch struct {
	ResourceVersion string
	Live, Desired   Owned
}

// Reply answers a request, on a channel that has room for it.
type Reply[T any] struct {
	To    chan<- T
	Value T
}

func (Compare) effect()         {}
func (CancelCompare) effect()   {}
func (RunOperation) effect()    {}
func (CancelOperation) effect() {}
func (CheckSync) effect()       {}
func (Diagnose) effect()        {}
func (Reload) effect()          {}
func (Patch) effect()           {}
func (Reply[T]) effect()        {}

// Event is something that has happened, for the history, the metrics and the log. Nothing comes back from it.
type Event interface{ event() }

// ComparisonEnded follows each comparison that was not canceled.
type ComparisonEnded struct {
	Server string
	Took   time.Duration
}

// ComparisonFailed is the first of a run of failures that are the app's own. A shared one is reported by what failed.
type ComparisonFailed struct{ Err error }

// OperationEnded is the end of an operation that this process ran.
type OperationEnded struct{ State *api.OperationState }

// OperationWritten means that the Application shows that end.
type OperationWritten struct{ State *api.OperationState }

// StatusObserved is a version of the Application that was seen while this process ran no operation on it.
type StatusObserved struct{ App *api.Application }

func (ComparisonEnded) event()  {}
func (ComparisonFailed) event() {}
func (OperationEnded) event()   {}
func (OperationWritten) event() {}
func (StatusObserved) event()   {}

// Message is the result of an effect, or a request from outside. Each is declared beside the state that it changes.
type Message interface{ deliver(*State, *pass) }
