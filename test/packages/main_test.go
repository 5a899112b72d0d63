// Package packages tests what users install: the archives, the image, the chart and the Kustomize base.
package packages

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

const top = "../.."

// release is this checkout as one commit, and what make dist builds from a clone of that for this machine.
var release struct {
	once            sync.Once
	scope           *scope.Scope
	err             error
	url, dist, root string
}

type withRelease struct{ *testing.M }

func (m withRelease) Run() int {
	code := m.M.Run()
	if release.scope != nil && release.scope.Close() != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) { harness.Main(withRelease{m}) }

func buildRelease(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("The image runs only on Linux.")
	}
	release.once.Do(func() {
		release.scope = scope.New(context.WithoutCancel(t.Context()), "release")
		release.err = release.scope.Try(func() {
			release.url = commitCheckout(release.scope)
			release.dist = makeDist(release.scope, release.url)
			release.root = release.scope.TempDir()
			run(release.scope, release.root, nil, "tar", "-xf", readImage(release.scope, release.dist).layerFile)
		})
	})
	scope.Check(t, release.err)
}

// commitCheckout takes the files as they are now, so that a change is tested before it is committed.
func commitCheckout(t scope.T) (url string) {
	dir := t.TempDir()
	for name := range strings.SplitSeq(strings.Trim(run(t, top, nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00"), "\x00") {
		data, err := os.ReadFile(filepath.Join(top, name))
		if !errors.Is(err, fs.ErrNotExist) {
			to := filepath.Join(dir, name)
			scope.Check(t, errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, data, 0o600)))
		}
	}
	run(t, dir, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, "sh", "-ec",
		"git init --quiet; git add --all; git -c user.name=Sandbox -c user.email=sandbox@example.com commit --quiet --message Release; git tag v1.2.3")
	return "file://" + dir
}

func clone(t scope.T, url string) string {
	dir := t.TempDir()
	run(t, dir, nil, "git", "clone", "--quiet", url, ".")
	return dir
}

func makeDist(t scope.T, url string, env ...string) string {
	dir := clone(t, url)
	// -trimpath lets the builder share what has been compiled for Headway.
	run(t, dir, append(env, "CGO_ENABLED=0", "GOFLAGS=-trimpath"), "make", "dist", "ARGS=-platforms linux/"+runtime.GOARCH)
	return filepath.Join(dir, "dist")
}

func try(t scope.T, dir string, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(t scope.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	out, err := try(t, dir, env, program, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return out
}

// deploy has a running Headway deploy a chart, which takes a render process, and then a commit to it.
func deploy(t *testing.T, h *harness.Headway) *harness.App {
	t.Helper()
	app := h.SyncedApp(harness.Files{
		"Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n", "values.yaml": "value: one", "templates/a.yaml": harness.ConfigMap("a", "{{ .Values.value }}"),
	}, harness.AutoSync)
	app.Commit(harness.Files{"values.yaml": "value: two"})
	app.Refresh()
	h.Eventually("the commit to be deployed", func() bool { return app.Value("a") == "two" })
	if page := h.Admin().Get("/apps"); !strings.Contains(page, app.Name) {
		t.Errorf("the dashboard does not show the app:\n%s", page)
	}
	return app
}
