package changes

import (
	"slices"
	"testing"
)

func TestOnlyThoseWhoFollowAreWoken(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		follows Topic
		notify  func(*Broadcast)
		apps    []string
		more    bool
	}{
		"its app":             {App("a"), func(b *Broadcast) { b.NotifyApp("a") }, []string{"a"}, false},
		"another app":         {App("a"), func(b *Broadcast) { b.NotifyApp("b", Apps, Listing) }, nil, false},
		"any snapshot":        {Apps, func(b *Broadcast) { b.NotifyApp("b", Apps); b.NotifyApp("a", Apps) }, []string{"a", "b"}, false},
		"only live objects":   {Apps, func(b *Broadcast) { b.NotifyApp("b") }, nil, false},
		"the sets":            {Sets, func(b *Broadcast) { b.NotifyOf(Sets) }, nil, true},
		"what concerns all":   {App("a"), (*Broadcast).Notify, nil, true},
		"another topic alone": {History, func(b *Broadcast) { b.NotifyOf(Sets) }, nil, false},
	} {
		var b Broadcast
		w := b.Watch()
		Follow(w.Context(t.Context()), c.follows)
		c.notify(&b)
		if apps, more := w.Take(); !slices.Equal(apps, c.apps) || more != c.more || len(w.Woken()) > 0 != (more || apps != nil) {
			t.Errorf("%s: got %v and %t, woken %d times; want %v and %t", name, apps, more, len(w.Woken()), c.apps, c.more)
		}
		w.Close()
		if Follow(w.Context(t.Context()), Sets); len(b.watchers) > 0 {
			t.Errorf("%s: a watcher that was closed is still known", name)
		}
	}
}
