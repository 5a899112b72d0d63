package compare

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/cluster"
	"headway/syncer/internal/fields"
)

// serverSet are the fields of metadata that come with an exported object, and that an apply refuses or ignores.
var serverSet = []string{
	"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp",
	"deletionTimestamp", "deletionGracePeriodSeconds", "selfLink",
}

// normalize makes a manifest that works under client-side apply mean the same under
// server-side apply. It returns a warning for each change that its author should know of.
func normalize(obj *unstructured.Unstructured) []string {
	kind := obj.GroupVersionKind().GroupKind()
	dropServerSet(obj.Object)
	if fields.Empty(obj.Object["status"]) || kind.String() == "Application.argoproj.io" {
		delete(obj.Object, "status")
	}
	var warnings []string
	if cluster.BuiltIn(kind.Group) {
		dropNulls(obj.Object)
		warnings = dropRepeats(obj.Object)
	}
	metadata := fields.Map(obj.Object, "metadata")
	dropNulls(metadata)
	for _, key := range []string{"labels", "annotations"} {
		if fields.Empty(metadata[key]) {
			delete(metadata, key)
		}
	}
	switch kind.String() {
	case "Secret":
		foldStringData(obj.Object)
	case "ClusterRole.rbac.authorization.k8s.io":
		if obj.Object["aggregationRule"] != nil {
			delete(obj.Object, "rules") // They are the controller-manager's to fill.
		}
	case "CustomResourceDefinition.apiextensions.k8s.io", "APIService.apiregistration.k8s.io",
		"MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		dropBlankBundles(obj.Object)
	}
	return warnings
}

func dropServerSet(obj map[string]any) {
	metadata := fields.Map(obj, "metadata")
	for _, key := range serverSet {
		delete(metadata, key)
	}
	delete(fields.Map(metadata, "annotations"), cluster.LastApplied)
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if dropNulls(inner); inner == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, inner := range value {
			dropNulls(inner)
		}
	}
}

// foldStringData moves stringData into data, from where a key that git drops can be removed again.
// What is not text stays, for the API server to refuse.
func foldStringData(secret map[string]any) {
	plain, data := fields.Map(secret, "stringData"), fields.Map(secret, "data")
	if plain == nil || (data == nil && secret["data"] != nil) {
		return
	}
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		if text, ok := value.(string); ok {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if len(data) > 0 {
		secret["data"] = data
	}
	if len(plain) == 0 {
		delete(secret, "stringData")
	}
}

// dropBlankBundles leaves a caBundle that is a placeholder to whoever injects the real one.
func dropBlankBundles(obj map[string]any) {
	fields.Remove(obj, fields.Select(obj, func(path fields.Path, value any) bool {
		text, ok := value.(string)
		if !ok || path[len(path)-1] != "caBundle" {
			return false
		}
		bundle, err := base64.StdEncoding.DecodeString(text)
		return err == nil && strings.TrimSpace(string(bundle)) == ""
	}))
}

// dropRepeats keeps the last of a container's variables of one name, which is the one that
// it sees, and one of the ports or mounts that are listed twice alike. Apply refuses both.
func dropRepeats(obj map[string]any) []string {
	var warnings []string
	var repeats []fields.Path
	fields.Walk(obj, func(path fields.Path, value any) {
		items, _ := value.([]any)
		list := path[len(path)-1]
		if list != "env" && list != "ports" && list != "volumeMounts" && list != "volumes" && list != "imagePullSecrets" {
			return
		}
		for i, item := range items {
			name, named := fields.Map(item)["name"].(string)
			sameName := func(other any) bool { return fields.Map(other)["name"] == name }
			if list == "env" && named && slices.ContainsFunc(items[i+1:], sameName) {
				container := fields.Map(obj, path[:len(path)-1]...)["name"]
				warnings = append(warnings, fmt.Sprintf("container %v sets the variable %s more than once. The last value counts", container, name))
				repeats = append(repeats, path.With(i))
			} else if slices.ContainsFunc(items[i+1:], func(other any) bool { return reflect.DeepEqual(item, other) }) {
				repeats = append(repeats, path.With(i))
			}
		}
	})
	fields.Remove(obj, repeats)
	slices.Sort(warnings)
	return warnings
}
