package source

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"headway/syncer/model"
)

const (
	leastCachedEntries = 20_000
	mostCachedEntries  = 100_000
	largestTreeObject  = 64 << 20
)

func (s *store) file(id string, most int64) ([]byte, error) {
	_, data, err := s.read(plumbing.Hash([]byte(id)), most)
	return data, err
}

func (s *store) object(hash plumbing.Hash) (*plumbing.MemoryObject, error) {
	kind, data, err := s.read(hash, largestTreeObject)
	if err != nil {
		return nil, err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	_, err = bytes.NewReader(data).WriteTo(encoded)
	return encoded, err
}

// tree opens a commit, or a tag of one.
func (s *store) tree(hash plumbing.Hash) (*Tree, error) {
	encoded, err := s.object(hash)
	if err != nil {
		return nil, err
	}
	if tag := (object.Tag{}); tag.Decode(encoded) == nil {
		return s.tree(tag.Target)
	}
	var commit object.Commit
	if err := commit.Decode(encoded); err != nil {
		return nil, fmt.Errorf("%s is not a commit: %w", hash, err)
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	revision := model.Revision{ID: hash.String(), Message: cut(subject), Author: cut(commit.Author.Name), Time: commit.Committer.When.UTC()}
	about := &Commit{Author: cut(commit.Author.String()), Message: cutAt(commit.Message, longestMessage), AuthoredAt: commit.Author.When.UTC()}
	return &Tree{Revision: revision, Commit: about, objects: s, root: string(commit.TreeHash[:])}, nil
}

func cut(text string) string { return cutAt(text, 200) }

const longestMessage = 16 << 10

func cutAt(text string, length int) string {
	return strings.Clone(strings.ToValidUTF8(strings.TrimSpace(text[:min(len(text), length)]), ""))
}
func (s *store) directory(id string) (*Listing, error) {
	s.mu.RLock()
	listing, older := s.young[id], s.old[id]
	s.mu.RUnlock()
	if listing != nil {
		return listing, nil
	}
	if listing = older; listing == nil {
		var err error
		if listing, err = s.decodeDirectory(plumbing.Hash([]byte(id))); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Each commit to a large repository brings a new copy of its widest directories, so the bound follows its size.
	if s.youngSize += len(listing.Entries) + 1; s.youngSize > max(leastCachedEntries, min(2*len(s.index), mostCachedEntries)) {
		s.young, s.old, s.youngSize = map[string]*Listing{}, s.young, len(listing.Entries)
	}
	s.young[id] = listing
	return listing, nil
}

func (s *store) decodeDirectory(hash plumbing.Hash) (*Listing, error) {
	encoded, err := s.object(hash)
	if err != nil {
		return nil, err
	}
	var tree object.Tree
	if err := tree.Decode(encoded); err != nil {
		return nil, errors.Join(fmt.Errorf("the directory %s cannot be read", hash), err)
	}
	entries := make([]Entry, 0, len(tree.Entries))
	for _, found := range tree.Entries {
		entry := Entry{Name: found.Name, Kind: kindOf(found.Mode), id: string(found.Hash[:]), executable: found.Mode == filemode.Executable}
		if entry.Name != "." && entry.Name != ".." && !strings.Contains(entry.Name, "/") {
			entries = append(entries, entry)
		}
	}
	return newListing(entries), nil
}

func kindOf(mode filemode.FileMode) Kind {
	switch mode {
	case filemode.Dir:
		return Directory
	case filemode.Symlink:
		return Link
	case filemode.Submodule:
		return Submodule
	default:
		return File
	}
}
