package source

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	storesDir       = "git"
	mostHaves       = 8
	keepUnusedStore = 24 * time.Hour
)

// store is the git objects of one repository, compressed and as deltas, in a file that only grows.
// Only what a finished fetch brought counts, so a commit that is there has all its files. Every read checks the hash.
type store struct {
	disk *disk
	data *spool
	gone atomic.Bool
	// adding is held while a batch is copied in, and never while the network is waited for.
	adding sync.Mutex

	mu                 sync.RWMutex
	index              map[plumbing.Hash]record
	size, largestFetch int64
	commits            []plumbing.Hash
	// Listings move from old to young when used. When young is full, old is dropped.
	young, old map[string]*Listing
	youngSize  int
}

// newStore reads what data holds already.
func newStore(data *spool) *store {
	s := &store{disk: data.disk, data: data, index: map[plumbing.Hash]record{}, young: map[string]*Listing{}}
	s.scan()
	s.data.truncate(s.size)
	return s
}

// scan reads the index back. It stops at the first record that makes no sense, which is where a crash left off.
func (s *store) scan() {
	from := bufio.NewReaderSize(s.data.reader(), spoolChunk)
	fetched := map[plumbing.Hash]record{}
	for offset := int64(0); ; {
		r, hash, base, ok := scanRecord(from, offset)
		if !ok {
			return
		}
		if offset = r.offset + r.length + hashField; r.kind == endOfFetch {
			s.accept(fetched, offset, hash)
			clear(fetched)
		} else if _, known := s.findAmong(fetched, hash); !known {
			if fetched[hash], ok = s.withDepth(fetched, r, base); !ok {
				return
			}
		}
	}
}

// findAmong also looks at the records of a fetch that is not accepted yet.
func (s *store) findAmong(fetched map[plumbing.Hash]record, hash plumbing.Hash) (record, bool) {
	if r, ok := fetched[hash]; ok {
		return r, true
	}
	at, ok := s.find(hash)
	return at.record, ok
}

// withDepth returns false for a delta that has no base.
func (s *store) withDepth(fetched map[plumbing.Hash]record, r record, base plumbing.Hash) (record, bool) {
	if !r.isDelta() {
		return r, true
	}
	below, ok := s.findAmong(fetched, base)
	r.depth = below.depth + 1
	return r, ok && below.depth < math.MaxUint8
}

func (s *store) accept(fetched map[plumbing.Hash]record, end int64, commit plumbing.Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.largestFetch, s.size = max(s.largestFetch, end-s.size), end
	maps.Copy(s.index, fetched)
	if s.index[commit].kind == plumbing.CommitObject {
		s.commits = append(s.commits[max(0, len(s.commits)-mostHaves+1):], commit)
	}
}

// add takes in all of a batch or none of it. commit is the one that it was fetched for, if any.
func (s *store) add(b *batch, commit plumbing.Hash) error {
	s.adding.Lock()
	defer s.adding.Unlock()
	start := s.data.size()
	added, err := s.write(b, commit)
	if err != nil {
		s.data.truncate(start)
		return err
	}
	s.accept(added, s.data.size(), commit)
	return nil
}

func (s *store) write(b *batch, commit plumbing.Hash) (map[plumbing.Hash]record, error) {
	added := make(map[plumbing.Hash]record, len(b.objects))
	for _, at := range b.objects {
		if _, known := s.findAmong(added, at.hash); known {
			continue // Another fetch brought it meanwhile.
		}
		base, err := at.base()
		r, ok := s.withDepth(added, at.record, base)
		if err != nil || !ok {
			return nil, ErrDamaged
		}
		_, errHead := s.data.Write(r.head(base))
		r.offset = s.data.size()
		_, errContent := io.CopyBuffer(s.data, at.stored(), b.buffer)
		_, errHash := s.data.Write(at.hash[:])
		if err := cmp.Or(errHead, errContent, errHash); err != nil {
			return nil, err
		}
		added[at.hash] = r
	}
	_, err := s.data.Write(append(record{kind: endOfFetch}.head(plumbing.ZeroHash), commit[:]...))
	return added, cmp.Or(err, s.data.Flush())
}

// recent returns the commits that were fetched last, which the next one is likely to resemble.
func (s *store) recent() []plumbing.Hash {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.commits)
}

func (s *store) find(hash plumbing.Hash) (located, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r, ok := s.index[hash]
	return located{r, s.data, hash}, ok
}

func (s *store) commitsWith(prefix string) (found []plumbing.Hash) {
	if isFullHash(prefix) {
		if at, _ := s.find(plumbing.NewHash(prefix)); at.kind == plumbing.CommitObject || at.kind == plumbing.TagObject {
			found = append(found, at.hash)
		}
		return found
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for hash, r := range s.index {
		if r.kind == plumbing.CommitObject && strings.HasPrefix(hash.String(), prefix) {
			found = append(found, hash)
		}
	}
	return found
}

func (s *store) retired() bool { return s.gone.Load() }

// retire has the next download start a new file. Trees of this one stay readable until they are let go.
func (s *store) retire() {
	s.data.unlink()
	s.gone.Store(true)
}

// touch marks the file as in use.
func (s *store) touch(now time.Time) { _ = os.Chtimes(s.data.name(), now, now) }

func removeOldStores(dir string, now time.Time) {
	entries, _ := os.ReadDir(filepath.Join(dir, storesDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > keepUnusedStore {
			_ = os.Remove(filepath.Join(dir, storesDir, entry.Name()))
		}
	}
}

// open returns an object's content, which the caller closes.
func (s *store) open(at located) (*spool, error) {
	content, err := objectReader{disk: s.disk, locate: s.find}.open(at)
	if errors.Is(err, ErrDamaged) {
		s.retire()
	}
	return content, err
}

func (s *store) read(hash plumbing.Hash, most int64) (plumbing.ObjectType, []byte, error) {
	at, ok := s.find(hash)
	if !ok {
		s.retire()
		return 0, nil, ErrDamaged
	}
	if at.size > most {
		return 0, nil, errTooLarge
	}
	content, err := s.open(at)
	if err != nil {
		return 0, nil, err
	}
	defer content.close()
	data, err := content.bytes()
	return at.kind, data, err
}
