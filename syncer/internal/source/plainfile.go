package source

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
)

// document is one downloaded file, with what is needed to ask whether it has changed.
type document struct {
	*archive
	id, etag string
}

func (d *document) reader() *io.SectionReader { return d.open(d.id) }

// get returns last itself if the server has nothing newer.
func (s scratch) get(ctx context.Context, at *remote, from *url.URL, last *document) (*document, error) {
	header := http.Header{}
	if last != nil && last.etag != "" {
		header.Set("If-None-Match", last.etag)
	}
	resp, err := at.send(ctx, request{url: from, header: header})
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNotModified && last != nil {
		return last, nil
	}
	next := &document{archive: s.newArchive(), etag: resp.Header.Get("ETag")}
	if next.id, err = next.add(resp.Body); err == nil {
		err = next.data.Flush()
	}
	if err != nil || last != nil && last.id == next.id {
		next.data.close()
		return last, err
	}
	return next, nil
}

// plainFile is a URL that a render reads, such as a values file. It is polled as a repository is.
type plainFile struct {
	remote  *remote
	scratch scratch
	last    *document // only list uses it
	tree    atomic.Pointer[Tree]
}

func (f *plainFile) check(ctx context.Context) error {
	_, err := f.list(ctx)
	return err
}

func (f *plainFile) list(ctx context.Context) (concerned, error) {
	next, err := f.scratch.get(ctx, f.remote, f.remote.url, f.last)
	// Kustomize tries the URL of a repository as a file first, so a refusal is an answer rather than a fault.
	if status, ok := errors.AsType[statusError](err); ok && status.code < 500 && status.code != http.StatusRequestTimeout {
		next, err = nil, nil
	}
	if err != nil || next == f.last && f.tree.Load() != nil {
		return nil, err
	}
	files, top := &archive{directories: map[string]*Listing{}}, newDraft()
	if next != nil {
		files, top.files[URLFile] = next.archive, Entry{Name: URLFile, Kind: File, id: next.id}
	}
	f.last = next
	f.tree.Store(&Tree{objects: files, root: files.seal(top)})
	return everyone, nil
}

func (f *plainFile) open(ctx context.Context, c call, _ Spec) (*Tree, error) {
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	return f.tree.Load(), nil
}
