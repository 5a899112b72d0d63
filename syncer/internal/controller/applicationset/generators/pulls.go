package generators

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

type pullsSpec struct {
	GitHub                      *gitHubPulls          `json:"github"`
	GitLab                      *gitLabPulls          `json:"gitlab"`
	Gitea                       *giteaPulls           `json:"gitea"`
	Bitbucket                   *bitbucketCloudPulls  `json:"bitbucket"`
	BitbucketServer             *bitbucketServerPulls `json:"bitbucketServer"`
	AzureDevOps                 *azurePulls           `json:"azuredevops"`
	Filters                     []pullFilter          `json:"filters"`
	RequeueAfterSeconds         *int64                `json:"requeueAfterSeconds"`
	ContinueOnRepoNotFoundError bool                  `json:"continueOnRepoNotFoundError"`
}

// pullHost lists the pull requests of one repository.
type pullHost interface {
	host
	list(context.Context, *run) ([]pull, error)
}

func (s pullsSpec) host() (pullHost, error) {
	return theHost(map[string]pullHost{
		"github": s.GitHub, "gitlab": s.GitLab, "gitea": s.Gitea, "bitbucket": s.Bitbucket, "bitbucketServer": s.BitbucketServer, "azuredevops": s.AzureDevOps,
	})
}

func (s pullsSpec) String() string {
	if h, err := s.host(); err == nil {
		return h.String()
	}
	return ""
}

type pullFilter struct {
	BranchMatch       *regexp.Regexp `json:"branchMatch"`
	TargetBranchMatch *regexp.Regexp `json:"targetBranchMatch"`
	TitleMatch        *regexp.Regexp `json:"titleMatch"`
}

// pull is a pull request or a merge request.
type pull struct {
	number                             int
	title, author, branch, target, sha string
	labels                             []string
}

func (r *run) pullRequests(ctx context.Context, spec pullsSpec) ([]params, error) {
	h, err := spec.host()
	if err == nil {
		err = r.checkAllowed(h)
	}
	if err != nil {
		return nil, err
	}
	return r.ask(spec, spec.RequeueAfterSeconds, func() (objects []map[string]any, _ error) {
		pulls, err := h.list(ctx, r)
		if errors.Is(err, errNoList) && spec.ContinueOnRepoNotFoundError {
			return nil, nil
		}
		for _, p := range pulls {
			if len(spec.Filters) == 0 || slices.ContainsFunc(spec.Filters, p.passes) {
				objects = append(objects, p.parameters())
			}
		}
		return objects, err
	})
}

// listPulls returns, by number, those that have all the labels.
func listPulls[T interface {
	listed
	pull() pull
}](ctx context.Context, s server, address string, labels []string) (pulls []pull, err error) {
	items, err := listAll[T](ctx, s, address)
	if errors.Is(err, errNoList) {
		return nil, fmt.Errorf("the repository %w", err)
	}
	for _, item := range items {
		if p := item.pull(); !slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(p.labels, label) }) {
			pulls = append(pulls, p)
		}
	}
	slices.SortFunc(pulls, func(a, b pull) int { return a.number - b.number })
	return pulls, err
}

func matches(re *regexp.Regexp, text string) bool { return re == nil || re.MatchString(text) }

func (p pull) passes(filter pullFilter) bool {
	return matches(filter.BranchMatch, p.branch) && matches(filter.TargetBranchMatch, p.target) && matches(filter.TitleMatch, p.title)
}

func (p pull) parameters() map[string]any {
	return map[string]any{
		"number": strconv.Itoa(p.number), "title": p.title, "author": p.author, "labels": p.labels,
		"branch": p.branch, "branch_slug": slug(p.branch, slugLength, true),
		"target_branch": p.target, "target_branch_slug": slug(p.target, slugLength, true),
		"head_sha": p.sha, "head_short_sha": p.sha[:min(len(p.sha), 8)], "head_short_sha_7": p.sha[:min(len(p.sha), 7)],
	}
}

func numberKey(number int) string {
	if number == 0 {
		return ""
	}
	return strconv.Itoa(number)
}

type label struct{ Name string }

func (l label) key() string { return l.Name }

func labelNames(labels []label) (names []string) {
	for _, l := range labels {
		names = append(names, l.Name)
	}
	return names
}
