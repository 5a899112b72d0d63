package operation

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Deletion is what a person asked of a deletion. It is the value of api.AnnotationDeletion.
type Deletion struct {
	// ID is that of the operation, so a new request is a new operation.
	ID string `json:"id"`
	// App is a UID, so that a copy of the annotation means nothing on another app.
	App              string `json:"app"`
	Actor            string `json:"actor,omitempty"`
	KeepResources    bool   `json:"keepResources,omitempty"`
	Background       bool   `json:"background,omitempty"`
	Force            bool   `json:"force,omitempty"`
	RemoveFinalizers bool   `json:"removeFinalizers,omitempty"`
}

// NewDeletion gives a request an ID of its own.
func NewDeletion(app *api.Application, req model.DeleteRequest) Deletion {
	return Deletion{
		ID: NewID(), App: string(app.UID), Actor: req.Actor, KeepResources: req.KeepResources,
		Background: req.Background, Force: req.Force, RemoveFinalizers: req.Force && req.RemoveFinalizers,
	}
}

// DeletionOf returns the last request. An app that was deleted with kubectl has the plain one.
func DeletionOf(app *api.Application) Deletion {
	var d Deletion
	if json.Unmarshal([]byte(app.Annotations[api.AnnotationDeletion]), &d) != nil || d.App != string(app.UID) || !validID(d.ID) {
		return Deletion{ID: Digest(string(app.UID), "deletion")}
	}
	return d
}

// Kind is that of the operation.
func (d Deletion) Kind() model.OperationKind {
	if d.Force && !d.KeepResources {
		return model.KindForceDelete
	}
	return model.KindDelete
}

// ForChild returns the annotation that asks the same of the Application with this UID.
func (d Deletion) ForChild(uid types.UID) string {
	d.ID, d.App = Digest(d.ID, string(uid)), string(uid)
	return encode(d)
}

// ConfirmedDeletion returns the annotation that names who is behind the plain deletion of the Application with this UID.
func ConfirmedDeletion(uid types.UID, actor string) string {
	return encode(Deletion{ID: NewID(), App: string(uid), Actor: actor})
}

// Request prepares an app for its DELETE. On an app that is being deleted, the new request takes over by itself.
func (d Deletion) Request(app *api.Application) {
	metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationDeletion, encode(d))
	switch {
	case app.DeletionTimestamp != nil:
	case d.KeepResources:
		app.Finalizers = slices.DeleteFunc(app.Finalizers, api.IsAppFinalizer)
	case !HasFinalizer(app, api.FinalizerResources):
		app.Finalizers = append(app.Finalizers, api.FinalizerResources)
	}
	if d.RemoveFinalizers {
		app.Finalizers = slices.DeleteFunc(app.Finalizers, func(name string) bool { return !api.IsAppFinalizer(name) })
	}
}

// HasFinalizer looks for the finalizer in any of its forms.
func HasFinalizer(app *api.Application, name string) bool {
	return slices.ContainsFunc(app.Finalizers, func(f string) bool { return f == name || strings.HasPrefix(f, name+"/") })
}

// Begin returns the state to start or resume the deletion from. last is the state in the app's status, and may be nil.
func (d Deletion) Begin(app *api.Application, last *api.OperationState, now time.Time) api.OperationState {
	if ID(app, last) == d.ID {
		state := *last.DeepCopy()
		if state.Phase == api.Error {
			state.Phase, state.FinishedAt = api.Running, nil
		}
		return state
	}
	state := api.OperationState{Phase: api.Running, StartedAt: metav1.NewTime(now), Operation: api.Operation{InitiatedBy: api.Initiator{Username: d.Actor}}}
	p := Progress{Series: Digest(string(app.UID), "hooks")}
	if before := ProgressOf(last); before.Series == p.Series && last.SyncResult != nil {
		// Hooks that have succeeded do not run again. One that was killed or lost does, now that a person has asked.
		p.Pinned, p.Attempt.Done, state.RetryCount = before.Pinned, before.Attempt.Done, last.RetryCount+1
		if before.Outcome == OutcomeSuperseded || !last.Phase.Ended() {
			p.Attempt.Hooks, state.RetryCount = before.Attempt.Hooks, last.RetryCount
		}
		state.SyncResult = last.SyncResult.DeepCopy()
		state.SyncResult.Resources = slices.DeleteFunc(state.SyncResult.Resources, func(r api.ResourceResult) bool { return r.HookType == "" })
	}
	SetProgress(&state, d.ID, p)
	state.Operation.SetInfo(infoKind, string(d.Kind()))
	return state
}

// DeletionPhase returns the phase that the status shows for the app's latest request to be deleted, if it shows one.
// Succeeded means that the finalizers may go, and Failed that the deletion is paused until a person makes a new request.
func DeletionPhase(app *api.Application) api.OperationPhase {
	if app.DeletionTimestamp == nil || LastID(app) != DeletionOf(app).ID {
		return ""
	}
	return app.Status.OperationState.Phase
}
