package generators

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

func gitLabAPI(h hostSpec) string { return apiAt(h.API, "https://gitlab.com", "/api/v4") }

type gitLabPulls struct {
	hostSpec
	Project          string   `json:"project"`
	Labels           []string `json:"labels"`
	PullRequestState string   `json:"pullRequestState"`
}

func (g *gitLabPulls) String() string { return g.Project }

func (g *gitLabPulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments("projects", g.Project, "merge_requests")
	if err != nil {
		return nil, err
	}
	s, err := r.connect(ctx, "GitLab", g.hostSpec, byNumber("per_page"))
	if err != nil {
		return nil, err
	}
	query := url.Values{"state": {cmp.Or(g.PullRequestState, "all")}}
	if len(g.Labels) > 0 {
		query.Set("labels", strings.Join(g.Labels, ","))
	}
	return listPulls[gitLabPull](ctx, s, gitLabAPI(g.hostSpec)+path+"?"+query.Encode(), nil)
}

type gitLabPull struct {
	IID          int
	Title, SHA   string
	Author       struct{ Username string }
	Labels       []string
	SourceBranch string `json:"source_branch"`
	TargetBranch string `json:"target_branch"`
}

func (g gitLabPull) key() string { return numberKey(g.IID) }

func (g gitLabPull) pull() pull {
	return pull{number: g.IID, title: g.Title, author: g.Author.Username, branch: g.SourceBranch, target: g.TargetBranch, sha: g.SHA, labels: g.Labels}
}

type gitLabAccount struct {
	hostSpec
	Group                 string `json:"group"`
	Topic                 string `json:"topic"`
	AllBranches           bool   `json:"allBranches"`
	IncludeSubgroups      bool   `json:"includeSubgroups"`
	IncludeSharedProjects *bool  `json:"includeSharedProjects"`
	// IncludeArchivedRepos changes nothing: GitLab lists those unless it is told not to, which Argo CD never does.
	IncludeArchivedRepos bool `json:"includeArchivedRepos"`
}

func (g *gitLabAccount) String() string { return g.Group }

type gitLabProject struct {
	ID        int
	Path      string
	Topics    []string
	Namespace struct {
		FullPath string `json:"full_path"`
	}
	DefaultBranch string `json:"default_branch"`
	SSH           string `json:"ssh_url_to_repo"`
	HTTP          string `json:"http_url_to_repo"`
}

func (g gitLabProject) key() string { return numberKey(g.ID) }

func (g *gitLabAccount) list(ctx context.Context, r *run) (all []repository, err error) {
	path, err := segments("groups", g.Group, "projects")
	if err != nil {
		return nil, err
	}
	s, err := r.connect(ctx, "GitLab", g.hostSpec, byNumber("per_page"))
	if err != nil {
		return nil, err
	}
	shared := g.IncludeSharedProjects == nil || *g.IncludeSharedProjects
	query := url.Values{"include_subgroups": {strconv.FormatBool(g.IncludeSubgroups)}, "with_shared": {strconv.FormatBool(shared)}, "order_by": {"id"}}
	if g.Topic != "" {
		query.Set("topic", g.Topic)
	}
	found, err := listAll[gitLabProject](ctx, s, gitLabAPI(g.hostSpec)+path+"?"+query.Encode())
	for _, project := range found {
		if project.DefaultBranch == "" {
			continue // It is empty.
		}
		own := fmt.Sprintf("%s/projects/%d/repository", gitLabAPI(g.hostSpec), project.ID)
		all = append(all, repository{
			id: project.ID, organization: project.Namespace.FullPath, name: project.Path, ssh: project.SSH, https: project.HTTP, labels: project.Topics,
			branches: branchesAt(s, own+"/branches", project.DefaultBranch, g.AllBranches),
			has: func(ctx context.Context, branch, path string) (bool, error) {
				path, ref := strings.Trim(path, "/"), "?ref="+url.QueryEscape(branch)
				if file, err := get[json.RawMessage](ctx, s, own+"/files/"+url.PathEscape(path)+ref); file != nil || err != nil {
					return file != nil, err
				}
				// Before version 17.7, a directory that is not there is an empty list.
				entries, err := get[[]json.RawMessage](ctx, s, own+"/tree"+ref+"&per_page=1&path="+url.QueryEscape(path))
				return entries != nil && len(*entries) > 0, err
			},
		})
	}
	return all, err
}
