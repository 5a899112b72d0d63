package reconcile

import (
	"time"

	"headway/syncer/model"
)

var errLeaseLapsed = model.Errorf(model.Refused, "the Lease was not renewed in time")

// Writer is whether this process may act on the app. Whoever wrote before it, a Headway or Argo CD, may have deployed
// a commit or ended an operation that it has not heard of. So it reads the repositories and the Application again first.
type Writer struct {
	// Refusal says why it may not.
	Refusal error
	// Since is when it last became the writer.
	Since time.Time

	// reloadBegan is set while the Application is being read, and reloadedAt is when the last read that succeeded began.
	reloadBegan, reloadedAt time.Time
	reloadRetryAt           time.Time
}

func (w *Writer) observe(p *pass, operating bool) {
	since, refusal := p.Gate.LeaseSince, p.Gate.Refusal
	switch {
	case w.Refusal != nil:
		since = p.Now
	case refusal == nil && since.After(w.Since) && operating:
		// The Lease lapsed between two calls, as when the process was paused. What was running is no longer ours.
		refusal = errLeaseLapsed
		p.Requeue(p.Now)
	}
	if w.Refusal = refusal; refusal == nil && since.After(w.Since) {
		w.Since = since
	}
}

func (w *Writer) reloading() bool { return !w.reloadBegan.IsZero() }

// reloaded reports whether the Application has been read since this process became its writer, and otherwise has it read.
// A watch that lags may still show an operation that the last writer has long ended, or lack a rollback's hold.
// The read waits for a write that is on its way, which may be from before the Lease lapsed.
func (w *Writer) reloaded(p *pass, writing bool) bool {
	if !w.reloadedAt.IsZero() && !w.reloadedAt.Before(w.Since) {
		return true
	}
	if !writing && !w.reloading() && p.Due(w.reloadRetryAt) {
		w.reloadBegan = p.Now
		p.run(Reload{})
	}
	return false
}

// Reloaded ends a Reload.
type Reloaded struct{ Err error }

func (m Reloaded) deliver(s *State, p *pass) {
	w := &s.Writer
	if m.Err == nil {
		w.reloadedAt = w.reloadBegan
	} else {
		w.reloadRetryAt = p.Now.Add(time.Second)
	}
	w.reloadBegan = time.Time{}
}

// BeginHandBack keeps operations from starting, until EndHandBack. It is refused while one runs.
type BeginHandBack struct{ Reply chan<- error }

func (m BeginHandBack) deliver(s *State, p *pass) {
	var err error
	switch {
	case s.handingBack:
		err = model.Errorf(model.Conflict, "%s is already being handed back", p.App.Name)
	case s.Operation.Busy():
		err = model.Errorf(model.Conflict, "an operation is in progress on %s: let it end, or terminate it", p.App.Name)
	default:
		s.handingBack = true
	}
	p.run(Reply[error]{m.Reply, err})
}

// EndHandBack follows a BeginHandBack that was not refused.
type EndHandBack struct{}

func (EndHandBack) deliver(s *State, _ *pass) { s.handingBack = false }
