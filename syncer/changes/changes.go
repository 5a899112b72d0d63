// Package changes tells those who wait that something has changed, and wakes only those whom it concerns.
package changes

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Topic is something that changes often. A change of anything else, such as the settings, concerns everyone.
type Topic struct{ kind, app string }

// The topics that are about many apps.
var (
	// Objects is any App, and Apps the snapshot of any. Listing is what a list of apps is filtered, sorted or counted by.
	Objects = Topic{kind: "objects"}
	Apps    = Topic{kind: "apps"}
	Listing = Topic{kind: "listing"}
	Sets    = Topic{kind: "sets"}
	History = Topic{kind: "history"}
)

// App is the snapshot of one app, and its live objects.
func App(id string) Topic { return Topic{app: id} }

// Broadcast is safe for concurrent use, and its zero value is ready.
type Broadcast struct {
	mu sync.Mutex
	// watchers has all of them under the zero Topic.
	watchers map[Topic]map[*Watcher]struct{}
	// counts has none for single apps.
	counts map[Topic]uint64
}

// Notify wakes every Watcher.
func (b *Broadcast) Notify() { b.notify("", Topic{}) }

// NotifyOf wakes those that follow a topic.
func (b *Broadcast) NotifyOf(topic Topic) { b.notify("", topic) }

// NotifyApp wakes those that follow the app, Objects, or one of the other topics.
func (b *Broadcast) NotifyApp(id string, topics ...Topic) {
	b.notify(id, append(topics, App(id), Objects)...)
}

func (b *Broadcast) notify(app string, topics ...Topic) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.counts == nil {
		b.counts = map[Topic]uint64{}
	}
	for _, topic := range topics {
		if topic.app == "" {
			b.counts[topic]++
		}
		for w := range b.watchers[topic] {
			w.note(app)
		}
	}
}

// Version grows whenever something that concerns everyone changes, or one of the topics, which may not be single apps.
func (b *Broadcast) Version(topics ...Topic) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	version := b.counts[Topic{}]
	for _, topic := range topics {
		version += b.counts[topic]
	}
	return version
}

// Await returns once done does. It asks again at each change that concerns everyone, or one of the topics.
func (b *Broadcast) Await(ctx context.Context, done func() bool, topics ...Topic) error {
	w := b.Watch(topics...)
	defer w.Close()
	for !done() {
		select {
		case <-w.Woken():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Watcher hears of the changes that concern everyone, and of those to the topics that it follows.
type Watcher struct {
	from  *Broadcast
	woken chan struct{}

	// The lock of the Broadcast guards the rest.
	topics []Topic
	closed bool
	apps   map[string]struct{}
	more   bool
}

// Watch returns a Watcher, which must be closed.
func (b *Broadcast) Watch(topics ...Topic) *Watcher {
	w := &Watcher{from: b, woken: make(chan struct{}, 1)}
	for _, topic := range append([]Topic{{}}, topics...) {
		w.follow(topic)
	}
	return w
}

func (w *Watcher) follow(topic Topic) {
	b := w.from
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, follows := b.watchers[topic][w]; follows || w.closed {
		return
	}
	if b.watchers == nil {
		b.watchers = map[Topic]map[*Watcher]struct{}{}
	}
	if b.watchers[topic] == nil {
		b.watchers[topic] = map[*Watcher]struct{}{}
	}
	b.watchers[topic][w], w.topics = struct{}{}, append(w.topics, topic)
}

func (w *Watcher) note(app string) {
	if w.more = w.more || app == ""; app != "" {
		if w.apps == nil {
			w.apps = map[string]struct{}{}
		}
		w.apps[app] = struct{}{}
	}
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// Woken receives once after any number of changes.
func (w *Watcher) Woken() <-chan struct{} { return w.woken }

// Take returns the IDs of the apps that have changed since the last call, and whether anything else has.
func (w *Watcher) Take() (apps []string, more bool) {
	w.from.mu.Lock()
	defer w.from.mu.Unlock()
	apps, more = slices.Sorted(maps.Keys(w.apps)), w.more
	w.apps, w.more = nil, false
	return apps, more
}

// Close may be called again.
func (w *Watcher) Close() {
	b := w.from
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, topic := range w.topics {
		if delete(b.watchers[topic], w); len(b.watchers[topic]) == 0 {
			delete(b.watchers, topic)
		}
	}
	w.topics, w.closed = nil, true
}

type watcherKey struct{}

// Context returns a context in which whatever is read makes w follow it.
func (w *Watcher) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

// Follow is called before a topic is read. It does nothing for a request that does not stay open.
func Follow(ctx context.Context, topic Topic) {
	if w, ok := ctx.Value(watcherKey{}).(*Watcher); ok {
		w.follow(topic)
	}
}
