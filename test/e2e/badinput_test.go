package e2e

import (
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestBadInputIsAConditionAndTouchesNothing(t *testing.T) {
	t.Parallel()
	source := func(change func(*api.Source)) func(*harness.App) {
		return func(app *harness.App) { app.Update(func(a *api.Application) { change(a.Spec.Source) }) }
	}
	commit := func(files harness.Files) func(*harness.App) {
		return func(app *harness.App) { app.Commit(files) }
	}
	for name, c := range map[string]struct {
		spoil func(*harness.App)
		want  []string
	}{
		"yaml":      {commit(harness.Files{"b.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n   labels: {}\n"}), []string{"b.yaml", "5"}},
		"kustomize": {commit(harness.Files{"kustomization.yaml": "resources: [absent.yaml]"}), []string{"absent.yaml"}},
		"helm": {
			commit(harness.Files{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/b.yaml": "\n\n{{ .Values.a.b }}"}),
			[]string{"templates/b.yaml:3"},
		},
		"path":     {source(func(s *api.Source) { s.Path = "no/such/directory" }), []string{"no/such/directory"}},
		"revision": {source(func(s *api.Source) { s.TargetRevision = "no-such-branch" }), []string{"no-such-branch"}},
		"url":      {source(func(s *api.Source) { s.RepoURL += "-absent" }), []string{".git-absent"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			good := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
			app := harness.Shared(t).SyncedApp(good, harness.SelfHeal)
			spec, mark := app.Application().Spec, app.Mark()

			c.spoil(app)
			app.WaitCondition(api.ComparisonError, c.want...)
			if got, writes := app.Refresh().Status.Sync.Status, app.Writes(mark).Real(); got != api.SyncUnknown || len(writes) > 0 {
				t.Errorf("the app is %s, want Unknown; writes were:\n%s", got, writes)
			}

			app.Replace(good)
			app.Update(func(a *api.Application) { a.Spec = spec })
			app.WaitFor("recover", func(a *api.Application) bool { return harness.Settled(a) && len(a.Status.Conditions) == 0 })
		})
	}
}
