package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"headway/syncer/model"
)

const (
	storesDir = "git"
	// A record is a type, a size, the content and its hash.
	recordHead = 1 + 8
	recordTail = len(plumbing.ZeroHash)
	// endOfFetch is the type of the record that closes a fetch. Its hash is the commit that was asked for.
	endOfFetch = plumbing.ObjectType(0x7f)

	mostHaves           = 8
	leastCachedEntries  = 20_000
	mostCachedEntries   = 100_000
	largestTreeObject   = 64 << 20
	keepUnusedStore     = 24 * time.Hour
	smallestWorthAReset = 64 << 20
)

// store is the git objects of one repository, whole and uncompressed, in a file that only grows.
// Only what a finished fetch brought counts, so a commit that is there has all its files. Every read checks the hash.
type store struct {
	data   *os.File
	opened time.Time
	gone   atomic.Bool

	// These belong to the one writer.
	size, largestFetch int64
	commits            []plumbing.Hash

	mu    sync.RWMutex
	index map[plumbing.Hash]extent
	// Listings move from old to young when used. When young is full, old is dropped.
	young, old map[string]*Listing
	youngSize  int
}

// extent is where the content of an object is.
type extent struct {
	offset, size int64
	kind         plumbing.ObjectType
}

func openStore(path string) (*store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Clean(path), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &store{data: file, opened: time.Now(), index: map[plumbing.Hash]extent{}, young: map[string]*Listing{}}
	s.scan()
	return s, file.Truncate(s.size)
}

// scan reads the index back. It stops at the first record that makes no sense, which is where a crash left off.
func (s *store) scan() {
	r := bufio.NewReaderSize(s.data, 256<<10)
	fetched := map[plumbing.Hash]extent{}
	for offset := int64(0); ; {
		var head [recordHead]byte
		var hash plumbing.Hash
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return
		}
		at := extent{offset + recordHead, int64(binary.BigEndian.Uint64(head[1:]) & (1<<48 - 1)), plumbing.ObjectType(head[0] & 0x7f)}
		if _, err := r.Discard(int(at.size)); err != nil {
			return
		}
		if _, err := io.ReadFull(r, hash[:]); err != nil || at.kind != endOfFetch && !at.kind.Valid() {
			return
		}
		if offset = at.offset + at.size + int64(recordTail); at.kind != endOfFetch {
			fetched[hash] = at
			continue
		}
		s.accept(fetched, hash, offset)
		clear(fetched)
	}
}

func (s *store) accept(fetched map[plumbing.Hash]extent, commit plumbing.Hash, end int64) {
	s.largestFetch, s.size = max(s.largestFetch, end-s.size), end
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.index, fetched)
	if s.index[commit].kind == plumbing.CommitObject {
		s.commits = append(s.commits[max(0, len(s.commits)-mostHaves+1):], commit)
	}
}

// recent returns the commits that were fetched last, which the next one is likely to resemble.
func (s *store) recent() []plumbing.Hash { return slices.Clone(s.commits) }

func (s *store) find(hash plumbing.Hash) (extent, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	at, ok := s.index[hash]
	return at, ok
}

func (s *store) commitsWith(prefix string) (found []plumbing.Hash) {
	if len(prefix) == 2*recordTail {
		if at, _ := s.find(plumbing.NewHash(prefix)); at.kind == plumbing.CommitObject || at.kind == plumbing.TagObject {
			found = append(found, plumbing.NewHash(prefix))
		}
		return found
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for hash, at := range s.index {
		if at.kind == plumbing.CommitObject && strings.HasPrefix(hash.String(), prefix) {
			found = append(found, hash)
		}
	}
	return found
}

func (s *store) retired() bool { return s.gone.Load() }

// retire has the next download start a new file. Trees of this one stay readable until they are let go.
func (s *store) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.gone.Load() {
		_ = os.Remove(s.data.Name())
		s.gone.Store(true)
	}
}

func (s *store) tidy(now time.Time) {
	_ = os.Chtimes(s.data.Name(), now, now)
	// The hour keeps a repository whose live commits are this large from being fetched without end.
	if s.size > 3*s.largestFetch+smallestWorthAReset && now.Sub(s.opened) > time.Hour {
		s.retire()
	}
}

func removeOldStores(dir string, now time.Time) {
	entries, _ := os.ReadDir(filepath.Join(dir, storesDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > keepUnusedStore {
			_ = os.Remove(filepath.Join(dir, storesDir, entry.Name()))
		}
	}
}

func (s *store) read(hash plumbing.Hash, most int64) (plumbing.ObjectType, []byte, error) {
	at, ok := s.find(hash)
	if at.size > most {
		return 0, nil, errTooLarge
	}
	data := make([]byte, at.size)
	if _, err := s.data.ReadAt(data, at.offset); !ok || err != nil || plumbing.ComputeHash(at.kind, data) != hash {
		s.retire()
		return 0, nil, ErrDamaged
	}
	return at.kind, data, nil
}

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
	return &Tree{Revision: revision, objects: s, root: string(commit.TreeHash[:])}, nil
}

// cut keeps text from a commit to a size that a status can hold.
func cut(text string) string {
	return strings.Clone(strings.ToValidUTF8(strings.TrimSpace(text[:min(len(text), 200)]), ""))
}

func (s *store) folder(id string) (*Listing, error) {
	s.mu.RLock()
	listing, older := s.young[id], s.old[id]
	s.mu.RUnlock()
	if listing != nil {
		return listing, nil
	}
	if listing = older; listing == nil {
		var err error
		if listing, err = s.decodeFolder(plumbing.Hash([]byte(id))); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Each commit to a large repository brings a new copy of its widest folders, so the bound follows its size.
	if s.youngSize += len(listing.Entries) + 1; s.youngSize > max(leastCachedEntries, min(2*len(s.index), mostCachedEntries)) {
		s.young, s.old, s.youngSize = map[string]*Listing{}, s.young, len(listing.Entries)
	}
	s.young[id] = listing
	return listing, nil
}

func (s *store) decodeFolder(hash plumbing.Hash) (*Listing, error) {
	encoded, err := s.object(hash)
	if err != nil {
		return nil, err
	}
	var tree object.Tree
	if err := tree.Decode(encoded); err != nil {
		return nil, errors.Join(fmt.Errorf("the folder %s cannot be read", hash), err)
	}
	entries := make([]Entry, 0, len(tree.Entries))
	for _, found := range tree.Entries {
		entry := Entry{Name: found.Name, Kind: kindOf(found.Mode), id: string(found.Hash[:])}
		if entry.Name != "." && entry.Name != ".." && !strings.Contains(entry.Name, "/") {
			entries = append(entries, entry)
		}
	}
	return newListing(entries), nil
}

func kindOf(mode filemode.FileMode) Kind {
	switch mode {
	case filemode.Dir:
		return Folder
	case filemode.Symlink:
		return Link
	case filemode.Submodule:
		return Submodule
	default:
		return File
	}
}
