package source

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"headway/syncer/backoff"
)

const (
	// A host that names no time is left alone for this long, and twice as long each time that it refuses again.
	firstRateLimitWait   = 15 * time.Second
	longestRateLimitWait = 5 * time.Minute
	// longestNamedWait keeps a wrong header from stopping deploys for days. Docker Hub's window is this long.
	longestNamedWait = 6 * time.Hour
)

var rateLimitWords = regexp.MustCompile(`(?i)rate.?limit|too.?many.?requests`)

// RateLimit reports whether an answer asks its client to slow down, and until when. That time is zero if it names none.
// The body can still be read afterwards.
func RateLimit(resp *http.Response, now time.Time) (until time.Time, limited bool) {
	code := resp.StatusCode
	if code != http.StatusTooManyRequests && code != http.StatusForbidden && code != http.StatusServiceUnavailable {
		return until, false
	}
	// A date counts from the host's clock, which may differ from this one.
	hostNow, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		hostNow = now
	}
	// Docker Hub adds its window, as in "0;w=21600".
	remaining, _, _ := strings.Cut(cmp.Or(resp.Header.Get("X-RateLimit-Remaining"), resp.Header.Get("RateLimit-Remaining")), ";")
	wait, named := waitIn(resp.Header.Get("Retry-After"), hostNow)
	if !named && remaining == "0" {
		wait, named = waitIn(cmp.Or(resp.Header.Get("X-RateLimit-Reset"), resp.Header.Get("RateLimit-Reset")), hostNow)
	}
	if code == http.StatusServiceUnavailable {
		// A maintenance page guesses, and is often gone long before.
		wait = min(wait, longestRateLimitWait)
	}
	if named {
		return now.Add(min(max(wait, time.Second), longestNamedWait)), true
	}
	if code != http.StatusForbidden {
		return until, code == http.StatusTooManyRequests
	}
	body := bufio.NewReader(resp.Body)
	start, _ := body.Peek(body.Size())
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	return until, remaining == "0" || rateLimitWords.Match(start)
}

// waitIn reads a date, a number of seconds, or a Unix time.
func waitIn(value string, now time.Time) (time.Duration, bool) {
	if date, err := http.ParseTime(value); err == nil {
		return date.Sub(now), true
	}
	seconds, err := strconv.ParseFloat(value, 64)
	if err != nil || !(seconds >= 0) {
		return 0, false
	}
	if seconds > 1e9 {
		seconds -= float64(now.Unix())
	}
	return time.Duration(min(seconds, longestNamedWait.Seconds()) * float64(time.Second)), true
}

// rateLimitError is a host's request to wait. It is returned, with no call, until the wait is over.
type rateLimitError struct {
	host  string
	code  int
	until time.Time
	// refusals counts those in a row.
	refusals int
}

func (e rateLimitError) Error() string {
	cause := "its rate limit is reached"
	if e.code == http.StatusServiceUnavailable {
		cause = "it asks for a pause"
	}
	return fmt.Sprintf("%s answered %d %s: %s, so Headway waits until %s before it asks again",
		e.host, e.code, http.StatusText(e.code), cause, e.until.UTC().Format("15:04:05 MST"))
}

func isRateLimited(err error) bool {
	_, ok := errors.AsType[rateLimitError](err)
	return ok
}

// quota is what hosts count calls by: a host and port, and a digest of the credentials.
type quota struct{ host, credentials string }

// rateLimits are the waits that hosts have asked for, by quota and repository. They outlive the repositories' users.
type rateLimits struct {
	mu    sync.Mutex
	waits map[quota]map[string]rateLimitError
}

// check returns the wait that holds for a repository. Some limits are for one repository alone,
// so a wait holds for the whole quota only once a second repository has been refused.
func (l *rateLimits) check(q quota, repository string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own := l.waits[q][repository]; now.Before(own.until) {
		return own
	}
	var last rateLimitError
	refused := 0
	for _, wait := range l.waits[q] {
		if now.Before(wait.until) {
			if refused++; wait.until.After(last.until) {
				last = wait
			}
		}
	}
	if refused > 1 {
		return last
	}
	return nil
}

// note returns the wait that an answer asks for, if any.
func (l *rateLimits) note(q quota, repository string, resp *http.Response, now time.Time) error {
	until, limited := RateLimit(resp, now)
	if !limited {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.waits[q][repository]
	if until.IsZero() {
		until = now.Add(backoff.Policy{First: firstRateLimitWait, Limit: longestRateLimitWait}.After(last.refusals + 1))
	}
	if last.until.After(until) {
		return last
	}
	if l.waits[q] == nil {
		l.waits[q] = map[string]rateLimitError{}
	}
	l.waits[q][repository] = rateLimitError{host: q.host, code: resp.StatusCode, until: until, refusals: last.refusals + 1}
	return l.waits[q][repository]
}

// sweep forgets the waits that no new refusal has followed.
func (l *rateLimits) sweep(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.waits, func(_ quota, waits map[string]rateLimitError) bool {
		maps.DeleteFunc(waits, func(_ string, wait rateLimitError) bool { return now.Sub(wait.until) > sweepEvery })
		return len(waits) == 0
	})
}
