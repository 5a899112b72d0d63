package generators

import (
	"cmp"
	"context"
	"strings"

	"headway/syncer/internal/credentials"
)

type azurePulls struct {
	hostSpec
	Organization string   `json:"organization"`
	Project      string   `json:"project"`
	Repo         string   `json:"repo"`
	Labels       []string `json:"labels"`
}

// String is as in the path of the repository's URL.
func (a *azurePulls) String() string { return a.Project + "/_git/" + a.Repo }

func (a *azurePulls) list(ctx context.Context, r *run) ([]pull, error) {
	path, err := segments(a.Organization, a.Project, "_apis", "git", "repositories", a.Repo, "pullrequests")
	if err != nil {
		return nil, err
	}
	s, err := r.connect(ctx, "Azure DevOps", a.hostSpec, azurePages)
	if err != nil {
		return nil, err
	}
	s.token = credentials.Token{Password: s.token.Bearer}
	address := strings.TrimRight(cmp.Or(a.API, "https://dev.azure.com"), "/") + path + "?api-version=6.0&searchCriteria.status=active"
	return listPulls[azurePull](ctx, s, address, a.Labels)
}

type azurePull struct {
	PullRequestID                       int
	Title, SourceRefName, TargetRefName string
	CreatedBy                           struct{ UniqueName string }
	LastMergeSourceCommit               struct{ CommitID string }
	Labels                              []label
}

func (a azurePull) key() string { return numberKey(a.PullRequestID) }

func (a azurePull) pull() pull {
	author, _, _ := strings.Cut(a.CreatedBy.UniqueName, "@")
	return pull{
		number: a.PullRequestID, title: a.Title, author: author, sha: a.LastMergeSourceCommit.CommitID, labels: labelNames(a.Labels),
		branch: strings.TrimPrefix(a.SourceRefName, "refs/heads/"), target: strings.TrimPrefix(a.TargetRefName, "refs/heads/"),
	}
}
