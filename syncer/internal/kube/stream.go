package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/model"
)

// These are for all the watches of a cluster, in a second.
const (
	// maxRenewals is how many time out and are opened again.
	maxRenewals = 5
	// maxRetries is how many failed lists are tried ahead of their back-off.
	maxRetries = 100
)

var (
	errRelist = errors.New("list again")
	errSilent = errors.New("the watch went silent")
)

// sink is where a stream delivers. All calls come from one goroutine.
type sink interface {
	// load replaces all that the sink holds, and returns the version to watch from.
	load(ctx context.Context, r call) (version string, err error)
	// resume is called after a watch has ended cleanly, and returns the version to go on from.
	resume(ctx context.Context, r call, version string) (string, error)
	event(obj *unstructured.Unstructured, deleted bool)
	// unserved says that the cluster does not have the kind.
	unserved()
	// offline says that the whole cluster is down. A load follows when it is back.
	offline(err error)
	// trouble says what is wrong with the stream, when that changes.
	trouble(err error)
}

// stream keeps a sink current with one kind: it lists, watches, and fixes whatever breaks.
type stream struct {
	cluster *Cluster
	// kind has no version when the preferred one will do.
	kind                schema.GroupVersionKind
	namespace, selector string
	// timeout, if set, gives the least timeoutSeconds of each watch.
	timeout   func() time.Duration
	sink      sink
	relistNow chan struct{}
	events    atomic.Uint64

	mu       sync.Mutex
	contact  model.Contact
	failures int
	// unlistedSince is when lists began to fail.
	unlistedSince time.Time
}

func (s *stream) run(ctx context.Context) {
	var version string
	var current resource
	for ctx.Err() == nil {
		moved := s.cluster.moved.wait()
		found, ok := s.locate()
		if !ok {
			version = ""
			pause(ctx, s.cluster.timing.probeEvery, moved)
			continue
		}
		if found != current {
			current, version = found, ""
		}
		began := time.Now()
		var err error
		version, err = s.follow(ctx, call{resource: found, namespace: s.namespace, query: selecting(s.selector)}, version)
		if err == nil && time.Since(began) < s.period()/2 {
			pause(ctx, s.cluster.timing.backoff(2), moved) // Something between here and the API server ends watches early.
		} else if err != nil && ctx.Err() == nil && !errors.Is(err, errRelist) {
			pause(ctx, s.failed(err), moved)
		}
	}
}

// period grows with the number of watches, so that hundreds of namespaces do not keep the API server busy with renewals.
func (s *stream) period() time.Duration {
	if s.timeout != nil {
		return s.timeout()
	}
	return max(s.cluster.timing.watch, s.cluster.spread(maxRenewals))
}

// spread is how long it takes for each watch to have a turn, with this many in a second.
func (c *Cluster) spread(perSecond time.Duration) time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return time.Duration(len(c.watches)) * time.Second / perSecond
}

// locate returns what to watch, if there is a point in trying now.
func (s *stream) locate() (resource, bool) {
	if err := s.cluster.usable(); err != nil {
		s.sink.offline(err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failures, s.unlistedSince = 0, time.Time{} // They were the cluster's.
		s.contact.Error, s.contact.Since, s.contact.NextTry = "", time.Time{}, time.Time{}
		return resource{}, false
	}
	found, err := s.cluster.find(s.kind)
	switch {
	case errors.Is(err, errNotServed):
		s.working()
		s.sink.unserved()
	case err != nil && s.cluster.catalog.Load() != nil:
		s.show(listError{err}, s.cluster.timing.probeEvery)
	}
	return found, err == nil
}

// follow lists if it has no version, and then watches once. It returns no version when a list is due.
func (s *stream) follow(ctx context.Context, r call, version string) (_ string, err error) {
	defer func() {
		if value := recover(); value != nil { // One odd object must not end the process.
			s.cluster.log.Error("watch panicked", "kind", s.kind.Kind, "panic", value, "stack", string(debug.Stack()))
			err = listError{fmt.Errorf("panic: %v", value)}
		}
	}()
	if version == "" {
		select {
		case <-s.relistNow:
		default:
		}
		if version, err = s.sink.load(ctx, r); err != nil {
			return "", listError{err}
		}
		s.listed()
	}
	if !r.resource.watchable {
		s.working()
		pause(ctx, backoff.Jitter(s.period()), s.relistNow)
		return "", errRelist
	}
	if version, err = s.watch(ctx, r, version); err != nil {
		return "", err
	}
	return s.sink.resume(ctx, r, version)
}

// listError is a failure that leaves the sink without current data, as a failed watch alone does not.
type listError struct{ error }

func (e listError) Unwrap() error { return e.error }

func (s *stream) watch(ctx context.Context, r call, version string) (string, error) {
	seconds := max(int(backoff.Jitter(s.period()).Seconds()), 1)
	limit := time.Duration(seconds)*time.Second + s.cluster.timing.overdue
	ctx, stop := context.WithCancelCause(ctx)
	var guard sync.WaitGroup
	guard.Go(func() { s.guard(ctx, stop, limit) })
	defer guard.Wait()
	defer stop(nil)

	r.method, r.query = http.MethodGet, selecting(s.selector)
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	r.query.Set("resourceVersion", version)
	r.query.Set("timeoutSeconds", strconv.Itoa(seconds))
	body, err := s.cluster.open(ctx, r)
	if err == nil {
		defer body.Close()
		version, err = s.read(body, version)
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return version, err
}

// guard ends a watch that outlives its time-out, since silence alone proves nothing.
func (s *stream) guard(ctx context.Context, stop context.CancelCauseFunc, limit time.Duration) {
	steady, dead := time.After(s.cluster.timing.steady), time.After(limit)
	for {
		select {
		case <-steady:
			s.working()
		case <-dead:
			changes.Wake(s.cluster.probeNow)
			stop(errSilent)
		case <-s.relistNow:
			stop(errRelist)
		case <-ctx.Done():
			return
		}
	}
}

func (s *stream) read(body io.Reader, version string) (string, error) {
	dec := json.NewDecoder(body)
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := dec.Decode(&event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			changes.Wake(s.cluster.probeNow)
			return "", s.cluster.client.describe(err)
		}
		if event.Type == watch.Error {
			answer := &apierrors.StatusError{}
			return "", errors.Join(json.Unmarshal(event.Object, &answer.ErrStatus), answer)
		}
		obj := &unstructured.Unstructured{}
		if err := kjson.Unmarshal(event.Object, &obj.Object); err != nil {
			return "", err
		}
		version = obj.GetResourceVersion()
		if event.Type != watch.Bookmark {
			s.events.Add(1)
			s.sink.event(obj, event.Type == watch.Deleted)
		}
	}
}

// failed returns how long to pause. A watch that breaks once is everyday life, and is not shown.
func (s *stream) failed(err error) time.Duration {
	_, unlisted := errors.AsType[listError](err)
	s.mu.Lock()
	if s.failures++; unlisted && s.unlistedSince.IsZero() {
		s.unlistedSince = time.Now()
	}
	failures, since := s.failures, s.unlistedSince
	s.mu.Unlock()
	wait := s.cluster.timing.backoff(failures)
	if unlisted && !apierrors.IsForbidden(err) {
		// An API server that is starting answers its probe before its lists, for which apps wait.
		wait = min(wait, s.cluster.timing.afterOutage(since)+s.cluster.spread(maxRetries))
	}
	if apierrors.IsNotFound(err) {
		changes.Wake(s.cluster.probeNow)
	}
	if s.cluster.usable() == nil && (failures > 2 || apierrors.IsForbidden(err) || errors.Is(err, errSilent)) {
		s.show(err, wait)
	}
	return wait
}

func (s *stream) show(err error, wait time.Duration) {
	s.mu.Lock()
	now, fresh := time.Now(), s.contact.Error == ""
	if fresh {
		s.contact.Since = now
	}
	s.contact.Error, s.contact.NextTry = err.Error(), now.Add(wait)
	s.mu.Unlock()
	if fresh {
		s.cluster.log.Warn("watch is failing", "kind", s.kind.GroupKind().String(), "namespace", s.namespace, "error", err)
	}
	s.sink.trouble(err)
}

func (s *stream) listed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contact.LastSuccess = time.Now()
	if !s.unlistedSince.IsZero() {
		s.failures, s.unlistedSince = 0, time.Time{}
	}
}

func (s *stream) working() {
	s.mu.Lock()
	failing := s.contact.Error != ""
	s.contact, s.failures = model.Contact{LastSuccess: time.Now()}, 0
	s.mu.Unlock()
	if failing {
		s.cluster.log.Info("watch works again", "kind", s.kind.GroupKind().String(), "namespace", s.namespace)
		s.sink.trouble(nil)
	}
}

func (s *stream) status(objects int) model.Watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return model.Watch{
		Contact: s.contact, Group: s.kind.Group, Kind: s.kind.Kind, Namespace: s.namespace,
		Objects: objects, Events: s.events.Load(),
	}
}
