package settings

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/pattern"
)

// filter is an entry of resource.exclusions or resource.inclusions. An empty list matches all.
type filter struct {
	APIGroups []string `json:"apiGroups"`
	Kinds     []string `json:"kinds"`
	Clusters  []string `json:"clusters"`
}

var alwaysExcluded = []filter{
	{APIGroups: []string{"events.k8s.io", "metrics.k8s.io"}},
	{APIGroups: []string{""}, Kinds: []string{"Event"}},
	{APIGroups: []string{"coordination.k8s.io"}, Kinds: []string{"Lease"}},
}

func (s *Snapshot) readFilters(cm configMap, key string) []filter {
	var filters []filter
	if !cm.decodeStrict(key, &filters, s.unsafe) {
		return nil
	}
	for _, f := range filters {
		for _, glob := range slices.Concat(f.APIGroups, f.Clusters) {
			if err := pattern.Check(glob); err != nil {
				s.unsafe(keyError(key, err))
			}
		}
	}
	return filters
}

// Excluded reports whether objects of this kind, on this cluster, are never watched, compared or synced.
func (s *Snapshot) Excluded(server string, kind schema.GroupKind) bool {
	onCluster := func(f filter) bool { return fitsAny(f.Clusters, server) }
	matches := func(f filter) bool {
		return onCluster(f) && fitsAny(f.APIGroups, kind.Group) &&
			(len(f.Kinds) == 0 || slices.Contains(f.Kinds, "*") || slices.Contains(f.Kinds, kind.Kind))
	}
	if slices.ContainsFunc(alwaysExcluded, matches) || slices.ContainsFunc(s.exclusions, matches) {
		return true
	}
	return slices.ContainsFunc(s.inclusions, onCluster) && !slices.ContainsFunc(s.inclusions, matches)
}

func fitsAny(globs []string, text string) bool {
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool { return pattern.Match(glob, text) })
}
