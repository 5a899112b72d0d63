package isolate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// laneWidth is how many calls run at once in each of the two lanes.
	laneWidth = 2
	// slowAfter is when a call gives its place in the fast lane to the next in line.
	slowAfter = 200 * time.Millisecond
)

// errSlow asks for a call to be started again in the slow lane.
var errSlow = errors.New("the call was slow")

// pool has two lanes, so that calls that never end cannot hold up those that take microseconds.
type pool struct {
	argument   string
	limits     Limits
	env        []string
	keepIdle   time.Duration
	fast, slow chan struct{}
	// queued counts the calls that wait for the fast lane.
	queued atomic.Int32

	mu   sync.Mutex
	idle []*process // The one that was used last is at the end.
}

func newPool(argument string, limits Limits) *pool {
	return &pool{argument: argument, limits: limits, keepIdle: 30 * time.Second, fast: make(chan struct{}, laneWidth), slow: make(chan struct{}, laneWidth)}
}

func (p *pool) call(ctx context.Context, request []byte, slow bool) (answer, error) {
	for {
		result, err := p.try(ctx, request, slow)
		switch {
		case errors.Is(err, errSlow):
			slow = true
		case !errors.Is(err, errDiedIdle):
			return result, err
		}
	}
}

func (p *pool) try(ctx context.Context, request []byte, slow bool) (answer, error) {
	lane, err := p.enter(ctx, slow)
	if err != nil {
		return answer{}, err
	}
	defer func() { <-lane }()
	proc, err := p.take(ctx)
	if err != nil {
		return answer{}, err
	}
	var result answer
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = proc.call(request)
	}()

	// The process ends itself when its processor time is spent. This deadline is for one that cannot.
	deadline, tick := time.NewTimer(p.limits.CPU+stallAllowance), time.NewTicker(slowAfter)
	defer deadline.Stop()
	defer tick.Stop()
	var reason error
	for reason == nil {
		select {
		case <-done:
			if err == nil {
				p.put(proc)
			}
			return result, err
		case <-ctx.Done():
			reason = ctx.Err()
		case <-deadline.C:
			reason = p.limits.tooSlow()
		case <-tick.C:
			if lane == p.slow {
				continue
			}
			select {
			case p.slow <- struct{}{}:
				<-lane
				lane = p.slow
			default:
				if p.queued.Load() > 0 {
					reason = errSlow
				}
			}
		}
	}
	proc.kill()
	<-done
	proc.end()
	return answer{}, reason
}

// enter waits for a place in a lane, and returns the lane.
func (p *pool) enter(ctx context.Context, slow bool) (chan struct{}, error) {
	lane := p.slow
	if !slow {
		lane = p.fast
		p.queued.Add(1)
		defer p.queued.Add(-1)
	}
	select {
	case lane <- struct{}{}:
		return lane, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) take(ctx context.Context) (*process, error) {
	p.mu.Lock()
	n := len(p.idle)
	if n == 0 {
		p.mu.Unlock()
		return start(ctx, p.argument, p.limits, p.env)
	}
	defer p.mu.Unlock()
	proc := p.idle[n-1]
	p.idle = p.idle[:n-1]
	proc.retirement.Stop()
	return proc, nil
}

func (p *pool) put(proc *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, proc)
	proc.retirement = time.AfterFunc(p.keepIdle, func() { p.retire(proc) })
}

// retire ends a process, unless a call has just taken it.
func (p *pool) retire(proc *process) {
	p.mu.Lock()
	i := slices.Index(p.idle, proc)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		proc.end()
	}
}
