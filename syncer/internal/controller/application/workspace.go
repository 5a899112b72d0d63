package application

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"headway/syncer/api"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/keep"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Workspace renders an app and reaches its destination. It decides nothing, and is safe for concurrent use.
type Workspace struct {
	config   *Config
	rules    func(*api.Application) (*settings.Snapshot, *project.Rules, error)
	refusal  func(*api.Application) error
	id       string
	log      *slog.Logger
	latest   func() version
	renders  *render.Session
	verdicts *diff.Cache
	link     destination.Link
	// liveChanged is told when one of the app's objects changes.
	liveChanged func()
	details     atomic.Pointer[Details]
	// learned has the UIDs that learnDecrypted has read.
	learned sync.Map
}

func (c *Controller) newWorkspace(id string, latest func() version, renders *render.Session, liveChanged func()) *Workspace {
	w := &Workspace{
		config: c.config, rules: c.Rules, refusal: c.Refusal, id: id, log: c.config.Runtime.Log.With("app", id),
		latest: latest, renders: renders, verdicts: c.config.Verdicts, liveChanged: liveChanged,
	}
	w.details.Store(&Details{})
	return w
}

// Draft returns a Workspace for an Application that has not been saved. Nothing hears of it. It must be closed.
func (c *Controller) Draft(app *api.Application) *Workspace {
	v := version{Object: reconcile.NewObject(app), repositories: ownership.RepositoriesOf(app.Spec.AllSources())}
	return c.newWorkspace(app.ID(c.config.Fleet.Namespace), func() version { return v }, c.config.Renderer.Open(func() {}), func() {})
}

// Close gives up the app's repositories and its view of the cluster.
func (w *Workspace) Close() {
	w.renders.Close()
	w.link.Close()
}

// Object is the newest version of the Application that has been seen. The caller must not change it.
func (w *Workspace) Object() *api.Application { return w.latest().Application }

// Hidden takes the values that the app's renders have looked up or decrypted out of a text.
func (w *Workspace) Hidden() *render.Hidden { return &w.renders.Hidden }

// Connection is an app's destination, and what the app may do there, under one snapshot of the settings.
type Connection struct {
	Settings    *settings.Snapshot
	Rules       *project.Rules
	Destination *destination.Destination
	View        *kube.View
	Access      kube.Access

	// noAccount is why there is no ServiceAccount to impersonate. Such a Connection sends no write, and no dry run.
	noAccount error
}

func (w *Workspace) destinationOf(snapshot *settings.Snapshot, app *api.Application) (*destination.Destination, error) {
	cluster, err := snapshot.Cluster(app.Spec.Destination, app.Spec.ProjectName())
	if err != nil {
		return nil, model.InvalidSpec(err)
	}
	return w.config.Destinations.Find(cluster)
}

// Connect checks a version of the Application against its project, and makes no request.
func (w *Workspace) Connect(app *api.Application) (*Connection, error) {
	c, err := w.connectToRead(app)
	if err == nil && c.noAccount != nil {
		return nil, model.InvalidSpec(c.noAccount)
	}
	return c, err
}

// connectToRead is Connect for a render or a comparison, which need no ServiceAccount.
func (w *Workspace) connectToRead(app *api.Application) (*Connection, error) {
	if err := w.latest().Unreadable; err != nil {
		return nil, model.InvalidSpec(err)
	}
	snapshot, rules, err := w.rules(app)
	if err != nil {
		return nil, err
	}
	c := &Connection{Settings: snapshot, Rules: rules, Access: kube.Access{Gate: w.MayWrite, Hide: w.Hidden().Text}}
	if c.Destination, err = w.destinationOf(snapshot, app); err != nil {
		return nil, err
	}
	if c.Access.Impersonate, c.noAccount = rules.ServiceAccount(); c.noAccount != nil {
		c.Access.Gate = nil
	}
	c.View, err = w.link.To(c.Destination, w.id, w.liveChanged)
	return c, err
}

// MayWrite is asked before each write to the destination, and goes by the Lease and the project as they are then.
func (w *Workspace) MayWrite(ref model.Ref) error {
	app := w.Object()
	if err := w.refusal(app); err != nil {
		return err
	}
	_, rules, err := w.rules(app)
	if err != nil {
		return err
	}
	return rules.Object(ref)
}

// CheckSources refuses an app that uses what Headway does not support, or that has no source.
func CheckSources(s *settings.Snapshot, app *api.Application, sources []api.Source) error {
	for _, finding := range feature.Unsupported(s, app) {
		if finding.Blocks() {
			return model.InvalidSpec(errors.New(finding.String()))
		}
	}
	if len(sources) == 0 {
		return model.InvalidSpec(errors.New("the app has no source: set spec.source or spec.sources"))
	}
	return nil
}

// Render makes the manifests of a target, for the destination's version and APIs.
func (w *Workspace) Render(ctx context.Context, target runner.Target) (*render.Result, error) {
	app := w.Object()
	c, err := w.connectToRead(app)
	if err != nil {
		return nil, err
	}
	return w.render(ctx, app, c, target, false)
}

func (w *Workspace) render(ctx context.Context, app *api.Application, c *Connection, target runner.Target, hard bool) (*render.Result, error) {
	if len(target.Manifests) > 0 {
		if err := c.Rules.LocalManifests(); err != nil {
			return nil, err
		}
		return render.Local(target.Manifests)
	}
	sources := target.Sources
	if len(sources) == 0 {
		sources = app.Spec.AllSources()
	}
	req, err := w.renderRequest(ctx, app, c, sources)
	if err != nil {
		return nil, err
	}
	op, state := keep.Operation{ID: target.Operation, Regenerate: target.Regenerate}, app.Status.OperationState
	if state != nil && op.ID != "" && operation.RequestID(&state.Operation) == op.ID {
		op.Started = state.StartedAt.Time
	}
	// A dry run changes nothing that a render depends on.
	withoutDryRun := *app
	withoutDryRun.Status.OperationState = operation.LastReal(state)
	last := withoutDryRun.Status.OperationState
	req.App, req.Revisions, req.Refresh, req.Hard = &withoutDryRun, target.Revisions, target.Refresh || hard, hard
	req.Exact = target.Whole || target.Operation == "" && len(target.Revisions) > 0
	// Until Headway has synced the app, it may come from Argo CD.
	req.Helm3 = last == nil || operation.RequestID(&last.Operation) == ""
	req.Cluster, req.Operation = liveObjects{Connection: c, app: w.id, namespace: app.Spec.Destination.Namespace}, op
	result, err := w.renders.Render(ctx, req)
	if !model.IsInvalidSpec(err) {
		err = model.WithHeadline(err, "Failed to load target state")
	}
	return result, err
}

// renderRequest is for the destination's version and APIs, and the repositories that the project allows.
func (w *Workspace) renderRequest(ctx context.Context, app *api.Application, c *Connection, sources []api.Source) (render.Request, error) {
	if err := CheckSources(c.Settings, app, sources); err != nil {
		return render.Request{}, err
	}
	version, apis, err := c.Destination.Live.Capabilities(ctx)
	return render.Request{
		App: app, ID: w.id, Settings: c.Settings, Sources: sources, KubeVersion: version, APIVersions: apis, Signing: c.Rules.Signing, Trusted: true,
		Permit: func(url string) error {
			if err := c.Rules.Source(url); err != nil {
				return model.InvalidSpec(err)
			}
			return nil
		},
	}, err
}

// diffInput is what to compare. With no render, it finds what the app owns.
func (w *Workspace) diffInput(app *api.Application, c *Connection, rendered *render.Result) diff.Input {
	in := diff.Input{
		App: app, ID: w.id, View: c.View, Access: c.Access, Cache: w.verdicts, Settings: c.Settings, Permit: c.Rules.Object,
		Guard: w.guard, Unrendered: rendered == nil, Previous: w.Details().Result,
		// A dry run changes nothing, but it needs the permission to write, and shows in the audit log as a write.
		ReadOnly: w.config.Gate.Unmanaged(app) != nil && !w.config.AlwaysDryRun || c.noAccount != nil,
	}
	if rendered != nil {
		in.Manifests = rendered.Manifests
	}
	return in
}

func (w *Workspace) guard(doing string, work func() error) error {
	return w.config.Runtime.Watchdog.Guard("app "+w.id, doing, work)
}

// RenderFiles renders the app with a tar of files in the place of its repository. A chart's lookup finds nothing,
// as whoever wrote the files could have it print what it finds. trusted is as in render.Request.
func (w *Workspace) RenderFiles(ctx context.Context, packed io.Reader, trusted bool) (*render.Result, error) {
	app := w.Object()
	sources := app.Spec.AllSources()
	if len(sources) != 1 || source.SpecOf(sources[0]).Protocol != source.Git {
		return nil, model.Errorf(model.Invalid, "files can stand in only for an app that has one source, in git")
	}
	c, err := w.Connect(app)
	if err != nil {
		return nil, err
	}
	req, err := w.renderRequest(ctx, app, c, sources)
	if err != nil {
		return nil, err
	}
	tree, err := w.config.Sources.Unpack(packed)
	if err != nil {
		return nil, err
	}
	req.Signing, req.Trusted = nil, trusted
	req.Exact, req.Checkout = true, func(url string) *source.Tree {
		if url != sources[0].RepoURL {
			return nil
		}
		return tree
	}
	session := w.config.Renderer.Open(func() {})
	defer session.Close()
	result, err := session.Render(ctx, req)
	w.Hidden().Include(&session.Hidden)
	return result, err
}

// DiffWith is syncer.Resources.DiffWith.
func (w *Workspace) DiffWith(ctx context.Context, documents []string) ([]model.Diff, error) {
	given, err := render.Local(documents)
	if err != nil {
		return nil, err
	}
	known := w.Details()
	if known.Rendered == nil {
		return nil, model.Errorf(model.Conflict, "%s has not been compared with its manifests yet", w.id)
	}
	var diffs []model.Diff
	for _, m := range given.Manifests {
		at := slices.IndexFunc(known.Items(), func(item diff.Item) bool {
			ref := m.Ref
			if item.Ref.Namespace == "" || ref.Namespace == "" && item.Ref.Namespace == known.Input.App.Spec.Destination.Namespace {
				ref.Namespace = item.Ref.Namespace
			}
			return item.Ref == ref && item.Forbidden == nil && !item.Hook
		})
		if at < 0 {
			continue
		}
		found, err := diff.DescribeWith(ctx, known.Input, known.Items()[at], m)
		if err != nil {
			return nil, err
		}
		diffs = append(diffs, found)
	}
	return diffs, nil
}
