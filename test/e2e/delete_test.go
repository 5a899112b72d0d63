package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
)

const (
	ownNamespace   = "apiVersion: v1\nkind: Namespace\nmetadata: {name: __APP__}\n"
	ownPermissions = `apiVersion: v1
kind: ServiceAccount
metadata: {name: account}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: role}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: role}
subjects: [{kind: ServiceAccount, name: account}]
`
)

func waitForFinalizer(app *harness.App, finalizer string) {
	app.WaitFor("have "+finalizer, func(obj *api.Application) bool { return slices.Contains(obj.Finalizers, finalizer) })
}

// waitDeleted returns the record of the deletion, once the app is gone.
func waitDeleted(app *harness.App) *model.Operation {
	app.WaitAppGone()
	return app.WaitRecord("have the deletion", func(op *model.Operation) bool { return op.Kind.Deletes() && op.Phase == api.Succeeded })
}

func TestDeletionLeavesNothingAndNeedsNoRepository(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"", "/foreground", "/background"} {
		t.Run("finalizer"+form, func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(
				oneFile(harness.Deployment("web", "web:1"), harness.Service("web"), ownPermissions, harness.ConfigMap("top", "1", harness.Wave(1)), harness.Job("migrate", "db:1", harness.Hook(api.PostSync))),
				harness.SelfHeal, func(app *api.Application) { app.Finalizers = []string{api.FinalizerResources + form} })
			app.Update(func(app *api.Application) { app.Spec.Source.RepoURL += "-gone" })
			mark := app.Mark()
			app.DeleteApp()
			record := waitDeleted(app)

			writes := app.Writes(mark)
			wantLive(t, app, false, "Deployment/web", "Service/web", "Role/role", "RoleBinding/binding", "ServiceAccount/account", "Job/migrate")
			wantNames(t, "synced back or deleted by hand", slices.Concat(writes.Creations(), writes.To("endpoints"), writes.To("endpointslices"), writes.To("pods")).Names())
			deletes := writes.Deletes()
			if deletes[0].Name != "top" || (deletes.To("deployments")[0].Propagation == metav1.DeletePropagationBackground) != (form == "/background") || len(record.Steps()) != 7 {
				t.Errorf("%s\n%s", record.Message, deletes)
			}
			if pods := app.List("Pod"); form != "/background" && len(pods) > 0 {
				t.Errorf("%d pods outlived a deletion in the foreground", len(pods))
			}
		})
	}
}

// replaceChildren plays a controller that always makes the next child before it lets go of the last.
// It lets go once the garbage collector is deleting the next, so the owner always has a child that blocks it.
func replaceChildren(ctx context.Context, app *harness.App, owner metav1.OwnerReference) {
	configMaps := app.Typed.CoreV1().ConfigMaps(app.Namespace)
	name := func(n int) string { return fmt.Sprint("child-", n) }
	for n := 0; ctx.Err() == nil; n++ {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name(n), Finalizers: []string{stuckFinalizer}, OwnerReferences: []metav1.OwnerReference{owner}}}
		sandboxtest.Poll(ctx, sandboxtest.Timeout, func() bool {
			live, err := configMaps.Get(ctx, child.Name, metav1.GetOptions{})
			if err != nil {
				_, _ = configMaps.Create(ctx, child, metav1.CreateOptions{}) // The next poll tries again.
			}
			return err == nil && live.DeletionTimestamp != nil
		})
		_, _ = configMaps.Patch(ctx, name(n-1), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	}
}

func TestARecreateLoopIsEndedWithoutAPerson(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.Deployment("web", "web:1"), harness.ConfigMap("a", "1")), harness.Cascade)
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: app.UID("Deployment/web"), BlockOwnerDeletion: new(true)}
	go replaceChildren(t.Context(), app, owner)
	app.WaitExists("ConfigMap/child-0")
	app.DeleteApp()
	record := waitDeleted(app)
	wantLive(t, app, false, "Deployment/web")
	if len(app.Writes(0).Deletes().To("deployments")) < 2 || !strings.Contains(stepNamed(t, record.Steps(), "web").Note, "recreated") {
		t.Errorf("the timeline does not tell what was done: %+v", record.Steps())
	}
}

func TestDeletionSparesWhatItMust(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(
		ownNamespace, widgetCRD, widget(""), harness.ConfigMap("kept", "1", harness.ObjectOptions("Delete=false")),
		harness.ConfigMap("helm", "1", harness.Annotation{Key: "helm.sh/resource-policy", Value: "keep"}),
		harness.ConfigMap("precious", "1", harness.ObjectOptions("Delete=confirm")),
	))
	var preview model.Preview
	app.Call(http.MethodGet, "/preview/delete", nil, &preview)
	if stepNamed(t, preview.Steps, "kept").Action != model.ActionKeep || stepNamed(t, preview.Steps, "w").Action != model.ActionDelete {
		t.Errorf("preview: %+v", preview.Steps)
	}
	if early := harness.Shared(t).Admin().Do(http.MethodPost, app.Route("/confirm-deletion"), "{}"); !strings.Contains(early.Body, "nothing to confirm") {
		t.Errorf("a confirmation of nothing got %d %s; want a refusal", early.Code, early.Body)
	}
	app.Call(http.MethodDelete, "", nil, nil)
	app.WaitCause("Confirmation", "precious")
	wantLive(t, app, true, "ConfigMap/precious")
	app.Call(http.MethodPost, "/confirm-deletion", nil, nil)
	if record := waitDeleted(app); record.Actor != "admin" {
		t.Errorf("actor %q", record.Actor)
	}
	wantLive(t, app, true, "ConfigMap/kept", "ConfigMap/helm", "Namespace/"+app.Name, "CustomResourceDefinition/widgets."+app.Name+".example.com")
	wantLive(t, app, false, "ConfigMap/precious", widgetRef(app))
}

func TestDeletingTheAppAloneKeepsItsResources(t *testing.T) {
	t.Parallel()
	h, files := harness.Shared(t), oneFile(harness.ConfigMap("a", "1"))
	plain, cascading := h.SyncedApp(files), h.SyncedApp(files, harness.Cascade)
	plain.DeleteApp()
	cascading.Call(http.MethodDelete, "?cascade=false", nil, nil)
	for _, app := range []*harness.App{plain, cascading} {
		app.WaitAppGone()
		wantLive(t, app, true, "ConfigMap/a")
	}
}

func TestANamespaceGoesWithItsLastApp(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	owner := h.SyncedApp(oneFile(ownNamespace, harness.ConfigMap("a", "1")), harness.Cascade)
	guest := h.SyncedApp(oneFile(harness.ConfigMap("b", "1")), func(app *api.Application) { app.Spec.Destination.Namespace = owner.Namespace })
	alone := h.SyncedApp(oneFile(ownNamespace, harness.ConfigMap("a", "1")), harness.Cascade)
	owner.DeleteApp()
	alone.DeleteApp()
	if note := stepNamed(t, waitDeleted(owner).Steps(), owner.Name).Note; !strings.Contains(note, guest.Name) {
		t.Errorf("the Namespace's step says %q", note)
	}
	wantLive(t, guest, true, "Namespace/"+owner.Name, "ConfigMap/b")
	alone.WaitAppGone()
	if alone.Exists("Namespace/" + alone.Name) {
		t.Error("the app went before its Namespace")
	}
}

func TestAnOperatorOutlastsItsObjects(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(widgetCRD, widget(""), ownPermissions, harness.Deployment("operator", "operator:1", harness.Wave(1))), harness.Cascade)
	addFinalizer(app, widgetRef(app))
	app.Refresh()
	app.DeleteApp()
	app.WaitMessage("Widget w", stuckFinalizer)
	wantLive(t, app, true, "Deployment/operator", "RoleBinding/binding")
	app.Patch(widgetRef(app), "metadata: {finalizers: null}")
	app.WaitAppGone()
}

func TestDeleteHooksRunOnceAndInOrderWhileEventsLag(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	app := h.SyncedApp(oneFile(
		harness.ConfigMap("a", "1"), harness.Job("before", "tool:hang", harness.Hook(api.PreDelete)),
		generated(harness.Job("after-", "tool:1", harness.Hook(api.PostDelete))),
	), harness.Cascade, harness.SelfHeal)
	waitForFinalizer(app, api.FinalizerPreDelete)
	h.Proxy.DelayEvents(faultproxy.Watches(), 3*time.Second)
	mark := app.Mark()
	app.DeleteApp()
	edits := 0
	h.Eventually("the deletion to wait for its hook", func() bool {
		edits++
		app.Update(harness.Annotate("example.com/edits", fmt.Sprint(edits)))
		return strings.Contains(app.Application().Status.OperationState.Message, "PreDelete hook Job before")
	})
	wantLive(t, app, true, "ConfigMap/a", "Job/before")
	app.Finish("before", kubelet.Succeed)
	app.WaitAppGone()

	writes := app.Writes(mark).Where(func(w sandbox.Write) bool { return w.Created() || (w.Verb == "delete" && w.Resource != "jobs") }).Names()
	if len(writes) != 3 || writes[0] != "before" || writes[1] != "a" || !strings.Contains(writes[2], "postdelete") {
		t.Errorf("writes: %q", writes)
	}
	h.Eventually("the hooks to be cleaned up", func() bool { return len(app.List("Job")) == 0 })
}

func TestDeleteHooksRunAlthoughTheirDirectoryHasGone(t *testing.T) {
	t.Parallel()
	files := oneFile(harness.ConfigMap("a", "1"), harness.Job("backup", "tool:1", harness.Hook(api.PreDelete)))
	app := harness.Shared(t).SyncedApp(files.Under("shop"), harness.Cascade, harness.Path("shop"))
	waitForFinalizer(app, api.FinalizerPreDelete)
	app.Replace(harness.Files{"README.md": "the shop has closed"})
	app.WaitCondition(api.ComparisonError)
	app.DeleteApp()
	app.WaitAppGone()
	wantNames(t, "hooks", app.Runs(), "backup")
}

func TestAFailedDeleteHookBlocksTheDeletion(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), harness.Job("backup", "tool:fail", harness.Hook(api.PreDelete))), harness.Cascade)
	waitForFinalizer(app, api.FinalizerPreDelete)
	app.DeleteApp()
	app.WaitMessage("hook Job backup failed", "retry")
	wantLive(t, app, true, "ConfigMap/a")
	app.Call(http.MethodDelete, "?force=true", nil, nil)
	app.WaitAppGone()
	wantLive(t, app, false, "ConfigMap/a", "Job/backup")
}

func TestTerminatePausesADeletion(t *testing.T) {
	t.Parallel()
	for query, kept := range map[string]bool{"": false, "?cascade=false": true} {
		t.Run("then"+query, func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("top", "1", harness.Wave(1)), harness.ConfigMap("base", "1")), harness.Cascade, harness.SelfHeal)
			addFinalizer(app, "ConfigMap/top")
			app.DeleteApp()
			app.WaitCause("Finalizer", stuckFinalizer)
			op := app.Terminate()
			wantEnd(t, op, api.Failed, "paused")
			if cause := app.Ended(op).Cause; !offers(cause, model.RemedyResumeDelete) || !offers(cause, model.RemedyKeepResources) || !offers(cause, model.RemedyForceDelete) {
				t.Errorf("cause: %+v", cause)
			}
			app.Patch("ConfigMap/top", "metadata: {finalizers: null}")
			app.Refresh()
			wantLive(t, app, true, "ConfigMap/base")
			wantLive(t, app, false, "ConfigMap/top")

			app.Call(http.MethodDelete, query, nil, nil)
			waitDeleted(app)
			wantLive(t, app, kept, "ConfigMap/base")
		})
	}
}

func TestADeniedDeleteIsNamedAndTriedAgain(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.Cascade)
	lift := denyConfigMap(t, app, "DELETE", "a")
	app.DeleteApp()
	app.WaitMessage("ConfigMap a", "ValidatingAdmissionPolicy "+app.Name)
	app.WaitCondition(api.DeletionError, "not today")
	lift()
	app.WaitAppGone()
}

func TestDeletionEndsARunningSync(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Deployment("web", "web:missing"), harness.Job("migrate", "db:hang", harness.Hook(api.Sync))), harness.Cascade, harness.SelfHeal)
	app.WaitRunning("migrate")
	app.DeleteApp()
	waitDeleted(app)
	if history := app.History(); len(history) != 2 || !history[0].Terminated || app.Exists("Job/migrate") || app.Exists("Deployment/web") {
		t.Errorf("%d operations, the first %+v", len(history), history[0])
	}
}
