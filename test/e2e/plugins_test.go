package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

// pod is a Headway with a directory for the sockets of sidecars.
type pod struct {
	*harness.Headway
	t       *testing.T
	sockets string
}

func startPod(t *testing.T, flags ...string) pod {
	t.Helper()
	sockets, err := os.MkdirTemp("", "sockets-") // A test's own directory is too long for a socket's path.
	scope.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	return pod{harness.Start(t, harness.Options{Flags: flags, Env: []string{"ARGOCD_PLUGINSOCKFILEPATH=" + sockets, "OWN_SECRET=" + secretMarker}}), t, sockets}
}

// sidecar runs a plugin under the name that Argo CD's manifests call, and waits until Headway shows it.
func (p pod) sidecar(name, spec string) *child.Process {
	p.t.Helper()
	dir := p.t.TempDir()
	config := "\ufeff# A plugin.\n---\napiVersion: argoproj.io/v1alpha1\nkind: ConfigManagementPlugin\nmetadata: {name: " + name + "}\nspec:\n  version: v1" + strings.ReplaceAll("\n"+spec, "\n", "\n  ")
	scope.Check(p.t, os.WriteFile(filepath.Join(dir, "plugin.yaml"), []byte(config), 0o600))
	cmd := exec.Command(harness.Binary(p.t), "--loglevel", "debug")
	cmd.Args[0] = "/var/run/argocd/argocd-cmp-server"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir, "ARGOCD_PLUGINCONFIGFILEPATH=" + dir, "ARGOCD_PLUGINSOCKFILEPATH=" + p.sockets, "GORACE=atexit_sleep_ms=0"}
	process, err := child.Start(cmd, filepath.Join(dir, "log"))
	scope.Check(p.t, err)
	p.t.Cleanup(func() {
		if process.Kill(); strings.Contains(process.Tail(500), "DATA RACE") {
			p.t.Errorf("the sidecar has a race:\n%s", process.Tail(500))
		}
	})
	p.waitPlugin(name, true)
	return process
}

func (p pod) waitPlugin(name string, up bool) {
	p.t.Helper()
	p.Eventually(fmt.Sprintf("the plugin %s to be up: %t", name, up), func() bool {
		for _, part := range p.System().Parts {
			if part.Name == "Plugin "+name+"-v1" {
				return up == (part.Error == "")
			}
		}
		return false
	})
}

func withPlugin(name string) harness.AppOption {
	return func(app *api.Application) { app.Spec.Source.Plugin = &api.Plugin{Name: name} }
}

// printing is a shell script that prints the ConfigMap "a".
func printing(value string) string {
	return `printf '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"value": "%s"}}' "` + value + "\"\n"
}

func TestPluginGetsWhatItsConfigAsksFor(t *testing.T) {
	t.Parallel()
	p := startPod(t)
	p.sidecar("full", `init: {command: [sh, -c], args: ["echo begun > begun"]}
generate: {command: [./generate.sh]}
parameters: {static: [{name: size, string: small}], dynamic: {command: [echo, '[{"name": "found"}]']}}
preserveFileMode: true
provideGitCreds: true`)
	p.sidecar("bare", "generate: {command: [sh, generate.sh]}")
	host := gitserver.Start(t, gitserver.Options{Username: "git", Password: secretMarker})
	repo := host.Repo(t, "private")
	p.Kube.Apply(repositorySecret("private", repo.URL, "username: git, password: "+secretMarker))
	repo.Apply(gitserver.Change{Executable: []string{"app/generate.sh"}, Symlinks: map[string]string{"app/in": "../shared", "app/out": "../../outside"}, Write: harness.Files{
		"shared": "shared", "app/generate.sh": "#!/bin/sh\n" +
			"test -x generate.sh && mode=executable\ntest -L out && mode=linked\ngit -c credential.helper= ls-remote $ARGOCD_APP_SOURCE_REPO_URL >/dev/null 2>&1 </dev/null && git=reached\n" +
			printing("$(cat begun in | xargs) $mode $git|$ARGOCD_ENV_WHERE|$PARAM_MY_SIZE $PARAM_FILES_1 $PARAM_SET_A_B|${KUBE_VERSION%%.*}|$OWN_SECRET"),
	}})
	for name, want := range map[string]string{"full-v1": "begun shared executable reached|app $|big b c|1|", "bare-v1": "shared  |app $|big b c|1|"} {
		app := p.NewApp(nil, harness.AutoSync, func(app *api.Application) {
			app.Spec.Source = &api.Source{RepoURL: repo.URL, Path: "app", Plugin: &api.Plugin{
				Name: name, Env: []api.Info{{Name: "WHERE", Value: "$ARGOCD_APP_SOURCE_PATH $$"}},
				Parameters: []api.JSON{{Raw: []byte(`{"name": "my-size", "string": "big"}`)}, {Raw: []byte(`{"name": "files", "array": ["a", "b"]}`)}, {Raw: []byte(`{"name": "set", "map": {"a.b": "c"}}`)}},
			}}
		})
		if status := app.WaitSynced().Status; app.Value("a") != want || status.SourceType != api.SourcePlugin {
			t.Errorf("%s gives %q as %s, want %q", name, app.Value("a"), status.SourceType, want)
		}
	}
	var details model.SourceDetails
	source := api.Source{RepoURL: repo.URL, Path: "app", Plugin: &api.Plugin{Name: "full-v1"}}
	p.Admin().JSON(http.MethodPost, "/api/v1/repositories/"+url.QueryEscape(repo.URL)+"/appdetails", map[string]any{"source": source, "appName": "new", "appProject": "default"}, &details)
	if got := fmt.Sprint(details.Plugin); !harness.HoldsAll(got, "found", "size", "small") {
		t.Errorf("the announced parameters are %s", got)
	}
	if !strings.Contains(p.Admin().Get("/system"), "Plugin full-v1") || !strings.Contains(p.Admin().Get("/api/v1/settings/plugins"), "bare-v1") {
		t.Error("the System page or the API lacks a plugin")
	}
	repo.Commit(harness.Files{"app/generate.sh": "echo $GIT_CONFIG_VALUE_0 is mine >&2; exit 1"})
	loud := p.NewApp(nil, func(app *api.Application) {
		app.Spec.Source = &api.Source{RepoURL: repo.URL, Path: "app", Plugin: &api.Plugin{Name: "full-v1"}}
	})
	loud.WaitCondition(api.ComparisonError, "spec.generate", "permission denied")
	repo.Apply(gitserver.Change{Executable: []string{"app/generate.sh"}, Write: harness.Files{"app/generate.sh": "#!/bin/sh\necho $GIT_CONFIG_VALUE_0 is mine >&2; exit 1"}})
	p.Webhook(repo.URL)
	newMarkerSeeker(t).in("the plugin's error", loud.WaitCondition(api.ComparisonError, "is mine"))
}

func TestPluginThatIsDownLetsNoOtherToolPrune(t *testing.T) {
	t.Parallel()
	p := startPod(t)
	const generate = "\ngenerate: {command: [sh, generate.sh]}"
	specs := map[string]string{
		"name": `discover: {fileName: "./by-name*"}`, "glob": `discover: {find: {glob: "**/by-glob"}}`, "command": `discover: {find: {command: [sh, -c, "ls | grep by-command"]}}`,
	}
	sidecars, apps := map[string]*child.Process{}, map[string]*harness.App{}
	for name, spec := range specs {
		sidecars[name] = p.sidecar(name, spec+generate)
	}
	files := func(marker string) harness.Files {
		return harness.Files{marker: "", "generate.sh": printing(marker), "raw.yaml": harness.ConfigMap("raw", "1")}
	}
	for name, marker := range map[string]string{"name": "by-name.txt", "glob": "deep/down/by-glob", "command": "by-command"} {
		if apps[name] = p.SyncedApp(files(marker), harness.AutoSync); apps[name].Value("a") != marker {
			t.Errorf("the plugin %s did not claim its app", name)
		}
	}
	plain := p.SyncedApp(oneConfigMap(), harness.AutoSync)

	sidecars["name"].Signal(syscall.SIGTERM)
	sidecars["command"].Kill()
	for _, name := range []string{"name", "command"} {
		apps[name].WaitCondition(api.ComparisonError, "is down")
	}
	plain.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})

	// A new pod has no sockets, and Headway may be the first to start.
	p.Kill()
	sidecars["glob"].Kill()
	scope.Check(t, os.RemoveAll(p.sockets))
	scope.Check(t, os.Mkdir(p.sockets, 0o700))
	p.Start()
	apps["new"] = p.NewApp(files("by-name"), harness.AutoSync)
	for _, app := range apps {
		app.WaitCondition(api.ComparisonError, "has made no socket")
	}
	p.Kill()
	apps["new"].DeleteApp()
	delete(apps, "new")
	scope.Check(t, os.Remove(filepath.Join(p.DataDir, "plugins.json")))
	p.Start()
	for name, app := range apps {
		if app.WaitCondition(api.ComparisonError, "none claims it now"); app.Exists("ConfigMap/raw") || !app.Exists("ConfigMap/a") {
			t.Errorf("another tool has synced the app of the plugin %s", name)
		}
	}
	p.sidecar("glob", specs["glob"]+generate)
	apps["glob"].WaitSynced()
}

func TestPluginThatMisbehavesFailsOnlyItsApp(t *testing.T) {
	t.Parallel()
	p := startPod(t, "--render-timeout", "12s", "--max-manifest-size", "1Mi")
	p.sidecar("shell", "generate: {command: [sh, generate.sh]}")
	failing := map[*harness.App][]string{}
	for script, words := range map[string][]string{
		"echo waiting for a lock >&2; sleep 600": {"had not ended", "waiting for a lock"},
		"echo out of luck >&2; kill -9 $$":       {"signal: killed", "out of luck"},
		"echo looping >&2; yes":                  {"printed more than the limit of 1Mi", "looping"},
		"echo some text":                         {"the output of plugin shell-v1", "not a Kubernetes object"},
	} {
		failing[p.NewApp(harness.Files{"generate.sh": script}, withPlugin("shell-v1"))] = words
	}
	failing[p.NewApp(oneConfigMap(), withPlugin("shell"))] = []string{`plugin with name "shell"`, "version"}
	p.SyncedApp(harness.Files{"generate.sh": printing("1")}, withPlugin("shell-v1"))
	for app, words := range failing {
		app.WaitCondition(api.ComparisonError, words...)
	}
}

func TestCopyGivesAnInitContainerTheBinary(t *testing.T) {
	t.Parallel()
	to := filepath.Join(t.TempDir(), "argocd-cmp-server")
	harness.Shared(t).Run("copy", to)
	if out, _ := exec.Command(to, "--config-dir-path", filepath.Dir(to)).CombinedOutput(); !strings.Contains(string(out), "plugin.yaml: no such file") {
		t.Errorf("the copy says %s", out)
	}
}
