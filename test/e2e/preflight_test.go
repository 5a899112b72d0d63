package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
)

func database(size string, phase api.Phase) harness.Files {
	return harness.Files{
		"kustomization.yaml": "resources: [db.yaml, job.yaml]\n",
		"job.yaml":           harness.Job("migrate", "db:1", harness.Hook(phase), hookPolicy("BeforeHookCreation")),
		"db.yaml": fmt.Sprintf(`apiVersion: v1
kind: PersistentVolume
metadata: {name: __APP__}
spec: {storageClassName: __APP__, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1", volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: __APP__, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}
`, size),
	}
}

func TestRejectedChangeFailsAtOnceAndStartsNoHook(t *testing.T) {
	t.Parallel()
	for _, phase := range []api.Phase{api.Sync, api.PreSync} {
		t.Run(string(phase), func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(database("1Gi", phase), harness.AutoSync)
			hook, mark := app.UID("Job/migrate"), app.Mark()

			op := app.CommitAndWait(database("2Gi", phase))
			wantEnd(t, op, api.Failed, "StatefulSet "+app.Namespace+"/db", "spec.volumeClaimTemplates", "Nothing was changed", "Revert", "recreate")
			if writes := app.Writes(mark).Real(); op.RetryCount != 0 || app.UID("Job/migrate") != hook || len(writes) > 0 {
				t.Errorf("want no retry and no write, got %s\n%s", op.Timeline(), writes)
			}
			app.WaitStatus(api.OutOfSync)

			wantEnd(t, app.CommitAndWait(database("1Gi", phase)), api.Succeeded)
			app.WaitSynced()
		})
	}
}

func TestRecreatingAStatefulSetKeepsItsPods(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(database("1Gi", api.PreSync), harness.AutoSync)
	set, pod := app.UID("StatefulSet/db"), app.UID("Pod/db-0")
	cause := app.Ended(app.CommitAndWait(database("2Gi", api.PreSync))).Cause
	if !offers(cause, model.RemedyRecreate) || !offers(cause, model.RemedySyncAnyway) {
		t.Fatalf("the cause offers no way out: %+v", cause)
	}

	request := map[string]any{"recreate": []model.Ref{cause.Chain[0].Ref}}
	var preview model.Preview
	app.Call(http.MethodPost, "/preview/sync", request, &preview)
	if step := preview.Steps[len(preview.Steps)-1]; step.Action != model.ActionRecreate || step.Cause != nil || len(preview.Warnings) > 0 {
		t.Fatalf("preview: %+v", preview)
	}
	request["digest"] = preview.Digest
	wantEnd(t, app.Request("/sync", request), api.Succeeded, "1 recreated")
	app.WaitSynced()
	if app.UID("StatefulSet/db") == set || app.UID("Pod/db-0") != pod {
		t.Error("want a new StatefulSet with the old pod")
	}
}

func TestSyncAnywayLetsAHookClearTheWay(t *testing.T) {
	t.Parallel()
	frozen := func(value string) string { return harness.ConfigMap("frozen", value) + "immutable: true\n" }
	app := harness.Shared(t).SyncedApp(oneFile(frozen("1")))
	app.Commit(oneFile(frozen("2"), harness.Job("clear", "tool:hang", harness.Hook(api.PreSync))))
	wantEnd(t, app.Sync(), api.Failed, "ConfigMap", "headway/preflight")

	app.Call(http.MethodPost, "/sync", `{"anyway": true}`, nil)
	app.WaitRunning("clear")
	app.Delete("ConfigMap/frozen")
	app.Finish("clear", kubelet.Succeed)
	app.WaitSynced()
}

func TestAutoSyncGoesOnOnceARejectionIsLifted(t *testing.T) {
	t.Parallel()
	files := func(value string) harness.Files {
		return oneFile(harness.ConfigMap("free", value), harness.ConfigMap("guarded", value))
	}
	app := harness.Shared(t).SyncedApp(files("1"), harness.AutoSync)
	lift := denyConfigMap(t, app, "UPDATE", "guarded")
	wantEnd(t, app.CommitAndWait(files("2")), api.Failed, "guarded", "not today")
	if app.Value("free") != "1" {
		t.Error("half of a rejected sync was applied")
	}
	lift()
	app.WaitSynced()
	if history := app.History(); len(history) != 3 {
		t.Errorf("%d operations; want the first, the rejected and the last", len(history))
	}
}

func TestPreflightAllowsWhatThePlanItselfBrings(t *testing.T) {
	t.Parallel()
	pod := `apiVersion: v1
kind: Pod
metadata: {name: bare}
spec: {serviceAccountName: runner, priorityClassName: __APP__, containers: [{name: main, image: "tool:1"}]}
`
	app := harness.Shared(t).NewApp(oneFile(
		pod, widget(""), widgetCRD, harness.Job("first", "tool:1", harness.Hook(api.PreSync)),
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: runner}\n",
		"apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: __APP__}\nvalue: 1\n",
	), harness.SyncOptions("CreateNamespace=true"))
	wantEnd(t, app.Sync(harness.DryRun), api.Succeeded)
	if app.Exists("Namespace/" + app.Name) {
		t.Error("the dry run created the namespace")
	}
	app.MustSync()
	app.WaitSynced()
}

func TestANewNamespaceHidesNoInvalidManifestFromPreflight(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(
		harness.Job("migrate", "db:1", harness.Hook(api.PreSync)), harness.Deployment("web", "web:1")+"  replicas: -1\n",
	), harness.SyncOptions("CreateNamespace=true"))
	wantEnd(t, app.Sync(), api.Failed, "spec.replicas")
	wantNames(t, "hooks", app.Runs())
}

func TestForceNeverRemovesAnObjectWhoseReplacementWouldBeRefused(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"Force=true", "Force=true,Replace=true"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			service := harness.Service("web", harness.ObjectOptions(options))
			app := harness.Shared(t).SyncedApp(oneFile(service))
			app.Commit(oneFile(strings.Replace(service, "\n  - {name: http, port: 80}", " []", 1)))
			wantEnd(t, app.Sync(), api.Failed, "spec.ports")
			wantEnd(t, app.Request("/sync", `{"anyway": true}`), api.Failed, "spec.ports")
			wantNames(t, "deletes", app.Writes(0).Deletes().Names())
		})
	}
}

func TestReplacedJobsRunOnceInOrderAndNeverInADryRun(t *testing.T) {
	t.Parallel()
	jobs := func(image string) string {
		manifests := []string{harness.ConfigMap("settings", "1", harness.Wave(-1))}
		for wave, name := range []string{"c", "b", "a"} {
			manifests = append(manifests, harness.Job(name, image, harness.Wave(wave), harness.ObjectOptions("Force=true,Replace=true")))
		}
		return harness.Documents(manifests...)
	}
	tests := map[string]struct {
		files  harness.Files
		change func(*harness.App)
	}{
		"directory": {oneFile(jobs("tool:1")), func(app *harness.App) { app.Commit(oneFile(jobs("tool:2"))) }},
		"helm": {
			harness.Files{"Chart.yaml": "{apiVersion: v2, name: jobs, version: 1.0.0}", "values.yaml": "tag: one", "templates/jobs.yaml": jobs("tool:{{ .Values.tag }}")},
			func(app *harness.App) {
				app.Update(func(obj *api.Application) {
					obj.Spec.Source.Helm = &api.Helm{Parameters: []api.HelmParameter{{Name: "tag", Value: "two"}}}
				})
			},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(test.files)
			mark := app.Mark()
			test.change(app)
			app.WaitStatus(api.OutOfSync)
			app.MustSync(harness.DryRun)
			app.Call(http.MethodPost, "/preview/sync", "{}", nil)
			if writes := app.Writes(mark); len(writes.Real())+len(writes.Deletes()) > 0 || len(writes.DryRuns()) == 0 {
				t.Errorf("a dry run sent:\n%s", writes)
			}
			app.MustSync()
			if history := app.WaitSynced().Status.History; len(history) != 2 {
				t.Errorf("%d history entries, want none for the dry run", len(history))
			}
			wantNames(t, "Jobs", app.Runs(), "c", "b", "a", "c", "b", "a")
		})
	}
}

// A busy API server takes many seconds to serve the kinds of large CRDs, and does so one after another.
func TestAnObjectWaitsForItsKindHoweverLongItsCRDTakes(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	for name, annotations := range map[string]string{"the same wave": "", "a later wave": `argocd.argoproj.io/sync-wave: "1"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := h.For(t).NewApp(oneFile(widgetCRD, widget(annotations)))
			unserved := h.Proxy.Fail(faultproxy.Path("/apis/"+app.Name+".example.com/"), http.StatusNotFound)
			wait := app.StartSync()
			app.WaitCause("KindNotServed", "widgets."+app.Name+".example.com")
			time.Sleep(pastPropagationTimeout)
			unserved.End()
			wantEnd(t, wait(), api.Succeeded, "2 created")
		})
	}
}

// pastPropagationTimeout is a little more than the time that other earlier steps get to take effect.
const pastPropagationTimeout = 11 * time.Second

func TestAVersionThatTheAppsOwnCRDLacksIsNamed(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(widgetCRD, strings.Replace(widget(""), "/v1", "/v2", 1)))
	wantEnd(t, app.Sync(), api.Failed, "widgets."+app.Name+".example.com", "version v2")
}
