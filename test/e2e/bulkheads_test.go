package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// bystander is an app that no fault concerns.
type bystander struct {
	*harness.App
	t       *testing.T
	commits int
}

func newBystander(t *testing.T, h *harness.Headway) *bystander {
	return &bystander{App: h.SyncedApp(valueFile("0"), harness.SelfHeal), t: t}
}

func (b *bystander) syncs(during string) {
	b.t.Helper()
	b.commits++
	began := time.Now()
	op := b.CommitAndWait(valueFile(fmt.Sprint(b.commits)))
	if op.Phase != api.Succeeded || b.Value("a") != fmt.Sprint(b.commits) {
		b.t.Fatalf("during %s, the healthy app did not sync\n%s", during, op.Timeline())
	}
	b.t.Logf("during %s, the healthy app synced in %s", during, time.Since(began).Round(time.Millisecond))
}

func awaitAll(h *harness.Headway, prefix, what string, done func(*api.Application) bool) {
	h.Eventually("the apps "+prefix+"* to "+what, func() bool {
		return !slices.ContainsFunc(h.Applications(), func(app *api.Application) bool { return strings.HasPrefix(app.Name, prefix) && !done(app) })
	})
}

func blaming(words ...string) func(*api.Application) bool {
	return func(app *api.Application) bool {
		return slices.ContainsFunc(app.Status.Conditions, func(c api.Condition) bool { return harness.HoldsAll(c.Message, words...) })
	}
}

func awaitNoFault(h *harness.Headway) {
	h.Eventually("the System page to show no fault", func() bool { return h.System().Faults() == 0 })
}

func failingWatch(h *harness.Headway, kind string) func() bool {
	return func() bool {
		return slices.ContainsFunc(h.System().Clusters[0].Watches, func(w model.Watch) bool { return w.Kind == kind && w.Error != "" })
	}
}

func TestHungGitHostAndClusterHoldUpOnlyTheirApps(t *testing.T) {
	t.Parallel()
	const hungApps = 60
	h := harness.Start(t, harness.Options{})
	healthy, target := newBystander(t, h), h.Kube.NewNamespace()
	git := faultproxy.Start(t, h.Git.URL, nil)
	cluster, via := sandboxtest.Proxy(t, h.Cluster.Config)
	hangs := []*faultproxy.Fault{git.Hang(faultproxy.All), cluster.Hang(faultproxy.All)}
	h.Kube.Apply(harness.ClusterSecret("far", via))
	repo, files := h.Git.Repo(t, sandboxtest.UniqueName(t)), harness.Files{}
	for i := range 2 * hungApps {
		files[fmt.Sprintf("%d/a.yaml", i)] = harness.ConfigMap(fmt.Sprint("c", i), "1")
	}
	repo.Commit(files)
	inTarget := func(app *api.Application) { app.Spec.Destination.Namespace = target.Namespace }
	for i := range hungApps {
		h.Create(h.Application(fmt.Sprint("git-", i), git.Via(repo.URL), harness.AutoSync, inTarget, harness.Path(fmt.Sprint(i))))
		h.Create(h.Application(fmt.Sprint("far-", i), repo.URL, harness.AutoSync, inTarget, harness.Path(fmt.Sprint(hungApps+i)), onCluster("far")))
	}

	healthy.syncs("the first calls to both")
	awaitAll(h, "far-", "name the cluster", blaming("cluster far", "no answer"))
	healthy.syncs("the wait for the git host")
	awaitAll(h, "git-", "name the git host", blaming(git.URL))
	healthy.syncs("the retries of both")
	if faults := h.System().Faults(); faults != 2 {
		t.Errorf("the System page shows %d faults, want the repository and the cluster", faults)
	}
	if code := h.Anonymous().Do(http.MethodGet, "/healthz", nil).Code; code != http.StatusOK {
		t.Errorf("/healthz answers %d for a dead remote", code)
	}
	for _, address := range []string{git.URL, cluster.URL} {
		if lines := strings.Count(h.Log(), address); lines > 2 {
			t.Errorf("the log names %s %d times, want one fault", address, lines)
		}
	}
	for _, hang := range hangs {
		hang.End()
	}
	awaitAll(h, "", "recover", harness.Settled)
	awaitNoFault(h)
}

func TestFailingWatchesAreNamedAndMend(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	healthy := newBystander(t, h)
	affected := h.SyncedApp(harness.Files{"a.yaml": `apiVersion: v1
kind: Secret
metadata: {name: s}
stringData: {a: a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: b}
roleRef: {kind: ClusterRole, name: view}
`}, harness.SelfHeal)

	fault := h.Proxy.Fail(faultproxy.Watches("secrets", "rolebindings"), http.StatusInternalServerError)
	affected.WaitCondition("", "cannot watch", "Secret")
	affected.WaitCondition("", "cannot watch", "RoleBinding")
	h.Eventually("the System page to show the watch", failingWatch(h, "RoleBinding"))
	healthy.syncs("failing watches")
	affected.Delete("Secret/s")
	affected.WaitExists("Secret/s")
	fault.End()
	affected.WaitFor("lose its warnings", func(app *api.Application) bool { return len(app.Status.Conditions) == 0 })

	burst := h.Proxy.Fail(faultproxy.All, http.StatusUnauthorized)
	h.Eventually("the System page to show the 401s", func() bool { return strings.Contains(h.System().Clusters[0].Error, "credentials were refused") })
	burst.End()
	healthy.syncs("the moment after a burst of 401s")
	awaitNoFault(h)
}

func TestSilentWatchIsReplaced(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	healthy := newBystander(t, h)
	affected := h.SyncedApp(harness.Files{"a.yaml": harness.Service("web")}, harness.SelfHeal)
	h.Eventually("a watch to silence", func() bool { return h.Proxy.Silence(faultproxy.Watches("services")) > 0 })
	h.Proxy.Silence(faultproxy.Watches("configmaps"))
	affected.Delete("Service/web")

	mark := healthy.Mark()
	healthy.syncs("the silence of its own kind's watch")
	healthy.WaitSynced()
	affected.WaitExists("Service/web")
	if writes := healthy.Writes(mark).Real(); len(writes) != 1 {
		t.Errorf("want one write, and no heal of it:\n%s", writes)
	}
	if !strings.Contains(h.Log(), "the watch went silent") {
		t.Error("the silence was not reported")
	}
}

func TestAPIServerRestartNeedsNoRestart(t *testing.T) {
	t.Parallel()
	private := sandboxtest.Private(t, sandbox.Options{Bare: true})
	h := harness.Start(t, harness.Options{Cluster: private})
	healthy := newBystander(t, h)
	awaitNoFault(h) // This signs in, for which the test needs the API server.
	mark := healthy.Mark()
	scope.Check(t, private.StopAPIServer())
	h.Eventually("the System page to show the fault", func() bool { return h.System().Clusters[0].Error != "" })
	h.Admin().Get("/apps/" + healthy.Name)
	scope.Check(t, private.StartAPIServer(t.Context()))

	healthy.syncs("the moment after a restart of the API server")
	if writes := healthy.Writes(mark).Real(); len(writes) != 1 {
		t.Errorf("want only the write of the commit:\n%s", writes)
	}
	healthy.Delete("ConfigMap/a")
	healthy.WaitExists("ConfigMap/a")
	awaitNoFault(h)
}
