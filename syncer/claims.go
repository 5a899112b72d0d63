package syncer

import (
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// claim is an object that an app declares, or a Namespace that it uses. No other app deletes it.
type claim struct {
	server string
	ref    model.Ref
}

func namespaceRef(name string) model.Ref { return model.Ref{Kind: "Namespace", Name: name} }

// claim records what the app declares. Until it has been rendered, its status says.
func (a *app) claim(obj *api.Application, found *assessment) {
	config, err := a.engine.settings.Snapshot().Cluster(obj.Spec.Destination, obj.Spec.ProjectName())
	if err != nil {
		return
	}
	resources := obj.Status.Resources
	if found != nil && found.result != nil {
		resources = found.resources
	}
	var claims []claim
	used := map[string]bool{"": true}
	use := func(namespace string) {
		if !used[namespace] {
			used[namespace], claims = true, append(claims, claim{config.Server, namespaceRef(namespace)})
		}
	}
	use(obj.Spec.Destination.Namespace)
	for _, r := range resources {
		if !r.RequiresPruning && !r.Hook {
			claims = append(claims, claim{config.Server, model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}})
			use(r.Namespace)
		}
	}
	a.engine.claims.Set(a, claims)
}

// claimant returns another app that claims the object and is not itself being deleted.
func (a *app) claimant(server string, ref model.Ref) *app {
	for _, other := range a.engine.claims.Holders(claim{server, ref}) {
		if other.id != a.id && other.object().DeletionTimestamp == nil {
			return other
		}
	}
	return nil
}

// claimsWait is past the default limit of a render, so that even a slow one is waited for.
const claimsWait = 3 * time.Minute

// awaitClaims returns once the apps that share a repository with a have read its present commit.
// One commit may move an object from one app to another, and the first must not prune it before the second has claimed it.
func (a *app) awaitClaims(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, claimsWait)
	defer cancel()
	e, repos := a.engine, map[string]bool{}
	for _, source := range a.object().Spec.AllSources() {
		repos[repositoryKey(source.RepoURL)] = true
	}
	dest := a.link.Current()
	_ = e.await(ctx, func() bool { return e.apps.Listed() == nil }) // Past the limit, the claims that are known must do.
	for _, other := range e.apps.All() {
		if other == a || other.claimsAreCurrent() {
			continue
		}
		theirs := other.link.Current()
		shares := slices.ContainsFunc(other.object().Spec.AllSources(), func(source api.Source) bool { return repos[repositoryKey(source.RepoURL)] })
		if shares && (dest == nil || theirs == nil || theirs.Server == dest.Server) {
			_ = e.await(ctx, other.claimsAreCurrent)
		}
	}
}

func (a *app) claimsAreCurrent() bool {
	found, moved := a.shownAssessment.Load(), a.sourceMovedAt.Load()
	return (found != nil && (moved == nil || found.began.After(*moved))) || a.gone()
}

func (a *app) sourceMoved() {
	a.sourceMovedAt.Store(new(time.Now()))
	a.request(dueSource)
}
