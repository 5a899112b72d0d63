package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sopstest"
)

var onlyData = []string{"--encrypted-regex", "^(data|stringData)$"}

func sopsKeys(name, entries string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + ", labels: {headway/secret-type: sops}}, stringData: {" + entries + "}}"
}

func secretValue(app *harness.App, name, key string) string {
	var secret corev1.Secret
	app.Read("Secret/"+name, &secret)
	return string(secret.Data[key])
}

func plainSecret(name, annotations, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, annotations: {%s}}\nstringData: {password: %s}\n", name, annotations, value)
}

func TestSOPSFileWaitsForItsKeyAndPrunesNothing(t *testing.T) {
	t.Parallel()
	key := sopstest.NewKey(t)
	h := harness.Start(t, harness.Options{Setup: openProject("other")})
	app := h.SyncedApp(harness.Files{"db.yaml": plainSecret("db", "", "old"), "a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	encrypted := key.Encrypt("db.yaml", plainSecret("db", "", "new"))
	app.Replace(harness.Files{"db.yaml": "\ufeff" + strings.ReplaceAll(encrypted, "\n", "\r\n") + "---\r\n", "values.yaml": sopstest.NewKey(t).Encrypt("values.yaml", "no: manifest")})
	app.WaitCondition(api.ComparisonError, "db.yaml", key.Public())

	h.Kube.Apply(sopsKeys("keys", "project: other, team.agekey: "+key.String()))
	theirs := h.NewApp(harness.Files{"db.yaml": encrypted}, func(a *api.Application) { a.Spec.Project = "other" })
	theirs.WaitStatus(api.OutOfSync)
	if op := app.Sync(harness.Prune); op.Phase == api.Succeeded || !app.Exists("ConfigMap/a") || secretValue(app, "db", "password") != "old" {
		t.Fatalf("another project's key served, or something was changed without it\n%s", op.Timeline())
	}
	// What was rendered for one project is not served to the next.
	theirs.Update(func(a *api.Application) { a.Spec.Project = "default" })
	theirs.WaitCondition(api.ComparisonError, "project default has no key")

	h.Kube.Apply(sopsKeys("everyones", "team.agekey: "+key.String()))
	theirs.WaitStatus(api.OutOfSync)
	app.WaitGone("ConfigMap/a")
	if app.WaitSynced(); secretValue(app, "db", "password") != "new" {
		t.Error("the Secret was not decrypted")
	}
	app.Commit(harness.Files{"db.yaml": strings.Replace(key.Encrypt("db.yaml", plainSecret("db", "", "newer"), onlyData...), "name: db", "name: other", 1)})
	if app.WaitCondition(api.ComparisonError, "db.yaml", "MAC", key.Public()); !app.Exists("Secret/db") {
		t.Error("the Secret was pruned")
	}
}

func TestKSOPS(t *testing.T) {
	t.Parallel()
	key, h := sopstest.NewKey(t), harness.Shared(t)
	h.Kube.Apply(sopsKeys("ksops", "team.agekey: "+key.String()))
	app := h.SyncedApp(harness.Files{
		"base/kustomization.yaml": "secretGenerator: [{name: merged, literals: [user=admin], options: {disableNameSuffixHash: true}}]",
		"app/kustomization.yaml":  "namePrefix: shop-\nresources: [../base, listed.yaml]\ngenerators: [generator.yaml]",
		"app/generator.yaml": `apiVersion: viaduct.ai/v1
kind: ksops
metadata:
  name: secrets
  annotations: {config.kubernetes.io/function: "exec: {path: ksops}"}
files: [./whole.enc.yaml, hashed.yaml, merged.yaml, blob.enc]
secretFrom:
- {metadata: {name: from, labels: {a: b}}, type: Opaque, files: [conf=app.conf], binaryFiles: [tls.key], envs: [db.env]}
`,
		"app/whole.enc.yaml": key.Encrypt("a.yaml", plainSecret("whole", "", "one")+"---\n"+harness.ConfigMap("plain", "yes")),
		"app/hashed.yaml":    key.Encrypt("a.yaml", plainSecret("hashed", `kustomize.config.k8s.io/needs-hash: "true"`, "two")),
		"app/merged.yaml":    key.Encrypt("a.yaml", plainSecret("merged", "kustomize.config.k8s.io/behavior: merge", "three"), onlyData...),
		"app/listed.yaml":    key.Encrypt("a.yaml", plainSecret("listed", "", "four"), onlyData...),
		"app/blob.enc":       key.Encrypt("a.enc", plainSecret("blob", "", "five")),
		"app/app.conf":       key.Encrypt("a.conf", "six\n"), "app/tls.key": key.Encrypt("a.key", "\xff\x00seven"), "app/db.env": key.Encrypt("a.env", "DB=\"eight 8\"\n"),
	}, harness.Path("app"))
	hashed := ""
	for _, secret := range app.List("Secret") {
		if name, ok := strings.CutPrefix(secret.GetName(), "shop-"); ok && strings.HasPrefix(name, "hashed-") && !strings.Contains(fmt.Sprint(secret.GetAnnotations()), "kustomize") {
			hashed = name
		}
	}
	for place, want := range map[[2]string]string{
		{"whole", "password"}: "one", {hashed, "password"}: "two", {"merged", "password"}: "three", {"merged", "user"}: "admin", {"listed", "password"}: "four",
		{"blob", "password"}: "five", {"from", "conf"}: "six\n", {"from", "tls.key"}: "\xff\x00seven", {"from", "DB"}: "eight 8",
	} {
		if got := secretValue(app, "shop-"+place[0], place[1]); got != want {
			t.Errorf("%s is %q, want %q", place, got, want)
		}
	}
	if got := app.Value("shop-plain"); got != "yes" {
		t.Errorf("the ConfigMap has %q", got)
	}
}

const leakyChart = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  value: "postgres://app:{{ .Values.password }}@db"
  changed: {{ .Values.password | upper | quote }}
  encoded: {{ print "x" .Values.password | b64enc }}
  pin: "pin-{{ .Values.pin }}"
  public: {{ .Values.public }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: web:{{ .Values.password }}
        env: [{name: PIN, value: "pin-{{ .Values.pin }}"}, {name: PUBLIC, value: {{ .Values.public }}}]
`

func TestDecryptedValuesShowNowhere(t *testing.T) {
	t.Parallel()
	key := sopstest.NewKey(t)
	h := harness.Start(t, harness.Options{Flags: []string{"--log-level", "debug"}, Setup: harness.Documents(
		harness.Accounts(t, "", nil), sopsKeys("keys", "team.agekey: "+key.String()), openProject("vault"),
	)})
	admin := h.As("admin")
	values := func(version int) harness.Files {
		return harness.Files{
			"password.yaml": key.Encrypt("a.yaml", fmt.Sprint("password: ", secretMarker, version)), "pin.yaml": key.Encrypt("a.yaml", fmt.Sprint("pin: 70", version)),
		}
	}
	files := values(1)
	files["Chart.yaml"], files["values.yaml"], files["templates/all.yaml"] = "{apiVersion: v2, name: shop, version: 1.0.0}", "public: in-the-open", leakyChart
	app := h.SyncedApp(files, func(a *api.Application) {
		a.Spec.Source.Helm = &api.Helm{ValueFiles: []string{"secrets://password.yaml", "pin.yaml", "secrets://?absent.yaml"}}
	})
	if got := app.Value("settings"); got != "postgres://app:"+secretMarker+"1@db" {
		t.Fatalf("the ConfigMap has %q", got)
	}
	_, s := populate(t, h, oneConfigMap())
	seeker := newMarkerSeeker(t, strings.ToUpper(secretMarker), "pin-70", key.String(), base64.StdEncoding.EncodeToString([]byte("x" + secretMarker))[:24])
	look := func(everywhere bool) {
		t.Helper()
		for _, object := range []model.Ref{{Kind: "ConfigMap", Name: "settings"}, {Group: "apps", Kind: "Deployment", Name: "web"}, {Kind: "Pod", Name: app.List("Pod")[0].GetName()}} {
			s.app, s.object = app.Application(), object
			if s.object.Namespace = app.Namespace; everywhere {
				seeker.inApp(h, admin, s)
			}
			live := admin.Get(app.Route(fmt.Sprintf("/resource?version=v1&group=%s&kind=%s&namespace=%s&resourceName=%s", object.Group, object.Kind, app.Namespace, object.Name)))
			if seeker.in("the live "+object.Kind, live); !strings.Contains(live, "in-the-open") {
				t.Errorf("more of the %s is masked than was decrypted: %s", object.Kind, live)
			}
		}
		seeker.in("the diff or the tree", admin.Get(app.Route("/managed-resources"))+admin.Get(app.Route("/resource-tree")))
		seeker.in("the status or the events", fmt.Sprint(h.Kube.Get("Application/"+app.Name), h.Kube.List("Event")))
	}
	// The next process has never seen the values that are live.
	h.Stop()
	app.Repo.Commit(values(2))
	h.Start()
	app.WaitStatus(api.OutOfSync)
	look(false)
	app.MustSync()
	h.Eventually("the old pod to go", func() bool { return len(app.List("Pod")) == 1 })
	app.Refresh()
	look(true)

	app.Commit(harness.Files{"templates/more.yaml": "{{ fail (print .Values.password (upper .Values.password)) }}"})
	seeker.in("the error", app.WaitCondition(api.ComparisonError, "more.yaml"))
	app.Commit(harness.Files{"templates/more.yaml": harness.ConfigMap("{{ lower .Values.password }}", "1")})
	app.WaitCondition(api.ComparisonError, "names cannot be masked")

	h.Stop()
	seeker.inFiles("the data directory's", os.DirFS(h.DataDir))
	seeker.in("the log", h.Log())
}
