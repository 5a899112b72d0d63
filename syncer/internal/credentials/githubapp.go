package credentials

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"headway/syncer/internal/config/settings"
)

// gitHubApp trades an app's key for the token of an installation, and keeps that until shortly before it expires.
type gitHubApp struct {
	config settings.Credentials
	// path is that of the repository's URL, or the name of an organization.
	path    string
	send    Send
	current atomic.Pointer[installationToken]
}

type installationToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *gitHubApp) Refused(Token) bool {
	a.current.Store(nil)
	return true
}

func (a *gitHubApp) Token(ctx context.Context) (Token, error) {
	token, err := a.installationToken(ctx)
	if err != nil {
		return Token{}, fmt.Errorf("sign in as GitHub App %d: %w", a.config.GitHubAppID, err)
	}
	return Token{Password: token}, nil
}

func (a *gitHubApp) installationToken(ctx context.Context) (string, error) {
	if t := a.current.Load(); t != nil && time.Until(t.ExpiresAt) > time.Minute {
		return t.Token, nil
	}
	installation := struct {
		ID int64 `json:"id"`
	}{a.config.GitHubAppInstallationID}
	if installation.ID == 0 {
		name, kind := strings.TrimSuffix(strings.Trim(a.path, "/"), ".git"), "/repos/"
		if !strings.Contains(name, "/") {
			kind = "/orgs/"
		}
		if err := askGitHub(ctx, a, http.MethodGet, kind+name+"/installation", &installation); err != nil {
			return "", fmt.Errorf("find its installation: %w", err)
		}
	}
	t := &installationToken{}
	if err := askGitHub(ctx, a, http.MethodPost, fmt.Sprintf("/app/installations/%d/access_tokens", installation.ID), t); err != nil {
		return "", err
	}
	a.current.Store(t)
	return t.Token, nil
}

func askGitHub[T any](ctx context.Context, a *gitHubApp, method, path string, answer *T) error {
	repo := a.config
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(repo.GitHubAppPrivateKey))
	if err != nil {
		return errors.New("githubAppPrivateKey is not an RSA key in PEM form")
	}
	// GitHub refuses a time in its future, so allow for clocks that differ.
	proof, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(repo.GitHubAppID, 10),
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return err
	}
	base := cmp.Or(strings.TrimRight(repo.GitHubAppEnterpriseBaseURL, "/"), "https://api.github.com")
	req, err := http.NewRequestWithContext(ctx, method, base+path, nil)
	if err != nil {
		return errors.New("githubAppEnterpriseBaseUrl is not a URL")
	}
	req.Header = http.Header{"Authorization": {"Bearer " + proof}, "Accept": {"application/vnd.github+json"}}
	resp, err := a.send(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	return json.NewDecoder(resp.Body).Decode(answer)
}
