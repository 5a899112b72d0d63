package generators

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"strings"
)

type gitHubAccess struct {
	hostSpec
	AppSecretName string `json:"appSecretName"`
}

// open returns the server, and the address of its API.
func (g gitHubAccess) open(ctx context.Context, r *run, owner string) (server, string, error) {
	s, err := r.connect(ctx, "GitHub", g.hostSpec, byNumber("per_page"))
	if err != nil || g.AppSecretName == "" {
		return s, gitHubAPI(g.API), err
	}
	address, err := r.signInAsApp(ctx, &s, g.AppSecretName, g.API, owner)
	return s, address, err
}

// gitHubAPI adds the path under which GitHub Enterprise Server has its API, unless the host is one for the API alone.
func gitHubAPI(address string) string {
	address = strings.TrimRight(cmp.Or(address, "https://api.github.com"), "/")
	if strings.Contains(address, "://api.") || strings.Contains(address, ".api.") {
		return address
	}
	return apiAt(address, "", "/api/v3")
}

type gitHubPulls struct {
	gitHubAccess
	Owner  string   `json:"owner"`
	Repo   string   `json:"repo"`
	Labels []string `json:"labels"`
}

func (g *gitHubPulls) String() string { return g.Owner + "/" + g.Repo }

func (g *gitHubPulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments("repos", g.Owner, g.Repo, "pulls")
	if err != nil {
		return nil, err
	}
	s, address, err := g.open(ctx, r, g.String())
	if err != nil {
		return nil, err
	}
	return listPulls[gitHubPull](ctx, s, address+path, g.Labels)
}

// gitHubPull is Gitea's too.
type gitHubPull struct {
	Number     int
	Title      string
	User       struct{ Login string }
	Labels     []label
	Head, Base struct{ Ref, SHA string }
}

func (g gitHubPull) key() string { return numberKey(g.Number) }

func (g gitHubPull) pull() pull {
	return pull{number: g.Number, title: g.Title, author: g.User.Login, branch: g.Head.Ref, target: g.Base.Ref, sha: g.Head.SHA, labels: labelNames(g.Labels)}
}

type gitHubAccount struct {
	gitHubAccess
	Organization         string `json:"organization"`
	AllBranches          bool   `json:"allBranches"`
	ExcludeArchivedRepos bool   `json:"excludeArchivedRepos"`
}

func (g *gitHubAccount) String() string { return g.Organization }

// gitHubRepository is Gitea's too.
type gitHubRepository struct {
	ID            int
	Name          string
	Owner         struct{ Login string }
	Topics        []string
	Archived      bool
	Empty         bool
	DefaultBranch string `json:"default_branch"`
	SSH           string `json:"ssh_url"`
	Clone         string `json:"clone_url"`
	HTML          string `json:"html_url"`
}

func (g gitHubRepository) key() string { return g.Name }

func (g *gitHubAccount) list(ctx context.Context, r *run) (all []repository, err error) {
	path, err := segments("orgs", g.Organization, "repos")
	if err != nil {
		return nil, err
	}
	s, address, err := g.open(ctx, r, g.Organization)
	if err != nil {
		return nil, err
	}
	found, err := listAll[gitHubRepository](ctx, s, address+path)
	for _, repo := range found {
		if repo.Archived && g.ExcludeArchivedRepos {
			continue
		}
		own := address + "/repos/" + url.PathEscape(repo.Owner.Login) + "/" + url.PathEscape(repo.Name)
		all = append(all, repository{
			id: repo.ID, organization: repo.Owner.Login, name: repo.Name, ssh: repo.SSH, https: repo.Clone, labels: repo.Topics,
			branches: branchesAt(s, own+"/branches", repo.DefaultBranch, g.AllBranches), has: contentsAt(s, own),
		})
	}
	return all, err
}

// contentsAt asks GitHub or Gitea whether a repository has a file or a directory.
func contentsAt(s server, repository string) func(ctx context.Context, branch, path string) (bool, error) {
	return func(ctx context.Context, branch, path string) (bool, error) {
		found, err := get[json.RawMessage](ctx, s, repository+"/contents"+filePath(path)+"?ref="+url.QueryEscape(branch))
		return found != nil, err
	}
}
