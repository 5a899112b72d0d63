package application

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// errMoved stops an app as a shutdown does.
var errMoved = fmt.Errorf("%w, as the app moves to another replica", context.Canceled)

// Member is one Application, whichever replica runs it. Its methods are safe for concurrent use.
type Member struct {
	ID string

	controller *Controller
	key        kube.Key

	mu sync.Mutex
	// life is nil until begin, and is not changed after that.
	life    context.Context
	version version
	// server is the address of its cluster. It is empty if the destination is not valid, and if there are no replicas.
	server string
	// app is set from when this process begins to run it until its loop has ended. leaving means that it has been told to end.
	app     *App
	stop    context.CancelCauseFunc
	leaving bool
	gone    bool
	// mirror is nil while this process runs the app.
	mirror *mirror
}

func newMember(c *Controller, id string, obj *unstructured.Unstructured) *Member {
	m := &Member{
		ID: id, controller: c, version: decode(obj),
		key: kube.Key{Resource: control.Applications, Namespace: obj.GetNamespace(), Name: obj.GetName()},
	}
	if m.version.DeletionTimestamp != nil {
		c.noteDeletion(m.version.Application)
	}
	m.place()
	return m
}

// see takes a newer version of the Application.
func (m *Member) see(obj *unstructured.Unstructured) {
	next := decode(obj)
	m.update(func() {
		before := m.version
		if next.SpecVersion = before.SpecVersion; !reflect.DeepEqual(&next.Spec, &before.Spec) {
			next.SpecVersion++
		}
		if next.DeletionTimestamp != nil && before.DeletionTimestamp == nil {
			m.controller.noteDeletion(next.Application)
		}
		if m.version = next; m.app != nil {
			m.app.inbox.replace(next)
		}
		if argocd.Adopted(next.Application) != argocd.Adopted(before.Application) {
			m.controller.config.Gate.RetryNow()
		}
	})
}

// update makes a change under the lock, and then tells whoever must know what has come of it.
func (m *Member) update(change func()) {
	m.mu.Lock()
	if m.gone {
		m.mu.Unlock()
		return
	}
	wasHere, shown, peer := m.mirror == nil, m.snapshot(), m.peer()
	change()
	m.place()
	here, nowShown, nowPeer := m.mirror == nil, m.snapshot(), m.peer()
	m.mu.Unlock()
	if here && wasHere {
		return // Its loop does that.
	}
	if nowShown != shown {
		m.controller.show(shown, nowShown)
	}
	if nowShown.Operation != shown.Operation {
		m.controller.config.Runtime.Changed.NotifyOf(changes.History)
	}
	if nowPeer.State != peer.State || nowPeer.Object != peer.Object {
		m.controller.announce(m)
	}
}

// place starts or stops the app as the share says. It needs the lock.
func (m *Member) place() {
	gate := m.controller.config.Gate
	if gate.Division != nil {
		m.server = ServerOf(m.controller.config.Settings.Snapshot(), m.version.Application)
	}
	switch runs := gate.Share().Runs(m.server); {
	case runs && m.app == nil:
		m.app, m.mirror = newApp(m), nil
		m.startApp()
	case !runs && m.app != nil && !m.leaving:
		if m.leaving = true; m.stop != nil {
			m.stop(errMoved)
		}
	}
	if m.app == nil || m.leaving {
		if m.mirror == nil {
			m.mirror = &mirror{vouchedAt: time.Now()}
		}
		m.mirror.refresh(m)
	}
}

// ServerOf returns the address of an app's cluster, or "" if its destination is not valid.
func ServerOf(s *settings.Snapshot, app *api.Application) string {
	cluster, _ := s.Cluster(app.Spec.Destination, app.Spec.ProjectName()) // The app's comparison reports it.
	return cluster.Server
}

// begin returns at once, as most of a replica's members are mirrors and need no goroutine. ctx ends when the Application has gone, or Headway stops.
func (m *Member) begin(ctx context.Context) {
	m.controller.members.Add(1)
	m.controller.announce(m)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.life = ctx
	m.startApp()
	context.AfterFunc(ctx, func() { m.end(false) })
}

// startApp needs the lock. It does nothing before begin, which calls it again.
func (m *Member) startApp() {
	if m.life == nil || m.app == nil {
		return
	}
	a := m.app
	ctx, stop := context.WithCancelCause(m.life)
	if m.stop = stop; m.leaving {
		stop(errMoved)
	}
	go func() {
		a.run(ctx)
		stop(nil)
		last := m.life.Err() != nil
		if !last {
			m.update(func() { m.app, m.stop, m.leaving = nil, nil, false })
			m.controller.config.Runtime.Changed.NotifyApp(m.ID)
		}
		m.end(last)
	}()
}

// end does nothing until the member's life is over and no loop runs. A loop that has outlasted the life says so itself.
func (m *Member) end(loopEnded bool) {
	m.mu.Lock()
	ends := !m.gone && m.life.Err() != nil && (loopEnded || m.app == nil)
	m.gone = m.gone || ends
	m.mu.Unlock()
	if ends {
		m.controller.claims.Set(m, nil)
		m.controller.announce(m)
		m.controller.members.Done()
	}
}

// Local returns the app if this process runs it.
func (m *Member) Local() (*App, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mirror != nil {
		return nil, false
	}
	return m.app, true
}

// Object is the newest version of the Application that has been seen. The caller must not change it.
func (m *Member) Object() *api.Application {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version.Application
}

// Server is the address by which the app is given to a replica.
func (m *Member) Server() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server
}

// Snapshot is the app as pages and the API show it. No decision may rest on it.
func (m *Member) Snapshot() *model.App {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mirror != nil && m.mirror.madeOf.report != nil {
		return m.mirror.madeOf.report.Attempts.unpackInto(m.mirror.snapshot)
	}
	return m.snapshot()
}

// Listed is the Snapshot for a list of apps. An operation that has succeeded may lack its attempts.
func (m *Member) Listed() *model.App {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.snapshot()
}

func (m *Member) snapshot() *model.App {
	if m.mirror != nil {
		return m.mirror.snapshot
	}
	return m.app.Snapshot()
}

// Peer is the app as other apps and sets see it.
func (m *Member) Peer() peers.App {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peer()
}

func (m *Member) peer() peers.App {
	if m.mirror == nil {
		return m.app.Peer()
	}
	v := m.version
	peer := peers.App{ID: m.ID, Object: v.Application, SpecVersion: v.SpecVersion, Repositories: v.repositories, Remote: true, State: m.mirror.state}
	if report := m.mirror.report; report != nil {
		peer.SourcesChangedAt = report.SourcesChangedAt
	}
	return peer
}

// Reads returns what the app's render opens: its sources, and what those have led to.
func (m *Member) Reads() (specs []source.Spec) {
	if a, here := m.Local(); here {
		return a.Reads()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, src := range m.version.Spec.AllSources() {
		specs = append(specs, source.SpecOf(src))
	}
	if m.mirror != nil && m.mirror.report != nil {
		specs = append(specs, m.mirror.report.Reached...)
	}
	return specs
}

// RefreshAfter has the app read its repositories, unless it has since t. It does not wait.
func (m *Member) RefreshAfter(t time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mirror == nil {
		m.app.inbox.requestRead(t)
	} else if t.After(m.mirror.readAfter) {
		m.mirror.readAfter, m.mirror.askedAt = t, time.Time{}
		changes.Wake(m.controller.wantsReads)
	}
}

// Edit changes the Application, and returns once its snapshot shows the change, if this process runs the app. change may be called more than once.
func (m *Member) Edit(ctx context.Context, gate control.Gate, change func(*api.Application) error) (*api.Application, error) {
	if err := gate(); err != nil {
		return nil, err
	}
	uid := m.Object().UID
	reply, err := control.Update(ctx, m.controller.config.Control, gate, m.key, operation.Editing(func(app *api.Application) error {
		if app.UID != uid {
			return model.Errorf(model.Conflict, "the app %s has been deleted and created again", m.ID)
		}
		return change(app)
	}))
	if err != nil {
		return nil, err
	}
	m.controller.See(reply)
	if !m.AwaitVersion(ctx, reply.GetResourceVersion()) {
		return operation.WithoutNotes(m.Object()), nil
	}
	return m.Snapshot().Object, nil
}

// AwaitVersion waits a moment for the snapshot to be of a version of the Application. It returns false at once if another replica runs the app.
func (m *Member) AwaitVersion(ctx context.Context, version string) bool {
	a, here := m.Local()
	if here {
		a.AwaitShown(ctx, func(shown *model.App) bool { return !control.Newer(version, shown.Object.ResourceVersion) })
	}
	return here
}
