package application

import (
	"cmp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/notify"
	"headway/syncer/model"
)

// mostAnnounced bounds the causes that an app remembers having logged.
const mostAnnounced = 16

// announce tells those who do not look at a page: the notifier of each state, and the log and Kubernetes of each new cause.
func (l *loop) announce(app *reconcile.Object, shown *model.App, clock *reconcile.Clock) {
	state := l.notice(&l.state, app, shown)
	l.config.Notifier.See(state)

	trouble := state.Trouble
	if trouble == nil && state.Compared && state.Verdict.Health.Status == api.Healthy && !operation.InProgress(app.Application) {
		l.announced = nil
	}
	id := notify.CauseID(app.Application, trouble)
	if id != l.cause {
		l.cause, l.causeSince = id, clock.Now
	}
	// A wait can count as trouble a moment before its cause is known.
	if trouble == nil || state.WriterSince.IsZero() || slices.Contains(l.announced, id) || !clock.Due(l.causeSince.Add(notify.StuckAfter)) {
		return
	}
	l.announced = append(l.announced[max(0, len(l.announced)-mostAnnounced):], id)
	cause := cmp.Or(trouble.Cause, &model.Cause{})
	l.log.Warn("stuck", "reason", trouble.Reason, "code", cause.Code, "cause", cause.String(), "since", trouble.Since)
	l.config.Events.Emit(l.config.Gate.Leased, model.Event{
		Ref: model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Namespace: app.Namespace, Name: app.Name}, UID: string(app.UID),
		Warning: true, Reason: model.ReasonStuck, Message: trouble.Cause.Advise(model.Sentence(trouble.String())),
	})
}

func (a *App) notice(s *reconcile.State, app *reconcile.Object, shown *model.App) notify.State {
	state := notify.State{
		ID: a.ID, Cluster: a.member.Server(), Stored: app.Application, Verdict: &s.Desired.Status, Compared: s.VerdictIsNew(), ArgoStatus: app.ArgoStatus,
		Trouble: shown.Trouble, Operation: shown.Operation,
	}
	// The history gets the end of an operation a moment after the status, and only then is its cause known.
	if last := app.Status.OperationState; last != nil && last.Phase.Ended() && !s.Operation.Busy() &&
		(shown.Operation == nil || shown.Operation.Running() || shown.Operation.ID != operation.LastID(app.Application)) {
		state.Trouble = nil
	}
	if s.Writer.Refusal == nil {
		state.WriterSince = s.Writer.Since
	}
	return state
}

// logOperation logs the start or the end that an event tells of, if it does.
func (a *App) logOperation(event model.Event, state *api.OperationState) {
	if event.Reason != model.ReasonOperationStarted && event.Reason != model.ReasonOperationCompleted {
		return
	}
	op := operation.Record(a.Object(), a.ID, state)
	log := a.log.With(
		"operation", op.ID, "kind", op.Kind, "project", op.Project, "revision", strings.Join(model.RevisionIDs(op.Revisions), ","),
		"actor", op.Actor, "automated", op.Automated, "dryRun", op.DryRun,
	)
	if event.Reason == model.ReasonOperationStarted {
		log.Info("operation started")
		return
	}
	write := log.Info
	if op.Phase != api.Succeeded {
		write = log.Warn
	}
	write("operation ended", "phase", op.Phase, "seconds", op.FinishedAt.Sub(op.StartedAt).Seconds(), "message", op.Message)
}
