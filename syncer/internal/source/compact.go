package source

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const smallestWorthCompacting = 4 << 20

// overgrown says whether the store has doubled since it was filled or compacted. Compacting no sooner
// keeps its cost in proportion to what was fetched.
func (s *store) overgrown() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.size > s.largestFetch+max(s.largestFetch, smallestWorthCompacting)
}

// extract returns a batch of these commits and their files, with none of their history.
func (s *store) extract(commits []plumbing.Hash) (*batch, error) {
	live := map[plumbing.Hash]located{}
	for _, commit := range commits {
		// A commit that is not here belongs to a retired store.
		if _, ok := s.find(commit); !ok {
			continue
		}
		if err := s.mark(commit, live); err != nil {
			return nil, err
		}
	}
	b := newBatch(s.disk)
	// In the order of the file, a base comes before its deltas.
	for _, at := range slices.SortedFunc(maps.Values(live), func(a, b located) int { return cmp.Compare(a.offset, b.offset) }) {
		base, err := at.base()
		if _, kept := live[base]; err == nil && (kept || !at.isDelta()) {
			b.include(at)
			continue
		}
		content, err := s.open(at)
		if err == nil {
			err = b.addWhole(at.hash, at.kind, content)
			content.close()
		}
		if err != nil {
			b.data.close()
			return nil, err
		}
	}
	return b, nil
}

// mark adds a commit and all of its files to live.
func (s *store) mark(commit plumbing.Hash, live map[plumbing.Hash]located) error {
	for queue := []plumbing.Hash{commit}; len(queue) > 0; queue = queue[1:] {
		at, ok := s.find(queue[0])
		if !ok {
			return ErrDamaged
		}
		if _, seen := live[at.hash]; seen {
			continue
		}
		if live[at.hash] = at; at.kind == plumbing.BlobObject {
			continue
		}
		encoded, err := s.object(at.hash)
		if err != nil {
			return err
		}
		decoded, err := object.DecodeObject(nil, encoded)
		switch o := decoded.(type) {
		case *object.Commit:
			queue = append(queue, o.TreeHash)
		case *object.Tag:
			queue = append(queue, o.Target)
		case *object.Tree:
			for _, entry := range o.Entries {
				if kindOf(entry.Mode) != Submodule {
					queue = append(queue, entry.Hash)
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
