package rest

import (
	"context"
	"net/http"

	"headway/syncer/api"
	"headway/web/auth"
	"headway/web/service"
)

func (a setRoutes) endpoints() []endpoint {
	const sets = "/api/v1/applicationsets"
	return []endpoint{
		{http.MethodGet, sets, "List the ApplicationSets that the caller may see.", auth.Filtered(), typed(a.listSets)},
		{http.MethodGet, sets + "/{set}", "Read an ApplicationSet. It needs applicationsets, get.", auth.Filtered(), typed(a.getSet)},
	}
}

type setFilter struct {
	Projects  []string `query:"projects"`
	Selector  string   `query:"selector"`
	Namespace string   `query:"appsetNamespace"`
}

func (a setRoutes) listSets(ctx context.Context, q setFilter) (List[*api.ApplicationSet], error) {
	sets, err := a.sets.List(ctx, service.Filter{Projects: q.Projects, Selector: q.Selector, Namespace: q.Namespace})
	objects := make([]*api.ApplicationSet, len(sets))
	for i, set := range sets {
		objects[i] = set.Object
	}
	return listOf(objects), err
}

type setPath struct {
	Name      string `path:"set"`
	Namespace string `query:"appsetNamespace"`
}

func (a setRoutes) getSet(ctx context.Context, p setPath) (*api.ApplicationSet, error) {
	set, err := a.sets.Get(ctx, a.apps.ID(p.Namespace, p.Name))
	if err != nil {
		return nil, err
	}
	return set.Object, nil
}
