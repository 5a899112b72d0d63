package faultproxy

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"time"
)

// heldEvents is how far the server may run ahead of a delayed client.
const heldEvents = 4096

// arrival is one line of a watch, or its end.
type arrival struct {
	at   time.Time
	line []byte
	err  error
}

// filterEvents returns the body of a watch as the faults leave it.
func (p *Proxy) filterEvents(ctx context.Context, c *call, body io.ReadCloser) io.ReadCloser {
	arrivals := make(chan arrival, heldEvents)
	go receive(ctx, body, arrivals)
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		for a := range arrivals {
			if c.silenced.Load() {
				continue
			}
			if p.passes(ctx, c, a) {
				_, _ = in.Write(a.line) // it fails only once the request has ended
			}
			if a.err != nil {
				in.CloseWithError(a.err)
			}
		}
	}()
	return out
}

func receive(ctx context.Context, body io.ReadCloser, arrivals chan<- arrival) {
	defer close(arrivals)
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		select {
		case arrivals <- arrival{time.Now(), line, err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// passes waits out any delay, and reports whether the event is to be delivered.
func (p *Proxy) passes(ctx context.Context, c *call, a arrival) bool {
	for _, f := range p.active(c.Request) {
		switch {
		case f.effect == hang:
			wait(ctx, f.ended, nil)
		case f.effect == delayEvents && f.hit():
			wait(ctx, f.ended, time.After(f.pause-time.Since(a.at)))
		case f.effect == dropEvents && a.err == nil && (f.drop == nil || f.drop(eventOf(a.line))) && f.hit():
			return false
		}
	}
	return len(a.line) > 0
}

func eventOf(line []byte) Event {
	var e struct {
		Type   string
		Object struct {
			Metadata struct{ Namespace, Name string }
		}
	}
	_ = json.Unmarshal(line, &e) // what is no event matches no filter
	return Event{Type: e.Type, Namespace: e.Object.Metadata.Namespace, Name: e.Object.Metadata.Name}
}
