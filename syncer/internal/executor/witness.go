package executor

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Witness is told what each write of a sync really did, hooks aside. It is safe for concurrent use.
type Witness struct {
	// Saw gets both states of an object, of which one may be nil. A recreation comes after the prune that began it.
	Saw func(action model.Action, before, after *unstructured.Unstructured)
	// Missed is told of a request that may have changed something unseen.
	Missed func()

	// deleted has, by ref, the objects that have been deleted and not created again.
	deleted sync.Map
}

func (w *Witness) wrote(result *kube.Result, err error) {
	if err != nil {
		if IsUnanswered(err) {
			w.Missed()
		}
		return
	}
	before, action := result.Before, model.ActionUpdate
	if old, ok := w.deleted.LoadAndDelete(result.Live.Ref); ok && result.Action == kube.Created {
		before, _ = old.(*unstructured.Unstructured)
	}
	switch {
	case result.Action == kube.Unchanged:
		return
	case before == nil:
		action = model.ActionCreate
	case before.GetUID() != result.Object.GetUID():
		action = model.ActionRecreate
	case result.Action == kube.Replaced:
		action = model.ActionReplace
	}
	w.Saw(action, before, result.Object)
}

// removed takes the object as it was just before the request.
func (w *Witness) removed(before *unstructured.Unstructured, err error) {
	switch {
	case manifest.AnnotationsOf(before).IsHook() || before.GetDeletionTimestamp() != nil:
	case err == nil:
		w.deleted.Store(manifest.RefOf(before), before)
		w.Saw(model.ActionPrune, before, nil)
	case IsUnanswered(err):
		w.Missed()
	}
}
