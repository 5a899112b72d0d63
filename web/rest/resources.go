package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/service"
)

// parallelReads bounds what one request asks of a cluster at a time.
const parallelReads = 8

func (a resourceRoutes) endpoints() []endpoint {
	get, logs := service.GetApp.Rule, service.ReadLogs.Rule
	return []endpoint{
		{http.MethodGet, appPath + "/resource-tree", "List an app's objects and their children.", get, typed(a.getTree)},
		{http.MethodGet, appPath + "/managed-resources", "Read the desired and live state of an app's objects.", get, typed(a.getManaged)},
		{http.MethodGet, appPath + "/diff", "List how each object that is not Synced would change.", get, typed(a.getDiffs)},
		{http.MethodGet, appPath + "/manifests", "Render an app's manifests.", get, typed(a.getManifests)},
		{http.MethodGet, appPath + "/events", "List the events of an app's objects, or of one.", get, typed(a.getEvents)},
		{http.MethodGet, appPath + "/logs", "Read the logs of an app's pods, or of those under one object.", logs, streamed(a.getLogs)},
		{http.MethodGet, appPath + "/pods/{podName}/logs", "Read the log of one pod.", logs, streamed(a.getLogs)},
		{http.MethodGet, appPath + "/resource", "Read one live object.", get, typed(a.getResource)},
		{http.MethodDelete, appPath + "/resource", "Delete one object. It needs delete/GROUP/KIND/NAMESPACE/NAME, and for force also force-delete.", get, typed(a.deleteResource)},
		{http.MethodGet, appPath + "/resource/actions", "List the actions that one object has.", get, typed(a.listActions)},
		{http.MethodPost, appPath + "/resource/actions", "Run the action that the body names. It needs action/GROUP/KIND/ACTION.", get, typedBody(a.runNamedAction)},
		{http.MethodPost, appPath + "/resource/actions/v2", "Run an action, with parameters. It needs action/GROUP/KIND/ACTION.", get, typedBody(a.runAction)},
	}
}

// resourceQuery names one object.
type resourceQuery struct {
	Group     string `json:"group,omitempty"     query:"group"`
	Kind      string `json:"kind"                query:"kind"`
	Namespace string `json:"namespace,omitempty" query:"namespace"`
	Name      string `json:"resourceName"        query:"resourceName"`
}

func (q resourceQuery) ref() (model.Ref, error) {
	// A ref with a part missing could be taken for the whole app.
	if q.Kind == "" || q.Name == "" {
		return model.Ref{}, model.Errorf(model.Invalid, "name the object with kind and resourceName, and with group and namespace if it has them")
	}
	return model.ParseRef(model.Ref(q).Key())
}

// matches treats an empty field as any.
func (q resourceQuery) matches(ref model.Ref) bool {
	return ref == model.Ref{
		Group: cmp.Or(q.Group, ref.Group), Kind: cmp.Or(q.Kind, ref.Kind),
		Namespace: cmp.Or(q.Namespace, ref.Namespace), Name: cmp.Or(q.Name, ref.Name),
	}
}

func (a resourceRoutes) detail(ctx context.Context, q resourceQuery) (*model.Detail, error) {
	ref, err := q.ref()
	if err != nil {
		return nil, err
	}
	return a.resources.Resource(ctx, service.AppOf(ctx).ID, ref)
}

type liveResource struct {
	// Manifest is JSON text.
	Manifest string `json:"manifest"`
}

func (a resourceRoutes) getResource(ctx context.Context, q resourceQuery) (liveResource, error) {
	detail, err := a.detail(ctx, q)
	if err != nil {
		return liveResource{}, err
	}
	if detail.Live == nil {
		return liveResource{}, model.Errorf(model.NotFound, "%s does not exist in the cluster", model.Ref(q))
	}
	return liveResource{Manifest: string(detail.Live)}, nil
}

type deleteResourceQuery struct {
	resourceQuery
	forceQuery

	Orphan bool `query:"orphan"`
}

func (a resourceRoutes) deleteResource(ctx context.Context, q deleteResourceQuery) (none, error) {
	if q.Orphan {
		return none{}, model.Errorf(model.Invalid, "orphan is not supported: use kubectl delete --cascade=orphan")
	}
	req, err := q.request()
	if err != nil {
		return none{}, err
	}
	if req.Resource, err = q.ref(); err != nil {
		return none{}, err
	}
	return none{}, a.operations.Delete(ctx, service.AppOf(ctx).ID, req)
}

// ActionList holds the actions of one object, disabled ones included.
type ActionList struct {
	Actions []model.OfferedAction `json:"actions"`
}

func (a resourceRoutes) listActions(ctx context.Context, q resourceQuery) (ActionList, error) {
	detail, err := a.detail(ctx, q)
	if err != nil {
		return ActionList{}, err
	}
	return ActionList{Actions: append([]model.OfferedAction{}, detail.Actions...)}, detail.ActionsErr
}

// ActionRequest runs an action on one object.
type ActionRequest struct {
	resourceQuery

	Action     model.ResourceAction `json:"action"`
	Parameters []api.Info           `json:"resourceActionParameters,omitempty"`
}

func (a resourceRoutes) runNamedAction(ctx context.Context, q resourceQuery, action model.ResourceAction) (none, error) {
	return a.runAction(ctx, none{}, ActionRequest{resourceQuery: q, Action: action})
}

func (a resourceRoutes) runAction(ctx context.Context, _ none, body ActionRequest) (none, error) {
	ref, err := body.ref()
	if err != nil {
		return none{}, err
	}
	req := model.ActionRequest{Ref: ref, Action: body.Action, Params: map[string]string{}}
	for _, parameter := range body.Parameters {
		req.Params[parameter.Name] = parameter.Value
	}
	return none{}, a.resources.Act(ctx, service.AppOf(ctx).ID, req)
}

type managedQuery struct {
	Group     string `query:"group"`
	Kind      string `query:"kind"`
	Namespace string `query:"namespace"`
	Name      string `query:"name"`
}

// managedResource has its states as JSON text, which is "null" for one that does not exist.
type managedResource struct {
	model.Ref

	Hook                bool   `json:"hook,omitempty"`
	Modified            bool   `json:"modified,omitempty"`
	TargetState         string `json:"targetState"`
	LiveState           string `json:"liveState"`
	NormalizedLiveState string `json:"normalizedLiveState"`
	PredictedLiveState  string `json:"predictedLiveState"`
}

func (a resourceRoutes) getManaged(ctx context.Context, q managedQuery) (List[managedResource], error) {
	id := service.AppOf(ctx).ID
	var items []managedResource
	for node := range walk(a.resources.Tree(ctx, id)) {
		if (node.Sync != "" || node.Hook) && resourceQuery(q).matches(node.Ref) {
			items = append(items, managedResource{Ref: node.Ref, Hook: node.Hook, Modified: node.Sync == api.OutOfSync})
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range items {
		group.Go(func() error {
			detail, err := a.resources.Resource(ctx, id, items[i].Ref)
			if model.CodeOf(err) == model.NotFound { // It went after the tree was read.
				detail, err = &model.Detail{}, nil
			}
			if err != nil {
				return err
			}
			return items[i].fill(detail)
		})
	}
	err := group.Wait()
	return listOf(items), err
}

func (m *managedResource) fill(detail *model.Detail) error {
	m.TargetState, m.LiveState = cmp.Or(string(detail.Desired), "null"), cmp.Or(string(detail.Live), "null")
	m.NormalizedLiveState, m.PredictedLiveState = m.LiveState, m.LiveState
	if detail.Diff == nil {
		return nil
	}
	before, err := yaml.YAMLToJSON([]byte(detail.Diff.Before))
	if err != nil {
		return err
	}
	after, err := yaml.YAMLToJSON([]byte(detail.Diff.After))
	m.NormalizedLiveState, m.PredictedLiveState = string(before), string(after)
	return err
}

func (a resourceRoutes) getDiffs(ctx context.Context, q refreshQuery) (List[model.Diff], error) {
	app, err := q.app(ctx, a.apps)
	if err != nil {
		return List[model.Diff]{}, err
	}
	diffs, err := a.resources.Diffs(ctx, app.ID)
	return listOf(diffs), err
}

type manifestsQuery struct {
	Revision  string   `query:"revision"`
	Revisions []string `query:"revisions"`
	Positions []string `query:"sourcePositions"`
}

// Manifests are an app's objects as rendered, with Secret values masked.
type Manifests struct {
	// Manifests are JSON text.
	Manifests  []string       `json:"manifests"`
	Revision   string         `json:"revision,omitempty"`
	SourceType api.SourceType `json:"sourceType,omitempty"`
	Namespace  string         `json:"namespace,omitempty"`
	Server     string         `json:"server,omitempty"`
}

func (a resourceRoutes) getManifests(ctx context.Context, q manifestsQuery) (Manifests, error) {
	app := service.AppOf(ctx)
	positions := make([]Integer, len(q.Positions))
	for i, text := range q.Positions {
		if err := json.Unmarshal([]byte(text), &positions[i]); err != nil {
			return Manifests{}, model.Errorf(model.Invalid, "sourcePositions must be whole numbers, not %q", text)
		}
	}
	wanted, err := placeRevisions(&app.Object.Spec, q.Revision, q.Revisions, positions)
	if err != nil {
		return Manifests{}, err
	}
	objects, revisions, err := a.resources.Manifests(ctx, app.ID, wanted)
	reply := Manifests{Manifests: []string{}, SourceType: app.Object.Status.SourceType, Namespace: app.Object.Spec.Destination.Namespace, Server: app.Server}
	for _, object := range objects {
		reply.Manifests = append(reply.Manifests, string(object))
	}
	if len(revisions) > 0 {
		reply.Revision = revisions[0].ID
	}
	return reply, err
}

type eventsQuery struct {
	Namespace string `query:"resourceNamespace"`
	Name      string `query:"resourceName"`
	UID       string `query:"resourceUID"`
}

// event has the field names of a Kubernetes Event.
type event struct {
	InvolvedObject model.Ref `json:"involvedObject"`
	Type           string    `json:"type"`
	Reason         string    `json:"reason"`
	Message        string    `json:"message"`
	Count          int       `json:"count"`
	LastTimestamp  time.Time `json:"lastTimestamp"`
}

func (a resourceRoutes) getEvents(ctx context.Context, q eventsQuery) (List[event], error) {
	id := service.AppOf(ctx).ID
	refs := []model.Ref{{}}
	if q != (eventsQuery{}) {
		refs = nil
		for node := range walk(a.resources.Tree(ctx, id)) {
			if (resourceQuery{Namespace: q.Namespace, Name: q.Name}).matches(node.Ref) && cmp.Or(q.UID, node.UID) == node.UID {
				refs = append(refs, node.Ref)
			}
		}
	}
	var events []event
	for _, ref := range refs {
		found, err := a.resources.Events(ctx, id, ref)
		if err != nil {
			return List[event]{}, err
		}
		for _, e := range found {
			events = append(events, event{e.Ref, map[bool]string{false: "Normal", true: "Warning"}[e.Warning], e.Reason, e.Message, e.Count, e.Last})
		}
	}
	return listOf(events), nil
}
