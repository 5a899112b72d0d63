// Package githost reads a pull request, and writes a comment and commit statuses, on GitHub, GitLab and Gitea.
package githost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const (
	pageSize = 50
	// mostPages bounds the search for Headway's comment, which is among the first.
	mostPages = 40
	// longestDescription is GitHub's limit.
	longestDescription = 135
)

// Client is for one repository. It must be closed.
type Client struct {
	*source.HostAPI
	host  settings.GitHost
	token credentials.Token
	// api is the root of the API, and repository the address of the repository in it.
	api, repository string
}

// Open takes a repository whose Secret turns settings.PullRequests on.
func Open(ctx context.Context, hub *source.Hub, s *settings.Snapshot, repo settings.Repository) (*Client, error) {
	hostAPI, err := hub.HostAPI(s, repo)
	if err != nil {
		return nil, err
	}
	c := &Client{HostAPI: hostAPI, host: repo.PullRequests.Host, token: credentials.Token{Bearer: repo.PullRequests.Token}}
	c.api, c.repository = locate(hostAPI.Repository(), repo.PullRequests)
	if c.token.Bearer == "" {
		if c.token, err = hostAPI.Token(ctx); err == nil && c.token.Bearer+c.token.Password == "" {
			err = errors.New("its Secret has no token for the API; add pullRequestsToken")
		}
	}
	if err != nil {
		hostAPI.Close()
		return nil, err
	}
	if c.host != settings.Gitea { // Only Gitea takes a password.
		c.token = credentials.Token{Bearer: cmp.Or(c.token.Bearer, c.token.Password)}
	}
	return c, nil
}

func locate(at url.URL, config settings.PullRequests) (api, repository string) {
	site := at.Scheme + "://" + at.Host
	if at.Scheme == "ssh" {
		site = "https://" + strings.TrimPrefix(strings.TrimPrefix(at.Hostname(), "ssh."), "altssh.")
	}
	path := strings.TrimSuffix(strings.Trim(at.Path, "/"), ".git")
	if config.Host == settings.GitLab {
		api = cmp.Or(config.API, site+"/api/v4")
		// A GitLab may be served below a path, which is no part of the project's.
		if root, err := url.Parse(strings.TrimSuffix(api, "/api/v4")); err == nil && at.Scheme != "ssh" {
			path = strings.TrimPrefix(strings.TrimPrefix("/"+path, root.Path+"/"), "/")
		}
		return api, api + "/projects/" + url.PathEscape(path)
	}
	segments := strings.Split(path, "/")
	cut := max(0, len(segments)-2)
	switch {
	case config.Host == settings.Gitea:
		api = strings.Join(append([]string{site}, segments[:cut]...), "/") + "/api/v1"
	case site == "https://github.com":
		api = "https://api.github.com"
	default:
		api = site + "/api/v3"
	}
	api = cmp.Or(config.API, api)
	return api, api + "/repos/" + (&url.URL{Path: strings.Join(segments[cut:], "/")}).EscapedPath()
}

// Pull is a pull request, as its host says that it is now.
type Pull struct {
	Open bool
	// Head is a commit, and Base the branch that it would be merged into.
	Head, Base string
	// Fork means that the commit may come from someone who cannot push to the repository.
	Fork bool
}

// Pull fails with model.NotFound for a number that is none.
func (c *Client) Pull(ctx context.Context, number int64) (Pull, error) {
	type end struct {
		Ref, SHA string
		Repo     struct{ ID int64 }
	}
	var found struct {
		State      string
		Head, Base end
		// The rest are GitLab's.
		SHA    string
		Target string `json:"target_branch"`
		From   int64  `json:"source_project_id"`
		To     int64  `json:"target_project_id"`
	}
	if c.host == settings.GitLab {
		err := c.Call(ctx, c.token, http.MethodGet, fmt.Sprint(c.repository, "/merge_requests/", number), nil, &found)
		return Pull{Open: found.State == "opened", Head: found.SHA, Base: found.Target, Fork: found.From == 0 || found.From != found.To}, err
	}
	err := c.Call(ctx, c.token, http.MethodGet, fmt.Sprint(c.repository, "/pulls/", number), nil, &found)
	from := found.Head.Repo.ID
	return Pull{Open: found.State == "open", Head: found.Head.SHA, Base: found.Base.Ref, Fork: from == 0 || from != found.Base.Repo.ID}, err
}

// Check fails unless the repository can be seen through the API.
func (c *Client) Check(ctx context.Context) error {
	return c.Call(ctx, c.token, http.MethodGet, c.repository, nil, nil)
}

// LongestComment is in bytes.
func (c *Client) LongestComment() int {
	if c.host == settings.GitLab {
		return 1_000_000
	}
	return 65_000
}

type user struct {
	ID   int64
	Type string
}

type comment struct {
	ID           int64
	Body         string
	User, Author user
}

// Comment makes text the one comment of Headway's on a pull request that begins with marker.
// With onlyEdit it adds none. Another person's comment is never taken for it, as they could edit that later.
func (c *Client) Comment(ctx context.Context, number int64, marker, text string, onlyEdit bool) error {
	list, one, edit := fmt.Sprint(c.repository, "/issues/", number, "/comments"), c.repository+"/issues/comments/", http.MethodPatch
	if c.host == settings.GitLab {
		list, edit = fmt.Sprint(c.repository, "/merge_requests/", number, "/notes"), http.MethodPut
		one = list + "/"
	}
	existing, err := c.findComment(ctx, list, marker)
	switch body := map[string]string{"body": text}; {
	case err != nil:
		return fmt.Errorf("read the comments: %w", err)
	case existing == nil && !onlyEdit:
		return c.Call(ctx, c.token, http.MethodPost, list, body, nil)
	case existing != nil && strings.TrimSpace(existing.Body) != strings.TrimSpace(text):
		return c.Call(ctx, c.token, edit, fmt.Sprint(one, existing.ID), body, nil)
	}
	return nil
}

func (c *Client) findComment(ctx context.Context, list, marker string) (*comment, error) {
	var self user
	err := c.Call(ctx, c.token, http.MethodGet, c.api+"/user", nil, &self)
	isApp := c.host == settings.GitHub && model.CodeOf(err) == model.Refused // A GitHub App is no user.
	if err != nil && !isApp {
		return nil, fmt.Errorf("ask whose the token is: %w", err)
	}
	for page := 1; page <= mostPages; page++ {
		var comments []comment
		if err := c.Call(ctx, c.token, http.MethodGet, fmt.Sprintf("%s?page=%d&per_page=%d&sort=asc", list, page, pageSize), nil, &comments); err != nil {
			return nil, err
		}
		for _, found := range comments {
			author := cmp.Or(found.User, found.Author)
			if strings.HasPrefix(found.Body, marker) && (isApp && author.Type == "Bot" || !isApp && author.ID == self.ID) {
				return &found, nil
			}
		}
		if len(comments) < pageSize || c.host == settings.Gitea { // Gitea gives all at once.
			break
		}
	}
	return nil, nil
}

// State is that of a commit status.
type State string

// The states. Error is a result that is not known.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
	Error   State = "error"
)

// Status is a commit status.
type Status struct {
	State       State  `json:"state"`
	Context     string `json:"context"`
	Description string `json:"description"`
	URL         string `json:"target_url"`
}

// SetStatus puts a status on a commit, in the place of any with the same Context.
func (c *Client) SetStatus(ctx context.Context, commit string, status Status) error {
	status.Description = model.Shorten(status.Description, longestDescription)
	if c.host == settings.GitLab && (status.State == Failure || status.State == Error) {
		status.State = "failed"
	}
	err := c.Call(ctx, c.token, http.MethodPost, c.repository+"/statuses/"+url.PathEscape(commit), status, nil)
	if c.host == settings.GitLab && status.State == Pending && model.CodeOf(err) == model.Invalid {
		return nil // GitLab refuses to make pending what already is.
	}
	return err
}
