package offline

import (
	"context"
	"errors"
	"path"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
)

func (c *directoryCheck) follow(ctx context.Context, s *subject) {
	switch {
	case s.app != nil:
		c.followApp(ctx, s)
	case s.set != nil:
		c.followSet(ctx, s)
	}
}

// isOwn reports whether the checkout is that repository. A fork, or a copy with no remote, is known by holding the directory.
func (c *directoryCheck) isOwn(url, directory string) bool {
	if c.local.isCloneOf(url) {
		return true
	}
	if path.Clean(directory) == "." || !c.exists(directory) {
		return false
	}
	c.local.remotes = append(c.local.remotes, url)
	return true
}

func (c *directoryCheck) followApp(ctx context.Context, s *subject) {
	sources, elsewhere := s.app.Spec.AllSources(), false
	for _, src := range sources {
		if src.Chart == "" && c.isOwn(src.RepoURL, src.Path) {
			s.InstallsArgoCD = s.InstallsArgoCD || pullsInArgoCD(c.files, path.Clean(src.Path))
			c.charts = slices.DeleteFunc(c.charts, func(chart string) bool { return chart == path.Clean(src.Path) })
			elsewhere = elsewhere || !slices.Contains([]string{"", "HEAD", "main", "master"}, src.TargetRevision)
		}
	}
	if slices.ContainsFunc(feature.Unsupported(c.inv.snapshot(), s.app), Finding.Blocks) {
		s.Unrendered = "it is blocked"
		return
	}
	result, remote, err := c.render(ctx, s.app)
	switch failure, _ := errors.AsType[*render.Error](err); {
	case remote != "":
		s.needs, s.Unrendered = remote, "it needs "+remote
	case failure != nil && failure.Withheld && failure.Type == api.SourcePlugin:
		s.Unrendered = "it needs a plugin"
	case failure != nil && failure.Withheld:
		s.Unrendered = "it needs the keys of its SOPS files"
	case err != nil && elsewhere:
		s.Unrendered = "it follows another revision, and fails at this one: " + err.Error()
	case err != nil:
		s.add(feature.Refused("render", err))
	default:
		for _, difference := range result.Helm3 {
			s.add(Finding{Support: feature.Differs, Where: "render", Message: difference})
		}
		for _, m := range result.Manifests {
			s.objects, s.InstallsArgoCD = append(s.objects, m.Ref), s.InstallsArgoCD || argocd.IsInstallation(m.Ref, m.Object())
			c.inv.take(m, "app "+s.Name)
		}
	}
}

func (c *directoryCheck) followChart(ctx context.Context, chart string) {
	c.charts = c.charts[1:]
	switch result, remote, err := c.render(ctx, directoryApp(chart)); {
	case remote != "":
		c.inv.note("The apps of chart %s were not checked: it needs %s.", chart, remote)
	case err != nil:
		c.inv.note("The apps of chart %s were not checked: with its default values, %v", chart, err)
	default:
		for _, m := range result.Manifests {
			c.inv.take(m, "chart "+chart)
		}
	}
}

type notFetchedError struct{ url string }

func (e *notFetchedError) Error() string { return "a check does not fetch " + e.url }

// render returns, as remote, the address outside the checkout at which the render stopped.
func (c *directoryCheck) render(ctx context.Context, app *api.Application) (result *render.Result, remote string, err error) {
	// The real options may be in a file that is not found, and Argo CD must have had those that the app needs.
	const buildOptions = "--enable-helm --load-restrictor LoadRestrictionsNone"
	tree := c.local.tree()
	result, err = c.local.render(ctx, render.Request{
		App: app, Helm3: true,
		Checkout: func(url string) *source.Tree {
			if url == standInURL || c.local.isCloneOf(url) {
				return tree
			}
			return nil
		},
		Permit: func(url string) error { return &notFetchedError{api.Redact(url)} },
	}, buildOptions)
	if stopped, ok := errors.AsType[*notFetchedError](err); ok {
		remote = stopped.url
	}
	return result, remote, err
}

func (c *directoryCheck) followSet(ctx context.Context, s *subject) {
	if feature.AsksServers(s.set) || len(feature.OfSet(s.set)) > 0 {
		s.Unrendered = "its generators ask a server"
		return
	}
	expansion, remote := c.expand(ctx, s.set)
	for _, app := range expansion.Apps {
		made := &subject{Item: Item{Kind: api.ApplicationKind.Kind, Namespace: s.Namespace, Name: app.Object.Name, Origin: "set " + s.Name}, app: app.Object}
		if app.Err != nil {
			made.add(feature.Refused("set "+s.Name, app.Err))
		}
		c.inv.keep(made)
	}
	if s.generated = len(expansion.Apps) > 0; !s.generated && len(expansion.Failures) == 0 {
		s.Unrendered = "it makes no app from what the checkout holds"
	}
	if remote != "" {
		s.Unrendered = "it needs " + remote
	} else if len(expansion.Failures) > 0 {
		s.add(feature.Refused("spec", expansion.Failures[0].Err))
	}
}

// expand lets generators read the checkout, and nothing else. It returns, as remote, another repository that one asked for.
func (c *directoryCheck) expand(ctx context.Context, set *api.ApplicationSet) (expansion *generators.Expansion, remote string) {
	open := func(_ context.Context, spec source.Spec) (*source.Tree, error) {
		if len(c.local.remotes) > 0 && !c.local.isCloneOf(spec.URL) {
			remote = api.Redact(spec.URL)
			return nil, &notFetchedError{remote}
		}
		return c.local.tree(), nil
	}
	snapshot := c.inv.snapshot()
	expansion = new(generators.Expander).Expand(ctx, generators.Environment{Clusters: snapshot.Clusters, Params: snapshot.Params.Sets, Open: open}, set)
	return expansion, remote
}
