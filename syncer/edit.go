package syncer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// normalized returns what a person may set of an Application. The deletion annotation is left out, as it can force a delete.
func (e *Engine) normalized(obj *api.Application) *api.Application {
	clean := &api.Application{
		TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.ApplicationKind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(obj.Namespace, e.config.Namespace), Name: obj.Name,
			Labels: obj.Labels, Annotations: maps.Clone(obj.Annotations), Finalizers: obj.Finalizers,
		},
		Spec: obj.Spec,
	}
	clean.Spec.Project = obj.Spec.ProjectName()
	delete(clean.Annotations, api.AnnotationDeletion)
	return clean
}

// ValidateApp checks an Application's name, sources and destination against its project. It fetches nothing.
func (e *Engine) ValidateApp(ctx context.Context, obj *api.Application) error {
	obj = e.normalized(obj)
	if faults := validation.IsDNS1123Subdomain(obj.Name); len(faults) > 0 {
		return model.Errorf(model.Invalid, "the name %q is not valid: %s", obj.Name, strings.Join(faults, "; "))
	}
	if !e.runsAppsIn(obj.Namespace) {
		return model.Errorf(model.Invalid, "apps in the namespace %s are not enabled", obj.Namespace)
	}
	e.awaitProject(ctx, obj)
	err := e.checkSpec(obj)
	if errors.As(err, new(invalidSpec)) {
		return model.Errorf(model.Invalid, "%w", err)
	}
	return coded(err)
}

func (e *Engine) checkSpec(obj *api.Application) error {
	snapshot, rules, err := e.rules(obj)
	if err != nil {
		return err
	}
	if _, err := snapshot.Cluster(obj.Spec.Destination, obj.Spec.Project); err != nil {
		return invalidSpec{err}
	}
	for _, source := range obj.Spec.AllSources() {
		if source.RepoURL == "" {
			return invalidSpec{errors.New("a source has no repoURL")}
		}
		if err := rules.Source(source.RepoURL); err != nil {
			return invalidSpec{err}
		}
	}
	return checkSources(snapshot, obj, obj.Spec.AllSources())
}

// withDraft validates an Application, and lends it an app with no loop: that renders and compares, and nothing hears of it.
func (e *Engine) withDraft(ctx context.Context, obj *api.Application, use func(*app) error) error {
	if err := e.ValidateApp(ctx, obj); err != nil {
		return err
	}
	obj = e.normalized(obj)
	id := obj.ID(e.config.Namespace)
	if shown, ok := e.App(id); ok {
		obj.Status.Resources = shown.Object.Status.Resources
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return model.Errorf(model.Invalid, "%w", err)
	}
	draft := newApp(e, id, &unstructured.Unstructured{Object: content})
	defer draft.link.Close()
	defer draft.renders.Close()
	return coded(use(draft))
}

// TryRender is ValidateApp, and also checks that the sources render, as the repositories are now.
func (e *Engine) TryRender(ctx context.Context, obj *api.Application) error {
	return e.withDraft(ctx, obj, func(draft *app) error {
		p, err := draft.connect(draft.object())
		if err == nil {
			_, err = draft.render(ctx, draft.object(), p, operation.Target{Refresh: true}, false)
		}
		return err
	})
}

// PreviewApp returns the plan that a sync would run if the Application were saved like this.
func (e *Engine) PreviewApp(ctx context.Context, obj *api.Application) (preview *model.Preview, err error) {
	err = e.withDraft(ctx, obj, func(draft *app) error {
		auto := obj.Spec.AutoSync()
		op, err := operation.NewSync(draft.object(), model.SyncRequest{Sync: api.SyncOperation{Prune: auto != nil && auto.Prune}}, false)
		if err == nil {
			preview, err = operation.PreviewSync(ctx, draft.env(), op, false)
		}
		return err
	})
	return preview, err
}

// CreateApp saves a new Application. It fails with model.Conflict if one of that name exists.
func (e *Engine) CreateApp(ctx context.Context, obj *api.Application) (*api.Application, error) {
	obj = e.normalized(obj)
	if !e.runsAppsIn(obj.Namespace) {
		return nil, model.Errorf(model.Invalid, "apps in the namespace %s are not enabled", obj.Namespace)
	}
	reply, err := e.control.Create(ctx, func() error { return e.gate.App(obj) }, control.Applications, obj)
	if err != nil {
		return nil, coded(err)
	}
	e.apps.See(reply)
	return decodeApp(reply).Application, nil
}

// UpdateApp lets change edit an Application's spec, labels, annotations and finalizers. It may be called more than once.
func (e *Engine) UpdateApp(ctx context.Context, id string, change func(*api.Application) error) (*api.Application, error) {
	var edited *app
	err := e.edit(ctx, id, func(a *app, obj *api.Application) error {
		draft := obj.DeepCopy()
		if err := change(draft); err != nil {
			return err
		}
		draft = e.normalized(draft)
		if choice, ok := obj.Annotations[api.AnnotationDeletion]; ok {
			metav1.SetMetaDataAnnotation(&draft.ObjectMeta, api.AnnotationDeletion, choice)
		}
		obj.Spec, obj.Labels, obj.Annotations, obj.Finalizers, edited = draft.Spec, draft.Labels, draft.Annotations, draft.Finalizers, a
		return nil
	})
	if err != nil {
		return nil, err
	}
	return edited.snapshot.Load().Object, nil
}
