package applicationset

import (
	"encoding/json"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
)

func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func parseSet(t testing.TB, spec string) *api.ApplicationSet {
	t.Helper()
	return parse[api.ApplicationSet](t, "{metadata: {name: shop, namespace: argocd, uid: set}, spec: {"+spec+"}}")
}

func newUpdater(set *api.ApplicationSet) *updater {
	u := &updater{set: set, picks: &picks{}}
	u.picks.nextPass()
	return u
}

func TestUpdate(t *testing.T) {
	const (
		parameters = `ignoreApplicationDifferences: [{jqPathExpressions: ['.spec.source.helm.parameters[] | select(.name == "tag")']}]`
		revision   = `ignoreApplicationDifferences: [{jsonPointers: [/spec/sources/1/targetRevision]}]`
	)
	// An empty result is an app that needs no write.
	tests := []struct{ title, set, live, wanted, result string }{
		{"the spec is replaced", "", `spec: {project: a, info: [{name: x, value: z}]}`, `spec: {project: b}`, `spec: {project: b}`},
		{"a null in Helm values", "", `spec: {source: {helm: {valuesObject: {a: 1}}}}`, `spec: {source: {helm: {valuesObject: {a: null}}}}`, `spec: {source: {helm: {valuesObject: {a: null}}}}`},
		{"auto-sync by an empty object", "", `spec: {syncPolicy: {automated: {}}}`, `spec: {syncPolicy: {}}`, `spec: {syncPolicy: {}}`},
		{"foreign metadata goes", "", `metadata: {labels: {a: b}, annotations: {c: d}, finalizers: [f]}`, ``, `{}`},
		{"what people set stays", "", `metadata: {annotations: {headway/paused: ann, headway/rolled-back-from: abc, argocd.argoproj.io/refresh: hard}}`, ``, ""},
		{"adoption stays", "", `metadata: {annotations: {headway/managed: "true", argocd.argoproj.io/skip-reconcile: "true"}}`, ``, ""},
		{"skip-reconcile alone goes", "", `metadata: {annotations: {argocd.argoproj.io/skip-reconcile: "true"}}`, ``, `{}`},
		{"a choice to keep the resources stays", "", `metadata: {annotations: {headway/deletion: keep}}`, `metadata: {finalizers: [` + api.FinalizerResources + `]}`, ""},
		{"hook finalizers stay", "", `metadata: {finalizers: [` + api.FinalizerPostDelete + `/cleanup, f]}`, `metadata: {finalizers: [f]}`, ""},
		{"preserved fields", `preservedFields: {labels: [a], annotations: [c]}`, `metadata: {labels: {a: live, x: z}, annotations: {c: d}}`, `metadata: {labels: {a: new}}`, `metadata: {labels: {a: live}, annotations: {c: d}}`},
		{"an ignored field under a missing parent", `ignoreApplicationDifferences: [{jsonPointers: [/spec/syncPolicy/automated]}]`, `spec: {syncPolicy: {automated: {}}}`, ``, ""},
		{"an ignored field that a person removed", `ignoreApplicationDifferences: [{jsonPointers: [/spec/syncPolicy]}]`, `spec: {project: a}`, `spec: {project: b, syncPolicy: {automated: {}}}`, `spec: {project: b}`},
		{"an escaped pointer", `ignoreApplicationDifferences: [{jsonPointers: [/metadata/labels/a.io~1b]}]`, `metadata: {labels: {a.io/b: c}}`, ``, ""},
		{"a rule for another app", `ignoreApplicationDifferences: [{name: other, jsonPointers: [/spec/project]}]`, `spec: {project: a}`, `spec: {project: b}`, `spec: {project: b}`},
		{"an ignored item that was added", parameters, `spec: {source: {path: a, helm: {parameters: [{name: tag, value: "2"}]}}}`, `spec: {source: {path: b}}`, `spec: {source: {path: b, helm: {parameters: [{name: tag, value: "2"}]}}}`},
		{"an ignored field in a list that changes", revision, `spec: {sources: [{path: a}, {path: b, targetRevision: fix}]}`, `spec: {sources: [{path: c}, {path: d, targetRevision: main}]}`, `spec: {sources: [{path: c}, {path: d, targetRevision: fix}]}`},
		{"an ignored entry among others that change", parameters, `spec: {source: {helm: {parameters: [{name: a, value: "1"}, {name: tag, value: live}]}}}`, `spec: {source: {helm: {parameters: [{name: a, value: "2"}, {name: tag, value: git}, {name: b}]}}}`, `spec: {source: {helm: {parameters: [{name: a, value: "2"}, {name: tag, value: live}, {name: b}]}}}`},
		{"an ignored entry whose neighbours go", parameters, `spec: {source: {helm: {parameters: [{name: a}, {name: tag, value: live}]}}}`, `spec: {source: {path: b}}`, `spec: {source: {path: b, helm: {parameters: [{name: tag, value: live}]}}}`},
		{"an ignored field of an entry that moves", `ignoreApplicationDifferences: [{jqPathExpressions: ['.spec.sources[] | select(.repoURL == "r").targetRevision']}]`, `spec: {sources: [{repoURL: r, path: a, targetRevision: fix}]}`, `spec: {sources: [{repoURL: q}, {repoURL: r, path: b, targetRevision: main}]}`, `spec: {sources: [{repoURL: q}, {repoURL: r, path: b, targetRevision: fix}]}`},
		{"a long number beside an ignored field", parameters, `spec: {source: {helm: {valuesObject: {id: 900719925474099301}}}}`, `spec: {source: {helm: {valuesObject: {id: 900719925474099302}}}}`, `spec: {source: {helm: {valuesObject: {id: 900719925474099302}}}}`},
		{"a comment in an expression", `ignoreApplicationDifferences: [{jqPathExpressions: [".spec.project # set by hand"]}]`, `spec: {project: a}`, `spec: {project: b}`, ""},
		{"a list that grows", revision, `spec: {sources: [{path: a}, {targetRevision: fix}]}`, `spec: {sources: [{path: a}]}`, `spec: {sources: [{path: a}]}`},
	}
	for _, test := range tests {
		t.Run(test.title, func(t *testing.T) {
			set, wanted := parseSet(t, test.set), parse[api.Application](t, test.wanted)
			live := parse[api.Application](t, test.live)
			live.OwnerReferences = []metav1.OwnerReference{ownerReference(set)}
			edits, err := newUpdater(set).edits(t.Context(), live, wanted)
			if err != nil || (len(edits) == 0) != (test.result == "") {
				t.Fatalf("edits %v, error %v", edits, err)
			}
			if test.result == "" {
				return
			}
			got := applyEdits(t, live, edits)
			if diff := cmp.Diff(fields.Plain(governed(parse[api.Application](t, test.result))), fields.Plain(governed(got))); diff != "" {
				t.Error(diff)
			}
			if again, _ := newUpdater(set).edits(t.Context(), got, wanted); len(again) > 0 {
				t.Errorf("a second pass still edits: %v", again)
			}
		})
	}
}

func applyEdits(t *testing.T, app *api.Application, edits []edit) *api.Application {
	t.Helper()
	text, _ := jsonPatch(edits...)
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := json.Marshal(app)
	if data, err = patch.Apply(data); err != nil {
		t.Fatal(err)
	}
	edited := &api.Application{}
	if err := json.Unmarshal(data, edited); err != nil {
		t.Fatal(err)
	}
	return edited
}

func TestBadIgnoreRuleIsNamed(t *testing.T) {
	for rule, want := range map[string]string{`jsonPointers: [spec]`: "must begin with /", `jqPathExpressions: [".spec["]`: ".spec["} {
		_, err := newUpdater(parseSet(t, "ignoreApplicationDifferences: [{"+rule+"}]")).edits(t.Context(), &api.Application{}, &api.Application{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v; want %q", rule, err, want)
		}
	}
}

func TestIgnoreRuleThatPassesALimitFailsItsApps(t *testing.T) {
	for expression, want := range map[string]string{"last(repeat(.))": "did not end", `.spec | select(reduce range(40) as $i ("x"; . + .) | length > 0)`: "memory"} {
		u := newUpdater(parseSet(t, "ignoreApplicationDifferences: [{jqPathExpressions: ['"+expression+"']}]"))
		for _, name := range []string{"a", "b"} {
			app := &api.Application{ObjectMeta: metav1.ObjectMeta{Name: name}}
			if _, err := u.edits(t.Context(), app, app); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: error %v; want one that names the limit", expression, err)
			}
		}
	}
}

// FuzzUpdateSettles checks that one update is enough, whatever is ignored: a second would mean a write in every pass.
func FuzzUpdateSettles(f *testing.F) {
	f.Add("/spec/sources/1/targetRevision", "a,b=fix", "c,d=main")
	f.Add("/spec/sources/0", "a,b", "c")
	f.Add("/metadata/labels/a~1b", "a/b=1", "c=2")
	app := func(text string) *api.Application {
		app := &api.Application{}
		for word := range strings.SplitSeq(strings.ToValidUTF8(text, ""), ",") {
			path, revision, _ := strings.Cut(word, "=")
			app.Spec.Sources = append(app.Spec.Sources, api.Source{Path: path, TargetRevision: revision})
			if revision != "" {
				metav1.SetMetaDataLabel(&app.ObjectMeta, path, revision)
			}
		}
		return app
	}
	f.Fuzz(func(t *testing.T, pointers, have, want string) {
		set, live, wanted := parseSet(t, ""), app(have), app(want)
		set.Spec.IgnoreApplicationDifferences = []api.IgnoreAppDifference{{JSONPointers: strings.Fields(pointers)}}
		edits, err := newUpdater(set).edits(t.Context(), live, wanted)
		if err != nil {
			return
		}
		if again, err := newUpdater(set).edits(t.Context(), applyEdits(t, live, edits), wanted); err != nil || len(again) > 0 {
			t.Errorf("after %v, a second pass edits %v, with the error %v", edits, again, err)
		}
	})
}
