package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	discovery "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/changes"
	"headway/syncer/model"
)

var errNotServed = errors.New("the cluster does not serve this kind")

// resource is a kind at one version, as the cluster serves it.
type resource struct {
	schema.GroupVersionKind
	plural                string
	namespaced, watchable bool
	// verbs counts those of the verbs that Headway uses which the resource has.
	verbs int
}

// catalog is what a cluster serves. It is never changed once published.
type catalog struct {
	version     string
	apiVersions []string
	served      map[schema.GroupVersionKind]resource
	preferred   map[schema.GroupKind]resource
	// unavailable holds the groups whose aggregated API does not answer.
	unavailable map[string]bool
}

func newCatalog(version string, groups []discovery.APIGroupDiscovery) *catalog {
	c := &catalog{
		version:     version,
		served:      map[schema.GroupVersionKind]resource{},
		preferred:   map[schema.GroupKind]resource{},
		unavailable: map[string]bool{},
	}
	for _, group := range groups {
		for _, version := range group.Versions { // The preferred one comes first.
			if version.Freshness == discovery.DiscoveryFreshnessStale {
				c.unavailable[group.Name] = true
			}
			for _, found := range version.Resources {
				if found.ResponseKind != nil && found.ResponseKind.Kind != "" {
					c.add(resource{
						GroupVersionKind: schema.GroupVersionKind{Group: group.Name, Version: version.Version, Kind: found.ResponseKind.Kind},
						plural:           found.Resource,
						namespaced:       found.Scope == discovery.ScopeNamespace,
						watchable:        slices.Contains(found.Verbs, "watch"),
						verbs:            countUsedVerbs(found.Verbs),
					})
				}
			}
		}
	}
	return c
}

func countUsedVerbs(verbs []string) (count int) {
	for _, verb := range []string{"get", "list", "watch", "create", "patch", "delete"} {
		if slices.Contains(verbs, verb) {
			count++
		}
	}
	return count
}

// add chooses by verbs among resources of one kind. OpenShift has templates, and processedtemplates that stores nothing.
func (c *catalog) add(r resource) {
	if known, ok := c.served[r.GroupVersionKind]; ok && known.verbs >= r.verbs {
		return
	}
	c.served[r.GroupVersionKind] = r
	if known, ok := c.preferred[r.GroupKind()]; !ok || known.verbs < r.verbs {
		c.preferred[r.GroupKind()] = r
	}
	c.apiVersions = append(c.apiVersions, r.GroupVersion().String(), r.GroupVersion().String()+"/"+r.Kind)
}

func (c *catalog) equal(other *catalog) bool {
	return other != nil && c.version == other.version && maps.Equal(c.served, other.served) &&
		maps.Equal(c.preferred, other.preferred) && maps.Equal(c.unavailable, other.unavailable)
}

// find returns the kind at its preferred version when gvk has none.
func (c *Cluster) find(gvk schema.GroupVersionKind) (resource, error) {
	catalog := c.catalog.Load()
	if catalog == nil {
		return resource{}, cmp.Or[error](c.usable(), c.fault(errors.New("no answer yet")))
	}
	found, ok := catalog.served[gvk]
	if gvk.Version == "" {
		found, ok = catalog.preferred[gvk.GroupKind()]
	}
	switch {
	case ok:
		return found, nil
	case catalog.unavailable[gvk.Group]:
		return resource{}, &model.Fault{
			Kind:    model.FaultAPIService,
			Subject: fmt.Sprintf("API %s of %s", gvk.Group, c.name()),
			Err:     errors.New("its APIService is not available"),
		}
	}
	return resource{}, errNotServed
}

// resolve is find, but it asks the cluster again before it gives up on a kind.
func (c *Cluster) resolve(ctx context.Context, gvk schema.GroupVersionKind) (resource, error) {
	if found, err := c.find(gvk); err == nil {
		return found, nil
	}
	if err := c.rediscover(ctx); err != nil {
		return resource{}, err
	}
	return c.find(gvk)
}

// rediscover waits for a probe that begins after the call.
func (c *Cluster) rediscover(ctx context.Context) error {
	next := c.probesBegun.Load() + 1
	return c.awaitProbe(ctx, func() bool { return c.probesEnded.Load() >= next })
}

// connected waits for the first contact, and fails at once while the cluster is down.
func (c *Cluster) connected(ctx context.Context) error {
	return c.awaitProbe(ctx, func() bool { return c.catalog.Load() != nil })
}

func (c *Cluster) awaitProbe(ctx context.Context, done func() bool) error {
	for asked := false; ; asked = true {
		probed := c.probed.wait()
		if err := c.usable(); err != nil {
			changes.Wake(c.probeNow) // Someone is waiting, so it is worth a try.
			return err
		}
		if done() {
			return nil
		}
		if !asked {
			changes.Wake(c.probeNow)
		}
		select {
		case <-probed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Capabilities returns the Kubernetes version, and each group/version and group/version/Kind that is
// served, sorted. The caller must not change the list. Views are notified when either changes.
func (c *Cluster) Capabilities(ctx context.Context) (version string, apiVersions []string, err error) {
	if err := c.connected(ctx); err != nil {
		return "", nil, err
	}
	catalog := c.catalog.Load()
	return catalog.version, catalog.apiVersions, nil
}

// Connected waits for the first contact with the cluster, and fails at once while it is down.
func (v *View) Connected(ctx context.Context) error { return v.cluster.connected(ctx) }

// Namespaced reports the scope of a kind, if the cluster is known to serve it.
func (v *View) Namespaced(gk schema.GroupKind) (namespaced, known bool) {
	found, err := v.cluster.find(gk.WithVersion(""))
	return found.namespaced, err == nil
}

// Resource returns the kind that a resource such as "pods" holds.
func (v *View) Resource(ctx context.Context, gr schema.GroupResource) (schema.GroupKind, bool) {
	if v.cluster.connected(ctx) == nil {
		for kind, found := range v.cluster.catalog.Load().preferred {
			if kind.Group == gr.Group && found.plural == gr.Resource {
				return kind, true
			}
		}
	}
	return schema.GroupKind{}, false
}
