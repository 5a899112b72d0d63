package rest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

const maxPage = 1000

func (a historyRoutes) endpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, appPath + "/state", "Read what an app is doing and waiting for, with the chain of causes.", service.GetApp.Rule, typed(a.getState)},
		{http.MethodGet, "/api/v1/stream/applications/{name}/state", "Follow that state. The last one of a deleted app has gone set.", service.GetApp.Rule, streamed(a.watchState)},
		{http.MethodGet, "/api/v1/states", "List the state of many apps, without the steps of their operations.", auth.Filtered(), typed(a.listStates)},
		{http.MethodGet, "/api/v1/operations", "List operations, newest first and without steps. before is the last ID of the page before.", auth.Filtered(), typed(a.listOperations)},
		{http.MethodGet, "/api/v1/operations/{id}", "Read an operation, with its attempts, steps and evidence.", auth.Filtered(), typed(a.getOperation)},
		{http.MethodGet, "/api/v1/audit", "List the audit trail, newest first.", service.ReadAudit.Rule, typed(a.listAudit)},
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
func (s State) ComparisonFailure() string {
	for _, condition := range s.Conditions {
		if condition.Type == api.ComparisonError || condition.Type == api.InvalidSpecError {
			return condition.Message
		}
	}
	return ""
}

func (a historyRoutes) getState(ctx context.Context, q refreshQuery) (State, error) {
	app, err := q.app(ctx, a.apps)
	if err != nil {
		return State{}, err
	}
	return stateOf(app), nil
}

func (a historyRoutes) listStates(ctx context.Context, q appQuery) (List[State], error) {
	apps, err := a.apps.List(ctx, q.filter())
	states := make([]State, len(apps))
	for i, app := range apps {
		if states[i] = stateOf(app); app.Operation != nil {
			brief := *app.Operation
			brief.Attempts = nil
			states[i].Operation = &brief
		}
	}
	return listOf(states), err
}

func (a historyRoutes) watchState(ctx context.Context, _ none, out *stream[State]) error {
	first := service.AppOf(ctx)
	var last *model.App
	err := out.follow(ctx, a.apps, func(ctx context.Context) error {
		app, err := a.apps.Reread(ctx, first)
		if err != nil || app == last || last != nil && service.SameJSON(stateOf(last), stateOf(app)) {
			return err
		}
		last = app
		return out.send(stateOf(app))
	})
	if errors.Is(err, service.ErrGone) {
		return out.send(State{App: first.ID, Project: first.Object.Spec.ProjectName(), Gone: true})
	}
	return err
}

type pageQuery struct {
	App   string `query:"app"`
	Actor string `query:"actor"`
	Limit int64  `query:"limit"`
}

func (q pageQuery) check() error {
	if q.Limit < 0 || q.Limit > maxPage {
		return model.Errorf(model.Invalid, "limit must be from 1 to %d", maxPage)
	}
	return nil
}

type operationsQuery struct {
	pageQuery

	Phase  string `query:"phase"`
	Kind   string `query:"kind"`
	Before string `query:"before"`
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

func (a historyRoutes) listOperations(ctx context.Context, q operationsQuery) (List[*model.Operation], error) {
	if err := q.check(); err != nil {
		return List[*model.Operation]{}, err
	}
	ops, err := a.history.Operations(ctx, store.Filter{
		App: q.App, Actor: q.Actor, Phase: api.OperationPhase(q.Phase), Kind: model.OperationKind(q.Kind),
		Before: q.Before, Limit: int(q.Limit),
	})
	return listOf(ops), err
}

type idPath struct {
	ID string `path:"id"`
}

func (a historyRoutes) getOperation(ctx context.Context, p idPath) (*model.Operation, error) {
	return a.history.Operation(ctx, p.ID)
}

type auditQuery struct {
	pageQuery

	Action string `query:"action"`
	Before int64  `query:"before"`
}

func (a historyRoutes) listAudit(ctx context.Context, q auditQuery) (List[store.AuditEntry], error) {
	if err := q.check(); err != nil {
		return List[store.AuditEntry]{}, err
	}
	entries, err := a.history.Audit(ctx, store.AuditFilter{App: q.App, Actor: q.Actor, Action: q.Action, Before: q.Before, Limit: int(q.Limit)})
	return listOf(entries), err
}
