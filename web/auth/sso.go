package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"headway/store"
	"headway/syncer/model"
)

const (
	// TripSpan is how long a browser may stay at the provider.
	TripSpan   = 10 * time.Minute
	issuerTrip = "headway/trip"
	// cookieRoom is what a browser keeps of one cookie, less its name and attributes.
	cookieRoom = 3900
)

// trip is a visit to the provider. The browser carries it, signed, in a cookie, so beginning one stores nothing.
type trip struct {
	// The ID is the state.
	jwt.RegisteredClaims

	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	Callback string `json:"callback"`
	Return   string `json:"return"`
}

var errNoSSO = model.Errorf(model.NotFound, "single sign-on is not set up: argocd-cm needs oidc.config or dex.config")

func (a *Authority) connect(ctx context.Context) (*settings, *provider, error) {
	s, err := a.settings()
	if err != nil {
		return nil, nil, err
	}
	if s.oidc == nil {
		return nil, nil, errNoSSO
	}
	p, err := a.provider.get(ctx, s.oidc)
	if err != nil {
		return nil, nil, model.Errorf(model.Unavailable, "%w", err)
	}
	return s, p, nil
}

func (c *oidcConfig) client(p *provider, callback string) *oauth2.Config {
	return &oauth2.Config{ClientID: c.ClientID, ClientSecret: c.ClientSecret, Endpoint: p.Endpoint(), RedirectURL: callback, Scopes: c.RequestedScopes}
}

// BeginSSO returns the provider's address to send a browser to, and a ticket for that browser to bring back to FinishSSO.
func (a *Authority) BeginSSO(ctx context.Context, callback, returnTo string) (location, ticket string, err error) {
	s, p, err := a.connect(ctx)
	if err != nil {
		return "", "", err
	}
	t := trip{
		RegisteredClaims: newClaims(issuerTrip, "", TripSpan).RegisteredClaims,
		Nonce:            oauth2.GenerateVerifier(), Verifier: oauth2.GenerateVerifier(), Callback: callback, Return: returnTo,
	}
	options := []oauth2.AuthCodeOption{oidc.Nonce(t.Nonce), oauth2.S256ChallengeOption(t.Verifier)}
	if wanted := s.oidc.RequestedIDTokenClaims; len(wanted) > 0 {
		options = append(options, oauth2.SetAuthURLParam("claims", `{"id_token":`+string(wanted)+`}`))
	}
	if hint := s.oidc.DomainHint; hint != "" {
		options = append(options, oauth2.SetAuthURLParam("domain_hint", hint))
	}
	ticket, err = s.sign(t)
	return s.oidc.client(p, callback).AuthCodeURL(t.ID, options...), ticket, err
}

// FinishSSO takes the query with which the provider sent a browser back. It begins a session, and returns BeginSSO's returnTo.
func (a *Authority) FinishSSO(ctx context.Context, ticket string, answer url.Values, address string) (session Session, returnTo string, err error) {
	s, p, err := a.connect(ctx)
	if err != nil {
		return Session{}, "", err
	}
	var t trip
	if s.parse(ticket, &t, jwt.WithIssuer(issuerTrip), jwt.WithExpirationRequired()) != nil || t.ID != answer.Get("state") || a.store.Revoked(t.ID) {
		return Session{}, "", errors.New("this browser did not begin the sign-in, took too long, or has finished it before")
	}
	if refusal := answer.Get("error"); refusal != "" {
		return Session{}, "", fmt.Errorf("the provider answered %s", cut(refusal+": "+answer.Get("error_description"), 500))
	}
	c, hint, err := a.redeemCode(ctx, s, p, t, answer.Get("code"))
	if err != nil {
		return Session{}, "", err
	}
	session, err = a.beginExternal(ctx, s, c, address, t.ID, t.ExpiresAt.Time)
	session.SignOutHint = hint
	return session, t.Return, err
}

// redeemCode also returns the ID token, if the provider will want it back at the sign-out.
func (a *Authority) redeemCode(ctx context.Context, s *settings, p *provider, t trip, code string) (_ claims, hint string, _ error) {
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := s.oidc.trade(ctx, p, t, code)
	if err != nil {
		return claims{}, "", fmt.Errorf("exchange the code: %w", err)
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := p.verify(ctx, raw, s.oidc.ClientID)
	if err != nil {
		return claims{}, "", err
	}
	if token.Nonce != t.Nonce {
		return claims{}, "", errors.New("the token belongs to another sign-in")
	}
	c, err := s.externalClaims(token)
	if err != nil {
		return claims{}, "", err
	}
	more, err := s.moreGroups(ctx, p, token, tokens)
	if err != nil {
		return claims{}, "", err
	}
	a.rememberGroups(c, more)
	c.Groups = append(c.Groups, more...)
	// It will be in a URL, and so in the browser's history. It must not serve as a bearer token then.
	if strings.Contains(s.oidc.LogoutURL, "{{token}}") && len(raw) <= cookieRoom && a.store.Revoke(ctx, sessionOf(raw), token.Expiry) == nil {
		hint = raw
	}
	return c, hint, nil
}

// trade proves the client by its secret or, with Entra ID's workload identity, by the token that Kubernetes gives the pod.
func (c *oidcConfig) trade(ctx context.Context, p *provider, t trip, code string) (*oauth2.Token, error) {
	client, options := c.client(p, t.Callback), []oauth2.AuthCodeOption{oauth2.VerifierOption(t.Verifier)}
	if c.Azure.UseWorkloadIdentity {
		assertion, err := os.ReadFile(os.Getenv("AZURE_FEDERATED_TOKEN_FILE"))
		if err != nil {
			return nil, fmt.Errorf("azure.useWorkloadIdentity needs the file that AZURE_FEDERATED_TOKEN_FILE names: %w", err)
		}
		client.ClientSecret, client.Endpoint.AuthStyle = "", oauth2.AuthStyleInParams
		options = append(options, oauth2.SetAuthURLParam("client_assertion", strings.TrimSpace(string(assertion))),
			oauth2.SetAuthURLParam("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"))
	}
	return client.Exchange(ctx, code, options...)
}

// CLIClient is what a command line needs in order to sign in at the provider by itself. None of it is secret.
type CLIClient struct {
	Issuer   string   `json:"issuer"`
	ClientID string   `json:"clientID"`
	Scopes   []string `json:"scopes"`
	// Claims are those to ask for in the ID token, as OIDC's "claims" parameter has them.
	Claims json.RawMessage `json:"-"`
}

// CLIClient returns the provider's client for the command line.
func (id *Identity) CLIClient() (CLIClient, error) {
	if id.settings == nil {
		return CLIClient{}, errStarting
	}
	c := id.settings.oidc
	if c == nil {
		return CLIClient{}, errNoSSO
	}
	return CLIClient{Issuer: c.Issuer, ClientID: cmp.Or(c.CLIClientID, c.ClientID), Scopes: c.RequestedScopes, Claims: c.RequestedIDTokenClaims}, nil
}

// Redeem trades the ID token that the command line got for a session, once.
func (id *Identity) Redeem(ctx context.Context, idToken string) (Session, error) {
	a := id.authority
	s, p, err := a.connect(ctx)
	if err != nil {
		return Session{}, err
	}
	token, err := p.verify(ctx, idToken, cmp.Or(s.oidc.CLIClientID, s.oidc.ClientID))
	if err != nil {
		return Session{}, fmt.Errorf("%w: %w", ErrSignIn, err)
	}
	c, err := a.claimsOf(s, token)
	if err != nil {
		return Session{}, err
	}
	return a.beginExternal(ctx, s, c, id.address, sessionOf(idToken), token.Expiry)
}

// beginExternal begins a session, and uses up the proof that led to it.
func (a *Authority) beginExternal(ctx context.Context, s *settings, c claims, address, proof string, expires time.Time) (Session, error) {
	if err := a.store.Revoke(ctx, proof, expires); errors.Is(err, store.ErrRevoked) {
		return Session{}, fmt.Errorf("%w: %w", ErrSignIn, err)
	} else if err != nil {
		a.log.WarnContext(ctx, "a finished sign-in is known as such only until a restart", "error", err)
	}
	session, err := s.ssoSession(c)
	a.audit(ctx, store.AuditEntry{Actor: c.Name, Address: address, Action: "sign-in", Detail: "through " + s.oidc.Name}, err)
	return session, err
}

// ssoSession signs a session that fits in a cookie. Of very many groups, it keeps those that the policy names.
func (s *settings) ssoSession(c claims) (Session, error) {
	token, err := s.sign(c)
	if len(token) > cookieRoom {
		c.Groups = slices.DeleteFunc(c.Groups, func(group string) bool { return len(s.policy.roles[group]) == 0 })
		token, err = s.sign(c)
	}
	if len(token) > cookieRoom {
		return Session{}, fmt.Errorf("the policy names %d of the user's groups, which is more than a cookie holds", len(c.Groups))
	}
	return Session{Token: token, Expires: c.ExpiresAt.Time}, err
}

// ProviderSignOut returns the address that also ends the caller's session at the provider, if there is one. hint is the session's SignOutHint.
func (id *Identity) ProviderSignOut(returnURL, hint string) string {
	if id.settings == nil || id.settings.oidc == nil || id.Issuer != id.settings.oidc.Issuer {
		return ""
	}
	address := id.settings.oidc.LogoutURL
	if hint == "" {
		address = strings.Replace(address, "id_token_hint={{token}}", "client_id="+url.QueryEscape(id.settings.oidc.ClientID), 1)
	}
	return strings.NewReplacer("{{token}}", url.QueryEscape(hint), "{{logoutRedirectURL}}", url.QueryEscape(returnURL)).Replace(address)
}
