package project_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

// fixture is the app shop, which deploys to namespace web of cluster edge under project team.
type fixture struct {
	// spec is the inside of a YAML flow mapping. Unless it has destinations, it allows all.
	spec         string
	config       map[string]string
	appNamespace string
	clusterOf    string
}

func (w fixture) rules(t *testing.T) (*project.Rules, error) {
	t.Helper()
	team := &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
	team.Spec.Destinations = []api.Destination{{Server: "*", Namespace: "*"}}
	if strings.Contains(w.spec, "destinations:") {
		team.Spec.Destinations = nil
	}
	if err := yaml.UnmarshalStrict([]byte("{"+w.spec+"}"), &team.Spec); err != nil {
		t.Fatal(err)
	}
	s := settings.Parse(settings.Input{
		Projects:   []*api.AppProject{team},
		ConfigMaps: []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: settings.ConfigName}, Data: w.config}},
		Secrets: []*corev1.Secret{{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{settings.LabelSecretType: "cluster"}},
			StringData: map[string]string{"name": "edge", "server": "https://edge", "project": w.clusterOf},
		}},
	})
	return project.For(s, &api.Application{
		ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: w.appNamespace},
		Spec: api.ApplicationSpec{
			Project: "team", Destination: api.Destination{Name: "edge", Namespace: "web"},
			Source: &api.Source{RepoURL: "https://git.example/team/shop.git"},
		},
	}, "argocd")
}

func (w fixture) accepted(t *testing.T) *project.Rules {
	t.Helper()
	rules, err := w.rules(t)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// expect checks that err is a refusal that names field, or is nil when field is empty.
func expect(t *testing.T, what any, err error, field string) {
	t.Helper()
	refused := model.CodeOf(err) == model.Refused && strings.Contains(err.Error(), "spec."+field+")")
	if (field == "" && err != nil) || (field != "" && !refused) {
		t.Errorf("%+v: got %v, want a refusal by %q", what, err, field)
	}
}

func TestAnAppIsAccepted(t *testing.T) {
	for _, test := range []struct {
		fixture
		field string
	}{
		{fixture{spec: `destinations: []`}, "destinations"},
		{fixture{spec: `destinations: [{server: "https://e*", namespace: "{web,api}"}]`}, ""},
		{fixture{spec: `destinations: [{name: edge, namespace: web}]`}, ""},
		{fixture{spec: `destinations: [{server: "https://other", namespace: web}, {name: edge, namespace: api}]`}, "destinations"},
		{fixture{spec: `destinations: [{server: "*", namespace: "!kube-*"}]`}, ""},
		{fixture{spec: `destinations: [{server: "*", namespace: "*"}, {server: "*", namespace: "!web"}]`}, "destinations"},
		{fixture{spec: `destinations: [{server: "*", namespace: "*"}, {server: "https://other", namespace: "!web"}]`}, ""},
		{fixture{spec: `destinations: [{server: "*", namespace: "*"}, {server: "!https://edge", namespace: web}]`}, "destinations"},
		{fixture{spec: `destinations: [{server: "*", namespace: "*"}, {server: "!https://edge", namespace: api}]`}, ""},
		{fixture{spec: `destinations: [{server: "*", namespace: "*"}, {name: "!edge", namespace: api}]`}, "destinations"},
		{fixture{spec: `destinations: [{server: "*", namespace: "!{web"}]`}, "destinations"},
		{fixture{spec: `namespaceResourceBlacklist: [{group: "", kind: "[Secret"}]`}, "namespaceResourceBlacklist"},
		{fixture{spec: `permitOnlyProjectScopedClusters: true`}, "permitOnlyProjectScopedClusters"},
		{fixture{spec: `permitOnlyProjectScopedClusters: true, destinations: []`, clusterOf: "team"}, ""},
		{fixture{appNamespace: "argocd"}, ""},
		{fixture{appNamespace: "team-a"}, "sourceNamespaces"},
		{fixture{appNamespace: "team-a", spec: `sourceNamespaces: ["team-*"]`}, ""},
		{fixture{appNamespace: "team-a", spec: `sourceNamespaces: ["/^team-[ab]$/"]`}, ""},
		{fixture{appNamespace: "team-c", spec: `sourceNamespaces: ["/^team-[ab]$/"]`}, "sourceNamespaces"},
	} {
		_, err := test.rules(t)
		expect(t, test.fixture, err, test.field)
	}
}

func TestUnreadableLimitsStopEveryApp(t *testing.T) {
	if _, err := (fixture{config: map[string]string{"resource.exclusions": "{"}}).rules(t); err == nil || !strings.Contains(err.Error(), "resource.exclusions") {
		t.Errorf("got %v", err)
	}
}

func TestSources(t *testing.T) {
	const denyOne = `"*", "!https://git.example/team/secret"`
	for _, test := range []struct {
		repos, url string
		allowed    bool
	}{
		{``, "https://git.example/team/shop", false},
		{`"*"`, "https://git.example/team/shop", true},
		{`"https://git.example/team/shop.git"`, "https://Git.example/team/shop/", true},
		{`"https://git.example/team/*"`, "https://git.example/team/shop.git", true},
		{`"https://git.example/team/*"`, "https://git.example/team/a/b", false},
		{`"https://git.example/team/**"`, "https://git.example/team/a/b", true},
		{`"https://git.example/team/**"`, "https://git.example/team/../other", false},
		{`"https://git.example/team/*"`, "https://git.example/team/%2e%2e%2fother", false},
		{`"https://*.example/team/*"`, "https://other.org#.example/team/shop", false},
		{`"https://*.example/team/*"`, "https://other.org?.example/team/shop", false},
		{`"https://git.example/team/**"`, "https://git.example/team/shop/raw/values.yaml?ref=main", true},
		{`"https://git.example/values.yaml?ref=main"`, "https://git.example/values.yaml?ref=main", true},
		{`"https://git.example/team/**"`, "https://git.example/other?/team/a&token=marker", false},
		{`"https://git.example/team/**"`, "oci://ci:marker@registry.example/a", false},
		{denyOne, "https://git.example/team/secret.git?token=marker", false},
		{`"git@git.example:team/*"`, "ssh://git@git.example/team/shop.git", true},
		{`"*git.example/team/*"`, "git@git.example:team/shop.git", true},
		{`"!https://git.example/team/secret"`, "https://git.example/other", true},
		{denyOne, "https://git.example/team/secret.git", false},
		{denyOne, "https://user:marker@git.example:443/team/./secre%74", false},
		{denyOne, "https://git.example/team/secrets", true},
	} {
		err := fixture{spec: "sourceRepos: [" + test.repos + "]"}.accepted(t).Source(test.url)
		if (err == nil) != test.allowed || (err != nil && strings.Contains(err.Error(), "marker")) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestObjects(t *testing.T) {
	for _, test := range [][3]string{
		{``, "/Secret/web/a", ""},
		{``, "/Namespace//web", "clusterResourceWhitelist"},
		{`clusterResourceWhitelist: [{group: "", kind: Namespace, name: "team-*"}]`, "/Namespace//team-a", ""},
		{`clusterResourceWhitelist: [{group: "", kind: Namespace, name: "team-*"}]`, "/Namespace//kube-system", "clusterResourceWhitelist"},
		{`clusterResourceWhitelist: [{group: "*", kind: "*"}], clusterResourceBlacklist: [{group: "rbac.*", kind: "*"}]`, "rbac.authorization.k8s.io/ClusterRole//a", "clusterResourceBlacklist"},
		{`namespaceResourceWhitelist: []`, "/Secret/web/a", "namespaceResourceWhitelist"},
		{`namespaceResourceWhitelist: [{group: apps, kind: "*"}]`, "apps/Deployment/web/a", ""},
		{`namespaceResourceWhitelist: [{group: "*", kind: "*"}], namespaceResourceBlacklist: [{group: "", kind: Secret}]`, "/Secret/web/a", "namespaceResourceBlacklist"},
		{`destinations: [{server: "*", namespace: web}]`, "/Secret/other/a", "destinations"},
	} {
		ref, _ := model.ParseRef(test[1])
		expect(t, test, fixture{spec: test[0]}.accepted(t).Object(ref), test[2])
	}
}

func TestWhatAProjectWantsSigned(t *testing.T) {
	policy := func(mode string, repos ...string) string {
		text := "sourceIntegrity: {git: {policies: ["
		for _, each := range repos {
			text += "{repos: [" + each + "], gpg: {mode: " + mode + ", keys: [AB]}}, "
		}
		return text + "]}}"
	}
	for spec, want := range map[string]string{
		``:                    "<nil> <nil>",
		`sourceIntegrity: {}`: "<nil> <nil>",
		`signatureKeys: [{keyID: CD}], ` + policy("none", `{url: "*"}`): "&{false [CD]} <nil>",
		`sourceIntegrity: {oci: {cosign: {}}}`:                          "a check that Headway does not know",
		policy("head", `{url: "*"}`):                                    "&{false [AB]} <nil>",
		policy("head", `{url: "*"}`, `{url: "*shop"}`):                  "has 2 policies",
		policy("tail", `{url: "*"}`):                                    `the mode "tail"`,
		policy("strict", `{url: "https://git.example/*"}`):              "&{true [AB]} <nil>",
		policy("none", `{url: "*"}`):                                    "<nil> <nil>",
		policy("head", `{url: "https://other.example/*"}`):              "<nil> <nil>",
		policy("head", `{url: "*"}, {url: "!https://git.example/*"}`):   "<nil> <nil>",
	} {
		rules := fixture{spec: spec}.accepted(t)
		got := fmt.Sprintln(rules.Signing(api.Source{RepoURL: "https://git.example/team/shop"}))
		if !strings.Contains(got, want) || (rules.LocalManifests() == nil) != (want == "<nil> <nil>") {
			t.Errorf("%s: got %s, want %s; local manifests: %v", spec, got, want, rules.LocalManifests())
		}
	}
}

func TestImpersonation(t *testing.T) {
	on := map[string]string{"application.sync.impersonation.enabled": "true"}
	optional := map[string]string{"application.sync.impersonation.enabled": "true", "application.sync.impersonation.enforced": "false"}
	accounts := func(name string) string {
		return `destinationServiceAccounts: [{server: "*", namespace: api, defaultServiceAccount: other}, {server: "https://edge", namespace: "*", defaultServiceAccount: "` + name + `"}]`
	}
	for _, test := range []struct {
		fixture
		user, field string
	}{
		{fixture{spec: accounts("deployer")}, "", ""},
		{fixture{spec: accounts("deployer"), config: on}, "system:serviceaccount:web:deployer", ""},
		{fixture{spec: accounts("tools:deployer"), config: on}, "system:serviceaccount:tools:deployer", ""},
		{fixture{spec: accounts("*"), config: on}, "", "destinationServiceAccounts"},
		{fixture{config: on}, "", "destinationServiceAccounts"},
		{fixture{config: optional}, "", ""},
	} {
		user, err := test.accepted(t).ServiceAccount()
		if expect(t, test.fixture, err, test.field); user != test.user {
			t.Errorf("%+v: got user %q", test, user)
		}
	}
}

func TestOrphans(t *testing.T) {
	rules := fixture{spec: `orphanedResources: {warn: true, ignore: [{kind: Secret, name: "*-tls"}]}, namespaceResourceBlacklist: [{group: "", kind: LimitRange}]`}.accepted(t)
	if report, warn := rules.Orphans(); !report || !warn {
		t.Errorf("report %t, warn %t", report, warn)
	}
	for key, ignored := range map[string]bool{
		"/Secret/web/shop-tls": true, "/ServiceAccount/web/default": true, "/ConfigMap/web/kube-root-ca.crt": true, "/LimitRange/web/a": true,
		"/Secret/web/shop": false, "/Service/web/kubernetes": false,
	} {
		if ref, _ := model.ParseRef(key); rules.IgnoresOrphan(ref) != ignored {
			t.Errorf("%s: want ignored = %t", key, ignored)
		}
	}
}
