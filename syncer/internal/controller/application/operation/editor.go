package operation

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

// deployment stands for what this very app deploys, and where. Helm values are raw JSON, whose keys come in one order only from a map.
func deployment(app *api.Application) string {
	data, _ := json.Marshal([]any{fields.Plain(app.Spec.AllSources()), app.Spec.Destination}) // It was read from JSON.
	return Digest(string(app.UID), string(data))
}

// NoteEditor has the automatic sync of the app's present sources and destination recorded as a person's.
func NoteEditor(app *api.Application, actor string) {
	metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationEditedBy, deployment(app)+" "+actor)
}

// Editor returns who saved the app's present sources and destination, unless a sync has taken them up since.
func Editor(app *api.Application) string {
	if of, actor, ok := strings.Cut(app.Annotations[api.AnnotationEditedBy], " "); ok && of == deployment(app) {
		return actor
	}
	return ""
}

// TakeEdit puts the app's Editor on an operation that is about to deploy the edit, and reports whether it is one.
func TakeEdit(app *api.Application, op *api.Operation) bool {
	editor := Editor(app)
	if editor == "" || IsDryRun(op) || KindOf(op) != model.KindSync {
		return false
	}
	op.SetInfo(infoEditor, editor)
	return true
}
