package pages

import (
	"context"
	"errors"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/views"
)

// watch opens the websocket of a page, and returns a function that gives the next push, heartbeats aside.
func (s *site) watch(t *testing.T, view string) func() (string, error) {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(server.URL, "http")+"/live?view="+url.QueryEscape(view), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	t.Cleanup(func() { _ = conn.Close() })
	deadline := time.Now().Add(time.Minute)
	return func() (string, error) {
		for {
			_ = conn.SetReadDeadline(deadline)
			if _, message, err := conn.ReadMessage(); string(message) != "{}" {
				return string(message), err
			}
		}
	}
}

func pushed(t *testing.T, next func() (string, error), texts ...string) string {
	t.Helper()
	message, err := next()
	if err != nil {
		t.Fatal(err)
	}
	holds(t, "the push", message, texts...)
	return message
}

func TestPushesOnlyWhatChangedAndKeepsRowsInPlace(t *testing.T) {
	t.Parallel()
	first := healthyApp("alder", "shop")
	s := newSite(t, first, healthyApp("bell", "shop"))
	next := s.watch(t, "/apps")
	pushed(t, next, `"#navigation"`, `"#app-counts"`, `"#app-rows"`, `!"#main"`)

	s.setApps(first, stuckApp("bell", "shop", model.Cause{Summary: "bad \xff byte"}))
	message := pushed(t, next, "bad \uFFFD byte", "1 change, show", `!"#navigation"`, `!"#main"`)
	if rows(message) != "alder bell" {
		t.Errorf("the rows moved to %q", rows(message))
	}
}

func TestEachPushChecksRightsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, healthyApp("mine", "shop"), healthyApp("secret", "vault"))
	list, page := s.watch(t, "/apps"), s.watch(t, "/apps/secret")
	pushed(t, list, "secret")
	pushed(t, page, "Release secret")

	s.grant("applications, get, shop/*")
	pushed(t, list, "mine", "!secret")
	pushed(t, page, `"#main"`, "secret is gone", "!Release secret")
	pushed(t, s.watch(t, "/apps/secret"), "not permitted", "!secret")
	pushed(t, s.watch(t, "/audit"), "not permitted")
	pushed(t, s.watch(t, "//elsewhere"), "no such page")

	s.grant()
	if _, err := list(); !websocket.IsCloseError(err, closeSignedOut) {
		t.Errorf("after the sign-in ended, the socket gave %v", err)
	}
}

func TestFirstAppReplacesTheFirstRunPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	next := s.watch(t, "/apps")
	pushed(t, next, `!"#main"`)
	s.setApps(healthyApp("first", "default"))
	pushed(t, next, `"#main"`, `id="app-first"`)
}

func TestSlowReadHoldsUpNothingAndFailureKeepsTheLastData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, answers := &visit{ctx: t.Context(), memory: newMemory(pagePatience)}, make(chan error)
		expect := func(stamp int, want views.Loaded[string]) {
			t.Helper()
			got := load(v, "key", stamp, longLife, func(context.Context) (string, error) { return "data", <-answers })
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		answer := func(err error) {
			answers <- err
			<-v.memory.wake
		}
		expect(1, views.Loaded[string]{})
		answer(nil)
		expect(1, views.Loaded[string]{Value: "data", Have: true})
		expect(2, views.Loaded[string]{Value: "data", Have: true})
		answer(errors.New("the cluster is down"))
		failed := views.Loaded[string]{Value: "data", Have: true, Failure: "The cluster is down."}
		expect(2, failed)
		time.Sleep(shortLife)
		expect(2, failed)
		answer(nil)
		expect(2, views.Loaded[string]{Value: "data", Have: true})
	})
}

func TestEqualViewsAreDrawnOnceAndOthersNotAtAll(t *testing.T) {
	t.Parallel()
	calm := healthyApp("calm", "shop")
	s := newSite(t, healthyApp("busy", "shop"), calm)
	var sockets []func() (string, error)
	for range 20 {
		sockets = append(sockets, s.watch(t, "/apps/busy"))
		pushed(t, sockets[len(sockets)-1], "busy")
	}
	pushed(t, s.watch(t, "/apps/calm"), "calm")
	began, busyBefore, calmBefore := time.Now(), s.treesOf("busy"), s.treesOf("calm")

	s.mu.Lock()
	s.apps = []*model.App{stuckApp("busy", "shop", model.Cause{Summary: "it broke"}), calm}
	s.mu.Unlock()
	s.changed.NotifyApp("busy", changes.Apps, changes.Listing)
	for _, next := range sockets {
		pushed(t, next, "broke")
	}
	// Each page is also drawn at its heartbeat, and once more when its links have been read.
	spare := 1 + int(time.Since(began)/heartbeat+1)
	if busy, calm := s.treesOf("busy")-busyBefore, s.treesOf("calm")-calmBefore; busy > 1+spare || calm > spare {
		t.Errorf("the page of the app that changed was drawn %d times, and the other %d", busy, calm)
	}
}
