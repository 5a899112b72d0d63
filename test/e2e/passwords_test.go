package e2e

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
)

// passwordChart has the usual ways to generate a password. Its pods have a checksum of the first two.
func passwordChart(host string) harness.Files {
	return harness.Files{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "values.yaml": "host: " + host,
		"templates/random.yaml": `{{ $p := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata: {name: random}
data:
  password: {{ b64enc $p }}
  url: {{ printf "db://app:%s@%s" $p .Values.host | b64enc }}
  htpasswd: {{ htpasswd "app" $p | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data: {value: {{ quote $p }}}`,
		"templates/looked-up.yaml": `{{ $old := lookup "v1" "Secret" .Release.Namespace "looked-up" }}
apiVersion: v1
kind: Secret
metadata: {name: looked-up}
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $old }}}`,
		"templates/once.yaml": `{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}
apiVersion: v1
kind: Secret
metadata: {name: once}
stringData: {password: {{ uuidv4 }}}
{{ end }}`,
		"templates/hook.yaml": `apiVersion: v1
kind: Secret
metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}
stringData: {password: {{ randAlpha 16 }}}`,
		"templates/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/random: {{ include (print .Template.BasePath "/random.yaml") . | sha256sum | quote }}
        checksum/looked-up: {{ include (print .Template.BasePath "/looked-up.yaml") . | sha256sum | quote }}
        deployed: {{ now | quote }}
    spec: {containers: [{name: web, image: "web:1"}]}`,
	}
}

func secretText(app *harness.App, name, key string) string {
	encoded, _, _ := unstructured.NestedString(app.Get("Secret/"+name).Object, "data", key)
	decoded, _ := base64.StdEncoding.DecodeString(encoded)
	return string(decoded)
}

func chartPasswords(app *harness.App) (all []string) {
	for _, name := range []string{"random", "looked-up", "once", "hook"} {
		all = append(all, secretText(app, name, "password"))
	}
	return all
}

func hardRefresh(app *harness.App) *api.Application {
	app.Update(harness.Annotate(api.AnnotationRefresh, "hard"))
	return app.WaitFor("be refreshed", func(a *api.Application) bool { return a.Annotations[api.AnnotationRefresh] == "" })
}

func TestGeneratedPasswordsChangeOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(passwordChart("one"), harness.SelfHeal)
	passwords, mark := chartPasswords(app), app.Mark()
	wantGeneration := func(when string, want int64) {
		t.Helper()
		if got := app.Get("Deployment/web").GetGeneration(); got != want {
			t.Fatalf("%s, the Deployment is at generation %d, want %d", when, got, want)
		}
	}

	h.Restart()
	app.Apply(strings.ReplaceAll(widgetCRD, harness.NameToken, app.Name))
	app.Commit(harness.Files{"README.md": "no template"})
	if status := hardRefresh(app).Status.Sync.Status; status != api.Synced {
		t.Fatalf("after a restart the app is %s", status)
	}
	if app.WaitSynced(); len(app.Writes(mark).Real()) > 0 {
		t.Errorf("with nothing changed, there were writes:\n%s", app.Writes(mark).Real())
	}
	wantGeneration("at rest", 1)

	app.CommitAndWait(passwordChart("two"))
	app.WaitSynced()
	wantNames(t, "passwords", chartPasswords(app), passwords...)
	wantNames(t, "URL", []string{secretText(app, "random", "url")}, "db://app:"+passwords[0]+"@two")
	wantGeneration("after a commit", 2)

	uid := app.UID("Secret/looked-up")
	app.Delete("Secret/looked-up")
	if app.WaitExists("Secret/looked-up").GetUID() == uid || secretText(app, "looked-up", "password") != passwords[1] {
		t.Error("a deleted Secret did not come back with its password")
	}
	app.WaitSynced()

	app.MustSync(func(op *api.Operation) { op.SetInfo("headway/regenerate", "/Secret/"+app.Namespace+"/random") })
	app.WaitSynced()
	renewed := chartPasswords(app)
	if renewed[0] == passwords[0] || app.Value("copy") != renewed[0] {
		t.Errorf("the password went from %s to %s, and its copy is %s", passwords[0], renewed[0], app.Value("copy"))
	}
	wantNames(t, "the other passwords", renewed[1:], passwords[1:]...)
	wantGeneration("after a new password", 3)
}

func TestPasswordsThatHelmMadeAreKept(t *testing.T) {
	t.Parallel()
	helm, dir := sandboxtest.Program(t, "helm"), t.TempDir()
	for name, text := range passwordChart("one") {
		file := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, []byte(text), 0o600) != nil {
			t.Fatalf("cannot write %s", file)
		}
	}
	rendered, err := exec.CommandContext(t.Context(), helm, "template", dir).Output()
	if err != nil {
		t.Fatal(err)
	}
	app := harness.Shared(t).NewApp(passwordChart("one"))
	app.Apply(string(rendered))
	passwords, pods := chartPasswords(app), app.Get("Deployment/web").Object["spec"]
	app.MustSync()
	app.WaitSynced()
	wantNames(t, "passwords", chartPasswords(app), passwords...)
	if now := app.Get("Deployment/web").Object["spec"]; !reflect.DeepEqual(now, pods) {
		t.Errorf("the pods were restarted: %v became %v", pods, now)
	}
}

func TestARandomChartResumesBetweenTwoWaves(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(harness.Files{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/all.yaml": "{{ $p := randAlpha 20 }}\n" + harness.Documents(
		harness.ConfigMap("early", "{{ $p }}"), harness.Job("migrate", "db:hang", harness.Hook(api.Sync), harness.Wave(1)), harness.ConfigMap("late", "{{ $p }}", harness.Wave(2)),
	)}, harness.AutoSync)
	app.WaitRunning("migrate")
	password := app.Value("early")
	h.Kill()
	h.Start()
	app.Finish("migrate", kubelet.Succeed)
	wantEnd(t, app.WaitSyncOf(app.Repo.Head()), api.Succeeded)
	wantNames(t, "passwords", []string{app.Value("early"), app.Value("late")}, password, password)
	wantNames(t, "Jobs", app.Runs(), "migrate")
}

func TestCiphertextNeverReplacesAPassword(t *testing.T) {
	t.Parallel()
	secret := func(password string) harness.Files {
		return harness.Files{"db.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '" + password + "'}}"}
	}
	app := harness.Shared(t).SyncedApp(secret("real"), harness.SelfHeal)
	for text, cause := range map[string]string{"ENC[AES256_GCM,data:Tr7o,iv:1bq0,tag:k9Yb,type:str]": "SOPS", "<path:secret/data/db#password>": "argocd-vault-plugin"} {
		app.Commit(secret(text))
		app.WaitCondition(api.ComparisonError, "db.yaml", cause)
		wantNames(t, "password", []string{secretText(app, "db", "password")}, "real")
	}
}
