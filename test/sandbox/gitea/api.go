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

// Push pushes the main branch of from, or else these branches, with the real git.
func (r *Repo) Push(from *gitserver.Repo, branches ...string) {
	r.server.t.Helper()
	if len(branches) == 0 {
		branches = []string{"main"}
	}
	from.Git(append([]string{"push", "--quiet", strings.Replace(r.URL, "://", "://"+User+":"+r.server.Password+"@", 1)}, branches...)...)
}

// Fork copies the repository into a new organization.
func (r *Repo) Fork(organization string) *Repo {
	r.server.t.Helper()
	r.server.Post("/orgs", map[string]any{"username": organization})
	r.server.Post("/repos/"+User+"/"+r.name+"/forks", map[string]any{"organization": organization})
	return &Repo{URL: "http://" + r.server.Host + "/" + organization + "/" + r.name + ".git", server: r.server, name: r.name}
}

// Call sends a request about the repository to the API, and decodes the answer into reply, unless that is nil. It reports whether it succeeded.
func (r *Repo) Call(method, path string, body, reply any) bool {
	r.server.t.Helper()
	data, err := json.Marshal(body)
	scope.Check(r.server.t, err)
	status, answer := r.server.send(method, "/api/v1/repos/"+User+"/"+r.name+path, "application/json", data)
	return status/100 == 2 && (reply == nil || json.Unmarshal(answer, reply) == nil)
}

// AddWebhook has Gitea report each push and pull request to url, signed with secret.
func (r *Repo) AddWebhook(url, secret string) {
	r.server.t.Helper()
	r.server.postJSON("/api/v1/repos/"+User+"/"+r.name+"/hooks", map[string]any{
		"type": "gitea", "active": true, "events": []string{"push", "pull_request"},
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
	if status, answer := s.send(http.MethodPost, path, contentType, body); status/100 != 2 {
		s.t.Fatalf("Gitea answered POST %s with %d: %.500s", path, status, answer)
	}
}

func (s *Server) send(method, path, contentType string, body []byte) (status int, answer []byte) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Host+path, bytes.NewReader(body))
	scope.Check(s.t, err)
	req.Header.Set("Content-Type", contentType)
	req.SetBasicAuth(User, s.Password)
	resp, err := http.DefaultClient.Do(req)
	scope.Check(s.t, err)
	defer resp.Body.Close()
	answer, err = io.ReadAll(resp.Body)
	scope.Check(s.t, err)
	return resp.StatusCode, answer
}
