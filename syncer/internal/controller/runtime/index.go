package runtime

import (
	"hash/maphash"
	"slices"
	"sync"
)

var indexSeed = maphash.MakeSeed()

// Index finds in constant time who holds a key: which apps declare an object, or wait for an app.
// It is safe for concurrent use, and its zero value is empty.
//
// Every replica indexes every object of the fleet, so only a 64-bit hash of each key is kept.
// Should two keys ever share one, each gets the other's holders too, and none is missed.
type Index[Holder, Key comparable] struct {
	mu     sync.Mutex
	hashes map[Holder][]uint64
	// holders has slices that are appended to or replaced, never changed.
	holders map[uint64][]Holder
}

// Set replaces the keys of a holder. With none, it is forgotten.
func (r *Index[Holder, Key]) Set(holder Holder, keys []Key) {
	hashes := make([]uint64, len(keys))
	for i, key := range keys {
		hashes[i] = maphash.Comparable(indexSeed, key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Equal(hashes, r.hashes[holder]) {
		return
	}
	if r.hashes == nil {
		r.hashes, r.holders = map[Holder][]uint64{}, map[uint64][]Holder{}
	}
	for _, hash := range r.hashes[holder] {
		rest := slices.DeleteFunc(slices.Clone(r.holders[hash]), func(other Holder) bool { return other == holder })
		if r.holders[hash] = rest; len(rest) == 0 {
			delete(r.holders, hash)
		}
	}
	for _, hash := range hashes {
		if all := r.holders[hash]; len(all) == 0 || all[len(all)-1] != holder {
			r.holders[hash] = append(all, holder)
		}
	}
	if r.hashes[holder] = hashes; len(hashes) == 0 {
		delete(r.hashes, holder)
	}
}

// Holders returns each holder of a key once. The caller must not change the slice.
func (r *Index[Holder, Key]) Holders(key Key) []Holder {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holders[maphash.Comparable(indexSeed, key)]
}
