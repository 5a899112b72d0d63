package ownership

import (
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// Repository is what every URL of one repository has in common. The host is no part of it, as SSH, mirrors and
// proxies go by other names. Taking two repositories for one only makes a prune wait for more apps.
type Repository struct{ owner, name string }

// RepositoryOf takes any text, as a URL may be mistyped.
func RepositoryOf(url string) Repository {
	url, _, _ = strings.Cut(url, "?")
	url = settings.NormalizeURL(url)
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	authority, path, _ := strings.Cut(url, "/")
	// With no user, git's short form for SSH looks like a port.
	if _, first, ok := strings.Cut(authority[strings.LastIndex(authority, "@")+1:], ":"); ok && strings.Trim(first, "0123456789") != "" && !strings.HasSuffix(first, "]") {
		path = first + "/" + path
	}
	// Bitbucket and Azure DevOps have one more segment over HTTP than over SSH.
	segments := slices.DeleteFunc(strings.Split(path, "/"), func(s string) bool { return s == "" || s == "." || s == "scm" || s == "_git" })
	segments = slices.Insert(segments, 0, "", "")
	return Repository{owner: segments[len(segments)-2], name: segments[len(segments)-1]}
}

// Repositories are those in which one commit can change several apps.
type Repositories []Repository

// RepositoriesOf leaves out charts, which many unrelated apps take from one place.
func RepositoriesOf(sources []api.Source) Repositories {
	var all Repositories
	for _, source := range sources {
		if source.Chart == "" {
			all = append(all, RepositoryOf(source.RepoURL))
		}
	}
	return all
}

// Has reports whether one of them may be this repository.
func (all Repositories) Has(other Repository) bool {
	return slices.ContainsFunc(all, func(r Repository) bool {
		return r.name == other.name && (r.owner == other.owner || r.owner == "" || other.owner == "")
	})
}

// Overlap reports whether the two may have a repository in common.
func (all Repositories) Overlap(others Repositories) bool {
	return slices.ContainsFunc(others, all.Has)
}
