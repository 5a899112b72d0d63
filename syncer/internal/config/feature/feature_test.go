package feature_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
)

var update = flag.Bool("update", false, "write the table to docs/compatibility.md")

func TestTheDocsHoldTheTable(t *testing.T) {
	const page, marker = "../../../../docs/compatibility.md", "<!-- The rest is made from syncer/internal/config/feature: go test ./syncer/internal/config/feature -update -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	want, _, _ := strings.Cut(string(text), marker)
	want += marker
	for _, area := range feature.Table() {
		want += "\n## " + area.Name + "\n\n| Feature | Support | Note |\n|---|---|---|\n"
		for _, f := range area.Features {
			want += fmt.Sprintf("| %s | %s | %s |\n", f.Name, f.Support, f.Note)
		}
	}
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(text) != want {
		t.Error("docs/compatibility.md differs from the table; run this test with -update")
	}
}

func decode[T any](t *testing.T, body string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+body+"}"), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// expect checks the findings against a list of "support where".
func expect(t *testing.T, input string, findings []feature.Finding, want string) {
	t.Helper()
	var got []string
	for _, finding := range findings {
		got = append(got, string(finding.Support)+" "+finding.Where)
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("%s\n got %q\nwant %q", input, got, want)
	}
}

func TestUnsupportedFieldsOfAnApp(t *testing.T) {
	const claimed = "status: {sourceType: Plugin, history: [{source: {repoURL: a, path: one}}]}"
	for body, want := range map[string]string{
		"spec: {source: {repoURL: a}, syncPolicy: {syncOptions: [Prune=confirm, Validate=true, PrunePropagationPolicy=orphan]}}": "",
		"spec: {syncPolicy: {syncOptions: [CreateNamespace=True]}}":                                                              "missing spec.syncPolicy.syncOptions CreateNamespace=True",
		"spec: {sources: [{repoURL: a}, {plugin: {name: vault}}]}":                                                               "differs spec.sources[1].plugin vault",
		"spec: {sourceHydrator: {}}":                                      "blocked spec.sourceHydrator",
		"spec: {source: {repoURL: a, path: one}}, " + claimed:             "differs spec.source, which a plugin claims by discovery",
		"spec: {source: {repoURL: a, path: one, helm: {}}}, " + claimed:   "",
		"spec: {source: {repoURL: a, path: rendered-before}}, " + claimed: "",
	} {
		expect(t, body, feature.Foresee(settings.Parse(settings.Input{NoDefaultProject: true}), withDestination(decode[api.Application](t, body)), "argocd"), want)
	}
}

func withDestination(app *api.Application) *api.Application {
	app.Spec.Destination.Name = api.LocalName
	return app
}

func TestWhatTheSettingsMeanForAnApp(t *testing.T) {
	secret := func(sort, data string) *corev1.Secret {
		return decode[corev1.Secret](t, "metadata: {name: s, labels: {argocd.argoproj.io/secret-type: "+sort+"}}, stringData: {"+data+"}")
	}
	s := settings.Parse(settings.Input{
		Secrets: []*corev1.Secret{
			secret("repo-creds", "url: 'https://git.example/team/app-', password: x"),
			secret("cluster", `name: eks, server: 'https://eks', config: '{"awsAuthConfig": {}}'`),
			secret("cluster", `name: gke, server: 'https://gke', config: '{"execProviderConfig": {"command": "gke-gcloud-auth-plugin"}}'`),
			secret("cluster", `name: aks, server: 'https://aks', config: '{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["azure"]}}'`),
		},
		Projects: []*api.AppProject{decode[api.AppProject](t, "metadata: {name: signed}, spec: {sourceRepos: ['*'], sourceIntegrity: {oci: {}}}")},
	})
	for body, want := range map[string]string{
		"destination: {name: unknown}, project: unknown":                                "",
		"destination: {name: eks}":                                                      "blocked spec.destination",
		"destination: {name: gke}":                                                      "differs command gke-gcloud-auth-plugin in cluster Secret s",
		"destination: {name: aks}":                                                      "",
		"destination: {name: unknown}, project: signed, source: {repoURL: a}":           "blocked spec.sourceIntegrity of project signed",
		"destination: {name: x}, source: {repoURL: 'https://git.example/team/app-one'}": "differs repo-creds Secret s no longer covers https://git.example/team/app-one",
	} {
		expect(t, body, feature.Foresee(s, decode[api.Application](t, "spec: {"+body+"}"), "argocd"), want)
	}
}

func TestKeysOfTheSettings(t *testing.T) {
	s := settings.Parse(settings.Input{ConfigMaps: []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: settings.ConfigName}, Data: map[string]string{
		"url": "https://cd.example", "resource.customizations.ignoreResourceUpdates.all": "x", "exec.enabled": "false",
		"dex.config": "connectors: []", "ga.trackingid": "x", "timeout.reconciliation": "soon", "jsonnet.enable": "false",
	}}}})
	expect(t, "settings", feature.OfSettings(s), "differs dex.config; missing ga.trackingid; missing timeout.reconciliation in argocd-cm")
}

func TestTheSetControllerRefusesJustTheGeneratorsThatTheTableBlocks(t *testing.T) {
	for generator, want := range map[string]string{
		"{list: {elements: []}, selector: {}}": "",
		"{scmProvider: {gitea: {}}}":           "",
		"{matrix: {generators: [{list: {elements: [{a: b}]}}, {scmProvider: {bitbucket: {}}}]}}": "blocked generator scmProvider.bitbucket",
		"{pullRequest: {gitea: {}}}":    "",
		"{clusterDecisionResource: {}}": "",
	} {
		set := decode[api.ApplicationSet](t, "spec: {generators: ["+generator+"]}")
		expect(t, generator, feature.OfSet(set), want)
		failures := fmt.Sprint(new(generators.Expander).Expand(t.Context(), generators.Environment{}, set).Failures)
		if strings.Contains(failures, "not supported") != (want != "") {
			t.Errorf("%s: the controller says %s", generator, failures)
		}
	}
}
