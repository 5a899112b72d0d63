package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
)

func TestACommitDuringASyncGetsAnOperationOfItsOwn(t *testing.T) {
	t.Parallel()
	for name, paths := range map[string]string{"plain": "", "generate paths": "."} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := func(value, image string) harness.Files {
				return oneFile(harness.Job("migrate", image, harness.Hook(api.PreSync)), harness.ConfigMap("a", value), harness.ConfigMap("only-"+value, value))
			}
			app := harness.Shared(t).NewApp(files("a", "db:hang"), harness.AutoSync, harness.Annotate(api.AnnotationGeneratePaths, paths))
			first := app.Repo.Head()
			app.WaitRunning("migrate")
			second := app.Commit(files("b", "db:1"))
			app.WaitStatus(api.OutOfSync)
			app.Finish("migrate", kubelet.Succeed)

			history := app.WaitSynced().Status.History
			if len(history) != 2 || history[0].Revision != first || history[1].Revision != second {
				t.Errorf("history %+v; want %s and then %s", history, first, second)
			}
			wantNames(t, "created", app.Writes(0).Creations().Where(func(w sandbox.Write) bool { return w.Name != "a" }).Names(), "migrate", "only-a", "migrate", "only-b")
		})
	}
}

func TestAMendingCommitTakesOver(t *testing.T) {
	t.Parallel()
	rollout := func(tag string) harness.Files {
		return oneFile(harness.Deployment("web", "web:"+tag), harness.ConfigMap("late", tag, harness.Wave(1)))
	}
	hook := func(tag string) harness.Files {
		return oneFile(harness.Job("migrate", "db:"+tag, harness.Hook(api.PreSync)), harness.ConfigMap("late", tag))
	}
	tests := map[string]struct {
		files      func(tag string) harness.Files
		tag, stuck string
	}{
		"a stalled rollout":        {rollout, "1.4-missing", "image web:1.4-missing"},
		"a hook that cannot start": {hook, "missing", "image db:missing"},
		"between retries":          {hook, "fail", "Waiting for retry 1 of 5"},
	}
	// These wait for the stall side by side, so that they take one test's turn and not three.
	h, apps := harness.Shared(t), map[string]*harness.App{}
	for name, test := range tests {
		apps[name] = h.NewApp(test.files(test.tag), harness.AutoSync, withRetry(5, "3m"))
	}
	for name, test := range tests {
		apps[name].WaitMessage(test.stuck)
		apps[name].Commit(test.files("2"))
	}
	for name, app := range apps {
		app.WaitSynced()
		if history := app.History(); len(history) != 2 || !history[0].Terminated || !strings.Contains(history[0].Message, "superseded") {
			t.Errorf("%s: %d operations, the first %+v", name, len(history), history[0])
		}
	}
}

func TestOnlyACommitToItsOwnManifestsSupersedesASync(t *testing.T) {
	t.Parallel()
	files := func(image string) harness.Files {
		return oneFile(harness.ConfigMap("a", "1"), harness.Job("check", image, harness.Hook(api.PostSync)))
	}
	app := harness.Shared(t).NewApp(files("check:fail"), harness.AutoSync, withRetry(5, "3m"))
	waiting := app.WaitMessage("Waiting for retry 1 of 5")

	app.Commit(harness.Files{"README.md": "Nothing to deploy."})
	app.WaitStatus(api.Synced)
	if state := harness.OperationOf(app.Refresh()); state.Phase != api.Running || state.ID() != waiting.ID() {
		t.Fatalf("after an unrelated commit the operation is %s: %s", state.Phase, state.Message)
	}
	// The app is Synced all along, as a hook is no part of its sync status.
	wantEnd(t, app.CommitAndWait(files("check:1")), api.Succeeded)
	wantNames(t, "hooks", app.Runs(), "check", "check")
}

func TestAFailedRevisionIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:fail", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1")), harness.SelfHeal, withRetry(1, "0"))
	wantEnd(t, app.WaitSyncOf(app.Repo.Head()), api.Failed, "2 attempts")
	app.WaitCondition(api.SyncError, "Job migrate")
	// A dry run says nothing of whether the revision would work.
	app.MustSync(harness.DryRun)
	app.Refresh()
	app.WaitCondition(api.SyncError, "Job migrate")
	wantNames(t, "hooks", app.Runs(), "migrate", "migrate")
}

func TestRollbackHoldsAutoSyncUntilACommitOrAPerson(t *testing.T) {
	t.Parallel()
	files := func(value string) harness.Files {
		return oneFile(harness.ConfigMap("a", value), harness.Job("migrate", "db:1", harness.Hook(api.PreSync)))
	}
	app := harness.Shared(t).SyncedApp(files("1"), harness.SelfHeal)
	first := app.Repo.Head()
	app.CommitAndWait(files("2"))
	rollBack := func() {
		t.Helper()
		runs := len(app.Runs())
		wantEnd(t, app.Request("/rollback", `{"id": 0}`), api.Succeeded)
		app.WaitCondition(api.SyncHeldWarning, "rollback")
		status := app.Refresh().Status
		if last := status.History[len(status.History)-1]; app.Value("a") != "1" || last.Revision != first || status.Sync.Status != api.OutOfSync || len(app.Runs()) != runs {
			t.Fatalf("value %s, %s, hooks %q, last entry %+v", app.Value("a"), status.Sync.Status, app.Runs(), last)
		}
	}
	rollBack()
	app.Call(http.MethodPost, "/resume", nil, nil)
	app.WaitSynced()
	rollBack()
	app.Commit(files("3"))
	app.WaitSynced()
	if got := app.Value("a"); got != "3" {
		t.Errorf("value %s after a new commit", got)
	}
}

func TestAutoSyncOutlastsAClusterFaultThatUsedUpItsRetries(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	proxy, _, remote := remoteCluster(t, h)
	fault := proxy.Fail(func(r faultproxy.Request) bool { return (r.Verb == "create" || r.Verb == "patch") && !r.DryRun }, http.StatusInternalServerError)
	app := h.NewApp(oneFile(harness.ConfigMap("a", "1")), remote, harness.AutoSync, withRetry(1, "0"))
	wantEnd(t, app.WaitSyncOf(app.Repo.Head()), api.Error, "ConfigMap", "2 attempts")
	fault.End()
	app.WaitSynced()
}

func TestARetryTakesANewCommitOnlyWithRefresh(t *testing.T) {
	t.Parallel()
	for phase, refresh := range map[api.OperationPhase]bool{api.Succeeded: true, api.Failed: false} {
		t.Run(string(phase), func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))))
			wait := app.StartSync(func(op *api.Operation) {
				op.Retry = api.Retry{Limit: 1, Refresh: refresh, Backoff: &api.Backoff{Duration: "0"}}
			})
			app.WaitRunning("migrate")
			fixed := app.Commit(oneFile(harness.Job("migrate", "db:1", harness.Hook(api.PreSync))))
			app.Finish("migrate", kubelet.Fail)
			if !refresh {
				app.WaitOperation("be on its retry", func(state *api.OperationState) bool { return state.RetryCount == 1 && state.FinishedAt == nil })
				app.Finish("migrate", kubelet.Fail)
			}
			if op := wait(); op.Phase != phase || (op.SyncResult.Revision == fixed) != refresh {
				t.Errorf("at %s: %s", op.SyncResult.Revision, op.Timeline())
			}
		})
	}
}

func TestASyncThatWaitsForItsTurnSaysSo(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	target, repo, admin := h.Kube.CreateNamespace(h.Namespace+"-line"), h.Git.Repo(t, h.Namespace+"-line"), h.Admin()
	const apps, waves = 40, 60
	files := harness.Files{}
	for i := range apps {
		var maps []string
		for wave := range waves {
			maps = append(maps, harness.ConfigMap(fmt.Sprint("a", i, "-", wave), "1", harness.Wave(wave)))
		}
		files[fmt.Sprint(i, "/a.yaml")] = harness.Documents(maps...)
	}
	repo.Commit(files)
	// A sync window gathers the apps, so that all are due in one moment. Those that get in are slow but
	// keep moving, so they keep their places: ones that hung would give them up.
	h.Kube.Patch("AppProject/default", `spec: {syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, applications: ["line-*"]}]}`)
	awaitShown(h, admin, "/api/v1/projects/default", "line-*")
	for i := range apps {
		h.Create(h.Application(fmt.Sprint("line-", i), repo.URL, harness.AutoSync, harness.Path(fmt.Sprint(i)), func(app *api.Application) {
			app.Spec.Destination.Namespace = target.Namespace
		}))
	}
	awaitAll(h, "line-", "be held", blaming("window"))
	h.Proxy.Delay(faultproxy.Verb("create", "patch").And(faultproxy.Resource("configmaps")), 150*time.Millisecond)
	h.Kube.Patch("AppProject/default", "spec: {syncWindows: null}")
	awaitShown(h, admin, "/api/v1/states", `"autoSyncHold":"Waiting for its turn`)
}
