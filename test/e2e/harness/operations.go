package harness

import (
	"net/http"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Route returns the app's path in the REST API, followed by rest.
func (a *App) Route(rest string) string { return "/api/v1/applications/" + a.Name + rest }

// Call sends a request about the app to the REST API, as admin. It must succeed.
func (a *App) Call(method, rest string, body, reply any) {
	a.h.t.Helper()
	a.h.Admin().JSON(method, a.Route(rest), body, reply)
}

// Request asks for a sync or a rollback through the REST API, and waits for its end.
func (a *App) Request(rest string, body any) *Operation {
	a.h.t.Helper()
	a.WaitFor("have no operation", func(app *api.Application) bool {
		return app.Operation == nil && (app.Status.OperationState == nil || app.Status.OperationState.Phase.Ended())
	})
	resp := a.h.Admin().Do(http.MethodPost, a.Route(rest), body)
	if resp.Code != http.StatusOK {
		a.h.t.Fatalf("%s answered %d: %s", rest, resp.Code, resp.Body)
	}
	return a.WaitOperation("end its sync", func(state *api.OperationState) bool {
		return state.Phase.Ended() && state.Operation.InfoValue("headway/id") == resp.Header.Get("Headway-Operation")
	})
}

// Terminate stops the running operation through the REST API, and returns it as it ended.
func (a *App) Terminate() *Operation {
	a.h.t.Helper()
	a.Call(http.MethodDelete, "/operation", nil, nil)
	return a.WaitOperation("end its operation", func(state *api.OperationState) bool { return state.Phase.Ended() })
}

// History returns the app's operations, oldest first and without steps. It outlives the app.
func (a *App) History() []*model.Operation {
	a.h.t.Helper()
	var list struct{ Items []*model.Operation }
	a.h.Admin().JSON(http.MethodGet, "/api/v1/operations?app="+a.Name, nil, &list)
	slices.Reverse(list.Items)
	return list.Items
}

// WaitRecord waits until done is true of the app's newest operation in the history, and returns that with its steps.
func (a *App) WaitRecord(what string, done func(*model.Operation) bool) (op *model.Operation) {
	a.h.t.Helper()
	a.h.Eventually("the history of "+a.Name+" to "+what, func() bool {
		history := a.History()
		if len(history) == 0 {
			return false
		}
		op = a.h.Record(history[len(history)-1].ID)
		return done(op)
	})
	return op
}

// Ended waits until the history has the end of this operation, and returns it with its steps.
func (a *App) Ended(op *Operation) (record *model.Operation) {
	a.h.t.Helper()
	a.h.Eventually("the history to have the end of "+op.ID(), func() bool {
		if !slices.ContainsFunc(a.History(), func(o *model.Operation) bool { return o.ID == op.ID() && !o.Running() }) {
			return false
		}
		record = a.h.Record(op.ID())
		return true
	})
	return record
}

// Runs returns the name of each Job that Headway has created for the app, in order.
func (a *App) Runs() []string {
	a.h.t.Helper()
	return a.Writes(0).To("jobs").Creations().Names()
}
