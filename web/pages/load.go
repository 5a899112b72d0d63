package pages

import (
	"context"
	"sync"
	"time"

	"headway/syncer/model"
	"headway/views"
)

const (
	// pagePatience is how long a page waits for a slow read before it leaves that region to the websocket.
	pagePatience = time.Second
	// socketPatience is longer, so that a first push does not put "Loading" over what the page already shows.
	socketPatience = 4 * time.Second
	// readPause is the least time between two reads of the same thing, and readTimeout the most that one takes.
	readPause   = 500 * time.Millisecond
	readTimeout = 30 * time.Second
	// shortLife suits what changes with no word from the engine, such as events.
	shortLife = 4 * time.Second
	longLife  = time.Minute
)

// memory is what one request, or one websocket, keeps between drawings of its page.
type memory struct {
	patience time.Duration
	// wake says that a read has ended.
	wake  chan struct{}
	reads map[string]*read
	// order is the apps that the list shows, which stay in place while the socket lasts.
	order []string
	// pod is the one whose log is on screen.
	pod model.Ref
	// shareable means that the last drawing is what a browser that came now would get.
	shareable bool
}

func newMemory(patience time.Duration) *memory {
	return &memory{patience: patience, wake: make(chan struct{}, 1), reads: map[string]*read{}}
}

// read is one thing that is asked of a cluster or the store, again and again.
type read struct {
	mu      sync.Mutex
	stamp   any
	running bool
	ended   time.Time
	value   any
	err     error
}

// load returns the last answer of fetch, and asks again in the background once stamp has changed or the
// answer is older than life. So a slow cluster holds up only its own region, which keeps its last data.
func load[T any](v *visit, key string, stamp any, life time.Duration, fetch func(context.Context) (T, error)) views.Loaded[T] {
	r, known := v.memory.reads[key]
	if !known {
		r = new(read)
		v.memory.reads[key] = r
	}
	if pause, due := r.begin(stamp, life); due {
		done := make(chan struct{})
		go func() {
			defer close(done)
			r.run(v.ctx, pause, func(ctx context.Context) (any, error) { return fetch(ctx) })
			select {
			case v.memory.wake <- struct{}{}:
			default:
			}
		}()
		if !known {
			select {
			case <-done:
			case <-time.After(v.memory.patience):
			}
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	var loaded views.Loaded[T]
	loaded.Value, loaded.Have = r.value.(T)
	if r.err != nil {
		loaded.Failure = model.Sentence(r.err.Error())
	}
	return loaded
}

// begin reports whether a read is due, and how long it should wait first.
func (r *read) begin(stamp any, life time.Duration) (time.Duration, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		life = shortLife
	}
	age := time.Since(r.ended)
	if r.running || stamp == r.stamp && age < life {
		return 0, false
	}
	r.stamp, r.running = stamp, true
	return readPause - age, true
}

func (r *read) run(ctx context.Context, pause time.Duration, fetch func(context.Context) (any, error)) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	value, err := fetch(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.running, r.ended, r.err = false, time.Now(), err
	if err == nil {
		r.value = value
	}
}

// convert changes the value of what was loaded, if there is one.
func convert[T, U any](from views.Loaded[T], change func(T) U) views.Loaded[U] {
	to := views.Loaded[U]{Have: from.Have, Failure: from.Failure}
	if from.Have {
		to.Value = change(from.Value)
	}
	return to
}
