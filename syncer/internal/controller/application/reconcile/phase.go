package reconcile

// Phase is where an app's operation is in its life, as this process sees it.
type Phase int

// The phases.
const (
	// Idle has no operation.
	Idle Phase = iota
	// External is an operation that the status shows as running, and that this process does not run.
	External
	// Queued is an automatic sync that waits for its turn at the cluster.
	Queued
	// Starting runs, but is not in the status yet. It has changed nothing, and may still be withdrawn.
	Starting
	// Running is in the status, so another process could resume it.
	Running
	// Stopping has been canceled. Its checkpoints and its end still count.
	Stopping
	// Abandoned has been canceled, and nothing that it reports counts. The next writer resumes from the Application.
	Abandoned
	// Ended has its result, which is not in the status yet.
	Ended
)

func (p Phase) String() string {
	return [...]string{"Idle", "External", "Queued", "Starting", "Running", "Stopping", "Abandoned", "Ended"}[p]
}

// trigger is something that can happen to an operation.
type trigger int

const (
	// seenRunning and seenEnded are what the status says, while this process runs nothing.
	seenRunning trigger = iota
	seenEnded
	enqueued
	started
	admitted
	// recorded means that the status shows the operation, and written that it shows its end.
	recorded
	written
	stopped
	// lost means that this process may no longer write, or that the request was withdrawn.
	lost
	// ended and interrupted are the runner's exit, with a result and without.
	ended
	interrupted
)

var transitions = map[Phase]map[trigger]Phase{
	Idle:      {seenRunning: External, enqueued: Queued, started: Starting},
	External:  {seenEnded: Idle, enqueued: Queued, started: Starting},
	Queued:    {admitted: Starting, stopped: Stopping, lost: Abandoned, ended: Ended, interrupted: Idle},
	Starting:  {recorded: Running, stopped: Stopping, lost: Abandoned, ended: Ended, interrupted: Idle},
	Running:   {stopped: Stopping, lost: Abandoned, ended: Ended, interrupted: Idle},
	Stopping:  {lost: Abandoned, ended: Ended, interrupted: Idle},
	Abandoned: {ended: Idle, interrupted: Idle},
	Ended:     {written: Idle, lost: Idle},
}

// on is the only way that the phase changes. It reports false for a trigger that means nothing in the present one.
func (o *Operation) on(t trigger) bool {
	next, ok := transitions[o.Phase][t]
	if !ok {
		return false
	}
	if o.Phase = next; next == Idle || next == Abandoned {
		o.State, o.run = nil, run{}
	}
	return true
}
