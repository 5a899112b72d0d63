package service

import (
	"context"
	"slices"

	"headway/syncer/model"
	"headway/web/auth"
)

// viewer cuts values down to what one caller may see. Evidence from a container's log needs auth.Logs.
type viewer struct {
	*auth.Identity

	engine AppEngine
}

func (s *Apps) viewer(ctx context.Context) viewer { return viewer{auth.From(ctx), s.engine} }

// wait is for one that is no app's own, such as a set's.
func (v viewer) wait(wait *model.Wait) *model.Wait { return censor{viewer: v, logs: true}.wait(wait) }

// app returns app, or a copy with only the evidence that the caller may see, and no credentials.
func (v viewer) app(app *model.App) *model.App {
	if masked := maskedApp(app.Object); masked != app.Object {
		seen := *app
		seen.Object, app = masked, &seen
	}
	if app.Trouble == nil && app.Operation == nil {
		return app
	}
	c := v.censor(app.Object.Spec.ProjectName(), app.ID)
	trouble, op := c.wait(app.Trouble), c.operation(app.Operation)
	// The last operation may be from before a move, or of an earlier app of this name in another project.
	if op != nil && op.Project != app.Object.Spec.ProjectName() && !op.Running() && !v.Sees(op.Project, op.App) {
		op = nil
	}
	if trouble == app.Trouble && op == app.Operation {
		return app
	}
	seen := *app
	seen.Trouble, seen.Operation = trouble, op
	return &seen
}

// censor drops evidence from the values of one app. Each method returns its argument if it has nothing to drop.
type censor struct {
	viewer viewer
	logs   bool
}

func (v viewer) censor(project, appID string) censor {
	return censor{viewer: v, logs: v.CanIn(auth.Logs, project, appID)}
}

func isLog(e model.Evidence) bool { return e.Log }

func (c censor) cause(cause *model.Cause) *model.Cause {
	if cause == nil || len(cause.Evidence) == 0 {
		return cause
	}
	sees, logs := true, c.logs
	for _, link := range cause.Chain {
		if link.App != "" {
			other, ok := c.viewer.engine.App(link.App)
			sees, logs = sees && ok && c.viewer.CanApp(auth.Get, other), logs && ok && c.viewer.CanApp(auth.Logs, other)
		}
	}
	if sees && (logs || !slices.ContainsFunc(cause.Evidence, isLog)) {
		return cause
	}
	seen := *cause
	seen.Evidence = keep(cause.Evidence, func(e model.Evidence) bool { return sees && !e.Log })
	return &seen
}

func (c censor) wait(wait *model.Wait) *model.Wait {
	if wait == nil {
		return nil
	}
	cause := c.cause(wait.Cause)
	if cause == wait.Cause {
		return wait
	}
	seen := *wait
	seen.Cause = cause
	return &seen
}

func (c censor) operation(op *model.Operation) *model.Operation {
	if op == nil {
		return nil
	}
	wait, cause, reason := c.wait(op.Wait), c.cause(op.Cause), c.cause(op.Reason)
	hides := func(attempt model.Attempt) bool { return slices.ContainsFunc(attempt.Steps, c.hides) }
	if wait == op.Wait && cause == op.Cause && reason == op.Reason && !slices.ContainsFunc(op.Attempts, hides) {
		return op
	}
	seen := *op
	seen.Wait, seen.Cause, seen.Reason, seen.Attempts = wait, cause, reason, slices.Clone(op.Attempts)
	for i, attempt := range seen.Attempts {
		steps := slices.Clone(attempt.Steps)
		for j, step := range steps {
			steps[j].Cause = c.cause(step.Cause)
			steps[j].Evidence = keep(step.Evidence, func(e model.Evidence) bool { return c.logs || !e.Log })
		}
		seen.Attempts[i].Steps = steps
	}
	return &seen
}

func (c censor) hides(step model.Step) bool {
	return !c.logs && slices.ContainsFunc(step.Evidence, isLog) || c.cause(step.Cause) != step.Cause
}
