package render

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const jsonObject = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}`

func TestDirectory(t *testing.T) {
	tree := files{
		"b.yml": configMap("b", "x"), "a.yaml": configMap("a", "x"), ".hidden.yaml": configMap("hidden", "x"), "c.json": jsonObject,
		"notes.txt": configMap("txt", "x"), "sub/d.yaml": configMap("d", "x"),
	}
	checkRows(t, map[string]row{
		"reads manifests in order": {app: tree, want: "hidden=x, a=x, b=x, json"},
		"recurse":                  {app: tree, options: "directory: {recurse: true}", want: "hidden=x, a=x, b=x, json, d=x"},
		"exclude beats include":    {app: tree, options: `directory: {recurse: true, include: "{*.yaml,b.yml}", exclude: "{a,.}*"}`, want: "b=x, d=x"},
		"any extension":            {app: tree, options: "directory: {disableExtensionFilter: true, include: '*.txt'}", want: "txt=x"},
		"bad glob":                 {app: tree, options: "directory: {include: '[a'}", err: []string{"directory.include"}},
		"skips what is no manifest": {want: "a=x", app: files{
			"a.yaml": configMap("a", "x"), "values.yaml": "kind: DaemonSet\nreplicas: 2\n", "list.yaml": "- 1\n", "broken.yaml": "a: [\n", "empty.yaml": "",
			"package.json": `{"name": "x"}`, "skip.yaml": "# +argocd:skip-file-rendering\n" + configMap("{{ x }}", "x"), "._a.yaml": "\x00\x05\x16\x07", "grafana.yaml": "apiVersion: 1\ndatasources: []\n",
		}},
		"unpacks lists": {want: "json, json2", app: files{
			"a.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + jsonObject + "\n---\napiVersion: v1\nkind: List\nitems:\n",
			"b.json": "[" + strings.Replace(jsonObject, "json", "json2", 1) + "]",
		}},
		"follows a link within the repository": {app: files{"a.yaml": "-> ../shared/a.yaml"}, root: files{"shared/a.yaml": configMap("a", "x")}, want: "a=x"},
		"reads YAML as Kubernetes does": {
			app:  files{"a.yaml": configMap("a", "x") + "spec: {on: yes, 80: 010, big: 12345678901234567, date: 2024-01-01, <<: {merged: 1.0}}\n"},
			want: "a=x", json: []string{`{"80":8,"big":12345678901234567,"date":"2024-01-01","merged":1,"true":true}`},
		},
		"the later of two wins": {
			app:  files{"a.yaml": configMap("a", "first"), "b.yaml": "---\n" + strings.Replace(configMap("a", "second"), "data:\n  value", "  namespace: prod\ndata:\n  value", 1)},
			want: "a=second", warning: "ConfigMap prod/a is declared in app/a.yaml:1 and again in app/b.yaml:2",
		},
	})
}

func TestErrorsNameFileAndLine(t *testing.T) {
	good := configMap("a", "x")
	broken := func(text string, want ...string) row { return row{app: files{"a.yaml": text}, err: want} }
	checkRows(t, map[string]row{
		"indented too far":      broken(strings.Replace(good, "kind:", "  kind:", 1), "app/a.yaml:2:", "indentation"),
		"indented too little":   broken(good+" other: y\n", "app/a.yaml:7:", "indentation"),
		"first line indented":   broken("  "+good, "app/a.yaml:2:", "indentation"),
		"in a later document":   broken(good+"---\n# note\n"+good+"\tx: y\n", "app/a.yaml:15:", "tab"),
		"no object after one":   broken(good+"---\n\nreplicas: 2\n", "app/a.yaml:9:", "not a Kubernetes object"),
		"misspelt kind":         broken(strings.Replace(good, "kind", "knid", 1), "app/a.yaml:1:", "no kind"),
		"no name":               broken(strings.Replace(good, "name", "title", 1), "app/a.yaml:1:", "no metadata.name"),
		"number for annotation": broken(strings.Replace(good, "\ndata", "\n  annotations: {wave: 1}\ndata", 1), "app/a.yaml:1:", "annotations.wave must be a string"),
		"template":              broken(configMap("a", "{{ .Values.x }}"), "app/a.yaml:1:", "quote values"),
		"no-break space":        broken(strings.Replace(good, "kind: ", "kind:\u00a0", 1), "app/a.yaml:2:", "no-break space"),
		"merge conflict":        broken(good+"<<<<<<< HEAD\n  a: b\n=======\n", "app/a.yaml:"),
		"JSON":                  {app: files{"a.json": "{\n\"kind\": \"ConfigMap\",\n}"}, err: []string{"app/a.json:3:", "invalid JSON"}},
		"missing path":          {root: files{"other/a.yaml": good}, err: []string{"app: app path does not exist"}},
		"path is a file":        {root: files{"app": good}, err: []string{`path "app" is a file`}},
	})
}

func TestSourceType(t *testing.T) {
	all := chart("helm", files{"kustomization.yaml": "# +argocd:skip-file-rendering\nresources: [a.yaml]\n", "a.yaml": configMap("a", "x"), "b.yaml": configMap("b", "x")})
	override := func(more files) files {
		more["values.yaml"] = "a: chart\nb: chart\n"
		return chart("{{ .Values.a }} {{ .Values.b }}", more)
	}
	checkRows(t, map[string]row{
		"kustomization beats chart":   {app: all, want: "a=x"},
		"empty blocks decide nothing": {app: all, options: "helm: {}\ndirectory: {recurse: false, jsonnet: {}}", want: "a=x"},
		"a block decides":             {app: all, options: "helm: {releaseName: x}", want: "web=helm"},
		"directory options decide":    {app: all, options: "directory: {include: '?.yaml'}", want: "a=x, b=x"},
		"two blocks":                  {app: all, options: "helm: {releaseName: x}\nkustomize: {namePrefix: x}", err: []string{"both Helm and Kustomize"}},
		"plugin":                      {app: all, options: "plugin: {name: vault}", err: []string{"a config management plugin renders it"}},
		"override files beat the app, and replace lists whole": {
			app: override(files{
				".argocd-source.yaml":      "path: elsewhere\nhelm: {parameters: [{name: b, value: shared}]}\n",
				".argocd-source-shop.yaml": "helm: {parameters: [{name: a, value: own}]}\n",
			}),
			options: "helm: {parameters: [{name: b, value: app}]}", want: "web=own chart",
		},
		"broken override file": {app: override(files{".argocd-source.yaml": "helm:\n  a: b\n c: d\n"}), err: []string{"app/.argocd-source.yaml:3:"}},
	})
}

func TestJsonnet(t *testing.T) {
	lib := `{ make(name, value): { apiVersion: "v1", kind: "ConfigMap", metadata: { name: name }, data: { value: value } } }`
	checkRows(t, map[string]row{
		"variables and libraries": {
			app: files{
				"main.jsonnet":    `function(n, text) [(import "lib.libsonnet").make(std.extVar("app") + i, text + (import "own.libsonnet")) for i in std.range(1, n)]`,
				"own.libsonnet":   `std.extVar("code").a`,
				"other.libsonnet": "not read",
			},
			root:    files{"vendor/lib.libsonnet": lib},
			options: `directory: {jsonnet: {libs: [vendor], extVars: [{name: app, value: $ARGOCD_APP_NAME}, {name: code, value: "{a: 7}", code: true}], tlas: [{name: "n", value: "2", code: true}, {name: text, value: "$$"}]}}`,
			want:    "shop1=$7, shop2=$7",
		},
		"one object":    {app: files{"a.jsonnet": jsonObject}, want: "json"},
		"syntax error":  {app: files{"a.jsonnet": "{\n a: ,\n}"}, err: []string{"app/a.jsonnet:2"}},
		"runtime error": {app: files{"a.jsonnet": `import "b.libsonnet"`, "b.libsonnet": "\n\nerror 'no replicas'"}, err: []string{"app/b.libsonnet:3", "no replicas"}},
		"no such file":  {app: files{"a.jsonnet": "\nimport 'b.libsonnet'"}, err: []string{"app/a.jsonnet:2", `import "b.libsonnet": no such file`}},
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			return encoded
		}
	}
	rows := map[string]row{
		"UTF-16 with no mark": {app: files{"a.yaml": utf16(unicode.LittleEndian, unicode.IgnoreBOM)(configMap("a", "x"))}, err: []string{"app/a.yaml", "save it as UTF-8"}},
		"files joined by cat": {app: files{"a.yaml": "\ufeff---\n" + configMap("a", "x") + "\ufeff---\n" + configMap("b", "x")}, want: "a=x, b=x"},
	}
	for name, save := range map[string]func(string) string{
		"BOM":              func(text string) string { return "\ufeff" + text },
		"CRLF":             func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"CR":               func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.UseBOM),
		"CR and LF":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r") + "\n" },
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"empty documents":  func(text string) string { return "# A comment\n---\n\n--- # another\n" + text + "---\n# the end\n" },
		"end marker":       func(text string) string { return "---\n" + text + "...\n" },
	} {
		two := save(configMap("a", "grün") + "---\n" + configMap("b", "x"))
		rows["directory "+name] = row{app: files{"a.yaml": two}, want: "a=grün, b=x"}
		rows["Kustomize "+name] = row{app: files{"kustomization.yaml": save("resources:\n- a.yaml\n"), "a.yaml": two}, want: "a=grün, b=x"}
		rows["Helm "+name] = row{options: "helm: {valueFiles: [prod.yaml]}", want: "a=grün blau", app: files{
			"Chart.yaml": save("apiVersion: v2\nname: web\nversion: 1.0.0\n"), "values.yaml": save("a: grün\nb: rot\n"), "prod.yaml": save("b: blau\n"),
			"templates/a.yaml": save(configMap("a", "{{ .Values.a }} {{ .Values.b }}")),
		}}
	}
	checkRows(t, rows)
}

func TestLocalManifests(t *testing.T) {
	t.Parallel()
	result, err := Local([]string{jsonObject, configMap("a", "x") + "---\n" + configMap("b", "x")})
	if err != nil || summary(result) != "json, a=x, b=x" || result.Digest == "" {
		t.Errorf("got %+v, %v", result, err)
	}
	if _, err := Local([]string{jsonObject, "a: b\n c: d"}); err == nil || !strings.HasPrefix(err.Error(), "manifest 2:2:") {
		t.Errorf("a broken manifest gave %v", err)
	}
}
