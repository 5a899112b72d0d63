package operation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
)

// annotationRoom is half of what Kubernetes allows an object's annotations, so that notes never make a write fail.
const annotationRoom = 128 << 10

// storedNotes is the value of api.AnnotationOperationState. Clients print an operation's info as the user's own, so notes are stored apart.
type storedNotes struct {
	// App is a UID, so that a copy of the annotation means nothing on another app.
	App types.UID `json:"app"`
	// Request is for the field operation, and State for the one in status.operationState.
	Request notes `json:"request,omitzero"`
	State   notes `json:"state,omitzero"`
}

type notes struct {
	// Of tells the operation from one that someone else has put in its place.
	Of   string     `json:"of"`
	Info []api.Info `json:"info"`
}

func isNote(info api.Info) bool { return strings.HasPrefix(info.Name, infoPrefix) }

// fingerprint rests only on fields that every version of the CRD keeps.
func fingerprint(op *api.Operation, startedAt time.Time) string {
	sync := cmp.Or(op.Sync, &api.SyncOperation{})
	return Digest(fmt.Sprint(op.InitiatedBy, sync.Revision, sync.DryRun, sync.Prune, len(sync.Resources), startedAt.Unix()))
}

// take moves the notes out of an operation, whose info it replaces.
func take(op *api.Operation, startedAt time.Time) notes {
	if !slices.ContainsFunc(op.Info, isNote) {
		return notes{}
	}
	taken := notes{Of: fingerprint(op, startedAt), Info: slices.DeleteFunc(slices.Clone(op.Info), func(info api.Info) bool { return !isNote(info) })}
	if op.Info = slices.DeleteFunc(slices.Clone(op.Info), isNote); len(op.Info) == 0 {
		op.Info = nil
	}
	return taken
}

// give puts the notes back, unless they are another operation's, or this one has its own.
func (n notes) give(op *api.Operation, startedAt time.Time) {
	if n.Of == fingerprint(op, startedAt) && !slices.ContainsFunc(op.Info, isNote) {
		op.Info = append(slices.Clip(op.Info), n.Info...)
	}
}

// Unpack turns an Application as it is stored into its form in memory.
func Unpack(app *api.Application) {
	var stored storedNotes
	text := app.Annotations[api.AnnotationOperationState]
	if delete(app.Annotations, api.AnnotationOperationState); len(app.Annotations) == 0 {
		app.Annotations = nil
	}
	if json.Unmarshal([]byte(text), &stored) != nil || stored.App != app.UID {
		return
	}
	if app.Operation != nil {
		stored.Request.give(app.Operation, time.Time{})
	}
	if state := app.Status.OperationState; state != nil {
		stored.State.give(&state.Operation, state.StartedAt.Time)
	}
}

// takeNotes replaces the parts of app that it changes, so app may share them.
func takeNotes(app *api.Application) storedNotes {
	stored := storedNotes{App: app.UID}
	if app.Operation != nil {
		app.Operation = new(*app.Operation)
		stored.Request = take(app.Operation, time.Time{})
	}
	if app.Status.OperationState != nil {
		state := *app.Status.OperationState
		stored.State, app.Status.OperationState = take(&state.Operation, state.StartedAt.Time), &state
	}
	return stored
}

// WithoutNotes returns a shallow copy of the app as clients are to see it.
func WithoutNotes(app *api.Application) *api.Application {
	shown := *app
	takeNotes(&shown)
	if _, edited := app.Annotations[api.AnnotationEditedBy]; edited {
		shown.Annotations = maps.Clone(app.Annotations)
		delete(shown.Annotations, api.AnnotationEditedBy)
	}
	return &shown
}

// Pack undoes Unpack, and changes nothing that app shares. Notes stay in the info where an annotation would not
// be safe: where there is no room, and on an adopted app of a set, from which Argo CD would remove it.
func Pack(app *api.Application) {
	packed := *app
	stored := takeNotes(&packed)
	if stored.Request.Of == "" && stored.State.Of == "" || argocd.Adopted(app) && app.OwningSet() != "" {
		return
	}
	packed.Annotations = maps.Clone(app.Annotations)
	metav1.SetMetaDataAnnotation(&packed.ObjectMeta, api.AnnotationOperationState, encode(stored))
	size := 0
	for key, value := range packed.Annotations {
		size += len(key) + len(value)
	}
	if size <= annotationRoom {
		*app = packed
	}
}

// Editing lets change see and edit a stored Application in its form in memory.
func Editing(change func(*api.Application) error) func(*api.Application) error {
	return func(app *api.Application) error {
		Unpack(app)
		defer Pack(app)
		return change(app)
	}
}
