package generators

import (
	"context"
	"net/url"
)

func giteaAPI(h hostSpec) string { return apiAt(h.API, "", "/api/v1") }

type giteaPulls struct {
	hostSpec
	Owner  string   `json:"owner"`
	Repo   string   `json:"repo"`
	Labels []string `json:"labels"`
}

func (g *giteaPulls) String() string { return g.Owner + "/" + g.Repo }

func (g *giteaPulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments("repos", g.Owner, g.Repo, "pulls")
	if err != nil {
		return nil, err
	}
	s, err := r.connect(ctx, "Gitea", g.hostSpec, byNumber("limit"))
	if err != nil {
		return nil, err
	}
	return listPulls[gitHubPull](ctx, s, giteaAPI(g.hostSpec)+path+"?state=open", g.Labels)
}

type giteaAccount struct {
	hostSpec
	Owner                string `json:"owner"`
	AllBranches          bool   `json:"allBranches"`
	ExcludeArchivedRepos bool   `json:"excludeArchivedRepos"`
}

func (g *giteaAccount) String() string { return g.Owner }

// list gives a repository, as Argo CD does, the labels of its issues, and the address of its page as that to clone from.
func (g *giteaAccount) list(ctx context.Context, r *run) (all []repository, err error) {
	path, err := segments("orgs", g.Owner, "repos")
	if err != nil {
		return nil, err
	}
	s, err := r.connect(ctx, "Gitea", g.hostSpec, byNumber("limit"))
	if err != nil {
		return nil, err
	}
	found, err := listAll[gitHubRepository](ctx, s, giteaAPI(g.hostSpec)+path)
	for _, repo := range found {
		if repo.Empty || repo.Archived && g.ExcludeArchivedRepos {
			continue
		}
		own := giteaAPI(g.hostSpec) + "/repos/" + url.PathEscape(g.Owner) + "/" + url.PathEscape(repo.Name)
		labels, err := listAll[label](ctx, s, own+"/labels")
		if err != nil {
			return nil, err
		}
		all = append(all, repository{
			id: repo.ID, organization: g.Owner, name: repo.Name, ssh: repo.SSH, https: repo.HTML, labels: labelNames(labels),
			branches: branchesAt(s, own+"/branches", repo.DefaultBranch, g.AllBranches), has: contentsAt(s, own),
		})
	}
	return all, err
}
