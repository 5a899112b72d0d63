package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	selectors "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

var (
	events = resource{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Event"), plural: "events", namespaced: true}
	pods   = resource{GroupVersionKind: podKind.WithVersion("v1"), plural: "pods", namespaced: true}
)

// Get asks the API server for an object. It returns nil when the object, or its kind, does not exist.
func (v *View) Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	return v.GetAt(ctx, ref, "")
}

// GetAt is Get at a version of the kind, or at the preferred one when version is empty.
func (v *View) GetAt(ctx context.Context, ref model.Ref, version string) (*unstructured.Unstructured, error) {
	c := v.cluster
	found, err := c.resolve(ctx, ref.GroupKind().WithVersion(version))
	if errors.Is(err, errNotServed) || (err == nil && (ref.Name == "" || found.namespaced && ref.Namespace == "")) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	known := v.Lookup(ref)
	obj, err := readObject(ctx, c, call{method: http.MethodGet, resource: found, namespace: ref.Namespace, name: ref.Name, app: v.app})
	switch {
	case apierrors.IsNotFound(err):
		if known != nil {
			c.sawGone(ref, known.UID)
		}
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("get %s: %w", ref, err)
	}
	c.saw(v.Describe(obj))
	return obj, nil
}

// List asks the API server for the objects of a kind. A kind that does not exist has none.
func (v *View) List(ctx context.Context, gk schema.GroupKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error) {
	found, err := v.cluster.resolve(ctx, gk.WithVersion(""))
	var all []*unstructured.Unstructured
	if err == nil {
		r := call{resource: found, namespace: namespace, query: selecting(labelSelector), app: v.app}
		_, err = v.cluster.listObjects(ctx, r, func(obj *unstructured.Unstructured) { all = append(all, obj) })
	}
	if err != nil && !errors.Is(err, errNotServed) {
		return nil, fmt.Errorf("list %s objects: %w", gk.Kind, err)
	}
	return all, nil
}

// Events returns an object's events, oldest first. A ref with only a namespace stands for all of it.
func (v *View) Events(ctx context.Context, ref model.Ref) ([]model.Event, error) {
	return listEvents(ctx, v.cluster, v.app, ref)
}

// Events is View.Events, with no discovery.
func (c *Client) Events(ctx context.Context, ref model.Ref) ([]model.Event, error) {
	return listEvents(ctx, c, "", ref)
}

func listEvents(ctx context.Context, c caller, app string, ref model.Ref) ([]model.Event, error) {
	r := call{resource: events, namespace: cmp.Or(ref.Namespace, corev1.NamespaceDefault), app: app}
	if ref.Kind != "" {
		about := selectors.Set{"involvedObject.kind": ref.Kind, "involvedObject.name": ref.Name}
		r.query = url.Values{"fieldSelector": {about.AsSelector().String()}}
	}
	var all []model.Event
	_, err := listPages(ctx, c, r, func(item json.RawMessage) error {
		var event corev1.Event
		err := json.Unmarshal(item, &event)
		all = append(all, eventOf(&event))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list events in %s: %w", r.namespace, err)
	}
	slices.SortStableFunc(all, func(a, b model.Event) int { return a.Last.Compare(b.Last) })
	return all, nil
}

func eventOf(e *corev1.Event) model.Event {
	about := e.InvolvedObject
	event := model.Event{
		Ref:     model.Ref{Group: about.GroupVersionKind().Group, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
		Warning: e.Type == corev1.EventTypeWarning,
		Reason:  e.Reason,
		UID:     string(about.UID),
		Source:  cmp.Or(e.Source.Component, e.ReportingController),
		First:   cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time),
		Message: e.Message,
		Count:   max(int(e.Count), 1),
		Last:    cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time),
	}
	if e.Series != nil {
		event.Count, event.Last = int(e.Series.Count), e.Series.LastObservedTime.Time
	}
	return event
}

// Logs streams a container's log until it ends, ctx does, or the caller closes it.
func (v *View) Logs(ctx context.Context, req model.LogRequest) (io.ReadCloser, error) {
	if req.Container == "" {
		pod, err := v.Get(ctx, req.Pod)
		if err != nil {
			return nil, err
		}
		if pod == nil {
			return nil, model.Errorf(model.NotFound, "%s does not exist", req.Pod)
		}
		first, _ := fields.Map(pod.Object, "spec", "containers", 0)["name"].(string)
		req.Container = cmp.Or(metadataText(pod, "annotations", "kubectl.kubernetes.io/default-container"), first)
	}
	ctx, cancel := context.WithCancel(ctx)
	unanswered := time.AfterFunc(v.cluster.timing.call, cancel)
	body, err := v.cluster.open(ctx, call{
		method: http.MethodGet, resource: pods, namespace: req.Pod.Namespace, name: req.Pod.Name, sub: "log",
		query: logQuery(req), header: http.Header{"Accept": {"*/*"}}, app: v.app,
	})
	unanswered.Stop()
	if err != nil {
		cancel()
		return nil, fmt.Errorf("read the log of %s: %w", req.Pod, err)
	}
	return logStream{body, cancel}, nil
}

func logQuery(req model.LogRequest) url.Values {
	query := url.Values{"container": {req.Container}}
	for key, set := range map[string]bool{"previous": req.Previous, "follow": req.Follow, "timestamps": req.Timestamps} {
		if set {
			query.Set(key, "true")
		}
	}
	for key, number := range map[string]int64{"tailLines": req.TailLines, "sinceSeconds": req.SinceSeconds} {
		if number > 0 {
			query.Set(key, strconv.FormatInt(number, 10))
		}
	}
	if !req.SinceTime.IsZero() {
		query.Del("sinceSeconds")
		query.Set("sinceTime", req.SinceTime.UTC().Format(time.RFC3339))
	}
	return query
}

type logStream struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (s logStream) Close() error {
	defer s.cancel()
	return s.ReadCloser.Close()
}
