package reconcile

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

func selfHeal() *api.SyncPolicy { return &api.SyncPolicy{Automated: &api.Automated{SelfHeal: true}} }

// disturbances are what people, git and the machines do. Each is given one of the processes.
var disturbances = []struct {
	name string
	do   func(*process)
}{
	{"a commit", func(p *process) { p.commits = append(p.commits, p.commits[p.head()]+1) }},
	{"a commit to another directory", func(p *process) { p.commits = append(p.commits, p.commits[p.head()]) }},
	{"a webhook", func(p *process) { p.commit, p.due = p.head(), p.due|DueSource }},
	{"a webhook for the writer", func(p *process) { p.writer.commit, p.writer.due = p.head(), p.writer.due|DueSource }},
	{"drift", func(p *process) {
		if p.app.DeletionTimestamp == nil {
			p.live, p.writer.due = drifted, p.writer.due|DueCluster
		}
	}},
	{"a sync", func(p *process) { p.request(model.SyncRequest{}) }},
	{"a rollback", func(p *process) {
		if history := p.app.Status.History; len(history) > 0 {
			p.request(model.SyncRequest{Rollback: &history[0].ID})
		}
	}},
	{"a terminate", func(p *process) {
		if p.app.DeletionTimestamp == nil { // It would pause the deletion for good.
			p.writer.post(Terminate{Reply: make(chan *api.OperationState, 1)})
		}
	}},
	{"a terminate through the Application", func(p *process) {
		if p.app.Status.OperationState.Running() && p.app.DeletionTimestamp == nil {
			p.edit(func(app *api.Application) { app.Status.OperationState.Phase = api.Terminating })
		}
	}},
	{"a pause", func(p *process) {
		p.edit(func(app *api.Application) { metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationPaused, "ada") })
	}},
	{"a resume", func(p *process) { p.resume() }},
	{"a resume", func(p *process) { p.resume() }},
	{"git fails or recovers", func(p *process) { p.gitDown = !p.gitDown && p.rng.IntN(2) == 0 }},
	{"the API server fails or recovers", func(p *process) { p.apiDown = !p.apiDown && p.rng.IntN(2) == 0 }},
	{"a failover", func(p *process) { p.giveLease(p) }},
	{"a crash", func(p *process) { p.restart() }},
}

func (f *fake) resume() { f.edit(func(app *api.Application) { app.Annotations = nil }) }

func (f *fake) delete() {
	f.edit(func(app *api.Application) { app.DeletionTimestamp = &metav1.Time{Time: f.now} })
}

func (p *process) restart() {
	if *p = *p.start(p.name); p.writer == p {
		p.giveLease(p)
	}
}

// step lets one thing happen. Effects end in any order, and after any time.
func (f *fake) step() {
	f.now = f.now.Add(time.Duration(f.rng.IntN(400)) * time.Millisecond)
	p := f.processes[f.rng.IntN(2)]
	switch roll := f.rng.IntN(20); {
	case roll < 2:
		d := disturbances[f.rng.IntN(len(disturbances))]
		f.note("%s: %s", p.name, d.name)
		d.do(p)
	case roll < 4:
		p.watch()
		p.reconcile()
	case len(f.writer.jobs) > 0 && roll > 5:
		f.writer.finish(f.rng.IntN(len(f.writer.jobs)))
	case len(p.jobs) > 0:
		p.finish(f.rng.IntN(len(p.jobs)))
	default:
		f.writer.reconcile()
	}
}

// The rules are in the fake. Here the app must also get where it should, and then stay there at no cost.
func TestRulesHoldUnderRandomEvents(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFake(t, seed, selfHeal())
			for range 300 {
				f.step()
			}
			if seed%4 == 0 {
				for f.delete(); len(f.app.Finalizers) > 0 && f.rng.IntN(50) > 0; {
					f.step()
				}
			}
			f.note("calm")
			f.gitDown, f.apiDown, f.commits = false, false, append(f.commits, f.commits[f.head()]+1)
			f.resume()
			for _, p := range f.processes {
				p.commit, p.due = f.head(), DueSource
			}
			f.settle(6 * time.Minute)
			if f.app.DeletionTimestamp != nil {
				f.require(len(f.app.Finalizers) == 0, "a deletion ends")
				return
			}
			status := f.app.Status
			f.require(f.live == f.commits[f.head()] && !operation.InProgress(f.app) && status.Sync.Status == api.Synced &&
				status.Sync.Revision == strconv.Itoa(f.head()) && len(status.Conditions) == 0, "the app ends Synced at the last commit")

			for _, p := range f.processes {
				p.writes = 0
			}
			f.settle(4 * time.Minute)
			f.processes[seed%2].restart()
			f.giveLease(f.processes[seed%2])
			f.settle(time.Minute)
			f.require(f.processes[0].writes+f.processes[1].writes == 0, "an app at rest costs no write, nor does a restart or a failover")
		})
	}
}

var seeds = flag.Int("seeds", 50, "how many simulations to run")
