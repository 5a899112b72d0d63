package autosync

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
)

var (
	now     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	source  = api.Source{RepoURL: "https://git.example/shop", Path: "web"}
	synced  = api.ResourceStatus{Kind: "Service", Name: "web", Status: api.Synced}
	drifted = api.ResourceStatus{Kind: "ConfigMap", Name: "web", Status: api.OutOfSync}
	extra   = api.ResourceStatus{Kind: "Secret", Name: "old", Status: api.OutOfSync, RequiresPruning: true}
)

func last(phase api.OperationPhase, revision string, heals int64, ago time.Duration) *api.OperationState {
	return &api.OperationState{
		Phase:      phase,
		FinishedAt: &metav1.Time{Time: now.Add(-ago)},
		Operation:  api.Operation{Sync: &api.SyncOperation{AutoHealAttemptsCount: heals}},
		SyncResult: &api.SyncResult{Revision: revision, Source: &source},
	}
}

func describe(d Decision) string {
	switch {
	case d.CheckFirst:
		return "check"
	case d.Refusal != "":
		return "refuse"
	case d.Sync == nil:
		return "nothing"
	case d.Sync.AutoHealAttemptsCount == 0:
		return "sync " + d.Sync.Revision
	}
	return fmt.Sprintf("heal %d of %d in %s", d.Sync.AutoHealAttemptsCount, len(d.Sync.Resources), max(0, d.NotBefore.Sub(now)))
}

func TestDecide(t *testing.T) {
	heal, prune := api.Automated{SelfHeal: true}, api.Automated{Prune: true}
	done := last(api.Succeeded, "b", 0, time.Second)
	for _, c := range []struct {
		name  string
		auto  api.Automated
		facts Facts
		want  string
	}{
		{"first sync", api.Automated{}, Facts{}, "sync b"},
		{"switched off", api.Automated{Enabled: new(false)}, Facts{}, "nothing"},
		{"unknown is not out of sync", heal, Facts{Status: api.SyncUnknown}, "nothing"},
		{"new commit", api.Automated{}, Facts{Last: last(api.Failed, "a", 0, 0)}, "sync b"},
		{"commit outside the app's paths", api.Automated{}, Facts{Last: last(api.Succeeded, "a", 0, 0), Untouched: true}, "nothing"},
		{"commit that changes nothing", api.Automated{}, Facts{Status: api.Synced, Last: last(api.Failed, "a", 0, 0)}, "nothing"},
		{"commit that fixes only a hook", api.Automated{}, Facts{Status: api.Synced, Last: last(api.Failed, "a", 0, 0), Unfinished: true}, "sync b"},
		{"drift without selfHeal", api.Automated{}, Facts{Last: done}, "nothing"},
		{"new render of one revision", api.Automated{}, Facts{Last: done, Rerendered: true}, "sync b"},
		{"first drift", heal, Facts{Last: done}, "heal 1 of 1 in 0s"},
		{"second drift", heal, Facts{Last: last(api.Succeeded, "b", 1, 0)}, "heal 2 of 1 in 2s"},
		{"fourth drift", heal, Facts{Last: last(api.Succeeded, "b", 3, time.Second)}, "heal 4 of 1 in 17s"},
		{"endless drift", heal, Facts{Last: last(api.Succeeded, "b", 900, 0)}, "heal 901 of 1 in 5m0s"},
		{"drift after a quiet hour", heal, Facts{Last: last(api.Succeeded, "b", 9, time.Hour)}, "heal 1 of 1 in 0s"},
		{"failed revision", heal, Facts{Last: last(api.Failed, "b", 0, 0)}, "refuse"},
		{"rejected revision", heal, Facts{Last: last(api.Failed, "b", 0, 0), Curable: true}, "check"},
		{"only prunes, pruning off", heal, Facts{Resources: []api.ResourceStatus{synced, extra}}, "nothing"},
		{"only prunes, pruning on", prune, Facts{Resources: []api.ResourceStatus{synced, extra}}, "sync b"},
		{"everything would go", prune, Facts{Resources: []api.ResourceStatus{extra}}, "refuse"},
		{"everything may go", api.Automated{Prune: true, AllowEmpty: true}, Facts{Resources: []api.ResourceStatus{extra}}, "sync b"},
	} {
		f := c.facts
		f.Spec = &api.ApplicationSpec{Source: &source, SyncPolicy: &api.SyncPolicy{Automated: &c.auto}}
		f.Revisions, f.Now = []string{"b"}, now
		if f.Status == "" {
			f.Status = api.OutOfSync
		}
		if f.Resources == nil {
			f.Resources = []api.ResourceStatus{synced, drifted, extra}
		}
		if got := describe(Decide(f)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAChangedSourceIsANewSync(t *testing.T) {
	moved := source
	moved.Path = "web-v2"
	if !Outdated(last(api.Succeeded, "b", 0, 0), &api.ApplicationSpec{Source: &moved}, []string{"b"}) {
		t.Error("a new path at the same revision counts as already synced")
	}
}
