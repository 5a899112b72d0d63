package syncer

import (
	"iter"
	"time"

	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// directory is the peers.Directory of all apps and sets, whichever replica runs them.
type directory struct {
	apps *application.Controller
	sets *applicationset.Controller
}

// absent is what not finding something means, given why there has been no list.
func absent(unlisted error) peers.Presence {
	if unlisted != nil {
		return peers.Unknown
	}
	return peers.Absent
}

func (d *directory) App(id string) (peers.App, peers.Presence) {
	unlisted := d.apps.Listed()
	if a, ok := d.apps.Registry.Find(id); ok {
		return a.Peer(), peers.Present
	}
	return peers.App{}, absent(unlisted)
}

func (d *directory) Set(id string) (peers.Set, peers.Presence) {
	unlisted := d.sets.Listed()
	if s, ok := d.sets.Find(id); ok {
		return s.Peer(), peers.Present
	}
	return peers.Set{}, absent(unlisted)
}

func (d *directory) Apps() (iter.Seq[peers.App], error) {
	return func(yield func(peers.App) bool) {
		for _, a := range d.apps.Members() {
			if !yield(a.Peer()) {
				return
			}
		}
	}, d.apps.Listed()
}

// Sets takes a cluster that does not serve them, or credentials that may not list them, to have none that Headway runs.
func (d *directory) Sets() (sets []peers.Set, err error) {
	if !d.sets.Tried() {
		err = d.sets.Listed()
	}
	for _, s := range d.sets.All() {
		sets = append(sets, s.Peer())
	}
	return sets, err
}

func (d *directory) Claiming(ref model.Ref) (apps []peers.App) {
	for _, a := range d.apps.Claiming(ref) {
		apps = append(apps, a.Peer())
	}
	return apps
}

func (d *directory) LastDeletion(set string) time.Time { return d.apps.LastDeletion(set) }

func (d *directory) RefreshApp(id string, t time.Time) {
	if a, ok := d.apps.Registry.Find(id); ok {
		a.RefreshAfter(t)
	}
}

func (d *directory) RefreshSet(id string, t time.Time) {
	if s, ok := d.sets.Find(id); ok {
		s.RefreshAfter(t)
	}
}
