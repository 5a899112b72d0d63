package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

const uploadPack = "git-upload-pack"

// gitWire carries git's protocol. go-git's own transports cannot ask for a thin pack, and without one a server
// answers each shallow fetch with the whole tree again.
type gitWire interface {
	advertised(ctx context.Context) (*packp.AdvRefs, error)
	// exchange asks for a pack, and has read take the answer.
	exchange(ctx context.Context, known *capability.List, w wish, read answerFunc) error
}

type answerFunc func(req *packp.UploadPackRequest, answer io.Reader) error

// wish is what a fetch asks for. If it is shallow, neither wants nor haves include their history.
type wish struct {
	wants, haves []plumbing.Hash
	shallow      bool
}

// encode takes up multi_ack, which Azure DevOps demands, and leaves progress messages on: while a server
// prepares a large pack, they may be all that keeps it from counting as silent.
func (w wish) encode(server *capability.List) (*packp.UploadPackRequest, *bytes.Buffer, error) {
	req := packp.NewUploadPackRequestFromCapabilities(server)
	req.Wants, req.Haves = slices.Clone(w.wants), slices.Clone(w.haves)
	var errs []error
	if w.shallow && server.Supports(capability.Shallow) {
		req.Depth, req.Shallows = packp.DepthCommits(1), slices.Clone(w.haves)
		errs = append(errs, req.Capabilities.Set(capability.Shallow))
	}
	body := &bytes.Buffer{}
	errs = append(errs, req.UploadRequest.Encode(body), req.UploadHaves.Encode(body, false), pktline.NewEncoder(body).EncodeString("done\n"))
	return req, body, errors.Join(errs...)
}

// packOf skips what comes before the pack in an answer.
func packOf(req *packp.UploadPackRequest, answer io.Reader) (io.Reader, error) {
	resp := packp.NewUploadPackResponse(req)
	if err := resp.Decode(io.NopCloser(answer)); err != nil {
		return nil, fmt.Errorf("it refused the fetch: %w", err)
	}
	switch {
	case req.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, resp), nil
	case req.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, resp), nil
	}
	return resp, nil
}

func readRefs(r io.Reader) (*packp.AdvRefs, error) {
	advertised := packp.NewAdvRefs()
	err := advertised.Decode(r)
	if err == nil || errors.Is(err, packp.ErrEmptyAdvRefs) {
		return advertised, nil
	}
	if refusal, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return nil, errors.New("it refused: " + cut(refusal.Text))
	}
	if odd, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok && bytes.Contains(odd.Data, []byte("object-format=sha256")) {
		return nil, errors.New("it names its objects by SHA-256, which is not supported")
	}
	// Azure DevOps and sign-on proxies answer bad credentials with a sign-in page.
	return nil, errors.New("it does not answer as a git repository does; check the URL and the credentials")
}

// gitHTTP is git's smart protocol over HTTP.
type gitHTTP struct {
	remote *remote
	// listed is where the last list came from. GitLab redirects a URL that lacks ".git" for a list, but not for a fetch.
	listed atomic.Pointer[url.URL]
}

// Some hosts serve git only to a client that calls itself git.
func gitHeader() http.Header { return http.Header{"User-Agent": {"git/2.0 (headway)"}} }

func (g *gitHTTP) advertised(ctx context.Context) (*packp.AdvRefs, error) {
	to := g.remote.url.JoinPath("info/refs")
	to.RawQuery = "service=" + uploadPack
	resp, err := g.remote.send(ctx, request{url: to, header: gitHeader()})
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	advertised, err := readRefs(resp.Body)
	if err != nil {
		return nil, err
	}
	drain(resp.Body)
	g.listed.Store(resp.Request.URL)
	return advertised, nil
}

func (g *gitHTTP) exchange(ctx context.Context, known *capability.List, w wish, read answerFunc) error {
	req, body, err := w.encode(known)
	if err != nil {
		return err
	}
	header := gitHeader()
	header.Set("Content-Type", "application/x-"+uploadPack+"-request")
	header.Set("Accept", "application/x-"+uploadPack+"-result")
	// A fetch changes nothing, so it may be sent again if a kept connection turns out to be closed.
	header["Idempotency-Key"] = nil
	to := g.listed.Load().ResolveReference(&url.URL{Path: "../" + uploadPack})
	resp, err := g.remote.send(ctx, request{url: to, header: header, body: body})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := read(req, resp.Body); err != nil {
		return err
	}
	drain(resp.Body)
	return nil
}

// drain reads the last few bytes of an answer, so that its connection can be used again.
func drain(body io.Reader) { _, _ = io.CopyN(io.Discard, body, 1024) }
