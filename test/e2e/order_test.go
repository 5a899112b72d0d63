package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
)

func pvcManifest(name, metadata string) string {
	return strings.Replace(claimManifest(""), "{name: data}", "{name: "+name+", "+metadata+"}", 1)
}

func mounting(workload, pvc string) string {
	return strings.Replace(workload, "      containers:", "      volumes: [{name: data, persistentVolumeClaim: {claimName: "+pvc+"}}]\n      containers:", 1)
}

func TestANodePortMovesToAnotherService(t *testing.T) {
	t.Parallel()
	service := func(name string, wave int, nodePort int32) string {
		manifest := harness.Service(name, harness.Wave(wave))
		if nodePort == 0 {
			return manifest + "  type: ClusterIP\n"
		}
		return strings.Replace(manifest, "port: 80", fmt.Sprintf("port: 80, nodePort: %d", nodePort), 1) + "  type: NodePort\n"
	}
	// Ports from 30000 to 30085 are never given out at random.
	const port = 30042
	app := harness.Shared(t).SyncedApp(oneFile(service("a", 1, port)), harness.AutoSync, withRetry(0, "1s"))
	t.Cleanup(func() { app.Delete("Service/c") })
	wantHolder := func(name string) {
		t.Helper()
		var live corev1.Service
		if app.Read("Service/"+name, &live); live.Spec.Ports[0].NodePort != port {
			t.Fatalf("Service %s has the port %d", name, live.Spec.Ports[0].NodePort)
		}
	}
	wantEnd(t, app.CommitAndWait(oneFile(service("a", 1, 0), service("b", 1, port))), api.Succeeded)
	wantHolder("b")
	wantEnd(t, app.CommitAndWait(oneFile(service("a", 1, 0), service("b", 1, 0), service("c", 0, port))), api.Succeeded)
	wantHolder("c")

	// No change of this commit frees the port.
	mark := app.Mark()
	op := app.CommitAndWait(oneFile(service("a", 1, port+1), service("b", 1, 0), service("c", 0, port), service("d", 0, port)))
	wantEnd(t, op, api.Failed, "already allocated", "Nothing was changed")
	if writes := app.Writes(mark).Real(); len(writes) > 0 {
		t.Errorf("a sync that could not succeed wrote:\n%s", writes)
	}
}

func TestAVolumeIsPrunedAfterTheUpdateThatFreesIt(t *testing.T) {
	t.Parallel()
	for _, wave := range []int{0, 1} {
		t.Run(fmt.Sprint("wave ", wave), func(t *testing.T) {
			t.Parallel()
			on := func(name string) harness.Files {
				return oneFile(
					fmt.Sprintf("apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: __APP__-%s}\n"+
						"spec: {storageClassName: __APP__, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}", name),
					strings.Replace(claimManifest("storageClassName: __APP__, volumeName: __APP__-"+name+","), "name: data", "name: "+name, 1),
					mounting(harness.Deployment("web", "shop:1", harness.Wave(wave)), name),
				)
			}
			app := harness.Shared(t).SyncedApp(on("old"), harness.AutoSync)
			mark := app.Mark()
			wantEnd(t, app.CommitAndWait(on("new")), api.Succeeded)
			app.WaitGone("PersistentVolume/" + app.Name + "-old")
			app.WaitSynced()
			wantNames(t, "the writes", app.Writes(mark).Real().Names(), "new", "web", "old")
		})
	}
}

func TestAPruneThatDoesNotEndHoldsUpNoWriteOfItsWave(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.Deployment("old", "shop:1"), harness.ConfigMap("old", "1"), harness.ConfigMap("a", "1")), harness.AutoSync)
	addFinalizer(app, "Deployment/old")
	commit := app.Commit(oneFile(harness.ConfigMap("a", "2")))
	app.WaitFor("apply the update", func(*api.Application) bool { return app.Value("a") == "2" })
	wantLive(t, app, true, "ConfigMap/old")
	app.Patch("Deployment/old", "metadata: {finalizers: null}")
	wantEnd(t, app.WaitSyncOf(commit), api.Succeeded, "2 pruned")
}

func TestACommitTakesOverFromAWaitThatCannotEnd(t *testing.T) {
	t.Parallel()
	hook := harness.Job("migrate", "db:1", harness.Hook(api.PreSync))
	suspended := strings.Replace(hook, "  backoffLimit", "  suspend: true\n  backoffLimit", 1)
	later := harness.ConfigMap("later", "1", harness.Wave(1))
	for name, c := range map[string]struct{ stuck, says, fixed string }{
		"a hook is resumed":       {suspended, "suspended", hook},
		"a suspended hook goes":   {suspended, "suspended", harness.ConfigMap("a", "1")},
		"an image does not exist": {harness.Deployment("web", "shop:1-missing"), "not found", harness.Deployment("web", "shop:2")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).NewApp(oneFile(c.stuck, later), harness.AutoSync)
			stuck := app.WaitMessage(c.says)
			wantEnd(t, app.CommitAndWait(oneFile(c.fixed, later)), api.Succeeded)
			if record := app.Ended(stuck); !record.Superseded {
				t.Errorf("the first sync ended with: %s", record.Message)
			}
		})
	}
}

func TestEveryAttemptRunsItsHooksAgain(t *testing.T) {
	t.Parallel()
	files := func(image string) harness.Files {
		return oneFile(harness.Job("migrate", image, harness.Hook(api.PreSync), hookPolicy("HookSucceeded")), harness.ConfigMap("a", image))
	}
	app := harness.Shared(t).NewApp(files("db:fail"), harness.AutoSync, withRetry(1, "1s"))
	wantEnd(t, app.WaitSyncOf(app.Repo.Head()), api.Failed)
	wantEnd(t, app.CommitAndWait(files("db:2")), api.Succeeded)
	wantNames(t, "the runs", app.Runs(), "migrate", "migrate", "migrate")
}

func TestAnOldFailureDoesNotFailTheSync(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	later := func(value string) string { return harness.ConfigMap("later", value, harness.Wave(1)) }
	t.Run("of a CronJob", func(t *testing.T) {
		t.Parallel()
		nightly := func(image string) string {
			return "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: nightly}\nspec:\n  schedule: 0 0 29 2 *\n  startingDeadlineSeconds: 1\n" +
				"  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: '" + image + "'}]}}}}"
		}
		app := h.For(t).NewApp(oneFile(nightly("report:1")), harness.AutoSync, withRetry(0, "1s"))
		app.WaitExists("CronJob/nightly")
		app.Patch("CronJob/nightly", "status: {lastSuccessfulTime: '2020-02-29T00:00:00Z', lastScheduleTime: '2024-02-29T00:00:00Z'}", "status")
		app.WaitHealth(api.Degraded)
		wantEnd(t, app.CommitAndWait(oneFile(nightly("report:2"), later("1"))), api.Succeeded)
	})
	t.Run("of an object that it does not change", func(t *testing.T) {
		t.Parallel()
		job := harness.Job("import", "db:hang")
		app := h.For(t).NewApp(oneFile(job), harness.AutoSync, withRetry(0, "1s"))
		app.Finish("import", kubelet.Fail)
		app.WaitHealth(api.Degraded)
		commit := app.Commit(oneFile(job, later("1")))
		op := app.WaitOperation("wait, or end", func(state *api.OperationState) bool {
			return state.Operation.Sync.Revision == commit && (state.Phase.Ended() || strings.Contains(state.Message, "before this sync"))
		})
		wantEnd(t, op, api.Running, "Job import", "The operation fails")
		wantLive(t, app, false, "ConfigMap/later")
		wantEnd(t, app.CommitAndWait(oneFile(later("2"))), api.Succeeded)
	})
}

func TestNoHookPolicyDeletesAVolumeOrANamespaceInUse(t *testing.T) {
	t.Parallel()
	const hook = "annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: '%s'}"
	app := harness.Shared(t).SyncedApp(oneFile(
		pvcManifest("recreated", fmt.Sprintf(hook, "before-hook-creation")), mounting(harness.Deployment("a", "shop:1"), "recreated"),
		pvcManifest("removed", fmt.Sprintf(hook, "hook-succeeded")), mounting(harness.Deployment("b", "shop:1"), "removed"),
		pvcManifest("scratch", fmt.Sprintf(hook, "before-hook-creation")),
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: __APP__-more, "+fmt.Sprintf(hook, "hook-succeeded")+"}",
		strings.Replace(harness.ConfigMap("inside", "1"), "  name: inside", "  name: inside\n  namespace: __APP__-more", 1),
	))
	scratch := app.UID("PersistentVolumeClaim/scratch")
	var preview model.Preview
	app.Call(http.MethodPost, "/preview/sync", "{}", &preview)
	if note := stepNamed(t, preview.Steps, "recreated").Note; !strings.Contains(note, "Deployment a uses it") {
		t.Fatalf("the preview says %q", note)
	}
	app.MustSync()
	wantNames(t, "what was deleted", app.Writes(0).Deletes().Names(), "scratch")
	wantLive(t, app, true, "Namespace/"+app.Name+"-more")
	if app.UID("PersistentVolumeClaim/scratch") == scratch {
		t.Error("a PVC that nothing uses was not recreated")
	}
}

func TestRecreatingAStatefulSetWithANewSelectorReplacesItsPodsAndKeepsItsPVCs(t *testing.T) {
	t.Parallel()
	for _, whenDeleted := range []string{"Retain", "Delete"} {
		t.Run(whenDeleted, func(t *testing.T) {
			t.Parallel()
			selecting := func(label string) harness.Files {
				return oneFile(fmt.Sprintf(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %[2]s}
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: db, image: "db:1", volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, label, whenDeleted))
			}
			app := harness.Shared(t).SyncedApp(selecting("old"))
			pod, pvc := app.UID("Pod/db-0"), app.UID("PersistentVolumeClaim/data-db-0")
			app.Commit(selecting("new"))

			request := map[string][]model.Ref{"recreate": {{Group: "apps", Kind: "StatefulSet", Namespace: app.Namespace, Name: "db"}}}
			var preview model.Preview
			app.Call(http.MethodPost, "/preview/sync", request, &preview)
			if note := stepNamed(t, preview.Steps, "db").Note; !harness.HoldsAll(note, "pods will be replaced", "PVCs stay") {
				t.Fatalf("the preview says %q", note)
			}
			wantEnd(t, app.Request("/sync", request), api.Succeeded)
			app.WaitSynced()
			if wantLive(t, app, true, "PersistentVolumeClaim/data-db-0"); app.UID("Pod/db-0") == pod || app.UID("PersistentVolumeClaim/data-db-0") != pvc {
				t.Error("want a new pod on the same PVC")
			}
		})
	}
}
