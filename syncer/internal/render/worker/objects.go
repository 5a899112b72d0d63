package worker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/document"
)

// object is a manifest that has not been encoded yet.
type object struct {
	*unstructured.Unstructured
	origin string
}

var errNoObject = errors.New("this is not a Kubernetes object, which has apiVersion, kind and metadata")

// parse reads a document within the job's limit.
func (b *build) parse(d document.Document) (any, error) {
	value, err := d.Parse(b.ManifestBytes)
	if errors.Is(err, document.ErrTooLarge) {
		err = b.errTooLarge()
	}
	return value, err
}

// parseMapping reads a file whose documents are all mappings, and merges them.
func (b *build) parseMapping(file string, text []byte) (map[string]any, error) {
	merged := map[string]any{}
	for _, d := range document.Split(text) {
		value, err := b.parse(d)
		if err != nil {
			return nil, document.In(file, err)
		}
		mapping, ok := value.(map[string]any)
		if !ok && value != nil {
			return nil, fmt.Errorf("%s:%d: it must hold keys with values, not a list or plain text", file, d.FirstLine())
		}
		merged = mergeValues(merged, mapping)
	}
	return merged, nil
}

// objectsOf checks one parsed document, and unpacks it if it is a list.
func objectsOf(value any, origin string) ([]object, error) {
	if value == nil {
		return nil, nil
	}
	fields, _ := value.(map[string]any)
	obj := &unstructured.Unstructured{Object: fields}
	items, hasItems := fields["items"]
	if list, ok := items.([]any); strings.HasSuffix(obj.GetKind(), "List") && (ok || hasItems && items == nil) {
		return objectsOfEach(list, origin)
	}
	if err := checkObject(obj); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return []object{{obj, origin}}, nil
}

// objectsOfJSON also takes an array of objects.
func objectsOfJSON(value any, origin string) ([]object, error) {
	if values, isArray := value.([]any); isArray {
		return objectsOfEach(values, origin)
	}
	return objectsOf(value, origin)
}

func objectsOfEach(values []any, origin string) ([]object, error) {
	var all []object
	for _, value := range values {
		objects, err := objectsOf(value, origin)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// checkObject gives errNoObject only for what was plainly not meant as one. A manifest with one field misspelt
// must be an error, since passing over it would have its object pruned.
func checkObject(obj *unstructured.Unstructured) error {
	missing := slices.DeleteFunc([]string{"apiVersion", "kind", "metadata"}, func(key string) bool {
		_, has := obj.Object[key]
		return has
	})
	switch {
	case len(missing) > 1:
		return errNoObject
	case len(missing) == 1:
		return fmt.Errorf("the object has no %s", missing[0])
	}
	metadata, _ := obj.Object["metadata"].(map[string]any)
	if err := checkText(metadata, "metadata.", []string{"name", "generateName", "namespace"}); err != nil {
		return err
	}
	for _, field := range []string{"labels", "annotations"} {
		pairs, ok := metadata[field].(map[string]any)
		if !ok && metadata[field] != nil {
			return fmt.Errorf("metadata.%s must hold keys with values", field)
		}
		if err := checkText(pairs, "metadata."+field+".", slices.Sorted(maps.Keys(pairs))); err != nil {
			return err
		}
	}
	return nil
}

func checkText(fields map[string]any, prefix string, keys []string) error {
	for _, key := range keys {
		if _, ok := fields[key].(string); !ok && fields[key] != nil {
			return fmt.Errorf("%s%s must be a string; put its value in quotes", prefix, key)
		}
	}
	return nil
}
