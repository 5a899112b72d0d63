package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/yaml"

	"headway/web/dex"
)

const providerTimeout = 10 * time.Second

var errProvider = errors.New("the token is not from the configured provider")

// oidcConfig is argocd-cm's oidc.config. PKCE is always used, and so has no field.
type oidcConfig struct {
	Name                   string          `json:"name"`
	Issuer                 string          `json:"issuer"`
	ClientID               string          `json:"clientID"`
	ClientSecret           string          `json:"clientSecret"`
	CLIClientID            string          `json:"cliClientID"`
	RequestedScopes        []string        `json:"requestedScopes"`
	RequestedIDTokenClaims json.RawMessage `json:"requestedIDTokenClaims"`
	AllowedAudiences       []string        `json:"allowedAudiences"`
	RootCA                 string          `json:"rootCA"`
	LogoutURL              string          `json:"logoutURL"`
	EnableUserInfoGroups   bool            `json:"enableUserInfoGroups"`
	UserInfoBaseURL        string          `json:"userInfoBaseURL"`
	UserInfoPath           string          `json:"userInfoPath"`
	DomainHint             string          `json:"domainHint"`
	Azure                  struct {
		UseWorkloadIdentity         bool   `json:"useWorkloadIdentity"`
		EnableUserGroupOverageClaim bool   `json:"enableUserGroupOverageClaim"`
		GraphAPIEndpoint            string `json:"graphApiEndpoint"`
	} `json:"azure"`

	// dex is set if the provider is that of dex.config.
	dex *dex.Server
}

// parseOIDC prefers oidc.config to dex.config, as Argo CD does.
func (s *settings) parseOIDC() {
	key, read := "oidc.config", s.readOIDC
	if s.source.Config[key] == "" {
		key, read = "dex.config", s.readDex
	}
	if text := s.source.Config[key]; text != "" {
		var err error
		if s.oidc, err = read(text); err != nil {
			s.problemf("argocd-cm %s: %v; single sign-on is off", key, err)
		}
	}
}

var errShape = errors.New("it is not YAML of the expected shape")

func (s *settings) readDex(text string) (*oidcConfig, error) {
	var config struct{ Connectors []struct{ Name string } }
	var keys map[string]any
	if yaml.Unmarshal([]byte(text), &config) != nil || yaml.Unmarshal([]byte(text), &keys) != nil {
		return nil, errShape
	}
	if len(keys) == 0 {
		return nil, nil
	}
	c := &oidcConfig{
		Name: "single sign-on", Issuer: dex.Issuer(s.source.Config["url"]), ClientID: dex.ClientID, ClientSecret: dex.ClientSecret(s.key), CLIClientID: dex.CLIClientID,
		RequestedScopes: []string{oidc.ScopeOpenID, "profile", "email", "groups", "federated:id"}, AllowedAudiences: []string{dex.ClientID, dex.CLIClientID},
	}
	if len(config.Connectors) == 1 {
		c.Name = cmp.Or(config.Connectors[0].Name, c.Name)
	}
	if issuer, err := url.Parse(c.Issuer); err != nil || issuer.Host == "" {
		return nil, errors.New("it needs url, the address at which users reach Headway")
	}
	var err error
	if c.dex, err = dex.Find(s.source); err != nil {
		return nil, err
	}
	return c, nil
}

// Dex returns the Dex in use and its issuer, or nil.
func (a *Authority) Dex() (*dex.Server, string) {
	s, err := a.settings()
	if err != nil || s.oidc == nil {
		return nil, ""
	}
	return s.oidc.dex, s.oidc.Issuer
}

func (s *settings) readOIDC(text string) (*oidcConfig, error) {
	c := new(oidcConfig)
	// The parser's message can quote the text, which may hold the client's secret.
	if yaml.Unmarshal([]byte(text), c) != nil {
		return nil, errShape
	}
	for _, field := range []*string{&c.Issuer, &c.ClientID, &c.ClientSecret, &c.CLIClientID, &c.RootCA} {
		var err error
		if *field, err = s.resolve(*field); err != nil {
			return nil, err
		}
	}
	if c.Issuer == "" || c.ClientID == "" {
		return nil, errors.New("it needs an issuer and a clientID")
	}
	c.Name = cmp.Or(c.Name, "single sign-on")
	if len(c.RequestedScopes) == 0 {
		c.RequestedScopes = []string{oidc.ScopeOpenID, "profile", "email", "groups"}
	} else if !slices.Contains(c.RequestedScopes, oidc.ScopeOpenID) {
		c.RequestedScopes = append(c.RequestedScopes, oidc.ScopeOpenID)
	}
	if len(c.AllowedAudiences) == 0 {
		c.AllowedAudiences = []string{c.ClientID, cmp.Or(c.CLIClientID, c.ClientID)}
	}
	return c, nil
}

// provider is an OIDC provider whose discovery document has been read.
type provider struct {
	*oidc.Provider

	client *http.Client
}

// providerCache holds the one provider in use, with its keys.
type providerCache struct {
	discovery singleflight.Group

	mu    sync.Mutex
	key   string
	known *provider
}

func (c *providerCache) get(ctx context.Context, config *oidcConfig) (*provider, error) {
	key := config.Issuer + "\n" + config.RootCA
	if config.dex != nil {
		key += config.dex.Digest
	}
	c.mu.Lock()
	known, current := c.known, c.key == key
	c.mu.Unlock()
	if current {
		return known, nil
	}
	found, err, _ := c.discovery.Do(key, func() (any, error) { return discover(context.WithoutCancel(ctx), config) })
	known, _ = found.(*provider)
	if err == nil {
		c.mu.Lock()
		c.key, c.known = key, known
		c.mu.Unlock()
	}
	return known, err
}

func discover(ctx context.Context, config *oidcConfig) (*provider, error) {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if config.RootCA != "" {
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM([]byte(config.RootCA)) {
			return nil, errors.New("the rootCA of oidc.config holds no PEM certificate")
		}
	}
	client := &http.Client{
		Timeout:   providerTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true},
	}
	if config.dex != nil {
		client.Transport = config.dex
	}
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, client), config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discover the provider %s: %w", config.Issuer, err)
	}
	return &provider{Provider: found, client: client}, nil
}

// verify checks an ID token's signature, algorithm, issuer and expiry, and that it is for one of the audiences.
func (p *provider) verify(ctx context.Context, raw string, audiences ...string) (*oidc.IDToken, error) {
	token, err := p.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(token.Audience, func(audience string) bool { return slices.Contains(audiences, audience) }) {
		return nil, errors.New("the token is for another client")
	}
	if token.Subject == "" {
		return nil, errors.New("the token names no user")
	}
	return token, nil
}

// verifyProviderToken accepts the provider's own ID token as a bearer token.
func (a *Authority) verifyProviderToken(ctx context.Context, id *Identity, issuer string) error {
	config := id.settings.oidc
	if config == nil || config.Issuer != issuer {
		return errProvider
	}
	p, err := a.provider.get(ctx, config)
	if err != nil {
		return err
	}
	token, err := p.verify(ctx, id.token, config.AllowedAudiences...)
	if err != nil {
		return err
	}
	c, err := a.claimsOf(id.settings, token)
	if err != nil {
		return err
	}
	id.expires = token.Expiry
	return id.becomeExternal(c)
}

// externalClaims returns the claims of a session for the user of a verified token.
func (s *settings) externalClaims(token *oidc.IDToken) (claims, error) {
	var user said
	if err := token.Claims(&user); err != nil {
		return claims{}, err
	}
	// Dex's own subject is an encoding of the ID that the user has at its connector, and policies name the latter.
	federated, _ := user["federated_claims"].(map[string]any)
	subject, _ := federated["user_id"].(string)
	email, _ := user["email"].(string)
	username, _ := user["preferred_username"].(string)
	if subject = cmp.Or(subject, token.Subject); subject == email && user.doubtsEmail() {
		subject = "unverified:" + subject
	}
	c := newClaims(issuerSSO, subject, s.sessionSpan)
	c.Provider, c.Name, c.Groups = s.oidc.Issuer, cmp.Or(email, username, subject), s.groups(user, user.doubtsEmail())
	return c, nil
}
