package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// Delete asks for the deletion of the object with this UID. One that is gone, or whose name another object has now, is no error.
func (w *Writer) Delete(ctx context.Context, ref model.Ref, uid types.UID, policy metav1.DeletionPropagation) error {
	return w.delete(ctx, ref, uid, metav1.DeleteOptions{PropagationPolicy: &policy})
}

// ForceDelete is Delete in the background and with no grace period. Finalizers still hold the object.
func (w *Writer) ForceDelete(ctx context.Context, ref model.Ref, uid types.UID) error {
	return w.delete(ctx, ref, uid, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground), GracePeriodSeconds: new(int64(0))})
}

func (w *Writer) delete(ctx context.Context, ref model.Ref, uid types.UID, options metav1.DeleteOptions) error {
	if uid == "" || ref.Name == "" {
		return fmt.Errorf("refusing to delete %s without its name and UID", ref)
	}
	write, err := w.begin(ctx, ref, "")
	if err != nil {
		return unlessGone(err)
	}
	options.Preconditions = &metav1.Preconditions{UID: &uid}
	reply, err := write.send(ctx, http.MethodDelete, jsonType, nil, encode(options))
	switch {
	case apierrors.IsConflict(err):
		// A wrong UID gives this answer, but so may a webhook, or a Namespace that is still being emptied.
		if live, getErr := write.get(ctx); getErr != nil || (live != nil && live.GetUID() == uid && live.GetDeletionTimestamp() == nil) {
			return write.reject(err)
		}
	case err == nil && reply.GetDeletionTimestamp() != nil:
		write.result(reply, Configured)
	case err == nil, apierrors.IsNotFound(err):
		w.view.cluster.sawGone(ref, uid)
	default:
		return write.reject(err)
	}
	return nil
}

func unlessGone(err error) error {
	if reason := ReasonOf(err); reason == Gone || reason == MissingKind {
		return nil
	}
	return err
}

// Patch changes some fields on a person's or an operation's behalf. No later apply removes what it sets.
func (w *Writer) Patch(ctx context.Context, ref model.Ref, kind types.PatchType, body []byte) (*Result, error) {
	write, err := w.begin(ctx, ref, "")
	if err != nil {
		return nil, err
	}
	write.body = body
	obj, err := write.patch(ctx, kind, actionManager, body)
	if err != nil {
		return nil, write.reject(err)
	}
	return write.result(obj, Configured), nil
}

// RemoveFinalizers takes the named finalizers, or all, off the object with this UID. One that is gone is no error.
func (w *Writer) RemoveFinalizers(ctx context.Context, ref model.Ref, uid types.UID, names ...string) error {
	write, err := w.begin(ctx, ref, "")
	if err != nil {
		return unlessGone(err)
	}
	return write.reject(RetryOnConflict(apierrors.IsConflict, func() error {
		live, err := write.get(ctx)
		if err != nil || live == nil || live.GetUID() != uid {
			return err
		}
		kept := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return len(names) == 0 || slices.Contains(names, name) })
		if len(kept) == len(live.GetFinalizers()) {
			return nil
		}
		patch := map[string]any{"metadata": map[string]any{"finalizers": kept, "resourceVersion": live.GetResourceVersion()}}
		if _, err = write.patch(ctx, types.MergePatchType, actionManager, encode(patch)); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}))
}
