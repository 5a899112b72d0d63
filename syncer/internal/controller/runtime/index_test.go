package runtime

import (
	"slices"
	"testing"
)

func TestHoldersFollowTheKeysAndOldAnswersStand(t *testing.T) {
	var r Index[string, int]
	r.Set("a", []int{1, 2, 1})
	r.Set("b", []int{1})
	before := r.Holders(1)
	r.Set("a", []int{2})
	r.Set("c", []int{1})
	if now := r.Holders(1); !slices.Equal(before, []string{"a", "b"}) || !slices.Equal(now, []string{"b", "c"}) {
		t.Errorf("the holders were %v and are %v; want a and b, then b and c", before, now)
	}
	for _, holder := range []string{"a", "b", "c"} {
		r.Set(holder, nil)
	}
	if len(r.hashes)+len(r.holders) > 0 {
		t.Errorf("with no keys held, it keeps %v and %v", r.hashes, r.holders)
	}
}
