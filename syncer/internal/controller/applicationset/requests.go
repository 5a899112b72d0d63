package applicationset

import (
	"context"
	"errors"
	"time"

	"cmp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// normalized returns what a person may set of an ApplicationSet.
func (c *Controller) normalized(set *api.ApplicationSet) (*api.ApplicationSet, error) {
	namespaces := c.config.Settings.SetNamespaces()
	clean := &api.ApplicationSet{
		TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.ApplicationSetKind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(set.Namespace, namespaces.Control), Name: set.Name, Labels: set.Labels, Annotations: set.Annotations, Finalizers: set.Finalizers,
		},
		Spec: set.Spec,
	}
	clean.Spec.Generators = append([]api.JSON{}, set.Spec.Generators...)
	if !namespaces.Has(clean.Namespace) {
		return nil, model.Errorf(model.Invalid, "namespace '%s' is not permitted: ApplicationSets there are not enabled", clean.Namespace)
	}
	return clean, nil
}

// Generate runs the generators of a set that need not have been saved. It fails if any of them does, or any app is not valid.
func (c *Controller) Generate(ctx context.Context, set *api.ApplicationSet) ([]*api.Application, error) {
	set, err := c.normalized(set)
	if err != nil {
		return nil, err
	}
	g := &generator{config: c.config, id: c.config.Settings.SetNamespaces().ID(set.Namespace, set.Name), sources: c.config.Sources.Watch(func() {}), forCaller: true}
	defer g.sources.Close()
	expansion := g.run(ctx, reconcile.Generate{Set: set})
	var apps []*api.Application
	for _, failure := range expansion.Failures {
		err = errors.Join(err, failure.Err)
	}
	for _, app := range expansion.Apps {
		apps, err = append(apps, app.Object), cmp.Or(err, app.Err)
	}
	if err != nil {
		return nil, model.Errorf(model.Invalid, "unable to generate Applications of ApplicationSet: %w", err)
	}
	return apps, nil
}

// Save creates a set, or lets change edit the one of that name.
func (c *Controller) Save(ctx context.Context, set *api.ApplicationSet, change func(*api.ApplicationSet) error) (saved *api.ApplicationSet, created bool, err error) {
	if set, err = c.normalized(set); err != nil {
		return nil, false, err
	}
	obj, err := control.Update(ctx, c.config.Control, c.config.Gate.SetSpec, kube.Key{Resource: control.Sets, Namespace: set.Namespace, Name: set.Name}, change)
	if created = apierrors.IsNotFound(err); created {
		obj, err = c.config.Control.Create(ctx, c.config.Gate.SetSpec, control.Sets, set)
	}
	if err != nil {
		return nil, false, err
	}
	c.See(obj)
	if s, ok := c.Find(c.config.Settings.SetNamespaces().ID(set.Namespace, set.Name)); ok {
		s.awaitShown(ctx, func() bool { return !control.Newer(obj.GetResourceVersion(), s.Snapshot().Object.ResourceVersion) })
	}
	saved, err = control.Decode[api.ApplicationSet](obj)
	if err == nil {
		saved.ManagedFields = nil
	}
	return saved, created, err
}

// Delete asks the API server to delete the set.
func (s *Set) Delete(ctx context.Context) error {
	config := s.controller.config
	if err := config.Control.Delete(ctx, config.Gate.SetSpec, s.key, s.Peer().Object.UID); err != nil {
		return err
	}
	_ = s.controller.Reload(ctx, s.ID) // It only makes the deletion show sooner than the watch would.
	return nil
}

// awaitShown lets the reply to a request wait for the set's snapshot. It gives up in silence, as the request stands either way.
func (s *Set) awaitShown(ctx context.Context, shown func() bool) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_ = s.controller.config.Runtime.Changed.Await(ctx, shown, changes.Sets)
}
