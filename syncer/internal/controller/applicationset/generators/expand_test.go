package generators

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source"
)

// worldOf has one repository, "repo", and Secrets and ConfigMaps with the same names and keys.
func worldOf(t testing.TB, files map[string]string, objects map[string]map[string]string) Environment {
	t.Helper()
	return Environment{
		Clusters: []settings.Cluster{
			{Name: api.LocalName, Server: api.LocalServer},
			{Name: "EU_1", Server: "https://eu.test", SecretName: "eu", Labels: map[string]string{"env": "prod", "example.com/zone": "a"}},
			{Name: "lab", Server: "https://lab.test", SecretName: "lab", Labels: map[string]string{"env": "dev"}},
		},
		Open: func(_ context.Context, spec source.Spec) (*source.Tree, error) {
			if spec.URL != "repo" {
				return nil, errors.New("no such repository")
			}
			return checkout(t, files), nil
		},
		Secret: func(_ context.Context, name string) (*corev1.Secret, error) {
			secret := &corev1.Secret{Data: map[string][]byte{}}
			for key, value := range objects[name] {
				secret.Data[key] = []byte(value)
			}
			return secret, present(objects, name)
		},
		ConfigMap: func(_ context.Context, name string) (*corev1.ConfigMap, error) {
			return &corev1.ConfigMap{Data: objects[name]}, present(objects, name)
		},
	}
}

func present(objects map[string]map[string]string, name string) error {
	if objects[name] == nil {
		return fmt.Errorf("%s was not found", name)
	}
	return nil
}

func checkout(t testing.TB, files map[string]string) *source.Tree {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	for name, text := range files {
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return source.Checkout(root, "HEAD")
}

func newFixture(t testing.TB) Environment {
	t.Helper()
	return worldOf(t, map[string]string{
		"apps/Web_UI/app.yaml": "", "apps/db/app.yaml": "", "apps/db/deep/app.yaml": "", "apps/.hidden/app.yaml": "",
		"envs/dev/config.json":       `{"cluster": {"name": "dev", "ports": [80, 443]}, "on": true}`,
		"envs/prod/eu/config.json":   `[{"cluster": {"name": "eu1"}}, {"cluster": {"name": "eu2"}}]`,
		"broken/good.yaml":           "name: good",
		"indented/a.yaml":            " name: a\ntier: gold\n",
		"broken/bad.yaml":            "name: [",
		"regions/prod/settings.yaml": "tiers: [{tier: gold}, {tier: iron}]",
	}, nil)
}

func parseSet(t testing.TB, spec string) *api.ApplicationSet {
	t.Helper()
	set := &api.ApplicationSet{}
	set.Name, set.Namespace = "shop", "argocd"
	if err := yaml.UnmarshalStrict([]byte(spec), &set.Spec); err != nil {
		t.Fatal(err)
	}
	return set
}

// probe is a set whose apps show one rendered text beside their name. The mode follows the leading dot.
func probe(t testing.TB, generators, name, text string) *api.ApplicationSet {
	t.Helper()
	set := parseSet(t, "generators: "+generators)
	set.Spec.GoTemplate = strings.Contains(name, "{{.")
	set.Spec.Template.Metadata.Name, set.Spec.Template.Spec.Destination.Namespace = name, text
	return set
}

func outcome(x *Expansion) (apps, failures string) {
	var made, failed []string
	for _, app := range x.Apps {
		made = append(made, strings.TrimSuffix(app.Object.Name+"="+app.Object.Spec.Destination.Namespace, "="))
	}
	for _, failure := range x.Failures {
		failed = append(failed, failure.Err.Error())
	}
	return strings.Join(made, "; "), strings.Join(failed, "; ")
}

func expect(t *testing.T, x *Expansion, wantApps, wantFailure string) {
	t.Helper()
	apps, failures := outcome(x)
	if apps != wantApps {
		t.Errorf("apps: %s\nwant: %s", apps, wantApps)
	}
	if !strings.Contains(failures, wantFailure) || (failures == "") != (wantFailure == "") {
		t.Errorf("failures: %s\nwant: %s", failures, wantFailure)
	}
}

func TestGenerators(t *testing.T) {
	const dirs = `{git: {repoURL: repo, directories: [{path: "apps/*"}]}}`
	tests := []struct{ title, generators, name, text, apps, failure string }{
		{"list", `[{list: {elements: [{n1: a, values: {k: v}}], elementsYaml: "- n1: b"}}]`, "{{ n1 }}", "{{values.k}}", "a=v; b={{values.k}}", ""},
		{"list keeps types for Go", `[{list: {elements: [{id: a, l: [1, 2], b: false}]}}]`, "{{.id}}", "{{range .l}}{{.}}{{end}}{{if .b}}!{{end}}", "a=12", ""},
		{"a value is not rendered again", `[{list: {elements: [{id: a, v: "{{id}}\"\n"}]}}]`, "{{id}}", "{{v}}", "a={{id}}\"\n", ""},
		{"an empty list is no failure", `[{list: {elements: []}}]`, "{{id}}", "", "", ""},
		{"all clusters", `[{clusters: {}}]`, "{{nameNormalized}}", "{{metadata.labels.example.com/zone}}", "eu-1=a; in-cluster={{metadata.labels.example.com/zone}}; lab={{metadata.labels.example.com/zone}}", ""},
		{"a selector leaves out the bare local cluster", `[{clusters: {selector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}}]`, "{{name}}", "{{server}}", "lab=https://lab.test", ""},
		{"a missing label is empty", `[{clusters: {values: {z: '{{index .metadata.labels "example.com/zone"}}'}}}]`, "{{.nameNormalized}}", "{{.values.z}}", "eu-1=a; in-cluster; lab", ""},
		{"flatList", `[{clusters: {flatList: true, selector: {matchExpressions: [{key: env, operator: Exists}]}}}]`, "n{{.clusters | len}}", "{{range .clusters}}{{.name}},{{end}}", "n2=EU_1,lab,", ""},
		{"directories", "[" + dirs + "]", "{{path.basenameNormalized}}", "{{path}} {{path[0]}} {{path.basename}}", "db=apps/db apps db; web-ui=apps/Web_UI apps Web_UI", ""},
		{"an exclude wins", `[{git: {repoURL: repo, directories: [{path: apps/db, exclude: true}, {path: "apps/*"}, {path: "apps/*/*"}]}}]`, "{{.path.basenameNormalized}}", "{{index .path.segments 1}} {{.path.path}}", "deep=db apps/db/deep; web-ui=Web_UI apps/Web_UI", ""},
		{"a star in files crosses directories", `[{git: {repoURL: repo, files: [{path: "envs/*/config.json"}]}}]`, "{{cluster.name}}", "{{path}} {{path.filename}}", "dev=envs/dev config.json; eu1=envs/prod/eu config.json; eu2=envs/prod/eu config.json", ""},
		{"files are flattened", `[{git: {repoURL: repo, pathParamPrefix: p, files: [{path: "./envs/**/*.json"}, {path: "envs/prod/*", exclude: true}]}}]`, "{{cluster.name}}", "{{cluster.ports.1}} {{on}} {{p.path[1]}}", "dev=443 true dev", ""},
		{"a prefix for Go", `[{git: {repoURL: repo, pathParamPrefix: p, files: [{path: envs/dev}]}}]`, "{{.cluster.name}}", "{{.p.path.filenameNormalized}}", "dev=config.json", ""},
		{"a selector takes any text", `[{clusters: {}, selector: {matchExpressions: [{key: server, operator: In, values: ["https://lab.test"]}]}}]`, "{{.name}}", "", "lab", ""},
		{"matrix", `[{matrix: {generators: [` + dirs + `, {list: {elements: [{e: x}, {e: z}]}, selector: {matchLabels: {e: z}}}]}}]`, "{{path.basenameNormalized}}-{{e}}", "", "db-z; web-ui-z", ""},
		{"the second generator sees the first", `[{matrix: {generators: [{clusters: {selector: {matchLabels: {env: prod}}}}, {matrix: {generators: [
			{git: {repoURL: repo, files: [{path: "regions/{{.metadata.labels.env}}/*"}], values: {v: "{{.name}}/{{.path.basename}}"}}},
			{list: {elementsYaml: "{{.tiers | toJson}}"}}]}}]}}]`, "{{.tier}}", "{{.values.v}}", "gold=EU_1/prod; iron=EU_1/prod", ""},
		{"the first child wins for Go", `[{matrix: {generators: [{list: {elements: [{m: {a: p}}]}}, {list: {elements: [{m: {a: q, b: r}}]}}]}}]`, "{{.m.a}}", "{{.m.b}}", "p=r", ""},
		{"merge", `[{merge: {mergeKeys: [name], generators: [{clusters: {values: {r: "1", s: k}}}, {list: {elements: [{name: lab, values: {r: "2"}}, {name: other}]}}]}}]`, "{{.nameNormalized}}", "{{.values.r}}{{.values.s}}", "eu-1=1k; in-cluster=1k; lab=2k", ""},
		{"merge by a dotted key", `[{merge: {mergeKeys: [values.k], generators: [{list: {elements: [{id: a, values: {k: "1"}}]}}, {list: {elements: [{id: b, values: {k: "1"}}]}}]}}]`, "{{id}}", "", "b", ""},
		{"a generator's template", `[{list: {elements: [{id: a}], template: {metadata: {}, spec: {project: "", destination: {namespace: "own-{{id}}"}}}}}, {list: {elements: [{id: b}]}}]`, "{{id}}", "common", "a=own-a; b=common", ""},
		{"functions", `[{list: {elements: [{id: "Feat/Über_cool & new-things"}]}}]`, "{{.id | slugify 20}}", `{{.id | slugify 7 false}} {{normalize "-A_b."}} {{(fromYaml "a: [x]").a | toYaml}} {{fromYamlArray "[1]"}} {{until 2}}`, "feat-ber-cool-new=feat-b a-b - x [1] [0 1]", ""},
		{"a template cannot change another app's parameters", `[{matrix: {generators: [{list: {elements: [{m: {}}]}}, {list: {elements: [{id: a}, {id: b}]}}]}}]`, "{{.id}}", `{{set .m .id 1 | keys}}`, "a=[a]; b=[b]", ""},

		{"one failed generator stops no other", `[{git: {repoURL: gone, files: [{path: a}]}}, {list: {elements: [{id: a}]}}]`, "{{id}}", "", "a", "generator 1: git: no such repository"},
		{"one bad file stops no other", `[{git: {repoURL: repo, files: [{path: "broken/*"}]}}]`, "{{name}}", "", "good", "broken/bad.yaml:2: invalid YAML"},
		{"a merge needs all of its children", `[{merge: {mergeKeys: [name], generators: [{list: {elements: [{name: bad}]}}, {git: {repoURL: repo, files: [{path: "broken/*"}]}}]}}]`, "{{name}}", "", "", "broken/bad.yaml"},
		{"one bad name stops no other", `[{list: {elements: [{name: A_}, {name: b}]}}]`, "{{name}}", "", "b", `{name=A_}: "A_" is not a valid name`},
		{"an unknown parameter in the name", "[" + dirs + "]", "{{ .path.basename }}", "", "", "it needs goTemplate: true"},
		{"unsupported", `[{scmProvider: {bitbucket: {owner: x}}}]`, "a", "", "", "bitbucketServer are not supported"},
		{"unsupported inside a matrix", `[{matrix: {generators: [{lists: {}}, {clusters: {}}]}}]`, "a", "", "", "lists: there is no such generator"},
		{"no repository", `[{pullRequest: {gitea: {}}}]`, "a", "", "", "repository is not named"},
		{"a misspelt field", `[{clusters: {selecter: {}}}]`, "a", "", "", `unknown field "selecter"`},
		{"two kinds", `[{clusters: {}, list: {}}]`, "a", "", "", "exactly one kind"},
		{"a null generator", `[{clusters: null}]`, "a", "", "", "write {}"},
		{"a bad operator", `[{clusters: {}, selector: {matchExpressions: [{key: a, operator: Is}]}}]`, "a", "", "", `the operator "Is"`},
		{"a bad pattern", `[{git: {repoURL: repo, directories: [{path: "["}]}}]`, "a", "", "", "not a valid pattern"},
		{"a clash in a flat matrix", `[{matrix: {generators: [` + dirs + `, ` + dirs + `]}}]`, "a", "", "", "pathParamPrefix"},
		{"a repeated merge key", `[{merge: {mergeKeys: [k], generators: [{list: {elements: [{k: a}, {k: a}]}}, {clusters: {}}]}}]`, "a", "", "", `merge keys {"k":"a"}`},
		{"nesting", `[{matrix: {generators: [{matrix: {generators: [{matrix: {}}, {clusters: {}}]}}, {clusters: {}}]}}]`, "a", "", "", "nested only once"},
		{"no environment", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{env "HOME"}}`, "", `function "env" not defined`},
		{"no expanded environment", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{expandenv "$HOME"}}`, "", `function "expandenv" not defined`},
		{"no network", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{getHostByName "localhost"}}`, "", `function "getHostByName" not defined`},
		{"endless counting", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{until 2000000000}}`, "", "counts past"},
		{"an endless loop", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{with 1}}{{range 2000000000}}{{range 2000000000}}{{end}}{{end}}{{end}}`, "", "endless loop"},
		{"endless calls", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{define "f"}}{{if .}}{{template "f" (sub . 1)}}{{template "f" (sub . 1)}}{{end}}{{end}}{{template "f" 60}}`, "", "endless loop"},
		{"a stray indent loses no parameter in silence", `[{git: {repoURL: repo, files: [{path: "indented/*"}]}}]`, "{{name}}", "", "", "indented/a.yaml:2:"},
		{"endless text", `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{range 2000000000}}{{repeat 9999 "x"}}{{end}}`, "", "more than 2 MiB"},
	}
	for _, test := range tests {
		t.Run(test.title, func(t *testing.T) {
			set := probe(t, strings.ReplaceAll(test.generators, "\t", " "), test.name, test.text)
			expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), test.apps, test.failure)
		})
	}
}

func TestMissingClustersAreAFailure(t *testing.T) {
	env := newFixture(t)
	env.MissingCluster = errors.New("a Secret is broken")
	expect(t, new(Expander).Expand(t.Context(), env, probe(t, `[{clusters: {}}]`, "{{nameNormalized}}", "")), "eu-1; in-cluster; lab", "a Secret is broken")
	expect(t, new(Expander).Expand(t.Context(), env, probe(t, `[{clusters: {flatList: true}}]`, "all", "")), "", "a Secret is broken")
}

func TestMissingKeyOption(t *testing.T) {
	set := probe(t, `[{list: {elements: [{name: a, v: x}, {name: b}]}}]`, "{{.name}}", "{{.v}}")
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), "a=x; b=<no value>", "")
	set.Spec.GoTemplateOptions = []string{"missingkey=error"}
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), "a=x", `{name=b}: spec: destination: namespace: line 1: at <.v>: map has no entry for key "v"`)
	set.Spec.GoTemplateOptions = []string{"strict"}
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), "", `goTemplateOptions has "strict"`)
}

func TestRepeatedNameIsRefused(t *testing.T) {
	x := new(Expander).Expand(t.Context(), newFixture(t), probe(t, `[{list: {elements: [{id: a}, {id: b}]}}, {list: {elements: [{id: a}]}}]`, "{{id}}", ""))
	expect(t, x, "a; b", "")
	if x.Apps[0].Err == nil || x.Apps[1].Err != nil {
		t.Errorf("errors are %v and %v; want one for a alone", x.Apps[0].Err, x.Apps[1].Err)
	}
}

func TestMatrixIsBounded(t *testing.T) {
	many := `{list: {elementsYaml: "[` + strings.Repeat("{}, ", 200) + `]"}}`
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), probe(t, "[{matrix: {generators: ["+many+", "+many+"]}}]", "a", "")), "", "more than 20000 results")
}

func TestLimitCountsTheWholeSet(t *testing.T) {
	list := func(n int) string { return `{list: {elementsYaml: "[` + strings.Repeat("{}, ", n) + `]"}}` }
	matrix := "{matrix: {generators: [" + list(100) + ", " + list(200) + "]}}, "
	x := new(Expander).Expand(t.Context(), newFixture(t), probe(t, "["+strings.Repeat(matrix, 5)+"]", "a", ""))
	expect(t, x, "", "more than 20000 results together")
	if len(x.Generators) != 2 {
		t.Errorf("%d generators ran; want none after the one that passed the limit", len(x.Generators))
	}
}

func TestTemplateThatUsesUpMemoryFailsItsSet(t *testing.T) {
	const doubling = `{{$s := "x"}}{{range 40}}{{$s = print $s $s}}{{end}}`
	for _, set := range []*api.ApplicationSet{
		probe(t, `[{list: {elements: [{id: a}]}}]`, "{{.id}}", doubling),
		probe(t, `[{list: {elements: [{id: a}]}}]`, "{{.id}}", `{{indent 2000000000 "x"}}`),
		probe(t, `[{clusters: {values: {v: '`+doubling+`'}}}]`, "{{.name}}", ""),
		probe(t, `[{matrix: {generators: [{clusters: {}}, {list: {elementsYaml: '`+doubling+`'}}]}}]`, "{{.name}}", ""),
	} {
		set.Spec.GoTemplate = true
		expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), "", "memory")
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	for _, number := range []string{"3", "1.5", "1000000", "123456789012", "-123456789012", "900719925474099301", "1234567.5", "0.00001"} {
		env := worldOf(t, map[string]string{"a.yaml": "v: " + number, "a.json": `{"v": ` + number + "}"}, nil)
		list := `{list: {elements: [{v: ` + number + `}]}}`
		for _, generator := range []string{
			list, `{list: {elementsYaml: "- v: ` + number + `"}}`,
			`{git: {repoURL: repo, files: [{path: a.yaml}]}}`, `{git: {repoURL: repo, files: [{path: a.json}]}}`,
			`{matrix: {generators: [{list: {elements: [{}]}}, ` + list + `]}}`,
			`{merge: {mergeKeys: [v], generators: [` + list + `, ` + list + `]}}`,
			`{list: {elements: [{v: ` + number + `}]}, selector: {matchLabels: {v: "` + number + `"}}}`,
		} {
			for _, text := range []string{"{{v}}", "{{.v}}", "{{.v | toString}}"} {
				set := probe(t, "["+generator+"]", "a", text)
				set.Spec.GoTemplate = text != "{{v}}"
				expect(t, new(Expander).Expand(t.Context(), env, set), "a="+number, "")
			}
		}
	}
	const ways = `{{int64 .v}} {{printf "%.0f %d %v" .v .v .v}} {{toJson .v}} {{toYaml .v}} {{(fromJson (toJson .)).v}} {{(fromYaml (toYaml .)).v}} {{gt .n 1.0}}`
	set := probe(t, `[{list: {elements: [{v: 123456789012, "n": 2}]}}]`, "a", ways)
	set.Spec.GoTemplate = true
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), set), "a="+strings.Repeat("123456789012 ", 8)+"true", "")
}

func TestBranchSlugs(t *testing.T) {
	for branch, want := range map[string]string{"feature/Привет_мир": "feature-privet-mir", "fix/影師": "fix-ying-shi", "a&b__c": "aandb-c"} {
		if got := (pull{branch: branch}).parameters()["branch_slug"]; got != want {
			t.Errorf("%s gives %q; want %q", branch, got, want)
		}
	}
}

func TestVanishedClusterIsReportedToTheSetsThatPickedIt(t *testing.T) {
	env := newFixture(t)
	env.VanishedClusters = []settings.KnownCluster{{SecretName: "us", Labels: map[string]string{"env": "prod"}, GraceUntil: time.Now().Add(time.Hour)}}
	const prod = `{clusters: {selector: {matchLabels: {env: prod}}}}`
	for _, test := range []struct{ generator, apps, failure, vanished string }{
		{prod, "a", "", "us"},
		{`{clusters: {selector: {matchLabels: {env: dev}}}}`, "a", "", ""},
		{`{clusters: {flatList: true}}`, "", "us has just gone", "us"},
		{`{merge: {mergeKeys: [name], generators: [{list: {elements: [{name: us}]}}, ` + prod + `]}}`, "", "us has just gone", "us"},
	} {
		x := new(Expander).Expand(t.Context(), env, probe(t, "["+test.generator+"]", "a", ""))
		if expect(t, x, test.apps, test.failure); x.VanishedCluster != test.vanished {
			t.Errorf("%s: vanished cluster %q", test.generator, x.VanishedCluster)
		}
	}
}

func TestInstallationParameters(t *testing.T) {
	const pulls = `{pullRequest: {github: {owner: a, repo: b, api: "https://git.test", tokenRef: {secretName: token, key: k}}}}`
	env := worldOf(t, map[string]string{"a/f.yaml": "", "a/b/f.yaml": ""}, map[string]map[string]string{"token": {"k": "v"}})
	for _, test := range []struct {
		params                   settings.SetParams
		tenant                   *Namespace
		generator, apps, failure string
	}{
		{params: settings.SetParams{NewFileGlobbing: true}, generator: `{git: {repoURL: repo, files: [{path: "*/f.yaml"}]}}`, apps: "a"},
		{params: settings.SetParams{NewFileGlobbing: true}, generator: `{git: {repoURL: repo, files: [{path: "**/f.{yaml,json}"}]}}`, apps: "a; b"},
		{params: settings.SetParams{NoSCMProviders: true}, generator: pulls, failure: "enable.scm.providers"},
		{params: settings.SetParams{SCMProviders: []string{"https://other.test"}}, generator: pulls, failure: "allowed.scm.providers"},
		{params: settings.SetParams{StrictTokenRefs: true}, generator: pulls, failure: "scm-creds"},
		{tenant: &Namespace{}, generator: pulls, failure: "allowed.scm.providers"},
		{params: settings.SetParams{SCMProviders: []string{"https://git.test"}}, tenant: new(worldOf(t, nil, nil).own()), generator: pulls, failure: "token was not found"},
	} {
		env.Params, env.Tenant = test.params, test.tenant
		expect(t, new(Expander).Expand(t.Context(), env, probe(t, "["+test.generator+"]", "{{path.basename}}", "")), test.apps, test.failure)
	}
}

func BenchmarkExpand(b *testing.B) {
	var elements strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&elements, "{id: app-%d}, ", i)
	}
	set, env := probe(b, "[{list: {elements: ["+elements.String()+"]}}]", "{{.id}}", "{{.id | upper}}"), newFixture(b)
	for b.Loop() {
		if x := new(Expander).Expand(b.Context(), env, set); len(x.Apps) != 2000 {
			b.Fatal(x.Failures)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("---\r\nv: é\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"v: é", "\ufeff{\"v\": \"é\"}", "v: é\r\n", utf16, "# note\n---\n\n---\nv: é\n---\n", "%YAML 1.1\n--- {v: é}\n...\n", "{\n\t\"v\": \"é\"\n}\n"} {
		env := worldOf(t, map[string]string{"a/f": text}, nil)
		expect(t, new(Expander).Expand(t.Context(), env, probe(t, `[{git: {repoURL: repo, files: [{path: "*"}]}}]`, "{{path}}", "{{v}}")), "a=é", "")
	}
}

func TestTemplatedProjectLendsNoCredentials(t *testing.T) {
	for project, want := range map[string]string{"team": "team", "{{path.basename}}": ""} {
		if got := Project(parseSet(t, `template: {spec: {project: "`+project+`"}}`)); got != want {
			t.Errorf("project %s reads as %q; want %q", project, got, want)
		}
	}
}

func TestWholeApplication(t *testing.T) {
	set := parseSet(t, `
goTemplate: true
strategy: {type: RollingSync}
generators: [{list: {elements: [{id: a, auto: true}]}}]
template:
  metadata: {name: "{{.id}}", namespace: elsewhere, labels: {"of-{{.id}}": x}}
  spec:
    project: team
    destination: {name: lab}
    source: {repoURL: repo, helm: {valuesObject: {image: {tag: "{{.id}}"}, gone: null, port: 80}}}
templatePatch: |
  metadata: {finalizers: [extra], annotations: {note: "{{.id}}"}}
  spec:
    project: default
    source: {helm: {valuesObject: {image: {name: web}}}}
    {{- if .auto}}
    syncPolicy: {automated: {prune: true}}
    {{- end}}
`)
	x := new(Expander).Expand(t.Context(), newFixture(t), set)
	expect(t, x, "a", "")
	var want api.Application
	if err := yaml.UnmarshalStrict([]byte(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: a, namespace: argocd, labels: {of-a: x}, annotations: {note: a}, finalizers: [extra, resources-finalizer.argocd.argoproj.io]}
spec:
  project: team
  destination: {name: lab}
  source: {repoURL: repo, helm: {valuesObject: {image: {name: web, tag: a}, gone: null, port: 80}}}
  syncPolicy: {automated: {prune: true, enabled: false}}
`), &want); err != nil {
		t.Fatal(err)
	}
	got, _ := toYAML(x.Apps[0].Object)
	wanted, _ := toYAML(want)
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Error(diff)
	}
}

func TestPreserveResourcesLeavesTheFinalizerOff(t *testing.T) {
	set := probe(t, `[{list: {elements: [{}]}}]`, "a", "")
	set.Spec.SyncPolicy.PreserveResourcesOnDeletion = true
	if finalizers := new(Expander).Expand(t.Context(), newFixture(t), set).Apps[0].Object.Finalizers; finalizers != nil {
		t.Errorf("finalizers = %v", finalizers)
	}
}

func TestParametersStayText(t *testing.T) {
	set := probe(t, `[{git: {repoURL: repo, files: [{path: f}]}}]`, "a", "")
	rapid.Check(t, func(rt *rapid.T) {
		text := rapid.StringOf(rapid.SampledFrom([]rune("{}.v\"'\\\n:#é $"))).Draw(rt, "text")
		set.Spec.GoTemplate = rapid.Bool().Draw(rt, "goTemplate")
		set.Spec.Template.Spec.Destination.Namespace = map[bool]string{true: "{{.v}}", false: "{{v}}"}[set.Spec.GoTemplate]
		x := new(Expander).Expand(t.Context(), worldOf(t, map[string]string{"f": fmt.Sprintf("v: %q", text)}, nil), set)
		if len(x.Apps) != 1 || x.Apps[0].Object.Spec.Destination.Namespace != text {
			rt.Fatal(outcome(x))
		}
	})
}
