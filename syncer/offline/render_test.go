package offline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/test/sandbox/gitserver"
)

func TestMain(m *testing.M) {
	RenderWorker()
	os.Exit(m.Run())
}

func directoryOf(t *testing.T, files gitserver.Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func printed(rendered Rendered, err error) string {
	var text strings.Builder
	if err == nil {
		err = rendered.WriteYAML(&text)
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return text.String()
}

func TestEnclosingCheckoutIsTheRepository(t *testing.T) {
	t.Parallel()
	const a, b = "apiVersion: v1\ndata:\n  \"on\": \"yes\"\nkind: ConfigMap\nmetadata:\n  name: a\n", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\nspec: 12345678901234567\n"
	dir := directoryOf(t, gitserver.Files{
		"repo/.git/HEAD": "", "repo/base/kustomization.yaml": "resources: [a.yaml]", "repo/base/a.yaml": a + "---\n" + b,
		"repo/prod/kustomization.yaml": "resources: [../base]", "repo/out/kustomization.yaml": "resources: [../../beside]", "beside/kustomization.yaml": "resources: []",
	})
	if got := printed(RenderDirectory(t.Context(), filepath.Join(dir, "repo/prod"), RenderOptions{})); got != a+"---\n"+b {
		t.Errorf("printed\n%s", got)
	}
	for directory, want := range map[string]string{"repo/out": "outside the repository", "absent": "is not a directory"} {
		if got := printed(RenderDirectory(t.Context(), filepath.Join(dir, directory), RenderOptions{})); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", directory, got)
		}
	}
}

func TestCheckoutStandsInForTheRepositoryItIsACloneOf(t *testing.T) {
	t.Parallel()
	charts := gitserver.Start(t, gitserver.Options{}).Repo(t, "charts")
	charts.Commit(gitserver.Files{
		"web/Chart.yaml":       "name: web\nversion: 1.0.0",
		"web/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}-{{ .Release.Namespace }}-{{ .Values.color }}'}}",
	})
	dir := directoryOf(t, gitserver.Files{
		".git/HEAD": "ref: refs/heads/main\n", ".git/config": "[remote \"origin\"]\n\turl = git@git.invalid:team/config.git\n", "prod.yaml": "color: green",
		"app.yaml": "\ufeffapiVersion: argoproj.io/v1alpha1\r\nkind: Application\r\nmetadata: {name: shop}\r\nspec:\r\n  destination: {namespace: prod}\r\n  sources:\r\n" +
			"  - {repoURL: '" + charts.URL + "', path: web, helm: {valueFiles: [$config/prod.yaml]}}\r\n  - {repoURL: 'https://git.invalid/team/config', ref: config}\r\n",
		"none.yaml": "# nothing\n",
	})
	for file, want := range map[string]string{"app.yaml": "name: shop-prod-green", "none.yaml": "holds 0 Applications"} {
		if got := printed(RenderApp(t.Context(), filepath.Join(dir, file), dir, RenderOptions{})); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", file, got)
		}
	}
}
