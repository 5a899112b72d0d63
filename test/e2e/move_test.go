package e2e

import (
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
)

func TestACommitThatMovesAnObjectToAnotherAppDeletesNothing(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	from := h.SyncedApp(harness.Files{
		"from/data.yaml":        harness.ConfigMap("data", "precious"),
		"from/a.yaml":           harness.ConfigMap("a", "1"),
		"to/kustomization.yaml": "resources: [b.yaml]",
		"to/b.yaml":             harness.ConfigMap("b", "1"),
	}, harness.AutoSync, harness.Path("from"))
	to := h.Create(h.Application(from.Name+"-to", from.Repo.URL, harness.AutoSync, harness.Path("to"), func(app *api.Application) {
		app.Spec.Destination.Namespace = from.Namespace
	}))
	to.WaitSynced()
	uid := from.UID("ConfigMap/data")

	// The commit also brings a base whose host hangs, so the app that loses the object is the first to have read it.
	base, host := h.Git.Repo(t, from.Name+"-base"), faultproxy.Start(t, h.Git.URL, nil)
	base.Commit(harness.Files{"kustomization.yaml": "resources: [c.yaml]", "c.yaml": harness.ConfigMap("c", "1")})
	hang := host.Hang(faultproxy.All)
	from.Push(gitserver.Change{Remove: []string{"from/data.yaml"}, Write: harness.Files{
		"to/data.yaml":          harness.ConfigMap("data", "precious"),
		"to/kustomization.yaml": "resources: [b.yaml, data.yaml, '" + host.Via(base.URL) + "?ref=main']",
	}})
	from.WaitOperation("name the other app, or prune", func(state *api.OperationState) bool {
		return strings.Contains(state.Message, "Waiting for app "+to.Name) || !from.Exists("ConfigMap/data")
	})
	hang.End()
	h.Eventually("the other app to take the object over", func() bool {
		data := from.Find("ConfigMap/data")
		return data != nil && strings.HasPrefix(data.GetAnnotations()[api.AnnotationTrackingID], to.Name+":")
	})
	from.WaitSynced()
	if deletes := from.Writes(0).Deletes(); len(deletes) > 0 || from.UID("ConfigMap/data") != uid {
		t.Errorf("the object was deleted on its way:\n%s", deletes)
	}
}
