package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/model"
)

func deployment(t *testing.T) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON([]byte(`{"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": {"name": "web", "namespace": "shop", "uid": "u1", "labels": {"a": "1"}, "creationTimestamp": null},
		"spec": {"replicas": 1, "strategy": {}, "items": [{"big": 9007199254740993, "emptyDir": {}, "none": [], "null": null}]}}`)); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestCustomActionsReplaceOrJoinTheBundledOnes(t *testing.T) {
	const discovery = `return {pause = {disabled = true}, warm = {displayName = "Warm up", params = {{name = "size"}}}, cool = {}}`
	for _, test := range []struct {
		catalog Catalog
		want    string
	}{
		{nil, "pause restart resume(disabled) scale[{replicas}]"},
		{Catalog{"apps/*": {Discovery: discovery}}, "pause restart resume(disabled) scale[{replicas}]"},
		{Catalog{"apps/Deployment": {Discovery: discovery}}, "cool pause(disabled) warm[{size}]"},
		{Catalog{"apps/Deployment": {Discovery: discovery, MergeBuiltin: true}}, "cool pause(disabled) restart resume(disabled) scale[{replicas}] warm[{size}]"},
		{Catalog{"apps/Deployment": {Discovery: "return {}"}}, ""},
		{Catalog{"apps/Deployment": {Discovery: `return {"warm"}`}}, "discovery.lua for apps/Deployment in argocd-cm failed: it must return a table of actions by name"},
		{Catalog{"apps/Deployment": {Err: errors.New("line 2")}}, "the actions for apps/Deployment in argocd-cm cannot be read: line 2"},
	} {
		actions, err := test.catalog.List(t.Context(), deployment(t))
		var words []string
		for _, action := range actions {
			word := string(action.Name)
			if action.Disabled {
				word += "(disabled)"
			}
			if len(action.Params) > 0 {
				word += fmt.Sprint(action.Params)
			}
			words = append(words, word)
		}
		if err != nil {
			words = []string{err.Error()}
		}
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%+v\n got %s\nwant %s", test.catalog, got, test.want)
		}
	}
}

func TestPatchHoldsOnlyWhatTheScriptChanged(t *testing.T) {
	for source, want := range map[string]string{
		`return obj`: `[{}]`,
		`return {}`:  `null`,
		`obj.spec.replicas = tonumber(actionParams.n); return obj`:                                                                               `[{"metadata":{"uid":"u1"},"spec":{"replicas":3}}]`,
		`obj.metadata.labels.a = nil; return obj`:                                                                                                `[{"metadata":{"labels":{"a":null},"uid":"u1"}}]`,
		`obj.spec.items[1].new = true; return obj`:                                                                                               `[{"metadata":{"uid":"u1"},"spec":{"items":[{"big":9007199254740993,"emptyDir":{},"new":true,"none":[],"null":null}]}}]`,
		`obj.metadata.name = "twin"; obj.spec.replicas = 0; return {{operation = "patch", resource = obj}}`:                                      `[{"metadata":{"name":"twin"},"spec":{"replicas":0}}]`,
		`return {{operation = "patch", resource = {apiVersion = "v1", kind = "ConfigMap", metadata = {name = "c"}, data = {a = "1"}}}}`:          `[{"apiVersion":"v1","data":{"a":"1"},"kind":"ConfigMap","metadata":{"name":"c"}}]`,
		`return {{operation = "create", resource = {apiVersion = "v1", kind = "Pod", metadata = {generateName = "p-"}, s = obj.spec.strategy}}}`: `[null]`,
	} {
		catalog := Catalog{"apps/Deployment": {Definitions: []Definition{{"restart", source}}}}
		changes, err := catalog.Run(t.Context(), deployment(t), "restart", map[string]string{"n": "3"})
		var patches []map[string]any
		for _, change := range changes {
			patches = append(patches, change.Patch)
		}
		if got, _ := json.Marshal(patches); err != nil || string(got) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", source, got, err, want)
		}
	}
}

func TestBadActionIsRefusedWithItsCause(t *testing.T) {
	for _, test := range []struct{ action, source, want string }{
		{action: "resume", want: "is disabled"},
		{action: "scale", want: "without the parameter replicas"},
		{action: "explode", want: `has no action "explode"`},
		{action: "../../../batch/Job/actions/suspend", want: "has no action"},
		{"own", `error("not today", 0)`, "failed on Deployment web: not today"},
		{"own", `obj.spec.replicas = 2`, "must return the object"},
		{"own", `return {"a"}`, "must return the object"},
		{"own", `return {spec = {}}`, "without apiVersion"},
		{"own", `return {{operation = "delete", resource = obj}}`, `operation "delete"`},
		{"own", `obj.spec.me = obj; return obj`, "holds itself"},
		{"own", `obj.spec.items[3] = 1; return obj`, "without gaps"},
		{"own", `return {("x"):rep(1e11)}`, "more memory than the limit"},
	} {
		catalog := Catalog{"apps/Deployment": {MergeBuiltin: true, Definitions: []Definition{{"own", test.source}}}}
		_, err := catalog.Run(t.Context(), deployment(t), model.ResourceAction(test.action), nil)
		if model.CodeOf(err) != model.Invalid || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
