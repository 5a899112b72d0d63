package changes

import (
	"sync/atomic"
	"time"
)

// Pace spaces out the work of those who follow changes. The more of them have just worked, the longer each one
// rests, which bounds what they cost together. It is safe for concurrent use.
type Pace struct {
	// A rest lasts Each for everyone who is resting, but at least Least and at most Most.
	Least, Each, Most time.Duration

	resting atomic.Int64
}

// Rest starts a rest. The channel is closed at its end.
func (p *Pace) Rest() <-chan struct{} {
	over := make(chan struct{})
	time.AfterFunc(min(max(p.Least, time.Duration(p.resting.Add(1))*p.Each), p.Most), func() {
		p.resting.Add(-1)
		close(over)
	})
	return over
}
