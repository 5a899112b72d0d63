package appstatus

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"headway/syncer/api"
)

func TestAHugeStatusIsCutButKeepsEveryKindAndAllTrouble(t *testing.T) {
	long := strings.Repeat("é", 3000)
	status := api.ApplicationStatus{OperationState: &api.OperationState{Message: long, SyncResult: &api.SyncResult{}}}
	for i := range 5000 {
		name := fmt.Sprintf("%s-%d", strings.Repeat("n", 60), i)
		status.Resources = append(status.Resources, api.ResourceStatus{
			Kind: "ConfigMap", Namespace: "shop", Name: name, Status: api.Synced, Health: &api.HealthStatus{Status: api.Healthy, Message: long},
		})
		results := &status.OperationState.SyncResult.Resources
		*results = append(*results, api.ResourceResult{Kind: "ConfigMap", Name: name, Status: api.ResultSynced, Message: long})
		status.Conditions = append(status.Conditions, api.Condition{Type: api.SharedResourceWarning, Message: long})
	}
	for i := range 10 {
		status.History = append(status.History, api.HistoryEntry{ID: int64(i), Source: &api.Source{Helm: &api.Helm{Values: strings.Repeat("v", 100<<10)}}})
	}
	drifted := api.ResourceStatus{Kind: "ConfigMap", Namespace: "shop", Name: "drifted", Status: api.OutOfSync}
	rare := api.ResourceStatus{Kind: "Secret", Namespace: "shop", Name: "rare", Status: api.Synced}
	status.Resources = append(status.Resources, drifted, rare)
	status.Conditions = append(status.Conditions, api.Condition{Type: api.SyncError, Message: "failed"})

	got := Cut(status)
	text, err := json.Marshal(got)
	if err != nil || len(text) > 1<<20 {
		t.Errorf("the status has %d bytes (%v); want under 1 MiB", len(text), err)
	}
	if !slices.Contains(got.Resources, drifted) || !slices.Contains(got.Resources, rare) {
		t.Error("the cut lost the drifted object, or the only one of a kind")
	}
	if first, last := got.Conditions[0], got.Conditions[len(got.Conditions)-1]; first.Type != api.SyncError || !strings.Contains(last.Message, "of 5002 resources") {
		t.Errorf("the conditions run from %v to %v; want the error kept and the cut told", first.Type, last)
	}
	if newest := got.History[len(got.History)-1].ID; newest != 9 {
		t.Errorf("the newest history entry is %d; want 9", newest)
	}
	if again := Cut(got); !reflect.DeepEqual(again, got) {
		t.Errorf("a second cut changed the status, which would be written again and again; its last condition is %v", again.Conditions[len(again.Conditions)-1])
	}
	if status.Resources[0].Health.Message != long || status.OperationState.Message != long {
		t.Error("the cut changed the status that the pages read")
	}
}
