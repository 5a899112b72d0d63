package offline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5"

	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
)

// workspace is a directory that stands in for a git repository, with the means to render it and to fetch others.
type workspace struct {
	root *os.Root
	// head and branch are where the directory is at, and remotes are where it came from, if git says.
	head, branch string
	remotes      []string

	hub      *source.Hub
	renderer *render.Renderer
	cache    string
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func openWorkspace(ctx context.Context, dir string) (*workspace, error) {
	dir, err := existingDirectory(dir)
	if err != nil {
		return nil, err
	}
	w := &workspace{}
	if w.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if w.cache, err = os.MkdirTemp("", "headway-"); err != nil {
		_ = w.root.Close()
		return nil, err
	}
	w.head, w.branch, w.remotes = askGit(dir)
	w.hub = source.New(source.Options{Dir: w.cache})
	w.renderer = render.New(w.hub, render.Options{})
	ctx, w.stop = context.WithCancel(ctx)
	w.running.Go(func() { _ = w.hub.Run(ctx) })
	w.running.Go(func() { _ = w.renderer.Run(ctx) })
	return w, nil
}

func (w *workspace) close() {
	w.stop()
	w.running.Wait()
	_ = os.RemoveAll(w.cache)
	_ = w.root.Close()
}

// askGit gives nothing for a directory that is no clone.
func askGit(dir string) (head, branch string, urls []string) {
	repo, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return "", "", nil
	}
	if ref, err := repo.Head(); err == nil {
		head, branch = ref.Hash().String(), ref.Name().Short()
	}
	remotes, _ := repo.Remotes()
	for _, remote := range remotes {
		urls = append(urls, remote.Config().URLs...)
	}
	return head, branch, urls
}

func (w *workspace) tree() *source.Tree { return source.Checkout(w.root, w.head) }

func (w *workspace) isCloneOf(url string) bool {
	return slices.ContainsFunc(w.remotes, func(remote string) bool { return source.SameRepository(url, remote) })
}

// standIn gives the directory's files for one of the git repositories at urls: one that it is a clone of, else the first.
func (w *workspace) standIn(urls []string) func(url string) *source.Tree {
	own, tree := max(0, slices.IndexFunc(urls, w.isCloneOf)), w.tree()
	return func(url string) *source.Tree {
		if len(urls) > 0 && source.SameRepository(url, urls[own]) {
			return tree
		}
		return nil
	}
}

// render renders the app of req under the default settings.
func (w *workspace) render(ctx context.Context, req render.Request, kustomizeBuildOptions string) (*render.Result, error) {
	req.Sources, req.Settings = req.App.Spec.AllSources(), defaultSettings()
	req.Settings.KustomizeBuildOptions = kustomizeBuildOptions
	session := w.renderer.Open(func() {})
	defer session.Close()
	return session.Render(ctx, req)
}

func existingDirectory(dir string) (string, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// enclosingCheckout returns the git checkout around dir, or else dir itself, and the path of dir within it.
func enclosingCheckout(dir string) (top, inside string, err error) {
	if dir, err = existingDirectory(dir); err != nil {
		return "", "", err
	}
	for top = dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			inside, err = filepath.Rel(top, dir)
			return top, filepath.ToSlash(inside), err
		}
		if top == filepath.Dir(top) {
			return dir, ".", nil
		}
	}
}
