package recorder

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// flakyHistory is a store whose disk can fill.
type flakyHistory struct {
	History
	mu    sync.Mutex
	full  bool
	saved map[string]api.OperationPhase
}

func (h *flakyHistory) SaveOperation(_ context.Context, op *model.Operation) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.full {
		return errors.New("the disk is full")
	}
	h.saved[op.ID] = op.Phase
	return nil
}

func (*flakyHistory) Status() model.Part { return model.Part{} }

func (h *flakyHistory) set(full bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.full = full
}

func (h *flakyHistory) phase(id string) api.OperationPhase {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.saved[id]
}

func TestAnOperationIsStoredBeforeItIsShownAndAfterAFaultHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		history := &flakyHistory{saved: map[string]api.OperationPhase{}}
		r := New(history, slog.New(slog.DiscardHandler))
		go r.Run(t.Context())
		storedWhenShown := make(chan api.OperationPhase)
		show := func(op *model.Operation) { storedWhenShown <- history.phase(op.ID) }

		r.Record(t.Context(), &model.Operation{ID: "a", Phase: api.Running}, show)
		if got := <-storedWhenShown; got != api.Running {
			t.Errorf("the store had %q when the operation was shown; want Running", got)
		}

		history.set(true)
		r.Record(t.Context(), &model.Operation{ID: "a", Phase: api.Succeeded}, show)
		if <-storedWhenShown; r.Status().Error != "the disk is full" {
			t.Errorf("the fault shown is %q; want the store's", r.Status().Error)
		}

		history.set(false)
		time.Sleep(2 * saveLimit)
		if got := history.phase("a"); got != api.Succeeded || r.Status().Error != "" {
			t.Errorf("after the fault the store has %q, and the fault is %q; want Succeeded and none", got, r.Status().Error)
		}
	})
}
