package e2e

import (
	"regexp"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestAHookWithNoNameIsNamedAsInArgoCD(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), `apiVersion: batch/v1
kind: Job
metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "db:1"}]}}}`), harness.AutoSync)
	if runs := app.Runs(); len(runs) != 1 || !regexp.MustCompile(`^`+app.Repo.Head()[:7]+`-presync-\d+$`).MatchString(runs[0]) {
		t.Errorf("the Jobs are %v", runs)
	}
}

func TestAnUnreadableManifestPrunesNothing(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.ConfigMap("b", "1")}, harness.AutoSync)
	uid := app.UID("ConfigMap/a")
	for cause, text := range map[string]string{"git-crypt": "\x00GITCRYPT\x00\x8f", "cut short": "apiVersion: v1\n"} {
		app.Commit(harness.Files{"a.yaml": text})
		if app.WaitCondition(api.ComparisonError, "a.yaml", cause); app.UID("ConfigMap/a") != uid {
			t.Errorf("%s: the ConfigMap was replaced", cause)
		}
	}
}

func TestAChangeOutsideTheGeneratePathsDoesNotArriveAtARestart(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(harness.Files{
		"app/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": harness.ConfigMap("a", "1"),
	}, harness.SelfHeal, harness.Path("app"), harness.Annotate(api.AnnotationGeneratePaths, "."))
	app.Commit(harness.Files{"base/a.yaml": harness.ConfigMap("a", "2")})
	app.WaitSynced()
	for _, when := range []string{"after a restart", "after selfHeal and a restart"} {
		h.Restart()
		if status := app.Refresh().Status.Sync.Status; status != api.Synced || app.Value("a") != "1" {
			t.Fatalf("%s the app is %s, with the value %s", when, status, app.Value("a"))
		}
		app.Delete("ConfigMap/a")
		app.WaitExists("ConfigMap/a")
		app.WaitSynced()
	}
	app.Commit(harness.Files{"app/README.md": "within the paths"})
	h.Eventually("the change to arrive", func() bool { return app.Value("a") == "2" })
}
