package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
)

// Engine is what the authority needs of the engine.
type Engine interface {
	Access() *model.Access
	CountSignIn(succeeded bool)
	Writer
}

// Writer stores passwords, tokens and revocations.
type Writer interface {
	UpdateAccessSecret(ctx context.Context, change func(data map[string][]byte) error) error
	UpdateRevoked(ctx context.Context, change func(data map[string][]byte) error) error
	UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error
}

// Authority issues tokens and turns them into identities.
type Authority struct {
	engine      Engine
	store       *store.Store
	log         *slog.Logger
	guesses     *limiter
	provider    providerCache
	askedGroups *lru.Cache
	// hashing bounds the CPU that password checks can take from the engine.
	hashing chan struct{}

	mu     sync.Mutex
	parsed *settings
}

var errStarting = model.Errorf(model.Unavailable, "Headway has not yet read its settings from the cluster; its log says what it waits for")

// New returns an authority that follows the engine's settings.
func New(engine Engine, history *store.Store, log *slog.Logger) *Authority {
	return &Authority{engine: engine, store: history, log: log, guesses: newLimiter(), askedGroups: lru.New(1000), hashing: make(chan struct{}, 2)}
}

// settings returns the present settings, and parses them only when they have changed.
func (a *Authority) settings() (*settings, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	access := a.engine.Access()
	if access == nil {
		return nil, errStarting
	}
	if old := a.parsed; old == nil || old.source != access {
		a.parsed = parseSettings(access)
		a.parsed.listed = parseRevocations(access.Referable[model.RevokedSecret][revokedKey])
		if a.parsed.revoked = maps.Clone(a.parsed.listed); old != nil {
			maps.Copy(a.parsed.revoked, old.revoked.without(a.parsed.listed))
		}
		for _, problem := range a.parsed.problems {
			if old == nil || !slices.Contains(old.problems, problem) {
				a.log.Warn("an access setting is wrong", "problem", problem)
			}
		}
	}
	return a.parsed, nil
}

// Identify returns the caller with this token, which may be empty, at this IP address.
// With an error it returns a caller who may do nothing, not even what anonymous ones may.
func (a *Authority) Identify(ctx context.Context, token, address string) (*Identity, error) {
	nobody := &Identity{authority: a, address: address}
	s, err := a.settings()
	if err != nil {
		return nobody, err
	}
	nobody.settings = s
	id := *nobody
	id.token = token
	if token == "" && !s.anonymous {
		return nobody, nil
	}
	id.Anonymous = token == ""
	if s.policy.defaultRole != "" {
		id.grants = append(id.grants, s.policy.grant(s.policy.defaultRole))
	}
	if token != "" {
		if err := a.verify(ctx, &id); err != nil {
			return nobody, fmt.Errorf("%w: %w", ErrSignIn, err)
		}
	}
	return &id, nil
}

// URLs returns the addresses at which argocd-cm says that users reach Headway.
func (a *Authority) URLs() []string {
	s, err := a.settings()
	if err != nil {
		return nil
	}
	return s.urls
}

// audit also logs the entry, so that it is not lost while the store cannot write.
func (a *Authority) audit(ctx context.Context, e store.AuditEntry, outcome error) {
	e.Time = time.Now()
	if outcome != nil {
		e.Error = outcome.Error()
	}
	if model.CodeOf(outcome) == model.Refused || errors.Is(outcome, ErrLocked) || errors.Is(outcome, ErrCredentials) {
		e.Result = store.Refused
	}
	e.Actor, e.App, e.Detail, e.Error = cut(e.Actor, 256), cut(e.App, 320), cut(api.RedactText(e.Detail), 2000), cut(api.RedactText(e.Error), 2000)
	a.log.InfoContext(ctx, "audit", "actor", e.Actor, "address", e.Address, "action", e.Action, "app", e.App, "detail", e.Detail, "error", e.Error)
	if err := a.store.AddAudit(context.WithoutCancel(ctx), e); err != nil {
		a.log.ErrorContext(ctx, "the audit entry is only in this log", "error", err)
	}
}

func cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
