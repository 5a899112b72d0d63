package gitea

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

// Repo is a private repository.
type Repo struct {
	// URL and SSHURL are where to clone it from.
	URL, SSHURL string

	server *Server
	name   string
}

// Repo makes an empty repository, whose default branch is main.
func (s *Server) Repo(name string) *Repo {
	s.t.Helper()
	s.postJSON("/api/v1/user/repos", map[string]any{"name": name, "private": true, "default_branch": "main"})
	path := "/" + User + "/" + name + ".git"
	return &Repo{URL: "http://" + s.Host + path, SSHURL: "ssh://git@" + s.sshHost + path, server: s, name: name}
}

// Push pushes the main branch of from, with the real git.
func (r *Repo) Push(from *gitserver.Repo) {
	r.server.t.Helper()
	from.Git("push", "--quiet", strings.Replace(r.URL, "://", "://"+User+":"+r.server.Password+"@", 1), "main")
}

// AddWebhook has Gitea report each push to url, signed with secret.
func (r *Repo) AddWebhook(url, secret string) {
	r.server.t.Helper()
	r.server.postJSON("/api/v1/repos/"+User+"/"+r.name+"/hooks", map[string]any{
		"type": "gitea", "active": true, "events": []string{"push"},
		"config": map[string]string{"url": url, "content_type": "json", "secret": secret},
	})
}

// ChartsURL is that of the chart repository.
func (s *Server) ChartsURL() string { return "http://" + s.Host + chartsPath }

const chartsPath = "/api/packages/" + User + "/helm"

// PublishChart adds a packaged chart to the chart repository.
func (s *Server) PublishChart(archive []byte) {
	s.t.Helper()
	s.post(chartsPath+"/api/charts", "application/octet-stream", archive)
}

// Post makes something through the API. path is below /api/v1.
func (s *Server) Post(path string, body map[string]any) {
	s.t.Helper()
	s.postJSON("/api/v1"+path, body)
}

// Token returns a new token for the API, which can only read.
func (s *Server) Token() string {
	s.t.Helper()
	out, err := s.command("admin", "user", "generate-access-token", "--raw", "--username", User, "--scopes", "read:repository,read:organization,read:issue").Output()
	scope.Check(s.t, err)
	words := strings.Fields(string(out))
	return words[len(words)-1]
}

func (s *Server) postJSON(path string, body any) {
	s.t.Helper()
	data, err := json.Marshal(body)
	scope.Check(s.t, err)
	s.post(path, "application/json", data)
}

func (s *Server) post(path, contentType string, body []byte) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.Host+path, bytes.NewReader(body))
	scope.Check(s.t, err)
	req.Header.Set("Content-Type", contentType)
	req.SetBasicAuth(User, s.Password)
	resp, err := http.DefaultClient.Do(req)
	scope.Check(s.t, err)
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); resp.StatusCode/100 != 2 {
		s.t.Fatalf("Gitea answered POST %s with %s: %.500s", path, resp.Status, answer)
	}
}
