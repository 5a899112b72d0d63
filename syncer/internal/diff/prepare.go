package diff

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

type digest [16]byte

func digestOf(parts ...[]byte) digest {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
		sum.Write([]byte{0})
	}
	return digest(sum.Sum(nil))
}

// prepared is a manifest as it is applied.
type prepared struct {
	manifest *manifest.Manifest
	sum      digest
	warnings []string
	// scales is the object that the manifest is an autoscaler of, if any. It has no group.
	scales model.Ref
}

// prepareAll makes an item of each manifest that takes part in a sync.
func (c *comparison) prepareAll() {
	c.result.prepared = make(map[digest]*prepared, len(c.Manifests))
	c.result.Items = make([]Item, 0, len(c.Manifests))
	terms := fmt.Appendf(nil, "%q %q %q", c.ID, c.App.Spec.Destination.Namespace, c.Settings.Tracking)
	scopes, position := scopes{in: c.Input}, map[model.Ref]int{}
	scaled := map[model.Ref]bool{}
	for _, m := range c.Manifests {
		if c.excluded(m.Ref) {
			c.report.add(api.ExcludedResourceWarning, fmt.Sprintf("Resource %s/%s %s is excluded in the settings, by its kind, so it is left out", m.Ref.Group, m.Ref.Kind, m.Ref.Name))
			continue
		}
		ref, ok := c.place(m, &scopes)
		c.declared[ref] = true
		if hook := m.Annotations.IsHook(); !ok || m.Annotations.Skipped() || (hook && len(m.Annotations.Phases()) == 0) {
			continue
		}
		p, err := c.prepare(m, ref, digestOf(terms, []byte(ref.Namespace), []byte(m.Origin), m.JSON))
		if err != nil {
			c.invalid(err.Error())
			continue
		}
		scaled[p.scales] = true
		item := Item{Ref: ref, Desired: p.manifest, Hook: m.Annotations.IsHook(), Forbidden: c.permit(ref), sum: p.sum}
		if i, repeated := position[ref]; repeated && ref.Name != "" {
			c.report.add(api.RepeatedResourceWarning, "Resource "+ref.Key()+" appeared more than once among application resources. The last one counts")
			c.result.Items[i] = item
			continue
		}
		position[ref] = len(c.result.Items)
		c.result.Items = append(c.result.Items, item)
	}
	for i := range c.result.Items {
		item := &c.result.Items[i]
		item.autoscaled = scaled[model.Ref{Kind: item.Ref.Kind, Namespace: item.Ref.Namespace, Name: item.Ref.Name}]
	}
}

// place gives a manifest the namespace that it goes to, and reports whether it can be applied there.
func (c *comparison) place(m *manifest.Manifest, scopes *scopes) (model.Ref, bool) {
	ref := m.Ref
	namespaced, known := scopes.of(ref.GroupKind())
	switch {
	case !namespaced:
		ref.Namespace = ""
	case ref.Namespace == "":
		ref.Namespace = c.App.Spec.Destination.Namespace
	}
	if known && namespaced && ref.Namespace == "" {
		c.invalid(ref.Short() + " has no namespace. Set one in its manifest, or in spec.destination.namespace")
		return ref, false
	}
	if ref.Name == "" && !m.Annotations.IsHook() && !m.Annotations.Skipped() {
		c.invalid(fmt.Sprintf("%s %s has only a generateName, which is for hooks. Give it a name", ref.Kind, m.GenerateName))
		return ref, false
	}
	return ref, true
}

// invalid records a manifest that is missing from the items. What it stands for must not look extraneous.
func (c *comparison) invalid(message string) {
	c.report.add(api.InvalidSpecError, message)
	if c.result.Partial == nil {
		c.result.Partial = model.Errorf(model.Invalid, "%s", message)
	}
}

func (c *comparison) prepare(m *manifest.Manifest, ref model.Ref, key digest) (*prepared, error) {
	var p *prepared
	if c.Previous != nil {
		p = c.Previous.prepared[key]
	}
	if p == nil {
		var err error
		if p, err = prepare(c.Input, m, ref); err != nil {
			return nil, err
		}
	}
	c.result.prepared[key] = p
	for _, warning := range p.warnings {
		c.report.add(api.ManifestWarning, ref.String()+": "+warning)
	}
	return p, nil
}

// prepare puts a manifest into its namespace, normalizes it, and gives it its tracking metadata.
func prepare(in Input, m *manifest.Manifest, ref model.Ref) (*prepared, error) {
	obj := m.Object()
	obj.SetNamespace(ref.Namespace)
	p := &prepared{warnings: normalize(obj)}
	if target, ok := kube.ScaleTarget(obj); ok {
		p.scales = target
	}
	err := kube.SetTracking(obj, in.Settings.Tracking, in.ID, in.App.Spec.Destination.Namespace)
	if err != nil {
		return nil, err
	}
	if p.manifest, err = manifest.New(obj, m.Origin); err != nil {
		return nil, err
	}
	p.sum = digestOf(p.manifest.JSON)
	return p, nil
}

// scopes knows which kinds are namespaced, from the cluster or else from the app's own CRDs.
type scopes struct {
	in      Input
	defined map[schema.GroupKind]bool
}

// of takes a kind that no one knows to be namespaced, as most are.
func (s *scopes) of(kind schema.GroupKind) (namespaced, known bool) {
	if namespaced, known := s.in.View.Namespaced(kind); known {
		return namespaced, true
	}
	if s.defined == nil {
		s.defined = map[schema.GroupKind]bool{}
		for _, m := range s.in.Manifests {
			if m.Ref.Is("apiextensions.k8s.io", "CustomResourceDefinition") {
				spec := fields.Map(m.Object().Object, "spec")
				s.defined[schema.GroupKind{Group: fmt.Sprint(spec["group"]), Kind: fmt.Sprint(fields.Map(spec, "names")["kind"])}] = spec["scope"] != "Cluster"
			}
		}
	}
	namespaced, known = s.defined[kind]
	return namespaced || !known, known
}
