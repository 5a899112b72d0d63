package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/internal/render/worker"
)

const (
	// slowAfter is when a render gives its slot to the next in line.
	slowAfter = 2 * time.Second
	// The last process is kept longer than the others, since commits come in runs.
	keepSpare = 2 * time.Second
	keepLast  = 30 * time.Second
)

// errSlow asks for a render to be started again among the slow ones.
var errSlow = errors.New("the render was slow")

// pool has two lanes, so that renders that never end cannot hold up those that take milliseconds.
type pool struct {
	options    Options
	fast, slow chan struct{}

	busy, queued atomic.Int64

	mu     sync.Mutex
	idle   []*process // the one that was used last is at the end
	closed bool
}

func newPool(o Options) *pool {
	return &pool{options: o, fast: make(chan struct{}, o.Workers), slow: make(chan struct{}, o.Workers)}
}

// run does one job. wasSlow puts it in the slow lane from the start.
func (p *pool) run(ctx context.Context, job worker.Job, wasSlow bool, answer func(worker.Query) worker.Answer) (*worker.Output, error) {
	lane := p.fast
	if wasSlow {
		lane = p.slow
	}
	p.queued.Add(1)
	select {
	case lane <- struct{}{}:
		p.queued.Add(-1)
	case <-ctx.Done():
		p.queued.Add(-1)
		return nil, ctx.Err()
	}
	p.busy.Add(1)
	defer func() {
		p.busy.Add(-1)
		<-lane
	}()
	proc, err := p.take()
	if err != nil {
		return nil, &exhaustedError{"no render process could be started: " + err.Error(), retryCrashed}
	}
	var output *worker.Output
	done := make(chan struct{})
	go func() {
		defer close(done)
		output, err = proc.run(job, answer)
	}()
	if stopped := p.supervise(ctx, proc, &lane, done); stopped != nil {
		return nil, stopped
	}
	if err != nil {
		return nil, err
	}
	p.put(proc)
	return output, nil
}

// supervise waits for done, or kills the process and says why. It may move the job to the slow lane.
func (p *pool) supervise(ctx context.Context, proc *process, lane *chan struct{}, done <-chan struct{}) error {
	deadline, slow := time.NewTimer(p.options.Timeout), time.NewTicker(slowAfter)
	defer deadline.Stop()
	defer slow.Stop()
	for {
		var reason error
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			reason = ctx.Err()
		case <-deadline.C:
			reason = &exhaustedError{fmt.Sprintf("the render took longer than the limit of %s; look for an endless loop, or raise --render-timeout", p.options.Timeout), retryPastLimit}
		case <-slow.C:
			reason = p.moveAside(lane)
		}
		if reason != nil {
			proc.kill()
			<-done
			proc.end()
			return reason
		}
	}
}

func (p *pool) moveAside(lane *chan struct{}) error {
	if *lane == p.slow {
		return nil
	}
	select {
	case p.slow <- struct{}{}:
		<-p.fast
		*lane = p.slow
	default:
		if len(p.fast) == cap(p.fast) && p.queued.Load() > 0 {
			return errSlow
		}
	}
	return nil
}

func (p *pool) take() (*process, error) {
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		defer p.mu.Unlock()
		proc := p.idle[n-1]
		p.idle = p.idle[:n-1]
		return proc, nil
	}
	p.mu.Unlock()
	return startProcess()
}

func (p *pool) put(proc *process) {
	p.mu.Lock()
	keep := !p.closed
	if keep {
		proc.idleSince = time.Now()
		p.idle = append(p.idle, proc)
	}
	p.mu.Unlock()
	if !keep {
		proc.end()
	}
}

// warm makes sure that there is a process for the next job.
func (p *pool) warm() {
	if p.busy.Load() > 0 {
		return
	}
	if proc, err := p.take(); err == nil {
		p.put(proc)
	}
}

func (p *pool) retireIdle(now time.Time) {
	p.retire(func(proc *process, isLast bool) bool {
		return now.Sub(proc.idleSince) > keepLast || !isLast && now.Sub(proc.idleSince) > keepSpare
	})
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.retire(func(*process, bool) bool { return true })
}

func (p *pool) retire(due func(proc *process, isLast bool) bool) {
	p.mu.Lock()
	n := 0
	for n < len(p.idle) && due(p.idle[n], n == len(p.idle)-1) {
		n++
	}
	retired := slices.Clone(p.idle[:n])
	p.idle = slices.Delete(p.idle, 0, n)
	p.mu.Unlock()
	for _, proc := range retired {
		proc.end()
	}
}
