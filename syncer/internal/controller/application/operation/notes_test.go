package operation

import (
	"reflect"
	"strings"
	"testing"

	"headway/syncer/api"
)

func withNotes() *api.Application {
	op := api.Operation{Sync: &api.SyncOperation{Revision: "abc"}, Info: []api.Info{{Name: "ticket", Value: "7"}, {Name: infoID, Value: "one"}}}
	app := &api.Application{Operation: op.DeepCopy(), Status: api.ApplicationStatus{OperationState: &api.OperationState{Operation: op}}}
	app.UID = "uid"
	return app
}

func TestNotesAreStoredApartFromTheInfo(t *testing.T) {
	app := withNotes()
	if Pack(app); len(app.Operation.Info) != 1 || len(app.Status.OperationState.Operation.Info) != 1 {
		t.Fatalf("the stored info is %v", app.Operation.Info)
	}
	if Unpack(app); !reflect.DeepEqual(app, withNotes()) {
		t.Errorf("it comes back as %+v", app)
	}
}

func TestNotesBelongToOneOperationOfOneApp(t *testing.T) {
	for name, change := range map[string]func(*api.Application){
		"a copy of the app": func(app *api.Application) { app.UID = "other" },
		"another request":   func(app *api.Application) { app.Operation.Sync = &api.SyncOperation{Revision: "def"} },
		"a broken value":    func(app *api.Application) { app.Annotations[api.AnnotationOperationState] = "{" },
	} {
		app := withNotes()
		Pack(app)
		change(app)
		if Unpack(app); RequestID(app.Operation) != "" {
			t.Errorf("%s has the notes", name)
		}
	}
}

func TestNotesStayInTheInfoWhereAnAnnotationHasNoRoom(t *testing.T) {
	app := withNotes()
	app.Annotations = map[string]string{"large": strings.Repeat("a", annotationRoom)}
	if Pack(app); RequestID(app.Operation) != "one" || len(app.Annotations) != 1 {
		t.Errorf("the info is %v", app.Operation.Info)
	}
}
