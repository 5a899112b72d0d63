// Package recorder stores each state of an operation, and only then has it shown. A store that
// cannot write is a shown fault: operations go on, and are stored once it can.
package recorder

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"headway/syncer/changes"
	"headway/syncer/model"
)

// History keeps operations. Package store satisfies it.
type History interface {
	SaveOperation(ctx context.Context, op *model.Operation) error
	// Operation fails with model.NotFound for one that is not kept.
	Operation(ctx context.Context, id string) (*model.Operation, error)
	// Unfinished returns the IDs of an app's operations that have not ended, or with no app of all.
	Unfinished(ctx context.Context, app string) ([]string, error)
	// Status says whether the last write failed, and whether a damaged file was set aside.
	Status() model.Part
}

const (
	saveLimit = 10 * time.Second
	// saveGap, for each operation that is busy now, lets the steps of one gather into one write. Its end does not wait.
	saveGap    = 50 * time.Millisecond
	maxSaveGap = time.Second
	// maxUnsaved bounds the memory that a broken store can cost.
	maxUnsaved = 1000
)

// Recorder writes to a History. Its methods are safe for concurrent use.
type Recorder struct {
	// History may be read directly.
	History History
	log     *slog.Logger
	savers  sync.WaitGroup
	started time.Time

	mu      sync.Mutex
	queues  map[string]*saveQueue
	unsaved map[string]*model.Operation
	contact model.Contact
	stopped bool
}

// saveQueue holds the newest state that has not been taken yet.
type saveQueue struct {
	next  *model.Operation
	show  func(*model.Operation)
	ended chan struct{}
}

// New returns a Recorder. Without Run, it does not try a failed write again.
func New(history History, log *slog.Logger) *Recorder {
	return &Recorder{History: history, log: log, started: time.Now(), queues: map[string]*saveQueue{}, unsaved: map[string]*model.Operation{}}
}

// Record never blocks. States of one operation are stored and passed to show in order, and some may be skipped. show may be nil.
func (r *Recorder) Record(ctx context.Context, op *model.Operation, show func(*model.Operation)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stamped := *op
	stamped.RecordedAt = r.started.Add(time.Since(r.started)) // It never goes back, whatever the clock does.
	r.enqueue(ctx, &stamped, show)
}

// Pending reports whether a state of an operation has yet to be stored.
func (r *Recorder) Pending(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queues[id] != nil || r.unsaved[id] != nil
}

func (r *Recorder) enqueue(ctx context.Context, op *model.Operation, show func(*model.Operation)) {
	queue := r.queues[op.ID]
	if queue == nil {
		if r.stopped {
			return
		}
		queue = &saveQueue{ended: make(chan struct{}, 1)}
		r.queues[op.ID] = queue
		r.savers.Go(func() { r.drain(context.WithoutCancel(ctx), op.ID, queue) })
	}
	queue.next, queue.show = op, show
	if !op.Running() {
		changes.Wake(queue.ended)
	}
}

func (r *Recorder) drain(ctx context.Context, id string, queue *saveQueue) {
	for {
		r.mu.Lock()
		op, show, gap := queue.next, queue.show, min(saveGap*time.Duration(len(r.queues)), maxSaveGap)
		queue.next = nil
		if op == nil {
			delete(r.queues, id)
		}
		r.mu.Unlock()
		if op == nil {
			return
		}
		began := time.Now()
		r.save(ctx, op)
		if show != nil {
			show(op)
		}
		if op.Running() {
			select {
			case <-queue.ended:
			case <-time.After(max(gap, 4*time.Since(began))):
			}
		}
	}
}

func (r *Recorder) save(ctx context.Context, op *model.Operation) {
	ctx, cancel := context.WithTimeout(ctx, saveLimit)
	defer cancel()
	err := r.History.SaveOperation(ctx, op)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.unsaved, op.ID)
		if len(r.unsaved) == 0 {
			r.contact = model.Contact{LastSuccess: time.Now()}
		}
		return
	}
	if r.contact.Error == "" {
		r.log.Error("the history cannot be written; operations go on", "error", err)
	}
	r.contact.Fail(err, time.Now().Add(saveLimit))
	if len(r.unsaved) < maxUnsaved || r.unsaved[op.ID] != nil {
		r.unsaved[op.ID] = op
	}
}

// Run stores again what could not be, and at the end waits for the last writes.
func (r *Recorder) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(saveLimit):
		}
		r.mu.Lock()
		for id, op := range r.unsaved {
			if r.queues[id] == nil {
				r.enqueue(ctx, op, nil)
			}
		}
		r.stopped = ctx.Err() != nil
		r.mu.Unlock()
	}
	r.savers.Wait()
}

// Status describes the store for the System page.
func (r *Recorder) Status() model.Part {
	part := r.History.Status()
	r.mu.Lock()
	defer r.mu.Unlock()
	if part.Error == "" {
		part.Contact = r.contact
	}
	return part
}
