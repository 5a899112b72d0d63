package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Client calls Headway over HTTP. It follows no redirect.
type Client struct {
	// Token, if set, is sent as a bearer token.
	Token string
	// Header is added to every request.
	Header http.Header

	h *Headway
}

// Response is a whole answer.
type Response struct {
	Code   int
	Header http.Header
	Body   string
}

var httpClient = &http.Client{
	Timeout:       sandboxtest.Timeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	// A kept connection would be stale after a restart, and would count as one that Headway leaks.
	Transport: &http.Transport{DisableKeepAlives: true},
}

// Anonymous returns a client that is signed out.
func (h *Headway) Anonymous() *Client { return &Client{Header: http.Header{}, h: h} }

// Password returns the first password of admin. A Headway that may not write keeps it in its data directory.
func (h *Headway) Password() (password string) {
	h.t.Helper()
	h.Eventually("the first password", func() bool {
		const ref = "Secret/argocd-initial-admin-secret"
		if h.Kube.Exists(ref) {
			var secret corev1.Secret
			h.Kube.Read(ref, &secret)
			password = string(secret.Data["password"])
		} else if data, err := os.ReadFile(filepath.Join(h.DataDir, "initial-admin-password")); err == nil {
			password = strings.TrimSpace(string(data))
		}
		return password != ""
	})
	return password
}

// SignIn returns a client with a new session.
func (h *Headway) SignIn(username, password string) *Client {
	h.t.Helper()
	var session struct{ Token string }
	client := h.Anonymous()
	client.JSON(http.MethodPost, "/api/v1/session", map[string]string{"username": username, "password": password}, &session)
	client.Token = session.Token
	return client
}

// Admin returns a client that is signed in as admin. All such clients share one session.
func (h *Headway) Admin() *Client {
	h.t.Helper()
	h.run.signIn.Lock()
	defer h.run.signIn.Unlock()
	if h.run.token == "" {
		h.run.token = h.SignIn("admin", h.Password()).Token
	}
	return &Client{Token: h.run.token, Header: http.Header{}, h: h}
}

// Try sends a request. The body is nil, a url.Values for a form, a string of JSON, or a value to
// send as JSON.
func (c *Client) Try(method, path string, body any) (Response, error) {
	contentType, content := "application/json", ""
	switch body := body.(type) {
	case nil:
	case string:
		content = body
	case url.Values:
		contentType, content = "application/x-www-form-urlencoded", body.Encode()
	default:
		data, err := json.Marshal(body)
		if err != nil {
			return Response{}, err
		}
		content = string(data)
	}
	req, err := http.NewRequestWithContext(c.h.t.Context(), method, c.h.URL+path, strings.NewReader(content))
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Content-Type", contentType)
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for name, values := range c.Header {
		req.Header[name] = values
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return Response{Code: resp.StatusCode, Header: resp.Header, Body: string(data)}, err
}

// Do is Try for a request that must get an answer, of any status.
func (c *Client) Do(method, path string, body any) Response {
	c.h.t.Helper()
	resp, err := c.Try(method, path, body)
	scope.Check(c.h.t, err)
	return resp
}

// Get returns the body of a page that must answer 200.
func (c *Client) Get(path string) string {
	c.h.t.Helper()
	return c.mustSucceed(http.MethodGet, path, nil)
}

// JSON sends a request that must succeed, and decodes the answer into reply, unless that is nil.
func (c *Client) JSON(method, path string, body, reply any) {
	c.h.t.Helper()
	if answer := c.mustSucceed(method, path, body); reply != nil {
		scope.Check(c.h.t, json.Unmarshal([]byte(answer), reply))
	}
}

func (c *Client) mustSucceed(method, path string, body any) string {
	c.h.t.Helper()
	resp := c.Do(method, path, body)
	if resp.Code >= http.StatusMultipleChoices {
		c.h.t.Fatalf("%s %s answered %d: %.2000s", method, path, resp.Code, resp.Body)
	}
	return resp.Body
}

// Webhook tells Headway of a push to a repository, as GitHub would. While Headway is stopped it does nothing.
func (h *Headway) Webhook(repoURL string) {
	h.t.Helper()
	if h.Process() != nil {
		scope.Check(h.t, h.TryWebhook(repoURL))
	}
}

// TryWebhook is Webhook for a server that may not be listening.
func (h *Headway) TryWebhook(repoURL string) error {
	client := h.Anonymous()
	client.Header.Set("X-GitHub-Event", "push")
	resp, err := client.Try(http.MethodPost, "/api/webhook", map[string]any{
		"ref":        "refs/heads/main",
		"repository": map[string]string{"html_url": strings.TrimSuffix(repoURL, ".git"), "clone_url": repoURL, "default_branch": "main"},
	})
	if err == nil && resp.Code >= http.StatusMultipleChoices {
		err = fmt.Errorf("the webhook was answered with %d: %s", resp.Code, resp.Body)
	}
	return err
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the headway binary with these arguments, an empty PATH, and a home directory of this Headway's.
func (h *Headway) Run(args ...string) Result {
	h.t.Helper()
	cmd := h.command(args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		scope.Check(h.t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}
