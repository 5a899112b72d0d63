package rest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/argo"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

const maxPage = 1000

type history struct{ *service.Service }

func (a history) methods() []rpc.Method {
	get := service.GetApp.Rule
	return []rpc.Method{
		method(rpc.Get(argo.AppPath+"/state"), get, rpc.Unary(a.getState), "Read what an app is doing and waiting for, with the chain of causes."),
		method(rpc.Get("/api/v1/stream/applications/{name}/state"), get, rpc.Streaming(a.watchState), "Follow that state. The last one of a deleted app has gone set."),
		method(rpc.Get("/api/v1/states"), auth.Filtered(), rpc.Unary(a.listStates), "List the state of many apps, without the steps of their operations."),
		method(rpc.Get("/api/v1/operations"), auth.Filtered(), rpc.Unary(a.listOperations),
			"List operations, newest first and without steps. before is the last ID of the page before."),
		method(rpc.Get("/api/v1/operations/{id}"), auth.Filtered(), rpc.Unary(a.getOperation), "Read an operation, with its attempts, steps and evidence."),
		method(rpc.Get("/api/v1/operations/{id}/changes"), auth.Filtered(), rpc.Unary(a.listChanges),
			"List what an operation did to each object, with Secret values masked. Its applied.kept says whether that is all."),
		method(rpc.Get("/api/v1/audit"), service.ReadAudit.Rule, rpc.Unary(a.listAudit), "List the audit trail, newest first."),
	}
}

// State is what an app is doing now, and why.
type State struct {
	// App is the app's name, or namespace_name outside the control namespace.
	App     string         `json:"app"`
	Project string         `json:"project"`
	Sync    api.SyncCode   `json:"sync"`
	Health  api.HealthCode `json:"health"`
	// Comparing marks an app that this process has yet to compare with its present spec.
	Comparing bool `json:"comparing,omitempty"`
	// Revisions are what each source's target resolved to.
	Revisions []model.Revision `json:"revisions,omitempty"`
	// Requested marks an operation that was asked for and has not ended. It may not have begun.
	Requested bool `json:"requested,omitempty"`
	// Operation is the running one, else the last.
	Operation    *model.Operation `json:"operation,omitempty"`
	Trouble      *model.Wait      `json:"trouble,omitempty"`
	Conditions   []api.Condition  `json:"conditions,omitempty"`
	AutoSyncHold string           `json:"autoSyncHold,omitempty"`
	ReadOnly     string           `json:"readOnly,omitempty"`
	StaleSince   time.Time        `json:"staleSince,omitzero"`
	Deleting     bool             `json:"deleting,omitempty"`
	Gone         bool             `json:"gone,omitempty"`
}

func stateOf(app *model.App) State {
	status := &app.Object.Status
	state := State{
		App: app.ID, Project: app.Object.Spec.ProjectName(), Sync: status.Sync.Status, Health: status.Health.Status,
		Revisions: app.Revisions, Requested: app.Object.Operation != nil, Operation: app.Operation, Trouble: app.Trouble,
		Conditions: status.Conditions, AutoSyncHold: app.AutoSyncHold, ReadOnly: app.ReadOnly, StaleSince: app.StaleSince, Deleting: app.Deleting(),
	}
	if !app.Object.ComparedToSpec() {
		state.Sync, state.Comparing = api.SyncUnknown, true
	}
	if app.ComparedAt.IsZero() && state.ComparisonFailure() == "" {
		state.Comparing = true
	}
	return state
}

// ComparisonFailure says why the last comparison failed, if it did. Sync and Health may then be those of an earlier commit.
func (s State) ComparisonFailure() string { return api.ComparisonFailure(s.Conditions) }

func (a history) getState(ctx context.Context, q refreshQuery) (State, error) {
	app, err := argo.Refreshed(ctx, a.Apps, q.Refresh)
	if err != nil {
		return State{}, err
	}
	return stateOf(app), nil
}

func (a history) listStates(ctx context.Context, q argo.AppQuery) (rpc.List[State], error) {
	apps, err := a.Apps.List(ctx, q.Filter())
	states := make([]State, len(apps))
	for i, app := range apps {
		if states[i] = stateOf(app); app.Operation != nil {
			brief := *app.Operation
			brief.Attempts = nil
			states[i].Operation = &brief
		}
	}
	return rpc.ListOf(states), err
}

func (a history) watchState(ctx context.Context, _ service.AppRef, out rpc.Stream[State]) error {
	first := service.AppOf(ctx)
	var last *model.App
	err := out.Follow(ctx, a.Apps, func(ctx context.Context, _ []string) error {
		app, err := a.Apps.Reread(ctx, first)
		if err != nil || app == last || last != nil && service.SameJSON(stateOf(last), stateOf(app)) {
			return err
		}
		last = app
		return out.Send(stateOf(app))
	})
	if errors.Is(err, service.ErrGone) {
		return out.Send(State{App: first.ID, Project: first.Object.Spec.ProjectName(), Gone: true})
	}
	return err
}

type pageQuery struct {
	App   string `json:"app"`
	Actor string `json:"actor"`
	Limit int64  `json:"limit"`
	// Search has words, of which each must be a part of some text, in any case.
	Search string `json:"search"`
	Result string `json:"result"`
	// From and To are the first and the last day, in UTC, such as 2026-01-31.
	From string `json:"from"`
	To   string `json:"to"`
}

func (q pageQuery) search() (store.Search, error) {
	return service.ParseSearch(store.Search{Words: q.Search}, q.From, q.To)
}

func (q pageQuery) check() error {
	if err := oneOf("result", q.Result, store.Running, store.Succeeded, store.Failed, store.Terminated, store.Refused, store.Started); err != nil {
		return err
	}
	if q.Limit < 0 || q.Limit > maxPage {
		return model.Errorf(model.Invalid, "limit must be from 1 to %d", maxPage)
	}
	return nil
}

type operationsQuery struct {
	pageQuery

	Phase  string `json:"phase"`
	Kind   string `json:"kind"`
	Before string `json:"before"`
}

// check refuses a misspelt filter, whose empty answer would pass for "nothing has failed".
func (q operationsQuery) check() error {
	return cmp.Or(
		q.pageQuery.check(),
		oneOf("phase", q.Phase, api.Running, api.Terminating, api.Succeeded, api.Failed, api.Error),
		oneOf("kind", q.Kind, model.KindSync, model.KindSelfHeal, model.KindRollback, model.KindDelete, model.KindForceDelete),
	)
}

func oneOf[T ~string](name, value string, known ...T) error {
	if value != "" && !slices.Contains(known, T(value)) {
		return model.Errorf(model.Invalid, "%s must be one of %v, not %q", name, known, value)
	}
	return nil
}

func (a history) listOperations(ctx context.Context, q operationsQuery) (rpc.List[*model.Operation], error) {
	search, err := q.search()
	if err = cmp.Or(err, q.check()); err != nil {
		return rpc.List[*model.Operation]{}, err
	}
	ops, err := a.History.Operations(ctx, store.Filter{
		App: q.App, Actor: q.Actor, Phase: api.OperationPhase(q.Phase), Kind: model.OperationKind(q.Kind),
		Result: store.Result(q.Result), Search: search, Before: q.Before, Limit: int(q.Limit),
	})
	return rpc.ListOf(ops), err
}

type idPath struct {
	ID string `json:"id"`
}

func (a history) getOperation(ctx context.Context, p idPath) (*model.Operation, error) {
	return a.History.Operation(ctx, p.ID)
}

func (a history) listChanges(ctx context.Context, p idPath) (rpc.List[model.Change], error) {
	_, changes, err := a.History.Changes(ctx, p.ID)
	return rpc.ListOf(changes), err
}

type auditQuery struct {
	pageQuery

	Action string `json:"action"`
	Before int64  `json:"before"`
}

func (a history) listAudit(ctx context.Context, q auditQuery) (rpc.List[store.AuditEntry], error) {
	search, err := q.search()
	if err = cmp.Or(err, q.check()); err != nil {
		return rpc.List[store.AuditEntry]{}, err
	}
	entries, err := a.History.Audit(ctx, store.AuditFilter{
		App: q.App, Actor: q.Actor, Action: q.Action, Result: store.Result(q.Result), Search: search, Before: q.Before, Limit: int(q.Limit),
	})
	return rpc.ListOf(entries), err
}
