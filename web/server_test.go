package web

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/bcrypt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/sandbox/scope"
	"headway/web/argo"
	"headway/web/auth"
	"headway/web/rpc"
)

const (
	password   = "correct horse"
	signingKey = "a key for the tests"
)

// settingsOnly is an engine that has settings and nothing else, which is all that sign-in needs.
type settingsOnly struct {
	Engine

	mu     sync.Mutex
	access *model.Access
}

func (e *settingsOnly) Access() *model.Access {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.access
}

func (e *settingsOnly) Project(context.Context, string) (*api.AppProject, error) {
	return e.Access().Projects[0], nil
}

func (e *settingsOnly) edit(change func(*model.Access) error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	next := model.Access{
		Config: maps.Clone(e.access.Config), RBAC: maps.Clone(e.access.RBAC), Secret: maps.Clone(e.access.Secret),
		Projects: []*api.AppProject{e.access.Projects[0].DeepCopy()}, Referable: e.access.Referable,
	}
	err := change(&next)
	if err == nil {
		e.access = &next
	}
	return err
}

func (e *settingsOnly) UpdateAccessSecret(_ context.Context, change func(map[string][]byte) error) error {
	return e.edit(func(a *model.Access) error { return change(a.Secret) })
}

func (e *settingsOnly) UpdateRevoked(_ context.Context, change func(map[string][]byte) error) error {
	return e.edit(func(a *model.Access) error {
		data := map[string][]byte{}
		maps.Copy(data, a.Referable[model.RevokedSecret])
		a.Referable = map[string]map[string][]byte{model.RevokedSecret: data}
		return change(data)
	})
}

func (e *settingsOnly) UpdateProject(_ context.Context, _ string, change func(*api.AppProject) error) error {
	return e.edit(func(a *model.Access) error { return change(a.Projects[0]) })
}

func (*settingsOnly) CountSignIn(bool)             {}
func (*settingsOnly) Alive() error                 { return nil }
func (*settingsOnly) Ready() error                 { return nil }
func (*settingsOnly) RefreshRepositories([]string) {}
func (*settingsOnly) RecentSystem() *model.System  { return &model.System{} }
func (*settingsOnly) System() *model.System        { return &model.System{} }

// site is a server with the accounts admin and ada, and the project shop.
type site struct {
	*Server

	t      testing.TB
	engine *settingsOnly
}

func newSite(t testing.TB, config map[string]string) *site {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	scope.Check(t, err)
	engine := &settingsOnly{access: &model.Access{
		Config: map[string]string{"accounts.ada": "login, apiKey"},
		RBAC:   map[string]string{"policy.csv": "g, operators, role:admin"},
		Secret: map[string][]byte{"server.secretkey": []byte(signingKey), "admin.password": hash, "accounts.ada.password": hash},
		Projects: []*api.AppProject{{
			ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.ProjectSpec{Roles: []api.ProjectRole{{Name: "ci"}}},
		}},
	}}
	maps.Copy(engine.access.Config, config)
	history, err := store.Open(t.Context(), t.TempDir(), "")
	scope.Check(t, err)
	t.Cleanup(func() { scope.Check(t, history.Close()) })
	server, err := New(Config{Engine: engine, Store: history, Log: slog.New(slog.DiscardHandler)})
	scope.Check(t, err)
	return &site{Server: server, t: t, engine: engine}
}

func (s *site) set(key, value string) {
	scope.Check(s.t, s.engine.edit(func(a *model.Access) error {
		a.Config[key] = value
		return nil
	}))
}

type reply struct{ *httptest.ResponseRecorder }

func (r reply) location() string { return r.Header().Get("Location") }

func (r reply) cookie(name string) http.Cookie {
	for _, line := range r.Header().Values("Set-Cookie") {
		if cookie, err := http.ParseSetCookie(line); err == nil && cookie.Name == name {
			return *cookie
		}
	}
	return http.Cookie{}
}

func (r reply) token() string {
	var body argo.Token
	_ = json.Unmarshal(r.Body.Bytes(), &body) // A refusal has no token.
	return body.Token
}

// send takes "METHOD path", a JSON body, and pairs of header names and values.
func (s *site) send(route, body string, headers ...string) reply {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequestWithContext(s.t.Context(), method, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return reply{w}
}

func (s *site) as(token, route, body string) reply {
	return s.send(route, body, "Authorization", "Bearer "+token)
}

func (s *site) session(name, password string) reply {
	return s.send("POST /api/v1/session", `{"username": "`+name+`", "password": "`+password+`"}`)
}

func (s *site) form(values url.Values, headers ...string) reply {
	return s.send("POST /login", values.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// works reports whether a token is let in.
func (s *site) works(token string) bool {
	return s.as(token, "GET /api/v1/projects", "").Code == http.StatusOK
}

func TestRouteWithNoRuleStopsTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	for _, rule := range []auth.Rule{{}, auth.OnApp(auth.Get), auth.OnAll(auth.Permission{})} {
		if _, err := s.mount([]auth.Route{{Method: http.MethodGet, Pattern: "/new", Rule: rule}}); err == nil {
			t.Errorf("a route with the rule %+v was mounted", rule)
		}
	}
}

func TestProbesAnswerBeforeTheSettingsAreRead(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	s.engine.access = nil
	for route, want := range map[string]int{"GET /healthz": 200, "HEAD /healthz": 200, "GET /api/v1/applications": 503, "POST /api/v1/session": 503} {
		if got := s.send(route, ""); got.Code != want {
			t.Errorf("%s: %d %s, want %d", route, got.Code, got.Body, want)
		}
	}
}

func TestOtherOriginsChangeNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	cookie := "argocd.token=" + s.session("ada", password).token()
	for _, from := range [][]string{
		{"Origin", "https://other.test"},
		{"Origin", "null"},
		{"Origin", "http://blog.example.com", "Sec-Fetch-Site", "same-site"},
		{"Sec-Fetch-Site", "cross-site", "Content-Type", "text/plain"},
	} {
		headers := append([]string{"Cookie", cookie}, from...)
		for route, got := range map[string]reply{
			"the API":     s.send("POST /api/v1/account/ada/token", "", headers...),
			"sign-out":    s.send("POST /logout", "", headers...),
			"sign-in":     s.form(url.Values{"username": {"ada"}, "password": {password}}, from...),
			"a websocket": s.send("GET /api/v1/projects", "", append(headers, "Upgrade", "websocket")...),
		} {
			if got.Code != http.StatusForbidden || got.Header().Get("Set-Cookie") != "" {
				t.Errorf("%s from %v: %d", route, from, got.Code)
			}
		}
	}
	if tokens := s.engine.Access().Secret["accounts.ada.tokens"]; tokens != nil {
		t.Errorf("a token was made: %s", tokens)
	}
	s.set("url", "https://headway.test/")
	for _, origin := range []string{"http://example.com", "https://headway.test"} {
		if got := s.send("POST /api/v1/account/ada/token", "", "Cookie", cookie, "Origin", origin); got.Code != http.StatusOK {
			t.Errorf("from its own origin %s: %d %s", origin, got.Code, got.Body)
		}
	}
}

func TestCookiesAndHeadersProtectTheBrowser(t *testing.T) {
	t.Parallel()
	got := newSite(t, nil).form(url.Values{"username": {"ada"}, "password": {password}}, "X-Forwarded-Proto", "https")
	if c := got.cookie(sessionCookie); !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode || c.MaxAge <= 0 {
		t.Errorf("the cookie is %+v", c)
	}
	if policy := got.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'self';") || !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestSignInLeadsOnlyToLocalPages(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	for back, want := range map[string]string{
		"/apps/shop?tab=diff": "/apps/shop?tab=diff", "": "/", "//other.test": "/", "https://other.test": "/", `/\other.test`: "/",
		"/\t/other.test": "/", "/a/../\\other.test": "/", "/%2e%2e/x": "/", "javascript:alert(1)": "/",
		`/#/../\other.test`: "/", "/#/../\t/other.test": "/",
	} {
		if got := s.form(url.Values{"username": {"ada"}, "password": {password}, "return": {back}}).location(); got != want {
			t.Errorf("return=%q leads to %q, want %q", back, got, want)
		}
	}
	if got := s.send("GET /apps/shop?tab=diff", "").location(); got != "/login?return=%2Fapps%2Fshop%3Ftab%3Ddiff" {
		t.Errorf("a signed-out page leads to %q", got)
	}
	if page := s.send("GET /login?error=Call+555-0100", ""); page.Code != http.StatusOK || strings.Contains(page.Body.String(), "555-0100") {
		t.Errorf("the sign-in page (%d) shows text from its address", page.Code)
	}
}

func TestBadBodiesGetClearErrors(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	for _, tt := range []struct {
		body, media string
		want        int
	}{
		{`{"username":`, "application/json", 400},
		{`{"username": 7}`, "application/json; charset=utf-8", 400},
		{strings.Repeat("[", 100_000), "application/json", 400},
		{strings.Repeat(" ", maxBody+1), "application/json", 413},
		{`{}`, "text/plain", 415},
	} {
		got := s.send("POST /api/v1/session", tt.body, "Content-Type", tt.media)
		var failure rpc.Failure
		if data, _ := io.ReadAll(got.Body); json.Unmarshal(data, &failure) != nil || got.Code != tt.want || failure.Message == "" || failure.Code == 0 {
			t.Errorf("%.20q: %d %s, want %d", tt.body, got.Code, data, tt.want)
		}
	}
}

func TestWrongRequestsAreNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	admin := s.session("admin", password).token()
	for route, want := range map[string]string{
		"PATCH /api/v1/projects/shop":                    `"code":12`,
		"GET /api/v1/nothing":                            `"code":5`,
		"GET /api/v1/operations?phase=failed":            "Succeeded",
		"GET /api/v1/operations?kind=selfheal":           "self-heal",
		"GET /api/v1/operations?limit=1001":              "1000",
		"GET /api/v1/audit?before=x":                     "whole number",
		"GET /api/v1/audit?action=sync&action=terminate": "more than once",
	} {
		if got := s.as(admin, route, ""); got.Code/100 != 4 || !strings.Contains(got.Body.String(), want) {
			t.Errorf("%s: %d %s, want %s", route, got.Code, got.Body, want)
		}
	}
}

func TestOnlyTrustedProxiesNameTheSource(t *testing.T) {
	t.Parallel()
	s := &Server{config: Config{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
	for _, tt := range [][3]string{
		{"192.0.2.1:1", "198.51.100.1", "192.0.2.1"},
		{"10.0.0.1:1", "", "10.0.0.1"},
		{"10.0.0.1:1", "203.0.113.9, 198.51.100.1, 10.0.0.2", "198.51.100.1"},
		{"[::ffff:10.0.0.1]:1", "198.51.100.1, junk", "10.0.0.1"},
	} {
		if got := s.addressOf(&http.Request{RemoteAddr: tt[0], Header: http.Header{"X-Forwarded-For": {tt[1]}}}); got != tt[2] {
			t.Errorf("from %s for %q: %s, want %s", tt[0], tt[1], got, tt[2])
		}
	}
}
