package diff

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
)

// serverSet are the fields of metadata that come with an exported object, and that an apply refuses or ignores.
var serverSet = []string{
	"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp",
	"deletionTimestamp", "deletionGracePeriodSeconds", "selfLink",
}

// normalize takes out of a manifest what would do harm if it were applied as it is.
// It returns a warning for each likely mistake that its author should know of.
func normalize(obj *unstructured.Unstructured) []string {
	kind := obj.GroupVersionKind().GroupKind()
	dropServerSet(obj.Object)
	if fields.Empty(obj.Object["status"]) || kind.String() == "Application.argoproj.io" {
		delete(obj.Object, "status")
	}
	var warnings []string
	if kube.BuiltIn(kind.Group) {
		warnings = checkRepeats(obj.Object)
	}
	metadata := fields.Map(obj.Object, "metadata")
	fields.DropNulls(metadata)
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
	delete(fields.Map(metadata, "annotations"), kube.LastApplied)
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
		} else if value == nil {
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

// checkRepeats keeps one of the ports, volumes or mounts that are listed twice alike, which the API server
// would refuse. It warns of a variable that is set again, unless the new value builds on the old.
func checkRepeats(obj map[string]any) []string {
	var warnings []string
	var repeats []fields.Path
	fields.Walk(obj, func(path fields.Path, value any) {
		items, _ := value.([]any)
		switch path[len(path)-1] {
		case "ports", "volumeMounts", "volumes":
			for i, item := range items {
				if slices.ContainsFunc(items[i+1:], func(other any) bool { return reflect.DeepEqual(item, other) }) {
					repeats = append(repeats, path.With(i))
				}
			}
		case "env":
			unused := map[string]bool{}
			for _, item := range items {
				name, _ := fields.Map(item)["name"].(string)
				text, _ := fields.Map(item)["value"].(string)
				for _, reference := range variableReference.FindAllStringSubmatch(text, -1) {
					delete(unused, reference[1])
				}
				if unused[name] {
					container := fields.Map(obj, path[:len(path)-1]...)["name"]
					warnings = append(warnings, fmt.Sprintf("container %v sets the variable %s more than once. The last value counts", container, name))
				}
				unused[name] = true
			}
		}
	})
	fields.Remove(obj, repeats)
	slices.Sort(warnings)
	return warnings
}

var variableReference = regexp.MustCompile(`\$\(([^()]+)\)`)
