package generators

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/internal/config/settings"
)

const (
	pageSize = 100
	maxPages = 100
)

type pullsSpec struct {
	GitHub                      *gitHubSpec  `json:"github"`
	GitLab                      *gitLabSpec  `json:"gitlab"`
	Filters                     []pullFilter `json:"filters"`
	RequeueAfterSeconds         *int64       `json:"requeueAfterSeconds"`
	ContinueOnRepoNotFoundError bool         `json:"continueOnRepoNotFoundError"`

	// These are read only so that they can be refused by name.
	AzureDevOps     json.RawMessage `json:"azuredevops,omitempty"`
	Bitbucket       json.RawMessage `json:"bitbucket,omitempty"`
	BitbucketServer json.RawMessage `json:"bitbucketServer,omitempty"`
	Gitea           json.RawMessage `json:"gitea,omitempty"`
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

func (s pullsSpec) String() string { return s.repository() }

func (s pullsSpec) repository() string {
	switch {
	case s.GitHub != nil:
		return s.GitHub.Owner + "/" + s.GitHub.Repo
	case s.GitLab != nil:
		return s.GitLab.Project
	}
	return ""
}

func (s pullsSpec) check() error {
	others := map[string]json.RawMessage{"azuredevops": s.AzureDevOps, "bitbucket": s.Bitbucket, "bitbucketServer": s.BitbucketServer, "gitea": s.Gitea}
	for name, body := range others {
		if body != nil {
			return fmt.Errorf("%s is not supported. Use github or gitlab, or a plugin generator", name)
		}
	}
	if (s.GitHub == nil) == (s.GitLab == nil) {
		return errors.New("it needs exactly one of github and gitlab")
	}
	return nil
}

func (r *run) pullRequests(ctx context.Context, spec pullsSpec) ([]params, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	if err := r.checkHostAllowed(spec); err != nil {
		return nil, err
	}
	return r.ask(spec, spec.RequeueAfterSeconds, func() ([]map[string]any, error) {
		pulls, err := r.listPulls(ctx, spec)
		var objects []map[string]any
		for _, p := range pulls {
			if len(spec.Filters) == 0 || slices.ContainsFunc(spec.Filters, p.passes) {
				objects = append(objects, p.parameters())
			}
		}
		return objects, err
	})
}

func (r *run) checkHostAllowed(spec pullsSpec) error {
	var address string
	if spec.GitHub != nil {
		address = spec.GitHub.API
	} else {
		address = spec.GitLab.API
	}
	switch params := r.env.Params; {
	case params.NoSCMProviders:
		return fmt.Errorf("applicationsetcontroller.enable.scm.providers is false in %s", settings.ParamsName)
	case address != "" && (len(params.SCMProviders) > 0 || r.env.Tenant != nil) && !slices.Contains(params.SCMProviders, address):
		return fmt.Errorf("its api is not among applicationsetcontroller.allowed.scm.providers in %s", settings.ParamsName)
	}
	return nil
}

func (r *run) listPulls(ctx context.Context, spec pullsSpec) (pulls []pull, err error) {
	if spec.GitHub != nil {
		pulls, err = r.gitHubPulls(ctx, spec.GitHub)
	} else {
		pulls, err = r.gitLabPulls(ctx, spec.GitLab)
	}
	if errors.Is(err, errNoRepository) && spec.ContinueOnRepoNotFoundError {
		return nil, nil
	}
	return pulls, err
}

func (p pull) passes(filter pullFilter) bool {
	matches := func(re *regexp.Regexp, text string) bool { return re == nil || re.MatchString(text) }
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

var errNoRepository = errors.New("the repository was not found")

// allPulls reads a list of several pages twice. A request that closes between two pages
// shifts the rest, and the one that is then skipped would lose its app.
func allPulls[T interface{ pull() pull }](ctx context.Context, s server, address string) ([]pull, error) {
	found := map[int]pull{}
	pages, err := readPages[T](ctx, s, address, found)
	if err == nil && pages > 1 {
		_, err = readPages[T](ctx, s, address, found)
	}
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(found), func(a, b pull) int { return a.number - b.number }), nil
}

// readPages counts pages itself, and uses a reply's links only to learn that there is more: they may name another host.
func readPages[T interface{ pull() pull }](ctx context.Context, s server, address string, found map[int]pull) (int, error) {
	for page := 1; page <= maxPages; page++ {
		var items []T
		header, err := s.call(ctx, http.MethodGet, fmt.Sprintf("%s&per_page=%d&page=%d", address, pageSize, page), nil, &items)
		if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound && page == 1 {
			return 0, fmt.Errorf("%w: %w", errNoRepository, err)
		}
		if err != nil {
			return 0, err
		}
		for _, item := range items {
			found[item.pull().number] = item.pull()
		}
		if _, nameless := found[0]; nameless || items == nil {
			return 0, fmt.Errorf("the reply of %s is not a list of numbered requests. Check api", s.name)
		}
		if header.Get("X-Next-Page") == "" && !strings.Contains(strings.Join(header.Values("Link"), ","), `rel="next"`) {
			return page, nil
		}
	}
	return 0, fmt.Errorf("%s lists more than %d requests", s.name, maxPages*pageSize)
}
