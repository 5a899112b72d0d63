package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/backoff"
	"headway/syncer/model"
)

const (
	callsPerHost = 8
	// historiesPerHost is how many of those calls may fetch a history, which can take minutes.
	historiesPerHost = 2
	longestCall      = 10 * time.Minute
	// A host is tried more often than each of its repositories, so one that hangs alone cannot keep the others from a try.
	longestHostPause = 4 * time.Second
)

// host is the bulkhead around one host and port.
type host struct {
	name                string
	log                 *slog.Logger
	slots, historySlots chan struct{}

	mu    sync.Mutex
	fault error
	// The host is down once a second repository has failed. Until then the fault may be the first one's alone.
	first    *repo
	down     bool
	failures int
	next     time.Time
	probing  bool
	answered time.Time
}

func newHost(name string, log *slog.Logger) *host {
	return &host{name: name, log: log, slots: make(chan struct{}, callsPerHost), historySlots: make(chan struct{}, historiesPerHost)}
}

// unreachableError is a failure of the host as a whole, unlike a refusal by one repository on it.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

func isUnreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

// admit returns the fault of a host that is down, unless it is time for one call to try it.
func (h *host) admit() (probe bool, fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.down {
		return false, nil
	}
	if h.probing || time.Now().Before(h.next) {
		return false, h.fault
	}
	h.probing = true
	return true, nil
}

// call runs work in one of the host's slots. Unless retryIfDown is set, it does not try a host that is known to be down.
func (h *host) call(ctx context.Context, r *repo, retryIfDown bool, work func() error) (tried bool, err error) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	probe, fault := h.admit()
	if fault != nil && !retryIfDown {
		return false, fault
	}
	began := time.Now()
	err = work()
	if ctx.Err() != nil {
		return true, ctx.Err()
	}
	return true, h.record(r, began, probe, err)
}

func (h *host) record(r *repo, began time.Time, probe bool, err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probing = h.probing && !probe
	if !isUnreachable(err) {
		if h.fault != nil {
			h.log.Info("repository host answers again", "host", h.name)
		}
		h.fault, h.first, h.down, h.failures, h.answered = nil, nil, false, 0, time.Now()
		return err
	}
	fault := &model.Fault{Kind: model.FaultRepository, Subject: "repository host " + h.name, Err: err}
	if h.answered.After(began) {
		return fault // It has answered another call since, so it is not down.
	}
	if h.fault == nil {
		h.first = r
		h.log.Warn("repository host is unreachable", "host", h.name, "error", err)
	}
	if !h.down || probe {
		h.failures++
		h.next = time.Now().Add(retryDelay(h.failures, longestHostPause))
	}
	h.fault, h.down = fault, h.down || r != h.first
	return fault
}

// state says whether the host has answered since a given time, and gives its fault if it is down.
func (h *host) state(since time.Time) (answered bool, fault error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down {
		fault = h.fault
	}
	return h.answered.After(since), fault
}

// retryDelay stays below longest, jitter included.
func retryDelay(failures int, longest time.Duration) time.Duration {
	return backoff.Jitter(backoff.Policy{First: 800 * time.Millisecond, Limit: longest * 4 / 5}.After(failures))
}

// meter watches one call: it ends it when the host falls silent or sends too much, and remembers a broken connection.
// Libraries between the connection and the caller often lose the type of such errors, so they are kept here.
type meter struct {
	limits  Limits
	silence *time.Timer
	cancel  context.CancelCauseFunc
	bytes   atomic.Int64
	// elsewhere is the host that the call has gone on to, such as that of a chart's archive. It is nil for the repository's own.
	elsewhere atomic.Pointer[string]
}

type meterKey struct{}

// metered runs work under the limits on size and time.
func metered(ctx context.Context, limits Limits, work func(context.Context) error) error {
	ctx, end := context.WithTimeoutCause(ctx, longestCall, fmt.Errorf("the download took more than %s", longestCall))
	defer end()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := &meter{limits: limits, cancel: cancel}
	m.silence = time.AfterFunc(limits.Silence, func() {
		cancel(unreachableError{fmt.Errorf("timed out, with no answer for %s", limits.Silence)})
	})
	defer m.silence.Stop()
	err := work(context.WithValue(ctx, meterKey{}, m))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if other := m.elsewhere.Load(); other != nil && isUnreachable(err) {
		return errors.New("it leads to " + *other + ": " + err.Error())
	}
	return err
}

// turnTo notes which host the call that ctx belongs to is talking to, so that another's fault is not taken for its own.
func turnTo(ctx context.Context, host string, isOwn bool) {
	m, ok := ctx.Value(meterKey{}).(*meter)
	if ok && isOwn {
		m.elsewhere.Store(nil)
	} else if ok {
		m.elsewhere.Store(&host)
	}
}

// watched counts what is read from r against the call that ctx belongs to.
func watched(ctx context.Context, r io.Reader) io.Reader {
	m, ok := ctx.Value(meterKey{}).(*meter)
	if !ok {
		return r
	}
	m.silence.Reset(m.limits.Silence)
	return &meteredReader{r, m}
}

type meteredReader struct {
	io.Reader
	*meter
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.silence.Reset(r.limits.Silence)
	if r.bytes.Add(int64(n)) > r.limits.DownloadBytes {
		r.cancel(r.limits.errDownload())
		return 0, r.limits.errDownload()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.cancel(unreachableError{fmt.Errorf("the connection broke: %w", err)})
	}
	return n, err
}
