package service

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"headway/syncer/model"
	"headway/web/auth"
)

// settingsOnly is an engine with access settings and one operation.
type settingsOnly struct {
	Engine

	access *model.Access
	op     *model.Operation
}

func (e settingsOnly) Access() *model.Access { return e.access }
func (e settingsOnly) Apps() []*model.App    { return []*model.App{{Operation: e.op}} }
func (settingsOnly) System() *model.System   { return &model.System{} }

// accessOnly is the same engine as the authority has it.
type accessOnly struct {
	auth.Engine

	access *model.Access
}

func (e accessOnly) Access() *model.Access { return e.access }

// visitor returns the service, and the context of an anonymous caller with the role "x".
func visitor(t *testing.T, rbac map[string]string, op *model.Operation) (*Service, context.Context) {
	t.Helper()
	rbac["policy.default"] = "x"
	engine := settingsOnly{op: op, access: &model.Access{Config: map[string]string{"users.anonymous.enabled": "true"}, RBAC: rbac}}
	caller, err := auth.New(accessOnly{access: engine.access}, nil, slog.New(slog.DiscardHandler)).Identify(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	return New(engine, nil), caller.Context(t.Context())
}

func TestWrongSettingsAreNamedOnTheSystemPage(t *testing.T) {
	s, ctx := visitor(t, map[string]string{"policy.csv": "g, x, role:admin\np, y, applications, get"}, nil)
	if parts := s.System.Get(ctx).Parts; len(parts) != 1 || !strings.Contains(parts[0].Error, "policy.csv, line 2") {
		t.Errorf("%+v does not name the wrong line", parts)
	}
}

func TestLogEvidenceNeedsItsPermission(t *testing.T) {
	evidence := []model.Evidence{{Text: "event"}, {Text: "log", Log: true}}
	cause := &model.Cause{Evidence: evidence}
	op := &model.Operation{
		ID: "1", App: "web", Project: "shop", Phase: "Failed", FinishedAt: time.Now(), Cause: cause, Wait: &model.Wait{Cause: cause},
		Attempts: []model.Attempt{{Steps: []model.Step{{Evidence: evidence, Cause: cause}}}},
	}
	count := func(op *model.Operation) int {
		return len(op.Cause.Evidence) + len(op.Wait.Cause.Evidence) + len(op.Steps()[0].Evidence) + len(op.Steps()[0].Cause.Evidence)
	}
	for policy, want := range map[string]int{"p, x, applications, get, */*, allow": 4, "g, x, role:readonly": 8} {
		s, ctx := visitor(t, map[string]string{"policy.csv": policy}, op)
		seen, err := s.History.Operation(ctx, op.ID)
		if err != nil || count(seen) != want || count(op) != 8 {
			t.Errorf("under %q the caller sees %+v (%v), want %d pieces and the original unchanged", policy, seen, err, want)
		}
	}
}
