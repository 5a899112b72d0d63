package web

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/syncer/model"
	"headway/test/sandbox/idp"
	"headway/test/sandbox/scope"
	"headway/web/dex"
)

func TestSignOnThroughDex(t *testing.T) {
	t.Parallel()
	const issuer = "http://example.com/api/dex"
	s := newSite(t, map[string]string{"url": "http://example.com/"})
	if got := s.send("GET /api/dex/keys", ""); got.Code != http.StatusNotFound {
		t.Errorf("with no dex.config, Dex's address answers %d", got.Code)
	}
	provider := idp.StartAs(t, issuer, dex.ClientSecret(s.engine.Access().Secret["server.secretkey"]))
	provider.Handle("/callback", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "cookies: ", r.Header.Get("Cookie")) })
	trust := func(certificate string) {
		scope.Check(t, s.engine.edit(func(a *model.Access) error {
			a.Config["dex.config"] = "connectors: [{type: github, name: GitHub}]"
			a.Params, a.DexCertificate = map[string]string{"server.dex.server": strings.TrimPrefix(provider.Address, "https://")}, []byte(certificate)
			return nil
		}))
	}
	trust(provider.CA)
	for _, user := range []idp.Claims{{"sub": "CgE0Mg", "groups": []string{"operators"}}, {"sub": "CgE0Mg", "federated_claims": idp.Claims{"user_id": "operators"}}} {
		provider.SetUser(user, nil)
		begun := s.send("GET /auth/login?return=/apps", "")
		if !strings.HasPrefix(begun.location(), issuer+"/authorize?client_id=argo-cd&") {
			t.Fatalf("signing in leads to %s", begun.location())
		}
		got := s.send("GET "+s.send("GET "+begun.location(), "").location(), "", "Cookie", tripCookie+"="+begun.cookie(tripCookie).Value)
		if got.location() != "/apps" || !s.isOperator(got.cookie(sessionCookie).Value) {
			t.Errorf("%v was led to %s, or has no role", user, got.location())
		}
	}
	if !s.isOperator(provider.Token(idp.Claims{"sub": "u1", "aud": dex.CLIClientID, "groups": "operators"})) {
		t.Error("the token of the argocd command gives no role")
	}
	posted := s.send("POST /api/dex/callback", "", "Sec-Fetch-Site", "cross-site", "Cookie", sessionCookie+"=mine; dex=its-own")
	if got := posted.Body.String(); got != "cookies: dex=its-own" {
		t.Errorf("a SAML provider's post gives %d %s", posted.Code, got)
	}
	trust(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("another")})))
	if s.send("GET /auth/login", "").location() != ssoFailed || s.send("GET /api/dex/keys", "").Code != http.StatusBadGateway {
		t.Error("a Dex with another certificate than its Secret's was believed")
	}
}

func TestEntraIDGroupOverageAndWorkloadIdentity(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	scope.Check(t, os.WriteFile(file, []byte(idp.Assertion+"\n"), 0o600))
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", file)
	s, provider := newSSOSite(t, "")
	s.set("oidc.config", strings.Replace(provider.Config(), "clientSecret: $oidc.secret\n", "", 1)+
		"domainHint: example.com\nazure: {useWorkloadIdentity: true, enableUserGroupOverageClaim: true, graphApiEndpoint: '"+provider.URL+"/v1.0'}")
	replies := make(chan string, 2)
	provider.Handle("/v1.0/me/getMemberGroups", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.Header.Get("Authorization") == "Bearer opaque" {
			fmt.Fprint(w, <-replies)
		}
	})
	replies <- `{"error": {}}`
	replies <- `{"value": ["operators"]}`
	provider.SetUser(idp.Claims{"sub": "u1", "_claim_names": idp.Claims{"groups": "src1"}, "_claim_sources": idp.Claims{"src1": idp.Claims{"endpoint": "https://elsewhere.invalid"}}}, nil)
	if !strings.Contains(s.send("GET /auth/login", "").location(), "domain_hint=example.com") || s.signOn(provider, "").location() != ssoFailed {
		t.Error("the hint is missing, or a user whose groups are unknown signed in")
	}
	if !s.isOperator(s.signOn(provider, "").cookie(sessionCookie).Value) || !s.isOperator(provider.Token(idp.Claims{"sub": "u1"})) || s.isOperator(provider.Token(idp.Claims{"sub": "u2"})) {
		t.Error("the groups from Graph do not serve the user's browser and command line, or serve another's")
	}
}

func TestOktaGetsItsTokenBackAtTheSignOut(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "logoutURL: https://okta.test/oauth2/v1/logout?id_token_hint={{token}}&post_logout_redirect_uri={{logoutRedirectURL}}")
	begun := s.signOn(provider, "")
	hint := begun.cookie(hintCookie).Value
	to, err := url.Parse(s.send("POST /logout", "", "Cookie", sessionCookie+"="+begun.cookie(sessionCookie).Value+"; "+hintCookie+"="+hint).location())
	if scope.Check(t, err); hint == "" || to.Query().Get("id_token_hint") != hint || s.works(hint) {
		t.Errorf("signing out leads to %s, or the token in that address still works", to)
	}
}

func TestUnverifiedEmailGrantsNoRole(t *testing.T) {
	t.Parallel()
	s, provider := newSSOSite(t, "enableUserInfoGroups: true")
	scope.Check(t, s.engine.edit(func(a *model.Access) error {
		a.RBAC = map[string]string{"scopes": "[email, preferred_username]", "policy.csv": "g, ada@example.com, role:admin"}
		return nil
	}))
	const email = "ada@example.com"
	for doubt, granted := range map[[2]any]bool{{"email_verified", true}: true, {"email_verified", false}: false, {"email_verified", "false"}: false, {"xms_edov", false}: false} {
		for _, subject := range []string{"u1", email} {
			provider.SetUser(idp.Claims{"sub": subject, "email": email, "preferred_username": email, fmt.Sprint(doubt[0]): doubt[1]}, idp.Claims{"sub": subject, "email": email})
			if token := s.signOn(provider, "").cookie(sessionCookie).Value; !s.works(token) || s.isOperator(token) != granted {
				t.Errorf("%s with %v: has the role is not %t", subject, doubt, granted)
			}
		}
	}
}
