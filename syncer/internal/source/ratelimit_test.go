package source

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
)

func TestAnswersThatAskForAWait(t *testing.T) {
	t.Parallel()
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	const none, unnamed = -1, 0
	for _, row := range []struct {
		code   int
		header []string
		body   string
		want   time.Duration
	}{
		{429, []string{"Retry-After", "300"}, "", 5 * time.Minute},
		{429, []string{"Retry-After", "Tue, 01 Jan 2030 11:05:00 GMT", "Date", "Tue, 01 Jan 2030 11:00:00 GMT"}, "", 5 * time.Minute},
		{429, []string{"Retry-After", "0"}, "", time.Second},
		{429, []string{"Retry-After", "99999999999999999999"}, "", longestNamedWait},
		{429, []string{"Retry-After", "NaN"}, "", unnamed},
		{429, []string{"RateLimit-Remaining", "0;w=21600", "RateLimit-Reset", "60"}, "", time.Minute},
		{403, []string{"Retry-After", "60"}, "", time.Minute},
		{403, []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", fmt.Sprint(now.Unix() + 600)}, "", 10 * time.Minute},
		{403, nil, `{"message": "You have exceeded a secondary rate limit"}`, unnamed},
		{403, []string{"X-RateLimit-Remaining", "59", "X-RateLimit-Reset", fmt.Sprint(now.Unix() + 600)}, "Bad credentials", none},
		{503, []string{"Retry-After", "120"}, "", 2 * time.Minute},
		{503, []string{"Retry-After", "3600"}, "", longestRateLimitWait},
		{503, nil, "", none},
		{200, []string{"X-RateLimit-Remaining", "0"}, "", none},
	} {
		resp := &http.Response{StatusCode: row.code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(row.body))}
		for pair := range slices.Chunk(row.header, 2) {
			resp.Header.Set(pair[0], pair[1])
		}
		until, limited := RateLimit(resp, now)
		got := until.Sub(now)
		if !limited {
			got = none
		} else if until.IsZero() {
			got = unnamed
		}
		if body, _ := io.ReadAll(resp.Body); got != row.want || string(body) != row.body {
			t.Errorf("%d with %q: the wait is %s, want %s; the body is %q", row.code, row.header, got, row.want, body)
		}
	}
}

// limiting answers with a rate limit while limited is true for a request. It counts those answers.
func limiting(t *testing.T, next http.Handler, code int, retryAfter string, limited func(*http.Request) bool) (url string, refusals *atomic.Int64) {
	refusals = &atomic.Int64{}
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !limited(r) {
			next.ServeHTTP(w, r)
			return
		}
		refusals.Add(1)
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(code)
	}))
	t.Cleanup(host.Close)
	return host.URL, refusals
}

func TestNothingOverridesAWait(t *testing.T) {
	t.Parallel()
	git, site, registry := gitserver.Start(t, gitserver.Options{}), sourcetest.StartSite(t, ""), sourcetest.StartRegistry(t, "")
	git.Repo(t, "shop").Commit(files{"f": "1"})
	site.Publish("web", "1.0.0", sourcetest.Chart(t, "web", "1.0.0"))
	registry.Push("web", "1.0.0", sourcetest.ChartLayer, sourcetest.Chart(t, "web", "1.0.0"))
	always := func(*http.Request) bool { return true }
	chart := Spec{Protocol: Chart, Chart: "web", Revision: "1.0.0"}
	for name, row := range map[string]struct {
		host    http.Handler
		code    int
		limited func(*http.Request) bool
		spec    Spec
		oci     string
	}{
		"git list":  {git, 429, always, Spec{URL: "/shop.git"}, "false"},
		"git fetch": {git, 403, func(r *http.Request) bool { return r.Method == http.MethodPost && !gitserver.IsListV2(r) }, Spec{URL: "/shop.git"}, "false"},
		"index":     {site, 403, always, chart, "false"},
		"archive":   {site, 429, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".tgz") }, chart, "false"},
		"file":      {site, 403, always, Spec{Protocol: URL, URL: "/index.yaml"}, "false"},
		"manifest":  {registry, 429, always, chart, "true"},
		"layer":     {registry, 403, func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/blobs/") }, chart, "true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, refusals := limiting(t, row.host, row.code, "300", row.limited)
			hub, spec := startHub(t, Options{}), row.spec
			spec.URL = url + spec.URL
			secret := sourcetest.Secret("repository", "url", spec.URL, "username", "ci", "password", marker, "enableOCI", row.oci)
			u := newUser(t, hub, secret)
			for _, hard := range []bool{false, true, true} {
				u.access.Hard = hard
				_ = u.wantError(spec, "f", "rate limit", "waits until")
				hub.Refresh([]string{spec.URL})
			}
			_ = newUser(t, hub, secret).wantError(spec, "f", "rate limit")
			if spec.Protocol == Git {
				repo := settings.Repository{URL: spec.URL, Credentials: settings.Credentials{Username: "ci", Password: marker}}
				if err := hub.Check(t.Context(), snapshot(), repo); !isRateLimited(err) {
					t.Errorf("a check gives %v", err)
				}
			}
			if status := hub.Status()[0]; refusals.Load() != 1 || time.Until(status.NextTry) < 4*time.Minute || !strings.Contains(status.Error, "rate limit") {
				t.Errorf("it was refused %d times, and its status is %+v", refusals.Load(), status)
			}
		})
	}
}

func TestWaitEndsByItself(t *testing.T) {
	t.Parallel()
	git, first := gitserver.Start(t, gitserver.Options{}), atomic.Bool{}
	git.Repo(t, "shop").Commit(files{"f": "1"})
	url, _ := limiting(t, git, http.StatusTooManyRequests, "1", func(*http.Request) bool { return !first.Swap(true) })
	u, spec := newUser(t, startHub(t, Options{})), Spec{URL: url + "/shop.git"}
	_ = u.wantError(spec, "f", "429")
	u.await(spec, "f", has("1"))
}

func TestWaitSpreadsOverAHostFromTheSecondRepositoryOn(t *testing.T) {
	t.Parallel()
	git, hub := gitserver.Start(t, gitserver.Options{}), startHub(t, Options{})
	commit := git.Repo(t, "shop").Commit(files{"f": "1"})
	url, refusals := limiting(t, git, http.StatusTooManyRequests, "300", func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/busy") })
	shop := Spec{URL: url + "/shop.git"}
	_ = newUser(t, hub).wantError(Spec{URL: url + "/busy-0"}, "f", "rate limit")
	newUser(t, hub).want(shop, "f", commit, "1")
	for i := range 5 {
		_ = newUser(t, hub).wantError(Spec{URL: fmt.Sprint(url, "/busy-", i)}, "f", "rate limit")
	}
	if refusals.Load() != 2 {
		t.Errorf("five repositories were refused %d times", refusals.Load())
	}
	// Other credentials have a quota of their own.
	newUser(t, hub, sourcetest.Secret("repo-creds", "url", url, "username", "ci", "password", marker)).want(shop, "f", commit, "1")
}
