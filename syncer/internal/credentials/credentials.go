// Package credentials turns what a repository's Secret holds into what a request presents.
package credentials

import (
	"cmp"
	"context"
	"net/http"

	"headway/syncer/internal/config/settings"
)

// Token is what one request presents. The zero value is anonymous.
type Token struct{ Username, Password, Bearer string }

// Authorize sets a request's header.
func (t Token) Authorize(req *http.Request) {
	switch {
	case t.Bearer != "":
		req.Header.Set("Authorization", "Bearer "+t.Bearer)
	case t.Username != "" || t.Password != "":
		req.SetBasicAuth(cmp.Or(t.Username, "x-access-token"), t.Password)
	}
}

// Source gives tokens. It is safe for concurrent use, and is asked before each request.
type Source interface {
	Token(ctx context.Context) (Token, error)
	// Refused says that a host has turned the last token down, so that a source that can fetch another does.
	Refused()
}

// Send makes a request under the repository's TLS and proxy settings. An answer that is no success is an error.
type Send func(*http.Request) (*http.Response, error)

// ForRepository returns the source for a git or Helm repository, whose URL has this path.
func ForRepository(c settings.Credentials, path string, send Send) Source {
	if c.GitHubAppPrivateKey != "" {
		return &gitHubApp{config: c, path: path, send: send}
	}
	return static{c.Username, c.Password, c.BearerToken}
}

// ForRegistry returns the source for an OCI registry.
func ForRegistry(c settings.Credentials) Source { return static{c.Username, c.Password, c.BearerToken} }

type static Token

func (s static) Token(context.Context) (Token, error) { return Token(s), nil }
func (static) Refused()                               {}
