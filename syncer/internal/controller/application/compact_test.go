package application

import (
	"encoding/json"
	"reflect"
	"testing"

	"headway/syncer/api"
)

func TestCompactChangesNoValueAndSharesOnlyEqualSources(t *testing.T) {
	t.Parallel()
	const stored = `{"spec": {"source": {"repoURL": "r", "helm": {"values": "new"}}}, "status": {
		"resources": [{"kind": "Service", "name": "a", "status": "Synced", "health": {"status": "Healthy"}}, {"kind": "Secret", "name": "a"}],
		"history": [{"id": 0, "source": {"repoURL": "r", "helm": {"values": "old"}}}, {"id": 1, "source": {"repoURL": "r", "helm": {"values": "new"}}}],
		"operationState": {"operation": {"sync": {}}, "syncResult": {"sources": [{"repoURL": "r"}], "resources": [{"kind": "Service", "hookPhase": "Failed"}]}}}}`
	var got, want api.Application
	for _, app := range []*api.Application{&got, &want} {
		if err := json.Unmarshal([]byte(stored), app); err != nil {
			t.Fatal(err)
		}
	}
	if compact(&got); !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v\nwant\n%+v", got, want)
	}
	if got.Status.History[1].Source != got.Spec.Source {
		t.Errorf("the history has its own copy of the spec's source")
	}
}
