package reconcile

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

func newSet(t testing.TB, spec string) *api.ApplicationSet {
	t.Helper()
	set := &api.ApplicationSet{}
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: shop, namespace: argocd, uid: set, generation: 1}, spec: {"+spec+"}}"), set); err != nil {
		t.Fatal(err)
	}
	return set
}

// ownedItem is an app of the set that is Synced and Healthy.
func ownedItem(set *api.ApplicationSet, name string, labels map[string]string) *item {
	app := &api.Application{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), Labels: labels, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, api.ApplicationSetKind)},
	}}
	app.Spec.Source = &api.Source{RepoURL: "repo"}
	state := &peers.State{Spec: &app.Spec, Sync: api.Synced, Health: api.Healthy, Revisions: []string{"new"}, Current: true, Comparison: &peers.Comparison{}}
	state.Explanation.Cause.Summary = "it is doing its best"
	return &item{name: name, wanted: &generators.App{Object: app}, live: &peers.App{ID: name, Object: app, State: state}}
}

func shrinking(set *api.ApplicationSet, unwanted, kept int) plan {
	var p plan
	for i := range unwanted + kept {
		it := ownedItem(set, fmt.Sprint("app-", i), nil)
		if i < unwanted {
			it.wanted, it.change = nil, model.SetDelete
		}
		p = append(p, it)
	}
	return p
}

func TestGuard(t *testing.T) {
	code := deletionCode(shrinking(newSet(t, ""), 6, 0))
	tests := []struct {
		unwanted, kept int
		answer         string
		heldBefore     string
		held           bool
	}{
		{unwanted: 4, kept: 1},
		{unwanted: 1, held: true},
		{unwanted: 1, answer: "allow"},
		{unwanted: 1, kept: 9, heldBefore: reasonClusterRemoved, held: true},
		{unwanted: 5, held: true},
		{unwanted: 5, kept: 4, held: true},
		{unwanted: 5, kept: 5},
		{unwanted: 5, kept: 5, heldBefore: reasonMassDeletion, held: true},
		{unwanted: 4, kept: 5, heldBefore: reasonMassDeletion},
		{unwanted: 9, answer: "allow"},
		{unwanted: 6, answer: code, heldBefore: reasonMassDeletion},
		{unwanted: 7, answer: code, held: true},
	}
	for _, test := range tests {
		set := newSet(t, "")
		set.Annotations = map[string]string{api.AnnotationMassDeletion: test.answer}
		p := shrinking(set, test.unwanted, test.kept)
		held := guard(set, p, test.heldBefore, false, approvals{}).code != ""
		if going := len(p.with(model.SetDelete)); held != test.held || (going == 0) != test.held {
			t.Errorf("%+v: held %v, with %d going", test, held, going)
		}
	}
}

func TestRenameIsHeldOnlyIfItReplacesObjects(t *testing.T) {
	for _, test := range []struct {
		title  string
		change func(old *peers.App, renamed *api.Application)
		held   bool
	}{
		{"a directory", func(*peers.App, *api.Application) {}, false},
		{"a chart that is named after its app", func(old *peers.App, _ *api.Application) { old.SourceTypes[0] = "Helm" }, true},
		{"a chart with a release name", func(old *peers.App, renamed *api.Application) {
			old.SourceTypes[0], old.Object.Spec.Source.Helm = "Helm", &api.Helm{ReleaseName: "shop"}
			renamed.Spec.Source.Helm = old.Object.Spec.Source.Helm
		}, false},
		{"an app that was never compared", func(old *peers.App, _ *api.Application) { old.SourceTypes = nil }, true},
		{"another namespace", func(_ *peers.App, renamed *api.Application) { renamed.Spec.Destination.Namespace = "new" }, true},
	} {
		set := newSet(t, "")
		p := shrinking(set, 6, 0)
		for _, old := range p {
			renamed := ownedItem(set, "new-"+old.name, nil)
			renamed.live, renamed.change, old.live.SourceTypes = nil, model.SetCreate, []api.SourceType{"Directory"}
			test.change(old.live, renamed.wanted.Object)
			p = append(p, renamed)
		}
		if held := guard(set, p, "", false, approvals{}); (held.code != "") != test.held {
			t.Errorf("%s: hold %+v", test.title, held)
		}
	}
}

func TestConfirmationLastsWhileAppsGo(t *testing.T) {
	set, approved := newSet(t, ""), approvals{}
	set.Annotations = map[string]string{api.AnnotationMassDeletion: deletionCode(shrinking(set, 9, 0))}
	for left := 9; left > 0; left-- {
		if guard(set, shrinking(set, left, 0), reasonMassDeletion, false, approved).code != "" {
			t.Fatalf("held again with %d apps left", left)
		}
	}
}

const twoSteps = `strategy: {type: RollingSync, rollingSync: {steps: [
  {matchExpressions: [{key: env, operator: In, values: [dev]}]},
  {matchExpressions: [{key: env, operator: NotIn, values: [none]}], maxUpdate: %s}]}}`

// rolling makes apps from words such as "dev:due", and names them a, b, c.
func rolling(set *api.ApplicationSet, words string) plan {
	var p plan
	for i, word := range strings.Fields(words) {
		env, states, _ := strings.Cut(word, ":")
		it := ownedItem(set, string(rune('a'+i)), map[string]string{"env": env})
		for state := range strings.SplitSeq(states, "+") {
			switch state {
			case "due":
				it.live.Sync = api.OutOfSync
			case "ill":
				it.live.Health = api.Degraded
			case "syncing":
				it.live.Operating = true
			case "unsettled":
				it.live.Current = false
			case "restarted":
				it.live.Current, it.live.Comparison = false, nil
			case "paused":
				it.live.Hold = "paused"
			case "absent":
				it.live, it.change = nil, model.SetCreate
			case "Failed", "Succeeded":
				it.live.LastOperation = &api.OperationState{Phase: api.OperationPhase(state), Operation: api.Operation{Sync: &api.SyncOperation{Revision: "new"}}}
			}
		}
		p = append(p, it)
	}
	return p
}

func TestRollout(t *testing.T) {
	tests := []struct {
		maxUpdate, apps string
		open            int
		ready           string
	}{
		{"null", "dev prod", 0, ""},
		{"null", "dev:due dev:due prod:due", 1, "ab"},
		{"null", "dev:syncing prod:due", 1, ""},
		{"null", "dev:ill prod:due", 1, ""},
		{"null", "dev:unsettled prod:due", 1, ""},
		{"null", "dev:restarted prod:restarted", 0, ""},
		{"null", "dev:restarted+due prod:due", 1, ""},
		{"null", "dev:absent prod:due", 1, ""},
		{"null", "dev:due+paused prod:due", 1, ""},
		{"null", "dev:due+Failed prod:due", 1, ""},
		{"null", "dev:due+Succeeded prod:due", 2, "b"},
		{"null", "dev prod:due prod:due none:due", 2, "bc"},
		{"null", "dev none:due+ill", 0, ""},
		{"1", "prod:due prod:due+ill", 2, "b"},
		{"1", "prod:syncing prod:due", 2, ""},
		{"2", "prod:ill prod:due prod:due", 2, "b"},
		{"10%", "prod:due prod:due", 2, "a"},
		{"70%", "prod:due prod:due prod:due prod:due", 2, "ab"},
		{"0", "prod:due", 2, ""},
		{"0%", "prod:due", 2, ""},
	}
	for _, test := range tests {
		set := newSet(t, fmt.Sprintf(twoSteps, test.maxUpdate))
		p := &pass{State: &State{}, Observed: &Observed{Set: set}, plan: rolling(set, test.apps)}
		p.rollout = newRollout(&set.Spec.Strategy, p.plan)
		p.rollout.assess(p.plan)
		ready := ""
		for _, it := range p.rollout.ready() {
			ready += it.name
		}
		if p.rollout.invalid != nil || p.rollout.open != test.open || ready != test.ready {
			t.Errorf("%+v: step %d, ready %q, error %v", test, p.rollout.open, ready, p.rollout.invalid)
		}
		if test.open > 0 && p.rolloutWait().Cause.Summary == "" {
			t.Errorf("%+v: the wait has no cause", test)
		}
	}
}

func TestBadStrategyIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		`strategy: {type: Rolling}`:                                       `"Rolling"`,
		`strategy: {deletionOrder: Backwards}`:                            `"Backwards"`,
		`strategy: {type: RollingSync}`:                                   "no steps",
		fmt.Sprintf(twoSteps, "half"):                                     `step 2 has maxUpdate "half"`,
		fmt.Sprintf(twoSteps, "-1"):                                       `step 2 has maxUpdate "-1"`,
		strings.Replace(fmt.Sprintf(twoSteps, "1"), "NotIn", "Exists", 1): `step 2 has the operator "Exists"`,
	} {
		if err := checkStrategy(&newSet(t, spec).Spec.Strategy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v; want %s", spec, err, want)
		}
	}
}
