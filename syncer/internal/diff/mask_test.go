package diff

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "headway/syncer/internal/kube/kubetest"
)

func TestSecretValuesAreNeverShown(t *testing.T) {
	t.Parallel()
	const marker = "s3cr3t-marker"
	r := start(t, map[string]string{"resource.sensitive.mask.annotations": "token"})
	secret := func(content string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {token: " + marker + "}}, " + content + "}"
	}
	var shown []any
	r.declare(secret("stringData: {same: " + marker + ", changed: " + marker + ", dropped: " + marker + "}"))
	shown = append(shown, r.diff(0))
	r.sync()
	first := r.in.Manifests
	r.edit("Secret/s", "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: "+marker+"}}")
	for _, content := range []string{
		"data: " + marker, "stringData: [" + marker + "]", "stringdata: {a: " + marker + "}", "stringData: {a: {b: " + marker + "}}",
		"stringData: {same: " + marker + ", changed: " + marker + "2}",
	} {
		result := r.declare(secret(content))
		shown = append(shown, r.diff(0), result.Conditions, result.Items[0].Rejected, Between(first, r.in.Manifests, r.in.Settings),
			string(Mask(r.Get("Secret/s"), r.in.Settings)), string(Mask(result.Items[0].Desired.Object(), r.in.Settings)))
	}
	diff := r.diff(0)
	r.Expect("the changes", paths(diff), "[/data/changed /data/dropped]")
	if !strings.Contains(diff.After, "changed: "+maskedChanged+"\n  same: "+masked+"\n") {
		t.Errorf("the diff does not show which value changes:\n%s", diff.After)
	}
	r.sync()
	r.Expect("a key that stringData dropped", r.Field("Secret/s", "/data/dropped"), "absent")
	r.declare()
	r.saveCache()
	shown = append(shown, r.diff(0), string(Must(os.ReadFile(filepath.Join(r.dir, cacheFile)))(t)))
	for _, value := range shown {
		if text := fmt.Sprint(value); strings.Contains(text, marker) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(marker[:12]))) {
			t.Errorf("a value shows in %s", text)
		}
	}
}

func TestBetween(t *testing.T) {
	t.Parallel()
	var got []string
	for _, diff := range Between(parse(t, ConfigMap("changed", "1"), ConfigMap("gone", "1"), ConfigMap("same", "1")),
		parse(t, ConfigMap("changed", "2"), ConfigMap("new", "1"), ConfigMap("same", "1")), settingsOf(nil)) {
		got = append(got, fmt.Sprint(diff.Ref.Name, paths(diff), diff.Before != "", diff.After != "", diff.Prune))
	}
	if want := "[changed[/data/value] true true false gone[] true false true new[] false true false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNormalize(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ apiVersion, kind, given, want, warning string }{
		"gathered rules": {"rbac.authorization.k8s.io/v1", "ClusterRole", "aggregationRule: {a: b}, rules: []", "aggregationRule: {a: b}", ""},
		"blank bundles": {
			"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration",
			"webhooks: [{clientConfig: {caBundle: Cg==}}, {clientConfig: {caBundle: ''}}, {clientConfig: {caBundle: YQ==}}]",
			"webhooks: [{clientConfig: {}}, {clientConfig: {}}, {clientConfig: {caBundle: YQ==}}]", "",
		},
		"a repeated variable": {
			"v1", "Pod", "spec: {containers: [{name: web, env: [{name: A, value: a}, {name: B}, {name: A, value: b}]}]}",
			"spec: {containers: [{name: web, env: [{name: A, value: a}, {name: B}, {name: A, value: b}]}]}", "container web sets the variable A",
		},
		"nulls and status of an app": {"argoproj.io/v1alpha1", "Application", "spec: {values: {a: null}}, status: {a: b}", "spec: {values: {a: null}}", ""},
	} {
		head := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, ", c.apiVersion, c.kind)
		obj := parse(t, head+c.given+"}")[0].Object()
		warnings := strings.Join(normalize(obj), "")
		if got, want := encode(obj.Object), parse(t, head+c.want+"}")[0].JSON; string(got) != string(want) || !strings.HasPrefix(warnings, c.warning) {
			t.Errorf("%s: got %s with %q, want %s with %q", name, got, warnings, want, c.warning)
		}
	}
}
