// Package guard is the engine as pages and the API see it. Each method that
// takes a context checks the rights of the caller in it, and each change is
// recorded in the audit trail, so the two front ends cannot disagree.
//
// The methods of Snapshots know no caller: whoever uses them filters the result.
package guard

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// Snapshots are the engine's answers from memory.
type Snapshots interface {
	Namespace() string
	Ready() error
	Changed() <-chan struct{}
	Apps() []*model.App
	App(id string) (*model.App, bool)
	Tree(id string) []*model.Node
	System() *model.System
	Metrics() http.Handler
}

// Reads are the engine's answers about one app that need a cluster or a repository.
type Reads interface {
	Refresh(ctx context.Context, id string, hard bool) error
	Diffs(ctx context.Context, id string) ([]model.Diff, error)
	Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error)
	Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error)
	Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error)
	Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error)
	Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error)
	PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error)
	PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error)
	PreviewAdopt(ctx context.Context, id string) (*model.Preview, error)
}

// Operations start and steer the work on an app.
type Operations interface {
	Sync(ctx context.Context, id string, req model.SyncRequest) (string, error)
	Terminate(ctx context.Context, id string, req model.TerminateRequest) error
	Delete(ctx context.Context, id string, req model.DeleteRequest) error
	ConfirmDeletion(ctx context.Context, id string) error
	PauseAutoSync(ctx context.Context, id, actor string, paused bool) error
	Act(ctx context.Context, id string, req model.ActionRequest) error
	Adopt(ctx context.Context, id string) error
	Release(ctx context.Context, id string) error
}

// Edits change what is declared.
type Edits interface {
	ValidateApp(ctx context.Context, app *api.Application) error
	TryRender(ctx context.Context, app *api.Application) error
	PreviewApp(ctx context.Context, app *api.Application) (*model.Preview, error)
	CreateApp(ctx context.Context, app *api.Application) (*api.Application, error)
	UpdateApp(ctx context.Context, id string, change func(*api.Application) error) (*api.Application, error)
	AddRepository(ctx context.Context, repo model.NewRepository) error
	RemoveRepository(ctx context.Context, url, project string) error
	CheckRepository(ctx context.Context, url, project string) error
}

// Unguarded is the engine itself.
type Unguarded interface {
	Snapshots
	Reads
	Operations
	Edits
	Sets
	Bundle(ctx context.Context, w io.Writer) error
}

// Engine embeds only Snapshots, so a new method of the engine is out of reach until it has a guard here.
type Engine struct {
	Snapshots

	inner Unguarded
}

// New guards an engine.
func New(inner Unguarded) *Engine { return &Engine{Snapshots: inner, inner: inner} }

// AppExists needs the right to see the app, or to see one of that name wherever it could be.
func (e *Engine) AppExists(ctx context.Context, project, id string) (bool, error) {
	// Asked first, as an app that is missing from a list that is not whole may still exist.
	unlisted := e.Ready()
	exists, err := auth.From(ctx).AppExists(project, id)
	if !exists && unlisted != nil {
		return false, model.Errorf(model.Unavailable, "Headway has not yet listed the apps")
	}
	return exists, err
}

// need checks that the caller has every one of the permissions on an app.
func need(ctx context.Context, id string, permissions ...auth.Permission) error {
	for _, p := range permissions {
		if _, err := auth.From(ctx).App(p, id); err != nil {
			return err
		}
	}
	return nil
}

// change is one audited request about an app.
type change struct {
	action, app, detail string
	needs               []auth.Permission
}

// run checks the caller's rights, does the work, and records the outcome, a refusal included.
func (c change) run(ctx context.Context, work func(actor string) error) error {
	caller := auth.From(ctx)
	err := need(ctx, c.app, c.needs...)
	if err == nil {
		err = work(caller.Actor())
	}
	caller.Audit(ctx, c.action, c.app, c.detail, err)
	return err
}

func needs(permissions ...auth.Permission) []auth.Permission { return permissions }
