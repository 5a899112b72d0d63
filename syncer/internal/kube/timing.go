package kube

import (
	"context"
	"time"

	"headway/syncer/backoff"
)

// timing holds the deadlines and periods of one cluster.
type timing struct {
	// call bounds one request. It is above the 30 s that an admission webhook may take.
	call time.Duration
	// probe bounds the request that decides whether the cluster is up, and probeEvery is its period.
	probe, probeEvery time.Duration
	// watch is the least timeoutSeconds of a watch. One that is still open overdue later is dead.
	watch, overdue time.Duration
	// echo is how long a watch may take to report what a reply has already shown.
	echo time.Duration
	// relist is the period of the full list that finds events which were lost unnoticed.
	relist time.Duration
	// searchGap is the least pause between two searches of the kinds that are not watched.
	searchGap time.Duration
	// firstList is how long a view waits for a kind that is new to the cache.
	firstList time.Duration
	// steady is how long a watch must stay open to count as working.
	steady time.Duration
	// firstRetry is the pause at the start of an outage, and maxPause caps every pause after a failure.
	firstRetry, maxPause time.Duration
	// askedRetry is the pause between the probes of a cluster that is down, while apps ask for it.
	askedRetry time.Duration
}

var defaultTiming = timing{
	call:       35 * time.Second,
	probe:      10 * time.Second,
	probeEvery: 10 * time.Second,
	watch:      20 * time.Second,
	overdue:    5 * time.Second,
	echo:       10 * time.Second,
	relist:     15 * time.Minute,
	searchGap:  5 * time.Second,
	firstList:  20 * time.Second,
	steady:     3 * time.Second,
	firstRetry: 200 * time.Millisecond,
	askedRetry: time.Second,
	maxPause:   8 * time.Second,
}

// backoff is the pause after this many failures in a row.
func (t timing) backoff(failures int) time.Duration {
	return backoff.Jitter(backoff.Policy{First: 50 * time.Millisecond, Limit: t.maxPause}.After(failures + 1))
}

// afterOutage is the pause for what all else waits for. It grows slowly, so that the end of an outage is soon noticed.
func (t timing) afterOutage(since time.Time) time.Duration {
	return backoff.Jitter(min(t.firstRetry+time.Since(since)/20, t.maxPause))
}

// pause waits for d, or until wake or ctx ends it.
func pause(ctx context.Context, d time.Duration, interrupt <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-interrupt:
	case <-ctx.Done():
	}
}
