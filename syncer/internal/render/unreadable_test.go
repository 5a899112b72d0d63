package render

import (
	"strings"
	"testing"
)

func TestAnUnreadableFileIsAnErrorThatNamesIt(t *testing.T) {
	shared := files{"shared/a.yaml": configMap("a", "x")}
	rows := map[string]row{}
	for cause, text := range map[string]string{
		"git-crypt":     "\x00GITCRYPT\x00\x8f\x01\xe3",
		"Ansible Vault": "$ANSIBLE_VAULT;1.1;AES256\r\n62313365396662343061393464336163\r\n",
		"Git LFS":       "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 120\n",
		"leads nowhere": "-> UP/shared/gone.yaml",
		"saved as text": "UP/shared/a.yaml",
	} {
		add := func(where, file string, r row) {
			r.app[file], r.root = strings.Replace(text, "UP/", strings.Repeat("../", 1+strings.Count(file, "/")), 1), shared
			if r.err = []string{"app/" + file, cause}; cause == "leads nowhere" && strings.HasPrefix(where, "Kustomize") {
				r.err = []string{file}
			}
			rows[cause+" in "+where] = r
		}
		add("a directory", "a.yaml", row{app: files{"b.yaml": configMap("b", "x")}})
		add("JSON", "a.json", row{app: files{}})
		add("an override", ".argocd-source.yaml", row{app: chart("x", nil)})
		add("a template", "templates/_all.tpl", row{app: chart("x", nil)})
		add("values", "values.yaml", row{app: chart("x", nil)})
		add("optional values", "prod.yaml", row{app: chart("x", files{".helmignore": "prod.yaml"}), options: "helm: {valueFiles: [prod.yaml], ignoreMissingValueFiles: true}"})
		add("a chart's file", "conf/app.yaml", row{app: chart(`{{ len (.Files.Get "conf/app.yaml" | fromYaml) }}`, nil)})
		add("a subchart", "charts/db", row{app: chart("x", nil)})
		add("Kustomize's resources", "a.yaml", row{app: files{"kustomization.yaml": "resources: [a.yaml]"}})
		add("Kustomize's files", "key.pem", row{app: files{"kustomization.yaml": "secretGenerator: [{name: a, files: [key.pem]}]"}})
		add("Kustomize's envs", "a.env", row{app: files{"kustomization.yaml": "configMapGenerator: [{name: a, envs: [a.env]}]"}})
		add("Kustomize itself", "kustomization.yaml", row{app: files{"b.yaml": configMap("b", "x")}})
	}
	for name, text := range map[string]string{
		"age":                   "-----BEGIN AGE ENCRYPTED FILE-----\nYWdlLWVuY3J5cHRpb24=\n-----END AGE ENCRYPTED FILE-----\n",
		"SOPS as one blob":      `{"data": "` + ciphertext + `", "sops": {}}`,
		"random bytes":          "\x8c\x0d\x04\x09\x03\x02",
		"zeros":                 "\x00\x00\x00\x00",
		"a link to what's gone": "../gone/a.yaml",
	} {
		rows[name] = row{app: files{"a.yaml": text}, err: []string{"app/a.yaml"}}
	}
	rows["a file that the chart does not use"] = row{app: chart("x", files{"logo.png": "version https://git-lfs.github.com/spec/v1\n", "other.yaml": "\x00GITCRYPT\x00"}), want: "web=x"}
	checkRows(t, rows)
}

func TestAManifestCutAnywhereIsNeverPassedOver(t *testing.T) {
	t.Parallel()
	for _, whole := range []string{
		configMap("a", "x"), "apiVersion: v1\ndata:\n  value: \"x\"\nkind: ConfigMap\nmetadata:\n  name: a\n", "kind: ConfigMap\napiVersion: v1\nmetadata: {name: a}\n",
	} {
		for length := 1; length < len(whole); length++ {
			if result, err := (row{app: files{"a.yaml": whole[:length]}}).start(t).render(); err == nil && len(result.Manifests) == 0 {
				t.Errorf("%q was skipped", whole[:length])
			}
		}
	}
}
