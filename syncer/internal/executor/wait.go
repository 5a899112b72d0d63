package executor

import (
	"cmp"
	"context"
	"sync"
	"time"

	"headway/syncer/model"
)

const (
	// StallAfter is how long a wait may show no progress before it counts as stalled.
	StallAfter = 30 * time.Second
	// BlockerTimeout is how long a wait lasts on a cause that is unlikely to pass by itself.
	BlockerTimeout = 10 * time.Minute
	// blockerMemory spans the moments in which a crash-looping container runs.
	blockerMemory = time.Minute
)

// WaitKind tells apart the waits that something other than the cluster can end.
type WaitKind int

// The kinds of wait.
const (
	// ForCluster is any wait that has no kind of its own.
	ForCluster WaitKind = iota
	// ForConfirmation ends when a person confirms.
	ForConfirmation
	// ForOwners ends when it is known what other apps declare, or a person confirms.
	ForOwners
	// ForDependencies ends when the apps that this one depends on are ready.
	ForDependencies
)

// Hold is something outside the plan that keeps it from going on.
type Hold struct {
	model.Wait
	Kind WaitKind
}

// Wait is something that has not happened yet. Its Deadline is when it is planned to end, if it is.
type Wait struct {
	model.Wait
	Kind WaitKind
	// Quiet marks a wait that is worth showing only if it lasts.
	Quiet bool
	// Scheduled marks a wait that is as planned, and so does not stall by itself.
	Scheduled bool
	// StopsClock means that the wait does not count toward the operation's time-out.
	StopsClock bool
	// FailsAt is the wait's own time-out, if it has one.
	FailsAt      time.Time
	ProgressedAt time.Time
	// Urgency is highest for the wait that a person should look at first.
	Urgency int
}

// At returns the wait as it stands at now, in an operation with this deadline, which may be zero.
func (w Wait) At(now, operationDeadline time.Time) *model.Wait {
	wait := w.Wait
	wait.Stalled = w.Stalled || (!w.Scheduled && now.Sub(w.ProgressedAt) >= StallAfter)
	if w.StopsClock {
		operationDeadline = time.Time{}
	}
	for _, deadline := range []time.Time{w.FailsAt, operationDeadline} {
		if !deadline.IsZero() && (wait.Deadline.IsZero() || deadline.Before(wait.Deadline)) {
			wait.Deadline, wait.Next = deadline, "The operation fails."
		}
	}
	return &wait
}

// condition is a Wait, with the means to find out whether it is over. Once it has begun, it is changed only through update.
type condition struct {
	Wait
	// probe asks whether the wait is over. A *Failure ends it too; any other error is shown, and the wait goes on.
	probe func(ctx context.Context) (over bool, err error)
	// hint, which does no I/O, returns a new value when probing is worth it.
	hint func() string
	// explain finds the cause. It runs beside the wait, so it never delays the end of it.
	explain func(ctx context.Context) *model.Cause
	onCause func(*model.Cause)
	// remedies are added to whatever the cause turns out to be.
	remedies []model.Remedy
	// resumes is the same wait as an earlier process last showed it.
	resumes *model.Wait

	mu    sync.Mutex
	limit timeLimit
	// probeFault is why the last probe failed. It is shown in place of the cause.
	probeFault *model.Cause
	publish    func(Wait)
}

// retrying is over once f succeeds.
func retrying(reason string, f func(context.Context) error) *condition {
	return &condition{Wait: Wait{Wait: model.Wait{Reason: reason}, Quiet: true}, probe: func(ctx context.Context) (bool, error) { return true, f(ctx) }}
}

// update makes a change, and emits the result.
func (c *condition) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.publish(c.snapshotLocked())
}

func (c *condition) snapshot() Wait {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshotLocked()
}

// diagnosis is the cause that explain last found, if any.
func (c *condition) diagnosis() *model.Cause {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Cause
}

func (c *condition) snapshotLocked() Wait {
	wait := c.Wait
	wait.Cause = cmp.Or(c.probeFault, c.Cause).WithRemedies(c.remedies...)
	wait.StopsClock, wait.FailsAt = c.StopsClock || c.limit.suspended() || c.limit.timeout != nil, c.limit.failsAt(c.Since)
	switch {
	case c.probeFault != nil:
		wait.Urgency = 3
	case !c.limit.blockedAt.IsZero():
		wait.Urgency = 2
	case c.Cause != nil:
		wait.Urgency = 1
	}
	return wait
}

// updateCause is update for a change of the cause, which the step shows too.
func (c *condition) updateCause(change func()) {
	c.update(func() {
		if change(); c.onCause != nil {
			c.onCause(c.snapshotLocked().Cause)
		}
	})
}

// setSuspended stops the clocks of the wait and of the operation, or lets them go on.
func (c *condition) setSuspended(suspended bool) {
	if suspended == c.limit.suspended() {
		return // Only the probe changes this, so it may look without the lock.
	}
	c.update(func() {
		if suspended {
			c.limit.suspendedAt = time.Now()
		} else {
			c.limit.suspendedFor, c.limit.suspendedAt = c.limit.suspendedFor+time.Since(c.limit.suspendedAt), time.Time{}
		}
	})
}

// learn takes the latest diagnosis.
func (c *condition) learn(cause *model.Cause) {
	c.updateCause(func() {
		c.Cause = cause
		switch now, l := time.Now(), &c.limit; {
		case cause.Blocker:
			l.blockedAt, l.lastBlockedAt = cmp.Or(l.blockedAt, now), now
			if before := c.resumes; before != nil && before.Cause != nil && before.Cause.Blocker && !before.Deadline.IsZero() {
				l.blockedAt, c.resumes = before.Deadline.Add(-BlockerTimeout), nil
			}
		case now.Sub(l.lastBlockedAt) > blockerMemory:
			l.blockedAt = time.Time{}
		}
	})
}

// timeLimit says when a wait fails, whatever time the operation has left.
type timeLimit struct {
	// timeout is the object's own, in place of all others. Zero is never.
	timeout *time.Duration
	// endless is not failed by a blocker.
	endless bool
	// blockedAt and lastBlockedAt are when a blocker was first and last found.
	blockedAt, lastBlockedAt time.Time
	// suspendedAt is set while the object is suspended, and suspendedFor is how long it has been before.
	suspendedAt  time.Time
	suspendedFor time.Duration
}

func (l *timeLimit) suspended() bool { return !l.suspendedAt.IsZero() }

func (l *timeLimit) failsAt(since time.Time) time.Time {
	switch {
	case l.suspended():
	case l.timeout != nil && *l.timeout > 0:
		return since.Add(l.suspendedFor + *l.timeout)
	case l.timeout == nil && !l.endless && !l.blockedAt.IsZero():
		return l.blockedAt.Add(BlockerTimeout)
	}
	return time.Time{}
}
