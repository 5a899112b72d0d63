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

	"headway/syncer/model"
	"headway/test/sandbox/idp"
	"headway/test/sandbox/scope"
)

const ssoFailed = "/login?error=sso"

func newSSOSite(t *testing.T, moreConfig string) (*site, *idp.Provider) {
	t.Helper()
	provider := idp.Start(t)
	provider.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	provider.SetUser(idp.Claims{"sub": "u1", "email": "ada@example.com", "groups": []string{"operators"}}, nil)
	s := newSite(t, map[string]string{"oidc.config": provider.Config() + moreConfig})
	scope.Check(t, s.engine.edit(func(a *model.Access) error {
		a.Secret["oidc.secret"] = []byte(idp.ClientSecret + "\n")
		return nil
	}))
	return s, provider
}

// visit goes to the provider, and returns the request that it sends the browser back with, and that browser's cookie.
func (s *site) visit(provider *idp.Provider, back string) (callback, cookie string) {
	s.t.Helper()
	begun := s.send("GET /auth/login?return="+back, "")
	resp, err := provider.Client.Get(begun.location())
	scope.Check(s.t, err)
	scope.Check(s.t, resp.Body.Close())
	return "GET " + resp.Header.Get("Location"), tripCookie + "=" + begun.cookie(tripCookie).Value
}

func (s *site) signOn(provider *idp.Provider, back string) reply {
	s.t.Helper()
	callback, cookie := s.visit(provider, back)
	return s.send(callback, "", "Cookie", cookie)
}

func (s *site) isOperator(token string) bool {
	return s.as(token, "GET /api/v1/audit", "").Code == http.StatusOK
}

func TestSingleSignOnGivesTheRolesOfGroups(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "logoutURL: https://idp.test/logout?id_token_hint={{token}}&to={{logoutRedirectURL}}")
	got := s.signOn(provider, "/apps/shop")
	token := got.cookie(sessionCookie).Value
	info := s.as(token, "GET /api/v1/session/userinfo", "").Body.String()
	if got.location() != "/apps/shop" || !s.isOperator(token) || !strings.Contains(info, "ada@example.com") {
		t.Fatalf("led to %s, as %s", got.location(), info)
	}
	want := "https://idp.test/logout?client_id=dashboard&to=http%3A%2F%2Fexample.com"
	if to := s.as(token, "POST /logout", "").location(); to != want || s.works(token) {
		t.Errorf("signing out leads to %s, want %s and a dead token", to, want)
	}

	provider.SetUser(idp.Claims{"sub": "admin", "groups": "visitors"}, nil)
	got = s.signOn(provider, "//other.test")
	if token = got.cookie(sessionCookie).Value; got.location() != "/" || !s.works(token) || s.isOperator(token) {
		t.Errorf("a user of no named group was led to %s, was refused, or has a role", got.location())
	}
	if s.set("oidc.config", ""); s.works(token) {
		t.Error("the session outlived its provider")
	}
}

func TestCallbackWorksOnceAndOnlyInItsBrowser(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "")
	callback, cookie := s.visit(provider, "/apps")
	_, otherBrowser := s.visit(provider, "/apps")
	for i, tt := range [][2]string{{"", ssoFailed}, {otherBrowser, ssoFailed}, {cookie, "/apps"}, {cookie, ssoFailed}} {
		if got := s.send(callback, "", "Cookie", tt[0]); got.location() != tt[1] || (got.cookie(sessionCookie).Value == "") != (tt[1] == ssoFailed) {
			t.Errorf("try %d leads to %s, want %s", i, got.location(), tt[1])
		}
	}
	for _, claims := range []idp.Claims{{"sub": "u1", "nonce": "of another sign-in"}, {"sub": "u1", "aud": "another client"}} {
		if provider.SetUser(claims, nil); s.signOn(provider, "/apps").location() != ssoFailed {
			t.Errorf("a token with %v signed in", claims)
		}
	}
}

func TestProviderTokensAreVerified(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "")
	user := func(key string, value any) idp.Claims {
		claims := idp.Claims{"iss": provider.URL, "aud": idp.ClientID, "exp": time.Now().Add(time.Hour).Unix(), "sub": "u1", "groups": []string{"operators"}}
		claims[key] = value
		return claims
	}
	stranger := idp.Start(t)
	for _, anonymous := range []string{"false", "true"} {
		if s.set("users.anonymous.enabled", anonymous); !s.isOperator(provider.Token(user("aud", []string{"other", idp.CLIClientID}))) {
			t.Error("a good ID token gives no role")
		}
		for name, token := range map[string]string{
			"for another client":     provider.Token(user("aud", "other")),
			"for no client":          provider.Token(user("aud", nil)),
			"expired":                provider.Token(user("exp", time.Now().Add(-time.Minute).Unix())),
			"of another issuer":      stranger.Token(user("iss", stranger.URL)),
			"signed by another":      stranger.Token(user("jti", "1")),
			"unsigned":               sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, user("jti", "1")),
			"signed with the secret": sign(t, jwt.SigningMethodHS256, []byte(idp.ClientSecret), user("jti", "1")),
		} {
			if got := s.as(token, "GET /api/v1/projects", ""); got.Code != http.StatusUnauthorized {
				t.Errorf("anonymous access %s, a token %s: %d", anonymous, name, got.Code)
			}
		}
	}

	trade := `{"token": "` + provider.Token(user("aud", idp.CLIClientID)) + `"}`
	var traders sync.WaitGroup
	var sessions atomic.Int32
	for range 20 {
		traders.Go(func() {
			if got := s.send("POST /api/v1/session/sso", trade); got.Code != http.StatusUnauthorized && s.isOperator(got.token()) {
				sessions.Add(1)
			}
		})
	}
	if traders.Wait(); sessions.Load() != 1 {
		t.Errorf("the command line's token bought %d sessions, want one", sessions.Load())
	}
}

func TestProviderCertificateIsVerified(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "")
	untrusting, _, _ := strings.Cut(provider.Config(), "rootCA")
	s.set("oidc.config", untrusting)
	if s.send("GET /auth/login", "").location() != ssoFailed || s.works(provider.Token(idp.Claims{"sub": "u1"})) {
		t.Error("a provider with an unknown certificate was believed")
	}
}

func TestManyGroupsFromUserInfoFitInTheCookie(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "enableUserInfoGroups: true")
	groups := []string{"operators"}
	for i := range 500 {
		groups = append(groups, fmt.Sprint("a-group-that-the-policy-does-not-name-", i))
	}
	provider.SetUser(idp.Claims{"sub": "u1"}, idp.Claims{"sub": "u1", "groups": groups})
	if token := s.signOn(provider, "").cookie(sessionCookie).Value; len(token) > 4000 || !s.isOperator(token) {
		t.Errorf("the cookie has %d bytes, or lost the group", len(token))
	}
	provider.SetUser(idp.Claims{"sub": "u1"}, idp.Claims{"sub": "u2", "groups": groups})
	if s.signOn(provider, "").location() != ssoFailed {
		t.Error("the groups of another user were taken")
	}
}
