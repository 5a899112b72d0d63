package pages

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"headway/syncer/api"
	"headway/syncer/model"
)

func TestManifestAsPeopleSaveIt(t *testing.T) {
	clean := sampleApp("argocd")
	for name, text := range map[string]string{
		"clean":                        clean,
		"BOM and CRLF":                 "\uFEFF---\r\n" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments and empty documents": "# shop\n---\n" + clean + "---\n# end\n",
	} {
		if app, err := parseManifest(text); err != nil || manifestOf(app) != clean {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadManifestNamesItsFault(t *testing.T) {
	clean := sampleApp("argocd")
	for want, text := range map[string]string{
		`unknown field "target"`: strings.Replace(clean, "destination:", "target:", 1),
		"holds 2 documents":      clean + "---\n" + clean,
		"holds 0 documents":      "# nothing\n",
		"not Application":        strings.Replace(clean, "kind: Application", "kind: AppProject", 1),
		"line 2":                 "a: b\n  c: d\n",
		"operation":              clean + "operation: {sync: {}}\n",
	} {
		if _, err := parseManifest(text); model.CodeOf(err) != model.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestOverrideReplacesOneOfTheSameName(t *testing.T) {
	app := &api.Application{Spec: api.ApplicationSpec{Sources: []api.Source{
		{Helm: &api.Helm{Parameters: []api.HelmParameter{{Name: "tag", Value: "1", ForceString: true}, {Name: "old", Value: "x"}}}},
		{Kustomize: &api.Kustomize{Images: []string{"registry:5000/web:1", "db=postgres:16"}}},
	}}}
	override{0, api.SourceHelm, "tag", "2"}.apply(app, false)
	override{0, api.SourceHelm, "old", ""}.apply(app, true)
	override{1, api.SourceKustomize, "registry:5000/web", "web:2"}.apply(app, false)
	override{1, api.SourceKustomize, "cache", "redis:8"}.apply(app, false)
	want := []api.Source{
		{Helm: &api.Helm{Parameters: []api.HelmParameter{{Name: "tag", Value: "2", ForceString: true}}}},
		{Kustomize: &api.Kustomize{Images: []string{"registry:5000/web=web:2", "db=postgres:16", "cache=redis:8"}}},
	}
	if diff := cmp.Diff(want, app.Spec.Sources); diff != "" {
		t.Error(diff)
	}
}
