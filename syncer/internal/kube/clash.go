package kube

import (
	"fmt"
	"slices"
	"strings"

	"headway/syncer/internal/kube/fields"
)

// removeClashes takes out of merged what git does not declare and the API server would refuse beside
// what it does, as a hand edit or an old default may be. It returns a note that names those fields, if any.
func removeClashes(desired, merged map[string]any) string {
	if typed(desired) == nil {
		return ""
	}
	var clashes []fields.Path
	fields.Walk(desired, func(path fields.Path, value any) {
		excluded := excludedBy(desired["kind"], path, fields.Map(value))
		ports, isList := value.([]any)
		if isPorts := isList && path[len(path)-1] == "ports"; len(excluded) == 0 && !isPorts {
			return
		}
		at, ok := fields.Find(merged, desired, path)
		if !ok {
			return
		}
		live, _ := fields.Get(merged, at)
		for _, key := range excluded {
			if fields.Map(live)[key] != nil {
				clashes = append(clashes, at.With(key))
			}
		}
		livePorts, _ := live.([]any)
		for i, port := range livePorts {
			if portClashes(desired["kind"], ports, fields.Map(port)) {
				clashes = append(clashes, at.With(i))
			}
		}
	})
	if len(clashes) == 0 {
		return ""
	}
	fields.Remove(merged, clashes)
	names := make([]string, len(clashes))
	for i, path := range clashes {
		names[i] = path.String()
	}
	slices.Sort(names)
	return "Removed " + strings.Join(names, ", ") + ", which clashed with the manifest."
}

// excludedBy returns the keys that cannot stand beside those of the declared block at path.
func excludedBy(kind any, path fields.Path, declared map[string]any) []string {
	var oneOf []string
	switch key, _ := path[len(path)-1].(string); {
	case len(path) > 1 && path[len(path)-2] == "env":
		oneOf = []string{"value", "valueFrom"}
	case strings.HasSuffix(key, "Probe"), key == "postStart", key == "preStop":
		oneOf = []string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}
	case kind == "PodDisruptionBudget" && key == "spec":
		oneOf = []string{"minAvailable", "maxUnavailable"}
	case kind == "StatefulSet" && key == "updateStrategy" && declared["type"] == "OnDelete":
		oneOf = []string{"type", "rollingUpdate"}
	}
	isDeclared := func(key string) bool { return !fields.Omitted(declared[key]) }
	if !slices.ContainsFunc(oneOf, isDeclared) {
		return nil
	}
	return slices.DeleteFunc(oneOf, isDeclared)
}

// portClashes reports whether a live port has the name of a declared one, and is not itself declared.
func portClashes(kind any, declared []any, live map[string]any) bool {
	text := func(port map[string]any, key string) string {
		if fields.Omitted(port[key]) {
			return ""
		}
		return fmt.Sprint(port[key])
	}
	if text(live, "name") == "" && kind != "Service" {
		return false
	}
	clashes := false
	for _, item := range declared {
		if port := fields.Map(item); text(port, "name") == text(live, "name") {
			if text(port, "port") == text(live, "port") && text(port, "containerPort") == text(live, "containerPort") {
				return false
			}
			clashes = true
		}
	}
	return clashes
}
