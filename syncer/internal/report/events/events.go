// Package events emits Kubernetes Events about Applications, ApplicationSets and projects, with Argo CD's reasons.
package events

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const (
	// backlog covers the first sync of a large fleet. Past it, events are dropped: the history has all that they say.
	backlog = 10_000
	// longestMessage is the API server's limit.
	longestMessage = 1024
	busyPause      = 200 * time.Millisecond
)

// Emitter writes events one at a time, and only while nothing more urgent waits for the control cluster.
type Emitter struct {
	control *control.Client
	log     *slog.Logger
	queue   chan *pending
}

type pending struct {
	model.Event
	gate control.Gate
}

// NewEmitter writes nothing until Run is called.
func NewEmitter(client *control.Client, log *slog.Logger) *Emitter {
	return &Emitter{control: client, log: log, queue: make(chan *pending, backlog)}
}

// Emit never waits. The event needs its Ref, UID, Reason and Message.
func (e *Emitter) Emit(gate control.Gate, event model.Event) {
	event.Last = time.Now()
	select {
	case e.queue <- &pending{event, gate}:
	default:
	}
}

// Run works until ctx ends.
func (e *Emitter) Run(ctx context.Context) error {
	failing := false
	for {
		var next *pending
		select {
		case <-ctx.Done():
			return nil
		case next = <-e.queue:
		}
		_ = wait.PollUntilContextCancel(ctx, busyPause, true, func(context.Context) (bool, error) { return !e.control.Busy(), nil })
		_, err := e.control.Create(ctx, next.gate, control.Events, objectOf(next.Event))
		if err != nil && !failing && ctx.Err() == nil && next.gate() == nil {
			e.log.Warn("cannot emit Kubernetes Events", "error", err)
		}
		failing = err != nil
	}
}

func objectOf(event model.Event) *corev1.Event {
	ref, at, message := event.Ref, metav1.NewTime(event.Last), api.RedactText(event.Message)
	object := &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: fmt.Sprintf("%s.%x", strings.TrimRight(ref.Name[:min(len(ref.Name), 200)], ".-"), event.Last.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: api.GroupVersion.String(), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, UID: types.UID(event.UID),
		},
		Source: corev1.EventSource{Component: "headway"}, FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Type: corev1.EventTypeNormal, Reason: event.Reason, Message: strings.ToValidUTF8(message[:min(len(message), longestMessage)], ""),
	}
	if event.Warning {
		object.Type = corev1.EventTypeWarning
	}
	return object
}

// OfStatus returns what a write of an app's status tells, without the events' Ref and UID. The words are Argo CD's.
func OfStatus(before, after *api.ApplicationStatus) (events []model.Event) {
	if was, is := before.OperationState, after.OperationState; is != nil {
		isNew := was == nil || was.StartedAt.Unix() != is.StartedAt.Unix() || was.Phase.Ended() && !is.Phase.Ended() ||
			operation.RequestID(&was.Operation) != operation.RequestID(&is.Operation)
		if isNew {
			events = append(events, started(is))
		}
		if is.Phase.Ended() && (isNew || !was.Phase.Ended()) {
			events = append(events, completed(is))
		}
	}
	if was, is := before.Sync.Status, after.Sync.Status; was != is {
		events = append(events, model.Event{Reason: model.ReasonUpdated, Message: fmt.Sprintf("Updated sync status: %s -> %s", was, is)})
	}
	if was, is := before.Health.Status, after.Health.Status; was != is {
		events = append(events, model.Event{Reason: model.ReasonUpdated, Message: fmt.Sprintf("Updated health status: %s -> %s", was, is)})
	}
	return events
}

func revisionOf(state *api.OperationState) string {
	if state.SyncResult == nil {
		return ""
	}
	return strings.Join(state.SyncResult.AllRevisions(), ",")
}

func isPartial(op *api.Operation) bool { return op.Sync != nil && len(op.Sync.Resources) > 0 }

func started(state *api.OperationState) model.Event {
	op, event := &state.Operation, model.Event{Reason: model.ReasonOperationStarted}
	who, what := cmp.Or(op.InitiatedBy.Username, "Unknown user"), "sync"
	if operation.IsRollback(op) {
		what = "rollback"
	} else if isPartial(op) {
		what = "partial sync"
	}
	switch {
	case operation.IsDeletion(op):
		event.Message = who + " initiated the deletion"
	case operation.IsAutoRollback(op):
		event.Message, event.Warning = fmt.Sprintf("Initiated automated rollback to '%s': %s", revisionOf(state), op.InfoValue(operation.InfoReason)), true
	case op.InitiatedBy.Automated:
		event.Message = fmt.Sprintf("Initiated automated sync to '%s'", revisionOf(state))
	default:
		event.Message = fmt.Sprintf("%s initiated %s to %s", who, what, revisionOf(state))
	}
	return event
}

func completed(state *api.OperationState) model.Event {
	what := "Sync operation to " + revisionOf(state)
	if operation.IsDeletion(&state.Operation) {
		what = "Deletion"
	} else if isPartial(&state.Operation) {
		what = "Partial sync operation to " + revisionOf(state)
	}
	if state.Phase == api.Succeeded {
		return model.Event{Reason: model.ReasonOperationCompleted, Message: what + " succeeded"}
	}
	return model.Event{Reason: model.ReasonOperationCompleted, Message: what + " failed: " + state.Message, Warning: true}
}
