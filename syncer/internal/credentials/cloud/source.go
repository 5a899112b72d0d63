// Package cloud signs in to AWS, Google Cloud and Azure, for clusters, repositories and the keys of SOPS files.
package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"headway/syncer/model"
)

const (
	callTimeout = 30 * time.Second
	// renewBefore is how long before its end a token is renewed, unless that is more than half of its life.
	renewBefore = 5 * time.Minute
	// pause is the least time from a failure to the next try, and between two renewals after a refusal.
	pause        = 3 * time.Second
	largestReply = 1 << 20
)

// Env has variables that stand before those of the process.
type Env map[string]string

// get returns the first of the variables that is set.
func (e Env) get(names ...string) string {
	for _, name := range names {
		if value := cmp.Or(e[name], os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

// Token is what a request presents. Username is empty for a bearer token.
type Token struct {
	Username, Value string
	Expires         time.Time
}

// Source keeps one identity's token fresh. It is safe for concurrent use.
type Source struct {
	identity string
	fetch    func(context.Context) (Token, error)

	fetching  singleflight.Group
	held      atomic.Pointer[held]
	refusedAt atomic.Pointer[time.Time]
}

type held struct {
	Token
	err     error
	renewAt time.Time
}

// NewSource returns a Source that calls fetch for each new token. identity names it in errors.
func NewSource(identity string, fetch func(context.Context) (Token, error)) *Source {
	return &Source{identity: identity, fetch: fetch}
}

// Token returns one that has not expired. If a renewal fails, the last one serves for as long as it lasts.
func (s *Source) Token(ctx context.Context) (Token, error) {
	if h := s.held.Load(); h != nil && time.Now().Before(h.renewAt) {
		return h.Token, h.err
	}
	select {
	case <-s.fetching.DoChan("", func() (any, error) { s.renew(context.WithoutCancel(ctx)); return nil, nil }):
		h := s.held.Load()
		return h.Token, h.err
	case <-ctx.Done():
		return Token{}, fmt.Errorf("sign in as %s: %w", s.identity, context.Cause(ctx))
	}
}

func (s *Source) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	token, err := s.fetch(ctx)
	if err == nil && token.Value == "" {
		err = errors.New("the answer has no token")
	}
	switch last, now := s.held.Load(), time.Now(); {
	case err == nil:
		s.held.Store(&held{Token: token, renewAt: token.Expires.Add(-min(renewBefore, token.Expires.Sub(now)/2))})
	case last != nil && last.Expires.After(now.Add(pause)):
		s.held.Store(&held{Token: last.Token, renewAt: now.Add(pause)})
	default:
		s.held.Store(&held{err: failure("sign in as "+s.identity, err), renewAt: now.Add(pause)})
	}
}

// Refused says that a server has turned a token down, and reports whether Token may give another.
func (s *Source) Refused(value string) bool {
	h := s.held.Load()
	if h == nil || h.Value != value {
		return true
	}
	if last := s.refusedAt.Load(); last != nil && time.Since(*last) < pause {
		return false
	}
	if s.held.CompareAndSwap(h, &held{}) {
		s.refusedAt.Store(new(time.Now()))
	}
	return true
}

// Transport adds the bearer token to each request. After a 401 it sends the request once more, with a new token.
func (s *Source) Transport(next http.RoundTripper) http.RoundTripper { return transport{s, next} }

type transport struct {
	source *Source
	next   http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, used, err := t.send(req, req.Body)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || req.Body != nil && req.GetBody == nil || !t.source.Refused(used) {
		return resp, err
	}
	_ = resp.Body.Close()
	body := req.Body
	if body != nil {
		if body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, _, err = t.send(req, body)
	return resp, err
}

func (t transport) send(req *http.Request, body io.ReadCloser) (resp *http.Response, used string, err error) {
	token, err := t.source.Token(req.Context())
	if err != nil {
		if body != nil {
			_ = body.Close()
		}
		return nil, "", err
	}
	req = req.Clone(req.Context())
	req.Body = body
	req.Header.Set("Authorization", "Bearer "+token.Value)
	resp, err = t.next.RoundTrip(req)
	return resp, token.Value, err
}

// failure makes one short line of a provider's error.
func failure(doing string, err error) error {
	return fmt.Errorf("%s: %s", doing, model.Shorten(strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "---", "")), " "), 700))
}

// post sends JSON, and reads the JSON of a success. sign, which may be nil, sees the request and its body last.
func post[Reply any](ctx context.Context, via http.RoundTripper, address string, request any, sign func(*http.Request, []byte) error) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Content-Type", "application/json")
	if sign != nil {
		if err := sign(req, body); err != nil {
			return reply, err
		}
	}
	resp, err := via.RoundTrip(req) // No redirect is followed.
	if err != nil {
		return reply, err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(resp.Body, largestReply))
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", req.URL.Host, resp.Status, data)
	}
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(data, &reply)
}
