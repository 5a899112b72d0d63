package workload

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/script/action"
	"headway/syncer/model"
)

// Target is where an app's actions run, and what they may touch.
type Target struct {
	View    *kube.View
	Access  kube.Access
	Actions action.Catalog
	// Permit is the project's check of an object.
	Permit func(model.Ref) error
}

// writer is a cluster.Writer, or its dry run.
type writer interface {
	Create(ctx context.Context, m *manifest.Manifest, options kube.Options) (*kube.Result, error)
	MergePatch(ctx context.Context, ref model.Ref, version string, patch map[string]any) error
}

// Act runs an action on a live object. Nothing is written unless the project allows every change, and each of several passes a dry run.
func (t Target) Act(ctx context.Context, req model.ActionRequest) error {
	obj, err := t.View.Get(ctx, req.Ref)
	if err != nil {
		return err
	}
	if obj == nil {
		return model.Errorf(model.NotFound, "%s does not exist", req.Ref)
	}
	if paused, _, _ := unstructured.NestedBool(obj.Object, "spec", "paused"); paused && req.Action == "restart" && req.Ref.Is("apps", "Deployment") {
		return model.Errorf(model.Conflict, "%s is paused, so a restart would replace no pod: resume it first", req.Ref.Short())
	}
	changes, err := t.Actions.Run(ctx, obj, req.Action, req.Params)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := t.place(change, req.Ref.Namespace); err != nil {
			return err
		}
	}
	if len(changes) > 1 {
		if err := t.check(ctx, changes); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
	}
	for i, change := range changes {
		err := write(ctx, t.View.Writer(t.Access), change)
		if err != nil && i > 0 {
			return fmt.Errorf("the action made %d of its %d changes, and then: %w", i, len(changes), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// place gives a change the namespace that it really has, and asks the project about that.
// A namespace on a cluster-scoped object would pass it by the project's list of such kinds.
func (t Target) place(change action.Change, namespace string) error {
	kind := change.Object.GroupVersionKind().GroupKind()
	switch namespaced, known := t.View.Namespaced(kind); {
	case !known:
		return model.Errorf(model.Invalid, "the action returned a %s, which the cluster does not serve", kind)
	case !namespaced:
		change.Object.SetNamespace("")
	case change.Object.GetNamespace() == "" && namespace == "":
		return model.Errorf(model.Invalid, "the action returned a %s without a namespace", kind)
	case change.Object.GetNamespace() == "":
		change.Object.SetNamespace(namespace)
	}
	if err := t.Permit(manifest.RefOf(change.Object)); err != nil {
		return model.Errorf(model.Refused, "nothing was changed: %w", err)
	}
	return nil
}

// check tries each change as a dry run, but for those of an object that an earlier change creates.
func (t Target) check(ctx context.Context, changes []action.Change) error {
	created := map[model.Ref]bool{}
	for _, change := range changes {
		ref := manifest.RefOf(change.Object)
		if created[ref] {
			continue
		}
		if change.Patch == nil && ref.Name != "" {
			created[ref] = true
			// A dry run of Create passes a name that is taken.
			if live, err := t.View.Get(ctx, ref); err == nil && live != nil && !change.AnyName {
				return model.Errorf(model.Conflict, "%s exists already", ref)
			}
		}
		if err := write(ctx, t.View.Previewer(t.Access), change); err != nil {
			return err
		}
	}
	return nil
}

func write(ctx context.Context, w writer, change action.Change) error {
	obj := change.Object
	if change.Patch != nil {
		if len(change.Patch) == 0 {
			return nil
		}
		return w.MergePatch(ctx, manifest.RefOf(obj), obj.GroupVersionKind().Version, change.Patch)
	}
	m, err := manifest.New(obj, "")
	if err != nil {
		return err
	}
	_, err = w.Create(ctx, m, kube.Options{})
	if apierrors.IsAlreadyExists(err) && change.AnyName {
		obj.SetGenerateName(obj.GetName() + "-")
		obj.SetName("")
		return write(ctx, w, action.Change{Object: obj})
	}
	return err
}
