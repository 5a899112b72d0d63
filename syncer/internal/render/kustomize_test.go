package render

import (
	"errors"
	"strings"
	"testing"

	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "registry.example:5000/web:1"}]}
`

func TestKustomizeOptions(t *testing.T) {
	app := files{
		"kustomization.yaml":       "resources: [web.yaml]\nnamePrefix: old-\ncommonAnnotations: {note: old}\nimages: [{name: 'registry.example:5000/web', newName: kept, newTag: '2'}]\n",
		"web.yaml":                 deployment,
		"extra/kustomization.yaml": "kind: Component\nconfigMapGenerator: [{name: extra, options: {disableNameSuffixHash: true}}]\n",
	}
	with := func(options string, json ...string) row {
		return row{app: app, options: "kustomize: " + options, want: "old-web", json: json}
	}
	checkRows(t, map[string]row{
		"names":            {app: app, options: "kustomize: {namePrefix: a-, nameSuffix: -z, namespace: other}", want: "a-web-z", json: []string{`"namespace":"other"`}},
		"tag":              with("{images: ['registry.example:5000/web:$ARGOCD_APP_REVISION_SHORT_8']}", `"registry.example:5000/web:01234567"`),
		"name and digest":  with("{images: ['registry.example:5000/web=new:3@sha256:ab']}", `"new:3@sha256:ab"`),
		"star keeps":       with("{images: ['registry.example:5000/web=*:4']}", `"kept:4"`),
		"replicas":         with("{replicas: [{name: web, count: '3'}]}", `"replicas":3`),
		"labels":           with("{commonLabels: {by: $ARGOCD_APP_NAME}}", `"matchLabels":{"app":"web","by":"shop"}`),
		"without selector": with("{commonLabels: {by: x}, labelWithoutSelector: true}", `"labels":{"by":"x"}`, `"matchLabels":{"app":"web"}`, `"labels":{"app":"web"}`),
		"with templates":   with("{commonLabels: {by: x}, labelWithoutSelector: true, labelIncludeTemplates: true}", `"matchLabels":{"app":"web"}`, `"labels":{"app":"web","by":"x"}`),
		"annotations":      with("{commonAnnotations: {note: $ARGOCD_APP_NAME}, forceCommonAnnotations: true}", `"note":"$ARGOCD_APP_NAME"`),
		"envsubst":         with("{commonAnnotations: {by: $ARGOCD_APP_PROJECT_NAME}, commonAnnotationsEnvsubst: true}", `"by":"default"`),
		"patches":          with(`{patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/paused, value: true}'}]}`, `"paused":true`),
		"components":       {app: app, options: "kustomize: {components: [extra, absent], ignoreMissingComponents: true}", want: "old-extra, old-web"},
		"version":          {app: app, options: "kustomize: {version: v4.5.7}", want: "old-web", warning: "kustomize.version v4.5.7 was skipped"},
		"existing key":     {app: app, options: "kustomize: {commonAnnotations: {note: x}}", err: []string{"app/kustomization.yaml", "forceCommonAnnotations"}},
		"absent component": {app: app, options: "kustomize: {components: [absent]}", err: []string{"app/absent does not exist"}},
		"linked kustomization": {
			app: files{"kustomization.yaml": "-> prod.yaml", "prod.yaml": "resources: [web@eu.yaml]", "web@eu.yaml": deployment}, options: "kustomize: {namePrefix: a-}", want: "a-web",
		},
		"unknown option": {app: app, buildOptions: "--enable-alpha-plugins --network", want: "old-web", warning: "--network is not supported"},
	})
}

func TestKustomizeErrorsNameTheFile(t *testing.T) {
	overlay := func(base files, want ...string) row {
		return row{app: files{"kustomization.yaml": "resources:\n- ../base\n"}, root: base.Under("base"), err: want}
	}
	beside := row{app: files{"kustomization.yaml": "resources: [../a.yaml]"}, root: files{"a.yaml": configMap("a", "x")}}
	allowed := beside
	beside.err = []string{"app/kustomization.yaml", "a.yaml' is not in or below", "--load-restrictor"}
	allowed.buildOptions, allowed.want = "--load-restrictor=LoadRestrictionsNone", "a=x"
	checkRows(t, map[string]row{
		"missing resource":   overlay(files{"kustomization.yaml": "# Base\nresources:\n- gone.yaml\n"}, "base/kustomization.yaml:3: base/gone.yaml does not exist"),
		"no kustomization":   overlay(files{"a.yaml": ""}, "app/kustomization.yaml:2: the directory base has no kustomization.yaml"),
		"unknown field":      overlay(files{"kustomization.yaml": "namespace: x\nresource: []\n"}, "base/kustomization.yaml:2:", `unknown field "resource"`),
		"wrong type":         overlay(files{"kustomization.yaml": "namespace: x\nresources: a.yaml\n"}, "base/kustomization.yaml:2:"),
		"broken resource":    overlay(files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a", "x") + "---\na: b\n c: d\n"}, "base/a.yaml:9:"),
		"resource, no name":  overlay(files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": "apiVersion: v1\nkind: Service\n"}, "base/kustomization.yaml", "a.yaml", "missing metadata.name"),
		"patch for nothing":  overlay(files{"kustomization.yaml": "patches: [{path: a.yaml}]", "a.yaml": deployment}, "base/kustomization.yaml:", "Deployment.v1.apps/web"),
		"missing patch":      overlay(files{"kustomization.yaml": "patches: [{path: a.yaml}]"}, "base/kustomization.yaml:", "base/a.yaml"),
		"cycle":              overlay(files{"kustomization.yaml": "resources: [../app]"}, "cycle detected"),
		"plugin":             overlay(files{"kustomization.yaml": "generators: [k.yaml]", "k.yaml": "apiVersion: example.com/v1\nkind: Own\nmetadata: {name: x}\n"}, "Own", "only KSOPS is built in"),
		"file beside":        beside,
		"file beside, freed": allowed,
	})
}

func TestKustomizeKeepsDataFilesAsTheyAre(t *testing.T) {
	checkRows(t, map[string]row{"byte order mark": {want: "a=\ufeffa: b\r\n", app: files{
		"kustomization.yaml": "configMapGenerator: [{name: a, files: [value=data.yaml], options: {disableNameSuffixHash: true}}]", "data.yaml": "\ufeffa: b\r\n",
	}}})
}

func TestHelmInsideKustomize(t *testing.T) {
	site := sourcetest.StartSite(t, "")
	site.Publish("db", "1.0.0", sourcetest.Chart(t, "db", "1.0.0"))
	db := "{name: db, version: 1.0.0, repo: '" + site.URL + "', releaseName: r"
	with := func(kustomization, want string, json ...string) row {
		app := chart("{{ .Release.Name }} {{ .Values.a }}", files{"values.yaml": "a: chart\n", "crds/a.yaml": configMap("crd", "x"), "templates/h.yaml": hook("hook", "post-install")}).Under("charts/web")
		app["kustomization.yaml"], app["red.yaml"], app["blue.yaml"] = kustomization, "color: red\n", "color: blue\n"
		app["base/kustomization.yaml"] = "helmCharts: [" + db + "}]"
		app["generator.yaml"] = "apiVersion: builtin\nkind: HelmChartInflationGenerator\nmetadata: {name: x}\nname: web\nreleaseName: g\nskipHooks: true\n"
		return row{app: app, buildOptions: "--enable-helm", want: want, json: json}
	}
	off := with("namespace: x\nhelmCharts: ["+db+"}]", "")
	off.buildOptions, off.err = "", []string{"app/kustomization.yaml:2:", "--enable-helm"}
	checkRows(t, map[string]row{
		"needs the option":       off,
		"local chart":            with("helmCharts: [{name: web, releaseName: r, valuesInline: {a: inline}}]", "hook=x, web=r inline"),
		"CRDs and no hooks":      with("helmCharts: [{name: web, includeCRDs: true, skipHooks: true}]", "crd=x, web=release-name chart"),
		"as a generator":         with("generators: [generator.yaml]", "web=g chart"),
		"inline beats the file":  with("helmCharts: ["+db+", valuesFile: red.yaml, valuesInline: {color: pink}}]", "db=1.0.0 pink"),
		"unless it is merged":    with("helmCharts: ["+db+", valuesFile: red.yaml, valuesInline: {color: pink}, valuesMerge: merge}]", "db=1.0.0 red"),
		"more files beat both":   with("helmCharts: ["+db+", valuesInline: {color: pink}, additionalValuesFiles: [blue.yaml]}]", "db=1.0.0 blue"),
		"namespace of a parent":  with("namespace: top\nnamePrefix: p-\nresources: [base]", "p-db=1.0.0 grey", `"metadata":{"name":"p-db","namespace":"top"}`),
		"namespace of the chart": with("namespace: top\nhelmCharts: ["+db+", namespace: own}]", "db=1.0.0 grey", `"namespace":"own"`),
	})
}

func TestRemoteBasesAndFiles(t *testing.T) {
	t.Parallel()
	server, site := gitserver.Start(t, gitserver.Options{}), sourcetest.StartSite(t, "")
	lib := server.Repo(t, "team/lib")
	lib.Commit(files{
		"base/kustomization.yaml": "resources: [../common, a.yaml]", "base/a.yaml": configMap("a", "v1"), "common/kustomization.yaml": "resources: [c.yaml]", "common/c.yaml": configMap("c", "x"),
		"part/kustomization.yaml": "kind: Component\nnamePrefix: p-", "escape/kustomization.yaml": "resources: [../../app]",
	})
	lib.Tag("v1")
	lib.Commit(files{"base/a.yaml": configMap("a", "v2")})
	with := func(kustomization string) *app { return row{app: files{"kustomization.yaml": kustomization}}.start(t) }

	with("resources: ['" + lib.URL + "//base?ref=v1']").want("a=v1, c=x")
	with("resources: ['" + lib.URL + "/base']\ncomponents: ['" + lib.URL + "/part?ref=main&timeout=5']").want("p-a=v2, p-c=x")
	with("bases: ['" + strings.TrimSuffix(lib.URL, ".git") + "/base?version=v1']").want("a=v1, c=x")
	with("resources: ['" + site.Put("/f.yaml", []byte(configMap("f", "x"))) + "']\npatches: [{path: '" + site.Put("/p.yaml", []byte(configMap("f", "patched"))) + "'}]").want("f=patched")
	_ = with("resources: ['"+lib.URL+"//nope']").wantError("app/kustomization.yaml:1:", lib.URL+"//nope does not exist")
	_ = with("resources: ['" + lib.URL + "//escape']").wantError("outside the repository")
	_ = with("resources: ['" + site.URL + "/a/b/no.yaml']").wantError("no.yaml: the server has no such manifest")
	_ = with("resources: ['file://" + lib.Dir + "']").wantError("app/kustomization.yaml:1:")

	// Such a URL is tried as a file first, which a project that lists only the repository must not stop.
	bare := strings.TrimSuffix(lib.URL, ".git")
	listed := with("resources: ['" + bare + "/base?ref=v1']")
	listed.Permit = func(url string) error {
		return map[bool]error{false: errors.New(url + " is not permitted")}[url == bare]
	}
	listed.want("a=v1, c=x")
	with("resources: ['" + site.Put("/a/b/raw", []byte(configMap("raw", "x"))) + "?ref=v1']").want("raw=x")

	a := with("resources: ['" + lib.URL + "//base']")
	a.want("a=v2, c=x")
	lib.Commit(files{"base/a.yaml": configMap("a", "v3")})
	a.Refresh = true
	a.want("a=v3, c=x")
	a.Refresh, a.Permit = false, func(url string) error { return errors.New(url + " is not permitted") }
	_ = a.wantError(lib.URL + " is not permitted")
}
