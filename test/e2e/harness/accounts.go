package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/crypto/bcrypt"

	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// AccountPassword is that of every account that Accounts makes, and then also admin's.
const AccountPassword = "correct horse"

// Accounts returns Options.Setup for local accounts that may sign in and have tokens, a policy, and more keys of argocd-cm.
func Accounts(t scope.T, policy string, settings map[string]string, names ...string) string {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(AccountPassword), bcrypt.MinCost)
	scope.Check(t, err)
	config := map[string]string{"accounts.admin": "apiKey"}
	maps.Copy(config, settings)
	secret := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: argocd-secret}\nstringData:\n  admin.password: %q\n", hash)
	for _, name := range names {
		config["accounts."+name] = "login, apiKey"
		secret += fmt.Sprintf("  accounts.%s.password: %q\n", name, hash)
	}
	return Documents(Settings(config), secret, Policy(policy))
}

// Policy returns the manifest of argocd-rbac-cm.
func Policy(csv string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-rbac-cm}\ndata: {policy.csv: %q}\n", csv)
}

// As returns a client with a new session of one of the Accounts.
func (h *Headway) As(account string) *Client {
	h.t.Helper()
	return h.SignIn(account, AccountPassword)
}

// Issue returns a client with a new API token, made at a path such as /api/v1/account/ada/token.
func (c *Client) Issue(path string) *Client {
	c.h.t.Helper()
	var reply struct{ Token string }
	c.JSON(http.MethodPost, path, nil, &reply)
	return &Client{Token: reply.Token, Header: http.Header{}, h: c.h}
}

// Feed is a websocket or a stream, read in the background until the test ends.
type Feed struct {
	// Code is the status of the answer that opened it, or refused to.
	Code int

	mu    sync.Mutex
	text  strings.Builder
	ended bool
}

// Text returns all that has come so far.
func (f *Feed) Text() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.text.String()
}

// Ended reports whether nothing more will come.
func (f *Feed) Ended() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ended
}

func (f *Feed) run(next func() ([]byte, error)) {
	for ended := false; !ended; {
		data, err := next()
		ended = err != nil
		f.mu.Lock()
		f.text.Write(data)
		f.ended = ended
		f.mu.Unlock()
	}
}

func (c *Client) headers() http.Header {
	header := c.Header.Clone()
	if c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
	}
	return header
}

// Live opens the websocket of a page.
func (c *Client) Live(page string) *Feed {
	t := c.h.t
	t.Helper()
	conn, resp, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(c.h.URL, "http")+"/live?view="+url.QueryEscape(page), c.headers())
	if resp == nil {
		scope.Check(t, err)
		return nil
	}
	defer resp.Body.Close()
	feed := &Feed{Code: resp.StatusCode, ended: err != nil}
	if err == nil {
		context.AfterFunc(t.Context(), func() { _ = conn.Close() })
		go feed.run(func() ([]byte, error) {
			_, data, err := conn.ReadMessage()
			return data, err
		})
	}
	return feed
}

// Stream opens a route whose answer may never end.
func (c *Client) Stream(path string) *Feed {
	t := c.h.t
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.h.URL+path, nil)
	scope.Check(t, err)
	req.Header = c.headers()
	resp, err := httpClient.Transport.RoundTrip(req) //nolint:bodyclose // The reader below closes it.
	scope.Check(t, err)
	feed := &Feed{Code: resp.StatusCode}
	go func() {
		defer resp.Body.Close()
		feed.run(func() ([]byte, error) {
			data := make([]byte, 32<<10)
			n, err := resp.Body.Read(data)
			return data[:n], err
		})
	}()
	return feed
}

// Script runs a shell script that has only the headway binary on its PATH, in a home directory of its own.
func (h *Headway) Script(script string, env ...string) Result {
	h.t.Helper()
	home := h.t.TempDir()
	ctx, cancel := context.WithTimeout(h.t.Context(), 3*sandboxtest.Timeout)
	defer cancel()
	scope.Check(h.t, os.Symlink(Binary(h.t), filepath.Join(home, "headway")))
	cmd := exec.CommandContext(ctx, "/bin/sh", "-euc", script)
	cmd.Dir, cmd.Env = home, append([]string{"PATH=" + home, "HOME=" + home, "GORACE=atexit_sleep_ms=0"}, env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		scope.Check(h.t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}
