package soak

import (
	"maps"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// hookStamp is the annotation that names a hook's operation, attempt and phase.
const hookStamp = "headway/operation"

// witness watches the cluster directly, past every fault.
type witness struct {
	t scope.T

	mu        sync.Mutex
	hooks     map[string]types.UID // by namespace, name and stamp
	announced map[string]string    // an operation's ID to its app
	excused   map[string]bool      // operations that ran while the disk was full
	fullDisks int
}

func watch(h *harness.Headway, t scope.T) *witness {
	w := &witness{t: t, hooks: map[string]types.UID{}, announced: map[string]string{}, excused: map[string]bool{}}
	h.Follow(batchv1.SchemeGroupVersion.WithResource("jobs"), "", w.seeHook)
	h.FollowApps(w.seeApp)
	return w
}

func (w *witness) seeHook(job *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := job.GetNamespace() + "/" + job.GetName() + " of " + job.GetAnnotations()[hookStamp]
	if uid, ran := w.hooks[key]; ran && uid != job.GetUID() {
		w.t.Errorf("%s the hook %s ran twice", time.Now().UTC().Format("15:04:05.000"), key)
	}
	w.hooks[key] = job.GetUID()
}

func (w *witness) seeApp(app *api.Application) {
	op := harness.OperationOf(app)
	if op == nil {
		return
	}
	if op.ID() == "" {
		w.t.Errorf("an operation of %s has no ID: %s", app.Name, op.Message)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.announced[op.ID()]; !known && w.fullDisks > 0 {
		w.excused[op.ID()] = true
	}
	w.announced[op.ID()] = app.Name
}

// excuse lets the operations that begin before done is called be missing from the history.
func (w *witness) excuse() (done func()) {
	add := func(n int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fullDisks += n
	}
	add(1)
	return func() { add(-1) }
}

// operations returns the app of each operation that must be in the history.
func (w *witness) operations() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	operations := maps.Clone(w.announced)
	maps.DeleteFunc(operations, func(id, _ string) bool { return w.excused[id] })
	return operations
}

func (w *witness) hookCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.hooks)
}
