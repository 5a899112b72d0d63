// Package applicationset is the ApplicationSet controller. Each set has one goroutine that gathers what has been
// observed, calls reconcile.Reconcile, and runs the effects that it returns. That goroutine holds no rule.
package applicationset

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/report/metrics"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Config is what the controller shares with the rest of the engine.
type Config struct {
	Settings *settingsfeed.Feed
	Control  *control.Client
	Gate     *ownership.Gate
	Peers    peers.Directory
	Sources  *source.Hub
	Runtime  *runtime.Shared
	Apps     Apps
	Metrics  *metrics.Metrics
}

// Apps is told what the API server has answered about an app, which saves waiting for the watch.
type Apps interface {
	See(*unstructured.Unstructured)
	Forget(id string, uid types.UID)
}

// Controller runs every ApplicationSet. Its methods are safe for concurrent use.
type Controller struct {
	*runtime.Registry[*Set]
	config *Config
}

// NewController starts nothing.
func NewController(config *Config) *Controller {
	c := &Controller{config: config}
	c.Registry = runtime.NewRegistry(config.Runtime, runtime.RegistryConfig[*Set]{
		Kind: api.ApplicationSetKind, Resource: control.Sets, Namespaces: config.Settings.SetNamespaces(),
		New: func(id string, obj *unstructured.Unstructured) (*Set, bool) {
			if typed := c.decode(obj); typed != nil {
				return newSet(c, id, typed), true
			}
			return nil, false
		},
		See: func(s *Set, obj *unstructured.Unstructured) {
			if typed := c.decode(obj); typed != nil {
				s.see(typed)
			}
		},
		Run: func(ctx context.Context, s *Set) {
			defer config.Metrics.ForgetSet(s.key.Namespace, s.key.Name)
			s.run(ctx)
		},
		OnList: func() {}, OnMember: func(string) { config.Runtime.Changed.NotifyOf(changes.Sets) },
	})
	return c
}

func (c *Controller) decode(obj *unstructured.Unstructured) *api.ApplicationSet {
	typed, err := control.Decode[api.ApplicationSet](obj)
	if err != nil {
		c.config.Runtime.Log.Error("an ApplicationSet does not fit its schema, and is left alone", "error", err)
		return nil
	}
	typed.ManagedFields = nil
	return typed
}

// Get fails with model.NotFound for an ID that is no set's.
func (c *Controller) Get(id string) (*Set, error) {
	if s, ok := c.Find(id); ok {
		return s, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no ApplicationSet %q", id)
}

// WakeAll starts a round of every set.
func (c *Controller) WakeAll() {
	for _, s := range c.All() {
		changes.Wake(s.wake)
	}
}

// SettingsChanged has every set's generators run again.
func (c *Controller) SettingsChanged() {
	for _, s := range c.All() {
		s.sourceChanged()
	}
}

// AppChanged wakes the set that owns an app, and any that wants its name.
func (c *Controller) AppChanged(app *api.Application) {
	for _, s := range c.All() {
		if _, listed := slices.BinarySearch(s.published.Load().state.Apps, app.Name); s.key.Namespace == app.Namespace && (listed || s.key.Name == app.OwningSet()) {
			changes.Wake(s.wake)
		}
	}
}

// Webhook refreshes the sets that list the pull requests of the repository at one of urls.
func (c *Controller) Webhook(urls []string) {
	for _, s := range c.All() {
		if generators.ListsPulls(s.Peer().Object.Spec.Generators, urls) {
			s.request(func(r *reconcile.Requests) { r.Webhook = true })
		}
	}
}
