package reconcile

import (
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
)

// termination is a person's request to stop an operation. It outlasts the run, so that a resume stops at once too.
type termination struct {
	id    string
	cause error
	// replies wait for the Application to show the end.
	replies []chan<- *api.OperationState
}

// Terminate stops the operation that this process runs. Reply gets nil at once if it runs none that is meant.
// Otherwise it gets the operation's state once the Application shows that a restart would not resume it.
type Terminate struct {
	Actor string
	// Operation is the ID of the one that is meant. It is empty for whichever runs.
	Operation string
	Reply     chan<- *api.OperationState
}

func (m Terminate) deliver(s *State, p *pass) {
	o := &s.Operation
	id := operation.ID(p.App.Application, o.State)
	if id == "" || (m.Operation != "" && m.Operation != id) {
		p.run(Reply[*api.OperationState]{m.Reply, nil})
		return
	}
	if o.termination.id != id {
		o.termination = termination{id: id, cause: fmt.Errorf("%w by %s", operation.ErrTerminated, m.Actor)}
	}
	o.termination.replies = append(slices.Clone(o.termination.replies), m.Reply)
	o.stop(p, o.termination.cause)
}

// answer takes a state that the Application shows. It may be nil.
func (t *termination) answer(p *pass, state *api.OperationState) {
	if len(t.replies) == 0 || operation.ID(p.App.Application, state) != t.id || state.Phase == api.Running {
		return
	}
	for _, reply := range t.replies {
		p.run(Reply[*api.OperationState]{reply, state})
	}
	if t.replies = nil; state.Phase.Ended() {
		t.id = ""
	}
}

// NoteTerminated tells a new State of an operation that a person stopped before the Application could show it. id may be empty.
func (o *Operation) NoteTerminated(id string) {
	o.termination = termination{id: id, cause: operation.ErrTerminated}
}
