package syncer

import (
	"context"
	"slices"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// claims knows which apps declare an object or use a Namespace, so that none deletes what another needs.
// Its zero value is ready.
type claims struct {
	mu     sync.Mutex
	owners map[claim][]*app
	byApp  map[*app][]claim
}

type claim struct {
	server string
	ref    model.Ref
}

func namespaceRef(name string) model.Ref { return model.Ref{Kind: "Namespace", Name: name} }

// set replaces an app's claims with these objects and their namespaces.
func (c *claims) set(a *app, server string, refs []model.Ref) {
	var next []claim
	namespaces := map[string]bool{"": true}
	for _, ref := range refs {
		next = append(next, claim{server, ref})
		if !namespaces[ref.Namespace] {
			namespaces[ref.Namespace] = true
			next = append(next, claim{server, namespaceRef(ref.Namespace)})
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Equal(next, c.byApp[a]) {
		return
	}
	if c.owners == nil {
		c.owners, c.byApp = map[claim][]*app{}, map[*app][]claim{}
	}
	for _, old := range c.byApp[a] {
		if c.owners[old] = slices.DeleteFunc(c.owners[old], func(owner *app) bool { return owner == a }); len(c.owners[old]) == 0 {
			delete(c.owners, old)
		}
	}
	for _, added := range next {
		c.owners[added] = append(c.owners[added], a)
	}
	if c.byApp[a] = next; len(next) == 0 {
		delete(c.byApp, a)
	}
}

// other returns an app besides a that claims the object and is not itself being deleted.
func (c *claims) other(a *app, server string, ref model.Ref) *app {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, owner := range c.owners[claim{server, ref}] {
		if owner.id != a.id && owner.object().DeletionTimestamp == nil {
			return owner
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
	dest, _ := a.link.current()
	_ = e.await(ctx, func() bool { return e.apps.listed() == nil }) // Past the limit, the claims that are known must do.
	for _, other := range e.apps.all() {
		theirs, _ := other.link.current()
		shares := slices.ContainsFunc(other.object().Spec.AllSources(), func(source api.Source) bool { return repos[repositoryKey(source.RepoURL)] })
		if other != a && shares && (dest == nil || theirs == nil || theirs.Server == dest.Server) {
			_ = e.await(ctx, other.claimsAreCurrent)
		}
	}
}

func (a *app) claimsAreCurrent() bool {
	found, moved := a.shownAssessment.Load(), a.sourceMovedAt.Load()
	return a.gone() || (found != nil && (moved == nil || found.began.After(*moved)))
}

func (a *app) sourceMoved() {
	a.sourceMovedAt.Store(new(time.Now()))
	a.request(dueSource)
}
