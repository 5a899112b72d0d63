package render

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"headway/syncer/internal/render/worker"
	"headway/test/sandbox/sandboxtest"
)

// sameAs compares a render with what a real program prints for the same files.
func (r row) sameAs(t *testing.T, program string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range r.app {
		if name = filepath.Join(dir, name); os.MkdirAll(filepath.Dir(name), 0o700) != nil || os.WriteFile(name, []byte(text), 0o600) != nil {
			t.Fatalf("cannot write %s", name)
		}
	}
	printed, err := exec.CommandContext(t.Context(), sandboxtest.Program(t, program), append(args, dir)...).Output()
	if err != nil {
		t.Fatalf("%s: %v", program, err)
	}
	theirs, err := worker.Parse(program, printed, DefaultManifestBytes)
	if err != nil {
		t.Fatal(err)
	}
	var got, want []string
	for _, m := range r.start(t).must().Manifests {
		got = append(got, string(m.JSON))
	}
	for _, m := range theirs {
		want = append(want, string(m.JSON))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) || len(got) == 0 {
		t.Errorf("rendered\n%s\nbut %s gives\n%s", strings.Join(got, "\n"), program, strings.Join(want, "\n"))
	}
}

func TestTheEndOfATemplateIsAsInHelm(t *testing.T) {
	t.Parallel()
	keeps := func(kind, name, end string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s}\ndata:\n  k: |+\n    text%s", kind, name, end)
	}
	hook := strings.Replace(keeps("ConfigMap", "hook", "\n\n"), "{name", "{annotations: {helm.sh/hook: pre-install}, name", 1)
	for _, texts := range [][]string{
		{keeps("ConfigMap", "a", "\n")},
		{keeps("ConfigMap", "a", ""), keeps("ConfigMap", "b", " \n\n\n"), keeps("Secret", "c", "\n\n"), hook},
		{keeps("Widget", "a", "\n"), keeps("Gadget", "b", "\n\n"), keeps("Service", "c", "\n")},
		{keeps("ConfigMap", "a", "\n"), "# only a comment\n"},
	} {
		r := templates(texts...)
		r.sameAs(t, "helm", "template")
		r.app, r.buildOptions = r.app.Under("charts/web"), "--enable-helm"
		r.app["kustomization.yaml"], r.app["charts/web/values.yaml"] = "helmCharts: [{name: web, releaseName: r}]", "{}"
		r.sameAs(t, "kustomize", "build", "--enable-helm", "--helm-command", sandboxtest.Program(t, "helm"))
	}
}

// Helm keeps these lines since 4.2.4, so its library is asked, and not a program that may be older.
func TestBlankLinesBeforeASeparatorAreAsInHelm(t *testing.T) {
	t.Parallel()
	const template = "{apiVersion: v1, kind: Widget, metadata: {name: last}}\n---\n" +
		"apiVersion: v1\nkind: Gadget\nmetadata: {name: a}\ndata:\n  k: |+\n    text\n\n---\n"
	want, err := worker.Parse("helm", []byte(releaseutil.SplitManifests(template)["manifest-1"]+"\n"), DefaultManifestBytes)
	if err != nil {
		t.Fatal(err)
	}
	if got := templates(template).start(t).must().Manifests[1].JSON; string(got) != string(want[0].JSON) {
		t.Errorf("rendered %s, but Helm gives %s", got, want[0].JSON)
	}
}

func TestValuesOfHelmChartsAreAsInKustomize(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{
		"valuesFile: v.yaml, valuesInline: {other: 1}",
		"valuesFile: v.yaml, valuesInline: {limits: {memory: null}, list: [{name: b}], big: 12345678}",
		"valuesFile: v.yaml, valuesInline: {limits: {cpu: 3, memory: null}}, valuesMerge: merge",
		"valuesFile: v.yaml, valuesInline: {limits: {memory: null}}, valuesMerge: replace",
		"valuesInline: {limits: null}",
	} {
		all := chart("{{ toJson .Values }}", files{"values.yaml": "limits: {cpu: 1, memory: 2}\nlist: [{name: a}]\nblank: kept\n"}).Under("charts/web")
		all["v.yaml"], all["kustomization.yaml"] = "limits: {cpu: null}\nblank:\nword: yes\nlist: [{name: c}]\n", "helmCharts: [{name: web, releaseName: r, "+entry+"}]"
		row{app: all, buildOptions: "--enable-helm"}.sameAs(t, "kustomize", "build", "--enable-helm", "--helm-command", sandboxtest.Program(t, "helm"))
	}
}

func TestWhatHelm3RendersDifferentlyIsNamed(t *testing.T) {
	t.Parallel()
	for template, want := range map[string]string{
		"{{ toJson .Values.conf }} {{ randAlpha 5 }}": "Helm 4, which drops the chart's null defaults, such as conf.port. So chart web renders ConfigMap web differently",
		"{{ .Values.conf.host }} {{ randAlpha 5 }}":   "",
	} {
		a := row{app: chart(template, files{"values.yaml": "conf: {host: a, port: null}"})}.start(t)
		a.Helm3 = true
		if got := strings.Join(a.must().Helm3, ""); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s gave %q", template, got)
		}
	}
}

func TestAToolThatIsSwitchedOffDoesNotRun(t *testing.T) {
	t.Parallel()
	plain := configMap("plain", "x")
	for _, c := range []struct {
		row
		key string
	}{
		{row{app: chart("ran", files{"a.yaml": plain})}, "helm.enable"},
		{row{app: chart("ran", files{"a.yaml": plain}), options: "helm: {releaseName: r}"}, "helm.enable"},
		{row{app: files{"a.yaml": plain, "kustomization.yaml": "resources: [a.yaml]\nnamePrefix: ran-"}}, "kustomize.enable"},
		{row{app: files{"a.yaml": plain, "b.jsonnet": jsonObject}}, "jsonnet.enable"},
	} {
		a := c.start(t)
		a.Settings.HelmOff, a.Settings.KustomizeOff, a.Settings.JsonnetOff = c.key == "helm.enable", c.key == "kustomize.enable", c.key == "jsonnet.enable"
		if conditions := a.want("plain=x").Conditions; len(conditions) != 1 || !strings.Contains(conditions[0].Message, c.key) {
			t.Errorf("with %s off, the conditions are %v", c.key, conditions)
		}
	}
}
