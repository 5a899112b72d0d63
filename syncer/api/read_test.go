package api

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const exportedApp = "kind: Application\nmetadata: {name: shop}\nspec:\n  project: café\nstatus: {laterField: 1}\n"

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(exportedApp)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		exportedApp, "\ufeff" + exportedApp, utf16, strings.ReplaceAll("---\n"+exportedApp+"---\n", "\n", "\r\n"),
		"# only a comment\n---\n---\n" + exportedApp, `{"metadata": {"name": "shop"}, "spec": {"project": "café"}}`,
	} {
		if apps, err := ReadApplications([]byte(text)); err != nil || len(apps) != 1 || apps[0].Name != "shop" || apps[0].Spec.Project != "café" {
			t.Errorf("%q gives %v, %v", text, apps, err)
		}
	}
}

func TestNothingOfAFileIsDroppedInSilence(t *testing.T) {
	for text, want := range map[string]string{
		exportedApp + "---\nkind: AppProject":    "line 7: its kind is AppProject",
		exportedApp + "spec: {project: other}\n": `"spec" already set`,
		"spec: {syncPolicies: {}}":               `unknown field "syncPolicies"`,
		"  metadata: {name: shop}\nspec: {}\n":   "line",
		"spec: [":                                "line",
		"- kind: Application":                    "not a Kubernetes object",
	} {
		if _, err := ReadApplications([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want an error with %q", text, err, want)
		}
	}
}
