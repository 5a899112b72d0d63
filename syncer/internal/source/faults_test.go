package source

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"headway/syncer/internal/source/sourcetest"
	"headway/syncer/model"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func TestHungHostHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	server, hub := gitserver.Start(t, gitserver.Options{}), startHub(t, Options{Limits: Limits{Silence: time.Hour}})
	healthy, proxy := server.Repo(t, "shop"), faultproxy.Start(t, server.URL, nil)
	proxy.Hang(faultproxy.All)
	var waiting sync.WaitGroup
	t.Cleanup(waiting.Wait)
	for i := range 60 {
		u := newUser(t, hub)
		waiting.Go(func() { _, _, _ = u.read(Spec{URL: fmt.Sprint(proxy.URL, "/repo-", i)}, "f") })
	}
	sandboxtest.Eventually(t, "the host's slots to fill", func() bool { return proxy.Open(faultproxy.All) == callsPerHost })
	newUser(t, hub).want(Spec{URL: healthy.URL}, "f", healthy.Commit(files{"f": "1"}), "1")
	if got := len(proxy.Seen(faultproxy.All)); got != callsPerHost {
		t.Errorf("the hung host got %d calls, want %d", got, callsPerHost)
	}
}

func TestDownHostFailsFastIsLoggedOnceAndRecovers(t *testing.T) {
	t.Parallel()
	server, logged := gitserver.Start(t, gitserver.Options{}), &logBuffer{}
	proxy := faultproxy.Start(t, server.URL, nil)
	hub := startHub(t, Options{Log: slog.New(slog.NewTextHandler(logged, nil))})
	down := proxy.Fail(faultproxy.All, http.StatusServiceUnavailable)
	users := map[Spec]*user{}
	for i := range 12 {
		repo := server.Repo(t, fmt.Sprint("repo-", i))
		repo.Commit(files{"f": "1"})
		users[Spec{URL: proxy.Via(repo.URL)}] = newUser(t, hub)
	}
	for range 10 {
		for spec, u := range users {
			err := u.wantError(spec, "f", spec.URL, "503")
			if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Subject != "repository host "+strings.TrimPrefix(proxy.URL, "http://") {
				t.Fatalf("%v is not the fault of the host", err)
			}
		}
	}
	if down.Hits() >= len(users) || logged.count("level=WARN") != 1 {
		t.Errorf("120 looks took %d calls and logged %d warnings", down.Hits(), logged.count("level=WARN"))
	}
	for _, status := range hub.Status() {
		if !strings.Contains(status.Error, "503") || status.Since.IsZero() || status.NextTry.IsZero() {
			t.Errorf("the status is %+v", status)
		}
	}
	down.End()
	for spec, u := range users {
		u.await(spec, "f", has("1"))
	}
	if got := logged.count("answers again"); got != 1 {
		t.Errorf("the recovery was logged %d times", got)
	}
}

func TestSilenceEndsACall(t *testing.T) {
	t.Parallel()
	proxy := faultproxy.Start(t, gitserver.Start(t, gitserver.Options{}).URL, nil)
	proxy.Hang(faultproxy.All)
	u := newUser(t, startHub(t, Options{Limits: Limits{Silence: 200 * time.Millisecond}}))
	_ = u.wantError(Spec{URL: proxy.URL + "/shop.git"}, "f", "repository host", "no answer for 200ms")
}

func TestFailedFetchIsRetriedWithNoNewPush(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*faultproxy.Proxy) *faultproxy.Fault{
		"refused": func(p *faultproxy.Proxy) *faultproxy.Fault {
			return p.Fail(faultproxy.Path("git-upload-pack").Except(faultproxy.Path("info/refs")), http.StatusInternalServerError)
		},
		"cut": func(p *faultproxy.Proxy) *faultproxy.Fault {
			return p.Cut(faultproxy.Path("git-upload-pack").Except(faultproxy.Path("info/refs")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := gitserver.Start(t, gitserver.Options{})
			repo, proxy := server.Repo(t, "shop"), faultproxy.Start(t, server.URL, nil)
			repo.Commit(files{"f": "1"})
			u, spec, broken := newUser(t, startHub(t, Options{})), Spec{URL: proxy.Via(repo.URL)}, fault(proxy)
			_ = u.wantError(spec, "f", spec.URL)
			broken.End()
			u.await(spec, "f", has("1"))
		})
	}
}

func TestPinnedCommitOutlivesItsHost(t *testing.T) {
	t.Parallel()
	server, hub := gitserver.Start(t, gitserver.Options{}), startHub(t, Options{})
	repo, proxy := server.Repo(t, "shop"), faultproxy.Start(t, server.URL, nil)
	commit, branch, u := repo.Commit(files{"f": "1"}), Spec{URL: proxy.Via(repo.URL)}, newUser(t, hub)
	u.want(branch, "f", commit, "1")
	proxy.Cut(faultproxy.All)
	hub.Refresh([]string{branch.URL})
	u.await(branch, "f", fails("repository host"))
	newUser(t, hub).want(Spec{URL: branch.URL, Revision: commit}, "f", commit, "1")
}

func TestBackOffGrowsToItsCapWithJitter(t *testing.T) {
	t.Parallel()
	for failures, full := range map[int]time.Duration{0: time.Second, 1: time.Second, 3: 4 * time.Second, 1000: 10 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 20 {
			pause := retryDelay(failures, 10*time.Second)
			if seen[pause] = true; pause > full || pause < full-full/3 {
				t.Errorf("after %d failures the pause is %s, want a little under %s", failures, pause, full)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures every pause is the same", failures)
		}
	}
}

func TestOneFailingRepositoryLeavesItsHostInUse(t *testing.T) {
	t.Parallel()
	server, hub := gitserver.Start(t, gitserver.Options{}), startHub(t, Options{})
	repo, proxy := server.Repo(t, "shop"), faultproxy.Start(t, server.URL, nil)
	commit := repo.Commit(files{"f": "1"})
	proxy.Fail(faultproxy.Path("sick"), http.StatusGatewayTimeout)
	_ = newUser(t, hub).wantError(Spec{URL: proxy.URL + "/sick.git"}, "f", "504")
	newUser(t, hub).want(Spec{URL: proxy.Via(repo.URL)}, "f", commit, "1")
}

func TestFaultOfAnArchivesHostIsNotThatOfTheIndex(t *testing.T) {
	t.Parallel()
	site, hub := sourcetest.StartSite(t, ""), startHub(t, Options{})
	other := faultproxy.Start(t, site.URL, nil)
	other.Cut(faultproxy.All)
	site.List("far", "1.0.0", other.URL+"/far.tgz", "")
	_ = newUser(t, hub).wantError(Spec{Protocol: Chart, URL: site.URL, Chart: "far"}, "Chart.yaml", "it leads to "+strings.TrimPrefix(other.URL, "http://"))
	if status := hub.Status(); status[0].Error != "" {
		t.Errorf("the index has the fault %q", status[0].Error)
	}
}
