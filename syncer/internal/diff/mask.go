package diff

import (
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// What stands for a Secret's value. The second is for one that differs from the other side of a diff.
const (
	masked        = "++++++++"
	maskedChanged = "++++++++++++"
)

// Mask returns obj as it may be shown: with no managedFields, none of a Secret's values, and none that was decrypted.
// inherited are more patterns, as in manifest.AnnotationDecrypted.
func Mask(obj *unstructured.Unstructured, s *settings.Snapshot, inherited ...string) json.RawMessage {
	_, shown := MaskBoth(nil, obj, s, inherited...)
	return shown
}

// MaskBoth is Mask for a manifest and its live object, either of which may be nil. A value of the manifest that differs
// gets another mask, as in a diff, so that a client which compares the two sees it.
func MaskBoth(desired, live *unstructured.Unstructured, s *settings.Snapshot, inherited ...string) (shownDesired, shownLive json.RawMessage) {
	var sides [2]map[string]any
	secret := false
	for i, obj := range []*unstructured.Unstructured{desired, live} {
		if obj == nil {
			continue
		}
		sides[i] = obj.DeepCopy().Object
		delete(fields.Map(sides[i], "metadata"), "managedFields")
		delete(fields.Map(sides[i], "metadata", "annotations"), kube.LastApplied) // It would show again what is hidden.
		if kube.IsSecret(manifest.RefOf(obj)) {
			foldStringData(sides[i])
			secret = true
		}
	}
	mask(sides[1], sides[0], secret, append(manifest.Patterns(sides[:]...), inherited...), s)
	if desired != nil {
		shownDesired = encode(sides[0])
	}
	if live != nil {
		shownLive = encode(sides[1])
	}
	return shownDesired, shownLive
}

// mask hides values in two states of an object, in such a way that it still shows which of them differ.
func mask(before, after map[string]any, isSecret bool, decrypted []string, s *settings.Snapshot) {
	if isSecret {
		maskFields(before, after, func(obj map[string]any) []fields.Path { return secretFields(obj, s) })
	}
	maskFields(before, after, func(obj map[string]any) []fields.Path { return manifest.Matching(obj, decrypted) })
}

func maskFields(before, after map[string]any, hidden func(map[string]any) []fields.Path) {
	changed := map[string]bool{}
	for _, path := range hidden(after) {
		old, had := fields.Get(before, path)
		now, _ := fields.Get(after, path)
		changed[path.Pointer()] = had && !reflect.DeepEqual(old, now)
	}
	for side, obj := range [2]map[string]any{before, after} {
		for _, path := range hidden(obj) {
			if manifest.Replace(obj, path, masked); side == 1 && changed[path.Pointer()] {
				manifest.Replace(obj, path, maskedChanged)
			}
		}
	}
}

// secretFields lists all but what is known to be public, so that a misspelt or misshapen field is hidden too.
func secretFields(secret map[string]any, s *settings.Snapshot) []fields.Path {
	var paths []fields.Path
	for key, value := range secret {
		switch entries, isMap := value.(map[string]any); {
		case key == "apiVersion", key == "kind", key == "metadata", key == "type", key == "immutable":
		case isMap:
			for name := range entries {
				paths = append(paths, fields.Path{key, name})
			}
		default:
			paths = append(paths, fields.Path{key})
		}
	}
	for _, key := range []string{"data", "stringData"} { // Indented one level too far.
		if _, ok := fields.Map(secret, "metadata")[key]; ok {
			paths = append(paths, fields.Path{"metadata", key})
		}
	}
	for _, key := range append([]string{kube.LastApplied}, s.Compare.MaskAnnotations...) {
		if _, ok := fields.Map(secret, "metadata", "annotations")[key]; ok {
			paths = append(paths, fields.Path{"metadata", "annotations", key})
		}
	}
	return paths
}
