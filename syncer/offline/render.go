// Package offline renders and checks what is on disk with the controller's own code, and with no cluster.
package offline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/settings"
	"headway/syncer/internal/source"
)

// RenderWorker must be called before anything else in main. In a render process it does that work and exits; otherwise it returns at once.
func RenderWorker() { worker.ServeIfChild() }

// RenderOptions say what a cluster and its settings otherwise would.
type RenderOptions struct {
	// KubeVersion is what charts see. It defaults to Helm's own choice.
	KubeVersion string
	// KustomizeBuildOptions stands for kustomize.buildOptions.
	KustomizeBuildOptions string
}

// Rendered is the objects of a folder or an app. It holds Secret values.
type Rendered struct{ result *render.Result }

// Warnings returns what would be the app's conditions.
func (r Rendered) Warnings() []string {
	var warnings []string
	for _, condition := range r.result.Conditions {
		warnings = append(warnings, condition.Message)
	}
	return warnings
}

// WriteYAML writes one document for each object.
func (r Rendered) WriteYAML(w io.Writer) error {
	separator := ""
	for _, m := range r.result.Manifests {
		// Unlike the YAML parser, the JSON one takes every character that a value may hold.
		text, err := yaml.Marshal(m.Object().Object)
		if err != nil {
			return fmt.Errorf("write %s: %w", m.Ref, err)
		}
		if _, err := fmt.Fprintf(w, "%s%s", separator, text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}

// RenderFolder renders dir as a source with no options. The git checkout around it, or else dir itself, is the repository.
func RenderFolder(ctx context.Context, dir string, o RenderOptions) (Rendered, error) {
	dir, err := existingFolder(dir)
	if err != nil {
		return Rendered{}, err
	}
	top := enclosingCheckout(dir)
	inside, err := filepath.Rel(top, dir)
	if err != nil {
		return Rendered{}, err
	}
	app := &api.Application{Spec: api.ApplicationSpec{Source: &api.Source{RepoURL: "checkout", Path: filepath.ToSlash(inside)}}}
	// "helm template" calls its release so.
	app.Name = "release-name"
	return renderIn(ctx, top, app, o)
}

// RenderApp renders the Application in file. The folder checkout stands in for its repository, and any other is fetched.
func RenderApp(ctx context.Context, file, checkout string, o RenderOptions) (Rendered, error) {
	app, err := readApp(file)
	if err != nil {
		return Rendered{}, err
	}
	if checkout, err = existingFolder(checkout); err != nil {
		return Rendered{}, err
	}
	return renderIn(ctx, checkout, app, o)
}

func existingFolder(dir string) (string, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func enclosingCheckout(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return at
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

func readApp(file string) (*api.Application, error) {
	text, err := os.ReadFile(filepath.Clean(file))
	if err != nil {
		return nil, err
	}
	output := worker.Parse(file, text, render.DefaultManifestBytes)
	if output.Err != "" {
		return nil, errors.New(output.Err)
	}
	var apps []*api.Application
	for _, m := range output.Manifests {
		if !m.Ref.Is("argoproj.io", "Application") {
			continue
		}
		app := &api.Application{}
		if err := json.Unmarshal(m.JSON, app); err != nil {
			return nil, fmt.Errorf("%s: %w", m.Origin, err)
		}
		apps = append(apps, app)
	}
	if len(apps) != 1 {
		return nil, fmt.Errorf("%s holds %d Applications, and must hold one", file, len(apps))
	}
	return apps[0], nil
}

func renderIn(ctx context.Context, dir string, app *api.Application, o RenderOptions) (Rendered, error) {
	local, err := openCheckout(dir)
	if err != nil {
		return Rendered{}, err
	}
	defer local.close()
	hub, stop, err := startHub(ctx)
	if err != nil {
		return Rendered{}, err
	}
	defer stop()
	renderer := render.New(hub, render.Options{})
	defer start(ctx, renderer.Run)()
	s := *settings.Parse(settings.Input{})
	s.KustomizeBuildOptions = o.KustomizeBuildOptions
	session := renderer.Open(func() {})
	defer session.Close()
	sources := app.Spec.AllSources()
	result, err := session.Render(ctx, render.Request{App: app, Settings: &s, Sources: sources, KubeVersion: o.KubeVersion, Checkout: local.standIn(sources)})
	return Rendered{result}, err
}

// startHub returns a hub with a cache of its own, which stop removes.
func startHub(ctx context.Context) (hub *source.Hub, stop func(), err error) {
	cache, err := os.MkdirTemp("", "headway-")
	if err != nil {
		return nil, nil, err
	}
	hub = source.New(source.Options{Dir: cache})
	stopHub := start(ctx, hub.Run)
	return hub, func() {
		stopHub()
		_ = os.RemoveAll(cache)
	}, nil
}

// start runs a long-lived part until stop is called.
func start(ctx context.Context, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// checkout is a folder that stands in for a git repository.
type checkout struct {
	root *os.Root
	// head is the commit that it is at, and remotes are where it came from, if git says.
	head    string
	remotes []string
}

func openCheckout(dir string) (*checkout, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	c := &checkout{root: root}
	if repo, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true}); err == nil {
		if head, err := repo.Head(); err == nil {
			c.head = head.Hash().String()
		}
		remotes, _ := repo.Remotes()
		for _, remote := range remotes {
			c.remotes = append(c.remotes, remote.Config().URLs...)
		}
	}
	return c, nil
}

func (c *checkout) close() { _ = c.root.Close() }

// standIn gives the checkout's files for one of the git repositories of sources: one that it is a clone of, else the first.
func (c *checkout) standIn(sources []api.Source) func(url string) *source.Tree {
	var urls []string
	for _, s := range sources {
		if s.Chart == "" && !strings.HasPrefix(s.RepoURL, "oci://") {
			urls = append(urls, s.RepoURL)
		}
	}
	own := max(0, slices.IndexFunc(urls, func(url string) bool {
		return slices.ContainsFunc(c.remotes, func(remote string) bool { return source.SameRepository(url, remote) })
	}))
	tree := source.Checkout(c.root, c.head)
	return func(url string) *source.Tree {
		if len(urls) > 0 && source.SameRepository(url, urls[own]) {
			return tree
		}
		return nil
	}
}
