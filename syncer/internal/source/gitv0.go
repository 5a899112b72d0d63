package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

func readGreetingV0(from io.Reader) (*greeting, error) {
	advertised := packp.NewAdvRefs()
	err := advertised.Decode(from)
	if refusal, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return nil, errors.New("it refused: " + cut(refusal.Text))
	}
	if odd, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok && bytes.Contains(odd.Data, []byte("object-format=sha256")) {
		return nil, errSHA256
	}
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, errNotGit
	}
	listed := newRefs()
	for name, tip := range advertised.References {
		commit, peeled := advertised.Peeled[name]
		if !peeled {
			commit = tip
		}
		listed.byName[name] = ref{tip, commit}
	}
	if advertised.Head != nil {
		listed.byName["HEAD"] = ref{*advertised.Head, *advertised.Head}
	}
	for _, link := range advertised.Capabilities.Get(capability.SymRef) {
		if target, ok := strings.CutPrefix(link, "HEAD:"); ok {
			listed.head = target
		}
	}
	return &greeting{capabilities: advertised.Capabilities, refs: listed}, nil
}

// fetchV0 takes up multi_ack, which Azure DevOps demands, and leaves progress messages on: while a server
// prepares a large pack, they may be all that keeps it from counting as silent.
func fetchV0(hello *greeting, ask askFunc, want fetchRequest, read func(pack io.Reader) error) error {
	req := packp.NewUploadPackRequestFromCapabilities(hello.capabilities)
	req.Wants, req.Haves = slices.Clone(want.wants), slices.Clone(want.haves)
	var errs []error
	if want.shallow && hello.capabilities.Supports(capability.Shallow) {
		req.Depth, req.Shallows = packp.DepthCommits(1), slices.Clone(want.haves)
		errs = append(errs, req.Capabilities.Set(capability.Shallow))
	}
	body := &bytes.Buffer{}
	if err := errors.Join(append(errs, req.UploadRequest.Encode(body), req.UploadHaves.Encode(body, false))...); err != nil {
		return err
	}
	return ask(appendLine(body.Bytes(), "done"), func(answer io.Reader) error {
		resp := packp.NewUploadPackResponse(req)
		if err := resp.Decode(io.NopCloser(answer)); err != nil {
			return fmt.Errorf("it refused the fetch: %w", err)
		}
		if req.Capabilities.Supports(capability.Sideband64k) || req.Capabilities.Supports(capability.Sideband) {
			return read(newSideBand(resp))
		}
		return read(resp)
	})
}
