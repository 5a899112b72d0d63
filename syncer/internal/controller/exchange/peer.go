package exchange

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/replica"
	"headway/syncer/model"
)

const (
	// answerWithin is how long a replica may take to tell its time, before it counts as silent.
	answerWithin = 5 * time.Second
	// readingLife is how long a good reading of a clock is preferred to worse ones, as clocks drift.
	readingLife = 30 * time.Second
	// offerFor is how long a report waits for the watch to tell of its object.
	offerFor   = time.Minute
	retryPause = 250 * time.Millisecond
)

// Peer is one session of another replica. It is safe for concurrent use.
type Peer struct {
	ownership.Replica
	Client *replica.Client

	exchange *Exchange
	life     context.Context
	stop     context.CancelFunc
	status   atomic.Pointer[Status]

	mu      sync.Mutex
	heard   model.Contact
	reading reading
	// streaming is set while its reports come.
	streaming bool
	// apps and sets are the reports that could not be taken yet.
	apps map[string]early[application.Report]
	sets map[string]early[setReport]
}

// reading is another clock's time, which it showed no earlier than asked by this one. No two clocks need agree.
type reading struct {
	asked, shown time.Time
	took         time.Duration
}

// local never errs to the later side, so that nothing seems fresher than it is.
func (r reading) local(remote time.Time) time.Time {
	if remote.IsZero() {
		return remote
	}
	return r.asked.Add(remote.Sub(r.shown))
}

type early[T any] struct {
	report *T
	at     time.Time
}

func newPeer(ctx context.Context, x *Exchange, other ownership.Replica) *Peer {
	life, stop := context.WithCancel(ctx)
	return &Peer{
		Replica: other, Client: replica.NewClient(&x.credentials, other.Address, other.Session), exchange: x, life: life, stop: stop,
		apps: map[string]early[application.Report]{}, sets: map[string]early[setReport]{},
	}
}

func (p *Peer) close() {
	p.stop()
	p.Client.Close()
}

// Answers reports whether it does, and its reports come.
func (p *Peer) Answers() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard.Error == "" && p.streaming
}

// contact leaves out a fault as short as a start or a stop.
func (p *Peer) contact() model.Contact {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heard.Error != "" && time.Since(p.heard.Since) < 2*reviewEvery {
		return model.Contact{LastSuccess: p.heard.LastSuccess}
	}
	return p.heard
}

func (p *Peer) pause(d time.Duration) {
	select {
	case <-p.life.Done():
	case <-time.After(d):
	}
}

func (p *Peer) keepClock() error {
	for p.life.Err() == nil {
		if p.readClock() == nil {
			p.pause(reviewEvery)
		} else {
			p.pause(retryPause)
		}
	}
	return nil
}

func (p *Peer) readClock() error {
	ctx, cancel := context.WithTimeout(p.life, answerWithin)
	defer cancel()
	asked := time.Now()
	shown, err := p.exchange.clock.Call(ctx, p.Client, struct{}{})
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.heard.Fail(fmt.Errorf("it does not answer: %s", strings.TrimPrefix(err.Error(), model.ErrElsewhere.Error()+", and ")), time.Now().Add(retryPause))
		return err
	}
	p.heard = model.Contact{LastSuccess: time.Now()}
	if took := time.Since(asked); took <= p.reading.took || time.Since(p.reading.asked) > readingLife {
		p.reading = reading{asked, shown, took}
	}
	return nil
}

// follow takes the stream of reports, which begins with all of them each time.
func (p *Peer) follow() error {
	for ; p.life.Err() == nil; p.pause(retryPause) {
		if p.readClock() != nil {
			continue
		}
		if body, err := p.exchange.reports.Open(p.life, p.Client, struct{}{}); err == nil {
			p.read(json.NewDecoder(body))
			_ = body.Close()
		}
	}
	return nil
}

func (p *Peer) read(frames *json.Decoder) {
	p.setStreaming(true)
	defer p.setStreaming(false)
	for {
		var next frame
		if frames.Decode(&next) != nil {
			return // It is opened again, and keepClock reports a fault that lasts.
		}
		for _, report := range next.Apps {
			p.takeApp(report)
		}
		for _, report := range next.Sets {
			p.mu.Lock()
			report.Shift(p.reading.local)
			offer(p.sets, report.Snapshot.ID, early[setReport]{report, time.Now()}, p.exchange.config.receiveSet)
			p.mu.Unlock()
		}
		for _, id := range next.Touched {
			p.exchange.config.Changed.NotifyApp(id)
		}
		if next.Status != nil {
			p.status.Store(next.Status)
		}
	}
}

func (p *Peer) setStreaming(streaming bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streaming = streaming
}

func (p *Peer) takeApp(report *application.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if waiting, ok := p.apps[report.ID]; !ok || waiting.report.Serial < report.Serial {
		report.Shift(p.reading.local)
		offer(p.apps, report.ID, early[application.Report]{report, time.Now()}, p.receive)
	}
}

func (p *Peer) receive(report *application.Report) bool {
	return p.exchange.config.Apps.Receive(p.Session, report)
}

func offer[T any](waiting map[string]early[T], id string, next early[T], receive func(*T) bool) {
	if waiting[id] = next; receive(next.report) || time.Since(next.at) > offerFor {
		delete(waiting, id)
	}
}

func (p *Peer) offerAgain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, waiting := range p.apps {
		offer(p.apps, id, waiting, p.receive)
	}
	for id, waiting := range p.sets {
		offer(p.sets, id, waiting, p.exchange.config.receiveSet)
	}
}
