package application

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
)

// version is one version of the Application.
type version struct {
	*reconcile.Object
	repositories ownership.Repositories
}

// decode leaves out a status that it cannot read, as Headway writes that again.
func decode(obj *unstructured.Unstructured) version {
	var unreadable error
	for _, fields := range [][]string{{"spec", "operation", "status"}, {"spec", "operation"}, {"status"}, {}} {
		metadata, _ := obj.Object["metadata"].(map[string]any)
		part := &unstructured.Unstructured{Object: map[string]any{"apiVersion": obj.GetAPIVersion(), "kind": obj.GetKind(), "metadata": metadata}}
		for _, field := range fields {
			part.Object[field] = obj.Object[field]
		}
		app, err := control.Decode[api.Application](part)
		if err == nil {
			operation.Unpack(app)
			compact(app)
			v := version{Object: reconcile.NewObject(app), repositories: ownership.RepositoriesOf(app.Spec.AllSources())}
			v.Unreadable, app.ManagedFields = unreadable, nil
			return v
		}
		if len(fields) == 2 {
			unreadable = err
		}
	}
	panic("the API server sent an Application whose metadata does not decode")
}

// inbox gathers what happens to an app between two reconciliations. Nothing that is put in waits.
type inbox struct {
	// loopWake wakes the app's loop, and operationWake the waits of its operation.
	loopWake, operationWake chan struct{}

	mu                          sync.Mutex
	version                     version
	due                         reconcile.Due
	readAfter, sourcesChangedAt time.Time
	messages                    []reconcile.Message
}

func newInbox(v version) *inbox {
	return &inbox{version: v, loopWake: make(chan struct{}, 1), operationWake: make(chan struct{}, 1)}
}

func (in *inbox) wake() { changes.Wake(in.loopWake) }

// update wakes the loop if change reports that there is something new.
func (in *inbox) update(change func() bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if change() {
		in.wake()
	}
}

func (in *inbox) latest() version {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.version
}

func (in *inbox) replace(v version) {
	in.update(func() bool { in.version = v; return true })
	changes.Wake(in.operationWake)
}

func (in *inbox) post(message reconcile.Message) {
	in.update(func() bool { in.messages = append(in.messages, message); return true })
}

func (in *inbox) request(due reconcile.Due) {
	in.update(func() bool {
		before := in.due
		in.due |= due
		return in.due != before
	})
}

func (in *inbox) requestRead(after time.Time) {
	in.update(func() bool {
		later := after.After(in.readAfter)
		if later {
			in.readAfter = after
		}
		return later
	})
}

// sourcesMoved only tells the other apps that this one is behind. The comparison is asked for apart.
func (in *inbox) sourcesMoved() {
	in.update(func() bool { in.sourcesChangedAt = time.Now(); return false })
}

// take empties the inbox. A message comes with a version that is no older than the one that its sender saw.
func (in *inbox) take() reconcile.Observed {
	in.mu.Lock()
	defer in.mu.Unlock()
	seen := reconcile.Observed{App: in.version.Object, Requested: in.due, ReadAfter: in.readAfter, Messages: in.messages}
	in.due, in.messages = 0, nil
	return seen
}
