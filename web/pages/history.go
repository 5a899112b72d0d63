package pages

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

func historyPage(v *visit) (views.Page, error) {
	return views.Page{Title: "History", Body: views.HistoryPage(historyOf(v))}, nil
}

// searchOf reads the filters that the history and the audit trail have in common.
func searchOf(v *visit) (views.Search, store.Search, error) {
	typed := views.Search{
		Words: v.form.Get("q"), App: v.form.Get("app"), Actor: v.form.Get("actor"), Action: v.form.Get("action"),
		Result: strings.ToLower(v.form.Get("result")), From: v.form.Get("from"), To: v.form.Get("to"),
	}
	search, err := service.ParseSearch(store.Search{Words: typed.Words, App: typed.App, Actor: typed.Actor, Action: typed.Action}, typed.From, typed.To)
	return typed, search, err
}

// narrowing reads the filters that have no field, and that come with a link from another page.
func narrowing(v *visit, filter *store.Filter) *views.Tab {
	filter.App, filter.Project, filter.Cause, filter.IDs = v.form.Get("of"), v.form.Get("project"), v.form.Get("cause"), v.form["operation"]
	label := model.JoinNonEmpty(", ",
		filter.App, views.When(filter.Project != "", "project "+filter.Project), views.When(filter.Cause != "", "cause "+filter.Cause),
		views.When(len(filter.IDs) > 0, views.Count(len(filter.IDs), "operation")))
	return views.When(label != "", &views.Tab{Label: label, Path: v.here("of", "", "project", "", "cause", "", "operation", "", "page", "")})
}

// historyOf is one page of the operations of the visit's app, or of every app.
func historyOf(v *visit) views.History {
	typed, search, invalid := searchOf(v)
	h := views.History{Search: typed, Kind: v.form.Get("kind"), Exists: v.sees}
	filter := store.Filter{Result: store.Result(typed.Result), Search: search, Deploys: h.Kind == deployKind, Before: v.form.Get("page"), Limit: pageSize + 1}
	if h.Narrowed = narrowing(v, &filter); !filter.Deploys {
		filter.Kind = model.OperationKind(h.Kind)
	}
	if v.app != nil {
		h.Of, filter.App = v.app.ID, v.app.ID
	}
	h.Operations = load(v, "history", v.service.History.Version(v.ctx), shortLife, func(ctx context.Context) ([]*model.Operation, error) {
		if invalid != nil {
			return nil, invalid
		}
		return v.service.History.Operations(ctx, filter)
	})
	// The list may have been read while the person had more permissions.
	ops := slices.DeleteFunc(slices.Clone(h.Operations.Value), func(op *model.Operation) bool { return !v.who.Sees(op.Project, op.App) })
	h.Operations.Value, h.Pager = older(v, ops, func(op *model.Operation) string { return op.ID })
	if v.app != nil {
		h.Deployments = deployments(v, ops)
	}
	return h
}

// older cuts a list, which was read with one item to spare, to a page. The next starts after the cursor of its last item.
func older[T any](v *visit, list []T, cursor func(T) string) ([]T, views.Pager) {
	pager := views.Pager{Back: views.Tab{Label: "Newest", Path: views.When(v.form.Has("page"), v.here("page", ""))}}
	if len(list) > pageSize {
		list = list[:pageSize]
		pager.Ahead = views.Tab{Label: "Older", Path: v.here("page", cursor(list[pageSize-1]))}
	}
	return list, pager
}

// deployments are the entries of the app's own history. The operations give their commits' messages.
func deployments(v *visit, ops []*model.Operation) []views.Deployment {
	known := map[string]model.Revision{}
	for _, op := range ops {
		for _, revision := range op.Revisions {
			known[revision.ID] = revision
		}
	}
	var list []views.Deployment
	for _, entry := range slices.Backward(v.app.Object.Status.History) {
		deployment := views.Deployment{Sources: entry.AllSources(), At: entry.DeployedAt.Time}
		for _, id := range entry.AllRevisions() {
			deployment.Revisions = append(deployment.Revisions, cmp.Or(known[id], model.Revision{ID: id}))
		}
		if !isDeployed(v.app, entry) {
			deployment.Rollback = new(v.rollbackButton(v.app, entry.ID))
		}
		list = append(list, deployment)
	}
	return list
}

// isDeployed reports whether entry is the latest, with no operation since that may have changed something.
func isDeployed(app *model.App, entry api.HistoryEntry) bool {
	history, op := app.Object.Status.History, app.Operation
	return entry.ID == history[len(history)-1].ID && (op == nil || op.Phase == api.Succeeded)
}

func operationPage(v *visit) (views.Page, error) {
	op, err := v.service.History.Operation(v.ctx, v.route.URLParam("id"))
	if err != nil {
		return views.Page{}, err
	}
	timeline := views.Timeline{Operation: op, All: v.flag("all"), Logs: v.who.CanIn(auth.Logs, op.Project, op.App), Now: time.Now().Truncate(time.Second)}
	if !op.Kind.Deletes() && !op.DryRun {
		timeline.Actions = []views.Action{{ID: "compare", Label: "What changed", Link: views.With("/changes", "operation", op.ID)}}
	}
	switch {
	case op.Running() && op.Wait != nil && (op.Wait.Stalled || op.Wait.Cause != nil):
		timeline.Pinned = &views.Stuck{Wait: op.Wait, App: op.App, Waiting: true, Tone: cmp.Or(views.When(op.Wait.Stalled, views.Warn), views.Busy)}
	case !op.Running() && op.Cause != nil:
		failure := &model.Wait{Reason: views.Outcome(op), Cause: op.Cause, Since: op.FinishedAt}
		timeline.Pinned = &views.Stuck{Wait: failure, App: op.App, Tone: cmp.Or(views.When(op.Terminated, views.Warn), views.Bad)}
	}
	if app, err := v.service.Apps.Get(v.ctx, op.App); err == nil {
		timeline.Linked, timeline.Actions = true, append(timeline.Actions, operationButtons(v, app, op)...)
		switch pinned := timeline.Pinned; {
		case pinned != nil && isLatest(app, op):
			pinned.Remedies = v.waysOut(app, pinned.Cause)
		case pinned != nil && op.Running():
			pinned.Remedies = v.remedies(app, pinned.Cause)
		}
	}
	return views.Page{Title: "Operation on " + op.App, Body: views.Operation(timeline)}, nil
}

func isLatest(app *model.App, op *model.Operation) bool {
	return app.Operation != nil && app.Operation.ID == op.ID
}

func operationButtons(v *visit, app *model.App, op *model.Operation) []views.Action {
	var buttons []views.Action
	for _, entry := range app.Object.Status.History {
		if entry.DeployStartedAt != nil && entry.DeployStartedAt.Unix() == op.StartedAt.Unix() &&
			slices.Equal(entry.AllRevisions(), model.RevisionIDs(op.Revisions)) && !isDeployed(app, entry) {
			rollback := v.rollbackButton(app, entry.ID)
			rollback.Label = "Roll back to this"
			return append(buttons, rollback)
		}
	}
	// The deletion of one object runs beside the app's own operations, and can be stopped while there is none.
	if op.Running() && (isLatest(app, op) || !op.Resource.IsZero() && !app.Operation.Running()) {
		buttons = append(buttons, v.terminateButton(app, op))
	}
	return buttons
}
