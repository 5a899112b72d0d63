package kube

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/health"
)

// rejudging judges, beside a watch, the objects whose health no event will bring up to date:
// those whose script is too slow to run in the watch, and those whose verdict has a deadline.
type rejudging struct {
	// timers is guarded by Cluster.mu.
	timers map[types.NamespacedName]*time.Timer
	// turn lets one object be judged at a time, so that those that change while they wait are dropped unjudged.
	turn sync.Mutex
}

// rejudgeIfDue arranges for an entry that is about to be kept to be judged again when its verdict expires. Cluster.mu is held.
func (w *kindWatch) rejudgeIfDue(entry *Entry, obj *unstructured.Unstructured) {
	name, r, expires := keyOf(entry.Ref), &w.rejudging, entry.Health.Expires
	if timer := r.timers[name]; timer != nil {
		timer.Stop()
		delete(r.timers, name)
	}
	if expires.IsZero() {
		return
	}
	// While only the status has changed, the verdict before is as good as that of a watch that lags.
	if last := w.current(name); entry.Health.Deferred() && last != nil && last.UID == entry.UID && last.Hash == entry.Hash {
		entry.Health = last.Health
	}
	if r.timers == nil {
		r.timers = map[types.NamespacedName]*time.Timer{}
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(expires), func() {
		r.turn.Lock()
		defer r.turn.Unlock()
		c := w.cluster
		isCurrent := func() bool { return c.watches[w.scope] == w && w.slots[name] == entry }
		c.mu.RLock()
		current := isCurrent()
		c.mu.RUnlock()
		var verdict health.Result
		if current {
			verdict = c.config.Settings().Health.Of(obj)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if r.timers[name] == timer {
			delete(r.timers, name)
		}
		if current && isCurrent() {
			judged := *entry
			judged.Health = verdict
			w.change(name, func() {
				w.rejudgeIfDue(&judged, obj)
				w.keep(&judged)
			})
		}
	})
	r.timers[name] = timer
}
