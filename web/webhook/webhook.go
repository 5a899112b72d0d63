// Package webhook takes a git host's notice of a push or a pull request, and asks for the repository to be read again.
//
// Nothing in a body is believed but the names of the repository and the number of a pull request,
// so a forged one can cause an early poll, or a plan to be made again, and no more.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"headway/syncer/model"
)

const (
	defaultMaxMegabytes = 50
	// Any number of ordinary bodies may be read at once, but only a few large ones, which bounds their memory.
	ordinaryBytes = 256 << 10
	largeAtOnce   = 2
	readWithin    = 30 * time.Second
)

// Engine is what a webhook can ask for.
type Engine interface {
	// Access gives the present settings, or nil before they have been read.
	Access() *model.Access
	RefreshRepositories(urls []string)
	PullRequestChanged(ctx context.Context, urls []string, number int64) error
}

type handler struct {
	engine Engine
	large  chan struct{}
}

// Handler serves POST /api/webhook.
func Handler(engine Engine) http.Handler {
	return &handler{engine: engine, large: make(chan struct{}, largeAtOnce)}
}

// refusal is an answer other than 200. Its text is fixed, and never has anything from the request.
type refusal struct {
	status int
	text   string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refused := h.serve(w, r); refused != nil {
		http.Error(w, refused.text, refused.status)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) *refusal {
	access := h.engine.Access()
	if access == nil {
		return &refusal{http.StatusServiceUnavailable, "Headway has not read its settings yet."}
	}
	from := providerOf(r.Header)
	if from == nil {
		return &refusal{http.StatusBadRequest, "Unknown webhook event: no header of GitHub, GitLab, Gitea, Bitbucket or Azure DevOps."}
	}
	body, done, refused := h.read(w, r, maxBytes(access))
	defer done()
	if refused != nil {
		return refused
	}
	if key := from.verify(r, body, secrets{access}); key != "" {
		return &refusal{http.StatusUnauthorized, fmt.Sprintf("The request does not match %s in argocd-secret.", key)}
	}
	told, refused := from.read(r, body)
	if len(told.urls) > 0 {
		h.engine.RefreshRepositories(told.urls)
	}
	if told.pull > 0 && h.engine.PullRequestChanged(r.Context(), told.urls, told.pull) != nil {
		return &refusal{http.StatusServiceUnavailable, "The pull request cannot be planned now. Send this again."}
	}
	return refused
}

func maxBytes(access *model.Access) int64 {
	megabytes, _ := strconv.ParseInt(access.Config["webhook.maxPayloadSizeMB"], 10, 32)
	return cmp.Or(max(megabytes, 0), defaultMaxMegabytes) << 20
}

// read returns the body. done must be called when it is no longer held.
func (h *handler) read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, done func(), refused *refusal) {
	done = func() {}
	tooLarge := &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is larger than %d MB, the limit in webhook.maxPayloadSizeMB.", limit>>20)}
	if r.ContentLength > limit {
		return nil, done, tooLarge
	}
	// A writer that has no deadlines is one in a test.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readWithin))
	limited := http.MaxBytesReader(w, r.Body, limit)
	body, err := io.ReadAll(io.LimitReader(limited, ordinaryBytes))
	if err == nil && len(body) == ordinaryBytes {
		select {
		case h.large <- struct{}{}:
			done = func() { <-h.large }
		default:
			return nil, done, &refusal{http.StatusTooManyRequests, "Too many large webhooks at once. Send it again."}
		}
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), limited))
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, done, tooLarge
	}
	if err != nil {
		return nil, done, &refusal{http.StatusBadRequest, "The body was cut short."}
	}
	return body, done, nil
}
