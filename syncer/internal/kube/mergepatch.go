package kube

import (
	"context"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// MergePatch sends a JSON merge patch for a resource action. A change of status goes through the status subresource, if the kind has one.
func (v verbs) MergePatch(ctx context.Context, ref model.Ref, version string, patch map[string]any) error {
	w, err := v.begin(ctx, ref, version)
	if err != nil {
		return err
	}
	w.body = encode(patch)
	if _, changesStatus := patch["status"]; changesStatus {
		status := *w
		status.subresource = "status"
		switch _, err := status.patch(ctx, types.MergePatchType, actionManager, w.body); {
		case err == nil:
			patch = maps.Clone(patch)
			delete(patch, "status")
		case !apierrors.IsNotFound(err):
			return w.reject(err)
		}
	}
	obj, err := w.patch(ctx, types.MergePatchType, actionManager, encode(patch))
	if err != nil {
		return w.reject(err)
	}
	w.result(obj, Configured)
	return nil
}
