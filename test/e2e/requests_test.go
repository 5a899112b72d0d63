package e2e

import (
	"fmt"
	"testing"

	"headway/test/e2e/harness"
)

func TestEachChangeCostsOneDryRunAndOneWrite(t *testing.T) {
	t.Parallel()
	const objects = 30
	files := func(value string) harness.Files {
		all := harness.Files{"web.yaml": harness.Deployment("web", "web:"+value)}
		for i := range objects - 1 {
			all[fmt.Sprint(i, ".yaml")] = harness.ConfigMap(fmt.Sprint("c", i), value, harness.Wave(i/10))
		}
		return all
	}
	app := harness.Shared(t).SyncedApp(files("1"), harness.SelfHeal)
	app.CommitAndWait(files("2"))
	app.WaitSynced()
	app.Refresh()
	// A comparison that meets a write before its reply has arrived adds a dry run.
	if writes := app.Writes(0); len(writes.Real()) != 2*objects || len(writes.DryRuns()) >= 3*objects {
		t.Errorf("two syncs of %d objects took %d writes and %d dry runs:\n%s", objects, len(writes.Real()), len(writes.DryRuns()), writes)
	}
}
