package offline

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// How to check what a check of a checkout could not.
const (
	adviceFetch     = "Pass --fetch. If the checkout is a copy of that repository, pass its URL as --repo."
	adviceCluster   = "Check the cluster: run headway check with no directory."
	adviceUnreached = "If the checkout is a copy of that repository, pass its URL as --repo. If it needs credentials, check the cluster: run headway check with no directory."
	adviceValues    = "Pass its values with --values, or its Application with --root."
)

func (c *directoryCheck) follow(ctx context.Context, s *subject) {
	c.guessRepository()
	switch {
	case s.app != nil:
		c.followApp(ctx, s, s.app, s)
	case s.set != nil:
		c.followSet(ctx, s)
	}
}

// followApp records what it finds in s, and takes the apps that app makes as those of parent.
func (c *directoryCheck) followApp(ctx context.Context, s *subject, app *api.Application, parent *subject) {
	otherRevision := ""
	var dirs []string
	for _, src := range app.Spec.AllSources() {
		if src.Chart == "" && c.local.isCloneOf(src.RepoURL) {
			// A source with no path only lends its files, and one at another revision has other ones.
			if (src.Path != "" || src.Ref == "") && c.isAt(src.TargetRevision) {
				dirs = append(dirs, path.Clean(src.Path))
			}
			s.InstallsArgoCD = s.InstallsArgoCD || pullsInArgoCD(c.files, path.Clean(src.Path))
			if c.charts.name(src); !c.isAt(src.TargetRevision) {
				otherRevision = src.TargetRevision
			}
		}
	}
	if slices.ContainsFunc(feature.Unsupported(c.inv.snapshot(), app), Finding.Blocks) {
		s.unknown("it is blocked", "")
		return
	}
	result, remote, err := c.render(ctx, app, otherRevision == "" || !c.fetch)
	s.needs = remote
	switch failure, _ := errors.AsType[*render.Error](err); {
	case err != nil && len(remote) > 0 && !c.fetch:
		s.unknown("it needs "+remote[0], adviceFetch)
	case model.IsFault(err):
		s.unknown(api.RedactText(err.Error()), adviceUnreached)
	case failure != nil && failure.Withheld && failure.Type == api.SourcePlugin:
		s.unknown("it needs a plugin", adviceCluster)
	case failure != nil && failure.Withheld:
		s.unknown("it needs the keys of its SOPS files", adviceCluster)
	case otherRevision != "" && !c.fetch:
		s.unknown("it follows "+otherRevision+", and the checkout is at another revision", "Pass --fetch, or check that revision out.")
	case err != nil:
		s.add(feature.Refused("render", err))
	}
	if err != nil {
		return
	}
	for _, dir := range dirs {
		c.kustomizations.cover(dir)
	}
	for _, difference := range result.Helm3 {
		s.add(Finding{Support: feature.Differs, Where: "render", Message: difference})
	}
	for _, m := range result.Manifests {
		s.objects, s.InstallsArgoCD = append(s.objects, m.Ref), s.InstallsArgoCD || argocd.IsInstallation(m.Ref, m.Object())
		c.inv.take(m, way{name: shortKind[s.Kind] + " " + s.Name, parent: parent})
	}
}

var shortKind = map[string]string{api.ApplicationKind.Kind: "app", api.ApplicationSetKind.Kind: "set"}

// reach records the addresses outside the checkout that are asked for, and refuses them unless the check fetches.
type reach struct {
	fetch bool
	mu    sync.Mutex
	urls  []string
}

func (r *reach) permit(url string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if url = api.Redact(url); !slices.Contains(r.urls, url) {
		r.urls = append(r.urls, url)
	}
	if r.fetch {
		return nil
	}
	return errors.New("a check does not fetch " + url)
}

// standIn gives the checkout's files for its own repository.
func (c *directoryCheck) standIn(url string) *source.Tree {
	if url == standInURL || c.local.isCloneOf(url) {
		return c.local.tree()
	}
	return nil
}

// render returns, as remote, the addresses outside the checkout that it asked for. Unless own is set, even the checkout's repository is one.
func (c *directoryCheck) render(ctx context.Context, app *api.Application, own bool) (result *render.Result, remote []string, err error) {
	// The real options may be in a file that is not found, and Argo CD must have had those that the app needs.
	const buildOptions = "--enable-helm --load-restrictor LoadRestrictionsNone"
	outside := &reach{fetch: c.fetch}
	req := render.Request{App: app, Helm3: true, Permit: outside.permit}
	if own {
		req.Checkout = c.standIn
	}
	result, err = c.local.render(ctx, req, buildOptions)
	return result, outside.urls, err
}

func (c *directoryCheck) followSet(ctx context.Context, s *subject) {
	if feature.AsksServers(s.set) || len(feature.OfSet(s.set)) > 0 {
		s.unknown("its generators ask a server", adviceCluster)
		c.followTemplate(ctx, s)
		return
	}
	expansion, remote := c.expand(ctx, s.set)
	by := way{name: "set " + s.Name, parent: s}
	if feature.PicksClusters(s.set) {
		by.guess = &guess{"without the labels of the real clusters", adviceCluster}
	}
	for _, app := range expansion.Apps {
		made := &subject{Item: Item{Kind: api.ApplicationKind.Kind, Namespace: s.Namespace, Name: app.Object.Name}, app: app.Object}
		if app.Err != nil {
			made.add(feature.Refused("set "+s.Name, app.Err))
		}
		c.inv.keep(made, by)
	}
	s.generated = len(expansion.Apps) > 0
	switch failed := len(expansion.Failures) > 0; {
	case len(remote) > 0 && !c.fetch:
		s.unknown("it needs "+remote[0], adviceFetch)
	case failed && model.IsFault(expansion.Failures[0].Err):
		s.unknown(api.RedactText(expansion.Failures[0].Err.Error()), adviceUnreached)
	case feature.PicksClusters(s.set):
		// What fails may only lack the labels that the real clusters have.
		s.unknown("its apps depend on the clusters that are registered", adviceCluster)
	case failed:
		s.add(feature.Refused("spec", expansion.Failures[0].Err))
	case !s.generated:
		s.unknown("it makes no app from what the checkout holds", adviceCluster)
	}
	if !s.generated {
		c.followTemplate(ctx, s)
	}
}

// followTemplate checks what holds for any app of a set that has made none: the template's syntax, and its sources if they take no parameter.
func (c *directoryCheck) followTemplate(ctx context.Context, s *subject) {
	if err := generators.CheckSyntax(s.set); err != nil {
		s.add(feature.Refused("spec.template", err))
	}
	app := directoryApp(".")
	app.Spec = s.set.Spec.Template.Spec
	if sources, err := json.Marshal(app.Spec.AllSources()); err != nil || strings.Contains(string(sources), "{{") || len(app.Spec.AllSources()) == 0 ||
		s.set.Spec.TemplatePatch != "" {
		return
	}
	app.Spec.Destination.Namespace = "default"
	sample := &subject{Item: s.Item}
	sample.Findings = nil
	c.followApp(ctx, sample, app, s)
	for _, finding := range sample.Findings {
		finding.Where = "template: " + finding.Where
		s.add(finding)
	}
}

// expand returns, as remote, the other repositories that its generators asked for.
func (c *directoryCheck) expand(ctx context.Context, set *api.ApplicationSet) (expansion *generators.Expansion, remote []string) {
	snapshot, outside, watcher := c.inv.snapshot(), &reach{fetch: c.fetch}, c.local.hub.Watch(func() {})
	defer watcher.Close()
	pass := watcher.Begin(source.Access{Settings: defaultSettings(), Permit: outside.permit})
	defer pass.End(true)
	open := func(ctx context.Context, spec source.Spec) (*source.Tree, error) {
		if tree := c.standIn(spec.URL); tree != nil && c.isAt(spec.Revision) {
			return tree, nil
		}
		return pass.Open(ctx, spec)
	}
	expansion = new(generators.Expander).Expand(ctx, generators.Environment{Clusters: snapshot.Clusters, Params: snapshot.Params.Sets, Open: open}, set)
	return expansion, outside.urls
}
