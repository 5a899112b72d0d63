package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

type checkReport struct {
	Items []struct {
		Namespace, Name, Verdict, Unrendered string
		InstallsArgoCD                       bool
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
		if item.Unrendered != "" {
			verdicts[item.Name] += ", spec only"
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
		"typo": "differs", "argo": "differs, installs Argo CD, spec only",
		"narrow": "blocked, installs Argo CD, spec only", "broken": "blocked", "vault": "blocked", "plugin": "differs, spec only", "hosted": "blocked, spec only",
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
	for _, test := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{fine}, 0, "1 checked: 1 work"},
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
	mark := h.Cluster.Mark()
	verdicts, report, code := runCheck(t, h, "--kubeconfig", h.Kubeconfig, "-n", h.Namespace)
	for app, want := range map[*harness.App]string{plain: "works", option: "differs", plugin: "differs", claimed: "differs", argo: "differs, installs Argo CD"} {
		if got := verdicts[app.Name]; got != want+", spec only" {
			t.Errorf("%s: got %q, want %q", app.Name, got, want)
		}
	}
	// The check sees the apps of every test on this cluster, and any that is blocked sets the exit code.
	wantCode := 0
	for _, item := range report.Items {
		if item.Verdict == "blocked" {
			wantCode = 1
		}
	}
	if writes := h.Writes(mark); code != wantCode || len(writes) > 0 {
		t.Errorf("exit code %d, writes %v, verdicts %v", code, writes, verdicts)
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
}
