package feature

import (
	"encoding/json"
	"maps"
	"slices"

	"headway/syncer/api"
)

// generator is an entry of a list of generators, by kind.
type generator map[string]json.RawMessage

// OfSet returns the generators of a set that Headway lacks, at any depth.
func OfSet(set *api.ApplicationSet) []Finding {
	var found []Finding
	walk(set, func(kind string, body map[string]json.RawMessage) {
		switch kind {
		case "list", "clusters", "git", "matrix", "merge", "plugin":
		case "pullRequest":
			found = append(found, ofPullRequests(body)...)
		default:
			found = append(found, otherGenerators.use("generator %s", kind))
		}
	})
	return found
}

// OutsideControlNamespace is the finding on a set that is.
func OutsideControlNamespace(set *api.ApplicationSet) Finding {
	return foreignSets.use("namespace %s", set.Namespace)
}

// AsksServers reports whether expanding a set calls a plugin or a git host's API.
func AsksServers(set *api.ApplicationSet) bool {
	asks := false
	walk(set, func(kind string, _ map[string]json.RawMessage) {
		asks = asks || kind == "plugin" || kind == "pullRequest"
	})
	return asks
}

func ofPullRequests(body map[string]json.RawMessage) []Finding {
	for _, host := range []string{"azuredevops", "bitbucket", "bitbucketServer", "gitea"} {
		if body[host] != nil {
			return []Finding{otherHosts.use("generator pullRequest.%s", host)}
		}
	}
	if decoded[map[string]json.RawMessage](body["github"])["appSecretName"] != nil {
		return []Finding{pullsByApp.use("generator pullRequest.github.appSecretName")}
	}
	return nil
}

func walk(set *api.ApplicationSet, visit func(kind string, body map[string]json.RawMessage)) {
	var queue []generator
	for _, raw := range set.Spec.Generators {
		queue = append(queue, decoded[generator](raw.Raw))
	}
	for ; len(queue) > 0; queue = queue[1:] {
		delete(queue[0], "selector")
		for _, kind := range slices.Sorted(maps.Keys(queue[0])) {
			body := decoded[map[string]json.RawMessage](queue[0][kind])
			visit(kind, body)
			queue = append(queue, decoded[[]generator](body["generators"])...)
		}
	}
}

// decoded is empty for a value of another shape, which the expansion of the set reports.
func decoded[T any](data []byte) (value T) {
	if json.Unmarshal(data, &value) != nil {
		return *new(T)
	}
	return value
}
