package rest

import (
	"context"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

func (a *API) setEndpoints() []endpoint {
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

func (a *API) listSets(ctx context.Context, filter setFilter) (List[*api.ApplicationSet], error) {
	selector, err := labels.Parse(filter.Selector)
	if err != nil {
		return List[*api.ApplicationSet]{}, model.Errorf(model.Invalid, "the selector cannot be read: %w", err)
	}
	if a.engine.Ready() != nil && len(a.engine.Sets(ctx)) == 0 {
		return List[*api.ApplicationSet]{}, model.Errorf(model.Unavailable, "Headway has not yet listed the ApplicationSets")
	}
	var sets []*api.ApplicationSet
	for _, set := range a.engine.Sets(ctx) {
		if selector.Matches(labels.Set(set.Object.Labels)) && (len(filter.Projects) == 0 || slices.Contains(filter.Projects, set.Project())) &&
			(filter.Namespace == "" || filter.Namespace == set.Object.Namespace) {
			sets = append(sets, set.Object)
		}
	}
	return listOf(sets), nil
}

type setPath struct {
	Name      string `path:"set"`
	Namespace string `query:"appsetNamespace"`
}

func (a *API) getSet(ctx context.Context, p setPath) (*api.ApplicationSet, error) {
	id := p.Name
	if p.Namespace != "" && p.Namespace != a.engine.Namespace() {
		id = p.Namespace + "_" + p.Name
	}
	set, err := a.engine.Set(ctx, id)
	if err != nil {
		return nil, err
	}
	return set.Object, nil
}
