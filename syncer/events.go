package syncer

import (
	"context"
	"slices"

	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/report/events"
	"headway/syncer/model"
)

// OwnEvents reads and emits the Kubernetes Events of Applications, ApplicationSets and projects.
type OwnEvents struct {
	control *control.Client
	gate    *ownership.Gate
	emitter *events.Emitter
}

// EventsOf returns those of the object with this UID, oldest first.
func (s *OwnEvents) EventsOf(ctx context.Context, ref model.Ref, uid string) ([]model.Event, error) {
	all, err := s.control.Events(ctx, ref)
	return slices.DeleteFunc(all, func(event model.Event) bool { return event.UID != uid }), coded(err)
}

// Emit does not wait for the event to be written. It needs its Ref, UID, Reason and Message.
func (s *OwnEvents) Emit(event model.Event) { s.emitter.Emit(s.gate.Leased, event) }
