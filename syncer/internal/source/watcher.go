package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
)

// Protocol is how a repository is read.
type Protocol uint8

// The protocols.
const (
	Git Protocol = iota
	// Chart is a chart in a Helm repository, or in a registry if the URL or its Secret says so.
	Chart
	// OCI is an artifact in a registry.
	OCI
	// URL is one file, which is URLFile in its tree. The tree is empty if the server has no such file.
	URL
)

// URLFile is the name of the only file in the tree of a URL.
const URLFile = "file"

// String gives the type of a repository Secret.
func (p Protocol) String() string { return [...]string{"git", "helm", "oci", "file"}[p] }

// Spec names a tree.
type Spec struct {
	Protocol Protocol
	URL      string
	// Revision is a branch, tag, commit, version, digest or range.
	Revision  string
	TagPrefix string
	// Chart is the name of a chart. It is no part of an OCI artifact's address.
	Chart string
	// PassCredentials lets credentials go to a chart on another host than its index.
	PassCredentials bool

	// parent is set for a submodule or a remote base, which may borrow the credentials of that URL.
	parent string
	part   part
	// reached marks what is no source of an app, but is named in one. It is public if the project does not list it.
	reached, public bool
}

// SpecOf names the tree of an app's source.
func SpecOf(s api.Source) Spec {
	spec := Spec{URL: s.RepoURL, Revision: s.TargetRevision, TagPrefix: s.TagPrefix}
	switch {
	case strings.HasPrefix(s.RepoURL, "oci://"):
		// As in Argo CD, the URL is the whole artifact, whether or not a chart is named.
		spec.Protocol, spec.Chart = OCI, s.Chart
	case s.Chart != "":
		spec.Protocol, spec.Chart, spec.PassCredentials = Chart, s.Chart, s.Helm != nil && s.Helm.PassCredentials
	}
	return spec
}

// Access is on whose behalf, and under which rules, trees are opened.
type Access struct {
	// Owner is the app or set, for the status.
	Owner    string
	Project  string
	Settings *settings.Snapshot
	// Permit is asked for every URL, submodules included, whether or not its content is at hand. Nil permits all.
	Permit func(url string) error
	// Refresh asks the repository now. Hard also downloads charts again.
	Refresh, Hard bool
	// OnlyWatched refuses a Spec that the watcher does not have already. It then needs no Settings.
	OnlyWatched bool
	// Checkout may give a tree that stands in for a git URL.
	Checkout func(url string) *Tree
	// Substitute may give other files for a tree, once that has been opened with the project's own credentials.
	Substitute func(Spec) *Tree
}

// Watcher is one user of repositories, such as an app. It is safe for concurrent use.
type Watcher struct {
	hub    *Hub
	notify func()
	triage Triage
	opened time.Time

	mu     sync.Mutex
	leases map[Spec]*lease
	passed bool
	closed bool
}

// lease keeps a repository in the Hub for a watcher.
type lease struct {
	use      *use
	settings *settings.Snapshot
	project  string
	passes   int
}

// use is a watcher's interest in one revision of a repository.
type use struct {
	watcher *Watcher
	owner   string
	spec    Spec
	repo    *repo
	held    *download // guarded by the lock of the repo
	// first is when the interest began. No older list is trusted, since it may lack what was pushed just before.
	first time.Time
}

// call is one Open: a use, and how fresh the answer must be.
type call struct {
	*use
	since             time.Time
	retryIfDown, hard bool
}

// Watch returns a Watcher. notify, which must not block, is called when a repository that it uses has moved, failed or recovered.
func (h *Hub) Watch(notify func()) *Watcher {
	return &Watcher{hub: h, notify: notify, opened: time.Now(), leases: map[Spec]*lease{}}
}

// Triage lets the few apps that a commit changes go before the many that it does not.
type Triage struct {
	// Moved is called at once when the watcher's notify is due, which may then come later. It must not block.
	Moved func()
	// Touched is a quick guess at whether the watcher has anything new to read.
	Touched func(context.Context) bool
}

// WatchWith is Watch for one of what may be thousands of users of a repository.
func (h *Hub) WatchWith(triage Triage, notify func()) *Watcher {
	w := h.Watch(notify)
	w.triage = triage
	return w
}

// Close gives up every repository.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.release(nil)
}

// release ends the leases that no pass holds, except those to keep.
func (w *Watcher) release(keep map[Spec]*Tree) {
	for spec, l := range w.leases {
		if _, kept := keep[spec]; !kept && l.passes == 0 {
			l.use.repo.remove(l.use)
			delete(w.leases, spec)
		}
	}
}

// Pass is one look at some repositories, in which a Spec always gives the same tree. It and its trees are for one goroutine.
type Pass struct {
	watcher *Watcher
	access  Access
	began   time.Time
	first   time.Time
	trees   map[Spec]*Tree // nil for a Spec that failed
	leases  []*lease
}

// Begin starts a Pass, which must be ended.
func (w *Watcher) Begin(a Access) *Pass {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	p := &Pass{watcher: w, access: a, began: now, first: now, trees: map[Spec]*Tree{}}
	if !w.passed {
		// Apps that start together can then share one list.
		p.first, w.passed = w.opened, true
	}
	return p
}

// End ends the pass. The watcher goes on watching what it opened; if only is set, it stops watching all else.
func (p *Pass) End(only bool) {
	w := p.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range p.leases {
		l.passes--
	}
	if w.closed {
		w.release(nil)
	} else if only {
		w.release(p.trees)
	}
}

// Open returns the tree that spec names. If its repository has not moved, this takes no I/O.
func (p *Pass) Open(ctx context.Context, spec Spec) (*Tree, error) {
	if tree := p.trees[spec]; tree != nil {
		return tree, nil
	}
	if p.access.Checkout != nil && spec.Protocol == Git {
		if tree := p.access.Checkout(spec.URL); tree != nil {
			return tree, nil
		}
	}
	switch refusal := p.permit(spec); {
	case refusal == nil:
		return p.open(ctx, spec)
	case spec.reached && project.IsUnlisted(refusal) && MayBePublic(spec.URL):
		return p.openPublic(ctx, spec, refusal)
	default:
		return nil, refusal
	}
}

// openPublic returns the project's refusal for what turns out to be private, and does not go on watching that.
func (p *Pass) openPublic(ctx context.Context, spec Spec, refusal error) (*Tree, error) {
	spec.public, spec.parent = true, ""
	if tree := p.trees[spec]; tree != nil {
		return tree, nil
	}
	tree, err := p.open(ctx, spec)
	if errors.Is(err, errNotPublic) || isRefusal(err) || errors.As(err, new(*tls.CertificateVerificationError)) {
		delete(p.trees, spec)
		return nil, refusal
	}
	return tree, err
}

func (p *Pass) open(ctx context.Context, spec Spec) (*Tree, error) {
	u, err := p.lease(spec)
	if err != nil {
		return nil, err
	}
	p.trees[spec] = nil
	c := call{use: u, since: u.first, retryIfDown: p.access.Refresh || p.access.Hard, hard: p.access.Hard}
	if c.retryIfDown {
		c.since = p.began
	}
	shared, err := u.repo.driver.open(ctx, c, spec)
	if err != nil {
		return nil, withChartHint(err, spec)
	}
	tree := *shared
	if p.access.Substitute != nil {
		if other := p.access.Substitute(spec); other != nil {
			tree.Revision, tree.objects, tree.root = other.Revision, other.objects, other.root
		}
	}
	tree.pass, tree.use, tree.url, tree.credentialsOf = p, u, spec.URL, spec.URL
	if u.repo.remote.borrowed || spec.public {
		tree.credentialsOf = spec.parent
	}
	p.trees[spec] = &tree
	return &tree, nil
}

// withChartHint explains an artifact that is missing because its URL lacks the chart's name.
func withChartHint(err error, spec Spec) error {
	url := strings.TrimRight(spec.URL, "/")
	if spec.Protocol != OCI || spec.Chart == "" || strings.HasSuffix(url, "/"+spec.Chart) || !isNotFound(err) && !isRefusal(err) {
		return err
	}
	return fmt.Errorf("%w. With oci://, repoURL is the whole artifact, so it may have to be %s", err, api.Redact(url+"/"+spec.Chart))
}

// Warnings returns, in order, the problems with the trees that were opened.
func (p *Pass) Warnings() []string {
	var warnings []string
	for _, tree := range p.trees {
		if tree != nil && tree.warning != "" {
			warnings = append(warnings, tree.warning)
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

// permit accepts either spelling of a registry, since projects list charts there without a scheme.
func (p *Pass) permit(spec Spec) error {
	if p.access.Permit == nil {
		return nil
	}
	err := p.access.Permit(spec.URL)
	if bare, ok := strings.CutPrefix(spec.URL, "oci://"); err != nil && ok && spec.Chart != "" && p.access.Permit(bare) == nil {
		return nil
	}
	return err
}

func (p *Pass) lease(spec Spec) (*use, error) {
	w, a := p.watcher, p.access
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.leases[spec]
	if l == nil && a.OnlyWatched {
		return nil, fmt.Errorf("%s is not in use", api.Redact(spec.URL))
	}
	if l == nil || a.Settings != nil && (l.settings != a.Settings || l.project != a.Project) {
		at, err := locate(spec, a.Settings, a.Project)
		if err != nil {
			return nil, err
		}
		if l == nil {
			l = &lease{}
			w.leases[spec] = l
		}
		if l.use == nil || l.use.repo.remote.key != at.key {
			if l.use != nil {
				l.use.repo.remove(l.use)
			}
			l.use = &use{watcher: w, owner: a.Owner, spec: spec, first: p.first}
			l.use.repo = w.hub.join(l.use, at)
		}
		l.settings, l.project = a.Settings, a.Project
		l.use.repo.setPoll(a.Settings.Poll, a.Settings.PollJitter)
	}
	l.passes++
	p.leases = append(p.leases, l)
	return l.use, nil
}

// follow waits for a list that is fresh enough, and has the repository polled from now on.
func (c call) follow(ctx context.Context) error {
	c.repo.mu.Lock()
	if _, ok := c.repo.uses[c.use]; ok {
		c.repo.uses[c.use] = true
	}
	c.repo.mu.Unlock()
	return c.repo.listed(ctx, c.since, c.retryIfDown)
}
