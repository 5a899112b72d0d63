package syncer

import (
	"context"

	"headway/syncer/model"
)

type operationCalls struct {
	refresh                         call[bool, none]
	previewSync                     call[model.SyncRequest, *model.Preview]
	sync                            call[model.SyncRequest, string]
	terminate                       call[model.TerminateRequest, none]
	previewDelete                   call[model.DeleteRequest, *model.Preview]
	delete                          call[model.DeleteRequest, string]
	pause                           call[pauseRequest, none]
	previewAdopt                    call[none, *model.Preview]
	confirmDeletion, adopt, release call[none, none]
}

type pauseRequest struct {
	Actor  string
	Paused bool
}

func (r *Router) routeOperations() {
	e, reads, writes := r.Engine, routing{locate: r.locateApp, repeatable: true}, routing{locate: r.locateApp, shows: true}
	r.operations = operationCalls{
		refresh:       route(r, "Refresh", routing{locate: r.locateApp, repeatable: true, shows: true}, withNoReply(e.Refresh)),
		previewSync:   route(r, "PreviewSync", reads, e.PreviewSync),
		sync:          route(r, "Sync", writes, e.Sync),
		terminate:     route(r, "Terminate", writes, withNoReply(e.Terminate)),
		previewDelete: route(r, "PreviewDelete", reads, e.PreviewDelete),
		delete:        route(r, "Delete", writes, e.Delete),
		pause: route(r, "PauseAutoSync", writes, func(ctx context.Context, id string, req pauseRequest) (none, error) {
			return none{}, e.PauseAutoSync(ctx, id, req.Actor, req.Paused)
		}),
		previewAdopt:    route(r, "PreviewAdopt", reads, withNoArgument(e.PreviewAdopt)),
		confirmDeletion: route(r, "ConfirmDeletion", writes, withNeither(e.ConfirmDeletion)),
		adopt:           route(r, "Adopt", writes, withNeither(e.Adopt)),
		release:         route(r, "Release", writes, withNeither(e.Release)),
	}
	e.advise = route(r, "ParentAdvice", reads, e.parentAdvice)
}

// Refresh is the engine's.
func (r *Router) Refresh(ctx context.Context, id string, hard bool) error {
	return onlyError(r.operations.refresh(ctx, id, hard))
}

// PreviewSync is the engine's.
func (r *Router) PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	return r.operations.previewSync(ctx, id, req)
}

// Sync is the engine's.
func (r *Router) Sync(ctx context.Context, id string, req model.SyncRequest) (string, error) {
	return r.operations.sync(ctx, id, req)
}

// Terminate is the engine's.
func (r *Router) Terminate(ctx context.Context, id string, req model.TerminateRequest) error {
	return onlyError(r.operations.terminate(ctx, id, req))
}

// PreviewDelete is the engine's.
func (r *Router) PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error) {
	return r.operations.previewDelete(ctx, id, req)
}

// Delete is the engine's.
func (r *Router) Delete(ctx context.Context, id string, req model.DeleteRequest) (string, error) {
	return r.operations.delete(ctx, id, req)
}

// ConfirmDeletion is the engine's.
func (r *Router) ConfirmDeletion(ctx context.Context, id string) error {
	return onlyError(r.operations.confirmDeletion(ctx, id, none{}))
}

// PauseAutoSync is the engine's.
func (r *Router) PauseAutoSync(ctx context.Context, id, actor string, paused bool) error {
	return onlyError(r.operations.pause(ctx, id, pauseRequest{actor, paused}))
}

// PreviewAdopt is the engine's.
func (r *Router) PreviewAdopt(ctx context.Context, id string) (*model.Preview, error) {
	return r.operations.previewAdopt(ctx, id, none{})
}

// Adopt is the engine's.
func (r *Router) Adopt(ctx context.Context, id string) error {
	return onlyError(r.operations.adopt(ctx, id, none{}))
}

// Release is the engine's.
func (r *Router) Release(ctx context.Context, id string) error {
	return onlyError(r.operations.release(ctx, id, none{}))
}
