package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
	"headway/test/sandbox/gitserver"
)

type files = gitserver.Files

const marker = "marker-7f3a9c"

// shared spares most tests the start of a process of their own.
var shared *Renderer

func TestMain(m *testing.M) {
	worker.ServeIfChild()
	dir, err := os.MkdirTemp("", "render-test-")
	if err != nil {
		panic(err)
	}
	var stop func()
	shared, stop = start(dir, Options{Workers: 2})
	code := m.Run()
	stop()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func start(dir string, o Options) (r *Renderer, stop func()) {
	return startOn(source.New(source.Options{Dir: dir}), o)
}

func startOn(hub *source.Hub, o Options) (r *Renderer, stop func()) {
	r = New(hub, o)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = hub.Run(ctx) })
	running.Go(func() { _ = r.Run(ctx) })
	return r, func() {
		cancel()
		running.Wait()
	}
}

func private(t testing.TB, o Options) *Renderer {
	r, stop := start(t.TempDir(), o)
	t.Cleanup(stop)
	return r
}

func newGit(t testing.TB) *gitserver.Repo {
	return gitserver.Start(t, gitserver.Options{}).Repo(t, "team/shop")
}

// app is a session, and the request that it repeats.
type app struct {
	Request
	t        testing.TB
	session  *Session
	notified atomic.Int64
}

// newApp takes each source as YAML.
func newApp(t testing.TB, r *Renderer, sources ...string) *app {
	t.Helper()
	a := &app{t: t, Request: Request{App: &api.Application{}, ID: "shop", Settings: settings.Parse(settings.Input{}), KubeVersion: "v1.34.3"}}
	for _, text := range sources {
		var s api.Source
		if err := yaml.UnmarshalStrict([]byte(text), &s); err != nil {
			t.Fatal(err)
		}
		a.Sources = append(a.Sources, s)
	}
	a.App.Name, a.App.Spec.Sources, a.App.Spec.Destination.Namespace = "shop", a.Sources, "prod"
	a.session = r.Open(func() { a.notified.Add(1) })
	t.Cleanup(a.session.Close)
	return a
}

func from(url, path string, options ...string) string {
	return fmt.Sprintf("repoURL: %s\npath: %s\n%s", url, path, strings.Join(options, "\n"))
}

func (a *app) render() (*Result, error) { return a.session.Render(a.t.Context(), a.Request) }

func (a *app) must() *Result {
	a.t.Helper()
	result, err := a.render()
	if err != nil {
		a.t.Fatal(err)
	}
	return result
}

// summary gives "name" or "name=value" for each object, in order.
func summary(result *Result) string {
	var parts []string
	for _, m := range result.Manifests {
		data, _ := m.Object().Object["data"].(map[string]any)
		if value, ok := data["value"]; ok {
			parts = append(parts, fmt.Sprint(m.Ref.Name, "=", value))
		} else {
			parts = append(parts, m.Ref.Name)
		}
	}
	return strings.Join(parts, ", ")
}

func (a *app) want(objects string) *Result {
	a.t.Helper()
	result := a.must()
	if got := summary(result); got != objects {
		a.t.Errorf("rendered %q, want %q", got, objects)
	}
	return result
}

func (a *app) wantError(parts ...string) error {
	a.t.Helper()
	result, err := a.render()
	if err == nil {
		a.t.Fatalf("rendered %q, want an error with %q", summary(result), parts)
	}
	if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		a.t.Errorf("the error is: %v\nwant one with %q", err, parts)
	}
	return err
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %s\n", name, value)
}

// chart has one ConfigMap, "web", whose value is a template.
func chart(template string, more files) files {
	all := files{"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "templates/cm.yaml": configMap("web", "|-\n    "+template)}
	for name, text := range more {
		all[name] = text
	}
	return all
}

// row is one render of files on disk, whose source's path is "app".
type row struct {
	// app is under "app", and root is beside it. A link is written "-> target".
	app, root    files
	options      string
	buildOptions string
	// want is the summary, and json is text that the manifests must hold.
	want    string
	json    []string
	warning string
	err     []string
}

func (r row) start(t testing.TB) *app {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "repo")
	for _, set := range []files{r.root, r.app.Under("app")} {
		for name, text := range set {
			name = filepath.Join(dir, name)
			err := os.MkdirAll(filepath.Dir(name), 0o700)
			if target, isLink := strings.CutPrefix(text, "-> "); isLink {
				err = errors.Join(err, os.Symlink(target, name))
			} else {
				err = errors.Join(err, os.WriteFile(name, []byte(text), 0o600))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	tree := source.Checkout(root, "0123456789abcdef")
	a := newApp(t, shared, from("checkout", "app", r.options))
	a.Settings.KustomizeBuildOptions = r.buildOptions
	a.Checkout = func(url string) *source.Tree { return map[string]*source.Tree{"checkout": tree}[url] }
	return a
}

func (r row) check(t *testing.T) {
	t.Helper()
	a := r.start(t)
	if r.err != nil {
		_ = a.wantError(r.err...)
		return
	}
	result := a.want(r.want)
	var all, warnings string
	for _, m := range result.Manifests {
		all += string(m.JSON)
	}
	for _, text := range r.json {
		if !strings.Contains(all, text) {
			t.Errorf("%s is not in %s", text, all)
		}
	}
	for _, condition := range result.Conditions {
		warnings += condition.Message
	}
	if !strings.Contains(warnings, r.warning) || r.warning == "" && warnings != "" {
		t.Errorf("the warnings are %q, want %q", warnings, r.warning)
	}
}

func checkRows(t *testing.T, rows map[string]row) {
	t.Parallel()
	for name, r := range rows {
		t.Run(name, r.check)
	}
}
