package diff

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	. "headway/syncer/internal/kube/kubetest"
)

func TestIgnoreDifferences(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"resource.customizations.ignoreDifferences.apps_Deployment": "jsonPointers: [/spec/minReadySeconds]"})
	r.synced(Deployment("minReadySeconds: 1,", ""))
	r.Expect("the status under the rule of the settings", r.edit("Deployment/web", "spec: {minReadySeconds: 2}").Status, api.Synced)
	r.edit("Deployment/web", `spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}`)
	change := r.diff(0).Changes[0]
	if change.Path != Container+"/image" || change.Manager == "" || change.Manager == "headway" || change.Time.IsZero() {
		t.Fatalf("the change is %+v, want the image and who changed it", change)
	}
	pointer := []string{Container + "/image"}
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
		r.Expect(fmt.Sprintf("the status under %+v", c.rule), result.Status, c.want)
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
	r.synced(strings.Replace(ConfigMap("a", "1"), "data: {value", "immutable: true, data: {value", 1))
	result := r.declare(strings.Replace(ConfigMap("a, labels: {a/b: c}", "2"), "data: {value", "immutable: true, data: {value", 1))
	r.Expect("the verdict, which is no check of the manifest", []any{result.Status, result.Items[0].Checked}, "[Synced false]")
}

func TestRespectIgnoreDifferences(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.in.App.Spec.SyncPolicy.SyncOptions = api.SyncOptions{"RespectIgnoreDifferences=true"}
	r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{{
		Group: "apps", Kind: "Deployment", JSONPointers: []string{"/spec/minReadySeconds", "/metadata/annotations"},
		JQPathExpressions: []string{`.spec.template.spec.containers[] | select(.name == "web").image`},
	}}
	r.synced(Deployment("minReadySeconds: 3,", ""))
	r.edit("Deployment/web", `spec: {template: {spec: {containers: [{name: first, image: first}, {name: web, image: "web:2"}]}}}`)
	r.declare(Deployment("", "env: [{name: A, value: a}],"))
	r.Expect("the changes", paths(r.diff(0)), "[/spec/template/spec/containers/1/env]")
	r.sync()
	r.Expect("the image", r.Field("Deployment/web", "/spec/template/spec/containers/1/image"), "web:2")
	r.Expect("the variable", r.Field("Deployment/web", "/spec/template/spec/containers/1/env/0/name"), "A")
	r.Expect("an ignored field that git dropped", r.Field("Deployment/web", "/spec/minReadySeconds"), 3)
	r.Expect("the status", r.afresh(false).Status, api.Synced)
}

func TestFightIsNamedWithTheRuleThatEndsIt(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(ConfigMap("a", "1"))
	for i := range fightHeals {
		r.Expect("the conditions so far", r.edit("ConfigMap/a", fmt.Sprintf("data: {value: x%d}", i)).Conditions, "[]")
		r.sync()
	}
	r.expectCondition(r.compare(), api.ComparisonWarning, "keeps changing /data/value", `{"kind":"ConfigMap","name":"a","jsonPointers":["/data/value"]}`)
	r.in.App.Spec.IgnoreDifferences = []api.IgnoreDifference{{Kind: "ConfigMap", Name: "a", JSONPointers: []string{"/data/value"}}}
	result := r.edit("ConfigMap/a", "data: {value: again}")
	r.Expect("the result under that rule", []any{result.Status, result.Conditions}, "[Synced []]")
}

func TestClientSideApplyMigrationCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	obj := parse(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: '1', old: kept}}")[0].Object()
	obj.SetAnnotations(map[string]string{kube.LastApplied: string(encode(obj.Object))})
	Must(r.Resource("ConfigMap").Create(t.Context(), obj, metav1.CreateOptions{FieldManager: "kubectl-client-side-apply"}))(t)
	r.declare(ConfigMap("a", "2"))
	r.Expect("whether a sync would remove kubectl's field", slices.Contains(paths(r.diff(0)), "/data/old"), true)
	r.in.App.Spec.SyncPolicy.SyncOptions = api.SyncOptions{"ClientSideApplyMigration=false"}
	r.synced(ConfigMap("a", "2"))
	r.Expect("the data and status with the option", []any{r.Field("ConfigMap/a", "/data"), r.afresh(false).Status}, "[map[old:kept value:2] Synced]")
}
