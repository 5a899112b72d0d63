package argo

import (
	"cmp"
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

// event has the field names of a Kubernetes Event.
type event struct {
	Metadata       rpc.Empty   `json:"metadata" pb:"1"`
	InvolvedObject eventObject `json:"involvedObject" pb:"2"`
	Reason         string      `json:"reason" pb:"3"`
	Message        string      `json:"message" pb:"4"`
	Source         eventSource `json:"source" pb:"5"`
	FirstTimestamp time.Time   `json:"firstTimestamp,omitzero" pb:"6"`
	LastTimestamp  time.Time   `json:"lastTimestamp" pb:"7"`
	Count          int32       `json:"count" pb:"8"`
	Type           string      `json:"type" pb:"9"`
}

type eventObject struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind" pb:"1"`
	Namespace string `json:"namespace,omitempty" pb:"2"`
	Name      string `json:"name" pb:"3"`
	UID       string `json:"uid,omitempty" pb:"4"`
}

type eventSource struct {
	Component string `json:"component,omitempty" pb:"1"`
}

func eventList(found []model.Event, err error) (rpc.List[event], error) {
	events := make([]event, len(found))
	for i, e := range found {
		events[i] = event{
			InvolvedObject: eventObject{e.Ref.Group, e.Ref.Kind, e.Ref.Namespace, e.Ref.Name, e.UID}, Source: eventSource{e.Source},
			Reason: e.Reason, Message: e.Message, FirstTimestamp: e.First, LastTimestamp: e.Last, Count: int32(min(e.Count, math.MaxInt32)), Type: corev1.EventTypeNormal,
		}
		if e.Warning {
			events[i].Type = corev1.EventTypeWarning
		}
	}
	return rpc.ListOf(events), err
}

type eventsQuery struct {
	AppName      string `json:"name" pb:"1"`
	Namespace    string `json:"resourceNamespace,omitempty" pb:"2"`
	Name         string `json:"resourceName,omitempty" pb:"3"`
	UID          string `json:"resourceUID,omitempty" pb:"4"`
	AppNamespace string `json:"appNamespace,omitempty" pb:"5"`
	Project      string `json:"project,omitempty" pb:"6"`
}

func (q eventsQuery) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

func (a resources) events(ctx context.Context, q eventsQuery) (rpc.List[event], error) {
	id := service.AppOf(ctx).ID
	if q.Namespace == "" && q.Name == "" && q.UID == "" {
		own, err := a.Apps.Events(ctx, id)
		ofObjects, errObjects := a.Resources.Events(ctx, id, model.Ref{})
		// An app whose destination is not valid has no objects, and its own events say why.
		if len(own) > 0 && model.CodeOf(errObjects) == model.Invalid {
			errObjects = nil
		}
		return eventList(append(ofObjects, own...), cmp.Or(err, errObjects))
	}
	var events []model.Event
	known := false
	for node := range walk(a.Resources.Tree(ctx, id)) {
		if (ObjectName{Namespace: q.Namespace, Name: q.Name}).matches(node.Ref) && cmp.Or(q.UID, node.UID) == node.UID {
			more, err := a.Resources.Events(ctx, id, node.Ref)
			if err != nil {
				return eventList(nil, err)
			}
			events, known = append(events, more...), true
		}
	}
	if !known {
		return eventList(nil, model.Errorf(model.NotFound, "%s not found as part of application %s", cmp.Or(q.Name, q.UID, q.Namespace), service.AppOf(ctx).Object.Name))
	}
	return eventList(events, nil)
}
