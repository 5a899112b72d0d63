package generators

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/ownership/peers"
)

// Any stands for a URL, or a field of a destination, that a parameter decides.
const Any = "*"

// Reach is what a set may concern, whatever its generators give.
type Reach struct {
	// Repositories are the URLs, as written, that its git generators read and that its apps may deploy from.
	Repositories []string
	// Destinations are where its apps may deploy.
	Destinations []api.Destination
}

// ReachOf reads the spec alone, so it also answers for a set whose generators fail.
func ReachOf(set *api.ApplicationSet) Reach {
	anywhere := api.Destination{Server: Any, Name: Any, Namespace: Any}
	if set.Spec.TemplatePatch != "" {
		return Reach{Repositories: []string{Any}, Destinations: []api.Destination{anywhere}}
	}
	var reach Reach
	for _, url := range Repositories(set.Spec.Generators) {
		reach.Repositories = append(reach.Repositories, orAny(url))
	}
	for _, raw := range set.Spec.Generators {
		g, _ := parseGenerator(raw) // The run reports what is wrong with it.
		var template api.SetTemplate
		data, err := json.Marshal(templateOf(set, g))
		if cmp.Or(err, json.Unmarshal(data, &template)) != nil {
			return Reach{Repositories: []string{Any}, Destinations: []api.Destination{anywhere}}
		}
		for _, source := range template.Spec.AllSources() {
			reach.Repositories = append(reach.Repositories, orAny(source.RepoURL))
		}
		to := template.Spec.Destination
		reach.Destinations = append(reach.Destinations, api.Destination{Server: orAny(to.Server), Name: orAny(to.Name), Namespace: orAny(to.Namespace)})
	}
	slices.Sort(reach.Repositories)
	return Reach{Repositories: slices.Compact(reach.Repositories), Destinations: slices.Compact(reach.Destinations)}
}

func orAny(text string) string {
	if strings.Contains(text, "{{") {
		return Any
	}
	return text
}

// PeerReach is what a set publishes of its reach to the apps.
func PeerReach(set *api.ApplicationSet) peers.Reach {
	reach := ReachOf(set)
	return peers.Reach{Repositories: reach.Repositories, Destinations: reach.Destinations, Generated: Repositories(set.Spec.Generators), Project: Project(set)}
}

// IsTemplated reports whether a parameter decides a part of a text.
func IsTemplated(text string) bool { return orAny(text) == Any }
