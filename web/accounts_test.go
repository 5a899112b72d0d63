package web

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"headway/store"
	"headway/syncer/model"
	"headway/test/sandbox/scope"
)

func sign(t testing.TB, method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
	t.Helper()
	token, err := jwt.NewWithClaims(method, claims).SignedString(key)
	scope.Check(t, err)
	return token
}

func TestParallelWrongPasswordsHitTheLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	var (
		guessers sync.WaitGroup
		checked  atomic.Int32
	)
	for i := range 30 {
		guessers.Go(func() {
			if s.session("ada", "wrong").Code == http.StatusUnauthorized {
				checked.Add(1)
			}
		})
		guessers.Go(func() {
			s.set("ui.bannercontent", fmt.Sprint(i))
			if got := s.session("admin", password); got.Code != http.StatusOK {
				t.Errorf("a right password, among others and while the settings change: %d", got.Code)
			}
		})
	}
	guessers.Wait()
	if got := s.session("ada", password); checked.Load() != 5 || got.Code != http.StatusTooManyRequests {
		t.Errorf("%d guesses were checked, and then the right one got %d; want 5 and 429", checked.Load(), got.Code)
	}
}

func TestUnknownUserAndWrongPasswordLookAlike(t *testing.T) {
	t.Parallel()
	s := newSite(t, map[string]string{"accounts.ada.enabled": "false"})
	want := s.session("admin", "wrong")
	for _, name := range []string{"hunter2", "ada"} {
		if got := s.session(name, password); got.Code != http.StatusUnauthorized || got.Body.String() != want.Body.String() {
			t.Errorf("%s: %d %s, want %s", name, got.Code, got.Body, want.Body)
		}
	}
	entries, err := s.config.Store.Audit(t.Context(), store.AuditFilter{Action: "sign-in"})
	if scope.Check(t, err); len(entries) != 3 || strings.Contains(fmt.Sprint(entries), "hunter2") {
		t.Errorf("the audit trail is %v; want three failures, without what was typed as a name", entries)
	}
}

func TestSessionEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s *site, token string){
		"at sign-out":                  func(s *site, token string) { s.as(token, "DELETE /api/v1/session", "") },
		"when the account is disabled": func(s *site, _ string) { s.set("accounts.ada.enabled", "false") },
		"when login is taken away":     func(s *site, _ string) { s.set("accounts.ada", "apiKey") },
		"with a new password": func(s *site, token string) {
			s.as(token, "PUT /api/v1/account/password", `{"currentPassword": "`+password+`", "newPassword": "battery staple"}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, nil)
			token, other := s.session("ada", password).token(), s.session("admin", password).token()
			open, err := s.authority.Identify(t.Context(), token, "")
			scope.Check(t, err)
			end(s, token)
			// The last character of a signature has spare bits.
			respelt := token[:len(token)-1] + string(token[len(token)-1]+1)
			if _, err := open.Recheck(t.Context()); err == nil || s.works(token) || s.works(respelt) || !s.works(other) {
				t.Error("the session goes on, or another one ended")
			}
		})
	}
}

func TestBadTokensGiveNoRole(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	scope.Check(t, s.engine.edit(func(a *model.Access) error {
		a.RBAC["policy.default"] = "role:readonly"
		return nil
	}))
	claims := func(key string, value any) jwt.MapClaims {
		c := jwt.MapClaims{"iss": "argocd", "sub": "admin:login", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
		c[key] = value
		return c
	}
	own := func(key string, value any) string {
		return sign(t, jwt.SigningMethodHS256, []byte(signingKey), claims(key, value))
	}
	for _, anonymous := range []string{"false", "true"} {
		s.set("users.anonymous.enabled", anonymous)
		if !s.works(own("jti", "from Argo CD")) || s.works("") != (anonymous == "true") {
			t.Errorf("anonymous access %s: a good token is refused, or no token gets the wrong answer", anonymous)
		}
		for name, token := range map[string]string{
			"unsigned":            sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, claims("jti", "1")),
			"of another key":      sign(t, jwt.SigningMethodHS256, []byte("another key"), claims("jti", "1")),
			"expired":             own("exp", time.Now().Add(-time.Second).Unix()),
			"of another issuer":   own("iss", "headway/trip"),
			"of no account":       own("sub", "nobody:login"),
			"never issued":        own("sub", "ada:apiKey"),
			"of no role's list":   own("sub", "proj:shop:ci"),
			"of no provider":      own("iss", "headway"),
			"that is no token at": "all",
		} {
			if got := s.as(token, "GET /api/v1/projects", ""); got.Code != http.StatusUnauthorized {
				t.Errorf("anonymous access %s, a token %s: %d", anonymous, name, got.Code)
			}
		}
	}
}

func TestAPITokensAreIssuedAndRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	ada, admin := s.session("ada", password).token(), s.session("admin", password).token()
	token := s.as(ada, "POST /api/v1/account/ada/token", `{"id": "ci/1", "expiresIn": "3600"}`).token()
	if s.as(token, "DELETE /api/v1/session", ""); !s.works(token) {
		t.Fatal("a new token does not work, or signing out ended it")
	}
	for _, tt := range []struct {
		token, route, body string
		want               int
	}{
		{ada, "POST /api/v1/account/ada/token", `{"id": "ci/1"}`, 400},
		{ada, "POST /api/v1/account/ada/token", `{"expiresIn": -1}`, 400},
		{ada, "POST /api/v1/account/admin/token", "", 403},
		{ada, "POST /api/v1/account/nobody/token", "", 403},
		{ada, "PUT /api/v1/account/password", `{"name": "admin", "currentPassword": "` + password + `", "newPassword": "battery staple"}`, 403},
		{ada, "PUT /api/v1/account/password", `{"currentPassword": "wrong", "newPassword": "battery staple"}`, 400},
		{ada, "PUT /api/v1/account/password", `{"currentPassword": "` + password + `", "newPassword": "short"}`, 400},
		{admin, "POST /api/v1/account/admin/token", "", 400},
		{admin, "DELETE /api/v1/account/ada/token/other", "", 404},
		{admin, "DELETE /api/v1/account/ada/token/ci%2F1", "", 200},
	} {
		if got := s.as(tt.token, tt.route, tt.body); got.Code != tt.want {
			t.Errorf("%s %s: %d %s, want %d", tt.route, tt.body, got.Code, got.Body, tt.want)
		}
	}
	if s.works(token) {
		t.Error("the revoked token works")
	}
}

func TestRoleTokenStaysInItsProjectUntilRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	const path = "/api/v1/projects/shop/roles/ci/token"
	admin := s.session("admin", password).token()
	token := s.as(admin, "POST "+path, `{"id": "build"}`).token()
	scope.Check(t, s.engine.edit(func(a *model.Access) error {
		a.RBAC["policy.csv"] = "g, proj:shop:ci, role:admin"
		a.Projects[0].Spec.Roles[0].JWTTokens = nil // As after a sync of the project from git.
		return nil
	}))
	for route, want := range map[string]int{"GET /api/v1/projects/shop": 200, "GET /api/v1/projects/bank": 403, "GET /api/v1/audit": 403, "POST " + path: 403} {
		if got := s.as(token, route, ""); got.Code != want {
			t.Errorf("%s: %d, want %d", route, got.Code, want)
		}
	}
	if got := s.as(admin, "DELETE "+path+"/0?id=build", ""); got.Code != http.StatusOK || s.works(token) {
		t.Errorf("revoking answered %d %s, and the token must not work after it", got.Code, got.Body)
	}
}
