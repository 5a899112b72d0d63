// Package manifest is one rendered object, and what its annotations ask of a sync.
// A Manifest keeps its content as JSON, a fifth the size of a decoded map, and is never changed once made.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/model"
)

// Manifest is a desired object. Ref.Name is empty when each sync names it, after its GenerateName if it has one.
type Manifest struct {
	Ref          model.Ref
	Version      string
	GenerateName string
	Annotations  Annotations
	// Origin is where it came from, such as "base/web.yaml:12", when that is known.
	Origin string
	// JSON has its keys sorted, so equal objects have equal bytes.
	JSON []byte
}

// New encodes obj, which must have an apiVersion, a kind and, unless it is a hook, a name or generateName.
func New(obj *unstructured.Unstructured, origin string) (*Manifest, error) {
	gvk := obj.GroupVersionKind()
	if gvk.Version == "" || gvk.Kind == "" {
		return nil, errors.New("an object has no valid apiVersion and kind")
	}
	if obj.GetName() == "" && obj.GetGenerateName() == "" && !AnnotationsOf(obj).IsHook() {
		return nil, fmt.Errorf("the %s has no metadata.name", gvk.Kind)
	}
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", RefOf(obj), err)
	}
	return &Manifest{
		Ref:          RefOf(obj),
		Version:      gvk.Version,
		GenerateName: obj.GetGenerateName(),
		Annotations:  AnnotationsOf(obj),
		Origin:       origin,
		JSON:         data,
	}, nil
}

// GroupVersionKind returns the kind at the version that the manifest is written in.
func (m *Manifest) GroupVersionKind() schema.GroupVersionKind {
	return m.Ref.GroupKind().WithVersion(m.Version)
}

// Object returns a copy that the caller may change.
func (m *Manifest) Object() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(m.JSON, &obj.Object); err != nil {
		panic(fmt.Sprintf("manifest %s does not hold the JSON that New made: %v", m.Ref, err))
	}
	return obj
}

// RefOf returns the identity of obj.
func RefOf(obj *unstructured.Unstructured) model.Ref {
	gvk := obj.GroupVersionKind()
	return model.Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Images returns those of the containers of a pod, or of the object's pod template.
func (m *Manifest) Images() (images []string) {
	if !bytes.Contains(m.JSON, []byte(`"image":`)) {
		return nil
	}
	type pod struct{ Containers, InitContainers []struct{ Image string } }
	type template struct{ Spec pod }
	var object struct {
		Spec struct {
			pod
			Template    template
			JobTemplate struct{ Spec struct{ Template template } }
		}
	}
	_ = json.Unmarshal(m.JSON, &object) // A field of another shape is left out, and the rest is read.
	for _, p := range []pod{object.Spec.pod, object.Spec.Template.Spec, object.Spec.JobTemplate.Spec.Template.Spec} {
		for _, container := range append(p.Containers, p.InitContainers...) {
			if container.Image != "" && !slices.Contains(images, container.Image) {
				images = append(images, container.Image)
			}
		}
	}
	return images
}
