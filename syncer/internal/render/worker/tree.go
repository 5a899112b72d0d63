package worker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

// tree is files that the parent holds. It asks nothing twice.
type tree struct {
	id int
	// name is put before paths in messages. It is empty for the source's own tree.
	name    string
	ask     func(Query) Answer
	answers map[Query]Answer
}

func (b *build) tree(id int, name string) *tree {
	if b.trees[id] == nil {
		b.trees[id] = &tree{id: id, name: name, ask: b.ask, answers: map[Query]Answer{}}
	}
	return b.trees[id]
}

// open gives the tree of another repository.
func (b *build) open(spec source.Spec, name string) (*tree, error) {
	answer := b.ask(Query{Op: Open, Spec: &spec})
	if answer.Err != "" {
		return nil, errors.New(answer.Err)
	}
	return b.tree(answer.Tree, name), nil
}

func (b *build) openURL(url string) (*tree, error) {
	return b.open(source.Spec{Protocol: source.URL, URL: url}, api.Redact(url))
}

func (b *build) download(url string) ([]byte, error) {
	t, err := b.openURL(url)
	if err != nil {
		return nil, err
	}
	if !t.is(source.File, source.URLFile) {
		return nil, fmt.Errorf("%s: the server has no such file, or needs credentials for it", t.name)
	}
	return t.read(source.URLFile)
}

// label names a path for people.
func (t *tree) label(name string) string {
	if t.name == "" {
		return cmp.Or(name, ".")
	}
	return t.name + "/" + name
}

func (t *tree) query(op Op, name string) (Answer, error) {
	q := Query{Op: op, Tree: t.id, Path: name}
	answer, known := t.answers[q]
	if !known {
		answer = t.ask(q)
		t.answers[q] = answer
	}
	if answer.Err != "" {
		return answer, fmt.Errorf("%s: %s", t.label(name), answer.Err)
	}
	return answer, nil
}

func (t *tree) stat(name string) (Answer, error) { return t.query(Stat, name) }

func (t *tree) is(kind source.Kind, name string) bool {
	found, err := t.stat(name)
	return err == nil && found.Kind == kind
}

func (t *tree) list(dir string) ([]source.Entry, error) {
	found, err := t.query(List, dir)
	return found.Entries, err
}

// read gives an error that is fs.ErrNotExist for a missing file, and another for one that only stands for its content.
func (t *tree) read(name string) ([]byte, error) {
	data, err := t.readAnyway(name)
	if err == nil {
		err = t.checkContent(name, data)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (t *tree) readAnyway(name string) ([]byte, error) {
	found, err := t.query(Read, name)
	switch {
	case err != nil:
		return nil, err
	case found.Kind == source.Missing && t.isDangling(name):
		return nil, fmt.Errorf("%s is a symbolic link that leads nowhere; commit its target, or remove it", t.label(name))
	case found.Kind == source.Missing:
		return nil, fmt.Errorf("%s: %w", t.label(name), fs.ErrNotExist)
	case found.Kind != source.File:
		return nil, fmt.Errorf("%s is a directory, not a file", t.label(name))
	}
	return found.Data, nil
}

func (t *tree) text(name string) ([]byte, error) {
	data, err := t.read(name)
	return document.Text(data), err
}

// walk visits all below dir in lexical order, with paths relative to it. It enters the directories for which visit returns true, and no link.
func (t *tree) walk(dir, below string, visit func(name string, kind source.Kind) (bool, error)) error {
	entries, err := t.list(path.Join(dir, below))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, kind := path.Join(below, entry.Name), entry.Kind
		if kind == source.Submodule {
			kind = source.Directory
		}
		enter, err := visit(name, kind)
		if err == nil && enter && kind == source.Directory {
			err = t.walk(dir, name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parentTransport has the parent do a library's downloads.
type parentTransport struct{ b *build }

func (t parentTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	data, err := t.b.download(req.URL.String())
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(data)), Request: req}, nil
}
