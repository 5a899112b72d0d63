package faultproxy

import (
	"sync"
	"sync/atomic"
	"time"
)

type effect int

const (
	hang effect = iota
	cut
	loseReply
	delay
	status
	dropEvents
	delayEvents
)

// Fault is something going wrong, until End.
type Fault struct {
	match  Match
	effect effect
	pause  time.Duration
	code   int
	drop   func(Event) bool

	hits  atomic.Int64
	limit int64
	ended chan struct{}
	end   func()
}

// Event is one event of a Kubernetes watch.
type Event struct {
	Type            string // ADDED, MODIFIED, DELETED, BOOKMARK or ERROR
	Namespace, Name string
}

// Hang accepts matching requests and does not answer them. Those still waiting at End go on.
// Matching watches that are open deliver nothing until then.
func (p *Proxy) Hang(match Match) *Fault { return p.add(&Fault{match: match, effect: hang}) }

// Cut breaks the connection of matching requests, those that are open too. New ones do not reach the server.
func (p *Proxy) Cut(match Match) *Fault {
	f := p.add(&Fault{match: match, effect: cut})
	p.Break(match)
	return f
}

// LoseReply lets the next n matching requests reach the server, and breaks the connection before the answer.
func (p *Proxy) LoseReply(match Match, n int) *Fault {
	return p.add(&Fault{match: match, effect: loseReply, limit: int64(n)})
}

// Delay holds each matching request for a while before it is passed on.
func (p *Proxy) Delay(match Match, pause time.Duration) *Fault {
	return p.add(&Fault{match: match, effect: delay, pause: pause})
}

// Fail answers matching requests with an error status, as Kubernetes words it. Matching requests
// that are open are broken, so that a watch meets the error.
func (p *Proxy) Fail(match Match, code int) *Fault {
	f := p.add(&Fault{match: match, effect: status, code: code})
	p.Break(match)
	return f
}

// FailNext answers the next n matching requests with an error status.
func (p *Proxy) FailNext(match Match, code, n int) *Fault {
	return p.add(&Fault{match: match, effect: status, code: code, limit: int64(n)})
}

// DropEvents loses the events of matching watches for which drop is true, or all if drop is nil.
func (p *Proxy) DropEvents(match Match, drop func(Event) bool) *Fault {
	return p.add(&Fault{match: match, effect: dropEvents, drop: drop})
}

// DelayEvents makes each event of matching watches arrive late, in order.
func (p *Proxy) DelayEvents(match Match, pause time.Duration) *Fault {
	return p.add(&Fault{match: match, effect: delayEvents, pause: pause})
}

// Silence makes the matching watches that are open now deliver nothing more and never end, as
// behind a dead load balancer. New watches work. It returns how many it silenced.
func (p *Proxy) Silence(match Match) int {
	calls := p.calls(match.And(Watches()))
	for _, c := range calls {
		c.silenced.Store(true)
	}
	return len(calls)
}

// Break cuts the matching requests that are open now, once.
func (p *Proxy) Break(match Match) {
	for _, c := range p.calls(match) {
		c.cancel()
	}
}

// Heal ends every fault.
func (p *Proxy) Heal() {
	p.mu.Lock()
	faults := p.faults
	p.faults = nil
	p.mu.Unlock()
	for _, f := range faults {
		f.End()
	}
}

// End stops the fault.
func (f *Fault) End() { f.end() }

// Hits counts the requests or events that have met the fault.
func (f *Fault) Hits() int {
	if f.limit > 0 {
		return int(min(f.hits.Load(), f.limit))
	}
	return int(f.hits.Load())
}

// hit counts a request, and reports whether the fault still applies.
func (f *Fault) hit() bool { return f.hits.Add(1) <= f.limit || f.limit == 0 }

func (p *Proxy) add(f *Fault) *Fault {
	f.ended = make(chan struct{})
	f.end = sync.OnceFunc(func() { close(f.ended) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return f
}

// active returns the faults that apply to a request now, oldest first.
func (p *Proxy) active(req Request) (faults []*Fault) {
	p.mu.Lock()
	all := p.faults
	p.mu.Unlock()
	for _, f := range all {
		select {
		case <-f.ended:
		default:
			if f.match(req) {
				faults = append(faults, f)
			}
		}
	}
	return faults
}
