package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/render/keep"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
)

// Request is what to render.
type Request struct {
	App      *api.Application
	ID       string
	Settings *settings.Snapshot
	// Sources are the app's, or an operation's.
	Sources []api.Source
	// Revisions has one entry for each source, which overrides its TargetRevision unless it is empty.
	Revisions   []string
	KubeVersion string
	APIVersions []string
	// Permit is asked about every repository and URL, before a fetch and before a kept result is used.
	Permit func(url string) error
	// Signing, which may be nil, says what the project demands of a source.
	Signing func(api.Source) (*project.Signing, error)
	// Trusted lets the render decrypt files and run plugins. Whoever wrote its files could use either to read secrets.
	Trusted bool
	// Refresh asks the repositories now. Hard also renders again.
	Refresh, Hard bool
	// Exact renders the revisions themselves, even if manifest-generate-paths says that they change nothing.
	Exact bool
	// Helm3 asks for Result.Helm3, at the cost of one more render of a chart that has null defaults.
	Helm3 bool
	// Cluster has the live values of what charts generate and look up. With none, they are new, and lookup finds nothing.
	Cluster   keep.Cluster
	Operation keep.Operation
	// Checkout may give files on disk that stand in for a git repository.
	Checkout func(url string) *source.Tree
	// Substitute is that of source.Access.
	Substitute  func(source.Spec) *source.Tree
	onlyWatched bool
}

func (r *Request) project() string { return r.App.Spec.ProjectName() }

func (r *Request) appID() string { return cmp.Or(r.ID, r.App.Name) }

func (r *Request) pinned(position int) bool {
	return position < len(r.Revisions) && r.Revisions[position] != ""
}

// isSpec says whether this is the app as its spec has it, rather than an operation or a preview.
func (r *Request) isSpec() bool {
	return strings.Join(r.Revisions, "") == "" &&
		slices.EqualFunc(r.App.Spec.AllSources(), r.Sources, func(a, b api.Source) bool { return source.SpecOf(a) == source.SpecOf(b) })
}

// Session renders one app, and keeps its results. It is safe for concurrent use.
type Session struct {
	// Hidden is for all that shows the app's objects to a person.
	Hidden Hidden

	renderer *Renderer
	watcher  *source.Watcher
	notify   func()
	// turn is held while a source is rendered, so that two callers who want the same thing get one result, even from a random chart.
	// It guards memory.
	turn   chan struct{}
	memory keep.Memory

	mu       sync.Mutex
	parts    []*part // the one used last is first
	last     *Result
	wasSlow  bool
	exposure Exposure
	// standsFor has, for a commit that was deployed, a later one that a hard refresh has put in its place, or "" if it is gone.
	standsFor map[string]string
	// app is nil unless the session is that of a live app.
	app *appSession
}

// Open returns a Session. notify, which must not block, is called when a new Render may give another result, and may be after Close.
func (r *Renderer) Open(notify func()) *Session {
	return &Session{renderer: r, watcher: r.hub.Watch(notify), notify: notify, turn: make(chan struct{}, 1)}
}

// Close gives up the session's repositories.
func (s *Session) Close() { s.watcher.Close() }

// call is one Render.
type call struct {
	*Session
	*Request
	pass *source.Pass
	// trees has one for each source, at its revision. own has the one that it is rendered from.
	trees, own []*source.Tree
	// printed has the answers of plugins.
	printed map[fingerprint]worker.Answer
	// withheld is set once something has been refused because the render is not Trusted.
	withheld bool
}

// Render returns the app's manifests. If nothing that it read has changed, it does no I/O.
func (s *Session) Render(ctx context.Context, req Request) (*Result, error) {
	if err := checkSources(&req); err != nil {
		return nil, err
	}
	result, err := s.renderOnce(ctx, &req)
	if errors.Is(err, source.ErrDamaged) {
		s.renderer.options.Log.Warn("a repository's cache was damaged, and is fetched again", "app", req.appID())
		return s.renderOnce(ctx, &req)
	}
	return result, err
}

var refName = regexp.MustCompile(`^[\w-]+$`)

func checkSources(req *Request) error {
	if req.App.Spec.SourceHydrator != nil {
		return errors.New("spec.sourceHydrator is not supported; point spec.source at the branch with the hydrated manifests")
	}
	if len(req.Sources) == 0 {
		return errors.New("the app has no source; set spec.source or spec.sources")
	}
	for i, s := range req.Sources {
		switch {
		case s.RepoURL == "":
			return fmt.Errorf("source %d has no repoURL", i+1)
		case s.Ref == "":
		case !refName.MatchString(s.Ref):
			return fmt.Errorf("ref %q may hold only letters, digits, _ and -", s.Ref)
		case slices.ContainsFunc(req.Sources[:i], func(other api.Source) bool { return other.Ref == s.Ref }):
			return fmt.Errorf("two sources have ref %q; rename one", s.Ref)
		}
	}
	return nil
}

// begin returns a call whose pass must be ended.
func (s *Session) begin(req *Request) *call {
	return &call{Session: s, Request: req, printed: map[fingerprint]worker.Answer{}, pass: s.watcher.Begin(source.Access{
		Owner: req.ID, Project: req.project(), Settings: req.Settings, Permit: req.Permit,
		Refresh: req.Refresh, Hard: req.Hard, Checkout: req.Checkout, Substitute: req.Substitute, OnlyWatched: req.onlyWatched,
	})}
}

func (s *Session) renderOnce(ctx context.Context, req *Request) (*Result, error) {
	c := s.begin(req)
	defer c.pass.End(req.isSpec())
	if err := c.openSources(ctx); err != nil {
		return nil, err
	}
	parts := make([]*part, len(req.Sources))
	c.own = slices.Clone(c.trees)
	for i, src := range req.Sources {
		if src.Ref != "" && src.Path == "" && src.Chart == "" {
			continue
		}
		var err error
		if c.own[i], err = c.treeToRender(ctx, i); err == nil {
			parts[i], err = c.part(ctx, i)
		}
		if err == nil {
			err = c.checkPluginKept(i, parts[i])
		}
		// A chart that fails without the cluster may need what it looks up.
		if err == nil && !parts[i].needsCluster() {
			err = parts[i].err
		}
		if err != nil {
			return nil, c.inSource(i, err)
		}
	}
	if s.app != nil && req.isSpec() {
		c.remember(ctx, parts)
	}
	resolved, err := c.resolveAll(ctx, parts)
	if err != nil {
		return nil, err
	}
	c.hide(parts, resolved)
	result := c.result(parts, resolved)
	if result.Unverified, err = c.unverified(ctx); err != nil {
		return nil, err
	}
	return result, nil
}

func (c *call) openSources(ctx context.Context) error {
	specs := make([]source.Spec, len(c.Sources))
	for i, s := range c.Sources {
		if specs[i] = source.SpecOf(s); c.pinned(i) {
			specs[i].Revision = c.Revisions[i]
		}
		spec := specs[i]
		// Two spellings of one branch of one repository are asked about apart, and must still give one commit.
		if twin := slices.IndexFunc(specs[:i], func(other source.Spec) bool { return isTwin(other, spec) }); twin >= 0 {
			spec.Revision = c.trees[twin].Revision.ID
		}
		tree, err := c.pass.Open(ctx, spec)
		if err != nil {
			return c.inSource(i, err)
		}
		c.trees = append(c.trees, tree)
	}
	return nil
}

func isTwin(a, b source.Spec) bool {
	return a != b && a.Protocol == source.Git && b.Protocol == source.Git && a.TagPrefix == b.TagPrefix &&
		cmp.Or(a.Revision, "HEAD") == cmp.Or(b.Revision, "HEAD") && settings.NormalizeURL(a.URL) == settings.NormalizeURL(b.URL)
}

func (c *call) inSource(position int, err error) error {
	if len(c.Sources) == 1 {
		return err
	}
	return fmt.Errorf("source %s: %w", cmp.Or(c.Sources[position].Name, fmt.Sprint(position+1)), err)
}
