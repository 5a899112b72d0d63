package operation

import (
	"encoding/json"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// choice is what a person asked of a deletion. It is the value of api.AnnotationDeletion.
type choice struct {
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

func newChoice(app *api.Application, req model.DeleteRequest) choice {
	return choice{
		ID: newID(), App: string(app.UID), Actor: req.Actor, KeepResources: req.KeepResources,
		Background: req.Background, Force: req.Force, RemoveFinalizers: req.Force && req.RemoveFinalizers,
	}
}

// choiceOf returns the last request. An app that was deleted with kubectl has the plain one.
func choiceOf(app *api.Application) choice {
	var c choice
	if json.Unmarshal([]byte(app.Annotations[api.AnnotationDeletion]), &c) != nil || c.App != string(app.UID) || !validID(c.ID) {
		return choice{ID: derivedID(string(app.UID), "deletion")}
	}
	return c
}

func (c choice) kind() model.OperationKind {
	if c.Force && !c.KeepResources {
		return model.KindForceDelete
	}
	return model.KindDelete
}

// DeletionPatch returns all the finalizers, and the value of api.AnnotationDeletion, that the app
// must have before it is deleted. On an app that is being deleted, the annotation alone takes effect.
func DeletionPatch(app *api.Application, req model.DeleteRequest) (finalizers []string, annotation string) {
	annotation = encode(newChoice(app, req))
	finalizers = slices.Clone(app.Finalizers)
	switch {
	case app.DeletionTimestamp != nil:
	case req.KeepResources:
		finalizers = slices.DeleteFunc(finalizers, IsAppFinalizer)
	case !hasFinalizer(finalizers, api.FinalizerResources):
		finalizers = append(finalizers, api.FinalizerResources)
	}
	return finalizers, annotation
}

// IsAppFinalizer reports whether the finalizer is one of those to remove once Delete has succeeded.
func IsAppFinalizer(finalizer string) bool {
	name, _, _ := strings.Cut(finalizer, "/")
	return name == api.FinalizerResources || name == api.FinalizerPreDelete || name == api.FinalizerPostDelete
}

// hasFinalizer looks for the finalizer in any of its forms.
func hasFinalizer(finalizers []string, name string) bool {
	return slices.ContainsFunc(finalizers, func(f string) bool { return f == name || strings.HasPrefix(f, name+"/") })
}
