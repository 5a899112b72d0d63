package source

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"path"

	"github.com/go-git/go-git/v5/config"
)

// Lend marks a spec that t refers to. A git repository may then use the credentials of t, if it has none and is on the same origin.
func (t *Tree) Lend(spec Spec) Spec {
	if spec.reached = true; spec.Protocol == Git {
		spec.parent = t.credentialsOf
	}
	return spec
}

// submodule opens the commit that the tree pins at dir, under the same rules as the tree itself.
func (t *Tree) submodule(ctx context.Context, dir, commit string) (*Tree, error) {
	if inner := t.submodules[dir]; inner != nil {
		return inner, nil
	}
	url, err := t.submoduleURL(dir)
	if err != nil {
		return nil, err
	}
	inner, err := t.pass.Open(ctx, t.Lend(Spec{URL: url, Revision: hex.EncodeToString([]byte(commit))}))
	if err != nil {
		return nil, err
	}
	if t.submodules == nil {
		t.submodules = map[string]*Tree{}
	}
	t.submodules[dir] = inner
	return inner, nil
}

func (t *Tree) submoduleURL(dir string) (string, error) {
	top, err := t.objects.directory(t.root)
	if err != nil {
		return "", err
	}
	modules := config.NewModules()
	if entry := top.find(".gitmodules"); entry.Kind == File {
		data, err := t.objects.file(entry.id, 1<<20)
		if err == nil {
			err = modules.Unmarshal(data)
		}
		if err != nil {
			return "", fmt.Errorf(".gitmodules: %w", err)
		}
	}
	for _, module := range modules.Submodules {
		if path.Clean(module.Path) == dir {
			return relativeURL(t.url, module.URL), nil
		}
	}
	return "", errors.New(".gitmodules does not name its repository; add it there, or remove the entry with git rm --cached")
}
