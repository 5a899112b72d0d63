package e2e

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
)

func TestApplyOutOfSyncOnlyLeavesTheRestAlone(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), harness.ConfigMap("b", "1")), harness.SyncOptions("ApplyOutOfSyncOnly=true", "ServerSideApply=true"))
	mark := app.Mark()
	app.Commit(oneFile(harness.ConfigMap("a", "1"), harness.ConfigMap("b", "2")))
	app.MustSync()
	wantNames(t, "written", app.Writes(mark).Real().Names(), "b")
}

func TestReplaceDropsWhatOthersAdded(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.SyncOptions("Replace=true"))
	uid := app.UID("ConfigMap/a")
	app.Patch("ConfigMap/a", "data: {added: by-hand}")
	app.MustSync()
	if data, _, _ := unstructured.NestedStringMap(app.Get("ConfigMap/a").Object, "data"); len(data) != 1 || app.UID("ConfigMap/a") != uid {
		t.Errorf("data %v; want the manifest's alone, in the same object", data)
	}
}

func TestForceRecreatesOnlyWhatCannotBeUpdated(t *testing.T) {
	t.Parallel()
	files := func(value string, annotations ...harness.Annotation) harness.Files {
		return oneFile(harness.ConfigMap("frozen", value, annotations...)+"immutable: true\n", harness.ConfigMap("soft", value, annotations...))
	}
	app := harness.Shared(t).SyncedApp(files("1"))
	app.Commit(files("2"))
	app.MustSync(func(op *api.Operation) { op.Sync.SyncStrategy = &api.SyncStrategy{Hook: &api.SyncForce{Force: true}} })
	app.Commit(files("3", harness.ObjectOptions("Force=true")))
	wantEnd(t, app.Sync(), api.Succeeded, "1 updated, 1 recreated")
	wantNames(t, "deleted", app.Writes(0).Deletes().Names(), "frozen", "frozen")
	app.WaitSynced()
}

func TestServerSideApplyRejectsAnUnknownFieldUnlessValidateIsFalse(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.ConfigMap("a", "1")+"colour: red\n"), harness.SyncOptions("ServerSideApply=true"))
	wantEnd(t, app.Sync(), api.Failed, "colour")
	app.Update(harness.SyncOptions("Validate=false"))
	app.MustSync()
	app.WaitSynced()
}

func TestSkipDryRunOnMissingResourceLetsAHookInstallTheKind(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(widget(""), harness.Job("install", "tool:hang", harness.Hook(api.PreSync))))
	wantEnd(t, app.Sync(), api.Failed, "Widget", "SkipDryRunOnMissingResource")
	app.Update(harness.SyncOptions("SkipDryRunOnMissingResource=true"))
	wait := app.StartSync()
	app.WaitRunning("install")
	app.Apply(strings.ReplaceAll(widgetCRD, harness.NameToken, app.Name))
	app.Finish("install", kubelet.Succeed)
	wantEnd(t, wait(), api.Succeeded)
	app.WaitSynced()
}

func TestRespectIgnoreDifferencesKeepsTheLiveValue(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "git")), func(app *api.Application) {
		app.Spec.IgnoreDifferences = []api.IgnoreDifference{{Kind: "ConfigMap", JSONPointers: []string{"/data/value"}}}
	})
	for _, step := range []struct{ option, want string }{{"RespectIgnoreDifferences=true", "live"}, {"RespectIgnoreDifferences=false", "git"}} {
		app.Patch("ConfigMap/a", "data: {value: live}")
		app.MustSync(func(op *api.Operation) { op.Sync.SyncOptions = api.SyncOptions{step.option} })
		if got := app.Value("a"); got != step.want {
			t.Errorf("%s: value %s, want %s", step.option, got, step.want)
		}
	}
}

func TestManagedNamespaceMetadataFollowsTheSpec(t *testing.T) {
	t.Parallel()
	labels := func(labels map[string]string) harness.AppOption {
		return func(app *api.Application) {
			app.Spec.SyncPolicy.ManagedNamespaceMetadata = &api.NamespaceMetadata{Labels: labels}
		}
	}
	h := harness.Shared(t)
	app := h.SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.AutoSync, harness.SyncOptions("CreateNamespace=true"), labels(map[string]string{"team": "shop"}))
	if got := app.Get("Namespace/" + app.Name).GetLabels(); got["team"] != "shop" {
		t.Errorf("labels %v", got)
	}
	app.Update(labels(map[string]string{"tier": "gold"}))
	h.Eventually("the labels to change", func() bool {
		got := app.Get("Namespace/" + app.Name).GetLabels()
		return got["team"] == "" && got["tier"] == "gold"
	})
	app.WaitSynced()
}

func TestASharedObjectIsNamedAndNeverPrunedFromUnderItsOtherApp(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	first := h.SyncedApp(oneFile(harness.ConfigMap("shared", "1"), harness.ConfigMap("own", "1")))
	second := h.NewApp(oneFile(harness.ConfigMap("shared", "2")), harness.SyncOptions("FailOnSharedResource=true"), func(app *api.Application) {
		app.Spec.Destination.Namespace = first.Namespace
	})
	second.WaitCondition(api.SharedResourceWarning, first.Name)
	wantEnd(t, second.Sync(), api.Failed, "belongs to app "+first.Name)

	first.Commit(oneFile(harness.ConfigMap("own", "1")))
	wantEnd(t, first.Sync(harness.Prune), api.Succeeded, "1 kept")
	if got := first.Value("shared"); got != "1" {
		t.Errorf("the shared object has the value %q", got)
	}
}
