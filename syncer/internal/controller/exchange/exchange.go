// Package exchange keeps each replica told of what the others run. Each serves a stream of reports on its apps,
// its sets and itself, and follows those of the others. Nothing here decides who runs what: Leases do.
package exchange

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/changes"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/replica"
	"headway/syncer/model"
)

const (
	reviewEvery = time.Second
	// keyEvery is how soon a key that was replaced is noticed.
	keyEvery = 15 * time.Second
	// broadcastTimeout keeps a replica that hangs from holding up a request to another.
	broadcastTimeout = 3 * time.Second
)

// Status is what a replica knows of its own part of the system.
type Status struct {
	Replica int
	// System has no lists of apps, and the repositories as they were fetched.
	System        *model.System
	Notifications model.Notifications
	// APIVersions has each list that a cluster has, once. APIVersionsOf has the position of each server's.
	APIVersions   [][]string
	APIVersionsOf map[string]int
}

// Config is all that an Exchange is given.
type Config struct {
	Namespace string
	Listener  net.Listener
	Gate      *ownership.Gate
	Control   *control.Client
	Apps      *application.Controller
	Sets      *applicationset.Controller
	// Status returns the same pointer until there is a newer one.
	Status  func() *Status
	Changed *changes.Broadcast
	Log     *slog.Logger
}

// Exchange is safe for concurrent use.
type Exchange struct {
	// Server takes more methods until Run is called.
	Server *replica.Server

	config      Config
	credentials replica.Credentials
	clock       replica.Method[struct{}, time.Time]
	reports     replica.Stream[struct{}]
	report      replica.Method[versionOf, application.Report]
	read        replica.Method[reads, struct{}]
	// peers is replaced, never changed.
	peers atomic.Pointer[[]*Peer]
	// keyFault is why the Secret cannot be read, or nil.
	keyFault atomic.Pointer[string]
}

type versionOf struct{ ID, ResourceVersion string }

// reads are the apps and sets that are to read their repositories now.
type reads struct{ Apps, Sets []string }

// New starts nothing.
func New(config Config) *Exchange {
	x := &Exchange{config: config}
	x.peers.Store(new([]*Peer))
	x.Server = replica.NewServer(&x.credentials, func() types.UID {
		self, _ := config.Gate.Division.Self()
		return self.Session
	})
	x.clock = replica.Offer(x.Server, "Clock", func(context.Context, struct{}) (time.Time, error) { return time.Now(), nil })
	x.reports = replica.OfferStream(x.Server, "Reports", x.openReports)
	x.report = replica.Offer(x.Server, "Report", func(ctx context.Context, of versionOf) (application.Report, error) {
		if m, err := config.Apps.Member(of.ID); err == nil {
			m.AwaitVersion(ctx, of.ResourceVersion)
		}
		return config.Apps.Report(of.ID), nil
	})
	x.read = replica.Offer(x.Server, "Read", func(_ context.Context, asked reads) (struct{}, error) {
		for _, id := range asked.Apps {
			if a, here := config.Apps.Find(id); here {
				a.RefreshAfter(time.Now())
			}
		}
		for _, id := range asked.Sets {
			if s, known := config.Sets.Find(id); known {
				s.RefreshAfter(time.Now())
			}
		}
		return struct{}{}, nil
	})
	return x
}

// Run works until ctx ends.
func (x *Exchange) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return x.Server.Serve(ctx, x.config.Listener, x.config.Log) })
	group.Go(func() error { return x.keepKey(ctx) })
	for tick := time.Tick(reviewEvery); ctx.Err() == nil; {
		x.followReplicas(ctx, group)
		x.review(ctx, group)
		select {
		case <-ctx.Done():
		case <-tick:
		case <-x.config.Apps.WantsReads():
		}
	}
	return group.Wait()
}

func (x *Exchange) keepKey(ctx context.Context) error {
	c := &x.config
	for c.Changed.Await(ctx, func() bool { return c.Gate.Leased() == nil }) == nil {
		bounded, cancel := context.WithTimeout(ctx, keyEvery)
		pause, err := keyEvery, x.credentials.Load(bounded, c.Control, c.Gate.Leased, c.Namespace)
		if cancel(); err != nil {
			pause = reviewEvery
			x.keyFault.Store(new(err.Error()))
		} else {
			x.keyFault.Store(nil)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
	return nil
}

// followReplicas has one Peer for each Lease but this process's own.
func (x *Exchange) followReplicas(ctx context.Context, group *errgroup.Group) {
	before, division := x.Peers(), x.config.Gate.Division
	self, joined := division.Self()
	var peers []*Peer
	for _, other := range division.Replicas() {
		if !joined || other.Identity == self.Identity || !x.credentials.Loaded() {
			continue
		}
		if at := slices.IndexFunc(before, func(p *Peer) bool { return p.Replica == other }); at >= 0 {
			peers = append(peers, before[at])
			continue
		}
		p := newPeer(ctx, x, other)
		group.Go(p.keepClock)
		group.Go(p.follow)
		group.Go(p.fetchLacking)
		peers = append(peers, p)
	}
	for _, p := range before {
		if !slices.Contains(peers, p) {
			p.close()
		}
	}
	if x.peers.Store(&peers); !slices.Equal(peers, before) {
		x.config.Changed.Notify()
	}
}

func (x *Exchange) review(ctx context.Context, group *errgroup.Group) {
	answering := map[types.UID]bool{}
	for _, p := range x.Peers() {
		answering[p.Session] = p.Answers()
		p.offerAgain()
	}
	apps, leader := x.config.Apps.Review(answering), x.Holder("")
	for _, p := range x.Peers() {
		asked := reads{Apps: apps[p.Session]}
		if p == leader {
			asked.Sets = x.config.Sets.WantedReads()
		}
		if len(asked.Apps)+len(asked.Sets) > 0 {
			group.Go(func() error {
				_, _ = x.read.Call(ctx, p.Client, asked) // The next review asks again.
				return nil
			})
		}
	}
}

// Peers returns the other replicas, by number. The caller must not change the slice.
func (x *Exchange) Peers() []*Peer { return *x.peers.Load() }

// Holder returns the other replica that runs a cluster's apps, or for "" the leader. It is nil if there is none, or it does not answer.
func (x *Exchange) Holder(server string) *Peer {
	holder, _ := x.config.Gate.Division.Holder(server)
	for _, p := range x.Peers() {
		if p.Session == holder.Session && p.Answers() {
			return p
		}
	}
	return nil
}

// Statuses returns the last of each other replica.
func (x *Exchange) Statuses() (all []*Status) {
	for _, p := range x.Peers() {
		if status := p.status.Load(); status != nil {
			all = append(all, status)
		}
	}
	return all
}

// Broadcast calls a method of every other replica that answers, and returns the replies that came in time.
func Broadcast[In, Out any](ctx context.Context, x *Exchange, method replica.Method[In, Out], in In, timeout time.Duration) []Out {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, broadcastTimeout))
	defer cancel()
	var calls sync.WaitGroup
	peers := x.Peers()
	replies := make(chan Out, len(peers))
	for _, p := range peers {
		if p.Answers() {
			calls.Go(func() {
				if out, err := method.Call(ctx, p.Client, in); err == nil {
					replies <- out
				}
			})
		}
	}
	calls.Wait()
	close(replies)
	var all []Out
	for out := range replies {
		all = append(all, out)
	}
	return all
}

// CatchUp has this replica show an app as it is now, whichever runs it. It gives up in silence, as the watch and the reports come anyway.
func (x *Exchange) CatchUp(ctx context.Context, namespace, name string) {
	ctx, cancel := context.WithTimeout(ctx, broadcastTimeout)
	defer cancel()
	m := x.config.Apps.Fetch(ctx, namespace, name)
	if m == nil {
		return
	}
	version := m.Object().ResourceVersion
	if p := x.Holder(m.Server()); !m.AwaitVersion(ctx, version) && p != nil {
		if report, err := x.report.Call(ctx, p.Client, versionOf{m.ID, version}); err == nil {
			p.takeApp(&report)
		}
	}
}

// Parts has a row for each replica, for the System page.
func (x *Exchange) Parts() (parts []model.Part) {
	division := x.config.Gate.Division
	clusters, apps := map[types.UID]int{}, map[types.UID]int{}
	for server, load := range x.config.Apps.Loads() {
		holder, _ := division.Holder(server)
		if apps[holder.Session] += load.Apps; server != "" {
			clusters[holder.Session]++
		}
	}
	self, _ := division.Self()
	leader, _ := division.Holder("")
	peers := x.Peers()
	for _, r := range division.Replicas() {
		part := model.Part{Name: fmt.Sprint("Replica ", r.Number), Detail: fmt.Sprintf("%s at %s runs %s on %s.",
			r.Identity, r.Address, model.Count(apps[r.Session], "app"), model.Count(clusters[r.Session], "cluster"))}
		if r == leader {
			part.Detail += " It leads, and runs the ApplicationSets."
		}
		if at := slices.IndexFunc(peers, func(p *Peer) bool { return p.Replica == r }); at >= 0 {
			part.Contact = peers[at].contact()
		} else if fault := x.keyFault.Load(); r == self && fault != nil {
			part.Error = *fault
		} else if r == self {
			part.Detail, part.LastSuccess = part.Detail+" It has served this page.", time.Now()
		}
		parts = append(parts, part)
	}
	return parts
}
