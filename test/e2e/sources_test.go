package e2e

import (
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestEachKindOfSourceIsDeployed(t *testing.T) {
	t.Parallel()
	for kind, files := range map[api.SourceType]harness.Files{
		api.SourceDirectory: {"a.yaml": harness.ConfigMap("web-a", "1"), "README.md": "Not a manifest."},
		api.SourceKustomize: {
			"kustomization.yaml":      "resources: [base]\nnamePrefix: web-\n",
			"base/kustomization.yaml": "resources: [a.yaml]\n",
			"base/a.yaml":             harness.ConfigMap("a", "1"),
		},
		api.SourceHelm: {
			"Chart.yaml":       "{apiVersion: v2, name: web, version: 1.0.0}",
			"values.yaml":      "value: 1",
			"templates/a.yaml": harness.ConfigMap("{{ .Chart.Name }}-a", "{{ .Values.value }}"),
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(files.Under("deploy"), harness.Path("deploy"))
			if got := app.Application().Status.SourceType; got != kind || app.Value("web-a") != "1" {
				t.Errorf("source type %q, value %q", got, app.Value("web-a"))
			}
		})
	}
}

func TestAppFollowsItsBranchTagOrCommit(t *testing.T) {
	t.Parallel()
	version := func(value string) harness.Files { return harness.Files{"a.yaml": harness.ConfigMap("a", value)} }
	app := harness.Shared(t).SyncedApp(version("first"), harness.AutoSync)
	first := app.Repo.Head()
	release := app.Repo.Branch("release")
	tagged := release.Commit(version("tagged"))
	release.Tag("v1")
	branched := release.Commit(version("branched"))
	latest := app.Commit(version("latest"))

	for _, c := range []struct{ target, commit, value string }{
		{"release", branched, "branched"},
		{"v1", tagged, "tagged"},
		{first, first, "first"},
		{"HEAD", latest, "latest"},
	} {
		app.Update(func(a *api.Application) { a.Spec.Source.TargetRevision = c.target })
		app.WaitFor("be synced to "+c.target, func(a *api.Application) bool {
			return harness.Settled(a) && a.Status.Sync.Revision == c.commit
		})
		if got := app.Value("a"); got != c.value {
			t.Errorf("at %s the value is %q, want %q", c.target, got, c.value)
		}
	}
}

func TestRefreshAnnotationFindsACommitWithNoWebhook(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	commit := app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	if got := app.Refresh().Status.Sync; got.Revision != commit || got.Status != api.OutOfSync {
		t.Errorf("once the annotation is gone the app is %s at %s, want OutOfSync at %s", got.Status, got.Revision, commit)
	}
}
