package syncer

import (
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/wake"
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

// rivals are the apps that share a repository with one that is about to prune, and have yet to read its present commit.
// One commit may move an object from one app to another, and the first must not prune it before the second has claimed it.
type rivals struct {
	since time.Time
	apps  []rival
}

type rival struct {
	*app
	// moved is when its repository told of the commit. It is nil for an app that has yet to be compared at all.
	moved *time.Time
}

func (r rival) hasRead() bool {
	found := r.shownAssessment.Load()
	return (found != nil && (r.moved == nil || found.began.After(*r.moved))) || r.gone()
}

// findRivals also wakes the app's operation once they have all read the commit, or the limit has passed.
func (a *app) findRivals(ctx context.Context) *rivals {
	e, dest, repos := a.engine, a.link.Current(), map[string]bool{}
	for _, source := range a.object().Spec.AllSources() {
		repos[repositoryKey(source.RepoURL)] = true
	}
	shared := func(source api.Source) bool { return repos[repositoryKey(source.RepoURL)] }
	found := &rivals{since: time.Now()}
	ctx, cancel := context.WithTimeout(ctx, claimsWait)
	_ = e.await(ctx, func() bool { return e.apps.Listed() == nil }) // Past the limit, the claims that are known must do.
	for _, other := range e.apps.All() {
		r, theirs := rival{other, other.sourceMovedAt.Load()}, other.link.Current()
		sameCluster := dest == nil || theirs == nil || theirs.Server == dest.Server
		if other != a && sameCluster && !r.hasRead() && slices.ContainsFunc(other.object().Spec.AllSources(), shared) {
			found.apps = append(found.apps, r)
		}
	}
	a.jobs.Go(func() {
		defer cancel()
		for _, r := range found.apps {
			_ = e.await(ctx, r.hasRead)
		}
		wake.Signal(a.operationWake)
	})
	return found
}

// wait is nil once they have read the commit or the limit has passed, and for nil.
func (r *rivals) wait() *model.Wait {
	if r == nil || time.Since(r.since) > claimsWait {
		return nil
	}
	at := slices.IndexFunc(r.apps, func(other rival) bool { return !other.hasRead() })
	if at < 0 {
		return nil
	}
	wait := &model.Wait{
		Reason:   "Waiting for app " + r.apps[at].id + " to read this commit, as it may declare what this sync would prune",
		Deadline: r.since.Add(claimsWait), Next: "The sync goes on, and spares what other apps are known to declare.",
	}
	if wait.Stalled = time.Since(r.since) > stallAfter; wait.Stalled {
		wait.Cause = &model.Cause{Code: "Waiting", Summary: "that app's comparison is slow; the System page shows why"}
	}
	return wait
}

func (a *app) sourceMoved() {
	a.sourceMovedAt.Store(new(time.Now()))
	a.request(dueSource)
}
