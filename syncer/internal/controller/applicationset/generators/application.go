package generators

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
)

// templateOf is the set's template, with the fields that the generator's own template fills laid over it.
func templateOf(set *api.ApplicationSet, g generator) map[string]any {
	base, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&set.Spec.Template)
	if err != nil {
		panic(fmt.Sprintf("a template that was decoded cannot be encoded: %v", err))
	}
	return overlay(base, filled(g.template))
}

// filled drops empty fields. Argo CD's schema makes a generator's template repeat required ones, which people leave empty.
func filled(object map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range object {
		switch typed := value.(type) {
		case map[string]any:
			if inner := filled(typed); len(inner) > 0 || key == "automated" {
				kept[key] = inner
			}
		case []any:
			if len(typed) > 0 {
				kept[key] = typed
			}
		default:
			if value != nil && value != "" {
				kept[key] = value
			}
		}
	}
	return kept
}

func (r *run) application(filled []byte) (*api.Application, error) {
	made, err := r.decodeTemplate(filled)
	if err != nil {
		return nil, err
	}
	if err := checkName(made.Metadata.Name); err != nil {
		return nil, err
	}
	if policy := made.Spec.SyncPolicy; r.set.Spec.Strategy.Rolling() && policy != nil && policy.Automated != nil {
		policy.Automated.Enabled = new(false)
	}
	return &api.Application{
		TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.ApplicationKind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: made.Metadata.Name, Namespace: r.set.Namespace,
			Labels: made.Metadata.Labels, Annotations: made.Metadata.Annotations, Finalizers: made.Metadata.Finalizers,
		},
		Spec: made.Spec,
	}, nil
}

// decodeTemplate takes the rendered template and templatePatch.
func (r *run) decodeTemplate(filled []byte) (made *api.SetTemplate, err error) {
	var both struct {
		Template      json.RawMessage
		TemplatePatch string
	}
	if err := json.Unmarshal(filled, &both); err != nil {
		return nil, err
	}
	made = &api.SetTemplate{}
	if err := json.Unmarshal(both.Template, made); err != nil {
		return nil, plainText(err)
	}
	if len(made.Metadata.Finalizers) == 0 && !r.set.Spec.SyncPolicy.PreserveResourcesOnDeletion {
		made.Metadata.Finalizers = []string{api.FinalizerResources}
	}
	if r.set.Spec.TemplatePatch == "" {
		return made, nil
	}
	if made, err = patched(made, both.TemplatePatch); err != nil {
		return nil, fmt.Errorf("templatePatch: %w", err)
	}
	return made, nil
}

// patched merges as Kubernetes would for an Application: maps by key, finalizers by name, and other lists are replaced.
func patched(before *api.SetTemplate, text string) (*api.SetTemplate, error) {
	patch, err := firstDocument([]byte(text))
	if err != nil {
		return nil, err
	}
	if patch[0] != '{' {
		return nil, errors.New("it must give a YAML object")
	}
	data, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	if data, err = jsonpatch.MergePatch(data, patch); err != nil {
		return nil, err
	}
	after := &api.SetTemplate{}
	if err := json.Unmarshal(data, after); err != nil {
		return nil, plainText(err)
	}
	// The patch is text that parameters can shape, and the project is what limits an app.
	after.Spec.Project = before.Spec.Project
	for _, finalizer := range before.Metadata.Finalizers {
		if after.Metadata.Finalizers != nil && !slices.Contains(after.Metadata.Finalizers, finalizer) {
			after.Metadata.Finalizers = append(after.Metadata.Finalizers, finalizer)
		}
	}
	return after, nil
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("metadata.name is empty")
	case placeholder.MatchString(name):
		return fmt.Errorf("the name %q holds a parameter that the generator does not give. With a leading dot it needs goTemplate: true", cut(name, 100))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%q is not a valid name: use up to 253 lower-case letters, digits, - and . (a Normalized parameter does)", cut(name, 100))
	}
	return nil
}
