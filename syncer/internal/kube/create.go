package kube

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// Create makes a new object, and fails with Exists when the name is taken. As a dry run it checks
// whether m would do as a new object: a taken name then passes, and the Result has no Object.
func (v verbs) Create(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).create)
}

// Replace overwrites the live object with m, or creates it. It deletes only a binding whose role changes.
func (v verbs) Replace(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).replace)
}

func (w *write) create(ctx context.Context) (*Result, error) {
	obj, err := w.post(ctx, w.whole())
	if !w.real && apierrors.IsAlreadyExists(err) {
		return &Result{Action: Created}, nil
	}
	if err != nil {
		return nil, err
	}
	w.ref.Name = obj.GetName()
	return w.result(obj, Created), nil
}

func (w *write) replace(ctx context.Context) (result *Result, err error) {
	err = RetryOnConflict(apierrors.IsConflict, func() error {
		result, err = w.replaceOnce(ctx)
		return err
	})
	return result, err
}

func (w *write) replaceOnce(ctx context.Context) (*Result, error) {
	live, err := w.get(ctx)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		return w.create(ctx)
	case w.changesRole():
		return w.applyToLive(ctx)
	}
	attempt := *w
	attempt.keepReplicas(ctx, true)
	desired := attempt.whole()
	desired.SetResourceVersion(live.GetResourceVersion())
	obj, err := attempt.send(ctx, http.MethodPut, jsonType, w.query(mergeManager), encode(desired.Object))
	if err != nil {
		return nil, w.whyNoUpdate(ctx, live, err)
	}
	return attempt.result(obj, Replaced), nil
}

func (w *write) post(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !w.real && w.ref.Group == "project.openshift.io" {
		return obj, nil // OpenShift has been known to create a project in spite of dryRun.
	}
	return w.send(ctx, http.MethodPost, jsonType, w.query(mergeManager), encode(obj.Object))
}

// whole is the manifest as a whole object, with its record, so that a later apply can remove its fields.
func (w *write) whole() *unstructured.Unstructured { return w.recorded(newRecord(w.declared, nil)) }

func (w *write) recorded(record string, fits bool) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: w.desired()}
	if typed(obj.Object) != nil {
		fields.DropNulls(obj.Object) // One among labels would become an empty label.
	}
	if fits {
		setMetadata(obj, "annotations", LastApplied, record)
	}
	return obj
}
