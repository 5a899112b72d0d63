package kube

import (
	"context"
	"net/http"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
)

// changesRole reports whether the manifest points a live RoleBinding or ClusterRoleBinding at another role, which no update can.
func (w *write) changesRole() bool {
	if w.live == nil || w.ref.Group != rbacv1.GroupName {
		return false
	}
	have, want := fields.Map(w.live.Object, "roleRef"), fields.Map(w.desired(), "roleRef")
	name, _ := want["name"].(string)
	kind, _ := want["kind"].(string)
	return have != nil && name != "" && kind != "" && (have["name"] != name || have["kind"] != kind)
}

// recreateBinding deletes the binding and creates it again, as kubectl auth reconcile does.
// It deletes nothing unless a dry run shows that the new one would be taken.
func (w *write) recreateBinding(ctx context.Context) (*unstructured.Unstructured, error) {
	if _, err := w.preview().post(ctx, w.whole()); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	w.notes = append(w.notes, "Deleted and created again, as roleRef cannot change.")
	if !w.real {
		w.touched = []fields.Path{{"roleRef"}}
		return w.options.Predict(w.live, w.desired()), nil
	}
	if len(w.live.GetFinalizers()) > 0 {
		return nil, &Rejection{Ref: w.ref, Reason: Immutable, Fields: []string{"roleRef"}, Message: "roleRef cannot change, and a finalizer would hold up its deletion"}
	}
	// The subjects have no permissions between the two requests, so the second is sent even if the sync is stopped.
	ctx = context.WithoutCancel(ctx)
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(w.live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if _, err := w.send(ctx, http.MethodDelete, jsonType, nil, encode(options)); err != nil {
		return nil, err
	}
	w.view.cluster.sawGone(w.ref, w.live.GetUID())
	obj, err := w.post(ctx, w.whole())
	if err != nil {
		old := w.live.DeepCopy()
		old.SetResourceVersion("")
		old.SetUID("")
		if _, undoErr := w.send(ctx, http.MethodPost, jsonType, w.query(mergeManager), encode(old.Object)); undoErr != nil {
			w.view.cluster.log.Warn("cannot put back a binding that was deleted for a new role", "object", w.ref.String(), "error", undoErr)
		}
	}
	return obj, err
}
