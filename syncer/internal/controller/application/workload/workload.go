// Package workload names the containers of a live object, and carries out the resource actions that a person asks for.
package workload

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Containers names those of a pod or a pod template, the default one first and init containers last.
func Containers(obj *unstructured.Unstructured) []string {
	var names []string
	for _, path := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
		for _, list := range []string{"containers", "initContainers"} {
			containers, _, _ := unstructured.NestedSlice(obj.Object, append(path, list)...)
			for _, container := range containers {
				if fields, ok := container.(map[string]any); ok {
					names = append(names, fmt.Sprint(fields["name"]))
				}
			}
		}
	}
	if at := slices.Index(names, obj.GetAnnotations()["kubectl.kubernetes.io/default-container"]); at > 0 {
		names[0], names[at] = names[at], names[0]
	}
	return names
}
