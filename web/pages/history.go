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
)

func historyPage(v *visit) (views.Page, error) {
	return views.Page{Title: "History", Body: views.HistoryPage(historyOf(v))}, nil
}

// historyOf is one page of the operations of the visit's app, or of every app.
func historyOf(v *visit) views.History {
	h := views.History{Search: v.form.Get("app"), Result: v.form.Get("result"), Kind: v.form.Get("kind"), Actor: v.form.Get("actor")}
	words := strings.Fields(strings.ToLower(h.Search))
	filter := store.Filter{
		Phase: api.OperationPhase(h.Result), Kind: model.OperationKind(h.Kind), Actor: strings.TrimSpace(h.Actor),
		Before: v.form.Get("page"), Limit: pageSize + 1,
		Visible: func(project, app string) bool { return hasWords(app, words) },
	}
	if v.app != nil {
		h.App, filter.App = v.app.ID, v.app.ID
	}
	h.Operations = load(v, "history", v.service.Apps.Changed(), shortLife, func(ctx context.Context) ([]*model.Operation, error) {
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
	switch {
	case op.Running() && op.Wait != nil && (op.Wait.Stalled || op.Wait.Cause != nil):
		timeline.Pinned = &views.Stuck{Wait: op.Wait, App: op.App, Waiting: true, Tone: cmp.Or(views.When(op.Wait.Stalled, views.Warn), views.Busy)}
	case !op.Running() && op.Cause != nil:
		failure := &model.Wait{Reason: views.Outcome(op), Cause: op.Cause, Since: op.FinishedAt}
		timeline.Pinned = &views.Stuck{Wait: failure, App: op.App, Tone: views.Bad}
	}
	if app, err := v.service.Apps.Get(v.ctx, op.App); err == nil {
		timeline.Linked, timeline.Actions = true, operationButtons(v, app, op)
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
	if len(op.Revisions) > 0 && !op.Kind.Deletes() {
		buttons = append(buttons, views.Action{ID: "compare", Label: "What changed", Link: views.With(views.AppPath(app.ID)+"/compare", "operation", op.ID)})
	}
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

// comparePage shows what changed between two operations, or between one and the last good one before it.
func comparePage(v *visit) (views.Page, error) {
	ids := v.form["operation"]
	if len(ids) == 0 || len(ids) > 2 {
		return views.Page{}, model.Errorf(model.Invalid, "choose one or two operations to compare")
	}
	var ops []*model.Operation
	for _, id := range ids {
		op, err := v.service.History.Operation(v.ctx, id)
		if err != nil || op.App != v.app.ID {
			return views.Page{}, cmp.Or(err, auth.ErrDenied)
		}
		ops = append(ops, op)
	}
	if len(ops) == 1 {
		before, err := deployedBefore(v, ops[0])
		if err != nil {
			return views.Page{}, err
		}
		ops = append(ops, before)
	}
	slices.SortFunc(ops, func(a, b *model.Operation) int { return a.StartedAt.Compare(b.StartedAt) })
	diffs := load(v, "between", nil, time.Hour, func(ctx context.Context) ([]model.Diff, error) {
		return v.service.Resources.Between(ctx, v.app.ID, ops[0], ops[1])
	})
	return views.Page{Title: "What changed in " + v.app.ID, Body: views.Comparison(ops[0], ops[1], convert(diffs, v.diffsView))}, nil
}

// deployedBefore is the last sync that succeeded before op. If op went back to that one's revisions, it is the sync that op undid.
func deployedBefore(v *visit, op *model.Operation) (*model.Operation, error) {
	earlier, err := v.service.History.Operations(v.ctx, store.Filter{App: op.App, Before: op.ID})
	if err != nil {
		return nil, err
	}
	var undone *model.Operation
	for _, other := range earlier {
		same := slices.Equal(model.RevisionIDs(other.Revisions), model.RevisionIDs(op.Revisions))
		switch {
		case other.DryRun || other.Kind.Deletes() || len(other.Revisions) == 0:
		case other.Phase == api.Succeeded:
			return cmp.Or(views.When(same, undone), other), nil
		case !same:
			undone = cmp.Or(undone, other)
		}
	}
	return nil, model.Errorf(model.NotFound, "no recent sync of %s succeeded before this operation, so there is nothing to compare it with", op.App)
}
