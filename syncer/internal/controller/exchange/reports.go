package exchange

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"headway/syncer/changes"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/applicationset"
)

const (
	// frameGap lets changes gather, and reportsPerFrame bounds what a frame costs in memory.
	frameGap        = 100 * time.Millisecond
	reportsPerFrame = 10
)

// frame is one message of the stream of reports.
type frame struct {
	Apps []*application.Report `json:",omitempty"`
	// Touched are the apps of which only live objects have changed.
	Touched []string     `json:",omitempty"`
	Sets    []*setReport `json:",omitempty"`
	Status  *Status      `json:",omitempty"`
}

// reporter writes the stream for one other replica. It sends present state and queues nothing.
type reporter struct {
	*Config
	out *json.Encoder
	// These are what the other has been sent.
	apps   map[string]application.Revision
	sets   map[string]applicationset.Report
	status *Status
}

func (x *Exchange) openReports(ctx context.Context, _ struct{}) (io.ReadCloser, error) {
	from, to := io.Pipe()
	r := &reporter{Config: &x.config, out: json.NewEncoder(to), apps: map[string]application.Revision{}}
	go func() { to.CloseWithError(r.run(ctx)) }()
	return from, nil
}

func (r *reporter) run(ctx context.Context) error {
	watcher := r.Changed.Watch(changes.Objects, changes.Sets)
	defer watcher.Close()
	tick := time.Tick(reviewEvery)
	for first := true; ; first = false {
		ids, _ := watcher.Take()
		if first {
			for _, a := range r.Apps.All() {
				ids = append(ids, a.ID)
			}
		}
		if err := r.send(ids); err != nil {
			return err
		}
		time.Sleep(frameGap)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-watcher.Woken():
		case <-tick:
		}
	}
}

func (r *reporter) send(ids []string) error {
	next := frame{Sets: r.changedSets()}
	if status := r.Status(); status != r.status {
		next.Status, r.status = status, status
	}
	for _, id := range ids {
		sent, wasHere := r.apps[id]
		now, here := r.Apps.RevisionOf(id)
		switch {
		case here && wasHere && now == sent:
			next.Touched = append(next.Touched, id)
		case here || wasHere:
			// It may have changed once more since, or left. It is then among the next IDs.
			report := r.Apps.Report(id)
			if next.Apps, r.apps[id] = append(next.Apps, &report), now; report.Snapshot == nil {
				delete(r.apps, id)
			}
		}
		if len(next.Apps) == reportsPerFrame {
			if err := r.out.Encode(next); err != nil {
				return err
			}
			next = frame{}
		}
	}
	if len(next.Apps)+len(next.Touched)+len(next.Sets) == 0 && next.Status == nil {
		return nil
	}
	return r.out.Encode(next)
}

func (r *reporter) changedSets() (changed []*setReport) {
	before := r.sets
	if r.sets = map[string]applicationset.Report{}; !r.Sets.Leads() {
		return nil
	}
	for _, s := range r.Sets.All() {
		report := s.Report()
		if r.sets[s.ID] = report; report != before[s.ID] {
			changed = append(changed, r.withApps(report))
		}
	}
	return changed
}
