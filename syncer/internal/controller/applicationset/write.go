package applicationset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// maxRaces bounds how often one write starts again because someone else was faster.
const maxRaces = 10

var errRaced = errors.New("someone else keeps changing it")

func jsonPatch(edits ...edit) ([]byte, error) { return json.Marshal(edits) }

func (p *pass) appKey(name string) kube.Key {
	return kube.Key{Resource: control.Applications, Namespace: p.set.Namespace, Name: name}
}

// carryOut makes one change, and leaves its outcome in the item.
func (p *pass) carryOut(ctx context.Context, it *item) {
	write, reason := p.ensure, "UpdateApplicationError"
	switch it.change {
	case model.SetCreate:
		reason = "CreateApplicationError"
	case model.SetDelete:
		write, reason = p.delete, "DeleteApplicationError"
	default:
	}
	err := errRaced
	for try := 0; try < maxRaces && errors.Is(err, errRaced); try++ {
		err = write(ctx, it)
	}
	if err != nil {
		it.problem, it.reason = fmt.Errorf("cannot %s it: %w", it.change, err), reason
	}
}

// read asks the API server for an app, and tells the engine. It returns nil for one that is absent.
func (p *pass) read(ctx context.Context, it *item) (*api.Application, error) {
	obj, err := p.Control.Get(ctx, p.appKey(it.name))
	if apierrors.IsNotFound(err) {
		if it.live != nil {
			p.Engine.Lost(it.name, it.live.Object.UID)
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	p.Engine.Saw(obj)
	// Without the status, which is large, of no use here, and need not fit its type.
	return control.Decode[api.Application](&unstructured.Unstructured{Object: map[string]any{"metadata": obj.Object["metadata"], "spec": obj.Object["spec"]}})
}

// ensure creates or updates an app, whichever the API server shows to be needed.
func (p *pass) ensure(ctx context.Context, it *item) error {
	live, err := p.read(ctx, it)
	switch {
	case err != nil:
		return err
	case live == nil:
		return p.create(ctx, it)
	case otherOwner(p.set, live) != nil || live.DeletionTimestamp != nil || !p.set.Spec.SyncPolicy.Updates():
		return nil // The next pass reports it.
	}
	edits, err := p.updater().edits(ctx, live, it.wanted.Object)
	if err != nil || len(edits) == 0 {
		return err
	}
	if err := p.edit(ctx, live, edits...); err != nil {
		return err
	}
	p.Log.Info("app updated", "app", it.name)
	return nil
}

func (p *pass) create(ctx context.Context, it *item) error {
	app := it.wanted.Object.DeepCopy()
	app.OwnerReferences = []metav1.OwnerReference{ownerReference(p.set)}
	obj, err := p.Control.Create(ctx, p.gate, control.Applications, app)
	if apierrors.IsAlreadyExists(err) {
		return errRaced
	}
	if err != nil {
		return err
	}
	p.Engine.Saw(obj)
	p.Log.Info("app created", "app", it.name)
	return nil
}

func (p *pass) edit(ctx context.Context, live *api.Application, edits ...edit) error {
	patch, err := jsonPatch(append(edits, edit{"replace", "/metadata/resourceVersion", live.ResourceVersion})...)
	if err != nil {
		return err
	}
	obj, err := p.Control.JSONPatch(ctx, p.gate, p.appKey(live.Name), patch, "")
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errRaced
	}
	if err == nil {
		p.Engine.Saw(obj)
	}
	return err
}

func (p *pass) delete(ctx context.Context, it *item) error {
	live, err := p.read(ctx, it)
	if err != nil || live == nil || live.UID != it.live.Object.UID || !metav1.IsControlledBy(live, p.set) {
		return err
	}
	if err := p.Control.Delete(ctx, p.gate, p.appKey(it.name), live.UID); err != nil {
		return err
	}
	p.Log.Info("app deleted", "app", it.name)
	_, err = p.read(ctx, it)
	return err
}

// release makes an app outlive its set.
func (p *pass) release(ctx context.Context, it *item) error {
	for range maxRaces {
		live, err := p.read(ctx, it)
		if err != nil || live == nil || !metav1.IsControlledBy(live, p.set) {
			return err
		}
		if err := p.edit(ctx, live, edit{"add", "/metadata/ownerReferences", otherReferences(live, p.set)}); !errors.Is(err, errRaced) {
			return err
		}
	}
	return errRaced
}
