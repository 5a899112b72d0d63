package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

const forceAll = "?force=true&removeFinalizers=true"

func TestAStuckFinalizerIsNamedAndOneForceDeleteEndsIt(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(
		harness.Deployment("web", "web:1"), harness.Service("web"), ownPermissions, harness.ConfigMap("kept", "1", harness.ObjectOptions("Delete=false")),
	), harness.Cascade)
	addFinalizer(app, "Role/role")
	app.DeleteApp()
	app.WaitCause("Finalizer", "Role role", stuckFinalizer)
	app.WaitCondition(api.DeletionError, stuckFinalizer)

	// The weaker form waits for no child, but removes no finalizer either.
	app.Call(http.MethodDelete, "?force=true", nil, nil)
	app.WaitRecord("have a blocked force delete", func(op *model.Operation) bool {
		return op.Kind == model.KindForceDelete && op.Wait != nil && offers(op.Wait.Cause, model.RemedyForceDelete)
	})
	var preview model.Preview
	app.Call(http.MethodGet, "/preview/delete"+forceAll, nil, &preview)
	wantNames(t, "finalizers in the preview", stepNamed(t, preview.Steps, "role").Finalizers, stuckFinalizer)

	app.Call(http.MethodDelete, forceAll, nil, nil)
	record := waitDeleted(app)
	wantNames(t, "finalizers in the history", stepNamed(t, record.Steps(), "role").Finalizers, stuckFinalizer)
	if record.Kind != model.KindForceDelete || record.Actor != "admin" || app.Exists("Role/role") || !app.Exists("ConfigMap/kept") {
		t.Errorf("%s by %q: %s", record.Kind, record.Actor, record.Message)
	}
}

func TestForceDeleteFreesWhatHoldsANamespace(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(ownNamespace), harness.Cascade)
	app.Apply(harness.ConfigMap("stranger", "1"))
	addFinalizer(app, "ConfigMap/stranger")
	app.DeleteApp()
	app.WaitMessage("Namespace "+app.Name, "ConfigMap stranger", stuckFinalizer)
	app.Call(http.MethodDelete, forceAll, nil, nil)
	record := waitDeleted(app)
	if touched := app.Writes(0).To("namespaces").Where(func(w sandbox.Write) bool { return w.Subresource != "" }); app.Exists("Namespace/"+app.Name) || len(touched) > 0 {
		t.Errorf("%s\n%s", record.Message, touched)
	}
}

func TestForceDeleteNeverStripsVolumeProtection(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(claimManifest("")), harness.Cascade)
	app.Apply(harness.Deployment("stranger", "web:1") + mountsClaim)
	app.MustSync()
	app.WaitSynced()
	app.DeleteApp()
	app.WaitCause("ClaimInUse", "PersistentVolumeClaim data", "stranger-")
	app.Call(http.MethodDelete, forceAll, nil, nil)
	if record := waitDeleted(app); !harness.HoldsAll(record.Message, "Left behind", "data") || len(app.Get("PersistentVolumeClaim/data").GetFinalizers()) == 0 {
		t.Errorf("the claim lost its protection, or is not on record: %s", record.Message)
	}
}

func TestDeletionWaitsForAnUnregisteredCluster(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	_, secret, remote := remoteCluster(t, h)
	restored, forced := h.SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.Cascade, remote), h.SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.Cascade, remote)
	name := forced.Application().Spec.Destination.Name
	h.Kube.Delete("Secret/cluster-" + name)
	for _, app := range []*harness.App{restored, forced} {
		app.WaitStatus(api.SyncUnknown)
		app.DeleteApp()
		app.WaitMessage(name, "registered", "force")
	}
	forced.Call(http.MethodDelete, "?force=true", nil, nil)
	if record := waitDeleted(forced); !harness.HoldsAll(record.Message, "Left behind", "ConfigMap "+forced.Namespace+"/a") {
		t.Errorf("the record says: %s", record.Message)
	}
	h.Kube.Apply(secret)
	restored.WaitAppGone()
	wantLive(t, restored, false, "ConfigMap/a")
}

func TestForceDeleteEndsWhileTheClusterHangs(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	proxy, _, remote := remoteCluster(t, h)
	app := h.SyncedApp(oneFile(harness.ConfigMap("a", "1")), remote)
	proxy.Hang(faultproxy.All)
	app.Call(http.MethodDelete, "?force=true", nil, nil)
	if record := waitDeleted(app); !harness.HoldsAll(record.Message, "Left behind", "ConfigMap") {
		t.Errorf("the record says: %s", record.Message)
	}
}

func TestOneResourceIsDeletedOrForced(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(oneFile(harness.ConfigMap("plain", "1"), harness.ConfigMap("stuck", "1")))
	app.Apply(harness.ConfigMap("stranger", "1"))
	addFinalizer(app, "ConfigMap/stuck")
	resource := "/resource?kind=ConfigMap&namespace=" + app.Namespace + "&resourceName="
	app.Call(http.MethodDelete, resource+"plain", nil, nil)
	app.Call(http.MethodDelete, resource+"stuck", nil, nil)
	app.WaitRecord("name the finalizer", func(op *model.Operation) bool { return strings.Contains(op.Message, stuckFinalizer) })
	app.Call(http.MethodDelete, "/operation", nil, nil)
	app.WaitRecord("show it terminated", func(op *model.Operation) bool { return op.Terminated })
	app.Call(http.MethodDelete, resource+"stuck&force=true&removeFinalizers=true", nil, nil)
	app.WaitGone("ConfigMap/plain")
	app.WaitGone("ConfigMap/stuck")
	app.WaitRecord("have the force delete", func(op *model.Operation) bool { return op.Kind == model.KindForceDelete && op.Phase == api.Succeeded })
	if resp := h.Admin().Do(http.MethodDelete, app.Route(resource+"stranger"), nil); resp.Code < http.StatusBadRequest || !app.Exists("ConfigMap/stranger") {
		t.Errorf("deleting what is not the app's answered %d", resp.Code)
	}
}

// appOfApps returns a synced parent that declares one child and the child's project.
func appOfApps(t *testing.T) (parent, child *harness.App) {
	t.Helper()
	h, name := harness.Shared(t), sandboxtest.UniqueName(t)
	h.Kube.CreateNamespace(name)
	repo := h.Git.Repo(t, name)
	repo.Commit(oneFile(harness.ConfigMap("leaf", "1")))
	application, err := yaml.Marshal(h.Application(name, repo.URL, harness.SelfHeal, harness.Cascade, func(app *api.Application) { app.Spec.Project = name }))
	if err != nil {
		t.Fatal(err)
	}
	project := "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: " + name + "}\nspec: {sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]}"
	child = h.App(name, name)
	parent = h.SyncedApp(oneFile(string(application), project), harness.SelfHeal, harness.Cascade, func(app *api.Application) { app.Spec.Destination.Namespace = h.Namespace })
	child.WaitSynced()
	return parent, child
}

func TestAnAppOfAppsTakesItsChildrenWithIt(t *testing.T) {
	t.Parallel()
	parent, child := appOfApps(t)
	parent.DeleteApp()
	parent.WaitAppGone()
	if child.Lookup() != nil || child.Exists("ConfigMap/leaf") || parent.Exists("AppProject/"+child.Name) {
		t.Error("the parent went before its child")
	}
}

func TestForceDeleteReachesIntoChildApps(t *testing.T) {
	t.Parallel()
	parent, child := appOfApps(t)
	addFinalizer(child, "ConfigMap/leaf")
	parent.DeleteApp()
	parent.WaitMessage("Application "+child.Name, stuckFinalizer)
	parent.Call(http.MethodDelete, forceAll, nil, nil)
	parent.WaitAppGone()
	record := waitDeleted(child)
	if child.Exists("ConfigMap/leaf") || record.Actor != "admin" || !slices.ContainsFunc(record.Steps(), func(step model.Step) bool { return strings.Join(step.Finalizers, "") == stuckFinalizer }) {
		t.Errorf("the child's record: %+v", record)
	}
}
