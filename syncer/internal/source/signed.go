package source

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Signed is a commit or an annotated tag, as a check of its signature needs it.
type Signed struct {
	// Name is a commit's hash, or a tag's name.
	Name, Author, Message string
	Parents               []string
	// Signature, which may be empty, is of Payload.
	Signature string
	Payload   []byte
}

// Objects reads commits and tags by their hashes. Each is checked against its hash.
type Objects struct{ store *store }

// Read returns a commit or a tag.
func (o Objects) Read(hash string) (Signed, error) {
	encoded, err := o.store.object(plumbing.NewHash(hash))
	if err != nil {
		return Signed{}, err
	}
	var signed Signed
	decoded, err := object.DecodeObject(nil, encoded)
	if err != nil {
		return signed, fmt.Errorf("cannot read %s: %w", hash, err)
	}
	payload := &plumbing.MemoryObject{}
	switch found := decoded.(type) {
	case *object.Commit:
		signed, err = Signed{Name: hash, Author: cut(found.Author.String()), Message: found.Message, Signature: found.PGPSignature}, found.EncodeWithoutSignature(payload)
		for _, parent := range found.ParentHashes {
			signed.Parents = append(signed.Parents, parent.String())
		}
	case *object.Tag:
		signed, err = Signed{Name: cut(found.Name), Author: cut(found.Tagger.String()), Signature: found.PGPSignature}, found.EncodeWithoutSignature(payload)
	default:
		return signed, fmt.Errorf("%s is no commit or tag", hash)
	}
	if err != nil {
		return signed, err
	}
	content, _ := payload.Reader() // It is in memory.
	signed.Payload, err = io.ReadAll(content)
	return signed, err
}

// Objects has the commit of a tree of git. It is false for any other tree.
func (t *Tree) Objects() (Objects, bool) {
	s, ok := t.objects.(*store)
	return Objects{s}, ok
}

// part is what a Spec of git asks for.
type part uint8

const (
	onlyFiles part = iota
	// withTag has the annotated tag whose hash is the Revision.
	withTag
	// onlyHistory has the commits that lead to the Revision, and no files.
	onlyHistory
)

// Tag returns the hash of the annotated tag by which one of names leads to the commit of a tree, and where to read it.
// The hash is empty if there is none. spec names the repository.
func (p *Pass) Tag(ctx context.Context, spec Spec, tree *Tree, names ...string) (string, Objects, error) {
	git, _ := tree.use.repo.driver.(*gitRepo)
	for _, name := range names {
		if spec.Revision = name; name == "" || name == "HEAD" || isFullHash(name) {
			continue
		}
		// This has the name listed. That it leads nowhere now, or elsewhere, is no fault of the commit.
		if _, err := p.Open(ctx, spec); err != nil && !isNotFound(err) {
			return "", Objects{}, err
		}
		found := git.refs.Load().leadingTo(plumbing.NewHash(tree.Revision.ID)).lookUp(name, spec.TagPrefix)
		if found.tip == found.commit {
			continue
		}
		tagged, err := p.Open(ctx, Spec{URL: spec.URL, Revision: found.tip.String(), part: withTag})
		if err != nil {
			return "", Objects{}, err
		}
		if tagged.Revision.ID != tree.Revision.ID {
			return "", Objects{}, fmt.Errorf("%s lists the tag %s for another commit than the tag itself names", git.remote.name, name)
		}
		objects, _ := tagged.Objects()
		return found.tip.String(), objects, nil
	}
	return "", Objects{}, nil
}

// History has all the commits that lead to that of a tree.
func (p *Pass) History(ctx context.Context, tree *Tree) (Objects, error) {
	history, err := p.Open(ctx, Spec{URL: tree.url, Revision: tree.Revision.ID, part: onlyHistory})
	if err != nil {
		return Objects{}, err
	}
	objects, _ := history.Objects()
	return objects, nil
}

// leadingTo returns the refs of one commit. r may be nil.
func (r *refs) leadingTo(commit plumbing.Hash) *refs {
	kept := newRefs()
	if r == nil {
		return kept
	}
	for name, found := range r.byName {
		if found.commit == commit {
			kept.byName[name] = found
		}
	}
	return kept
}

func (g *gitRepo) openPart(ctx context.Context, c call, spec Spec) (*Tree, error) {
	hash := plumbing.NewHash(spec.Revision)
	return c.tree(ctx, fmt.Sprint(spec.part, " ", hash), func(ctx context.Context) (*Tree, error) {
		if spec.part == onlyHistory {
			return g.loadHistory(ctx, c, hash)
		}
		// To the store a tag is one more name for a tree, which is fetched if it is not there.
		tree, err := g.fetchCommit(ctx, c.repo, ref{hash, hash}, byHash)
		if tree == nil && err == nil {
			err = errNoRevision(g.remote.name, spec.Revision)
		}
		return tree, err
	})
}

// ancestry is a store of its own for whole histories, as a commit in the repository's store has all of its files, and no parents.
type ancestry struct {
	mu    sync.Mutex
	store *store
}

func (g *gitRepo) loadHistory(ctx context.Context, c call, commit plumbing.Hash) (*Tree, error) {
	if err := c.repo.listed(ctx, c.since, false); err != nil {
		return nil, err
	}
	a := &g.ancestry
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.store == nil || a.store.retired() {
		a.store = newStore(g.cache.disk.newSpool())
	}
	if _, known := a.store.find(commit); !known {
		req := fetchRequest{wants: []plumbing.Hash{commit}, haves: a.store.recent(), commitsOnly: g.client.canFilter()}
		if err := g.fetchHistory(ctx, c.repo, req, func(pack io.Reader) error { return a.store.addPack(pack, g.hub.limits, commit) }); err != nil {
			return nil, err
		}
	}
	return a.store.tree(commit)
}
