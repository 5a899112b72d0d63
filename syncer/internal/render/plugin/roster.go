package plugin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/model"
)

const (
	socketSuffix = ".sock"
	probeEvery   = 2 * time.Second
	probeTimeout = 10 * time.Second
	// listEvery is how stale the list of sockets may be for a render.
	listEvery = 100 * time.Millisecond
	// forgetAfter is how long a plugin with no socket counts as down, rather than as removed.
	forgetAfter = time.Hour
	// callsAtOnce is for each plugin.
	callsAtOnce = 8
)

// Options say where the plugins are. The zero value has none.
type Options struct {
	SocketDir string
	// File keeps the roster across restarts, since a sidecar may start later than Headway.
	File string
	// Changed is called when a plugin comes, goes down or is back.
	Changed func()
}

// Info is a plugin as a render needs to know it.
type Info struct {
	Name string
	Abilities
	// Down says why it cannot be called.
	Down string
}

// sidecar is replaced, never changed.
type sidecar struct {
	Info
	// bound is when its socket was made. It is zero while there is none.
	bound   time.Time
	contact model.Contact
	slots   chan struct{}
}

// Roster is the plugins that run, and those that should. It is safe for concurrent use.
type Roster struct {
	options   Options
	timeout   time.Duration
	mostBytes int64
	listing   singleflight.Group

	mu       sync.Mutex
	byName   map[string]*sidecar
	listedAt time.Time
}

// NewRoster takes the limits of one call.
func NewRoster(o Options, timeout time.Duration, mostBytes int64) *Roster {
	r := &Roster{options: o, timeout: timeout, mostBytes: mostBytes, byName: map[string]*sidecar{}}
	var known map[string]Abilities
	data, _ := os.ReadFile(o.File) // Without it, an app's own status still says that a plugin rendered it.
	_ = json.Unmarshal(data, &known)
	for name, abilities := range known {
		r.note(name, time.Time{}, &abilities, "")
	}
	return r
}

// Run asks each plugin whether it is there, until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	saved := r.encode()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		r.refresh(ctx, true)
		if now := r.encode(); !bytes.Equal(now, saved) && os.WriteFile(r.options.File, now, 0o600) == nil {
			saved = now
		}
	}, probeEvery)
}

func (r *Roster) encode() []byte {
	known := map[string]Abilities{}
	for _, s := range r.all() {
		known[s.Name] = s.Abilities
	}
	data, _ := json.Marshal(known) // It has only strings and flags.
	return data
}

func (r *Roster) all() []*sidecar {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.byName), func(a, b *sidecar) int { return cmp.Compare(a.Name+socketSuffix, b.Name+socketSuffix) })
}

func (r *Roster) find(name string) *sidecar {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name]
}

// List returns the plugins in the order in which they may claim a source. It waits only for one that has just appeared.
func (r *Roster) List(ctx context.Context) (all []Info, err error) {
	r.mu.Lock()
	stale := r.options.SocketDir != "" && time.Since(r.listedAt) > listEvery
	r.mu.Unlock()
	if stale {
		select {
		case <-r.listing.DoChan("", func() (any, error) { r.refresh(context.WithoutCancel(ctx), false); return nil, nil }):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for _, s := range r.all() {
		all = append(all, s.Info)
	}
	return all, nil
}

// refresh asks the plugins whose sockets are new, or all.
func (r *Roster) refresh(ctx context.Context, all bool) {
	sockets := map[string]time.Time{}
	entries, _ := os.ReadDir(r.options.SocketDir) // With no directory there is no socket.
	for _, entry := range entries {
		name, isNamed := strings.CutSuffix(entry.Name(), socketSuffix)
		if info, err := entry.Info(); err == nil && isNamed && entry.Type() == fs.ModeSocket {
			sockets[name] = info.ModTime()
		}
	}
	var probes sync.WaitGroup
	for name, bound := range sockets {
		if known := r.find(name); all || known == nil || !known.bound.Equal(bound) {
			probes.Go(func() {
				if abilities, err := r.probe(ctx, name); err == nil {
					r.report(r.note(name, bound, &abilities, ""))
				} else if ctx.Err() == nil {
					r.report(r.note(name, bound, nil, "its sidecar does not answer on its socket"))
				}
			})
		}
	}
	for _, s := range r.all() {
		if _, there := sockets[s.Name]; !there {
			r.report(r.note(s.Name, time.Time{}, nil, ""))
		}
	}
	probes.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listedAt = time.Now()
}

func (r *Roster) report(changed bool) {
	if changed && r.options.Changed != nil {
		r.options.Changed()
	}
}

// note records what has been seen of a plugin. With no abilities it keeps the last, and one that has never answered may claim anything.
func (r *Roster) note(name string, bound time.Time, abilities *Abilities, down string) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := cmp.Or(r.byName[name], &sidecar{Info: Info{Abilities: Abilities{Discovers: true}}, slots: make(chan struct{}, callsAtOnce)})
	next, now := *last, time.Now()
	if bound.IsZero() {
		down = "its sidecar has made no socket"
	}
	next.Info, next.bound = Info{name, *cmp.Or(abilities, &last.Abilities), down}, bound
	switch {
	case down == "":
		next.contact = model.Contact{LastSuccess: now}
	case down != last.Down:
		next.contact.Error, next.contact.Since = down, now
	case bound.IsZero() && now.Sub(last.contact.Since) > forgetAfter:
		delete(r.byName, name)
		return true
	}
	r.byName[name] = &next
	return next.Info != last.Info
}

// Status is for the System page.
func (r *Roster) Status() (all []model.Plugin) {
	for _, s := range r.all() {
		all = append(all, model.Plugin{Name: s.Name, Discovers: s.Discovers, Contact: s.contact})
	}
	return all
}
