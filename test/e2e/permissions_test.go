package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
)

const teamPolicy = `
g, dev, role:dev
p, role:dev, applications, get, other/*, allow
p, role:dev, applications, create, other/*, allow
p, role:dev, applications, update, other/*, allow
p, role:dev, applications, sync, other/*, allow
p, role:dev, applications, delete, other/*, allow
p, role:dev, applications, delete/*, other/*, allow
p, role:dev, logs, get, other/*, allow
g, rescuer, role:dev
p, rescuer, applications, force-delete, other/*, allow`

func startForTeam(t *testing.T) *harness.Headway {
	t.Helper()
	return harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Accounts(t, teamPolicy, nil, "dev", "rescuer"), openProject("vault"), openProject("other"),
	)})
}

func inProject(name string) harness.AppOption {
	return func(a *api.Application) { a.Spec.Project = name }
}

func wantAnswer(t *testing.T, c *harness.Client, method, path string, body any, code int, words ...string) {
	t.Helper()
	if got := c.Do(method, path, body); got.Code != code || !harness.HoldsAll(got.Body, words...) {
		t.Errorf("%s %s: %d %.400s\nwant %d with %q", method, path, got.Code, got.Body, code, words)
	}
}

func TestOwnAppIsNoWayIntoAnotherProject(t *testing.T) {
	t.Parallel()
	h := startForTeam(t)
	hidden := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("private", "canary"), "web.yaml": harness.Deployment("web", "shop:1")}, inProject("vault"))
	// The app's one object names the other project's as its owner.
	decoy := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: decoy\n  ownerReferences: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: view, uid: %s}]\n", h.Kube.UID("ClusterRole/view"))
	own := h.SyncedApp(harness.Files{"a.yaml": decoy}, inProject("other"))
	dev, path := h.As("dev"), "/api/v1/applications/"+own.Name

	pod := hidden.List("Pod")[0].GetName()
	for _, object := range []string{
		"kind=ConfigMap&resourceName=private&namespace=" + hidden.Namespace,
		"kind=Pod&resourceName=" + pod + "&namespace=" + hidden.Namespace,
		"kind=Secret&resourceName=argocd-secret&namespace=" + h.Namespace,
		"group=rbac.authorization.k8s.io&kind=ClusterRole&resourceName=view",
	} {
		wantAnswer(t, dev, http.MethodGet, path+"/resource?"+object, nil, http.StatusNotFound)
		wantAnswer(t, dev, http.MethodGet, path+"/logs?"+object, nil, http.StatusNotFound)
		if !strings.Contains(object, "ClusterRole") { // The cluster is shared, and must keep that one whatever happens.
			wantAnswer(t, dev, http.MethodDelete, path+"/resource?"+object, nil, http.StatusNotFound)
		}
	}
	if page := dev.Do(http.MethodGet, "/apps/"+own.Name+"?pane=manifest&node=/ConfigMap/"+hidden.Namespace+"/private", nil); strings.Contains(page.Body, "canary") {
		t.Error("the drawer shows an object of another app")
	}

	patch := func(text string) map[string]string { return map[string]string{"patchType": "merge", "patch": text} }
	wantAnswer(t, dev, http.MethodPatch, path, patch(`{"spec": {"project": "vault"}}`), http.StatusForbidden, "applications, create")
	wantAnswer(t, dev, http.MethodPost, path+"/sync", map[string]any{"manifests": []string{harness.ConfigMap("x", "1")}}, http.StatusForbidden, "override")
	wantAnswer(t, dev, http.MethodPost, path+"/sync", `{"infos": [{"name": "headway/id", "value": "x"}]}`, http.StatusBadRequest, "headway/")
	takeover := h.Application(hidden.Name, own.Repo.URL, inProject("other"))
	wantAnswer(t, dev, http.MethodPost, "/api/v1/applications?upsert=true", takeover, http.StatusBadRequest, "taken")
	wantAnswer(t, dev, http.MethodPost, "/api/v1/applications?upsert=true&validate=false", takeover, http.StatusBadRequest)
	elsewhere := h.Application("elsewhere", own.Repo.URL, inProject("other"), func(a *api.Application) { a.Namespace = own.Namespace })
	wantAnswer(t, dev, http.MethodPost, "/api/v1/applications?validate=false", elsewhere, http.StatusBadRequest, "not enabled")
	if got := hidden.Application(); got.Spec.Project != "vault" || hidden.Value("private") != "canary" || !hidden.Exists("Pod/"+pod) {
		t.Errorf("the other project's app was changed: %+v", got.Spec)
	}

	// With the project named, Argo CD's scripts can tell "not there" from "not allowed", and learn nothing more.
	wantAnswer(t, dev, http.MethodGet, "/api/v1/applications/"+hidden.Name+"?project=other", nil, http.StatusNotFound)
	wantAnswer(t, dev, http.MethodGet, "/api/v1/applications/none?project=other", nil, http.StatusNotFound)
	wantAnswer(t, dev, http.MethodGet, "/api/v1/applications/"+hidden.Name+"?project=vault", nil, http.StatusForbidden)
}

func TestForceNeedsAPermissionOfItsOwn(t *testing.T) {
	t.Parallel()
	h := startForTeam(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, inProject("other"), harness.Cascade)
	app.Patch("ConfigMap/a", `{"metadata": {"finalizers": ["example.com/never"]}}`)
	dev, path := h.As("dev"), "/api/v1/applications/"+app.Name
	patch := func(text string) map[string]string { return map[string]string{"patchType": "merge", "patch": text} }

	wantAnswer(t, dev, http.MethodPatch, path, patch(`{"metadata": {"annotations": {"headway/deletion": "{}"}}}`), http.StatusOK)
	if annotations := app.Application().Annotations; annotations[api.AnnotationDeletion] != "" {
		t.Errorf("an edit chose how the app is deleted: %v", annotations)
	}
	wantAnswer(t, dev, http.MethodDelete, path, nil, http.StatusOK)
	app.WaitMessage("example.com/never")
	wantAnswer(t, dev, http.MethodDelete, path+"?force=true", nil, http.StatusForbidden, "force-delete")
	wantAnswer(t, dev, http.MethodDelete, path+"/resource?force=true&removeFinalizers=true&kind=ConfigMap&resourceName=a&namespace="+app.Namespace, nil, http.StatusForbidden, "force-delete")
	wantAnswer(t, dev, http.MethodPatch, path, patch(`{"metadata": {"finalizers": null}}`), http.StatusForbidden, "force-delete")
	if !app.Exists("ConfigMap/a") || app.Lookup() == nil {
		t.Fatal("the deletion was forced without the permission")
	}

	wantAnswer(t, h.As("rescuer"), http.MethodDelete, path+"?force=true&removeFinalizers=true", nil, http.StatusOK)
	app.WaitAppGone()
	app.WaitGone("ConfigMap/a")
	wantAnswer(t, h.As("admin"), http.MethodGet, "/api/v1/audit?actor=rescuer&action=force-delete", nil, http.StatusOK, app.Name, "remove finalizers")
	wantAnswer(t, h.As("admin"), http.MethodGet, "/audit?actor=dev", nil, http.StatusOK, "force-delete", "permission denied")
}

func TestOpenFeedsStopWithTheRightToThem(t *testing.T) {
	t.Parallel()
	h := startForTeam(t)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, inProject("other"))
	app.WaitStatus(api.OutOfSync)
	admin := h.As("admin")
	open := func(c *harness.Client) []*harness.Feed {
		feeds := []*harness.Feed{c.Live("/apps/" + app.Name), c.Stream("/api/v1/stream/applications"), c.Stream("/api/v1/stream/applications/" + app.Name + "/state")}
		for _, feed := range feeds {
			h.Eventually("a first push", func() bool { return feed.Text() != "" })
		}
		return feeds
	}
	signedOut, expiring, demoted := h.As("dev"), h.Anonymous(), h.As("rescuer")
	feeds := map[string][]*harness.Feed{"signing out": open(signedOut), "losing the role": open(demoted)}
	witnesses := open(admin)

	// On a loaded machine a short token may be dead before its feeds are open.
	for life := 2; feeds["expiry"] == nil; life *= 2 {
		var issued struct{ Token string }
		admin.JSON(http.MethodPost, "/api/v1/account/dev/token", map[string]int{"expiresIn": life}, &issued)
		expiring.Token = issued.Token
		if live := expiring.Live("/apps/" + app.Name); live.Code == http.StatusSwitchingProtocols {
			feeds["expiry"] = []*harness.Feed{live, expiring.Stream("/api/v1/stream/applications")}
		}
	}
	signedOut.JSON(http.MethodDelete, "/api/v1/session", nil, nil)
	h.Kube.Apply(harness.Policy(strings.ReplaceAll(teamPolicy, "g, rescuer, role:dev", "")))
	for _, client := range []*harness.Client{signedOut, expiring, demoted} {
		h.Eventually("the old token to fail", func() bool {
			return client.Do(http.MethodGet, "/api/v1/applications/"+app.Name, nil).Code != http.StatusOK
		})
	}

	commit := app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})[:7]
	for _, witness := range witnesses {
		h.Eventually("the commit to be pushed to admin", func() bool { return strings.Contains(witness.Text(), commit) })
	}
	for reason, list := range feeds {
		for i, feed := range list {
			h.Eventually("a feed to stop after "+reason, func() bool {
				return feed.Ended() || harness.HoldsAll(feed.Text(), "is gone") || harness.HoldsAll(feed.Text(), "DELETED")
			})
			if strings.Contains(feed.Text(), commit) {
				t.Errorf("after %s, feed %d went on", reason, i)
			}
		}
	}
	h.Restart()
	wantAnswer(t, signedOut, http.MethodGet, "/api/v1/applications", nil, http.StatusUnauthorized, "revoked")
}

func TestAppOfAnotherNamespaceHasRightsOfItsOwn(t *testing.T) {
	t.Parallel()
	tenant := sandboxtest.UniqueName(t)
	h := harness.Start(t, harness.Options{Flags: []string{"--application-namespaces", tenant}, Setup: harness.Documents(
		harness.Accounts(t, "p, dev, applications, *, other/"+tenant+"/*, allow", nil, "dev"), openProject("other")+"\n  sourceNamespaces: ['*']",
	)})
	kube := h.Kube.CreateNamespace(tenant)
	namesake := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, inProject("other"))
	namesake.WaitStatus(api.OutOfSync)
	got := h.Script(`
		headway app create "$NS/$APP" --project other --repo "$REPO" --path . --dest-name in-cluster --dest-namespace "$NS"
		headway app sync "$APP" -N "$NS" --timeout 120
		headway app history "$NS/$APP"
		headway app list -o name
		headway app sync "$APP"`,
		"HEADWAY_SERVER="+h.URL, "HEADWAY_AUTH_TOKEN="+h.As("dev").Token, "NS="+tenant, "APP="+namesake.Name, "REPO="+namesake.Repo.URL)
	if got.Code != 20 || !strings.HasSuffix(got.Stdout, "\n"+tenant+"/"+namesake.Name+"\n") || !kube.Exists("ConfigMap/a") || namesake.Exists("ConfigMap/a") {
		t.Errorf("only the tenant's app may be listed and synced: %+v", got)
	}
}
