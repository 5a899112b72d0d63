package syncer

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/api"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/keep"
	"headway/syncer/model"
)

// invalidSpec marks an error that lies in the Application or its project, and not in git or the cluster.
type invalidSpec struct{ error }

func (e invalidSpec) Unwrap() error { return e.error }

// coded gives an error of the control cluster the code that a caller should see.
func coded(err error) error {
	switch {
	case err == nil, model.CodeOf(err) != model.Internal:
		return err
	case apierrors.IsNotFound(err):
		return model.Errorf(model.NotFound, "%w", err)
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err):
		return model.Errorf(model.Conflict, "%w", err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err),
		errors.As(err, new(invalidSpec)), errors.As(err, new(*render.Error)):
		return model.Errorf(model.Invalid, "%w", err)
	}
	return model.Errorf(model.Unavailable, "%w", err)
}

// destinationOf returns where an app deploys to.
func (e *Engine) destinationOf(snapshot *settings.Snapshot, spec *api.ApplicationSpec) (*destination.Destination, error) {
	config, err := snapshot.Cluster(spec.Destination, spec.ProjectName())
	if err != nil {
		return nil, invalidSpec{err}
	}
	return e.destinations.Find(config)
}

// place is where an app deploys to, and what it may do there, under one snapshot of the settings.
type place struct {
	settings *settings.Snapshot
	rules    *project.Rules
	dest     *destination.Destination
	view     *kube.View
	access   kube.Access
}

// rules checks an app's spec against its project, before anything is fetched or read.
func (e *Engine) rules(obj *api.Application) (*settings.Snapshot, *project.Rules, error) {
	snapshot, err := e.settings.Whole()
	if err != nil {
		return nil, nil, err
	}
	rules, err := project.For(snapshot, obj, e.config.Namespace)
	if err != nil {
		return nil, nil, invalidSpec{err}
	}
	return snapshot, rules, nil
}

// awaitProject lets the watch deliver a project that was made a moment before its app is used.
func (e *Engine) awaitProject(ctx context.Context, obj *api.Application) {
	const mostLag = 10 * time.Second
	key := kube.Key{Resource: control.Projects, Namespace: e.config.Namespace, Name: obj.Spec.ProjectName()}
	known := func() bool {
		_, ok := e.settings.Snapshot().Project(key.Name)
		return ok
	}
	if known() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, mostLag)
	defer cancel()
	if _, err := e.control.Get(ctx, key); err == nil {
		_ = e.await(ctx, known) // If it does not come, rules says so.
	}
}

func (a *app) connect(obj *api.Application) (*place, error) {
	if err := a.held.Load().unreadable; err != nil {
		return nil, invalidSpec{err}
	}
	snapshot, rules, err := a.engine.rules(obj)
	if err != nil {
		return nil, err
	}
	p := &place{settings: snapshot, rules: rules, access: kube.Access{Gate: a.mayWrite, Hide: a.renders.Hidden.Text}}
	if p.dest, err = a.engine.destinationOf(snapshot, &obj.Spec); err != nil {
		return nil, err
	}
	if p.access.Impersonate, err = rules.ServiceAccount(); err != nil {
		return nil, invalidSpec{err}
	}
	p.view, err = a.link.To(p.dest, a.id, a.liveChanged)
	return p, err
}

func (a *app) liveChanged() {
	runtime.Wake(a.operationWake)
	a.request(dueCompare)
	a.engine.changed.Notify()
}

// mayWrite is asked before each write to the destination, and goes by the Lease and the project as they are then.
func (a *app) mayWrite(ref model.Ref) error {
	obj := a.object()
	if err := a.refusal(obj); err != nil {
		return err
	}
	_, rules, err := a.engine.rules(obj)
	if err != nil {
		return err
	}
	return rules.Object(ref)
}

func checkSources(s *settings.Snapshot, obj *api.Application, sources []api.Source) error {
	for _, finding := range feature.Unsupported(s, obj) {
		if finding.Blocks() {
			return invalidSpec{errors.New(finding.String())}
		}
	}
	if len(sources) == 0 {
		return invalidSpec{errors.New("the app has no source: set spec.source or spec.sources")}
	}
	return nil
}

// render makes the manifests of a target, for this cluster's version and APIs.
func (a *app) render(ctx context.Context, obj *api.Application, p *place, target operation.Target, hard bool) (*render.Result, error) {
	if len(target.Manifests) > 0 {
		return render.Local(target.Manifests)
	}
	sources := target.Sources
	if len(sources) == 0 {
		sources = obj.Spec.AllSources()
	}
	if err := checkSources(p.settings, obj, sources); err != nil {
		return nil, err
	}
	version, apis, err := p.dest.Live.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	return a.renders.Render(ctx, render.Request{
		App: withoutDryRun(obj), ID: a.id, Settings: p.settings, Sources: sources, Revisions: target.Revisions,
		KubeVersion: version, APIVersions: apis, Refresh: target.Refresh || hard, Hard: hard,
		Exact:   target.Whole || target.Operation == "" && len(target.Revisions) > 0,
		Helm3:   mayComeFromArgoCD(obj),
		Cluster: liveObjects{place: p, app: a.id, namespace: obj.Spec.Destination.Namespace}, Operation: operationOf(obj, target),
		Permit: func(url string) error {
			if err := p.rules.Source(url); err != nil {
				return invalidSpec{err}
			}
			return nil
		},
	})
}

// withoutDryRun returns the app with the last operation that was no dry run.
func withoutDryRun(obj *api.Application) *api.Application {
	copied := *obj
	copied.Status.OperationState = operation.LastReal(obj.Status.OperationState)
	return &copied
}

func operationOf(obj *api.Application, target operation.Target) keep.Operation {
	op := keep.Operation{ID: target.Operation, Regenerate: target.Regenerate}
	if state := obj.Status.OperationState; state != nil && op.ID != "" && operation.RequestID(&state.Operation) == op.ID {
		op.Started = state.StartedAt.Time
	}
	return op
}

// mayComeFromArgoCD is true until Headway has synced the app.
func mayComeFromArgoCD(obj *api.Application) bool {
	state := operation.LastReal(obj.Status.OperationState)
	return state == nil || operation.RequestID(&state.Operation) == ""
}

// input is what to compare. With no render, it finds what the app owns.
func (a *app) input(obj *api.Application, p *place, rendered *render.Result) diff.Input {
	in := diff.Input{
		App: obj, ID: a.id, View: p.view, Access: p.access, Cache: a.engine.verdicts, Settings: p.settings, Permit: p.rules.Object,
		Guard: func(doing string, work func() error) error { return a.engine.watchdog.Guard("app "+a.id, doing, work) }, Unrendered: rendered == nil,
		// A dry run changes nothing, but it needs the right to write, and shows in the audit log as a write.
		ReadOnly: a.engine.gate.Foreign(obj) != nil,
	}
	if rendered != nil {
		in.Manifests = rendered.Manifests
	}
	if last := a.assessment.Load(); last != nil {
		in.Previous = last.result
	}
	return in
}

// load renders and compares for an operation or a preview.
func (a *app) load(ctx context.Context, target operation.Target) (*operation.Loaded, error) {
	obj := a.object()
	p, err := a.connect(obj)
	if err != nil {
		return nil, err
	}
	loaded := &operation.Loaded{}
	var rendered *render.Result
	if !target.NoRender {
		if err := p.rules.Unenforceable(); err != nil {
			return nil, err
		}
		if rendered, err = a.render(ctx, obj, p, target, false); err != nil {
			return nil, err
		}
		loaded.Revisions, loaded.Digest = rendered.Revisions, rendered.Digest
	}
	loaded.Input = a.input(obj, p, rendered)
	loaded.Compare, err = diff.Compare(ctx, loaded.Input)
	return loaded, err
}
