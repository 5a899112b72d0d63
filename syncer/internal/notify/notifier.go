// Package notify tells people and git hosts what happens to apps: it sends Argo CD's notifications and Headway's own,
// comments on pull requests, and sets commit statuses. Nothing in it is waited for by a sync.
//
// A state of an app is evaluated, what is to be sent is saved in the outbox, the Application records that, and only then is it delivered.
package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/internal/notify/outbox"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// workers is how many apps are evaluated at once.
const workers = 4

// Repositories answers what templates ask.
type Repositories interface {
	RevisionDetails(ctx context.Context, project string, src api.Source) (model.RevisionDetails, error)
	SourceDetails(ctx context.Context, project string, src api.Source) (model.SourceDetails, error)
}

// Config is all that a Notifier is given.
type Config struct {
	Namespace string
	// URL is where this process serves. Links go there unless the settings name another.
	URL          string
	Settings     *settingsfeed.Feed
	Control      *control.Client
	Gate         *ownership.Gate
	Sources      *source.Hub
	Repositories Repositories
	// Apps are those of every replica.
	Apps    func() []*model.App
	Plan    func(context.Context, model.PlanRequest) (*model.Plan, error)
	Changed *changes.Broadcast
	Log     *slog.Logger
}

// Notifier is safe for concurrent use.
type Notifier struct {
	config  Config
	series  *series
	courier *courier
	queue   workqueue.TypedDelayingInterface[types.UID]
	// outbox is replaced whenever the Lease comes or goes.
	outbox  atomic.Pointer[outbox.Outbox[letter]]
	setup   atomic.Pointer[setup]
	recheck chan struct{}
	// testing is held while tester sends.
	tester  engine.Sender
	testing chan struct{}

	mu   sync.Mutex
	apps map[types.UID]*tracker
	// summary is of the latest setup that could be read, and fault why the outbox cannot be.
	summary      engine.Summary
	summarizedAt time.Time
	fault        model.Contact
}

// setup is the part of one snapshot of the settings that concerns notifications.
type setup struct {
	snapshot *settings.Snapshot
	// engine is nil while argocd-notifications-cm has no keys.
	engine *engine.Config
	// timed means that a trigger may read the clock.
	timed bool
	hosts bool
}

// New starts nothing.
func New(config Config) *Notifier {
	n := &Notifier{
		config: config, queue: workqueue.NewTypedDelayingQueue[types.UID](), recheck: make(chan struct{}, 1), apps: map[types.UID]*tracker{},
		tester: engine.NewSender(false), testing: make(chan struct{}, 1),
	}
	n.series = newSeries(n)
	n.courier = &courier{config: &n.config, setup: n.currentSetup, series: n.series}
	return n
}

func (n *Notifier) currentSetup() *setup {
	snapshot := n.config.Settings.Snapshot()
	if known := n.setup.Load(); known != nil && known.snapshot == snapshot {
		return known
	}
	s := &setup{snapshot: snapshot, hosts: snapshot.ReportsToHosts()}
	if data := snapshot.ConfigMap(settings.NotificationsName); len(data) > 0 {
		s.engine = &engine.Config{Data: data, Secret: snapshot.NotificationsSecret, Certificates: snapshot.TLSCerts}
		text, _ := json.Marshal(s.engine) // It has only maps of text.
		s.engine.Digest = fmt.Sprintf("%x", sha256.Sum256(text))
		for key, value := range data {
			s.timed = s.timed || strings.HasPrefix(key, "trigger.") && strings.Contains(strings.ToLower(value), "now(")
		}
	}
	n.setup.Store(s)
	return s
}

// Recheck has every app evaluated again, after a change of the settings or of who may write. It does not wait.
func (n *Notifier) Recheck() { changes.Wake(n.recheck) }

// Run works until ctx ends.
func (n *Notifier) Run(ctx context.Context) error {
	defer n.queue.ShutDown()
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() { n.followSettings(ctx) })
	for ctx.Err() == nil {
		n.runTerm(ctx)
	}
	return nil
}

// term is when this process took the Lease, and zero while it does not hold it.
func (n *Notifier) term() time.Time {
	if n.config.Gate.Leased() != nil {
		return time.Time{}
	}
	return n.config.Gate.LeasedSince()
}

// runTerm works until the Lease comes or goes. Without it, only what is not saved is delivered.
func (n *Notifier) runTerm(ctx context.Context) {
	term := n.term()
	box := outbox.New(outbox.Config[letter]{
		Control: n.config.Control, Namespace: n.config.Namespace, Gate: n.config.Gate.Leased,
		Shard: n.config.shard, Runs: n.config.runs,
		Open: n.courier.open, Changed: n.config.Changed.Notify, Log: n.config.Log,
	})
	n.outbox.Store(box)
	defer box.Close()

	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !term.IsZero() {
		work.Go(func() { n.write(ctx, &ledger{config: &n.config, outbox: box}) })
	}
	_ = n.config.Changed.Await(ctx, func() bool { return !n.term().Equal(term) })
}

// write carries on with what the last writer left, and then evaluates apps, until ctx ends.
func (n *Notifier) write(ctx context.Context, books *ledger) {
	// What has been saved must not be taken for broken for want of the settings.
	_ = n.config.Changed.Await(ctx, func() bool {
		_, err := n.config.Settings.Whole()
		return err == nil
	})
	var all sync.WaitGroup
	defer all.Wait()
	for range workers {
		all.Go(func() {
			for uid, closed := n.queue.Get(); !closed; uid, closed = n.queue.Get() {
				if ctx.Err() != nil {
					n.queue.Done(uid)
					n.queue.Add(uid) // For the next worker to see, and then for the next term.
					return
				}
				n.process(ctx, books, uid)
				n.queue.Done(uid)
			}
		})
	}
	for ctx.Err() == nil {
		share := n.config.Gate.Share()
		n.resume(ctx, books)
		_ = n.config.Changed.Await(ctx, func() bool { return n.config.Gate.Share() != share })
	}
	n.queue.Add("") // It is no app's, and wakes the workers.
}

// resume returns once the outbox has been read, or ctx has ended.
func (n *Notifier) resume(ctx context.Context, books *ledger) {
	for pause := (backoff.Policy{First: time.Second, Limit: 30 * time.Second}).Delays(); ; {
		err, delay := books.resume(ctx), pause()
		n.mu.Lock()
		if err == nil || ctx.Err() != nil {
			n.fault = model.Contact{}
		} else {
			n.fault.Fail(fmt.Errorf("the outbox cannot be read: %w", err), time.Now().Add(delay))
		}
		n.mu.Unlock()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (n *Notifier) followSettings(ctx context.Context) {
	digest := ""
	tick := time.NewTicker(time.Minute)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.recheck:
		case <-tick.C:
			if s := n.currentSetup(); !s.timed && (s.engine == nil || s.engine.Digest == digest) {
				continue
			}
		}
		s := n.currentSetup()
		if s.engine == nil || s.engine.Digest != digest {
			digest = n.summarize(ctx, s.engine)
		}
		n.mu.Lock()
		all := slices.Collect(maps.Values(n.apps))
		n.mu.Unlock()
		for _, t := range all {
			if t.repeat(s) {
				n.queue.Add(t.uid)
			}
		}
	}
}

// summarize returns the digest of the settings, if they could be read.
func (n *Notifier) summarize(ctx context.Context, config *engine.Config) (digest string) {
	var summary engine.Summary
	if config != nil {
		var err error
		if summary, err = engine.Summarize(ctx, config); err == nil {
			digest = config.Digest
		} else {
			summary.Problems = []string{"reading " + settings.NotificationsName + " " + err.Error()}
		}
	}
	n.mu.Lock()
	n.summary, n.summarizedAt = summary, time.Now()
	n.mu.Unlock()
	n.config.Changed.Notify()
	return digest
}

// See takes each new state of an app. It never waits.
func (n *Notifier) See(state State) {
	n.mu.Lock()
	t := n.apps[state.Stored.UID]
	if t == nil || t.ended() {
		t = &tracker{uid: state.Stored.UID, id: state.ID}
		n.apps[t.uid] = t
	}
	n.mu.Unlock()
	if t.see(&state, n.currentSetup()) {
		n.queue.Add(t.uid)
	}
}

// Forget is told of an app that has gone. The states that it had are still evaluated.
func (n *Notifier) Forget(uid types.UID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.apps[uid]; t != nil && t.end() {
		delete(n.apps, uid)
	}
}

// process evaluates the states that an app has had, in order.
func (n *Notifier) process(ctx context.Context, books *ledger, uid types.UID) {
	n.mu.Lock()
	t := n.apps[uid]
	n.mu.Unlock()
	if t == nil {
		return
	}
	for job := t.first(); job != nil; job = t.first() {
		if !n.config.runs(job.Cluster) {
			t.done(job) // The app's new replica goes by what the Application records.
			continue
		}
		n.resume(ctx, books) // What the last writer has saved for the app must not be sent again.
		e := &evaluation{config: &n.config, setup: n.currentSetup(), ledger: books, series: n.series, tracker: t, job: job, now: time.Now()}
		err := e.run(ctx)
		if ctx.Err() != nil {
			n.queue.Add(uid)
			return
		}
		if err != nil {
			e.problems = append(e.problems, err.Error())
		}
		if t.setProblems(e.problems) {
			n.config.Changed.Notify()
		}
		if err != nil {
			t.failures++
			n.queue.AddAfter(uid, backoff.Policy{First: time.Second, Limit: time.Minute}.After(t.failures))
			return
		}
		if t.failures = 0; !e.again.IsZero() {
			time.AfterFunc(time.Until(e.again), func() {
				if t.repeat(n.currentSetup()) {
					n.queue.Add(uid)
				}
			})
		}
		t.done(job)
	}
	if t.ended() {
		n.Forget(uid)
	}
}
