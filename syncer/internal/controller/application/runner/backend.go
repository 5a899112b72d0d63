package runner

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// backend is where an operation gets its cluster and its manifests.
type backend interface {
	connect() (executor.Cluster, error)
	load(ctx context.Context, target Target) (*planInput, error)
}

// planInput is what a plan is made from.
type planInput struct {
	cluster executor.Cluster
	// observe has the cluster's changes witnessed.
	observe   func(*executor.Witness)
	objects   []plan.Object
	revisions []model.Revision
	digest    string
	// partial is why some of the cluster could not be read.
	partial error
	// invalid is why a manifest had to be left out, or what is wrong with the request.
	invalid error
	// items has the comparison's verdict on each manifest.
	items map[*manifest.Manifest]diff.Item
	// local means that the destination is the cluster that the Application is in.
	local bool
	// observed means that Headway only watches the app, and so sends not even a dry run.
	observed bool
	// covers and forbids are the verdicts of the settings and of the project, on an object that the comparison left out.
	covers, forbids func(model.Ref) bool
	diff            func(ctx context.Context, ref model.Ref) model.Diff
	owners          executor.Owners
}

// envBackend renders and compares through the Env.
type envBackend struct {
	env     Env
	options api.SyncOptions
	// dryRun takes away the means to write.
	dryRun bool
}

func backendFor(env Env, op *api.Operation) envBackend {
	if op.Sync != nil {
		return envBackend{env: env, options: op.Sync.SyncOptions, dryRun: op.Sync.DryRun}
	}
	return envBackend{env: env, options: env.App().Spec.Policy().SyncOptions, dryRun: !isDeletion(env, op)}
}

func (b envBackend) destination(view *kube.View, access kube.Access) *executor.Destination {
	if b.dryRun {
		access.Gate = nil
	}
	app := b.env.App()
	return &executor.Destination{
		View: view, Access: access, Settings: b.env.Settings, App: app, Options: b.options, NamespaceMetadata: operation.SyncedNamespaceMetadata(app),
	}
}

func (b envBackend) connect() (executor.Cluster, error) {
	view, access, err := b.env.Connect()
	if err != nil {
		return nil, err
	}
	return b.destination(view, access), nil
}

func (b envBackend) load(ctx context.Context, target Target) (*planInput, error) {
	loaded, err := b.env.Load(ctx, target)
	if err != nil {
		return nil, err
	}
	cluster, items := b.destination(loaded.Input.View, loaded.Input.Access), loaded.Result.Items
	cluster.Input, cluster.Items = loaded.Input, map[*manifest.Manifest]diff.Item{}
	in := &planInput{
		cluster: cluster, revisions: loaded.Revisions, digest: loaded.Digest, items: cluster.Items,
		partial: loaded.Result.Partial, local: cluster.View.Server() == api.LocalServer, observed: loaded.Input.ReadOnly,
		observe: func(w *executor.Witness) { cluster.Witness = w },
		covers:  loaded.Input.Covers, forbids: loaded.Input.Forbids, owners: loaded.Owners,
	}
	if model.CodeOf(in.partial) == model.Invalid {
		in.partial, in.invalid = nil, in.partial
	}
	for _, item := range items {
		o := plan.Object{Ref: item.Ref, Desired: item.Desired, Synced: item.Status == api.Synced, Forbidden: item.Forbidden != nil}
		if item.Live != nil {
			o = withLive(b.env, o, item.Live)
		}
		if item.Desired != nil {
			o.Version, cluster.Items[item.Desired] = item.Desired.Version, item
		}
		in.objects = append(in.objects, o)
	}
	in.diff = func(ctx context.Context, ref model.Ref) model.Diff {
		at := slices.IndexFunc(items, func(item diff.Item) bool { return item.Ref == ref })
		if at < 0 {
			return model.Diff{}
		}
		described, err := diff.Describe(ctx, loaded.Input, items[at])
		if err != nil {
			return model.Diff{Ref: ref, Status: items[at].Status, Note: model.Sentence("The diff cannot be shown: " + err.Error())}
		}
		return described
	}
	return in, nil
}

func withLive(env Env, o plan.Object, live *kube.Entry) plan.Object {
	o.Version, o.Live = live.Version, executor.LiveOf(live, env.ID)
	o.DeclaredBy, o.Loss = env.DeclaredBy(o.Ref), env.Loss(o.Ref)
	return o
}

func readLive(ctx context.Context, cluster executor.Reader, ref model.Ref) (*kube.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, executor.ReadTimeout)
	defer cancel()
	return cluster.Read(ctx, ref)
}

// forEach calls f for 0 to n-1, a few at a time, and returns the first error.
func forEach(ctx context.Context, env Env, n int, f func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return env.Guard(func() error { return f(ctx, i) })
		})
	}
	return group.Wait()
}
