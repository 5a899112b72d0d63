package e2e

import (
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
)

const rollingSet = directorySet + `
strategy:
  type: RollingSync
  deletionOrder: Reverse
  rollingSync:
    steps:
      - matchExpressions: [{key: directory, operator: In, values: [canary]}]
      - matchExpressions: [{key: directory, operator: In, values: [east, west]}]
        maxUpdate: 1
`

// release gives each directory a Deployment with this tag, and a ConfigMap that names it.
func release(tags map[string]string) harness.Files {
	files := harness.Files{}
	for name, tag := range tags {
		files["apps/"+name+"/all.yaml"] = harness.Documents(harness.ConfigMap(name, tag), harness.Deployment(name, "shop:"+tag))
	}
	return files
}

func TestRollingSyncGoesStepByStep(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	set := h.NewSet(release(map[string]string{"canary": "1", "east": "1", "west": "1", "spare": "1"}), rollingSet)
	canary, west := set.App("canary"), set.App("west")
	west.WaitFor("be synced", harness.Settled)
	set.WaitCondition(api.RolloutProgressing, false)
	if set.Exists("ConfigMap/spare") || west.Application().Spec.AutoSync() != nil {
		t.Error("an app in no step was synced, or auto-sync was left on")
	}
	values := func() string {
		return strings.Join([]string{west.Value("canary"), west.Value("east"), west.Value("west")}, " ")
	}

	set.Commit(release(map[string]string{"canary": "2-missing", "east": "2", "west": "2"}))
	set.WaitCondition(api.RolloutProgressing, true, "Step 1 of 2", canary.Name, "Deployment canary", "shop:2-missing")
	if got := values(); got != "2-missing 1 1" {
		t.Fatalf("with a broken canary the versions are %q", got)
	}

	h.Eventually("a waiting app's page to say why", func() bool {
		return strings.Contains(h.Admin().Get("/apps/"+west.Name), "It syncs once the apps of step 1 are Healthy")
	})

	set.Commit(release(map[string]string{"canary": "3", "east": "3-missing", "west": "3"}))
	set.WaitCondition(api.RolloutProgressing, true, "Step 2 of 2", "shop:3-missing")
	if got := values(); got != "3 3-missing 1" {
		t.Fatalf("with maxUpdate 1 the versions are %q", got)
	}

	set.Commit(release(map[string]string{"east": "3"}))
	h.Eventually("the rollout to end", func() bool { return values() == "3 3 3" })
	set.WaitCondition(api.RolloutProgressing, false)
	for _, entry := range set.Object().Status.ApplicationStatus {
		if entry.Application == west.Name && (entry.Step != "2" || entry.Status != api.RolloutHealthy || len(entry.TargetRevisions) != 1) {
			t.Errorf("status of west: %+v", entry)
		}
	}

	set.Patch("ConfigMap/west", `{"metadata":{"finalizers":["example.com/drain"]}}`)
	h.Kube.Delete(set.Ref())
	set.WaitCondition(api.WaitingForDeletion, true, west.Name, "example.com/drain")
	if canary.Application().DeletionTimestamp != nil {
		t.Error("step 1 is deleted before step 2 has gone")
	}
	set.Patch("ConfigMap/west", `{"metadata":{"finalizers":null}}`)
	h.Kube.WaitGone(set.Ref())
	set.WaitApps()
}

func TestRolloutAsksEarlierStepsForTheirLatestRevision(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	// The canary has a repository of its own, whose push sends no webhook.
	own := h.Git.Repo(t, "canary-of-"+strings.ToLower(t.Name()))
	own.Commit(release(map[string]string{"canary": "1"}))
	set := h.NewSet(release(map[string]string{"east": "1"}), strings.NewReplacer(
		`generators: [`, `generators: [{list: {elements: [{path: apps/canary, path.basename: canary}], template: {spec: {source: {repoURL: "`+own.URL+`"}}}}}, `,
	).Replace(rollingSet))
	east := set.App("east")
	east.WaitFor("be synced", harness.Settled)
	own.Apply(gitserver.Change{Write: release(map[string]string{"canary": "2-missing"})})
	set.Commit(release(map[string]string{"east": "2"}))
	set.WaitCondition(api.RolloutProgressing, true, "Step 1 of 2", "shop:2-missing")
	if east.Value("east") != "1" {
		t.Error("step 2 began while step 1 only looked up to date")
	}
}
