package service

import (
	"context"

	"headway/store"
	"headway/web/auth"
)

// UseCase is the permission that something needs, and its name in the audit trail if it is a change.
// The method that carries it out checks it. A route names the same value, to refuse before it reads a body.
type UseCase struct{ auth.Rule }

// The use cases whose permission does not depend on the request. Routes to the others name GetApp.
var (
	GetApp    = UseCase{auth.OnApp(auth.Get)}
	ReadLogs  = UseCase{auth.OnApp(auth.Logs)}
	UpdateApp = UseCase{auth.OnApp(auth.Update).Changing("update")}
	DeleteApp = UseCase{auth.OnApp(auth.Delete).Changing("delete")}
	Sync      = UseCase{auth.OnApp(auth.Sync).Changing("sync")}
	Terminate = UseCase{auth.OnApp(auth.Sync).Changing("terminate")}
	// A rollback holds auto-sync too, and whoever may roll back must be able to undo that.
	Pause   = UseCase{auth.OnApp(auth.Sync).Changing("pause")}
	Resume  = UseCase{Pause.Changing("resume")}
	Adopt   = UseCase{auth.OnApp(auth.Update).Changing("adopt")}
	Release = UseCase{auth.OnApp(auth.Update).Changing("release")}

	ReadAudit         = UseCase{auth.OnAll(auth.GetAudit)}
	ReadMetrics       = UseCase{auth.OnAll(auth.GetSystem)}
	ReadNotifications = UseCase{auth.OnAll(auth.GetSystem)}
	SendTest          = UseCase{auth.OnAll(auth.UpdateSystem).Changing("test-notification")}
	ExportBundle      = UseCase{auth.OnAll(auth.ExportSystem).Changing("support-bundle")}
)

// Allowed reports whether the caller may use something that is about no one app.
func (u UseCase) Allowed(ctx context.Context) bool { return auth.From(ctx).Can(u.Permission, "*") }

func (u UseCase) check(ctx context.Context) error {
	if !u.Allowed(ctx) {
		return auth.Lacks(u.Permission)
	}
	return nil
}

func (u UseCase) on(app, detail string) change {
	return change{action: u.Change, app: app, detail: detail, needs: []auth.Permission{u.Permission}}
}

// change is one audited request about an app.
type change struct {
	action, app, detail string
	needs               []auth.Permission
	// operation, if set, points to the ID of the one that the work begins.
	operation *string
}

// run checks the caller's permissions, does the work, and records the outcome, a refusal included.
func (s *Apps) run(ctx context.Context, c change, work func(actor string) error) error {
	err := s.need(ctx, c.app, c.needs...)
	if err == nil {
		err = work(auth.From(ctx).Actor())
	}
	return audited(ctx, c, err)
}

func audited(ctx context.Context, c change, outcome error) error {
	entry := store.AuditEntry{Action: c.action, App: c.app, Detail: c.detail}
	if c.operation != nil {
		entry.Operation = *c.operation
	}
	auth.From(ctx).AuditEntry(ctx, entry, outcome)
	return outcome
}

// changeOther is run for what is no app: allowed says whether the caller has p on it.
func changeOther(ctx context.Context, action, detail string, allowed bool, p auth.Permission, work func() error) error {
	err := auth.Lacks(p)
	if allowed {
		err = work()
	}
	return audited(ctx, change{action: action, detail: detail}, err)
}
