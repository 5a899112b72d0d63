package settings_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// after reads each input in turn, in a new process each time.
func after(t *testing.T, inputs ...settings.Input) (s *settings.Snapshot) {
	t.Helper()
	var last settings.LastGood
	for _, in := range inputs {
		s, last = last.Parse(in, time.Now())
		saved, err := json.Marshal(last)
		if last = (settings.LastGood{}); err != nil || json.Unmarshal(saved, &last) != nil {
			t.Fatalf("cannot save %s: %v", saved, err)
		}
	}
	return s
}

func with(name string, data keys) settings.Input {
	return settings.Input{ConfigMaps: []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}}}
}

func TestLastGoodValueHolds(t *testing.T) {
	const (
		cm, params = settings.ConfigName, settings.ParamsName
		rule       = "resource.customizations.ignoreDifferences.apps_Deployment"
		replicas   = "jsonPointers: [/spec/replicas]"
		older      = "apps/Deployment: {ignoreDifferences: '" + replicas + "'}"
		policy     = "applicationsetcontroller.policy"
	)
	effects := func(s *settings.Snapshot) []any {
		return []any{s.Digest, s.Params, s.Impersonate, s.Access.Config, s.Access.RBAC, s.Unsafe}
	}
	for _, test := range []struct {
		name, key, good string
		next            keys
	}{
		{cm, rule, replicas, keys{rule: "jsonPointers: [/spec"}},
		{cm, rule, replicas, keys{rule: "jsonPointer: [/spec/replicas]"}},
		{cm, rule, replicas, keys{rule: "jsonPointers: [spec/replicas]"}},
		{cm, rule, replicas, keys{rule: "jsonPointers: /spec/replicas"}},
		{cm, rule, replicas, keys{rule: "jqPathExpressions: ['.spec[']"}},
		{cm, rule, replicas, keys{rule: "jqPathExpressions: ['.spec | selct(.a)']"}},
		{cm, "resource.customizations", older, keys{"resource.customizations": strings.Replace(older, "Differences", "Diferences", 1)}},
		{cm, "resource.customizations", older, keys{"resource.customizations": strings.ReplaceAll(older, "'", "")}},
		{cm, "resource.exclusions", "[{kinds: [Secret]}]", keys{"resource.exclusions": "[{kind: [Secret]}]"}},
		{cm, "application.resourceTrackingMethod", "label", keys{"application.resourceTrackingMethod": "lable"}},
		{cm, "application.sync.impersonation.enabled", "true", keys{"application.sync.impersonation.enabled": "ture"}},
		{cm, "globalProjects", "[{projectName: default}]", keys{"globalProjects": "[{projectName: dflt}]"}},
		{cm, "globalProjects", "[{projectName: default}]", keys{"globalProjects": "[{projectName: default, labelSelecter: {}}]"}},
		{params, policy, "create-only", keys{policy: "create"}},
		{params, "applicationsetcontroller.dryrun", "true", keys{"applicationsetcontroller.dryrun": "yes"}},
		{name: cm, key: "installationID", good: "one"},
		{name: params, key: policy, good: "create-only"},
		{name: "argocd-rbac-cm", key: "policy.csv", good: "p, admin, applications, delete, */*, deny"},
	} {
		good, next := with(test.name, keys{test.key: test.good}), settings.Input{}
		if test.next != nil {
			next = with(test.name, test.next)
		}
		s := after(t, good, next, next)
		if want := effects(after(t, good)); !reflect.DeepEqual(effects(s), want) || len(s.Problems) != 1 || !strings.Contains(s.Problems[0], "last good") {
			t.Errorf("%+v: problems %q\ngot  %v\nwant %v", test, s.Problems, effects(s), want)
		}
		if s := after(t, good, next, with(test.name, nil), settings.Input{}); s.Digest != parse(nil).Digest || len(s.Problems)+len(s.Access.RBAC) > 0 || s.Params.Sets.Policy != "" {
			t.Errorf("%+v: an empty ConfigMap does not give the defaults: %q", test, s.Problems)
		}
	}
}

func TestMisspeltKeyRemovesNoLimit(t *testing.T) {
	const rule = "resource.customizations.ignoreDifferences.Service"
	good := with(settings.ConfigName, keys{"installationID": "one", rule: "jsonPointers: [/spec]", "accounts.bob": "login"})
	typos := keys{"installationId": "one", strings.Replace(rule, "Differences", "Difference", 1): "jsonPointers: [/spec]", "accounts.rob": "login"}
	s := after(t, good, with(settings.ConfigName, typos), with(settings.ConfigName, typos))
	if s.Digest != after(t, good).Digest || len(s.Problems) != 2 || s.Access.Config["accounts.bob"] != "" {
		t.Errorf("problems %q, keys %v", s.Problems, s.Access.Config)
	}
}

func TestBrokenRuleWithNoLastGoodValueHoldsItsKind(t *testing.T) {
	broken := with(settings.ConfigName, keys{"resource.customizations.ignoreDifferences.apps_Deployment": "jsonPointer: [/spec]"})
	s, deployment := after(t, broken, broken), schema.GroupKind{Group: "apps", Kind: "Deployment"}
	if s.UnknownIgnoreRule(deployment) == nil || s.UnknownIgnoreRule(schema.GroupKind{Kind: "Service"}) != nil || s.Unsafe != nil {
		t.Errorf("want Deployments alone to be held; problems %q", s.Problems)
	}
	if s := after(t, with(settings.ConfigName, nil), broken); s.UnknownIgnoreRule(deployment) != nil || len(s.Problems) != 1 {
		t.Errorf("a new rule never covered anything, so it should only be reported; problems %q", s.Problems)
	}
	if s := after(t, with(settings.ParamsName, keys{"applicationsetcontroller.policy": "none"})); s.Params.Sets.Unknown == nil {
		t.Error("sets run under a policy that cannot be read")
	}
}

func TestVanishedProjectsLiftNoLimit(t *testing.T) {
	project := func(name string, spec api.ProjectSpec) *api.AppProject {
		return &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	}
	without := with(settings.ConfigName, keys{"globalProjects": "[{projectName: base}]"})
	without.Projects = []*api.AppProject{project("team", api.ProjectSpec{})}
	whole := without
	whole.Projects = append(whole.Projects, project("default", api.ProjectSpec{}), project("base", api.ProjectSpec{SyncWindows: []api.SyncWindow{{Kind: "deny"}}}))
	s := after(t, whole, without, without)
	team, _ := s.Project("team")
	if _, back := s.Project("default"); back || len(team.Spec.SyncWindows) != 1 || len(s.Problems) != 1 {
		t.Errorf("default is back: %t; windows %v; problems %q", back, team.Spec.SyncWindows, s.Problems)
	}
	without.UnreadableProjects = []string{"base", "default"}
	s = after(t, without)
	if _, open := s.Project("default"); open || s.Unsafe == nil {
		t.Errorf("with projects that cannot be read, default is open: %t; unsafe: %v", open, s.Unsafe)
	}
}

func TestVanishedSecrets(t *testing.T) {
	access := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: settings.SecretName}, Data: map[string][]byte{"server.secretkey": []byte("marker")}}
	limited := secret("cluster", "local", keys{"server": api.LocalServer, "namespaces": "a", "config": `{"bearerToken": "marker"}`})
	now := time.Now()
	_, last := settings.LastGood{}.Parse(settings.Input{Secrets: []*corev1.Secret{access, limited}}, now)
	if saved, _ := json.Marshal(last); strings.Contains(string(saved), "marker") || strings.Contains(string(saved), "bWFya2Vy") {
		t.Errorf("a Secret's value is saved: %s", saved)
	}
	s, last := last.Parse(settings.Input{}, now)
	if s.MissingSecret == nil || string(s.Access.Secret["server.secretkey"]) != "marker" || len(s.VanishedClusters) != 1 {
		t.Errorf("missing %v, vanished clusters %v", s.MissingSecret, s.VanishedClusters)
	}
	s, last = last.Parse(settings.Input{}, now.Add(time.Hour))
	if !strings.Contains(fmt.Sprint(s.Clusters[0].Err), "limited the local cluster") || len(s.VanishedClusters) > 0 {
		t.Errorf("an hour later the local cluster has the error %v, with vanished clusters %v", s.Clusters[0].Err, s.VanishedClusters)
	}
	_, last = last.Parse(settings.Input{Secrets: []*corev1.Secret{secret("cluster", "open", keys{"server": api.LocalServer})}}, now)
	if s, _ = last.Parse(settings.Input{}, now); s.Clusters[0].Err != nil {
		t.Errorf("after its limits were lifted: %v", s.Clusters[0].Err)
	}
}
