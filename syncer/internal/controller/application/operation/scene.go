package operation

import (
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// backend is where the runner gets its world.
type backend interface {
	connect(ctx context.Context) (world, error)
	load(ctx context.Context, target Target) (*scene, error)
}

// scene is what a plan is made from.
type scene struct {
	world     world
	objects   []plan.Object
	revisions []model.Revision
	digest    string
	// partial is why some of the cluster could not be read.
	partial error
	// invalid is why a manifest had to be left out, or what is wrong with the request.
	invalid error
	// checked holds the objects whose manifests the comparison has already dry-run.
	checked   map[model.Ref]bool
	forbidden map[*manifest.Manifest]error
	// shared names the app whose mark a declared object bears.
	shared map[model.Ref]string
	// local means that the destination is the cluster that the Application is in.
	local bool
	// observed means that Headway only watches the app, and so sends not even a dry run.
	observed bool
	// covers and forbids are the verdicts of the settings and of the project, on an object that the comparison left out.
	covers, forbids func(model.Ref) bool
	diff            func(ctx context.Context, step *plan.Step) model.Diff
	// owners is Loaded.Owners.
	owners Owners
	// input is what the plan of a sync was made from.
	input plan.SyncInput
}

// realBackend renders and compares through the Env.
type realBackend struct {
	env     Env
	options api.SyncOptions
	// dryRun takes away the means to write.
	dryRun bool
}

func (b realBackend) world(view *kube.View, access kube.Access) *realWorld {
	if b.dryRun {
		access.Gate = nil
	}
	return &realWorld{env: b.env, view: view, access: access, options: b.options}
}

func (b realBackend) connect(ctx context.Context) (world, error) {
	view, access, err := b.env.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return b.world(view, access), nil
}

func (b realBackend) load(ctx context.Context, target Target) (*scene, error) {
	loaded, err := b.env.Load(ctx, target)
	if err != nil {
		return nil, err
	}
	w := b.world(loaded.Input.View, loaded.Input.Access)
	w.input, w.items = loaded.Input, map[*manifest.Manifest]diff.Item{}
	s := &scene{
		world: w, revisions: loaded.Revisions, digest: loaded.Digest,
		partial: loaded.Compare.Partial, local: w.view.Server() == api.LocalServer, observed: loaded.Input.ReadOnly,
		covers: loaded.Input.Covers, forbids: loaded.Input.Forbids, owners: loaded.Owners,
		checked: map[model.Ref]bool{}, forbidden: map[*manifest.Manifest]error{}, shared: map[model.Ref]string{},
	}
	if model.CodeOf(s.partial) == model.Invalid {
		s.partial, s.invalid = nil, s.partial
	}
	for _, item := range loaded.Compare.Items {
		s.objects = append(s.objects, objectOf(b.env, item))
		if item.Desired != nil {
			w.items[item.Desired] = item
			s.checked[item.Ref], s.forbidden[item.Desired], s.shared[item.Ref] = item.Checked, item.Forbidden, item.SharedWith
		}
	}
	s.diff = func(ctx context.Context, step *plan.Step) model.Diff {
		at := slices.IndexFunc(loaded.Compare.Items, func(item diff.Item) bool { return item.Ref == step.Ref })
		if at < 0 {
			return model.Diff{}
		}
		item := loaded.Compare.Items[at]
		diff, err := diff.Describe(ctx, loaded.Input, item)
		if err != nil {
			diff = model.Diff{Ref: item.Ref, Status: item.Status, Note: sentence("The diff cannot be shown: " + err.Error())}
		}
		return diff
	}
	return s, nil
}

func objectOf(env Env, item diff.Item) plan.Object {
	o := plan.Object{Ref: item.Ref, Desired: item.Desired, Synced: item.Status == api.Synced, Forbidden: item.Forbidden != nil}
	if item.Live != nil {
		o = withLive(env, o, item.Live)
	}
	if item.Desired != nil {
		o.Version = item.Desired.Version
	}
	return o
}

func withLive(env Env, o plan.Object, live *kube.Entry) plan.Object {
	o.Version, o.Live = live.Version, liveOf(live, env.ID)
	o.DeclaredBy, o.Loss = env.Declared(o.Ref), env.Loss(o.Ref)
	return o
}

func liveOf(live *kube.Entry, app string) *plan.Live {
	return &plan.Live{
		UID: string(live.UID), Owned: live.App == app, Child: len(live.Owners) > 0,
		Finalizers: live.Finalizers, Annotations: live.Annotations, Health: live.Health.Health,
	}
}
