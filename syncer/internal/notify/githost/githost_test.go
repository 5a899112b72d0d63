package githost

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source"
)

func TestWhereTheAPIIs(t *testing.T) {
	for _, tt := range []struct {
		host           settings.GitHost
		url, api, want string
	}{
		{settings.GitHub, "https://github.com/acme/shop.git", "", "https://api.github.com/repos/acme/shop"},
		{settings.GitHub, "ssh://git@ssh.github.com:443/acme/shop", "", "https://api.github.com/repos/acme/shop"},
		{settings.GitHub, "https://git.example.com/acme/shop", "", "https://git.example.com/api/v3/repos/acme/shop"},
		{settings.GitLab, "https://git.example.com/acme/web/shop.git", "", "https://git.example.com/api/v4/projects/acme%2Fweb%2Fshop"},
		{settings.GitLab, "https://example.com/git/acme/shop.git", "https://example.com/git/api/v4", "https://example.com/git/api/v4/projects/acme%2Fshop"},
		{settings.Gitea, "http://example.com:3000/git/acme/shop.git", "", "http://example.com:3000/git/api/v1/repos/acme/shop"},
		{settings.Gitea, "ssh://git@example.com:2222/acme/shop.git", "http://example.com:3000/api/v1", "http://example.com:3000/api/v1/repos/acme/shop"},
	} {
		at, _ := url.Parse(tt.url)
		if _, got := locate(*at, settings.PullRequests{Host: tt.host, API: tt.api}); got != tt.want {
			t.Errorf("%s is at %s, want %s", tt.url, got, tt.want)
		}
	}
}

func TestCommentsAndStatuses(t *testing.T) {
	full := func(author string) string {
		return "[" + strings.Repeat(`{"id": 1, "body": "<!-- m --> forged", `+author+`},`, pageSize-1) + `{"id": 2, "body": "other"}]`
	}
	const page = "?page=%d&per_page=50&sort=asc"
	github := map[string]string{
		"/api/v3/repos/acme/shop/pulls/7":                                  `{"state": "open", "head": {"sha": "abc", "repo": null}, "base": {"ref": "main", "repo": {"id": 1}}}`,
		"/api/v3/repos/acme/shop/issues/7/comments" + fmt.Sprintf(page, 1): full(`"user": {"id": 9, "type": "User"}`),
		"/api/v3/repos/acme/shop/issues/7/comments" + fmt.Sprintf(page, 2): `[{"id": 60, "body": "<!-- m --> old", "user": {"id": 5, "type": "Bot"}}]`,
	}
	for _, tt := range []struct {
		host    settings.GitHost
		user    string
		replies map[string]string
		fork    bool
		want    []string
	}{
		{settings.GitHub, `{"id": 5}`, github, true, []string{"PATCH /api/v3/repos/acme/shop/issues/comments/60 <!-- m --> new", "POST /api/v3/repos/acme/shop/statuses/abc error"}},
		{settings.GitHub, "", github, true, []string{"PATCH /api/v3/repos/acme/shop/issues/comments/60 <!-- m --> new", "POST /api/v3/repos/acme/shop/statuses/abc error"}},
		{settings.GitHub, `{"id": 6}`, github, true, []string{"POST /api/v3/repos/acme/shop/issues/7/comments <!-- m --> new", "POST /api/v3/repos/acme/shop/statuses/abc error"}},
		{settings.GitLab, `{"id": 5}`, map[string]string{
			"/api/v4/projects/acme%2Fshop/merge_requests/7":                              `{"state": "opened", "sha": "abc", "target_branch": "main", "source_project_id": 3, "target_project_id": 3}`,
			"/api/v4/projects/acme%2Fshop/merge_requests/7/notes" + fmt.Sprintf(page, 1): full(`"author": {"id": 9}`),
			"/api/v4/projects/acme%2Fshop/merge_requests/7/notes" + fmt.Sprintf(page, 2): `[{"id": 60, "body": "<!-- m --> old", "author": {"id": 5}}]`,
		}, false, []string{"PUT /api/v4/projects/acme%2Fshop/merge_requests/7/notes/60 <!-- m --> new", "POST /api/v4/projects/acme%2Fshop/statuses/abc failed"}},
	} {
		var mu sync.Mutex
		var writes []string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var sent struct{ Body, State string }
			switch isUser := strings.HasSuffix(r.URL.Path, "/user"); {
			case r.Header.Get("Authorization") != "Bearer s3cret", isUser && tt.user == "":
				w.WriteHeader(http.StatusForbidden)
			case isUser:
				_, _ = io.WriteString(w, tt.user)
			case r.Method == http.MethodGet:
				_, _ = io.WriteString(w, tt.replies[r.RequestURI])
			case json.NewDecoder(r.Body).Decode(&sent) == nil:
				mu.Lock()
				defer mu.Unlock()
				writes = append(writes, r.Method+" "+r.RequestURI+" "+sent.Body+sent.State)
			}
		}))
		t.Cleanup(server.Close)

		repo := settings.Repository{URL: server.URL + "/acme/shop.git", Credentials: settings.Credentials{Username: "ci", Password: "s3cret"}, PullRequests: settings.PullRequests{Host: tt.host}}
		c, err := Open(t.Context(), source.New(source.Options{Dir: t.TempDir()}), settings.Parse(settings.Input{}), repo)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		if pull, err := c.Pull(t.Context(), 7); err != nil || pull != (Pull{Open: true, Head: "abc", Base: "main", Fork: tt.fork}) {
			t.Errorf("%s: the pull request is %+v, %v", tt.host, pull, err)
		}
		commentErr, statusErr := c.Comment(t.Context(), 7, "<!-- m -->", "<!-- m --> new", false), c.SetStatus(t.Context(), "abc", Status{State: Error})
		mu.Lock()
		if commentErr != nil || statusErr != nil || !slices.Equal(writes, tt.want) {
			t.Errorf("%s as %q: %v, %v, and wrote %q", tt.host, tt.user, commentErr, statusErr, writes)
		}
		mu.Unlock()
	}
}
