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
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/yaml"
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
}

func (s *settings) parseOIDC() {
	text := s.source.Config["oidc.config"]
	if text == "" {
		if s.source.Config["dex.config"] != "" {
			s.problemf("argocd-cm dex.config is not supported: run Dex by itself, and name it in oidc.config")
		}
		return
	}
	config, err := s.readOIDC(text)
	if err != nil {
		s.problemf("argocd-cm oidc.config: %v; single sign-on is off", err)
	}
	s.oidc = config
}

func (s *settings) readOIDC(text string) (*oidcConfig, error) {
	c := new(oidcConfig)
	// The parser's message can quote the text, which may hold the client's secret.
	if yaml.Unmarshal([]byte(text), c) != nil {
		return nil, errors.New("it is not YAML of the expected shape")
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
	c, err := id.settings.externalClaims(token)
	if err != nil {
		return err
	}
	id.expires = token.Expiry
	return id.becomeExternal(c)
}

// externalClaims returns the claims of a session for the user of a verified token.
func (s *settings) externalClaims(token *oidc.IDToken) (claims, error) {
	var said map[string]any
	if err := token.Claims(&said); err != nil {
		return claims{}, err
	}
	c := newClaims(issuerSSO, token.Subject, s.sessionSpan)
	email, _ := said["email"].(string)
	username, _ := said["preferred_username"].(string)
	c.Provider, c.Name, c.Groups = s.oidc.Issuer, cmp.Or(email, username, token.Subject), s.groups(said)
	return c, nil
}

// groups reads the claims that name groups. Each is a string or a list of them.
func (s *settings) groups(said map[string]any) []string {
	var groups []string
	for _, claim := range s.groupClaims {
		// Some providers let a user type in any address.
		if claim == "email" && said["email_verified"] == false {
			continue
		}
		values, isList := said[claim].([]any)
		if !isList {
			values = []any{said[claim]}
		}
		for _, value := range values {
			if group, ok := value.(string); ok {
				groups = append(groups, group)
			}
		}
	}
	return groups
}
