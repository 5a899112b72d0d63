package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"headway/store"
	"headway/syncer/api"
)

const (
	// IssuerLocal is Argo CD's, so that the API tokens that it gave out keep working.
	IssuerLocal = "argocd"
	// issuerSSO marks a session that Headway began after a sign-in at the provider.
	issuerSSO = "headway"
)

// claims are those of a token that Headway signs.
type claims struct {
	jwt.RegisteredClaims

	// Password ties a session to the password that began it.
	Password string `json:"pwd,omitempty"`
	// Provider, Name and Groups are what the OIDC provider said.
	Provider string   `json:"idp,omitempty"`
	Name     string   `json:"name,omitempty"`
	Groups   []string `json:"groups,omitempty"`
}

var errAccount = errors.New("the token's account is gone or disabled, or its password has changed")

// newClaims returns the claims of a token that lasts for span, or for ever if that is 0.
func newClaims(issuer, subject string, span time.Duration) claims {
	now := time.Now()
	c := claims{RegisteredClaims: jwt.RegisteredClaims{Issuer: issuer, Subject: subject, ID: rand.Text(), IssuedAt: jwt.NewNumericDate(now)}}
	if span != 0 {
		c.ExpiresAt = jwt.NewNumericDate(now.Add(span))
	}
	return c
}

func (s *settings) signingKey(*jwt.Token) (any, error) {
	if len(s.key) == 0 {
		return nil, errStarting
	}
	return s.key, nil
}

func (s *settings) sign(c jwt.Claims) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, c)
	key, err := s.signingKey(token)
	if err != nil {
		return "", err
	}
	return token.SignedString(key)
}

func (s *settings) parse(token string, into jwt.Claims, options ...jwt.ParserOption) error {
	_, err := jwt.ParseWithClaims(token, into, s.signingKey, append(options, jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}))...)
	return err
}

// fingerprint stands for a password hash, and tells nothing of it.
func (s *settings) fingerprint(account *Account) string {
	mac := hmac.New(sha256.New, s.key)
	mac.Write(account.passwordHash)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// sessionOf names a well-formed token by the part that is signed, since a signature can be written in several ways.
func sessionOf(token string) string {
	digest := sha256.Sum256([]byte(token[:strings.LastIndexByte(token, '.')+1]))
	return hex.EncodeToString(digest[:])
}

// verify checks id's token, and fills in whom it stands for.
func (a *Authority) verify(ctx context.Context, id *Identity) error {
	var unverified jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(id.token, &unverified); err != nil {
		return jwt.ErrTokenMalformed
	}
	id.session = sessionOf(id.token)
	if _, shared := id.settings.revoked[id.session]; shared || a.store.Revoked(id.session) {
		return store.ErrRevoked
	}
	if unverified.Issuer != IssuerLocal && unverified.Issuer != issuerSSO {
		return a.verifyProviderToken(ctx, id, unverified.Issuer)
	}
	var c claims
	if err := id.settings.parse(id.token, &c); err != nil {
		return err
	}
	if c.IssuedAt == nil {
		return jwt.ErrTokenRequiredClaimMissing
	}
	// Argo CD can be set to give sessions no end, and a revocation must outlast its token.
	id.Issuer, id.expires = c.Issuer, time.Now().AddDate(100, 0, 0)
	if c.ExpiresAt != nil {
		id.expires = c.ExpiresAt.Time
	}
	switch {
	case c.Issuer == issuerSSO:
		return id.becomeExternal(c)
	case strings.HasPrefix(c.Subject, projectPrefix):
		return id.becomeProjectRole(c)
	}
	return id.becomeAccount(c)
}

func (id *Identity) becomeAccount(c claims) error {
	name, capability, ok := strings.Cut(c.Subject, ":")
	if !ok {
		capability = capabilityAPIKey
	}
	account := id.settings.accounts[name]
	switch {
	case !account.can(capability),
		c.Password != "" && c.Password != id.settings.fingerprint(account),
		c.Password == "" && c.IssuedAt.Before(account.passwordChanged):
		return errAccount
	case capability != capabilityLogin:
		id.session = ""
		if !slices.ContainsFunc(account.Tokens, func(t Token) bool { return t.ID == c.ID && t.IssuedAt == c.IssuedAt.Unix() }) {
			return store.ErrRevoked
		}
	}
	id.Name, id.account = name, name
	id.grants = append(id.grants, id.settings.policy.local(name))
	return nil
}

func (id *Identity) becomeProjectRole(c claims) error {
	name, roleName, _ := strings.Cut(strings.TrimPrefix(c.Subject, projectPrefix), ":")
	project := id.settings.project(name)
	if project == nil {
		return store.ErrRevoked
	}
	role := findRole(project, roleName)
	if role == nil {
		return store.ErrRevoked
	}
	issued := slices.Concat(role.JWTTokens, project.Status.JWTTokensByRole[roleName].Items)
	if !slices.ContainsFunc(issued, func(t api.RoleToken) bool { return t.IssuedAt == c.IssuedAt.Unix() && (t.ID == c.ID || c.ID == "") }) {
		return store.ErrRevoked
	}
	// Whatever argocd-rbac-cm adds to the role, its tokens stay inside the project.
	confined := id.settings.policy.grant(c.Subject)
	for i, line := range confined {
		if line.project == "" {
			confined[i].project = name
		}
	}
	confined = slices.DeleteFunc(confined, func(l line) bool { return l.project != name })
	id.Name, id.session = c.Subject, ""
	id.grants = append(id.grants, confined)
	return nil
}

func findRole(project *api.AppProject, name string) *api.ProjectRole {
	for i, role := range project.Spec.Roles {
		if role.Name == name {
			return &project.Spec.Roles[i]
		}
	}
	return nil
}

// becomeExternal makes id a user of the OIDC provider. Such a user has only
// what the policy gives by name: being called "admin" or "role:admin" is worth nothing.
func (id *Identity) becomeExternal(c claims) error {
	if id.settings.oidc == nil || id.settings.oidc.Issuer != c.Provider {
		return errProvider
	}
	id.Name, id.Issuer, id.Groups = c.Name, c.Provider, c.Groups
	id.grants = append(id.grants, id.settings.policy.external(c.Subject, c.Groups)...)
	return nil
}
