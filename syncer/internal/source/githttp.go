package source

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
)

// gitHTTP is git's smart protocol over HTTP.
type gitHTTP struct {
	remote *remote
	// greeted is where the last greeting came from. GitLab redirects a URL that lacks ".git" for that, but not for a request.
	greeted atomic.Pointer[url.URL]
}

func gitHeader(v2 bool) http.Header {
	// Some hosts serve git only to a client that calls itself git, and no cache on the way may answer with old refs.
	header := http.Header{"User-Agent": {gitAgent}, "Cache-Control": {"no-cache"}, "Pragma": {"no-cache"}}
	if v2 {
		header.Set("Git-Protocol", "version=2")
	}
	return header
}

func (g *gitHTTP) converse(ctx context.Context, hello *greeting, v2 bool, talk func(*greeting, askFunc) error) (err error) {
	if hello == nil {
		if hello, err = g.greet(ctx, v2); err != nil {
			return err
		}
	}
	return talk(hello, func(body []byte, read func(io.Reader) error) error {
		header := gitHeader(hello.v2)
		header.Set("Content-Type", "application/x-"+uploadPack+"-request")
		header.Set("Accept", "application/x-"+uploadPack+"-result")
		// A request changes nothing, so it may be sent again if a kept connection turns out to be closed.
		header["Idempotency-Key"] = nil
		to := g.greeted.Load().ResolveReference(&url.URL{Path: "../" + uploadPack})
		resp, err := g.remote.send(ctx, request{url: to, header: header, body: body})
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if err := read(resp.Body); err != nil {
			return err
		}
		drain(resp.Body)
		return nil
	})
}

func (g *gitHTTP) greet(ctx context.Context, v2 bool) (*greeting, error) {
	to := g.remote.url.JoinPath("info/refs")
	to.RawQuery = "service=" + uploadPack
	resp, err := g.remote.send(ctx, request{url: to, header: gitHeader(v2)})
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	hello, err := readGreeting(resp.Body)
	if err != nil {
		return nil, err
	}
	drain(resp.Body)
	g.greeted.Store(resp.Request.URL)
	return hello, nil
}

// drain reads the last few bytes of an answer, so that its connection can be used again.
func drain(body io.Reader) { _, _ = io.CopyN(io.Discard, body, 1024) }
