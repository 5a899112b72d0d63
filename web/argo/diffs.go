package argo

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

// parallelReads bounds what one request asks of a cluster at a time.
const parallelReads = 8

// objectsQuery names an app, and may narrow down its objects.
type objectsQuery struct {
	AppName      string `json:"applicationName" pb:"1"`
	Namespace    string `json:"namespace,omitempty" pb:"2"`
	Name         string `json:"name,omitempty" pb:"3"`
	Group        string `json:"group,omitempty" pb:"5"`
	Kind         string `json:"kind,omitempty" pb:"6"`
	AppNamespace string `json:"appNamespace,omitempty" pb:"7"`
	Project      string `json:"project,omitempty" pb:"8"`
}

func (q objectsQuery) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

// objectDiff has its states as JSON text, which is "null" for one that does not exist.
type objectDiff struct {
	Group               string `json:"group,omitempty" pb:"1"`
	Kind                string `json:"kind" pb:"2"`
	Namespace           string `json:"namespace,omitempty" pb:"3"`
	Name                string `json:"name" pb:"4"`
	TargetState         string `json:"targetState" pb:"5"`
	LiveState           string `json:"liveState" pb:"6"`
	Hook                bool   `json:"hook,omitempty" pb:"8"`
	NormalizedLiveState string `json:"normalizedLiveState,omitempty" pb:"9"`
	PredictedLiveState  string `json:"predictedLiveState,omitempty" pb:"10"`
	Modified            bool   `json:"modified,omitempty" pb:"12"`
}

func diffOf(ref model.Ref) objectDiff {
	return objectDiff{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

func (d objectDiff) ref() model.Ref {
	return model.Ref{Group: d.Group, Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}
}

// sides returns a diff's two as JSON text.
func sides(diff *model.Diff) (before, after string, err error) {
	was, errBefore := yaml.YAMLToJSON([]byte(diff.Before))
	is, errAfter := yaml.YAMLToJSON([]byte(diff.After))
	return string(was), string(is), errors.Join(errBefore, errAfter)
}

type managedObjects struct {
	// Metadata is there for programs that take this for a list of objects.
	Metadata rpc.Empty    `json:"metadata"`
	Items    []objectDiff `json:"items" pb:"1"`
}

// managed leaves out hooks, as Argo CD does.
func (a resources) managed(ctx context.Context, q objectsQuery) (managedObjects, error) {
	id, wanted, items := service.AppOf(ctx).ID, ObjectName{Group: q.Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}, []objectDiff{}
	// What the caller has just changed must show.
	if _, err := a.Apps.Compared(ctx, id); err != nil {
		return managedObjects{}, err
	}
	for node := range walk(a.Resources.Tree(ctx, id)) {
		if node.Sync != "" && wanted.matches(node.Ref) {
			item := diffOf(node.Ref)
			item.Modified = node.Sync == api.OutOfSync
			items = append(items, item)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range items {
		group.Go(func() error { return a.fill(ctx, id, &items[i]) })
	}
	return managedObjects{Items: items}, group.Wait()
}

func (a resources) fill(ctx context.Context, id string, item *objectDiff) error {
	detail, err := a.Resources.Resource(ctx, id, item.ref())
	if model.CodeOf(err) == model.NotFound { // It went after the tree was read.
		detail, err = &model.Detail{}, nil
	}
	if err != nil {
		return err
	}
	item.TargetState, item.LiveState = cmp.Or(string(detail.Desired), "null"), cmp.Or(string(detail.Live), "null")
	if item.NormalizedLiveState, item.PredictedLiveState = item.LiveState, item.LiveState; detail.Diff != nil {
		item.NormalizedLiveState, item.PredictedLiveState, err = sides(detail.Diff)
	}
	return err
}

type serverSideDiffRequest struct {
	AppName      string       `json:"appName" pb:"1"`
	AppNamespace string       `json:"appNamespace,omitempty" pb:"2"`
	Project      string       `json:"project,omitempty" pb:"3"`
	Live         []objectDiff `json:"liveResources,omitempty" pb:"4"`
	// Targets are JSON text, each for the entry of Live at its index, if there is one.
	Targets []string `json:"targetManifests,omitempty" pb:"5"`
}

func (q serverSideDiffRequest) App() service.AppRef {
	return appRef(q.AppName, q.AppNamespace, q.Project)
}

type serverSideDiff struct {
	Items    []objectDiff `json:"items" pb:"1"`
	Modified bool         `json:"modified" pb:"2"`
}

func isAbsent(state string) bool { return state == "" || state == "null" }

// serverSideDiff reads the live objects itself. For an object that is not the app's, it gives back what it was sent.
func (a resources) serverSideDiff(ctx context.Context, q serverSideDiffRequest) (reply serverSideDiff, err error) {
	diffs, err := a.Resources.DiffWith(ctx, service.AppOf(ctx).ID, slices.DeleteFunc(slices.Clone(q.Targets), isAbsent))
	for i := 0; err == nil && i < max(len(q.Live), len(q.Targets)); i++ {
		var item objectDiff
		if item, err = q.sent(i); err != nil {
			break
		}
		if at := slices.IndexFunc(diffs, func(diff model.Diff) bool { return diff.Ref == item.ref() }); at >= 0 && !isAbsent(item.TargetState) {
			item.LiveState, item.TargetState, err = sides(&diffs[at])
		}
		item.Modified = item.LiveState != item.TargetState
		reply.Items, reply.Modified = append(reply.Items, item), reply.Modified || item.Modified
	}
	return reply, err
}

// sent returns the two states at an index.
func (q serverSideDiffRequest) sent(i int) (objectDiff, error) {
	item, target := objectDiff{}, "null"
	if i < len(q.Targets) {
		target = cmp.Or(q.Targets[i], target)
	}
	if i < len(q.Live) {
		item = diffOf(q.Live[i].ref())
		item.LiveState, item.Hook = q.Live[i].LiveState, q.Live[i].Hook
	} else if !isAbsent(target) {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON([]byte(target)); err != nil {
			return item, model.Errorf(model.Invalid, "target manifest %d is not an object in JSON", i+1)
		}
		item = diffOf(model.Ref{Group: object.GroupVersionKind().Group, Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()})
	}
	item.LiveState, item.TargetState = cmp.Or(item.LiveState, "null"), target
	return item, nil
}
