package offline

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const matrixSet = `
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: fleet}
spec:
  generators:
    - matrix:
        generators:
          - clusters: {selector: {matchLabels: {env: prod}}}
          - git: {repoURL: "https://git.invalid/fleet.git", revision: main, directories: [{path: "apps/*"}]}
  template:
    metadata: {name: "{{name}}-{{path.basename}}"}
    spec: {project: default, source: {repoURL: "https://git.invalid/fleet.git", path: "{{path}}"}, destination: {server: "{{server}}"}}
---
`

const prodCluster = `
apiVersion: v1
kind: Secret
metadata: {name: eu, labels: {argocd.argoproj.io/secret-type: cluster, env: prod}}
stringData: {name: eu, server: "https://eu.invalid"}
---
`

func TestRenderSets(t *testing.T) {
	tests := []struct{ file, names, warning, failure string }{
		{file: matrixSet + prodCluster, names: "eu-db eu-web"},
		{file: matrixSet, warning: "add their Secrets to the file"},
		{file: prodCluster, failure: "holds no ApplicationSet"},
		{file: strings.Replace(matrixSet, "-{{path.basename}}", "", 1) + prodCluster, failure: "set fleet: app eu: 2 results give this name"},
		{file: matrixSet + strings.Replace(matrixSet, "name: fleet", "name: other", 1) + prodCluster, failure: "set other: app eu-db: the ApplicationSet fleet makes it too"},
		{file: strings.Replace(matrixSet, "clusters:", "cluster:", 1), failure: "cluster: there is no such generator"},
	}
	for _, test := range tests {
		dir := t.TempDir()
		file := filepath.Join(dir, "set.yaml")
		if err := errors.Join(os.MkdirAll(dir+"/apps/web", 0o700), os.MkdirAll(dir+"/apps/db", 0o700), os.WriteFile(file, []byte(test.file), 0o600)); err != nil {
			t.Fatal(err)
		}
		rendered, err := RenderSets(t.Context(), file, dir)
		if err != nil || test.failure != "" {
			if err == nil || test.failure == "" || !strings.Contains(err.Error(), test.failure) {
				t.Errorf("error %v; want %q", err, test.failure)
			}
			continue
		}
		var out strings.Builder
		if err := rendered.WriteYAML(&out); err != nil {
			t.Fatal(err)
		}
		names, warnings := strings.Join(regexp.MustCompile(`eu-\w+`).FindAllString(out.String(), -1), " "), strings.Join(rendered.Warnings(), "\n")
		if names != test.names || !strings.Contains(warnings, test.warning) || (warnings == "") != (test.warning == "") {
			t.Errorf("apps %q and warnings %q; want %q and %q", names, warnings, test.names, test.warning)
		}
	}
}
