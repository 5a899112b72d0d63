package feature

import (
	"encoding/json"
	"errors"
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
		case "list", "clusters", "git", "matrix", "merge", "plugin", "pullRequest", "clusterDecisionResource":
		case "scmProvider":
			for _, host := range []string{"awsCodeCommit", "azureDevOps", "bitbucket", "bitbucketServer"} {
				if body[host] != nil {
					found = append(found, otherHosts.use("generator scmProvider.%s", host))
				}
			}
		default:
			found = append(found, Refused("generator "+kind, errors.New("there is no such generator")))
		}
	})
	return found
}

// OutsideControlNamespace is the finding on a set that is.
func OutsideControlNamespace(set *api.ApplicationSet) Finding {
	finding := foreignSets.use("namespace %s", set.Namespace)
	finding.Support = Blocks
	return finding
}

// AsksServers reports whether expanding a set calls a plugin, a git host's API or the cluster.
func AsksServers(set *api.ApplicationSet) bool {
	return hasGenerator(set, "plugin", "pullRequest", "scmProvider", "clusterDecisionResource")
}

// PicksClusters reports whether a set's apps depend on which clusters are registered.
func PicksClusters(set *api.ApplicationSet) bool { return hasGenerator(set, "clusters") }

func hasGenerator(set *api.ApplicationSet, kinds ...string) (has bool) {
	walk(set, func(kind string, _ map[string]json.RawMessage) { has = has || slices.Contains(kinds, kind) })
	return has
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
