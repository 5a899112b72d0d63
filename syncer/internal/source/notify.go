package source

import (
	"context"
	"slices"
	"time"
)

const (
	// crowd is how many users of a repository are told at a time.
	crowd = 32
	// triageLimit bounds the guessing, which includes the fetch. headStart is for those that are touched, and crowdPause spaces out the rest.
	triageLimit = 2 * time.Second
	headStart   = 250 * time.Millisecond
	crowdPause  = 15 * time.Millisecond
)

// notify tells users to look again. The caller holds no lock.
func (r *repo) notify(users concerned) {
	r.mu.Lock()
	watchers := make([]*Watcher, 0, len(r.uses))
	for u := range r.uses {
		if users(u.spec) {
			watchers = append(watchers, u.watcher)
		}
	}
	crowded := len(watchers) > crowd && r.err == nil
	r.mu.Unlock()
	var later []*Watcher
	for _, w := range watchers {
		if w.triage.Moved != nil {
			w.triage.Moved()
		}
		if crowded && w.triage.Touched != nil {
			later = append(later, w)
		} else {
			w.notify()
		}
	}
	if later != nil {
		r.hub.background(func(ctx context.Context) { notifyInTurn(ctx, later) })
	}
}

func notifyInTurn(ctx context.Context, watchers []*Watcher) {
	guessing, cancel := context.WithTimeout(ctx, triageLimit)
	defer cancel()
	watchers = slices.DeleteFunc(watchers, func(w *Watcher) bool {
		touched := guessing.Err() == nil && w.triage.Touched(guessing)
		if touched {
			w.notify()
		}
		return touched
	})
	pause := headStart
	for some := range slices.Chunk(watchers, crowd) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		for _, w := range some {
			w.notify()
		}
		pause = crowdPause
	}
}
