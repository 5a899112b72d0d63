package e2e

import (
	"strings"
	"testing"

	"headway/e2e/harness"
	"headway/sandbox/gitserver"
	"headway/syncer/api"
)

func TestACommitThatMovesAnObjectToAnotherAppDeletesNothing(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	// The chart renders slowly, so the app that loses the object is the first to see the commit.
	slow := "{{- range until 10000 }}{{- $_ := sha256sum (toString .) }}{{- end }}\n"
	from := h.SyncedApp(harness.Files{
		"from/data.yaml":      harness.ConfigMap("data", "precious"),
		"from/a.yaml":         harness.ConfigMap("a", "1"),
		"to/Chart.yaml":       "{apiVersion: v2, name: to, version: 1.0.0}",
		"to/templates/b.yaml": harness.ConfigMap("b", "1"),
	}, harness.AutoSync, harness.Path("from"))
	to := h.Create(h.Application(from.Name+"-to", from.Repo.URL, harness.AutoSync, harness.Path("to"), func(app *api.Application) {
		app.Spec.Destination.Namespace = from.Namespace
	}))
	to.WaitSynced()
	uid := from.UID("ConfigMap/data")

	from.Push(gitserver.Change{Remove: []string{"from/data.yaml"}, Write: harness.Files{"to/templates/data.yaml": slow + harness.ConfigMap("data", "precious")}})
	h.Eventually("the other app to take the object over", func() bool {
		data := from.Find("ConfigMap/data")
		return data != nil && strings.HasPrefix(data.GetAnnotations()[api.AnnotationTrackingID], to.Name+":")
	})
	from.WaitSynced()
	if deletes := from.Writes(0).Deletes(); len(deletes) > 0 || from.UID("ConfigMap/data") != uid {
		t.Errorf("the object was deleted on its way:\n%s", deletes)
	}
}
