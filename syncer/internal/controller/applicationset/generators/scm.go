package generators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"headway/syncer/model"
)

// repositoriesAtOnce is low, as hosts limit how many requests one token may have under way.
const repositoriesAtOnce = 4

type scmSpec struct {
	GitHub              *gitHubAccount `json:"github"`
	GitLab              *gitLabAccount `json:"gitlab"`
	Gitea               *giteaAccount  `json:"gitea"`
	Filters             []scmFilter    `json:"filters"`
	CloneProtocol       string         `json:"cloneProtocol"`
	RequeueAfterSeconds *int64         `json:"requeueAfterSeconds"`

	// These are read only so that they can be refused by name.
	AWSCodeCommit   json.RawMessage `json:"awsCodeCommit,omitempty"`
	AzureDevOps     json.RawMessage `json:"azureDevOps,omitempty"`
	Bitbucket       json.RawMessage `json:"bitbucket,omitempty"`
	BitbucketServer json.RawMessage `json:"bitbucketServer,omitempty"`
}

// account lists the repositories of an organization or a group.
type account interface {
	host
	list(context.Context, *run) ([]repository, error)
}

func (s scmSpec) host() (account, error) {
	if len(s.AWSCodeCommit)+len(s.AzureDevOps)+len(s.Bitbucket)+len(s.BitbucketServer) > 0 {
		return nil, errors.New("awsCodeCommit, azureDevOps, bitbucket and bitbucketServer are not supported. Use a git or a plugin generator")
	}
	return theHost(map[string]account{"github": s.GitHub, "gitlab": s.GitLab, "gitea": s.Gitea})
}

func (s scmSpec) String() string {
	if h, err := s.host(); err == nil {
		return h.String()
	}
	return ""
}

// repository is one of an account, with the means to look into it.
type repository struct {
	id                             int
	organization, name, ssh, https string
	labels                         []string
	branches                       func(context.Context) ([]branch, error)
	has                            func(ctx context.Context, branch, path string) (bool, error)
}

type branch struct {
	Name string
	// GitHub has a SHA, and the others an ID.
	Commit struct{ SHA, ID string }
}

func (b branch) key() string { return b.Name }

// branchesAt lists all branches, or gets the default one, which an empty repository lacks.
func branchesAt(s server, address, defaultBranch string, all bool) func(context.Context) ([]branch, error) {
	return func(ctx context.Context) ([]branch, error) {
		if all {
			branches, err := listAll[branch](ctx, s, address)
			if errors.Is(err, errNoList) {
				err = fmt.Errorf("its list of branches %w", err)
			}
			return branches, err
		}
		found, err := get[branch](ctx, s, address+"/"+url.PathEscape(defaultBranch))
		if found == nil {
			return nil, err
		}
		if found.Name == "" {
			return nil, fmt.Errorf("the reply of %s is not a branch. Check api", s.name)
		}
		return []branch{*found}, nil
	}
}

type scmFilter struct {
	RepositoryMatch *regexp.Regexp `json:"repositoryMatch"`
	LabelMatch      *regexp.Regexp `json:"labelMatch"`
	BranchMatch     *regexp.Regexp `json:"branchMatch"`
	PathsExist      []string       `json:"pathsExist"`
	PathsDoNotExist []string       `json:"pathsDoNotExist"`
}

func (f scmFilter) ofBranches() bool {
	return f.BranchMatch != nil || f.PathsExist != nil || f.PathsDoNotExist != nil
}

func (f scmFilter) fits(repo repository) bool {
	return matches(f.RepositoryMatch, repo.name) && (f.LabelMatch == nil || slices.ContainsFunc(repo.labels, f.LabelMatch.MatchString))
}

func (f scmFilter) fitsBranch(ctx context.Context, repo repository, name string) (bool, error) {
	if !f.fits(repo) || !matches(f.BranchMatch, name) {
		return false, nil
	}
	for i, path := range slices.Concat(f.PathsExist, f.PathsDoNotExist) {
		if has, err := repo.has(ctx, name, path); err != nil || has != (i < len(f.PathsExist)) {
			return false, err
		}
	}
	return true, nil
}

func (r *run) scmProvider(ctx context.Context, spec scmSpec) ([]params, error) {
	h, err := spec.host()
	if err == nil {
		err = r.checkAllowed(h)
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "ssh", "https"}, spec.CloneProtocol) {
		return nil, fmt.Errorf("cloneProtocol is %q, not ssh or https", spec.CloneProtocol)
	}
	return r.ask(spec, spec.RequeueAfterSeconds, func() ([]map[string]any, error) {
		repos, err := h.list(ctx, r)
		if errors.Is(err, errNoList) {
			err = fmt.Errorf("%s, or one of its repositories, %w", h, err)
		}
		if err != nil {
			return nil, model.WithHeadline(err, "scm provider")
		}
		results := make([][]map[string]any, len(repos))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(repositoriesAtOnce)
		for i, repo := range repos {
			group.Go(func() (err error) {
				if results[i], err = spec.results(ctx, repo); err != nil {
					err = fmt.Errorf("repository %s: %w", repo.name, err)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		return slices.Concat(results...), nil
	})
}

// results sorts the filters as Argo CD does. A repository must fit one of those that say nothing of branches or paths,
// if there are any, and then each branch one of the others.
func (s scmSpec) results(ctx context.Context, repo repository) (results []map[string]any, _ error) {
	var ofRepositories, ofBranches []scmFilter
	for _, f := range s.Filters {
		if f.ofBranches() {
			ofBranches = append(ofBranches, f)
		} else if f.RepositoryMatch != nil || f.LabelMatch != nil {
			ofRepositories = append(ofRepositories, f)
		}
	}
	for _, filters := range [][]scmFilter{ofRepositories, ofBranches} {
		if len(filters) > 0 && !slices.ContainsFunc(filters, func(f scmFilter) bool { return f.fits(repo) }) {
			return nil, nil
		}
	}
	branches, err := repo.branches(ctx)
	for _, b := range branches {
		wanted := len(ofBranches) == 0
		for i := 0; i < len(ofBranches) && !wanted && err == nil; i++ {
			wanted, err = ofBranches[i].fitsBranch(ctx, repo, b.Name)
		}
		if wanted {
			results = append(results, repo.parameters(b, s.CloneProtocol))
		}
	}
	return results, err
}

func (repo repository) parameters(b branch, protocol string) map[string]any {
	address, sha := repo.ssh, cmp.Or(b.Commit.SHA, b.Commit.ID)
	if protocol == "https" {
		address = repo.https
	}
	return map[string]any{
		"organization": repo.organization, "repository": repo.name, "repository_id": repo.id, "url": address, "labels": strings.Join(repo.labels, ","),
		"branch": b.Name, "branchNormalized": normalize(b.Name), "sha": sha, "short_sha": sha[:min(len(sha), 8)], "short_sha_7": sha[:min(len(sha), 7)],
	}
}
