package argo

import (
	"cmp"
	"context"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type sets struct{ *service.Service }

func (a sets) methods() []rpc.Method {
	const all, one = "/api/v1/applicationsets", "/api/v1/applicationsets/{name}"
	return []rpc.Method{
		method("List", rpc.Get(all), signedIn, rpc.Unary(a.list), "List the ApplicationSets that the caller may see."),
		method("Watch", rpc.Get("/api/v1/stream/applicationsets"), signedIn, rpc.Streaming(a.watch), "Follow those as they change."),
		method("Get", rpc.Get(one), signedIn, rpc.Unary(a.get), "Read an ApplicationSet. It needs applicationsets, get."),
		method("Create", rpc.Post(all, "applicationset"), signedIn, rpc.Unary(a.create),
			"Create an ApplicationSet, or with upsert change it. With dryRun, its status lists the apps, and nothing is saved."),
		method("Generate", rpc.Post(all+"/generate", "*"), signedIn, rpc.Unary(a.generate), "List the apps that an ApplicationSet would make. It needs applicationsets, create."),
		method("Delete", rpc.Delete(one), signedIn, rpc.Unary(a.delete), "Delete an ApplicationSet, and its apps with it."),
		method("ResourceTree", rpc.Get(one+"/resource-tree"), signedIn, rpc.Unary(a.tree), "List an ApplicationSet's apps."),
		method("ListResourceEvents", rpc.Get(one+"/events"), signedIn, rpc.Unary(a.events), "List an ApplicationSet's events."),
	}
}

type setFilter struct {
	Projects  []string `json:"projects,omitempty" pb:"1"`
	Selector  string   `json:"selector,omitempty" pb:"2"`
	Namespace string   `json:"appsetNamespace,omitempty" pb:"3"`
}

func (a sets) matching(ctx context.Context, filter service.Filter) (ids []string, objects []*api.ApplicationSet, err error) {
	found, err := a.Sets.List(ctx, filter)
	for _, set := range found {
		ids, objects = append(ids, set.ID), append(objects, set.Object)
	}
	return ids, objects, err
}

func (a sets) list(ctx context.Context, q setFilter) (rpc.List[*api.ApplicationSet], error) {
	_, objects, err := a.matching(ctx, service.Filter{Projects: q.Projects, Selector: q.Selector, Namespace: q.Namespace})
	return rpc.ListOf(objects), err
}

type watchSetsQuery struct {
	Name      string   `json:"name,omitempty" pb:"1"`
	Projects  []string `json:"projects,omitempty" pb:"2"`
	Selector  string   `json:"selector,omitempty" pb:"3"`
	Namespace string   `json:"appSetNamespace,omitempty" pb:"4"`
}

type setEvent struct {
	Type string              `json:"type" pb:"1"`
	Set  *api.ApplicationSet `json:"applicationSet" pb:"2"`
}

func (setEvent) Shared() {}

func (a sets) watch(ctx context.Context, q watchSetsQuery, out rpc.Stream[setEvent]) error {
	filter := service.Filter{Name: q.Name, Projects: q.Projects, Selector: q.Selector, Namespace: q.Namespace}
	if filter.Name != "" {
		filter.Namespace = cmp.Or(filter.Namespace, a.Apps.Namespace())
	}
	return watch(ctx, a.Service, out,
		func(ctx context.Context, _ []string) ([]string, []*api.ApplicationSet, error) {
			return a.matching(ctx, filter)
		},
		func(kind string, set *api.ApplicationSet) setEvent { return setEvent{kind, set} })
}

type setName struct {
	Name      string `json:"name" pb:"1"`
	Namespace string `json:"appsetNamespace,omitempty" pb:"2"`
}

func (a sets) get(ctx context.Context, q setName) (*api.ApplicationSet, error) {
	set, err := a.Sets.Find(ctx, a.Apps.ID(q.Namespace, q.Name))
	if err != nil {
		return nil, err
	}
	return set.Object, nil
}

type createSetRequest struct {
	Set    api.ApplicationSet `json:"applicationset" pb:"1"`
	Upsert bool               `json:"upsert,omitempty" pb:"2"`
	DryRun bool               `json:"dryRun,omitempty" pb:"3"`
}

func (a sets) create(ctx context.Context, q createSetRequest) (*api.ApplicationSet, error) {
	set := &q.Set
	if !q.DryRun {
		return a.Sets.Save(ctx, set, q.Upsert)
	}
	generated, err := a.Sets.Generate(ctx, set)
	set.Status = api.SetStatus{ResourcesCount: int64(len(generated))}
	for _, app := range generated {
		kind := api.ApplicationKind
		set.Status.Resources = append(set.Status.Resources, api.ResourceStatus{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: app.Namespace, Name: app.Name})
	}
	return set, err
}

type generateRequest struct {
	Set api.ApplicationSet `json:"applicationSet" pb:"1"`
}

type generatedApps struct {
	Applications []*api.Application `json:"applications" pb:"1"`
}

func (a sets) generate(ctx context.Context, q generateRequest) (generatedApps, error) {
	generated, err := a.Sets.Generate(ctx, &q.Set)
	return generatedApps{append([]*api.Application{}, generated...)}, err
}

func (a sets) delete(ctx context.Context, q setName) (rpc.Empty, error) {
	return rpc.Empty{}, a.Sets.Delete(ctx, a.Apps.ID(q.Namespace, q.Name))
}

type setTree struct {
	Nodes []treeNode `json:"nodes" pb:"1"`
}

func (a sets) tree(ctx context.Context, q setName) (setTree, error) {
	set, err := a.get(ctx, q)
	if err != nil {
		return setTree{}, err
	}
	kind, tree := api.ApplicationSetKind, setTree{Nodes: []treeNode{}}
	parent := NodeRef{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: set.Namespace, Name: set.Name, UID: string(set.UID)}
	for _, app := range set.Status.Resources {
		node := treeNode{NodeRef: NodeRef{Group: kind.Group, Version: kind.Version, Kind: api.ApplicationKind.Kind, Namespace: set.Namespace, Name: app.Name}, ParentRefs: []NodeRef{parent}}
		if app.Health != nil {
			node.Health = model.Health{Status: app.Health.Status, Message: app.Health.Message}
		}
		tree.Nodes = append(tree.Nodes, node)
	}
	return tree, nil
}

func (a sets) events(ctx context.Context, q setName) (rpc.List[event], error) {
	return eventList(a.Sets.Events(ctx, a.Apps.ID(q.Namespace, q.Name)))
}
