package generators

import (
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// leaves returns the generators that have no children, at any depth, in order.
func leaves(generators []api.JSON) []generator {
	var all []generator
	for _, raw := range generators {
		g, _ := parseGenerator(raw) // The run reports what is wrong with it.
		var combined combinedSpec
		if (g.kind == "matrix" || g.kind == "merge") && decode(g.body, &combined) == nil {
			all = append(all, leaves(combined.Generators)...)
		} else {
			all = append(all, g)
		}
	}
	return all
}

// Repositories returns the URLs that git generators name.
func Repositories(generators []api.JSON) []string {
	var urls []string
	for _, g := range leaves(generators) {
		if url, ok := g.body["repoURL"].(string); ok {
			urls = append(urls, url)
		}
	}
	return urls
}

// ListsPulls reports whether a generator may list the pull requests of the repository at one of urls.
func ListsPulls(generators []api.JSON, urls []string) bool {
	return slices.ContainsFunc(leaves(generators), func(g generator) bool {
		var spec pullsSpec
		return g.kind == "pullRequest" && decode(g.body, &spec) == nil && slices.ContainsFunc(urls, spec.mayBeAt)
	})
}

// mayBeAt holds for any URL when the repository is given by a parameter, or by GitLab's number for it.
func (s pullsSpec) mayBeAt(url string) bool {
	name := s.String()
	place, _ := settings.PlaceOf(url)
	return strings.Contains(name, "{{") || !strings.Contains(name, "/") || strings.HasSuffix(strings.ToLower(place.Path), "/"+strings.ToLower(name))
}

// CallsOut reports whether a generator sends a request to a server that the set names, other than a git repository.
func CallsOut(generators []api.JSON) bool {
	return slices.ContainsFunc(leaves(generators), func(g generator) bool {
		return slices.Contains([]string{"plugin", "pullRequest", "scmProvider"}, g.kind)
	})
}
