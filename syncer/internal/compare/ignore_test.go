package compare

import (
	"fmt"
	"strings"
	"testing"

	"headway/syncer/api"
)

func TestIgnoreDifferences(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"resource.customizations.ignoreDifferences.apps_Deployment": "jsonPointers: [/spec/minReadySeconds]"})
	r.synced(deployment("minReadySeconds: 1,", ""))
	r.expect("the status under the rule of the settings", r.edit("Deployment/web", "spec: {minReadySeconds: 2}").Status, api.Synced)
	r.edit("Deployment/web", `spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}`)
	change := r.diff(0).Changes[0]
	if change.Path != container+"/image" || change.Manager == "" || change.Manager == "headway" || change.Time.IsZero() {
		t.Fatalf("the change is %+v, want the image and who changed it", change)
	}
	pointer := []string{container + "/image"}
	for _, c := range []struct {
		rule api.IgnoreDifference
		want api.SyncCode
	}{
		{api.IgnoreDifference{Group: "apps", Kind: "Deployment", JSONPointers: pointer}, api.Synced},
		{api.IgnoreDifference{Group: "*", Kind: "Depl*", Name: "web", Namespace: r.Namespace, JSONPointers: []string{"/absent/9", "/spec"}}, api.Synced},
		{api.IgnoreDifference{Kind: "Deployment", JSONPointers: pointer}, api.OutOfSync},
		{api.IgnoreDifference{Group: "apps", Kind: "Deployment", Name: "other", JSONPointers: pointer}, api.OutOfSync},
		{api.IgnoreDifference{Group: "apps", Kind: "Deployment", JQPathExpressions: []string{`.spec.template.spec.containers[] | select(.name == "web").image`}}, api.Synced},
		{api.IgnoreDifference{Group: "apps", Kind: "Deployment", JQPathExpressions: []string{".spec.absent[].x", ".spec.template.spec.containers[-1]"}}, api.Synced},
		{api.IgnoreDifference{Group: "apps", Kind: "Deployment", JQPathExpressions: []string{`.spec.template.spec.containers[] | select(.name == "db")`}}, api.OutOfSync},
		{api.IgnoreDifference{Group: "*", Kind: "*", ManagedFieldsManagers: []string{change.Manager}}, api.Synced},
		{api.IgnoreDifference{Group: "*", Kind: "*", ManagedFieldsManagers: []string{"other"}}, api.OutOfSync},
		{api.IgnoreDifference{Group: "*", Kind: "*", JQPathExpressions: []string{".spec["}}, api.SyncUnknown},
		{api.IgnoreDifference{Group: "*", Kind: "*", JQPathExpressions: []string{"repeat(.)"}}, api.SyncUnknown},
		{api.IgnoreDifference{Group: "*", Kind: "*", JQPathExpressions: []string{"until(false; .)"}}, api.SyncUnknown},
	} {
		r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{c.rule}
		result := r.compare()
		r.expect(fmt.Sprintf("the status under %+v", c.rule), result.Status, c.want)
		if c.want == api.SyncUnknown {
			r.expectCondition(result, api.ComparisonError, c.rule.JQPathExpressions[0])
		}
	}
}

func TestIgnoredFieldThatLiveLacksOrCannotChange(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{
		{Kind: "ConfigMap", JSONPointers: []string{"/metadata/labels/a~1b", "/data/value"}},
	}
	r.synced(strings.Replace(configMap("a", "1"), "data: {value", "immutable: true, data: {value", 1))
	result := r.declare(strings.Replace(configMap("a, labels: {a/b: c}", "2"), "data: {value", "immutable: true, data: {value", 1))
	r.expect("the verdict, which is no check of the manifest", []any{result.Status, result.Items[0].Checked}, "[Synced false]")
}

func TestRespectIgnoreDifferences(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.in.App.Spec.SyncPolicy.SyncOptions = api.SyncOptions{"RespectIgnoreDifferences=true"}
	r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{{
		Group: "apps", Kind: "Deployment", JSONPointers: []string{"/spec/minReadySeconds", "/metadata/annotations"},
		JQPathExpressions: []string{`.spec.template.spec.containers[] | select(.name == "web").image`},
	}}
	r.synced(deployment("minReadySeconds: 3,", ""))
	r.edit("Deployment/web", `spec: {template: {spec: {containers: [{name: first, image: first}, {name: web, image: "web:2"}]}}}`)
	r.declare(deployment("", "env: [{name: A, value: a}],"))
	r.expect("the changes", paths(r.diff(0)), "[/spec/template/spec/containers/1/env]")
	r.sync()
	r.expect("the image", r.field("Deployment/web", "/spec/template/spec/containers/1/image"), "web:2")
	r.expect("the variable", r.field("Deployment/web", "/spec/template/spec/containers/1/env/0/name"), "A")
	r.expect("an ignored field that git dropped", r.field("Deployment/web", "/spec/minReadySeconds"), 3)
	r.expect("the status", r.afresh(false).Status, api.Synced)
}

func TestFightIsNamedWithTheRuleThatEndsIt(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(configMap("a", "1"))
	for i := range fightHeals {
		r.expect("the conditions so far", r.edit("ConfigMap/a", fmt.Sprintf("data: {value: x%d}", i)).Conditions, "[]")
		r.sync()
	}
	r.expectCondition(r.compare(), api.ComparisonWarning, "keeps changing /data/value", `{"kind":"ConfigMap","name":"a","jsonPointers":["/data/value"]}`)
	r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{{Kind: "ConfigMap", Name: "a", JSONPointers: []string{"/data/value"}}}
	result := r.edit("ConfigMap/a", "data: {value: again}")
	r.expect("the result under that rule", []any{result.Status, result.Conditions}, "[Synced []]")
}

func TestUnstableRenderIsNamed(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.in.Inputs = "first commit"
	r.declare(configMap("a", "random 1"))
	r.declare(configMap("a", "random 2"))
	r.expectCondition(r.compare(), api.ComparisonWarning, "renders differently each time", `"jsonPointers":["/data/value"]`)
	r.in.Inputs = "second commit"
	r.expect("the conditions after a commit", r.declare(configMap("a", "fixed")).Conditions, "[]")
}
