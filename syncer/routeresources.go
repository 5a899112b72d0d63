package syncer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/replica"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// treeTimeout is how long a page waits for the tree of an app of another replica.
const treeTimeout = 2 * time.Second

type resourceCalls struct {
	tree        call[none, []*model.Node]
	diffs       call[none, []model.Diff]
	resource    call[model.Ref, detail]
	events      call[model.Ref, []model.Event]
	logs        call[model.LogRequest, io.ReadCloser]
	manifests   call[[]string, manifests]
	container   call[container, model.Container]
	manifestsOf call[files, []json.RawMessage]
	diffWith    call[[]string, []model.Diff]
	patch       call[model.PatchRequest, json.RawMessage]
	act         call[model.ActionRequest, none]
}

// detail has what the JSON of a model.Detail leaves out.
type detail struct {
	*model.Detail
	Custom         []model.ResourceAction
	ActionsFailure *model.Failure
}

type manifests struct {
	Objects   []json.RawMessage
	Revisions []model.Revision
}

type container struct {
	Pod  model.Ref
	Name string
}

type files struct {
	Packed  []byte
	Trusted bool
}

func (r *Router) routeResources() {
	e, reads, writes := r.Engine, routing{locate: r.locateApp, repeatable: true}, routing{locate: r.locateApp}
	logs := replica.OfferStream(e.exchange.Server, "Logs", func(ctx context.Context, asked request[model.LogRequest]) (io.ReadCloser, error) {
		if err := r.runsHere(reads, asked.Subject); err != nil {
			return nil, err
		}
		return e.Logs(ctx, asked.Subject, asked.In)
	})
	r.resources = resourceCalls{
		tree:  route(r, "Tree", reads, func(ctx context.Context, id string, _ none) ([]*model.Node, error) { return e.Tree(ctx, id), nil }),
		diffs: route(r, "Diffs", reads, withNoArgument(e.Diffs)),
		resource: route(r, "Resource", reads, func(ctx context.Context, id string, ref model.Ref) (found detail, err error) {
			if found.Detail, err = e.Resource(ctx, id, ref); err != nil {
				return found, err
			}
			for _, action := range found.Actions {
				if action.Custom {
					found.Custom = append(found.Custom, action.Name)
				}
			}
			found.ActionsFailure = model.FailureOf(found.ActionsErr)
			return found, nil
		}),
		events: route(r, "Events", reads, e.Events),
		logs: forward(r, reads, e.Logs, func(ctx context.Context, p *exchange.Peer, asked request[model.LogRequest]) (io.ReadCloser, error) {
			return logs.Open(ctx, p.Client, asked)
		}),
		manifests: route(r, "Manifests", reads, func(ctx context.Context, id string, revisions []string) (found manifests, err error) {
			found.Objects, found.Revisions, err = e.Manifests(ctx, id, revisions)
			return found, err
		}),
		container: route(r, "Container", reads, func(ctx context.Context, id string, c container) (model.Container, error) {
			return e.Container(ctx, id, c.Pod, c.Name)
		}),
		manifestsOf: route(r, "ManifestsOf", reads, func(ctx context.Context, id string, f files) ([]json.RawMessage, error) {
			return e.ManifestsOf(ctx, id, bytes.NewReader(f.Packed), f.Trusted)
		}),
		diffWith: route(r, "DiffWith", reads, e.DiffWith),
		patch:    route(r, "Patch", writes, e.Patch),
		act:      route(r, "Act", writes, withNoReply(e.Act)),
	}
}

// Tree is the engine's. While the app's replica does not answer, it has what the status lists.
func (r *Router) Tree(ctx context.Context, id string) []*model.Node {
	ctx, cancel := context.WithTimeout(ctx, treeTimeout)
	defer cancel()
	nodes, err := r.resources.tree(ctx, id, none{})
	if app, known := r.App(id); err != nil && known {
		for _, listed := range app.Object.Status.Resources {
			nodes = append(nodes, &model.Node{
				Ref: model.RefOf(listed), Version: listed.Version, Sync: listed.Status, Hook: listed.Hook, Prune: listed.RequiresPruning,
				Health: model.Health{Status: api.HealthUnknown, Message: "The replica that runs the app does not answer."},
			})
		}
	}
	return nodes
}

// Resource is the engine's.
func (r *Router) Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error) {
	found, err := r.resources.resource(ctx, id, ref)
	if err != nil {
		return nil, err
	}
	found.Actions, found.ActionsErr = slices.Clone(found.Actions), found.ActionsFailure.Err()
	for i, action := range found.Actions {
		found.Actions[i].Custom = slices.Contains(found.Custom, action.Name)
	}
	return found.Detail, nil
}

// Manifests is the engine's.
func (r *Router) Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error) {
	found, err := r.resources.manifests(ctx, id, revisions)
	return found.Objects, found.Revisions, err
}

// ManifestsOf is the engine's.
func (r *Router) ManifestsOf(ctx context.Context, id string, packed io.Reader, trusted bool) ([]json.RawMessage, error) {
	most := cmp.Or(r.config.SourceLimits.DownloadBytes, source.DefaultDownloadBytes)
	data, err := io.ReadAll(io.LimitReader(packed, most+1))
	if err != nil {
		return nil, err
	} else if int64(len(data)) > most {
		return nil, model.Errorf(model.Invalid, "the files are larger than the limit of %s; send fewer, or raise --max-download-size", source.Size(most))
	}
	return r.resources.manifestsOf(ctx, id, files{data, trusted})
}

// Diffs is the engine's.
func (r *Router) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	return r.resources.diffs(ctx, id, none{})
}

// Events is the engine's.
func (r *Router) Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error) {
	return r.resources.events(ctx, id, ref)
}

// Logs is the engine's.
func (r *Router) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	return r.resources.logs(ctx, id, req)
}

// Container is the engine's.
func (r *Router) Container(ctx context.Context, id string, pod model.Ref, name string) (model.Container, error) {
	return r.resources.container(ctx, id, container{pod, name})
}

// DiffWith is the engine's.
func (r *Router) DiffWith(ctx context.Context, id string, documents []string) ([]model.Diff, error) {
	return r.resources.diffWith(ctx, id, documents)
}

// Patch is the engine's.
func (r *Router) Patch(ctx context.Context, id string, req model.PatchRequest) (json.RawMessage, error) {
	return r.resources.patch(ctx, id, req)
}

// Act is the engine's.
func (r *Router) Act(ctx context.Context, id string, req model.ActionRequest) error {
	return onlyError(r.resources.act(ctx, id, req))
}
