package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"headway/syncer/model"
)

// patience is how long a refresh waits for a repository that is known to be down.
const patience = time.Second

// driver is what differs between the kinds of repository.
type driver interface {
	// list reads what the repository offers now. It returns nil if that has not changed.
	list(ctx context.Context) (concerned, error)
	// check says whether the repository answers and accepts the credentials.
	check(ctx context.Context) error
	// open resolves a revision. It reaches the network only through the call and its repo.
	open(ctx context.Context, c call, spec Spec) (*Tree, error)
}

// concerned says whether a change of a repository may matter to the users of a Spec.
type concerned func(Spec) bool

func everyone(Spec) bool { return true }

// repo is one repository under one credential: who uses it, whether it answers, and when it is asked next.
type repo struct {
	hub      *Hub
	host     *host
	remote   *remote
	driver   driver
	pushName string
	webhooks *rate.Limiter

	mu        sync.Mutex
	uses      map[*use]bool // true for those that follow a revision that can move
	idleSince time.Time
	downloads map[string]*download

	listing  chan struct{} // closed when the running list ends
	again    bool          // refreshed meanwhile
	listedAt time.Time     // when the last finished list began
	movedAt  time.Time     // when a list last found a change
	next     time.Time
	poll     time.Duration
	spread   time.Duration

	err         error
	failures    int
	failedAt    time.Time
	since       time.Time
	lastSuccess time.Time
}

func newRepo(hub *Hub, host *host, at *remote) *repo {
	return &repo{
		hub: hub, host: host, remote: at, driver: at.driver(hub), pushName: pushName(at.config.URL),
		webhooks: rate.NewLimiter(10, 50), uses: map[*use]bool{}, downloads: map[string]*download{},
	}
}

func (r *repo) add(u *use) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.uses[u] = false
}

func (r *repo) remove(u *use) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.uses, u)
	r.idleSince = time.Now()
}

func (r *repo) setPoll(every, spread time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if every == r.poll && spread == r.spread {
		return
	}
	r.poll, r.spread = every, spread
	if r.err == nil && !r.listedAt.IsZero() {
		r.next = r.nextPoll(r.listedAt)
	}
}

// nextPoll is zero when polling is off.
func (r *repo) nextPoll(from time.Time) time.Time {
	if r.poll <= 0 {
		return time.Time{}
	}
	return from.Add(r.poll + rand.N(max(r.spread, 0)+1))
}

func (r *repo) unused(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.uses) > 0 || r.listing != nil || now.Sub(r.idleSince) < keepUnused {
		return false
	}
	for _, d := range r.downloads {
		if d.endedAt.IsZero() {
			return false
		}
	}
	return true
}

func (r *repo) followed() bool {
	for _, follows := range r.uses {
		if follows {
			return true
		}
	}
	return false
}

func (r *repo) tick(now time.Time) {
	r.mu.Lock()
	due := !r.next.IsZero() && !now.Before(r.next)
	if isUnreachable(r.err) && r.failures == 0 {
		// It failed only for its host's fault, so it need not wait once the host is back.
		answered, _ := r.host.state(r.failedAt)
		due = due || answered
	}
	if due && r.listing == nil && len(r.uses) > 0 && (r.err != nil || r.followed()) {
		r.startList(false)
	}
	retry := r.downloadsDue(now)
	r.mu.Unlock()
	if retry {
		r.notify(everyone)
	}
}

func (r *repo) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retryNotFound()
	switch {
	case r.listing != nil:
		r.again = true
	case r.webhooks.Allow():
		r.startList(true)
	default:
		r.next = time.Now()
	}
}

// listed returns once the driver holds a list that began no earlier than since, or with the reason why it does not.
// A repository that is known to be down is tried again only if the caller asks for that, and then is not waited for long.
func (r *repo) listed(ctx context.Context, since time.Time, retryIfDown bool) error {
	var giveUp <-chan time.Time
	for {
		r.mu.Lock()
		known := r.err
		if !r.listedAt.IsZero() && !r.listedAt.Before(since) || known != nil && !retryIfDown && isUnreachable(known) {
			r.mu.Unlock()
			return known
		}
		if r.listing == nil {
			r.startList(retryIfDown)
		}
		ended := r.listing
		r.mu.Unlock()
		if known == nil {
			_, known = r.host.state(since)
		}
		if isUnreachable(known) && giveUp == nil {
			giveUp = time.After(patience)
		}
		select {
		case <-ended:
		case <-giveUp:
			// If a list has just succeeded, it may still have begun too early.
			if err := r.giveUp(known); err != nil {
				return err
			}
			giveUp = nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// giveUp makes the fault the repository's own, so that the caller is notified when it ends.
func (r *repo) giveUp(fault error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil && r.listing != nil {
		r.fail(r.named(fault), false)
	}
	return r.err
}

func (r *repo) startList(retryIfDown bool) {
	ended, began := make(chan struct{}), time.Now()
	r.listing, r.again = ended, false
	retryIfDown = retryIfDown || r.err == nil && !r.listedAt.IsZero()
	r.hub.background(func(ctx context.Context) {
		var changed concerned
		tried, err := r.call(ctx, "ls-remote", retryIfDown, func(ctx context.Context) (err error) {
			changed, err = r.driver.list(ctx)
			return err
		})
		news := r.endList(began, changed, tried, err)
		close(ended)
		if news != nil && ctx.Err() == nil {
			r.notify(news)
		}
	})
}

// endList says which users have something new to see. It returns nil if none has.
func (r *repo) endList(began time.Time, changed concerned, tried bool, err error) (news concerned) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if outcomeOf(err) != outcomeOf(r.err) {
		news = everyone
	} else if !r.listedAt.IsZero() { // Whoever needs the first list is waiting for it.
		news = changed
	}
	r.listing, r.listedAt = nil, began
	if changed != nil {
		r.movedAt = time.Now()
	}
	if err != nil {
		r.fail(err, tried)
	} else {
		if r.err != nil && !isUnreachable(r.err) {
			r.hub.log.Info("repository answers again", "repository", r.remote.name)
		}
		r.err, r.failures, r.lastSuccess, r.next = nil, 0, time.Now(), r.nextPoll(time.Now())
	}
	if news != nil && r.allowRetries() {
		news = everyone
	}
	if r.again && r.webhooks.Allow() {
		r.startList(true)
	} else if r.again {
		r.next = time.Now()
	}
	return news
}

// outcome tells the results of a list apart, as far as the repository's users need to hear of them.
type outcome struct{ failed, unreachable, refused, notFound, overLimit bool }

func outcomeOf(err error) outcome {
	return outcome{err != nil, isUnreachable(err), isRefusal(err), isNotFound(err), OverLimit(err)}
}

func (r *repo) fail(err error, tried bool) {
	now := time.Now()
	if r.err == nil {
		r.since = now
	}
	// A host logs its own fault, once for all its repositories.
	if !isUnreachable(err) && (r.err == nil || isUnreachable(r.err)) && !errors.Is(err, context.Canceled) {
		r.hub.log.Warn("repository failed", "repository", r.remote.name, "error", err)
	}
	if r.failures++; !tried {
		r.failures = 0
	}
	r.err, r.failedAt, r.next = err, now, nextTry(now, r.failures, err)
}

func nextTry(now time.Time, failures int, err error) time.Time {
	if wait, ok := errors.AsType[rateLimitError](err); ok {
		return wait.until
	}
	return now.Add(retryDelay(failures, longestPauseAfter(err)))
}

// longestPauseAfter is longer for a refusal, since a stream of wrong passwords can lock an account.
func longestPauseAfter(err error) time.Duration {
	if OverLimit(err) {
		return time.Hour
	}
	if isUnreachable(err) {
		return 10 * time.Second
	}
	return time.Minute
}

// call is the way to the network for what all users of the repository depend on.
func (r *repo) call(ctx context.Context, requestType string, retryIfDown bool, work func(context.Context) error) (tried bool, err error) {
	if err := r.remote.rateLimit(r.host.name); err != nil {
		return false, r.named(err)
	}
	tried, err = r.host.call(ctx, r, retryIfDown, func() error { return r.measure(ctx, requestType, work) })
	if isUnreachable(err) {
		r.remote.close()
	}
	return tried, r.named(err)
}

// callAside is for what only some users need. Its failure is not held against the repository or the host:
// a search for one app's hash may time out on a host that serves all the others well.
func (r *repo) callAside(ctx context.Context, requestType string, work func(context.Context) error) error {
	if err := r.remote.rateLimit(r.host.name); err != nil {
		return r.named(err)
	}
	select {
	case r.host.slots <- struct{}{}:
		defer func() { <-r.host.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return r.named(r.measure(ctx, requestType, work))
}

func (r *repo) measure(ctx context.Context, requestType string, work func(context.Context) error) error {
	began := time.Now()
	err := metered(ctx, r.hub.limits, func(ctx context.Context) error { return recoverPanic(ctx, work) })
	r.hub.onRequest(Request{URL: r.remote.name, Protocol: r.remote.kind, Type: requestType, Took: time.Since(began), Failed: err != nil && ctx.Err() == nil})
	return err
}

// recoverPanic turns a panic over what a remote sent into that repository's error.
func recoverPanic(ctx context.Context, work func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its answer could not be read: %v", cause)
		}
	}()
	return work(ctx)
}

func (r *repo) named(err error) error {
	switch {
	case err == nil:
		return nil
	case isUnreachable(err):
		return fmt.Errorf("%s: %w", r.remote.name, err)
	}
	return &model.Fault{Kind: model.FaultRepository, Subject: "repository " + r.remote.name, Err: err}
}

// fetch downloads content. If the host fails, so does the repository, until a list succeeds.
func (r *repo) fetch(ctx context.Context, work func(context.Context) error) error {
	_, err := r.call(ctx, "fetch", true, work)
	if wait, limited := errors.AsType[rateLimitError](err); isUnreachable(err) || limited && wait.host == r.host.name {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fail(err, true)
	}
	return err
}

func (r *repo) fetchAside(ctx context.Context, work func(context.Context) error) error {
	return r.callAside(ctx, "fetch", work)
}

func (r *repo) status() model.Repository {
	r.mu.Lock()
	defer r.mu.Unlock()
	config := r.remote.config
	status := model.Repository{
		URL: r.remote.name, Type: r.remote.kind.String(), Name: config.Name, Project: config.Project,
		Configured: config.SecretName != "", Auth: config.Auth(), Contact: model.Contact{LastSuccess: r.lastSuccess},
	}
	if r.err != nil {
		cause := r.err
		if fault, ok := errors.AsType[*model.Fault](cause); ok {
			cause = fault.Err
		}
		status.Error, status.Since, status.NextTry = cause.Error(), r.since, r.next
	}
	for u := range r.uses {
		if u.owner != "" {
			status.Apps = append(status.Apps, u.owner)
		}
	}
	return status
}
