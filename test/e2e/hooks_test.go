package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
)

func generated(job string) string { return strings.Replace(job, "  name: ", "  generateName: ", 1) }

func TestPhasesAndWavesRunInOrder(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(
		harness.Job("post", "tool:1", harness.Hook(api.PostSync), hookPolicy("HookSucceeded"), harness.Annotation{Key: kubelet.LogAnnotation, Value: "all is well"}),
		harness.ConfigMap("late", "1", harness.Wave(1)),
		harness.Deployment("web", "web:unready"),
		generated(harness.Job("pre-", "tool:1", harness.Hook(api.PreSync))),
		harness.Job("alert", "tool:1", harness.Hook(api.SyncFail)),
		harness.ConfigMap("skipped", "1", harness.Hook("Skip")),
	))
	wait := app.StartSync()
	app.WaitMessage("Deployment web", "Pod web-")
	wantLive(t, app, false, "ConfigMap/late")
	for _, pod := range app.List("Pod") {
		app.Patch("Pod/"+pod.GetName(), "metadata: {annotations: {"+kubelet.BehaviorAnnotation+": ok}}")
	}
	op := wait()
	wantEnd(t, op, api.Succeeded, "2 created, 2 hooks run")

	pre := op.SyncResult.Resources[0].Name
	if !strings.HasPrefix(pre, "pre-"+app.Repo.Head()[:7]+"-presync-") || len(app.Get("Job/"+pre).GetFinalizers()) > 0 {
		t.Errorf("the hook %s has the wrong name, or still has its finalizer", pre)
	}
	wantNames(t, "created", app.Writes(0).Creations().Names(), pre, "web", "late", "post")
	wantLive(t, app, false, "Job/post")
	if evidence := stepNamed(t, app.Ended(op).Steps(), "post").Evidence; len(evidence) == 0 || !strings.Contains(evidence[0].Text, "all is well") {
		t.Errorf("the deleted hook's log was not kept: %+v", evidence)
	}
	app.WaitSynced()
	app.MustSync(harness.Prune)
	wantLive(t, app, true, "Job/"+pre)
}

func TestFailureIsNotHiddenByAWaitAndRunsSyncFail(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(
		harness.Job("long", "tool:hang", harness.Hook(api.Sync), hookPolicy("HookFailed")),
		harness.Job("broken", "tool:fail", harness.Hook(api.Sync), hookPolicy("HookFailed")),
		harness.ConfigMap("late", "1", harness.Wave(1)),
		harness.Job("post", "tool:1", harness.Hook(api.PostSync)),
		harness.Job("alert", "tool:1", harness.Hook(api.SyncFail), harness.Wave(-3)),
	))
	op := app.Sync()
	wantEnd(t, op, api.Failed, "hook Job broken failed", "Pod broken-")
	wantLive(t, app, true, "Job/long", "Job/alert")
	wantLive(t, app, false, "Job/broken", "Job/post", "ConfigMap/late")
	if finalizers := app.Get("Job/long").GetFinalizers(); len(finalizers) > 0 {
		t.Errorf("the hook that runs on has the finalizers %v", finalizers)
	}
	if steps := app.Ended(op).Steps(); stepNamed(t, steps, "broken").Cause == nil || stepNamed(t, steps, "late").State != model.StepSkipped {
		t.Errorf("steps: %+v", steps)
	}
}

func TestAHelmHookAccountOutlivesTheJobThatUsesIt(t *testing.T) {
	t.Parallel()
	const hook = "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-delete-policy: hook-succeeded"
	job := strings.Replace(harness.Job("migrate", "db:hang"), "annotations: {}", "annotations: {"+hook+"}", 1) + "      serviceAccountName: migrator\n"
	app := harness.Shared(t).NewApp(harness.Files{
		"Chart.yaml":             "{apiVersion: v2, name: shop, version: 1.0.0}",
		"templates/job.yaml":     job,
		"templates/account.yaml": "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: migrator, annotations: {" + hook + ", helm.sh/hook-weight: '-5'}}",
	})
	wait := app.StartSync()
	app.WaitRunning("migrate")
	wantLive(t, app, true, "ServiceAccount/migrator")
	app.Finish("migrate", kubelet.Succeed)
	wantEnd(t, wait(), api.Succeeded)
	wantLive(t, app, false, "ServiceAccount/migrator", "Job/migrate")
	wantNames(t, "hooks", app.Runs(), "migrate")
}

func TestAnOldHookThatStillRunsIsWaitedForUntilAPersonKillsIt(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync), harness.Annotation{Key: api.AnnotationTimeout, Value: "1s"})))
	wantEnd(t, app.Sync(), api.Failed, "Gave up after 1s", "Job migrate")
	app.WaitRunning("migrate")

	app.Commit(oneFile(harness.Job("migrate", "db:2", harness.Hook(api.PreSync))))
	wait := app.StartSync()
	app.WaitCause("OldHook", "migrate")
	app.WaitRecord("offer to kill it", func(op *model.Operation) bool {
		return op.Wait != nil && offers(op.Wait.Cause, model.RemedyDeleteResource)
	})
	app.Call(http.MethodDelete, "/resource?group=batch&kind=Job&resourceName=migrate&namespace="+app.Namespace, nil, nil)
	wantEnd(t, wait(), api.Succeeded)
	wantNames(t, "hooks", app.Runs(), "migrate", "migrate")
}

func TestEachRetryIsAnAttemptOfItsOwn(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1")), harness.AutoSync, withRetry(2, "1"))
	app.Finish("migrate", kubelet.Fail)
	app.WaitOperation("be on its retry", func(state *api.OperationState) bool { return state.RetryCount == 1 && state.FinishedAt == nil })
	app.Finish("migrate", kubelet.Succeed)
	op := app.WaitSyncOf(app.Repo.Head())
	wantEnd(t, op, api.Succeeded, "2 attempts")
	attempts := app.Ended(op).Attempts
	if len(attempts) != 2 || attempts[0].Steps[0].State != model.StepFailed || attempts[1].Steps[0].State != model.StepSucceeded {
		t.Errorf("attempts: %+v", attempts)
	}
}

func TestSelectiveSyncRunsNoHookAndWritesNoHistory(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:1", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1"), harness.ConfigMap("b", "1")))
	app.MustSync(func(op *api.Operation) { op.Sync.Resources = []api.SyncResource{{Kind: "ConfigMap", Name: "b"}} })
	wantNames(t, "created", app.Writes(0).Creations().Names(), "b")
	if history := app.Application().Status.History; len(history) > 0 {
		t.Errorf("history: %+v", history)
	}
}

func TestAClaimHoldsItsWaveUnlessItWaitsForItsFirstPod(t *testing.T) {
	t.Parallel()
	files := func(provisioner, mode string) harness.Files {
		return oneFile(
			"apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: __APP__}\nprovisioner: "+provisioner+"\nvolumeBindingMode: "+mode,
			claimManifest("storageClassName: __APP__,"),
			harness.Deployment("web", "web:1", harness.Wave(1))+mountsClaim,
		)
	}
	h := harness.Shared(t)
	lazy, eager := h.NewApp(files(kubelet.Provisioner, "WaitForFirstConsumer")), h.NewApp(files("example.com/nobody", "Immediate"))
	eager.StartSync()

	op := lazy.MustSync()
	if !slices.ContainsFunc(op.SyncResult.Resources, func(r api.ResourceResult) bool { return strings.Contains(r.Message, "first pod") }) {
		t.Errorf("the claim does not say what it waits for: %s", op.Timeline())
	}
	lazy.WaitSynced()

	eager.WaitCause("UnboundClaim", "PersistentVolumeClaim data", "example.com/nobody")
	wantLive(t, eager, false, "Deployment/web")
}

const mountsClaim = "      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n"

func claimManifest(spec string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {" + spec + " accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
}

func TestAHookWhoseReplyIsLostIsNotRunAgain(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	proxy, _, remote := remoteCluster(t, h)
	lost := proxy.LoseReply(func(r faultproxy.Request) bool { return r.Verb == "create" && r.Resource == "jobs" && !r.DryRun }, 1)
	app := h.NewApp(oneFile(harness.Job("migrate", "db:1", harness.Hook(api.PreSync))), remote)
	app.MustSync()
	if jobs := app.List("Job"); lost.Hits() != 1 || len(jobs) != 1 || len(jobs[0].GetFinalizers()) > 0 {
		t.Errorf("%d replies were lost, and there are %d Jobs", lost.Hits(), len(jobs))
	}
}
