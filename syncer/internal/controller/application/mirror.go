package application

import (
	"context"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const (
	// silenceLimit is how long an app's last report counts while nobody stands behind it, as during a move.
	silenceLimit = 5 * time.Second
	// A read of the repositories is asked for again and again, as the request may be lost, or the app move.
	askAgain, askFor = 2 * time.Second, 10 * time.Minute
)

// Report is what the replica that runs an app tells the others. Its times are by the sender's clock until it is Shifted.
type Report struct {
	ID string
	// Serial grows with each report of one sender.
	Serial uint64
	// Snapshot is nil if the sender no longer runs the app.
	Snapshot *model.App
	Attempts packedAttempts
	// State has no Spec and no Comparison, which are apart. Its Resources are left out if they are the snapshot's.
	State            peers.State
	SameResources    bool
	Comparison       *ComparisonReport
	SourcesChangedAt time.Time
	Reached          []source.Spec

	from types.UID
}

// ComparisonReport is a peers.Comparison.
type ComparisonReport struct {
	// OfSpec means that it is of the snapshot's spec.
	OfSpec, Rendered bool
	Began, ReadAt    time.Time
	Failure          *model.Failure
	Children         []peers.Child
}

// Shift turns the times that decisions rest on into this process's.
func (r *Report) Shift(local func(time.Time) time.Time) {
	if r.SourcesChangedAt = local(r.SourcesChangedAt); r.Comparison != nil {
		r.Comparison.Began, r.Comparison.ReadAt = local(r.Comparison.Began), local(r.Comparison.ReadAt)
	}
}

// Report has no snapshot unless this process runs the app.
func (c *Controller) Report(id string) Report {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.reports++
	report := Report{ID: id, Serial: c.reports}
	a, here := c.Find(id)
	if !here {
		return report
	}
	p := a.published.Load()
	report.Snapshot, report.Attempts = pack(p.snapshot)
	report.State, report.SourcesChangedAt, report.Reached = *p.peer, a.Peer().SourcesChangedAt, a.renders.Reached()
	report.State.Spec, report.State.Comparison = nil, nil
	if listed := p.snapshot.Object.Status.Resources; len(listed) > 0 && len(listed) == len(p.peer.Resources) && &listed[0] == &p.peer.Resources[0] {
		report.State.Resources, report.SameResources = nil, true
	}
	if found := p.peer.Comparison; found != nil {
		report.Comparison = &ComparisonReport{
			OfSpec: reflect.DeepEqual(p.state.Comparison.Spec, p.peer.Spec), Rendered: found.Rendered, Began: found.Began, ReadAt: found.ReadAt,
			Failure: model.FailureOf(found.Err), Children: found.Children,
		}
	}
	return report
}

// Revision is equal for two moments at which an app's Report is the same.
type Revision struct {
	snapshot         *model.App
	state            *peers.State
	sourcesChangedAt time.Time
}

// RevisionOf returns false unless this process runs the app.
func (c *Controller) RevisionOf(id string) (Revision, bool) {
	a, here := c.Find(id)
	if !here {
		return Revision{}, false
	}
	peer := a.Peer()
	return Revision{a.Snapshot(), peer.State, peer.SourcesChangedAt}, true
}

// Fetch asks the API server for an Application, whatever the watch has said. It returns nil if there is none.
func (c *Controller) Fetch(ctx context.Context, namespace, name string) *Member {
	id := c.config.Settings.AppNamespaces().ID(namespace, name)
	if _, known := c.Registry.Find(id); known {
		_ = c.Reload(ctx, id) // What is known must then do.
	} else if obj, err := c.config.Control.Get(ctx, kube.Key{Resource: control.Applications, Namespace: namespace, Name: name}); err == nil {
		c.See(obj)
	}
	m, _ := c.Registry.Find(id)
	return m
}

// Receive takes another replica's report. It returns false if the watch has yet to tell of that Application.
func (c *Controller) Receive(from types.UID, report *Report) bool {
	m, known := c.Registry.Find(report.ID)
	if !known || report.Snapshot != nil && report.Snapshot.Object.UID != m.Object().UID {
		return report.Snapshot == nil
	}
	taken, here := *report, false
	taken.from = from
	m.update(func() {
		if here = m.mirror == nil; !here {
			m.mirror.take(&taken)
		}
	})
	// It may be about to stop here, and then nothing else would bring the report.
	return !here || report.Snapshot == nil
}

// Review is called each second with the replicas that answer. It returns the apps whose replicas are to be asked for a read of their repositories.
func (c *Controller) Review(answering map[types.UID]bool) map[types.UID][]string {
	reads, now := map[types.UID][]string{}, time.Now()
	for _, m := range c.Members() {
		m.mu.Lock()
		r, changed := m.mirror, false
		if r != nil {
			changed = r.review(answering, now)
			if r.wantsRead(now) && m.version.DeletionTimestamp == nil {
				r.askedAt, reads[r.report.from] = now, append(reads[r.report.from], m.ID)
			}
		}
		m.mu.Unlock()
		if changed {
			m.update(func() {})
		}
	}
	return reads
}

// WantsReads receives when Review has something new to return.
func (c *Controller) WantsReads() <-chan struct{} { return c.wantsReads }

// mirror is an app that another replica runs, or none. The lock of its Member guards it.
type mirror struct {
	// reports has the last of each sender, the newest last. There are two while the app moves. report is the one that counts, if any.
	reports []*Report
	report  *Report
	// vouchedAt is when a replica that runs the app last answered, and silent that this is too long ago.
	vouchedAt time.Time
	silent    bool
	// readAfter is the time after which something here waits for the app to have read its repositories.
	readAfter, askedAt time.Time

	// snapshot and state are made of madeOf.
	snapshot *model.App
	state    *peers.State
	madeOf   mirrorInputs
}

type mirrorInputs struct {
	stored *api.Application
	report *Report
	silent bool
}

func (r *mirror) take(report *Report) {
	at := slices.IndexFunc(r.reports, func(other *Report) bool { return other.from == report.from })
	if at >= 0 && r.reports[at].Serial > report.Serial {
		return
	} else if at >= 0 {
		r.reports = slices.Delete(r.reports, at, at+1)
	}
	if r.reports = append(r.reports, report); report.Snapshot != nil {
		r.report, r.vouchedAt, r.silent = report, time.Now(), false
	}
}

// review keeps the last report on show until another comes, or the silence has lasted.
func (r *mirror) review(answering map[types.UID]bool, now time.Time) (changed bool) {
	before, wasSilent := r.report, r.silent
	r.reports = slices.DeleteFunc(r.reports, func(report *Report) bool { _, exists := answering[report.from]; return !exists })
	for _, report := range r.reports {
		if report.Snapshot != nil && answering[report.from] {
			r.report, r.vouchedAt = report, now
		}
	}
	r.silent = now.Sub(r.vouchedAt) > silenceLimit
	return r.report != before || r.silent != wasSilent
}

func (r *mirror) wantsRead(now time.Time) bool {
	if r.report == nil || r.silent || now.Sub(r.readAfter) > askFor || now.Sub(r.askedAt) < askAgain || r.state.ReadSince(r.readAfter) {
		return false
	}
	c := r.state.Comparison
	return c == nil || c.Err == nil || r.askedAt.IsZero() // One that fails remembers the request.
}

func (r *mirror) refresh(m *Member) {
	stored, inputs := m.version, mirrorInputs{m.version.Application, r.report, r.silent}
	if inputs == r.madeOf {
		return
	}
	before := r.snapshot
	r.madeOf = inputs
	if r.report == nil || r.silent {
		r.snapshot, r.state = r.unvouched(m)
	} else {
		r.snapshot, r.state = r.report.meet(stored)
	}
	if before != nil && before.Operation != r.snapshot.Operation && reflect.DeepEqual(before.Operation, r.snapshot.Operation) {
		r.snapshot.Operation = before.Operation // Nobody has this snapshot yet.
	}
	m.controller.claims.Set(m, peers.Claims(stored.Application, r.state.Resources))
}

// unvouched goes by the Application alone, and is never taken for a verdict.
func (r *mirror) unvouched(m *Member) (*model.App, *peers.State) {
	app := m.version.Application
	shown := &model.App{ID: m.ID, Object: operation.WithoutNotes(app), Server: m.server, Set: m.controller.setID(app)}
	if r.report != nil {
		last := r.report.Snapshot
		shown.ClusterName, shown.Revisions, shown.ComparedAt, shown.Operation = last.ClusterName, last.Revisions, last.ComparedAt, last.Operation
	}
	if r.silent {
		shown.StaleSince = r.vouchedAt
		shown.Trouble = &model.Wait{
			Reason: "Its replica does not answer", Since: r.vouchedAt, Stalled: true, Next: "If that replica has died, another takes the app over within 20 seconds.",
			Cause: &model.Cause{
				Code: "NoReplica", Shared: "replicas", Summary: "no replica that runs this app can be reached; the System page lists them",
			},
		}
	}
	return shown, &peers.State{
		Spec: &app.Spec, Sync: app.Status.Sync.Status, Health: app.Status.Health.Status, Resources: app.Status.Resources,
		Operating: operation.InProgress(app), LastID: operation.LastID(app), Explanation: explain(shown),
	}
}

// meet returns the report as it stands beside the version that this process has seen, with whose memory it shares what it can.
func (r *Report) meet(stored version) (*model.App, *peers.State) {
	object, status := *r.Snapshot.Object, &stored.Status
	sameSpec := share(&object.Spec, stored.Spec)
	share(&object.Status.Resources, status.Resources)
	share(&object.Status.History, status.History)
	share(&object.Status.Sync, status.Sync)
	share(&object.Status.OperationState, operation.WithoutNotes(stored.Application).Status.OperationState)
	share(&r.State.LastOperation, status.OperationState)
	shown, state := *r.Snapshot, r.State
	r.Snapshot, shown.Object, state.Spec = &shown, &object, &object.Spec
	if r.SameResources {
		state.Resources = object.Status.Resources
	}
	// The watch may have told of an operation that the report does not know yet.
	state.Current = state.Current && state.LastID == operation.LastID(stored.Application)
	if c := r.Comparison; c != nil {
		state.Comparison = &peers.Comparison{SpecVersion: -1, Began: c.Began, ReadAt: c.ReadAt, Err: c.Failure.Err(), Rendered: c.Rendered, Children: c.Children}
		if c.OfSpec && sameSpec {
			state.Comparison.SpecVersion = stored.SpecVersion
		}
	}
	return &shown, &state
}

// share puts other in the place of a value that equals it.
func share[T any](own *T, other T) bool {
	same := equality.Semantic.DeepEqual(own, &other)
	if same {
		*own = other
	}
	return same
}
