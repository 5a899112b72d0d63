package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

type checkReport struct {
	Items []struct {
		Namespace, Name, Verdict, Unrendered string
		InstallsArgoCD, Tried                bool
		Changes                              []model.TrialChange
	}
	Notes []string
}

// runCheck returns the exit code, and for each item its verdict and marks.
func runCheck(t *testing.T, h *harness.Headway, args ...string) (map[string]string, checkReport, int) {
	t.Helper()
	result := h.Run(append([]string{"check", "-o", "json"}, args...)...)
	var report checkReport
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	verdicts := map[string]string{}
	for _, item := range report.Items {
		verdicts[item.Name] += item.Verdict
		if item.InstallsArgoCD {
			verdicts[item.Name] += ", installs Argo CD"
		}
	}
	return verdicts, report, result.Code
}

func checkoutOf(t *testing.T, files harness.Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// fleetApp is an Application of a checkout. Source is the inside of a YAML flow mapping.
func fleetApp(name, source string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: %s
spec: {project: default, destination: {name: in-cluster}, source: {repoURL: "https://git.invalid/fleet", %s}}
`, name, source)
}

func fleetSet(name, generator string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: %s}
spec:
  generators: [%s]
  template:
    metadata: {name: "team-{{path.basename}}"}
    spec: {project: default, destination: {name: in-cluster}, source: {repoURL: "https://git.invalid/fleet", path: "{{path}}"}}
`, name, generator)
}

func TestCheckOfACheckout(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	remote := h.Git.Repo(t, sandboxtest.UniqueName(t))
	windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(fleetApp("windows", "path: web"), "\n", "\r\n"))
	dir := checkoutOf(t, harness.Files{
		"apps/all.yaml": harness.Documents(
			fleetApp("root", "path: apps"), fleetApp("web", "path: web"), fleetApp("typo", "path: web, helms: {}"), fleetApp("broken", "path: broken"),
			fleetApp("plugin", "path: web, plugin: {name: tanka}"), fleetApp("vault", "path: vault"), fleetApp("argo", "path: argo/prod"),
			fleetSet("teams", `{git: {repoURL: "https://git.invalid/fleet", directories: [{path: "teams/*"}]}}`), fleetSet("hosted", "{scmProvider: {bitbucket: {}}}"),
		),
		"apps/narrow.yaml": harness.Documents(strings.Replace(fleetApp("narrow", "path: argo/base"), "default", "narrow", 1),
			"apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: narrow}\nspec: {sourceRepos: ['https://git.invalid/*'], destinations: [{name: '*', namespace: '*'}]}"),
		"apps/windows.yaml":            windows,
		"web/a.yaml":                   harness.Deployment("web", "shop:1"),
		"broken/kustomization.yaml":    "resources: [absent.yaml]",
		"vault/a.yaml":                 harness.ConfigMap("db", "<path:secret/db#password>"),
		"teams/a/a.yaml":               harness.ConfigMap("a", "1"),
		"argo/prod/kustomization.yaml": "resources: [../base]",
		"argo/base/kustomization.yaml": "resources: ['" + remote.URL + "//argoproj/argo-cd/manifests']",
		"argo/values.yaml":             "configs: {cm: {create: true, dex.config: 'connectors: []'}}",
		"bootstrap/Chart.yaml":         "apiVersion: v2\nname: bootstrap\nversion: 1.0.0",
		"bootstrap/templates/app.yaml": fleetApp("{{ .Chart.Name }}-child", "path: web"),
		"notes/app.yaml":               "kind: Application\nmetadata: {% name %}",
	})
	verdicts, report, code := runCheck(t, h, dir)
	want := map[string]string{
		"root": "works", "web": "works", "windows": "works", "teams": "works", "team-a": "works", "bootstrap-child": "works",
		"typo": "differs", "argo": "unknown, installs Argo CD",
		"narrow": "blocked, installs Argo CD", "broken": "blocked", "vault": "blocked", "plugin": "unknown", "hosted": "blocked",
	}
	if !reflect.DeepEqual(verdicts, want) || code != 1 || !strings.Contains(fmt.Sprint(report.Notes), "notes/app.yaml") {
		t.Errorf("exit code %d, notes %q\n got %v\nwant %v", code, report.Notes, verdicts, want)
	}
	if text := h.Run("check", dir).Stdout; !harness.HoldsAll(text, "spec.source.plugin tanka", "spec.source.helms", "absent.yaml", "dex.config", "generator scmProvider", "project narrow does not allow", "4 blocked") {
		t.Errorf("the report says:\n%s", text)
	}
	if requests := remote.Requests(); requests != (gitserver.Requests{}) {
		t.Errorf("the check fetched: %+v", requests)
	}
}

func TestCheckExitCodes(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	fine := checkoutOf(t, harness.Files{"app.yaml": fleetApp("web", "path: web"), "web/a.yaml": harness.ConfigMap("a", "1")})
	remote := checkoutOf(t, harness.Files{"app.yaml": fleetApp("web", "chart: absent, targetRevision: 1.0.0")})
	for _, test := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{fine}, 0, "1 checked: 1 work"},
		{[]string{fine, "--strict"}, 0, "0 unknown"},
		{[]string{remote}, 0, "1 unknown"},
		{[]string{remote, "--strict"}, 1, "Pass --fetch"},
		{[]string{fine, "--values", filepath.Join(fine, "web/a.yaml")}, 2, "in no chart's directory"},
		{[]string{fine, "--root", filepath.Join(fine, "web/a.yaml")}, 2, "holds no Application"},
		{[]string{t.TempDir()}, 2, "holds no Application"},
		{[]string{filepath.Join(fine, "absent")}, 2, "is not a directory"},
		{[]string{fine, "-o", "xml"}, 2, "expected one of"},
		{[]string{"--kubeconfig", filepath.Join(fine, "absent")}, 2, "read the kubeconfig"},
	} {
		if got := h.Run(append([]string{"check"}, test.args...)...); got.Code != test.code || !strings.Contains(got.Stdout+got.Stderr, test.says) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestCheckOfAClusterWritesNothingAndAgreesWithTheController(t *testing.T) {
	t.Parallel()
	harness.Shared(t) // It installs the CRDs.
	h := harness.Start(t, harness.Options{Stopped: true, Setup: harness.Settings(map[string]string{"url": "https://cd.example"})})
	plain := h.NewApp(oneConfigMap(), harness.AutoSync)
	option := h.NewApp(oneConfigMap(), harness.AutoSync, harness.SyncOptions("CreateNamespace=True"))
	plugin := h.NewApp(oneConfigMap(), harness.AutoSync, func(app *api.Application) { app.Spec.Source.Plugin = &api.Plugin{Name: "tanka"} })
	claimed := h.NewApp(oneConfigMap(), harness.AutoSync, func(app *api.Application) { app.Status.SourceType = api.SourcePlugin })
	argo := h.NewApp(oneConfigMap(), func(app *api.Application) {
		app.Status.Resources = []api.ResourceStatus{{Group: "apps", Kind: "StatefulSet", Name: "argocd-application-controller"}}
	})
	invalid := h.NewApp(harness.Files{"a.yaml": "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 70000}]}}"})
	broken := h.NewApp(harness.Files{"kustomization.yaml": "resources: [absent.yaml]"})
	down := h.NewApp(oneConfigMap(), func(app *api.Application) { app.Spec.Source.RepoURL = "http://127.0.0.1:1/down.git" })
	ran := filepath.Join(t.TempDir(), "ran")
	h.Kube.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: exec, labels: {argocd.argoproj.io/secret-type: cluster}},
		stringData: {name: exec, server: "https://127.0.0.1:1", config: '{"execProviderConfig": {"command": "/usr/bin/touch", "args": [%q]}}'}}`, ran))
	commanded := h.NewApp(oneConfigMap(), harness.To("exec"))
	set := h.NewSet(oneConfigMap(), `
generators: [{list: {elements: [{name: one}]}}]
template:
  metadata: {name: "__APP__-{{name}}"}
  spec: {project: default, source: {repoURL: __REPO__, targetRevision: main, path: .}, destination: {name: in-cluster, namespace: __APP__}}`)
	h.Kube.Apply(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default}, spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}]}}`)
	check := func(want map[string]string) {
		t.Helper()
		mark := h.Cluster.Mark()
		verdicts, report, code := runCheck(t, h, "--kubeconfig", h.Kubeconfig, "-n", h.Namespace)
		for _, item := range report.Items {
			for _, change := range item.Changes {
				verdicts[item.Name] += fmt.Sprint("; ", change.Action, " ", change.Ref.Name, change.Fields)
			}
			if wanted, ours := want[item.Name]; ours && (verdicts[item.Name] != wanted || item.Tried == strings.HasPrefix(wanted, "unknown")) {
				t.Errorf("%s: got %q, want %q: %+v", item.Name, verdicts[item.Name], wanted, item)
			}
			delete(want, item.Name)
		}
		if writes := h.Writes(mark); code != 1 || len(want) > 0 || len(writes.Real()) > 0 || len(writes.DryRuns()) == 0 {
			t.Errorf("exit code %d, not listed %v, writes:\n%s", code, want, writes)
		}
	}
	check(map[string]string{
		plain.Name: "works; create a[]", option.Name: "differs; create a[]", argo.Name: "differs, installs Argo CD; create a[]",
		plugin.Name: "unknown", claimed.Name: "unknown", down.Name: "unknown", invalid.Name: "blocked; create a[]", broken.Name: "blocked",
		set.Name: "differs; create " + set.Name + "-one[]", commanded.Name: "unknown",
	})
	if _, err := os.Stat(ran); err == nil {
		t.Error("the check ran a command that a Secret names")
	}

	h.Start()
	plain.WaitSynced()
	option.WaitCondition(api.ManifestWarning, "CreateNamespace=True")
	option.WaitSynced()
	plugin.WaitCondition(api.ComparisonError, "tanka", "its sidecar has not started")
	if claimed.WaitCondition(api.ComparisonError, "picks by discovery"); claimed.Exists("ConfigMap/a") || plugin.Exists("ConfigMap/a") {
		t.Error("an app was synced without its plugin")
	}
	claimed.Update(func(app *api.Application) { app.Spec.Source.Directory = &api.Directory{} })
	claimed.WaitSynced()

	set.App("one").WaitFor("be compared", func(app *api.Application) bool { return app.Status.Sync.Status == api.OutOfSync })
	h.Stop()
	claimed.Patch("ConfigMap/a", "data: {value: drifted}")
	check(map[string]string{plain.Name: "works", set.Name: "works", claimed.Name: "differs; update a[/data/value]"})
}

func TestCheckSaysOnlyWhatItKnowsAndFetchesWhenAsked(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	other := h.Git.Repo(t, sandboxtest.UniqueName(t))
	of := func(url, app string) string { return strings.ReplaceAll(app, "https://git.invalid/fleet", url) }
	other.Commit(harness.Files{
		"web/kustomization.yaml": "resources: [absent.yaml]", "teams/far/a.yaml": harness.ConfigMap("a", "1"),
		"root/Chart.yaml": "apiVersion: v2\nname: root\nversion: 1.0.0", "root/values.yaml": "child: far-child",
		"root/templates/app.yaml": fleetApp("{{ .Values.child }}", "path: web"),
	})
	goTemplate := func(set string) string { return strings.Replace(set, "spec:\n", "spec:\n  goTemplate: true\n", 1) }
	fixed := func(set, path string) string {
		return strings.NewReplacer("{{path}}", path, "{{path.basename}}", "{{.name}}").Replace(set)
	}
	dir := checkoutOf(t, harness.Files{
		"apps.yaml": harness.Documents(
			fleetApp("web", "path: web"), fleetApp("also", "path: web"),
			of(other.URL, fleetApp("same-path", "path: web")), of(other.URL, fleetApp("far-root", "path: root")),
			of(other.URL, fleetApp("no-branch", "path: root, targetRevision: absent")), of("http://127.0.0.1:1/down", fleetApp("down", "path: web")),
			of(other.URL, fleetSet("far-teams", `{git: {repoURL: "https://git.invalid/fleet", directories: [{path: "teams/*"}]}}`)),
			goTemplate(fixed(fleetSet("by-label", "{clusters: {selector: {matchLabels: {env: prod}}}}"), "web")),
			goTemplate(fixed(fleetSet("bad-source", "{pullRequest: {github: {owner: a, repo: b}}}"), "broken")),
			goTemplate(fixed(fleetSet("bad-syntax", "{plugin: {configMapRef: {name: a}}}"), "{{ .name")),
		),
		"web/a.yaml": harness.ConfigMap("a", "1"), "broken/kustomization.yaml": "resources: [absent.yaml]",
		"boot/Chart.yaml": "apiVersion: v2\nname: boot\nversion: 1.0.0", "boot/values-prod.yaml": "apps: [prod-child]",
		"boot/templates/apps.yaml": "{{ range .Values.apps }}\n---\n" + fleetApp("{{ . }}", "path: web") + "{{ end }}",
		"operator.yaml": `{apiVersion: argoproj.io/v1beta1, kind: ArgoCD, metadata: {name: gitops}, spec: {sourceNamespaces: [team], redis: {},
			repo: {resources: {}, env: []}, gaTrackingID: x, extraConfig: {exec.enabled: "true"}, cmdParams: {server.rootpath: /cd}}}`,
		"params.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cmd-params-cm}, data: {otlp.address: a, redis.server: b, server.insecure: 'true'}}",
	})
	expect := func(want map[string]string, args ...string) checkReport {
		t.Helper()
		verdicts, report, _ := runCheck(t, h, append(args, dir, "--repo", "https://git.invalid/fleet.git")...)
		if !reflect.DeepEqual(verdicts, want) {
			t.Errorf("with %v:\n got %v\nwant %v\n%+v", args, verdicts, want, report)
		}
		return report
	}
	want := map[string]string{
		"web": "works", "also": "works", "same-path": "unknown", "far-root": "unknown", "no-branch": "unknown", "down": "unknown",
		"far-teams": "unknown", "by-label": "unknown", "bad-source": "blocked", "bad-syntax": "blocked",
	}
	if notes := fmt.Sprint(expect(want).Notes); !harness.HoldsAll(notes, "values-prod.yaml", "--values") || other.Requests() != (gitserver.Requests{}) {
		t.Errorf("the notes are %s, and the requests %+v", notes, other.Requests())
	}
	text := h.Run("check", dir).Stdout
	if !harness.HoldsAll(text, "ArgoCD gitops", "spec.sourceNamespaces", "spec.repo.env", "ga.trackingid", "exec.enabled", "server.rootpath in", "otlp.address in") ||
		strings.Contains(text, "spec.redis") || !strings.Contains(text, "works: the settings redis.server, server.insecure\n") {
		t.Errorf("the report says:\n%s", text)
	}

	maps.Copy(want, map[string]string{
		"same-path": "blocked", "far-root": "works", "far-child": "works", "no-branch": "blocked", "far-teams": "works", "team-far": "works", "prod-child": "works",
	})
	if notes := fmt.Sprint(expect(want, "--fetch", "--values", filepath.Join(dir, "boot/values-prod.yaml")).Notes); strings.Contains(notes, "values-prod.yaml") {
		t.Errorf("the notes are %s", notes)
	}
	root := checkoutOf(t, harness.Files{"root.yaml": harness.Documents(
		fleetApp("boot", "path: boot, helm: {valueFiles: [values-prod.yaml]}"), fleetApp("release", "path: broken, targetRevision: release-1"),
	)})
	if verdicts, _, _ := runCheck(t, h, dir, "--root", filepath.Join(root, "root.yaml")); verdicts["prod-child"] != "works" || verdicts["release"] != "unknown" || verdicts["same-path"] != "unknown" {
		t.Errorf("with a root, and no word of the repository: %v", verdicts)
	}
}

func TestCheckBlocksNothingOnAGuess(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	overlay := func(base, more string) string {
		return "resources: [" + base + more + "]\npatches: [{target: {kind: Application}, patch: '- {op: replace, path: /spec/source/path, value: web}'}]"
	}
	dir := checkoutOf(t, harness.Files{
		"web/a.yaml": harness.ConfigMap("a", "1"), "plain.yaml": fleetApp("plain", "path: absent"),
		"project.yaml":      "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default, namespace: argocd}, spec: {sourceRepos: ['*'], destinations: [{name: '*', namespace: '*'}]}}",
		"other-argocd.yaml": fleetApp("staging\n  namespace: argocd-staging", "path: web"),
		// An overlay fills in what its base leaves open.
		"base/kustomization.yaml": "resources: [app.yaml]", "base/app.yaml": fleetApp("patched", "path: to-be-patched"), "prod/kustomization.yaml": overlay("../base", ""),
		"far/kustomization.yaml": overlay("app.yaml", ", 'https://git.invalid/other//base'"), "far/app.yaml": fleetApp("unpatched", "path: to-be-patched"),
		"torn/kustomization.yaml": "resources: [app.yaml", "torn/app.yaml": fleetApp("torn", "path: to-be-patched"),
		"beside/kustomization.yaml": "configMapGenerator: [{name: a}]", "beside/app.yaml": fleetApp("beside", "path: beside"),
		"charted/kustomization.yaml": "helmCharts: [{name: argocd-apps, repo: 'https://charts.invalid'}]",
		// The default values name no environment.
		"boot/Chart.yaml": "apiVersion: v2\nname: boot\nversion: 1.0.0", "boot/values-prod.yaml": "env: prod",
		"boot/templates/apps.yaml": harness.Documents(fleetApp("by-env", `path: "envs/{{ .Values.env }}/web"`), fleetApp("parent", "path: children")),
		"envs/prod/web/a.yaml":     harness.ConfigMap("a", "1"),
		"children/Chart.yaml":      "apiVersion: v2\nname: children\nversion: 1.0.0", "children/templates/app.yaml": fleetApp("child", "path: absent"),
		"set.yaml": strings.NewReplacer("{{path}}", "envs/{{metadata.labels.env}}/web", "{{path.basename}}", "{{name}}").Replace(fleetSet("each", "{clusters: {}}")),
	})
	want := map[string]string{
		"plain": "blocked", "staging": "works", "torn": "unknown", "beside": "works", "patched": "works", "unpatched": "unknown", "by-env": "unknown", "parent": "works", "child": "unknown", "each": "unknown", "team-in-cluster": "unknown",
	}
	verdicts, report, _ := runCheck(t, h, dir, "--repo", "https://git.invalid/fleet")
	if !reflect.DeepEqual(verdicts, want) || !harness.HoldsAll(fmt.Sprint(report.Notes), "kustomization far", "kustomization torn", "kustomization charted") {
		t.Errorf("notes %q\n got %v\nwant %v", report.Notes, verdicts, want)
	}
	maps.Copy(want, map[string]string{"by-env": "works", "child": "blocked"})
	if verdicts, _, _ := runCheck(t, h, dir, "--repo", "https://git.invalid/fleet", "--values", filepath.Join(dir, "boot/values-prod.yaml")); !reflect.DeepEqual(verdicts, want) {
		t.Errorf("with the real values:\n got %v\nwant %v", verdicts, want)
	}
}

func TestCheckMissesNoAppForASourceThatOnlyLendsItsFiles(t *testing.T) {
	t.Parallel()
	dir := checkoutOf(t, harness.Files{
		"kustomization.yaml": "resources: [inner.yaml]", "inner.yaml": fleetApp("inner", "path: web"), "web/a.yaml": harness.ConfigMap("a", "1"),
		"apps/lent.yaml": `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: lent}, spec: {project: default, destination: {name: in-cluster},
			sources: [{repoURL: "https://git.invalid/fleet", path: web}, {repoURL: "https://git.invalid/fleet", ref: values}]}}`,
	})
	want := map[string]string{"lent": "works", "inner": "works"}
	if verdicts, report, _ := runCheck(t, harness.Shared(t), dir, "--repo", "https://git.invalid/fleet"); !reflect.DeepEqual(verdicts, want) {
		t.Errorf("got %v, with the notes %q", verdicts, report.Notes)
	}
}
