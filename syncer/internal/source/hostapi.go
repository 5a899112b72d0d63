package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials"
	"headway/syncer/model"
)

// longestAPIAnswer is above a page of the longest comments.
const longestAPIAnswer = 64 << 20

// HostAPI calls the API of a git repository's host, under that repository's TLS and proxy settings. It must be closed.
type HostAPI struct {
	hub *Hub
	at  *remote
}

// HostAPI makes no call.
func (h *Hub) HostAPI(s *settings.Snapshot, repo settings.Repository) (*HostAPI, error) {
	at, err := newRemote(Spec{URL: repo.URL}, repo, s)
	if err != nil {
		return nil, err
	}
	at.rateLimits = &h.rateLimits
	return &HostAPI{h, at}, nil
}

// Close ends its connections.
func (a *HostAPI) Close() { a.at.close() }

// Repository is the address of the repository itself, with no password.
func (a *HostAPI) Repository() url.URL { return *a.at.url }

// Token is what the repository is read with.
func (a *HostAPI) Token(ctx context.Context) (token credentials.Token, err error) {
	err = metered(ctx, a.hub.limits, func(ctx context.Context) (err error) {
		token, err = a.at.tokens.Token(ctx)
		return err
	})
	return token, err
}

// Call sends body as JSON, and decodes the answer into reply. Either may be nil.
// An answer of 404 is model.NotFound, one of 403 model.Refused, and one of 400 model.Invalid.
func (a *HostAPI) Call(ctx context.Context, token credentials.Token, method, address string, body, reply any) error {
	var sent []byte
	if body != nil {
		var err error
		if sent, err = json.Marshal(body); err != nil {
			return err
		}
	}
	err := metered(ctx, a.hub.limits, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(sent))
		if err != nil {
			return withoutURL(err)
		}
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
		token.Authorize(req)
		resp, err := a.at.do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.Request.Method != method {
			return errors.New("it redirects, which turns a write into a read; set pullRequestsAPI to the address that it leads to")
		}
		if reply == nil {
			return nil
		}
		if json.NewDecoder(io.LimitReader(resp.Body, longestAPIAnswer)).Decode(reply) != nil {
			return errors.New("its answer is not that of the API")
		}
		return nil
	})
	status, _ := errors.AsType[statusError](err)
	if code, ok := map[int]model.Code{http.StatusNotFound: model.NotFound, http.StatusForbidden: model.Refused, http.StatusBadRequest: model.Invalid}[status.code]; ok {
		return model.Errorf(code, "%w", err)
	}
	return err
}
