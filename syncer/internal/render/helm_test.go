package render

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
)

func hook(name, kind string) string {
	return strings.Replace(configMap(name, "x"), "\ndata", "\n  annotations: {helm.sh/hook: "+kind+"}\ndata", 1)
}

func TestHelmValues(t *testing.T) {
	show := chart("{{ .Values | toJson }}", files{
		"values.yaml": "a: chart\ngone: chart\n", "one.yaml": "a: one\nb: one\n", "two.yaml": "b: two\ngone: null\n", "text.txt": "from a file",
		"env/1.yaml": "a: env1\nb: env1\n", "env/2.yaml": "a: env2\n", "env/0/deep.yaml": "a: deep\n", "prod.yaml": "a: by name\n",
	})
	with := func(options, want string) row {
		return row{app: show, root: files{"top.yaml": "a: top\n"}, options: "helm: " + options, want: "web=" + want}
	}
	checkRows(t, map[string]row{
		"files in order":              with("{valueFiles: [one.yaml, two.yaml, one.yaml]}", `{"a":"one","b":"two"}`),
		"from the repository's root":  with("{valueFiles: [/top.yaml]}", `{"a":"top","gone":"chart"}`),
		"beside the chart":            with("{valueFiles: [../top.yaml]}", `{"a":"top","gone":"chart"}`),
		"variable in a path":          with("{valueFiles: [$ARGOCD_APP_NAMESPACE.yaml]}", `{"a":"by name","gone":"chart"}`),
		"glob":                        with("{valueFiles: ['env/*.yaml']}", `{"a":"env2","b":"env1","gone":"chart"}`),
		"deep glob":                   with("{valueFiles: ['env/**/*.yaml']}", `{"a":"deep","b":"env1","gone":"chart"}`),
		"named file keeps its place":  with("{valueFiles: ['env/*.yaml', env/1.yaml]}", `{"a":"env1","b":"env1","gone":"chart"}`),
		"missing files may be passed": with("{valueFiles: [no.yaml, 'no/*'], ignoreMissingValueFiles: true}", `{"a":"chart","gone":"chart"}`),
		"values beat files":           with("{valueFiles: [two.yaml], values: 'b: inline'}", `{"a":"chart","b":"inline"}`),
		"valuesObject hides values":   with("{values: 'a: text', valuesObject: {gone: $ARGOCD_APP_NAME}}", `{"a":"chart","gone":"$ARGOCD_APP_NAME"}`),
		"parameters": with(`{values: "a: inline", parameters: [{name: s, value: "1", forceString: true}, {name: s, value: "2"}, {name: a, value: "x,y"},
  {name: l, value: "{1,b}"}, {name: "m.k[0]", value: "true"}, {name: gone, value: "${ARGOCD_APP_REVISION_SHORT}$UNKNOWN$$ARGOCD"}], fileParameters: [{name: f, path: text.txt}]}`,
			`{"a":"x,y","f":"from a file","gone":"0123456$ARGOCD","l":[1,"b"],"m":{"k":[true]},"s":"1"}`),
		"numbers have Helm's types": {
			app: chart("{{ kindOf .Values.a }} {{ kindOf .Values.b }}", nil), options: "helm: {valuesObject: {a: 1}, parameters: [{name: b, value: '1'}]}", want: "web=float64 int64",
		},
		"missing file":  {app: show, options: "helm: {valueFiles: [no.yaml]}", err: []string{"value file app/no.yaml", "does not exist"}},
		"empty glob":    {app: show, options: "helm: {valueFiles: ['no*']}", err: []string{"app/no* matches no file"}},
		"unknown ref":   {app: show, options: "helm: {valueFiles: [$values/a.yaml]}", err: []string{"no source of the app has ref: values"}},
		"other scheme":  {app: show, options: "helm: {valueFiles: ['s3://a.yaml']}", err: []string{"scheme s3 is not allowed"}},
		"broken values": {app: chart("x", files{"values.yaml": "  a: 1\nb: 2\n"}), err: []string{"app/values.yaml:2:"}},
	})
}

func TestHelmOptions(t *testing.T) {
	facts := chart(`{{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "x/v1" }} {{ lookup "v1" "Secret" "" "" }}`, nil)
	parts := chart("x", files{
		"crds/crd.yaml": configMap("crd", "'{{ x }}'"), "templates/hook.yaml": hook("hook", "pre-install"), "templates/tests/t.yaml": hook("test", "test"),
		"templates/old.yaml": hook("old", "test-failure"), "templates/NOTES.txt": "Hello", "templates/_helpers.tpl": "x", ".helmignore": "*.bak\n", "templates/cm.bak": "{{",
	})
	schema := chart("x", files{"values.yaml": "port: eighty\n", "values.schema.json": `{"properties": {"port": {"type": "integer"}}}`})
	checkRows(t, map[string]row{
		"defaults":         {app: facts, want: "web=shop prod v1.34.3 false map[]"},
		"all set":          {app: facts, options: "helm: {releaseName: r, namespace: ns, kubeVersion: '1.30.1', apiVersions: [x/v1], version: v3}", want: "web=r ns v1.30.1 true map[]"},
		"vendor's version": {app: chart(`{{ semverCompare ">=1.19" .Capabilities.KubeVersion.Version }}`, nil), options: "helm: {kubeVersion: v1.34.1-eks-1}", want: "web=true"},
		"Helm 2":           {app: facts, options: "helm: {version: v2}", err: []string{`helm.version "v2"`}},
		"CRDs and hooks":   {app: parts, want: "crd={{ x }}, web=x, hook=x, test=x"},
		"skip":             {app: parts, options: "helm: {skipCrds: true, skipTests: true}", want: "web=x, hook=x"},
		"schema":           {app: schema, err: []string{"app/values.schema.json", "at /port: got string, want integer"}},
		"skip the schema":  {app: schema, options: "helm: {skipSchemaValidation: true}", want: "web=x"},
		"documents are cut and trimmed as Helm does": {
			app: chart("x", files{"templates/more.yaml": "---\n{{- if true -}}\n" + configMap("a", "x") + "{{ end }}---\n  " + strings.TrimSpace(configMap("b", "|\n    text"))}), want: "web=x, a=x, b=text\n",
		},
		"too old a cluster": {app: chart("x", files{"Chart.yaml": "name: web\nversion: 1.0.0\nkubeVersion: '>=2'\n"}), err: []string{"app/Chart.yaml", "needs Kubernetes >=2"}},
		"required":          {app: chart(`{{ required "set a host" .Values.host }}`, nil), err: []string{"app/templates/cm.yaml:7", "set a host"}},
		"required by a Secret": {
			app: chart("x", files{"values.yaml": "kind: templates", "templates/s.yaml": "kind: Secret\ndata:\n  a: {{ required \"db.password must be specified\" .Values.password }}"}),
			err: []string{"app/templates/s.yaml:3", "db.password must be specified"},
		},
		"nil pointer":        {app: chart(`{{ .Values.a.b }}`, nil), err: []string{"app/templates/cm.yaml:7", "nil pointer"}},
		"unknown function":   {app: chart(`{{ env "HOME" }}`, nil), err: []string{"app/templates/cm.yaml:7", `"env" not defined`}},
		"output is not YAML": {app: chart("x\n y: z", nil), err: []string{"app/templates/cm.yaml: line 8 of its output"}},
	})
}

func TestChartDependencies(t *testing.T) {
	t.Parallel()
	site, registry := sourcetest.StartSite(t, marker), sourcetest.StartRegistry(t, "")
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		site.Publish("db", version, sourcetest.Chart(t, "db", version))
	}
	registry.Push("charts/cache", "3.0.0", sourcetest.ChartLayer, sourcetest.Chart(t, "cache", "3.0.0"))
	with := func(dependencies string, more files) *app {
		more["Chart.yaml"] = "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies: " + strings.ReplaceAll(dependencies, "SITE", "'"+site.URL+"'")
		a := row{app: chart("x", more), root: files{"lib/Chart.yaml": "name: lib\nversion: 0.1.0\n", "lib/templates/a.yaml": configMap("lib", "x")}}.start(t)
		a.Settings = settings.Parse(settings.Input{Secrets: []*corev1.Secret{
			sourcetest.Secret("repository", "type", "helm", "name", "ours", "url", site.URL, "username", "ci", "password", marker),
			sourcetest.Secret("repository", "type", "helm", "url", registry.Host+"/charts", "enableOCI", "true", "insecureOCIForceHttp", "true"),
		}})
		return a
	}
	with("[{name: db, version: ^1, repository: SITE}]", files{"values.yaml": "db: {color: red}"}).want("db=1.1.0 red, web=x")
	with("[{name: db, version: ^1, repository: SITE}]", files{"Chart.lock": "dependencies: [{name: db, version: 1.0.0}]"}).want("db=1.0.0 grey, web=x")
	with("[{name: db, version: 1.0.0, repository: '@ours', alias: old}, {name: db, version: 2.0.0, repository: 'alias:ours', alias: new}]", files{}).want("new=2.0.0 grey, old=1.0.0 grey, web=x")
	with("[{name: db, version: 1.0.0, repository: SITE, condition: db.enabled}]", files{"values.yaml": "db: {enabled: false}"}).want("web=x")
	with("[{name: cache, version: 3.x, repository: 'oci://"+registry.Host+"/charts'}, {name: lib, version: '*', repository: 'file://../lib'}]", files{}).want("cache=3.0.0 grey, lib=x, web=x")
	with("[{name: db, version: 9.0.0, repository: SITE}]", files{"charts/db-9.0.0.tgz": string(sourcetest.Chart(t, "db", "9.0.0"))}).want("db=9.0.0 grey, web=x")
	_ = with("[{name: db, version: 9.0.0, repository: SITE}]", files{}).wantError(`"9.0.0" of db was not found`)
	_ = with("[{name: db, version: 1.0.0, repository: '@theirs'}]", files{}).wantError("no repository Secret has that name")
	_ = with("[{name: db, version: 1.0.0}]", files{}).wantError("app/Chart.yaml: dependency db: it has no repository")
}

func TestChartWithValuesFromARefAndAURL(t *testing.T) {
	t.Parallel()
	site, repo := sourcetest.StartSite(t, ""), newGit(t)
	site.Publish("web", "1.2.0", sourcetest.Chart(t, "web", "1.2.0"))
	commit := repo.Commit(files{"env/prod.yaml": "color: green\n", "extra/a.yaml": configMap("a", "x")})
	source := "repoURL: " + site.URL + "\nchart: web\ntargetRevision: 1.x\nhelm: {valueFiles: ['%s']}"

	result := newApp(t, shared, fmt.Sprintf(source, "$values/env/prod.yaml"), "ref: values\nrepoURL: "+repo.URL, from(repo.URL, "extra")).want("web=1.2.0 green, a=x")
	if got := fmt.Sprint(result.Revisions[0].ID, result.Revisions[1].ID, result.Revisions[2].ID, result.Types); got != "1.2.0"+commit+commit+"[Helm Directory Directory]" {
		t.Errorf("the revisions and types are %s", got)
	}
	newApp(t, shared, fmt.Sprintf(source, "$values/env/prod.yaml"), from(repo.URL, "extra", "ref: values")).want("web=1.2.0 green, a=x")
	_ = newApp(t, shared, fmt.Sprintf(source, "$values/no.yaml"), "ref: values\nrepoURL: "+repo.URL).wantError("source 1: value file $values/no.yaml")

	a := newApp(t, shared, fmt.Sprintf(source, site.Put("/values.yaml", []byte("color: blue\n"))))
	a.want("web=1.2.0 blue")
	site.Put("/values.yaml", []byte("color: pink\n"))
	a.Refresh = true
	a.want("web=1.2.0 pink")
	a.Settings.HelmValueSchemes = []string{"https"}
	_ = a.wantError("scheme http is not allowed")
}
