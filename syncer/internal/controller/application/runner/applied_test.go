package runner

import (
	"fmt"
	"testing"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

func TestAParameterIsKeptOnlyIfAManifestShowsIt(t *testing.T) {
	object := func(kind, json string) plan.Object {
		return plan.Object{Ref: model.Ref{Kind: kind, Name: "a"}, Desired: &manifest.Manifest{JSON: []byte(json)}}
	}
	helm := &api.Helm{
		Parameters: []api.HelmParameter{{Name: "tag", Value: "1.4"}, {Name: "replicas", Value: "3"}, {Name: "dsn", Value: "hunter2"}, {Name: "apiToken", Value: "in-the-open"}},
		Values:     "db: {host: pg, login: hunter2}",
	}
	got := parametersOf([]api.Source{{Helm: helm}}, []plan.Object{object("Secret", `"hunter2"`), object("ConfigMap", `"shop:1.4 in-the-open pg"`)})
	if want := "[{tag 1.4} {replicas 3} {dsn ++++++++} {apiToken ++++++++} {db.host pg} {db.login ++++++++}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAChangePastALimitKeepsItsNameAndSaysSo(t *testing.T) {
	r := &record{op: &model.Operation{}}
	r.addChange(model.Change{After: make([]byte, changeBytes+1)}, nil)
	for range changesBytes/changeBytes + 1 {
		r.addChange(model.Change{After: make([]byte, changeBytes)}, nil)
	}
	for i, change := range r.op.Changes {
		if cut := i == 0 || i == len(r.op.Changes)-1; cut != (change.After == nil) || cut != (change.Note != "") || i > 0 && !change.At.After(r.op.Changes[i-1].At) {
			t.Errorf("change %d has %d bytes, the note %q and the time %s", i, len(change.After), change.Note, change.At)
		}
	}
}
