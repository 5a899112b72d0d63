package settings_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

type keys = map[string]string

func config(data keys) []*corev1.ConfigMap {
	return []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "argocd-cm"}, Data: data}}
}

func parse(data keys) *settings.Snapshot {
	return settings.Parse(settings.Input{ConfigMaps: config(data)})
}

func TestDefaults(t *testing.T) {
	s := settings.Parse(settings.Input{})
	want := settings.Tracking{Method: settings.TrackAnnotation, LabelKey: "app.kubernetes.io/instance"}
	if s.Poll != 2*time.Minute || s.PollJitter != time.Minute || s.Tracking != want || s.Compare.IgnoreStatus != "all" || len(s.Problems) > 0 {
		t.Errorf("got %+v", s)
	}
	if _, ok := s.Project("default"); !ok {
		t.Error("there is no default project")
	}
	if c, err := s.Cluster(api.Destination{Name: "in-cluster"}, "default"); err != nil || !c.Local {
		t.Errorf("local cluster: %+v, %v", c, err)
	}
}

func TestEngineKeys(t *testing.T) {
	s := parse(keys{
		"timeout.reconciliation": "1d", "timeout.reconciliation.jitter": "15\r\n",
		"application.resourceTrackingMethod": "annotation+label", "application.instanceLabelKey": "example.com/app", "installationID": "one",
		"resource.compareoptions":             "\ufeff# comment\r\nignoreAggregatedRoles: true\r\nignoreResourceStatusField: off\r\n",
		"resource.sensitive.mask.annotations": "a, b", "helm.valuesFileSchemes": "https",
	})
	got := []any{s.Poll, s.PollJitter, s.Tracking, s.Compare, s.HelmValueSchemes, s.Problems}
	want := []any{
		24 * time.Hour, 15 * time.Second, settings.Tracking{Method: settings.TrackBoth, LabelKey: "example.com/app", InstallationID: "one"},
		settings.CompareOptions{IgnoreStatus: "none", MaskAnnotations: []string{"a", "b"}}, []string{"https"}, []string(nil),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestABadKeyIsNamedAndStopsAppsOnlyIfItLimitsThem(t *testing.T) {
	for _, test := range []struct {
		key, value string
		unsafe     bool
	}{
		{"timeout.reconciliation", "soon", false},
		{"resource.compareoptions", "ignoreResourceStatusField: some", false},
		{"resource.customizations", "- a list", false},
		{"resource.customizations.health.a_b_c", "return {}", false},
		{"globalProjects", "[{projectName: absent}]", false},
		{"globalProjects", "projectName: base", true},
		{"resource.exclusions", "kinds: [Secret", true},
		{"resource.inclusions", "[{apiGroups: ['{a']}]", true},
		{"application.resourceTrackingMethod", "labels", true},
		{"application.sync.impersonation.enabled", "yes please", true},
	} {
		s := parse(keys{test.key: test.value})
		if len(s.Problems) != 1 || !strings.HasPrefix(s.Problems[0], test.key+" in argocd-cm") || (s.Unsafe != nil) != test.unsafe {
			t.Errorf("%+v: problems %q, unsafe %v", test, s.Problems, s.Unsafe)
		}
	}
}

func TestCustomizationsInBothKeyForms(t *testing.T) {
	s := parse(keys{
		"resource.customizations": `
example.com/Widget:
  health.lua: 'return {status = "Healthy", message = "older"}'
  ignoreDifferences: "jsonPointers: [/spec/size]"
"*.example.com/*":
  health.lua.useOpenLibs: true
  health.lua: 'return {status = "Healthy", message = "glob"}'`,
		"resource.customizations.health.example.com_Widget":  `return {status = "Healthy", message = "split"}`,
		"resource.customizations.health.ConfigMap":           `return {status = "Healthy", message = "core"}`,
		"resource.customizations.health.example.com_Broken":  `return {`,
		"resource.customizations.ignoreDifferences.all":      "managedFieldsManagers: [scaler]",
		"resource.customizations.ignoreDifferences.Service":  "jqPathExpressions: [.spec.ports]",
		"resource.customizations.actions.example.com_Widget": "definitions: []",
	})
	for gvk, want := range map[schema.GroupVersionKind]string{
		{Group: "example.com", Version: "v1", Kind: "Widget"}: "split", {Group: "a.example.com", Version: "v1", Kind: "Widget"}: "glob",
		{Version: "v1", Kind: "ConfigMap"}: "core",
	} {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(gvk)
		if got := s.Health.Of(obj).Message; got != want {
			t.Errorf("%s: judged by %q, want %q", gvk, got, want)
		}
	}
	want := []api.IgnoreDifference{
		{Group: "*", Kind: "*", ManagedFieldsManagers: []string{"scaler"}},
		{Kind: "Service", JQPathExpressions: []string{".spec.ports"}},
		{Group: "example.com", Kind: "Widget", JSONPointers: []string{"/spec/size"}},
	}
	if !reflect.DeepEqual(s.IgnoreDifferences, want) {
		t.Errorf("ignore rules: %+v", s.IgnoreDifferences)
	}
	if len(s.Problems) != 1 || !strings.Contains(s.Problems[0], "example.com/Broken") {
		t.Errorf("problems: %q", s.Problems)
	}
}

func TestFilters(t *testing.T) {
	s := parse(keys{
		"resource.exclusions": `[{apiGroups: ["*.cilium.io"]}, {apiGroups: [""], kinds: [Secret], clusters: ["https://edge-*"]}]`,
		"resource.inclusions": `[{apiGroups: ["", apps], kinds: ["*"], clusters: ["https://edge-1"]}]`,
	})
	for _, test := range []struct {
		server, kind string
		excluded     bool
	}{
		{"https://main", "Event", true}, {"https://main", "Lease.coordination.k8s.io", true}, {"https://main", "Node.x.cilium.io", true},
		{"https://main", "Secret", false}, {"https://main", "Job.batch", false}, {"https://edge-2", "Job.batch", false},
		{"https://edge-1", "Secret", true}, {"https://edge-1", "Job.batch", true}, {"https://edge-1", "Deployment.apps", false},
	} {
		if got := s.Excluded(test.server, schema.ParseGroupKind(test.kind)); got != test.excluded {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestDigestFollowsWhatAComparisonReads(t *testing.T) {
	base := parse(nil).Digest
	for key, value := range (keys{
		"installationID": "one", "resource.exclusions": "[{kinds: [Secret]}]", "resource.customizations.health.Pod": "return {}",
		"resource.customizations.ignoreDifferences.Pod": "jsonPointers: [/spec]", "resource.compareoptions": "ignoreResourceStatusField: crd",
	}) {
		if parse(keys{key: value}).Digest == base {
			t.Errorf("%s does not change the digest", key)
		}
	}
	if parse(keys{"ui.bannercontent": "hello", "timeout.reconciliation": "5s"}).Digest != base {
		t.Error("a banner changes the digest")
	}
}

func TestGlobalProjectsAndScopedSecretsAddRules(t *testing.T) {
	team := &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: keys{"tier": "prod"}}, Spec: api.ProjectSpec{SourceRepos: []string{"own"}}}
	base := &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: "base"}, Spec: api.ProjectSpec{
		SourceRepos: []string{"shared"}, NamespaceResourceBlacklist: []api.KindPattern{{Kind: "Secret"}},
	}}
	s := settings.Parse(settings.Input{
		ConfigMaps: config(keys{"globalProjects": "[{projectName: base, labelSelector: {matchExpressions: [{key: tier, operator: In, values: [prod]}]}}]"}),
		Projects:   []*api.AppProject{team, base},
		Secrets: []*corev1.Secret{
			secret("repository", "repo", keys{"url": "https://git.example/team", "project": "team"}),
			secret("cluster", "edge", keys{"server": "https://edge", "project": "team", "namespaces": "a"}),
		},
	})
	got, _ := s.Project("team")
	want := api.ProjectSpec{
		SourceRepos: []string{"own", "https://git.example/team", "shared"}, NamespaceResourceBlacklist: base.Spec.NamespaceResourceBlacklist,
		Destinations: []api.Destination{{Server: "https://edge", Namespace: "a"}},
	}
	if !reflect.DeepEqual(got.Spec, want) || len(team.Spec.SourceRepos) != 1 {
		t.Errorf("got %+v, and the input is now %+v", got.Spec, team.Spec)
	}
	if other, _ := s.Project("default"); len(other.Spec.NamespaceResourceBlacklist) > 0 {
		t.Errorf("a project that is not selected got %+v", other.Spec)
	}
}
