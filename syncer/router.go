package syncer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/branchplan"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/replica"
	"headway/syncer/model"
)

// Router is the engine of a replica, as callers see it. Whatever needs an app's cluster or its render is done by
// the replica that runs the app. The rest, and every read of a snapshot, is answered here.
type Router struct {
	*Engine
	operations operationCalls
	resources  resourceCalls
	clusters   clusterCalls
	everywhere broadcasts
}

// clusterCalls go to the replica of a cluster, or to the leader.
type clusterCalls struct {
	tryRender   call[*api.Application, none]
	previewApp  call[*api.Application, *model.Preview]
	outlook     call[*api.Application, string]
	check       call[string, string]
	relist      call[string, none]
	refreshSet  call[string, none]
	pullRequest call[pullRequest, none]
}

type pullRequest struct {
	URLs   []string
	Number int64
}

// broadcasts go to every other replica.
type broadcasts struct {
	catchUp         replica.Method[[2]string, none]
	refresh         replica.Method[[]string, none]
	checkRepository replica.Method[[2]string, none]
	untouched       replica.Method[branchplan.Branch, []string]
}

// NewRouter takes the engine of a replica, before it runs.
func NewRouter(e *Engine) *Router {
	r := &Router{Engine: e}
	r.routeOperations()
	r.routeResources()
	onCluster := routing{locate: locateCluster, repeatable: true}
	r.clusters = clusterCalls{
		tryRender: route(r, "TryRender", onCluster, func(ctx context.Context, _ string, app *api.Application) (none, error) {
			return none{}, e.TryRender(ctx, app)
		}),
		previewApp: route(r, "PreviewApp", onCluster, func(ctx context.Context, _ string, app *api.Application) (*model.Preview, error) {
			return e.PreviewApp(ctx, app)
		}),
		outlook: route(r, "Outlook", onCluster, func(ctx context.Context, _ string, app *api.Application) (string, error) {
			return e.Outlook(ctx, app), nil
		}),
		check:      route(r, "CheckCluster", onCluster, e.CheckCluster),
		relist:     route(r, "RelistCluster", onCluster, withNoReply(e.RelistCluster)),
		refreshSet: route(r, "RefreshSet", onCluster, func(ctx context.Context, _, id string) (none, error) { return none{}, e.RefreshSet(ctx, id) }),
		pullRequest: route(r, "PullRequestChanged", onCluster, func(ctx context.Context, _ string, pull pullRequest) (none, error) {
			return none{}, e.PullRequestChanged(ctx, pull.URLs, pull.Number)
		}),
	}
	server := e.exchange.Server
	r.everywhere = broadcasts{
		catchUp: replica.Offer(server, "CatchUp", func(ctx context.Context, app [2]string) (none, error) {
			e.exchange.CatchUp(ctx, app[0], app[1])
			return none{}, nil
		}),
		refresh: replica.Offer(server, "RefreshRepositories", func(_ context.Context, urls []string) (none, error) {
			e.RefreshRepositories(urls)
			return none{}, nil
		}),
		checkRepository: replica.Offer(server, "CheckRepository", func(ctx context.Context, repo [2]string) (none, error) {
			return none{}, e.CheckRepository(ctx, repo[0], repo[1])
		}),
		untouched: replica.Offer(server, "Untouched", e.planner.Untouched),
	}
	e.untouchedElsewhere = func(ctx context.Context, branch branchplan.Branch) []string {
		return slices.Concat(exchange.Broadcast(ctx, e.exchange, r.everywhere.untouched, branch, 2*time.Minute)...)
	}
	return r
}

// CreateApp is the engine's, and returns once every replica has the app.
func (r *Router) CreateApp(ctx context.Context, app *api.Application) (*api.Application, error) {
	saved, err := r.Engine.CreateApp(ctx, app)
	if err == nil {
		r.show(ctx, saved)
	}
	return saved, err
}

// UpdateApp is the engine's, and returns once every replica shows the change.
func (r *Router) UpdateApp(ctx context.Context, id, actor string, change func(*api.Application) error) (*api.Application, error) {
	saved, err := r.Engine.UpdateApp(ctx, id, actor, change)
	if err == nil {
		r.show(ctx, saved)
	}
	return saved, err
}

// TryRender is the engine's.
func (r *Router) TryRender(ctx context.Context, app *api.Application) error {
	return onlyError(r.clusters.tryRender(ctx, r.serverOf(app), app))
}

// PreviewApp is the engine's.
func (r *Router) PreviewApp(ctx context.Context, app *api.Application) (*model.Preview, error) {
	return r.clusters.previewApp(ctx, r.serverOf(app), app)
}

// Outlook is the engine's, as told by the replica that has run the app so far.
func (r *Router) Outlook(ctx context.Context, app *api.Application) string {
	server, saved := r.locateApp(r.shared.Settings.AppNamespaces().ID(cmp.Or(app.Namespace, r.Namespace()), app.Name))
	if !saved {
		return r.Engine.Outlook(ctx, app)
	}
	outlook, err := r.clusters.outlook(ctx, server, app)
	if err != nil {
		return model.Sentence("It cannot be told when this is deployed: " + err.Error())
	}
	return outlook
}

// CheckCluster is the engine's.
func (r *Router) CheckCluster(ctx context.Context, server, project string) (string, error) {
	if _, err := r.find(server, project); err != nil {
		return "", err
	}
	return r.clusters.check(ctx, strings.TrimRight(server, "/"), project)
}

// RelistCluster is the engine's.
func (r *Router) RelistCluster(ctx context.Context, server, project string) error {
	if _, err := r.find(server, project); err != nil {
		return err
	}
	return onlyError(r.clusters.relist(ctx, strings.TrimRight(server, "/"), project))
}

// RefreshSet is the leader's.
func (r *Router) RefreshSet(ctx context.Context, id string) error {
	return onlyError(r.clusters.refreshSet(ctx, "", id))
}

// PullRequestChanged is the leader's, or this replica's while there is none. A git host does not wait for long.
func (r *Router) PullRequestChanged(ctx context.Context, urls []string, number int64) error {
	if r.exchange.Holder("") == nil {
		return r.Engine.PullRequestChanged(ctx, urls, number)
	}
	return onlyError(r.clusters.pullRequest(ctx, "", pullRequest{urls, number}))
}

// RefreshRepositories tells every replica. One that misses it reads them at its next poll, or when it takes an app over.
func (r *Router) RefreshRepositories(urls []string) {
	r.Engine.RefreshRepositories(urls)
	exchange.Broadcast(context.Background(), r.exchange, r.everywhere.refresh, urls, 0)
}

// CheckRepository has every replica connect, and returns what this one found.
func (r *Router) CheckRepository(ctx context.Context, url, project string) error {
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() {
		exchange.Broadcast(ctx, r.exchange, r.everywhere.checkRepository, [2]string{url, project}, time.Minute)
	})
	return r.Engine.CheckRepository(ctx, url, project)
}
