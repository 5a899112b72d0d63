package settings

import (
	"bytes"
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// GitHost is the kind of server that holds a repository.
type GitHost string

// The hosts to which plans can be reported.
const (
	GitHub GitHost = "github"
	GitLab GitHost = "gitlab"
	Gitea  GitHost = "gitea"
)

// PullRequests says how plans and sync results reach a repository's host. It is zero unless its Secret turns that on.
type PullRequests struct {
	Host GitHost
	// API and Token are empty where the repository's own URL and credentials will do.
	API, Token string
	// Name begins the context of each commit status, and tells one installation's comment from another's.
	Name string
	// Project is that of the Secret. If it is set, only that project's apps are reported.
	Project string
}

func readPullRequests(keys *secretKeys) (PullRequests, error) {
	p := PullRequests{
		Host: GitHost(strings.ToLower(keys.text("pullRequests"))), API: strings.TrimRight(keys.text("pullRequestsAPI"), "/"),
		Token: keys.text("pullRequestsToken"), Name: cmp.Or(keys.text("pullRequestsName"), "headway"), Project: keys.text("project"),
	}
	api, err := url.Parse(p.API)
	switch {
	case p.Host == "" || p.Host == "false":
		return PullRequests{}, nil
	case !slices.Contains([]GitHost{GitHub, GitLab, Gitea}, p.Host):
		return PullRequests{}, keys.errorf("pullRequests is not github, gitlab or gitea")
	case p.API != "" && (err != nil || api.Host == "" || api.Scheme != "https" && api.Scheme != "http"):
		return PullRequests{}, keys.errorf("pullRequestsAPI is not an http or https URL")
	}
	return p, nil
}

// ReportsToHosts reports whether any Secret turns PullRequests on.
func (s *Snapshot) ReportsToHosts() bool {
	on := func(r Repository) bool { return r.PullRequests.Host != "" }
	return slices.ContainsFunc(s.Repositories, on) || slices.ContainsFunc(s.Templates, on)
}

// WithPullRequests returns the new data of a repository's Secret, with the keys of the old that the API has no field for.
// The token is kept only while it takes the same way to its host.
func WithPullRequests(data, old map[string][]byte) map[string][]byte {
	sameWay := !slices.ContainsFunc([]string{"proxy", "insecure"}, func(key string) bool { return len(data[key]) > 0 && !bytes.Equal(data[key], old[key]) })
	data = maps.Clone(data)
	for key, value := range old {
		if strings.HasPrefix(key, "pullRequests") && (sameWay || key != "pullRequestsToken") {
			data[key] = value
		}
	}
	return data
}
