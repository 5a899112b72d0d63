package cluster

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/fields"
	"headway/syncer/internal/manifest"
)

// maxConflicts bounds how often a write that is guarded by a resource version is tried.
const maxConflicts = 8

// Create makes a new object, and fails with Exists when the name is taken. As a dry run it checks
// whether m would do as a new object: a taken name then passes, and the Result has no Object.
func (v verbs) Create(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).create)
}

// Replace overwrites the live object with m, or creates it. It never deletes.
func (v verbs) Replace(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).replace)
}

func (w *write) create(ctx context.Context) (*Result, error) {
	obj, err := w.post(ctx)
	if !w.real && apierrors.IsAlreadyExists(err) {
		return &Result{Action: Created}, nil
	}
	if err != nil {
		return nil, err
	}
	w.ref.Name = obj.GetName()
	if manifest.AnnotationsOf(obj).IsHook() {
		return w.result(obj, Created), nil // A hook is made anew, not changed, so who owns its fields does not matter.
	}
	return w.result(w.own(ctx, obj), Created), nil
}

func (w *write) replace(ctx context.Context) (*Result, error) {
	for conflicts := 0; ; conflicts++ {
		live, err := w.get(ctx)
		if err != nil {
			return nil, err
		}
		if live == nil {
			return w.create(ctx)
		}
		desired := unstructured.Unstructured{Object: w.desired()}
		desired.SetResourceVersion(live.GetResourceVersion())
		obj, err := w.send(ctx, http.MethodPut, jsonType, replaceQuery(), encode(desired.Object))
		switch {
		case err == nil:
			return w.result(w.own(ctx, obj), Replaced), nil
		case apierrors.IsInvalid(err) && SortOf(w.reject(err)) == Invalid:
			return nil, w.whyNoUpdate(ctx, live, err, err)
		case !apierrors.IsConflict(err) || conflicts == maxConflicts:
			return nil, err
		}
	}
}

func (w *write) post(ctx context.Context) (*unstructured.Unstructured, error) {
	return w.send(ctx, http.MethodPost, jsonType, replaceQuery(), w.body)
}

// replaceQuery passes over unknown fields, as Argo CD's create and replace do.
func replaceQuery() url.Values {
	return url.Values{"fieldManager": {replaceManager}, "fieldValidation": {"Ignore"}}
}

// own puts an object that was written whole under server-side apply, so that later applies can remove its
// fields. The write has happened either way, and the next apply takes over whatever is left here.
func (w *write) own(ctx context.Context, obj *unstructured.Unstructured) *unstructured.Unstructured {
	if w.real {
		if owned, err := w.reapply(ctx, obj.GetUID()); err == nil {
			return owned
		}
	}
	return obj
}

// reapply applies the manifest after a write of another sort, and removes the entry that this write left.
// The UID keeps it from making the object again, should that have gone in the meantime.
func (w *write) reapply(ctx context.Context, uid types.UID) (*unstructured.Unstructured, error) {
	desired := unstructured.Unstructured{Object: w.desired()}
	desired.SetUID(uid)
	obj, err := w.applyOnce(ctx, encode(desired.Object))
	if err != nil {
		return nil, err
	}
	edited, err := w.editManagers(ctx, obj, applyManager, func(live *unstructured.Unstructured) []patchStep {
		owners := fields.Owners(live.Object)
		kept := entriesExcept(owners, func(o fields.Owner) bool { return o.Manager == replaceManager })
		if len(kept) == len(owners) {
			return nil
		}
		return []patchStep{setManagers(kept)}
	})
	return cmp.Or(edited, obj), err
}
