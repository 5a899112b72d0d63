package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/internal/script"
)

// maxChanges is far above what an action has use for.
const maxChanges = 100

// Change is one write that an action asks for.
type Change struct {
	// Object is the object as the script returned it.
	Object *unstructured.Unstructured
	// Patch is a JSON merge patch for Object. It is nil if Object is to be created.
	Patch map[string]any
	// AnyName allows another name for a new object if its own is taken. The bundled actions name one after the present minute.
	AnyName bool
}

// scriptChange is an item of the list that a script returns.
type scriptChange struct {
	Operation string         `json:"operation"`
	Resource  map[string]any `json:"resource"`
}

func run(ctx context.Context, s *script.Script, obj *unstructured.Unstructured, params map[string]string) ([]Change, error) {
	data, err := s.Run(ctx, obj, params)
	if err != nil {
		return nil, err
	}
	var items []scriptChange
	if data[0] == '[' {
		err = kjson.Unmarshal(data, &items)
	} else {
		items = []scriptChange{{Operation: "patch"}}
		err = kjson.Unmarshal(data, &items[0].Resource)
	}
	if len(items) > maxChanges {
		return nil, fmt.Errorf("it returned %d changes, and the limit is %d", len(items), maxChanges)
	}
	var changes []Change
	for _, item := range items {
		if err != nil || item.Resource == nil {
			return nil, errors.New("it must return the object, or a list of tables with operation and resource")
		}
		change, err := item.toChange(obj)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func (c scriptChange) toChange(source *unstructured.Unstructured) (Change, error) {
	result := &unstructured.Unstructured{Object: c.Resource}
	change := Change{Object: result}
	isSource := result.GroupVersionKind() == source.GroupVersionKind() && result.GetName() == source.GetName() && result.GetNamespace() == source.GetNamespace()
	isCopy := result.GetUID() != "" && result.GetUID() == source.GetUID()
	if isSource || isCopy {
		restore(result.Object, source.Object)
	}
	for _, field := range []string{"labels", "annotations"} {
		// Scripts make these before they know whether they will put anything in.
		if items, isList, _ := unstructured.NestedSlice(result.Object, "metadata", field); isList && len(items) == 0 {
			unstructured.RemoveNestedField(result.Object, "metadata", field)
		}
	}
	switch {
	case c.Operation != "create" && c.Operation != "patch":
		return change, fmt.Errorf("it returned the operation %.40q; there are create and patch", c.Operation)
	case result.GetAPIVersion() == "" || result.GetKind() == "" || (result.GetName() == "" && (c.Operation == "patch" || result.GetGenerateName() == "")):
		return change, errors.New("it returned an object without apiVersion, kind or metadata.name")
	case c.Operation == "create":
		return change, nil
	case !isSource && !isCopy:
		// The script has not seen this object, so what it leaves out must stay.
		change.Patch = result.DeepCopy().Object
		return change, nil
	}
	before, errBefore := json.Marshal(source.Object)
	after, errAfter := json.Marshal(result.Object)
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err := errors.Join(errBefore, errAfter, err); err != nil {
		return change, err
	}
	if err := kjson.Unmarshal(patch, &change.Patch); err != nil || !isSource || len(change.Patch) == 0 || source.GetUID() == "" {
		return change, err
	}
	// The UID keeps the patch from an object that has taken this one's name meanwhile.
	return change, unstructured.SetNestedField(change.Patch, string(source.GetUID()), "metadata", "uid")
}

// restore undoes what the trip through Lua alone did to a value: Lua has no null, no 64-bit integer, and one empty table for {} and [].
func restore(value, original any) any {
	switch original := original.(type) {
	case map[string]any:
		if items, ok := value.([]any); ok && len(items) == 0 {
			value = map[string]any{}
		}
		if fields, ok := value.(map[string]any); ok {
			for key, was := range original {
				if now, kept := fields[key]; kept || was == nil {
					fields[key] = restore(now, was)
				}
			}
		}
	case []any:
		items, _ := value.([]any)
		for i := range min(len(items), len(original)) {
			items[i] = restore(items[i], original[i])
		}
	case int64:
		if rounded, ok := value.(int64); (ok && float64(rounded) == float64(original)) || value == float64(original) {
			return original
		}
	}
	return value
}
