package generators

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"slices"
	"strings"
)

type gitHubSpec struct {
	Owner         string     `json:"owner"`
	Repo          string     `json:"repo"`
	API           string     `json:"api"`
	TokenRef      *secretRef `json:"tokenRef"`
	AppSecretName string     `json:"appSecretName"`
	Labels        []string   `json:"labels"`
}

type gitHubPull struct {
	Number     int
	Title      string
	User       struct{ Login string }
	Labels     []struct{ Name string }
	Head, Base struct{ Ref, SHA string }
}

func (g gitHubPull) pull() pull {
	p := pull{number: g.Number, title: g.Title, author: g.User.Login, branch: g.Head.Ref, target: g.Base.Ref, sha: g.Head.SHA}
	for _, label := range g.Labels {
		p.labels = append(p.labels, label.Name)
	}
	return p
}

func (r *run) gitHubPulls(ctx context.Context, spec *gitHubSpec) ([]pull, error) {
	if spec.AppSecretName != "" {
		return nil, errors.New("github.appSecretName is not supported. Use tokenRef")
	}
	if spec.Owner == "" || spec.Repo == "" {
		return nil, errors.New("github needs an owner and a repo")
	}
	token, err := r.token(ctx, spec.TokenRef)
	if err != nil {
		return nil, err
	}
	address := gitHubAPI(spec.API) + "/repos/" + url.PathEscape(spec.Owner) + "/" + url.PathEscape(spec.Repo) + "/pulls?state=open"
	pulls, err := allPulls[gitHubPull](ctx, server{name: "GitHub", token: token, timeout: requestTimeout}, address)
	return slices.DeleteFunc(pulls, func(p pull) bool {
		return slices.ContainsFunc(spec.Labels, func(label string) bool { return !slices.Contains(p.labels, label) })
	}), err
}

// gitHubAPI adds the path under which GitHub Enterprise Server has its API, unless the host is one for the API alone.
func gitHubAPI(address string) string {
	address = strings.TrimRight(cmp.Or(address, "https://api.github.com"), "/")
	if strings.Contains(address, "://api.") || strings.Contains(address, ".api.") {
		return address
	}
	return strings.TrimSuffix(address, "/api/v3") + "/api/v3"
}

type gitLabSpec struct {
	Project          string        `json:"project"`
	API              string        `json:"api"`
	TokenRef         *secretRef    `json:"tokenRef"`
	Labels           []string      `json:"labels"`
	PullRequestState string        `json:"pullRequestState"`
	Insecure         bool          `json:"insecure"`
	CARef            *configMapRef `json:"caRef"`
}

type gitLabPull struct {
	IID          int
	Title, SHA   string
	Author       struct{ Username string }
	Labels       []string
	SourceBranch string `json:"source_branch"`
	TargetBranch string `json:"target_branch"`
}

func (g gitLabPull) pull() pull {
	return pull{number: g.IID, title: g.Title, author: g.Author.Username, branch: g.SourceBranch, target: g.TargetBranch, sha: g.SHA, labels: g.Labels}
}

func (r *run) gitLabPulls(ctx context.Context, spec *gitLabSpec) ([]pull, error) {
	if spec.Project == "" {
		return nil, errors.New("gitlab needs a project")
	}
	token, err := r.token(ctx, spec.TokenRef)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: spec.Insecure} //nolint:gosec // The set's author asks for it.
	if spec.CARef != nil {
		if config.RootCAs, err = r.authorities(ctx, spec.CARef); err != nil {
			return nil, err
		}
	}
	query := url.Values{"state": {cmp.Or(spec.PullRequestState, "all")}}
	if len(spec.Labels) > 0 {
		query.Set("labels", strings.Join(spec.Labels, ","))
	}
	base := strings.TrimSuffix(strings.TrimRight(cmp.Or(spec.API, "https://gitlab.com"), "/"), "/api/v4")
	address := base + "/api/v4/projects/" + url.PathEscape(spec.Project) + "/merge_requests?" + query.Encode()
	return allPulls[gitLabPull](ctx, server{name: "GitLab", token: token, tls: config, timeout: requestTimeout}, address)
}
