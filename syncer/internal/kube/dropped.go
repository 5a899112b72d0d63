package kube

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/internal/kube/fields"
)

// defaulted are the fields that the API server fills in within a list item or a block that a manifest declares.
var defaulted = []any{
	"apiGroup", "apiVersion", "defaultMode", "divisor", "expirationSeconds", "failureThreshold", "imagePullPolicy", "path",
	"periodSeconds", "protocol", "rollingUpdate", "scheme", "successThreshold", "targetPort", "terminationMessagePath",
	"terminationMessagePolicy", "timeoutSeconds", "type",
}

// droppedByManagers returns the fields of the live object that h.entries hold and desired no longer has.
// Any write but a server-side apply holds its defaults too. withDefaults is for when the API server will put those back.
func (h history) droppedByManagers(desired map[string]any, withDefaults bool) []fields.Path {
	return h.removable(h.heldFields(withDefaults), desired)
}

// dropped also returns those of the record, field by field, and so spares more than a three-way merge does.
func (h history) dropped(desired map[string]any) []fields.Path {
	declared := h.heldFields(false)
	if h.record != nil && len(h.others) == 0 && len(h.entries) == 0 {
		return h.droppedFromRecord(desired) // There may be no managedFields at all.
	}
	if h.record != nil {
		for field := range fields.Union(fields.Owners(h.live.Object), everyOwner).RecursiveDifference(notDeclared).All() {
			if path, ok := fields.Locate(h.record, field); ok {
				if value, _ := fields.Get(h.record, path); !fields.Empty(value) {
					declared.Insert(field)
				}
			}
		}
	}
	return h.removable(declared, desired)
}

// droppedFromRecord returns the outermost fields of the live object that the record has and desired does not.
// Labels and annotations go one by one, as admission adds to them.
func (h history) droppedFromRecord(desired map[string]any) []fields.Path {
	dropped := slices.DeleteFunc(fields.Dropped(h.live.Object, h.record, desired), func(path fields.Path) bool {
		return path[0] == "status" || (len(path) <= 2 && path[0] == "metadata")
	})
	for _, key := range []string{"labels", "annotations"} {
		for name := range fields.Map(h.record, "metadata", key) {
			if fields.Map(desired, "metadata", key)[name] == nil && fields.Map(h.live.Object, "metadata", key)[name] != nil {
				dropped = append(dropped, fields.Path{"metadata", key, name})
			}
		}
	}
	return dropped
}

func (h history) heldFields(withDefaults bool) *fieldpath.Set {
	held := &fieldpath.Set{}
	for _, entry := range h.entries {
		for field := range entry.Set().RecursiveDifference(notDeclared).All() {
			neverDefault := isItem(field[len(field)-1]) || (len(field) == 2 && field[0].String() == ".data")
			if entry.Applied || withDefaults || neverDefault {
				held.Insert(field)
			}
		}
	}
	return held
}

// removable returns where the live object has the declared fields that desired lacks, whoever else has written
// them too. A block or a list item goes whole, unless others have set something in it that was never declared.
func (h history) removable(declared *fieldpath.Set, desired map[string]any) []fields.Path {
	if declared.Empty() {
		return nil
	}
	live := h.live.Object
	foreign := slices.DeleteFunc(fields.Leaves(live, fields.Union(h.others, everyOwner).Leaves().Difference(declared)), h.isDefault)
	shared := func(path fields.Path) bool {
		return slices.ContainsFunc(foreign, func(other fields.Path) bool { return other.Within(path) })
	}
	everyones := fields.Union(fields.Owners(live), everyOwner).Leaves()
	var paths []fields.Path
	for field := range declared.Leaves().All() {
		path, exists := fields.Locate(live, field)
		if !exists || field.Equals(recordField) {
			continue
		}
		if at, kept := fields.Locate(desired, field); kept {
			if everyones.Has(field) { // It is held as a whole, as a selector is.
				paths = append(paths, h.extraKeys(path, fields.Map(desired, at...))...)
			}
			continue
		}
		for depth := 1; depth <= len(path); depth++ {
			outer := path[:depth]
			_, kept := fields.Locate(desired, field[:depth])
			last := outer[depth-1]
			// Admission adds to these in no one's name.
			open := (depth < len(path) && depth < 2) || last == "metadata" || last == "labels" || last == "annotations"
			if !kept && !open && !shared(outer) && !isItemKey(field[:depth]) {
				paths = append(paths, outer)
				break
			}
		}
	}
	return paths
}

// isDefault reports whether a field may be one that no one has chosen.
func (h history) isDefault(path fields.Path) bool {
	value, _ := fields.Get(h.live.Object, path)
	return fields.Empty(value) || (path[0] == "spec" && slices.Contains(defaulted, path[len(path)-1]) &&
		!slices.Contains(path, "metadata") && BuiltIn(h.live.GroupVersionKind().Group))
}

// extraKeys returns the keys that the live map at path has beyond those of declared.
func (h history) extraKeys(path fields.Path, declared map[string]any) []fields.Path {
	last := path[len(path)-1]
	// An empty block is held in the same way as a whole one, and what is in it then is a default.
	if declared == nil || (len(declared) == 0 && last != "nodeSelector" && last != "selector") {
		return nil
	}
	labels := last == "nodeSelector" || last == "selector" || last == "matchLabels"
	var paths []fields.Path
	for key := range fields.Map(h.live.Object, path...) {
		if _, kept := declared[key]; kept {
			paths = append(paths, h.extraKeys(path.With(key), fields.Map(declared, key))...)
		} else if labels || !slices.Contains(defaulted, any(key)) {
			paths = append(paths, path.With(key))
		}
	}
	return paths
}

// isItemKey reports whether a field is part of what names its list item.
func isItemKey(field fieldpath.Path) bool {
	last := len(field) - 1
	if last == 0 || field[last-1].Key == nil || field[last].FieldName == nil {
		return false
	}
	for _, part := range *field[last-1].Key {
		if part.Name == *field[last].FieldName {
			return true
		}
	}
	return false
}
