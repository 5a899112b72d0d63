// Package idp is an OIDC provider on loopback. It has no sign-in form: whoever comes is the user that the test has set.
package idp

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"headway/test/sandbox/scope"
)

// The clients that the provider knows. The command line's has no secret.
const (
	ClientID     = "dashboard"
	ClientSecret = "the-client-secret"
	CLIClientID  = "command-line"
	// Assertion proves a client as well as its secret does.
	Assertion = "token-of-the-pod"
)

// Claims are those of an ID token.
type Claims = jwt.MapClaims

// Provider is a running provider.
type Provider struct {
	// URL is its issuer, Address where it listens, and CA the PEM certificate to trust.
	URL, Address, CA string
	// Client trusts the provider.
	Client *http.Client

	key    *ecdsa.PrivateKey
	secret string
	mux    *http.ServeMux

	mu         sync.Mutex
	user, info Claims
	// asked holds the request behind each code. A code can be used again, so that a test sees who else refuses a replay.
	asked map[string]url.Values
}

// Start runs a provider over HTTPS until t ends.
func Start(t scope.T) *Provider { return StartAs(t, "", ClientSecret) }

// StartAs is Start for a provider behind a proxy, as Dex is. It serves below the path of its issuer.
func StartAs(t scope.T, issuer, secret string) *Provider {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	scope.Check(t, err)
	point, err := key.PublicKey.Bytes()
	scope.Check(t, err)
	public, err := url.Parse(issuer)
	scope.Check(t, err)
	mux := http.NewServeMux()
	p := &Provider{key: key, secret: secret, mux: mux, asked: map[string]url.Values{}}
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		base := cmp.Or(issuer, "https://"+r.Host)
		answer(w, Claims{
			"issuer": base, "authorization_endpoint": base + "/authorize", "token_endpoint": base + "/token", "jwks_uri": base + "/keys",
			"userinfo_endpoint": base + "/userinfo", "id_token_signing_alg_values_supported": []string{"ES256"},
		})
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		encode := base64.RawURLEncoding.EncodeToString
		answer(w, Claims{"keys": []Claims{{"kty": "EC", "crv": "P-256", "x": encode(point[1:33]), "y": encode(point[33:])}}})
	})
	mux.HandleFunc("/authorize", p.authorize)
	mux.HandleFunc("/token", p.exchange)
	mux.HandleFunc("/userinfo", func(w http.ResponseWriter, _ *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		answer(w, p.info)
	})
	server := httptest.NewTLSServer(http.StripPrefix(public.Path, mux))
	t.Cleanup(server.Close)
	p.URL, p.Address, p.Client = cmp.Or(issuer, server.URL), server.URL, server.Client()
	p.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return p
}

// Config returns argocd-cm's oidc.config for this provider. It reads ClientSecret from argocd-secret's oidc.secret.
func (p *Provider) Config() string {
	ca, _ := json.Marshal(p.CA) // A string always encodes.
	return "name: Example\nissuer: " + p.URL + "\nclientID: " + ClientID + "\ncliClientID: " + CLIClientID +
		"\nclientSecret: $oidc.secret\nrootCA: " + string(ca) + "\n"
}

// Handle adds an endpoint.
func (p *Provider) Handle(path string, handler http.HandlerFunc) { p.mux.Handle(path, handler) }

// SetUser sets the claims of whoever signs in next, and what the user info endpoint says of them.
func (p *Provider) SetUser(user, info Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.user, p.info = user, info
}

// Token signs an ID token. It is for ClientID and lasts an hour, unless the claims say otherwise.
func (p *Provider) Token(claims Claims) string {
	all := Claims{"iss": p.URL, "aud": ClientID, "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	token, _ := jwt.NewWithClaims(jwt.SigningMethodES256, all).SignedString(p.key) // The key fits the method.
	return token
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	code, query := rand.Text(), r.URL.Query()
	p.asked[code] = query
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusFound)
}

func (p *Provider) exchange(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	asked := p.asked[r.PostFormValue("code")]
	_, secret, _ := r.BasicAuth()
	if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) ||
		asked.Get("redirect_uri") != r.PostFormValue("redirect_uri") || asked.Get("client_id") != CLIClientID && secret != p.secret && r.PostFormValue("client_assertion") != Assertion {
		http.Error(w, "invalid_grant", http.StatusBadRequest)
		return
	}
	claims := Claims{"aud": asked.Get("client_id"), "nonce": asked.Get("nonce")}
	maps.Copy(claims, p.user)
	answer(w, Claims{"access_token": "opaque", "token_type": "Bearer", "id_token": p.Token(claims)})
}

func answer(w http.ResponseWriter, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The client has left.
}
