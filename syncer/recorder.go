package syncer

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"headway/syncer/model"
)

// History keeps operations. Package store satisfies it.
type History interface {
	SaveOperation(ctx context.Context, op *model.Operation) error
	// Operation fails with model.NotFound for one that is not kept.
	Operation(ctx context.Context, id string) (*model.Operation, error)
	// LastOperation returns nil when the app has none.
	LastOperation(ctx context.Context, app string) (*model.Operation, error)
}

const (
	saveLimit = 10 * time.Second
	// saveGap lets the steps of a busy operation gather into one write.
	saveGap = 50 * time.Millisecond
	// maxUnsaved bounds the memory that a broken store can cost.
	maxUnsaved = 1000
)

// recorder stores each state of an operation and only then shows it. A store that
// cannot write is a shown fault: operations go on, and are stored when it mends.
type recorder struct {
	history History
	log     *slog.Logger
	savers  sync.WaitGroup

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

func newRecorder(history History, log *slog.Logger) *recorder {
	return &recorder{history: history, log: log, queues: map[string]*saveQueue{}, unsaved: map[string]*model.Operation{}}
}

// record never blocks. States of one operation are shown in order, and some may be skipped.
func (r *recorder) record(ctx context.Context, op *model.Operation, show func(*model.Operation)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queues[op.ID]
	if queue == nil && !r.stopped {
		queue = &saveQueue{ended: make(chan struct{}, 1)}
		r.queues[op.ID] = queue
		r.savers.Go(func() { r.drain(context.WithoutCancel(ctx), op.ID, queue) })
	}
	if queue != nil {
		queue.next, queue.show = op, show
		if !op.Running() {
			signal(queue.ended)
		}
	}
}

func (r *recorder) drain(ctx context.Context, id string, queue *saveQueue) {
	for {
		r.mu.Lock()
		op, show := queue.next, queue.show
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
		show(op)
		if op.Running() {
			select {
			case <-queue.ended:
			case <-time.After(max(saveGap, 4*time.Since(began))):
			}
		}
	}
}

func (r *recorder) save(ctx context.Context, op *model.Operation) {
	ctx, cancel := context.WithTimeout(ctx, saveLimit)
	defer cancel()
	err := r.history.SaveOperation(ctx, op)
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

// run stores again what could not be, and at the end waits for the last writes.
func (r *recorder) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(saveLimit):
		}
		r.mu.Lock()
		for id, op := range r.unsaved {
			if r.queues[id] == nil {
				queue := &saveQueue{next: op, show: func(*model.Operation) {}, ended: make(chan struct{}, 1)}
				r.queues[id] = queue
				r.savers.Go(func() { r.drain(context.WithoutCancel(ctx), id, queue) })
			}
		}
		r.stopped = ctx.Err() != nil
		r.mu.Unlock()
	}
	r.savers.Wait()
}

func (r *recorder) status() model.Part {
	r.mu.Lock()
	defer r.mu.Unlock()
	return model.Part{Name: "History", Contact: r.contact}
}
