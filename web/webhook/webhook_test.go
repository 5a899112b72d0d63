package webhook

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"headway/syncer/model"
)

const repo = "https://git.example/team/shop"

func signature(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// sender is a git host, and what it sends for a push.
type sender struct {
	key, body string
	headers   func(secret, body string) []string
}

var senders = map[string]sender{
	"GitHub": {"webhook.github.secret", `{"ref": "refs/heads/main", "repository": {"id": 1, "html_url": "REPO"}}`, func(secret, body string) []string {
		return []string{"X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256=" + signature(secret, body)}
	}},
	"GitLab": {"webhook.gitlab.secret", `{"object_kind": "push", "project": {"web_url": "REPO"}}`, func(secret, _ string) []string {
		return []string{"X-Gitlab-Event", "Tag Push Hook", "X-Gitlab-Token", secret}
	}},
	"Gitea": {"webhook.gogs.secret", `{"repository": {"clone_url": "REPO"}}`, func(secret, body string) []string {
		return []string{"X-Gitea-Event", "push", "X-Gogs-Event", "push", "X-GitHub-Event", "push", "X-Gitea-Signature", signature(secret, body)}
	}},
	"Gitea under GitHub's key": {"webhook.github.secret", `{"repository": {"clone_url": "REPO"}}`, func(secret, body string) []string {
		return []string{"X-Gitea-Event", "push", "X-GitHub-Event", "push", "X-Gitea-Signature", signature(secret, body)}
	}},
	"Gogs": {"webhook.gogs.secret", `{"repository": {"html_url": "REPO"}}`, func(secret, body string) []string {
		return []string{"X-Gogs-Event", "push", "X-Gogs-Signature", signature(secret, body)}
	}},
	"Bitbucket": {"webhook.bitbucket.uuid", `{"repository": {"links": {"html": {"href": "REPO"}}}}`, func(secret, _ string) []string {
		return []string{"X-Event-Key", "repo:push", "X-Hook-UUID", cmp.Or(secret, "any")}
	}},
	"Bitbucket Server": {"webhook.bitbucketserver.secret", `{"repository": {"links": {"self": [{}], "clone": [{"href": "REPO"}]}}}`, func(secret, body string) []string {
		return []string{"X-Event-Key", "repo:refs_changed", "X-Hub-Signature", "sha256=" + signature(secret, body)}
	}},
	"Azure DevOps": {"webhook.azuredevops.password", `{"eventType": "git.push", "resource": {"repository": {"remoteUrl": "REPO"}}}`, func(secret, _ string) []string {
		return []string{"X-Vss-Activityid", "1", "Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("ci:"+secret))}
	}},
}

func (s sender) push() string { return strings.Replace(s.body, "REPO", repo, 1) }

// post sends a body of unknown length, as a chunked request does.
func (e *engine) post(body string, headers ...string) (status int) {
	req := httptest.NewRequest(http.MethodPost, "/api/webhook", io.NopCloser(strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	Handler(e).ServeHTTP(w, req)
	return w.Code
}

func post(access *model.Access, body string, headers ...string) (status int, refreshed []string) {
	told := &engine{access: access}
	status = told.post(body, headers...)
	return status, told.refreshed
}

// engine remembers what it was asked.
type engine struct {
	access    *model.Access
	refreshed []string
	pull      int64
}

func (e *engine) Access() *model.Access             { return e.access }
func (e *engine) RefreshRepositories(urls []string) { e.refreshed = urls }

func (e *engine) PullRequestChanged(_ context.Context, _ []string, number int64) error {
	e.pull = number
	return nil
}

func TestOnlyAChangeOfAPullRequestsCommitsAsksForAPlan(t *testing.T) {
	const named = `"repository": {"html_url": "` + repo + `"}}`
	for _, tt := range []struct {
		header, event, body string
		want                int64
	}{
		{"X-GitHub-Event", "pull_request", `{"action": "synchronize", "number": 7, ` + named, 7},
		{"X-GitHub-Event", "pull_request", `{"action": "labeled", "number": 7, ` + named, 0},
		{"X-GitHub-Event", "pull_request", `{"action": "opened", "number": -7, ` + named, 0},
		{"X-GitHub-Event", "push", `{` + named, 0},
		{"X-Gitea-Event", "pull_request", `{"action": "synchronized", "number": 8, ` + named, 8},
		{"X-Gitlab-Event", "Merge Request Hook", `{"object_attributes": {"action": "update", "iid": 9}, ` + named, 9},
		{"X-Gitlab-Event", "Merge Request Hook", `{"object_attributes": {"action": "merge", "iid": 9}, ` + named, 0},
	} {
		told := &engine{access: &model.Access{}}
		if status := told.post(tt.body, tt.header, tt.event); status != http.StatusOK || told.pull != tt.want {
			t.Errorf("%s gets %d, and asks for pull request %d; want %d", tt.body, status, told.pull, tt.want)
		}
	}
}

func withSecret(key, value string) *model.Access {
	return &model.Access{
		Config: map[string]string{"webhook.maxPayloadSizeMB": "1"}, Secret: map[string][]byte{key: []byte(value)},
		Referable: map[string]map[string][]byte{"hooks": {"token": []byte("shared")}},
	}
}

func TestPushIsTakenOnlyWithTheSecretIfOneIsSet(t *testing.T) {
	for name, s := range senders {
		for _, row := range []struct {
			set, sent string
			want      int
		}{
			{"", "", 200}, {"", "any", 200}, {"shared\n", "shared", 200}, {"$hooks:token", "shared", 200},
			{"shared", "guess", 401}, {"shared", "", 401}, {"$hooks:absent", "", 401},
		} {
			status, refreshed := post(withSecret(s.key, row.set), s.push(), s.headers(row.sent, s.push())...)
			if status != row.want || slices.Equal(refreshed, []string{repo}) != (row.want == http.StatusOK) {
				t.Errorf("%s with %q set and %q sent: %d, and refreshed %v", name, row.set, row.sent, status, refreshed)
			}
		}
	}
}

func TestBadBodiesGetA4xxFromEveryProvider(t *testing.T) {
	for name, s := range senders {
		for problem, body := range map[string]string{
			"empty": "", "cut": s.push()[:len(s.push())-3], "null": "null", "array": "[]", "no repository": `{"eventType": "git.push"}`,
			"wrong type": strings.Replace(s.body, `"REPO"`, "7", 1), "deep": strings.Repeat("[", 100_000), "oversized": s.push() + strings.Repeat(" ", 1<<20),
		} {
			if status, refreshed := post(withSecret(s.key, "shared"), body, s.headers("shared", body)...); status/100 != 4 || status == http.StatusUnauthorized || refreshed != nil {
				t.Errorf("%s, %s: %d, and refreshed %v", name, problem, status, refreshed)
			}
		}
		large := s.push() + strings.Repeat(" ", 1<<20-len(s.push()))
		if status, _ := post(withSecret(s.key, "shared"), large, s.headers("shared", large)...); status != http.StatusOK {
			t.Errorf("%s, a body of just the limit: %d", name, status)
		}
	}
}

func TestOtherRequests(t *testing.T) {
	push, open := senders["GitHub"].push(), &model.Access{}
	for name, row := range map[string]struct {
		access         *model.Access
		body, event    string
		want, webhooks int
	}{
		"ping":            {open, `{"zen": "x"}`, "ping", 200, 0},
		"form":            {open, "payload=" + url.QueryEscape(push), "push", 200, 1},
		"another event":   {open, push, "issues", 400, 0},
		"no provider":     {open, push, "", 400, 0},
		"before settings": {nil, push, "push", 503, 0},
	} {
		if status, refreshed := post(row.access, row.body, "X-GitHub-Event", row.event); status != row.want || len(refreshed) != row.webhooks {
			t.Errorf("%s: %d, and refreshed %v", name, status, refreshed)
		}
	}
}

func FuzzBodyIsRefusedOrNamesARepository(f *testing.F) {
	for _, s := range senders {
		f.Add(s.push())
		f.Add("payload=" + url.QueryEscape(s.push()))
	}
	f.Fuzz(func(t *testing.T, body string) {
		for name, s := range senders {
			if status, refreshed := post(&model.Access{}, body, s.headers("", body)...); status >= 500 || (status == http.StatusOK) != (refreshed != nil) {
				t.Errorf("%s: %d, and refreshed %v", name, status, refreshed)
			}
			if status, refreshed := post(withSecret(s.key, "shared"), body, s.headers("guess", body)...); status/100 != 4 || refreshed != nil {
				t.Errorf("%s with a wrong secret: %d, and refreshed %v", name, status, refreshed)
			}
		}
	})
}
