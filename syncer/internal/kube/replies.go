package kube

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/changes"
	"headway/syncer/model"
)

// replies holds what the API server's own answers have shown and the watch has yet to. They are kept
// beside the cache and read in its place, so a lagging watch never makes a fresh write look undone.
type replies struct {
	ahead map[types.NamespacedName]observation
	// deleted stops a slow reply from bringing back an object whose deletion has been seen.
	deleted map[types.UID]time.Time
	timed   bool
}

type observation struct {
	// entry is nil for an object that is gone.
	entry   *Entry
	uid     types.UID
	version string
	at      time.Time
}

// saw takes note of an object in a reply.
func (c *Cluster) saw(entry *Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, name := c.watches[c.scopeOf(entry.Ref)], keyOf(entry.Ref)
	if w == nil {
		return
	}
	if _, gone := w.deleted[entry.UID]; gone {
		return
	}
	if known, ok := w.stubs[name]; ok && known.version == entry.ResourceVersion && len(c.index.wanted[entry.Ref])+len(entry.Owners) > 0 {
		w.change(name, func() { w.keep(new(*entry)) })
		return
	}
	if latest := w.latestVersion(name); latest == entry.ResourceVersion || older(entry.ResourceVersion, latest) {
		return
	}
	w.note(name, observation{entry: entry, uid: entry.UID, version: entry.ResourceVersion})
}

// sawGone takes note that the object with this UID no longer exists.
func (c *Cluster) sawGone(ref model.Ref, uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[c.scopeOf(ref)]
	if w == nil {
		return
	}
	if known := w.lookup(ref); known != nil && known.UID == uid {
		w.remember(uid)
		w.note(keyOf(ref), observation{uid: uid, version: known.ResourceVersion})
	}
}

func (w *kindWatch) lookup(ref model.Ref) *Entry {
	name := keyOf(ref)
	if _, replied := w.ahead[name]; !replied {
		if stub, ok := w.stubs[name]; ok {
			return stub.entry(ref, w.listed.Version)
		}
	}
	return w.current(name)
}

// latestVersion is the last version that is known of an object, or at which it was absent.
func (w *kindWatch) latestVersion(name types.NamespacedName) string {
	if seen, ok := w.ahead[name]; ok {
		return seen.version
	}
	if entry := w.slots[name]; entry != nil {
		return entry.ResourceVersion
	}
	if stub, ok := w.stubs[name]; ok {
		return stub.version
	}
	return w.listVersion
}

func (w *kindWatch) note(name types.NamespacedName, seen observation) {
	seen.at = time.Now()
	w.change(name, func() { w.ahead[name] = seen })
	w.checkLater()
}

func (w *kindWatch) remember(uid types.UID) {
	w.deleted[uid] = time.Now()
	w.checkLater()
}

// confirm forgets a reply once the watch has caught up with it.
func (w *kindWatch) confirm(name types.NamespacedName, uid types.UID, version string, deleted bool) {
	seen, ok := w.ahead[name]
	switch {
	case !ok:
	case uid == seen.uid && deleted:
		delete(w.ahead, name)
	case uid == seen.uid && seen.entry == nil:
	case !older(version, seen.version):
		delete(w.ahead, name)
	}
}

func (w *kindWatch) checkLater() {
	if !w.timed {
		w.timed = true
		time.AfterFunc(w.cluster.timing.echo/2, w.check)
	}
}

// check lists again when the watch has not reported what a reply showed: it is silent, or loses events.
func (w *kindWatch) check() {
	c := w.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	w.timed = false
	maps.DeleteFunc(w.deleted, func(_ types.UID, at time.Time) bool { return time.Since(at) > c.timing.call })
	for _, seen := range w.ahead {
		if time.Since(seen.at) > c.timing.echo {
			changes.Wake(w.stream.relistNow)
			break
		}
	}
	if c.watches[w.scope] == w && c.usable() == nil && len(w.ahead)+len(w.deleted) > 0 {
		w.checkLater()
	}
}
