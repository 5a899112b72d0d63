package webhook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"headway/syncer/model"
)

const longestURL = 2048

// provider is one sort of git host.
type provider struct {
	// marker is the header that tells it from the others, and eventHeader names the event, unless the body does.
	marker, eventHeader string
	pushes, pings       []string
	// verify returns the key in argocd-secret that the request does not match, or "" if it passes or the key is not set.
	verify func(r *http.Request, body []byte, s secrets) (key string)
}

// Gitea also sends GitHub's headers, and Bitbucket Cloud those of Bitbucket Server, so the order counts.
var providers = []provider{
	{marker: "X-Vss-Activityid", pushes: []string{"git.push"}, verify: verifyAzure},
	{marker: "X-Gitea-Event", eventHeader: "X-Gitea-Event", pushes: []string{"push", "create", "delete", "pull_request"}, verify: verifyGitea},
	{marker: "X-Gogs-Event", eventHeader: "X-Gogs-Event", pushes: []string{"push", "create", "delete"}, verify: verifyGitea},
	{
		marker: "X-GitHub-Event", eventHeader: "X-GitHub-Event", pushes: []string{"push", "create", "delete", "pull_request"}, pings: []string{"ping"},
		verify: signed("webhook.github.secret", "X-Hub-Signature-256"),
	},
	{marker: "X-Gitlab-Event", eventHeader: "X-Gitlab-Event", pushes: []string{"Push Hook", "Tag Push Hook", "System Hook", "Merge Request Hook"}, verify: token("webhook.gitlab.secret", "X-Gitlab-Token")},
	{marker: "X-Hook-UUID", eventHeader: "X-Event-Key", pushes: []string{"repo:push"}, verify: token("webhook.bitbucket.uuid", "X-Hook-UUID")},
	{
		marker: "X-Event-Key", eventHeader: "X-Event-Key", pushes: []string{"repo:refs_changed", "mirror:repo_synchronized"}, pings: []string{"diagnostics:ping"},
		verify: signed("webhook.bitbucketserver.secret", "X-Hub-Signature"),
	},
}

func providerOf(header http.Header) *provider {
	for i := range providers {
		if header.Get(providers[i].marker) != "" {
			return &providers[i]
		}
	}
	return nil
}

type secrets struct{ access *model.Access }

// get follows "$name:key" to another Secret. One that leads nowhere is still set, and matches nothing.
func (s secrets) get(key string) (value []byte, isSet bool) {
	value = bytes.TrimSpace(s.access.Secret[key])
	if reference, ok := strings.CutPrefix(string(value), "$"); ok {
		if name, inner, ok := strings.Cut(reference, ":"); ok {
			return bytes.TrimSpace(s.access.Referable[name][inner]), true
		}
	}
	return value, len(value) > 0
}

func (s secrets) refuses(key, given string) bool {
	want, isSet := s.get(key)
	return isSet && (len(want) == 0 || !hmac.Equal(want, []byte(given)))
}

func (s secrets) refusesSignature(key, signature string, body []byte) bool {
	secret, isSet := s.get(key)
	if !isSet {
		return false
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(body)
	given, err := hex.DecodeString(strings.TrimPrefix(signature, "sha256="))
	return len(secret) == 0 || err != nil || !hmac.Equal(mac.Sum(nil), given)
}

func token(key, header string) func(*http.Request, []byte, secrets) string {
	return func(r *http.Request, _ []byte, s secrets) string {
		if s.refuses(key, r.Header.Get(header)) {
			return key
		}
		return ""
	}
}

func signed(key, header string) func(*http.Request, []byte, secrets) string {
	return func(r *http.Request, body []byte, s secrets) string {
		if s.refusesSignature(key, r.Header.Get(header), body) {
			return key
		}
		return ""
	}
}

// verifyGitea takes GitHub's key if its own is not set, since Gitea signs for both.
func verifyGitea(r *http.Request, body []byte, s secrets) string {
	key := "webhook.gogs.secret"
	if _, isSet := s.get(key); !isSet && r.Header.Get("X-GitHub-Event") != "" {
		key = "webhook.github.secret"
	}
	if s.refusesSignature(key, cmp.Or(r.Header.Get("X-Gitea-Signature"), r.Header.Get("X-Gogs-Signature"), r.Header.Get("X-Hub-Signature-256")), body) {
		return key
	}
	return ""
}

func verifyAzure(r *http.Request, _ []byte, s secrets) string {
	user, password, _ := r.BasicAuth()
	wrongUser, wrongPassword := s.refuses("webhook.azuredevops.username", user), s.refuses("webhook.azuredevops.password", password)
	if wrongUser || wrongPassword {
		return "webhook.azuredevops.username and .password"
	}
	return ""
}

// event has every field in which some provider names the repository.
type event struct {
	EventType string `json:"eventType"`
	// Action and Number are those of a pull request, and MergeRequest has GitLab's.
	Action       string `json:"action"`
	Number       int64  `json:"number"`
	MergeRequest struct {
		Action string `json:"action"`
		Number int64  `json:"iid"`
	} `json:"object_attributes"`
	Repository repository `json:"repository"`
	Project    repository `json:"project"`
	Resource   struct {
		Repository repository `json:"repository"`
	} `json:"resource"`
}

type repository struct {
	HTMLURL    string `json:"html_url"`
	CloneURL   string `json:"clone_url"`
	SSHURL     string `json:"ssh_url"`
	WebURL     string `json:"web_url"`
	GitHTTPURL string `json:"git_http_url"`
	GitSSHURL  string `json:"git_ssh_url"`
	RemoteURL  string `json:"remoteUrl"`
	AzureSSH   string `json:"sshUrl"`
	Links      struct {
		HTML link `json:"html"`
		// An array, unlike a slice, takes no more memory however many a body lists.
		Clone [4]link `json:"clone"`
	} `json:"links"`
}

type link struct {
	Href string `json:"href"`
}

func (e *event) urls() []string {
	var urls []string
	for _, r := range []*repository{&e.Repository, &e.Project, &e.Resource.Repository} {
		urls = append(urls, r.HTMLURL, r.CloneURL, r.SSHURL, r.WebURL, r.GitHTTPURL, r.GitSSHURL, r.RemoteURL, r.AzureSSH, r.Links.HTML.Href)
		for _, clone := range r.Links.Clone {
			urls = append(urls, clone.Href)
		}
	}
	return slices.DeleteFunc(urls, func(url string) bool { return url == "" || len(url) > longestURL })
}

// pull is the number of the pull request whose commits or base may have changed, or 0.
func (e *event) pull() int64 {
	changes := []string{"opened", "reopened", "synchronize", "synchronized", "edited", "open", "reopen", "update"}
	if !slices.Contains(changes, cmp.Or(e.Action, e.MergeRequest.Action)) {
		return 0
	}
	return max(0, cmp.Or(e.Number, e.MergeRequest.Number))
}

// notice is all that is taken from a body. That of a ping is zero.
type notice struct {
	urls []string
	pull int64
}

func (p *provider) read(r *http.Request, body []byte) (notice, *refusal) {
	// GitHub and Gitea can be set to send a form.
	if field, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm {
		text, _ := url.QueryUnescape(string(field))
		body = []byte(text)
	}
	var e event
	if err := json.Unmarshal(body, &e); err != nil {
		return notice{}, &refusal{http.StatusBadRequest, "The body is not the JSON of a push event."}
	}
	name := cmp.Or(r.Header.Get(p.eventHeader), e.EventType)
	switch urls := e.urls(); {
	case slices.Contains(p.pings, name):
		return notice{}, nil
	case !slices.Contains(p.pushes, name):
		return notice{}, &refusal{http.StatusBadRequest, "Unknown webhook event: send only pushes and pull requests."}
	case len(urls) == 0:
		return notice{}, &refusal{http.StatusBadRequest, "The body names no repository."}
	default:
		return notice{urls, e.pull()}, nil
	}
}
