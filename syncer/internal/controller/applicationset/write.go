package applicationset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// parallelWrites leaves some of the control client's slots to others.
const parallelWrites = 8

// writer runs the effects of one round that write.
type writer struct {
	*loop
	set        *api.ApplicationSet
	leaseSince time.Time
}

// gate is asked before each write. A plan from before the Lease was lost may be older than what another process has done since.
func (w *writer) gate() error {
	if err := w.Gate.Sets(); err != nil {
		return err
	}
	if !w.Gate.Lease.HeldSince().Equal(w.leaseSince) {
		return errors.New("the Lease was lost meanwhile, so the generators run again first")
	}
	return nil
}

// run adds the failures of single apps to failures, and returns that of the set.
func (w *writer) run(ctx context.Context, effect reconcile.Effect, failures map[string]reconcile.AppFailure) error {
	switch effect := effect.(type) {
	case reconcile.RefreshApps:
		for _, id := range effect.IDs {
			w.Peers.RefreshApp(id, effect.Since)
		}
	case reconcile.ChangeApps:
		w.changeApps(ctx, effect, failures)
	case reconcile.ConfirmSet:
		return w.confirmSet(ctx)
	case reconcile.EditSet:
		return w.editSet(ctx, effect)
	case reconcile.WriteStatus:
		return w.writeStatus(ctx, effect.Status)
	default:
		panic(fmt.Sprintf("no way to run the effect %T", effect))
	}
	return nil
}

// setError is ErrOutdated for a set that has gone.
func setError(doing string, err error) error {
	if apierrors.IsNotFound(err) {
		return reconcile.ErrOutdated
	}
	return fmt.Errorf("%s: %w", doing, err)
}

func (w *writer) confirmSet(ctx context.Context) error {
	obj, err := w.Control.Get(ctx, w.key)
	if err != nil {
		return setError("read the ApplicationSet", err)
	}
	if obj.GetUID() != w.set.UID || obj.GetGeneration() != w.set.Generation {
		w.controller.See(obj)
		return reconcile.ErrOutdated
	}
	return nil
}

func (w *writer) editSet(ctx context.Context, effect reconcile.EditSet) error {
	obj, err := control.Update(ctx, w.Control, w.gate, w.key, func(set *api.ApplicationSet) error {
		if set.UID != w.set.UID {
			return reconcile.ErrOutdated
		}
		delete(set.Annotations, api.AnnotationSetRefresh)
		if effect.RemoveFinalizer {
			set.Finalizers = slices.DeleteFunc(set.Finalizers, func(name string) bool { return name == api.FinalizerResources })
		} else if effect.AddFinalizer && set.DeletionTimestamp == nil && !slices.Contains(set.Finalizers, api.FinalizerResources) {
			set.Finalizers = append(set.Finalizers, api.FinalizerResources)
		}
		return nil
	})
	if err != nil {
		return setError("update the ApplicationSet", err)
	}
	if w.controller.See(obj); effect.RemoveFinalizer {
		return reconcile.ErrOutdated
	}
	return nil
}

func jsonPatch(edits ...edit) ([]byte, error) { return json.Marshal(edits) }

// writeStatus replaces the whole status, as the version at hand may be older than the last write.
func (w *writer) writeStatus(ctx context.Context, status api.SetStatus) error {
	patch, err := jsonPatch(edit{"test", "/metadata/uid", w.set.UID}, edit{"add", "/status", status})
	if err != nil {
		return err
	}
	obj, err := w.Control.JSONPatch(ctx, w.gate, w.key, patch, "status")
	if err != nil {
		return setError("write the ApplicationSet's status", err)
	}
	w.controller.See(obj)
	return nil
}

func (w *writer) changeApps(ctx context.Context, effect reconcile.ChangeApps, failures map[string]reconcile.AppFailure) {
	for _, observed := range effect.Basis {
		if now, _ := w.Peers.App(observed.ID); now.State != observed.State {
			return // That change has asked for the next round.
		}
	}
	// Someone else was faster, so the change starts again from a new read.
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errAppGone)
	}
	errs := make([]error, len(effect.Changes))
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i, change := range effect.Changes {
		group.Go(func() error {
			errs[i] = w.Runtime.Watchdog.Guard("set "+w.ID, "changing app "+change.Name, func() error {
				return kube.RetryOnConflict(raced, func() error { return w.changeApp(ctx, change) })
			})
			return nil
		})
	}
	_ = group.Wait() // The failures are in errs.
	for i, change := range effect.Changes {
		if errs[i] != nil {
			failures[change.Name] = change.Failure(errs[i])
		}
	}
}

var errAppGone = errors.New("it was deleted meanwhile")

// changeApp does what the API server shows to be needed. Whatever it skips, the next round reports.
func (w *writer) changeApp(ctx context.Context, change reconcile.Change) error {
	key := kube.Key{Resource: control.Applications, Namespace: w.set.Namespace, Name: change.Name}
	if change.Verb == reconcile.Sync {
		return w.sync(ctx, key, change)
	}
	live, err := w.readApp(ctx, key, change.Live)
	switch {
	case err != nil:
		return err
	case change.Verb == reconcile.Create || change.Verb == reconcile.Update:
		return w.ensure(ctx, key, live, change.Wanted)
	case live == nil || live.UID != change.Live.Object.UID || !metav1.IsControlledBy(live, w.set):
		return nil
	case change.Verb == reconcile.Release:
		return w.patchApp(ctx, key, live, edit{"add", "/metadata/ownerReferences", otherReferences(live, w.set)})
	}
	if change.ConfirmedBy != "" && live.DeletionTimestamp == nil {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, api.AnnotationDeletion, operation.ConfirmedDeletion(live.UID, change.ConfirmedBy))
		if err := w.patchApp(ctx, key, live, edit{"add", "/metadata/annotations", live.Annotations}); err != nil {
			return err
		}
	}
	if err := w.Control.Delete(ctx, w.gate, key, live.UID); err != nil {
		return err
	}
	w.log.Info("app deleted", "app", change.Name)
	_, err = w.readApp(ctx, key, change.Live)
	return err
}

// readApp asks the API server, and passes on its answer. It returns nil for an app that is absent. observed may be nil.
func (w *writer) readApp(ctx context.Context, key kube.Key, observed *peers.App) (*api.Application, error) {
	obj, err := w.Control.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		if observed != nil {
			w.Apps.Forget(observed.ID, observed.Object.UID)
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	w.Apps.See(obj)
	// Without the status, which is large, of no use here, and need not fit its type.
	return control.Decode[api.Application](&unstructured.Unstructured{Object: map[string]any{"metadata": obj.Object["metadata"], "spec": obj.Object["spec"]}})
}

// ensure creates or updates an app. live may be nil.
func (w *writer) ensure(ctx context.Context, key kube.Key, live, wanted *api.Application) error {
	if live == nil {
		app := wanted.DeepCopy()
		app.OwnerReferences = []metav1.OwnerReference{ownerReference(w.set)}
		obj, err := w.Control.Create(ctx, w.gate, control.Applications, app)
		if err == nil {
			w.Apps.See(obj)
			w.log.Info("app created", "app", key.Name)
		}
		return err
	}
	if reconcile.OtherOwner(w.set, live) != nil || live.DeletionTimestamp != nil || !w.set.Spec.SyncPolicy.Updates() {
		return nil
	}
	edits, err := (&updater{set: w.set, picks: &w.picks}).edits(ctx, live, wanted)
	if err != nil || len(edits) == 0 {
		return err
	}
	if err = w.patchApp(ctx, key, live, edits...); err == nil {
		w.log.Info("app updated", "app", key.Name)
	}
	return err
}

func (w *writer) patchApp(ctx context.Context, key kube.Key, live *api.Application, edits ...edit) error {
	patch, err := jsonPatch(append(edits, edit{"replace", "/metadata/resourceVersion", live.ResourceVersion})...)
	if err != nil {
		return err
	}
	obj, err := w.Control.JSONPatch(ctx, w.gate, key, patch, "")
	if apierrors.IsNotFound(err) {
		return errAppGone
	}
	if err == nil {
		w.Apps.See(obj)
	}
	return err
}

// sync asks for an automatic sync, unless the app has moved on since it was observed.
func (w *writer) sync(ctx context.Context, key kube.Key, change reconcile.Change) error {
	observed := change.Live
	obj, err := control.Update(ctx, w.Control, w.gate, key, operation.Editing(func(app *api.Application) error {
		if app.UID != observed.Object.UID || app.Operation != nil || app.DeletionTimestamp != nil ||
			operation.LastID(app) != observed.LastID || !reflect.DeepEqual(&app.Spec, observed.Spec) {
			return nil
		}
		op, err := operation.NewSync(app, model.SyncRequest{Sync: *change.Sync}, true, operation.NewID())
		app.Operation = &op
		return err
	}))
	if err == nil {
		w.Apps.See(obj)
	}
	return err
}
