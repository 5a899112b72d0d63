package e2e

import (
	"net/http"
	"strings"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
)

func acceptsToken(h *harness.Headway, token string) bool {
	client := h.Anonymous()
	client.Token = token
	return client.Do(http.MethodGet, "/api/v1/applications", nil).Code == http.StatusOK
}

func TestSignOutHoldsOnEveryProcess(t *testing.T) {
	t.Parallel()
	writer := harness.Start(t, harness.Options{Setup: harness.Accounts(t, "", nil), Proxied: true})
	standby := harness.Start(t, harness.Options{Namespace: writer.Namespace})
	stays := writer.As("admin").Token
	var ended []string
	awaitRefusal := func(h *harness.Headway) {
		t.Helper()
		for _, token := range ended {
			h.Eventually("a token that was signed out to be refused", func() bool { return !acceptsToken(h, token) })
		}
		if !acceptsToken(h, stays) {
			t.Fatal("another session was ended too")
		}
	}

	for _, h := range []*harness.Headway{standby, writer} {
		session := h.As("admin")
		session.JSON(http.MethodDelete, "/api/v1/session", nil, nil)
		ended = append(ended, session.Token)
		awaitRefusal(writer)
		awaitRefusal(standby)
	}

	// One that only the history has, as all of an earlier release's are, reaches the others too.
	session := writer.As("admin")
	fault := writer.Proxy.Fail(faultproxy.Resource("secrets"), http.StatusInternalServerError)
	if got := session.Do(http.MethodDelete, "/api/v1/session", nil); got.Code != http.StatusServiceUnavailable || !strings.Contains(got.Body, "others accept it") {
		t.Errorf("a sign-out that could not be recorded got %d %s", got.Code, got.Body)
	}
	ended = append(ended, session.Token)
	writer.Kill()
	fault.End()
	writer.Start()
	awaitRefusal(standby)

	const list = "Secret/headway-revoked-sessions"
	writer.Kube.Delete(list)
	writer.Eventually("the list to be written again", func() bool { return writer.Kube.Exists(list) })
	writer.Kill()
	awaitRefusal(harness.Start(t, harness.Options{Namespace: writer.Namespace}))
}

func TestAnObserverSignsOutWithoutWriting(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Flags: []string{"--observe"}})
	session := h.SignIn("admin", h.Password())
	session.JSON(http.MethodDelete, "/api/v1/session", nil, nil)
	h.Restart()
	if writes := h.Writes(0); acceptsToken(h, session.Token) || len(writes) > 0 {
		t.Errorf("the token still works, or the observer wrote:\n%s", writes)
	}
}
