package e2e

import (
	"net/http"
	"net/url"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func dependsOn(names string) harness.AppOption {
	return harness.Annotate(api.AnnotationDependsOn, names)
}

func TestSyncWaitsForItsDependencyAndSaysWhy(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	db := h.NewApp(harness.Files{"db.yaml": harness.Deployment("db", "db:1-missing")}, harness.AutoSync)
	web := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, dependsOn(db.Name))
	web.WaitMessage("Waiting for app "+db.Name, "Application "+db.Name+" > Deployment db > Pod db-", "db:1-missing")
	if page := h.Admin().Get("/apps/" + web.Name); !harness.HoldsAll(page, `href="/apps/`+db.Name+`"`, "Depends on") {
		t.Errorf("the page does not link to the dependency:\n%s", page)
	}

	// A newer commit takes over from the sync that waits, so the older one is never deployed.
	second := web.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	web.WaitOperation("wait with the newer commit", func(op *api.OperationState) bool {
		return op.Phase == api.Running && op.Operation.Sync.Revision == second
	})
	if writes := web.Writes(0).Real(); len(writes) > 0 {
		t.Fatalf("the app changed something before its dependency was healthy:\n%s", writes)
	}
	db.Commit(harness.Files{"db.yaml": harness.Deployment("db", "db:1")})
	web.WaitSynced()
	if history := web.Application().Status.History; len(history) != 1 || web.Value("a") != "2" {
		t.Errorf("value %q, history %+v", web.Value("a"), history)
	}
}

func TestDependencyIsJudgedAtItsLatestRevision(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	db := h.SyncedApp(harness.Files{"db.yaml": harness.Deployment("db", "db:1")}, harness.AutoSync)
	web := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, dependsOn(db.Name))
	db.Repo.Commit(harness.Files{"db.yaml": harness.Deployment("db", "db:2-missing")}) // No webhook tells of this.
	web.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	web.WaitCause("Dependency", db.Name, "db:2-missing")
	if web.Value("a") != "1" {
		t.Fatal("the app synced while its dependency only looked Synced")
	}

	admin, path := h.Admin(), "/apps/"+web.Name
	h.Eventually("the page to offer the way out", func() bool { return harness.HoldsAll(admin.Get(path), path+"/sync?anyway=true") })
	if preview := admin.Get(path + "/sync"); !harness.HoldsAll(preview, "The sync will wait for the app "+db.Name) {
		t.Errorf("the preview does not say that the sync will wait:\n%s", preview)
	}
	waiting := web.WaitMessage().ID()
	if reply := admin.Do(http.MethodPost, path+"/sync", url.Values{"rollback": {"99"}}); reply.Code < http.StatusBadRequest || web.WaitMessage("Waiting").ID() != waiting {
		t.Errorf("a rollback to nothing is answered %d, or ended the waiting sync", reply.Code)
	}
	if reply := admin.Do(http.MethodPost, path+"/sync", url.Values{"anyway": {"true"}}); reply.Code >= http.StatusBadRequest {
		t.Fatalf("sync anyway is answered %d: %s", reply.Code, reply.Body)
	}
	if op := web.WaitSynced().Status.OperationState; op.Operation.InitiatedBy.Username != "admin" || web.Value("a") != "2" {
		t.Errorf("value %q after %+v", web.Value("a"), op)
	}
}

func TestOneCommitIsDeployedInOrder(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := func(value string) harness.Files {
		return harness.Files{
			"apps/a/x.yaml": harness.ConfigMap("a", value), "apps/a/after": "needs: __APP__-b",
			"apps/b/x.yaml": harness.ConfigMap("b", value), "apps/b/after": "needs: __APP__-c",
			"apps/c/x.yaml": harness.ConfigMap("c", value), "apps/c/after": `needs: ""`,
		}
	}
	mark := h.Cluster.Mark()
	set := h.NewSet(files("0"), `
generators: [{git: {repoURL: __REPO__, revision: main, files: [{path: "*/after"}]}}]
template:
  metadata: {name: "__APP__-{{path.basename}}", annotations: {headway/depends-on: "{{needs}}"}}
  spec: {project: default, source: {repoURL: __REPO__, path: "{{path}}"}, destination: {name: in-cluster, namespace: __APP__}, syncPolicy: {automated: {}}}
`)
	last, want := set.App("a"), ""
	for _, value := range []string{"0", "1", "2", "3", "4"} {
		if want += "cba"; value != "0" {
			set.Commit(files(value))
		}
		h.Eventually("the last app to have "+value, func() bool { return last.Value("a") == value })
	}
	h.Kube.Delete(set.Ref())
	set.WaitApps()
	got := ""
	for _, write := range h.Writes(mark).In(set.Name).To("configmaps").Real() {
		got += write.Name
	}
	if want += "abc"; got != want {
		t.Errorf("objects were written and then deleted in the order %s; want %s", got, want)
	}
}

func TestDeletionWaitsForADependentThatIsDeletedToo(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	db := h.SyncedApp(files, harness.AutoSync, harness.Cascade)
	web := h.SyncedApp(files, harness.AutoSync, harness.Cascade, dependsOn(db.Name))
	staying := h.SyncedApp(files, harness.AutoSync, dependsOn(db.Name))
	web.Patch("ConfigMap/a", `{"metadata":{"finalizers":["example.com/drain"]}}`)
	db.DeleteApp()
	web.DeleteApp()
	db.WaitCause("Dependent", web.Name, "ConfigMap a", "example.com/drain")
	if deletes := db.Writes(0).Deletes(); len(deletes) > 0 {
		t.Fatalf("the dependency lost objects first:\n%s", deletes)
	}
	web.Patch("ConfigMap/a", `{"metadata":{"finalizers":null}}`)
	db.WaitAppGone()
	staying.WaitCondition(api.DependencyError, db.Name, "no such app")
}

func TestCycleAndUnknownNameAreSpeltOut(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	a := h.NewApp(files, harness.AutoSync, harness.Cascade, dependsOn("nobody, elsewhere/nothing"))
	a.WaitCondition(api.DependencyError, "nobody and elsewhere/nothing", "no such app")
	a.WaitMessage("nobody")
	b := h.NewApp(files, harness.AutoSync, harness.Cascade, dependsOn(a.Name))
	c := h.NewApp(files, harness.AutoSync, harness.Cascade, dependsOn(b.Name))
	a.Update(dependsOn(c.Name))
	a.WaitCondition(api.DependencyError, a.Name+" > "+c.Name+" > "+b.Name+" > "+a.Name)
	b.WaitCause("DependencyError", b.Name+" > "+a.Name+" > "+c.Name+" > "+b.Name)

	a.Update(dependsOn(""))
	c.WaitSynced()
	b.WaitFor("lose its condition", func(app *api.Application) bool { return len(app.Status.Conditions) == 0 })

	// Apps in a cycle have no order, so their deletions do not wait for each other.
	a.Update(dependsOn(c.Name))
	for _, app := range []*harness.App{a, b, c} {
		app.DeleteApp()
	}
	for _, app := range []*harness.App{a, b, c} {
		app.WaitAppGone()
	}
}

func TestChainEndsAtAnAppOfAnotherProject(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	h.Kube.Apply(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: dependents}, spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}]}}`)
	db := h.NewApp(harness.Files{"db.yaml": harness.Deployment("private", "db:1-missing")}, harness.AutoSync)
	db.WaitFor("name its cause", func(app *api.Application) bool { return harness.HoldsAll(app.Status.Health.Message, "db:1-missing") })
	web := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, dependsOn(db.Name), func(app *api.Application) { app.Spec.Project = "dependents" })
	web.WaitMessage("Application " + db.Name + " > it is Synced and")
}
