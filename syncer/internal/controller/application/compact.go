package application

import (
	"cmp"
	"reflect"
	"slices"
	"unique"

	"headway/syncer/api"
)

// compact makes an Application that has just been decoded take less memory. The decoder gives each list up to
// twice its length in capacity, and makes a new copy of each word and each source that is repeated.
func compact(app *api.Application) {
	status := &app.Status
	status.Resources = slices.Clone(status.Resources)
	for i := range status.Resources {
		r := &status.Resources[i]
		intern(&r.Group, &r.Version, &r.Kind, &r.Namespace, &r.Name)
		if intern(&r.Status); r.Health != nil {
			intern(&r.Health.Status)
		}
	}
	// A source may hold a whole values file, and the status repeats it for each deploy.
	shareSources := func(one **api.Source, many *[]api.Source) {
		if reflect.DeepEqual(*one, app.Spec.Source) && reflect.DeepEqual(*many, app.Spec.Sources) {
			*one, *many = app.Spec.Source, app.Spec.Sources
		}
	}
	shareSources(&status.Sync.ComparedTo.Source, &status.Sync.ComparedTo.Sources)
	for i := range status.History {
		shareSources(&status.History[i].Source, &status.History[i].Sources)
	}
	state := cmp.Or(status.OperationState, &api.OperationState{})
	if sync := state.Operation.Sync; sync != nil {
		shareSources(&sync.Source, &sync.Sources)
	}
	if result := state.SyncResult; result != nil {
		shareSources(&result.Source, &result.Sources)
		result.Resources = slices.Clone(result.Resources)
		for i := range result.Resources {
			r := &result.Resources[i]
			intern(&r.Group, &r.Version, &r.Kind, &r.Namespace, &r.Name)
			intern(&r.Status)
			intern(&r.HookPhase)
			intern(&r.SyncPhase)
		}
	}
}

func intern[S ~string](words ...*S) {
	for _, word := range words {
		*word = unique.Make(*word).Value()
	}
}
