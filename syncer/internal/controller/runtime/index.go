package runtime

import (
	"slices"
	"sync"
)

// Index finds in constant time who holds a key: which apps declare an object, or wait for an app.
// It is safe for concurrent use, and its zero value is empty.
type Index[Holder, Key comparable] struct {
	mu   sync.Mutex
	keys map[Holder][]Key
	// holders has slices that are appended to or replaced, never changed.
	holders map[Key][]Holder
}

// Set replaces the keys of a holder. With none, it is forgotten.
func (r *Index[Holder, Key]) Set(holder Holder, keys []Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Equal(keys, r.keys[holder]) {
		return
	}
	if r.keys == nil {
		r.keys, r.holders = map[Holder][]Key{}, map[Key][]Holder{}
	}
	for _, key := range r.keys[holder] {
		rest := slices.DeleteFunc(slices.Clone(r.holders[key]), func(other Holder) bool { return other == holder })
		if r.holders[key] = rest; len(rest) == 0 {
			delete(r.holders, key)
		}
	}
	for _, key := range keys {
		if all := r.holders[key]; len(all) == 0 || all[len(all)-1] != holder {
			r.holders[key] = append(all, holder)
		}
	}
	if r.keys[holder] = keys; len(keys) == 0 {
		delete(r.keys, holder)
	}
}

// Holders returns each holder of a key once. The caller must not change the slice.
func (r *Index[Holder, Key]) Holders(key Key) []Holder {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holders[key]
}
