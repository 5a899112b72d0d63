package rest

import (
	"context"
	"math"
	"net/http"
	"reflect"
	"time"

	"headway/syncer/model"
	"headway/web/auth"
)

func (a sessionRoutes) endpoints() []endpoint {
	signIn, signOut := raw(jsonType, a.signIn), raw(jsonType, a.signOut)
	signIn.body, signIn.reply, signOut.reply = reflect.TypeFor[Credentials](), reflect.TypeFor[Token](), reflect.TypeFor[Token]()
	return []endpoint{
		{http.MethodPost, "/api/v1/session", "Sign in with a local account.", auth.Public(), signIn},
		{http.MethodDelete, "/api/v1/session", "Sign out, which revokes the session's token.", auth.Public(), signOut},
		{http.MethodGet, "/api/v1/session/userinfo", "Say who the caller is, if anyone.", auth.Public(), typed(userInfo)},
		{http.MethodGet, "/api/v1/session/sso", "Read the OIDC client that the command line signs in with.", auth.Public(), typed(cliClient)},
		{http.MethodPost, "/api/v1/session/sso", "Trade an ID token of that client for a session, once.", auth.Public(), typedBody(redeem)},
	}
}

func accountEndpoints() []endpoint {
	const account, role = "/api/v1/account", "/api/v1/projects/{project}/roles/{role}/token"
	return []endpoint{
		{http.MethodGet, account, "List the local accounts that the caller may see.", auth.Filtered(), typed(listAccounts)},
		{http.MethodGet, account + "/{account}", "Read a local account, with its tokens.", auth.Filtered(), typed(getAccount)},
		{http.MethodPut, account + "/password", "Change a password: one's own, or with accounts, update another's.", auth.Filtered(), typedBody(setPassword)},
		{http.MethodPost, account + "/{account}/token", "Make an API token: for oneself, or with accounts, update for another.", auth.Filtered(), typedBody(issueToken)},
		{http.MethodDelete, account + "/{account}/token/{id}", "Revoke an API token.", auth.Filtered(), typed(revokeToken)},
		{http.MethodPost, role, "Make a token for a project's role. It needs projects, update.", auth.Filtered(), typedBody(issueRoleToken)},
		{http.MethodDelete, role + "/{iat}", "Revoke a role's token, by id or else by its time of issue. It needs projects, update.", auth.Filtered(), typed(revokeRoleToken)},
	}
}

// Credentials are a local account's.
type Credentials struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Token holds a token.
type Token struct {
	Token string `json:"token"`
}

func (a sessionRoutes) signIn(w http.ResponseWriter, r *http.Request, _ none) error {
	var body Credentials
	if err := readJSON(r, &body); err != nil {
		return err
	}
	token, err := a.sessions.Begin(w, r, body.Username, body.Password)
	if err != nil {
		return err
	}
	return writeJSON(w, Token{token})
}

func (a sessionRoutes) signOut(w http.ResponseWriter, r *http.Request, _ none) error {
	if err := a.sessions.End(w, r); err != nil {
		return err
	}
	return writeJSON(w, Token{})
}

func cliClient(ctx context.Context, _ none) (auth.CLIClient, error) {
	return auth.From(ctx).CLIClient()
}

func redeem(ctx context.Context, _ none, body Token) (Token, error) {
	session, err := auth.From(ctx).Redeem(ctx, body.Token)
	return Token{session.Token}, err
}

// UserInfo says who a caller is.
type UserInfo struct {
	LoggedIn bool     `json:"loggedIn"`
	Username string   `json:"username,omitempty"`
	Issuer   string   `json:"iss,omitempty"`
	Groups   []string `json:"groups,omitempty"`
}

func userInfo(ctx context.Context, _ none) (UserInfo, error) {
	caller := auth.From(ctx)
	return UserInfo{LoggedIn: caller.SignedIn(), Username: caller.Name, Issuer: caller.Issuer, Groups: caller.Groups}, nil
}

func listAccounts(ctx context.Context, _ none) (List[*auth.Account], error) {
	return listOf(auth.From(ctx).Accounts()), nil
}

type accountPath struct {
	Account string `path:"account"`
}

func getAccount(ctx context.Context, p accountPath) (*auth.Account, error) {
	return auth.From(ctx).Account(auth.GetAccount, p.Account)
}

// PasswordChange sets the password of the account Name, or of the caller's. CurrentPassword is always the caller's.
type PasswordChange struct {
	Name            string `json:"name,omitempty"`
	CurrentPassword string `json:"currentPassword,omitempty"`
	NewPassword     string `json:"newPassword"`
}

func setPassword(ctx context.Context, _ none, body PasswordChange) (none, error) {
	return none{}, auth.From(ctx).SetPassword(ctx, body.Name, body.CurrentPassword, body.NewPassword)
}

// TokenRequest asks for an API token.
type TokenRequest struct {
	ID string `json:"id,omitempty"`
	// ExpiresIn is in seconds. Zero is never.
	ExpiresIn Integer `json:"expiresIn,omitempty"`
}

func (t TokenRequest) span() (time.Duration, error) {
	if t.ExpiresIn < 0 || t.ExpiresIn > math.MaxInt32 {
		return 0, model.Errorf(model.Invalid, "expiresIn must be from 0, for never, to %d seconds", math.MaxInt32)
	}
	return time.Duration(t.ExpiresIn) * time.Second, nil
}

func issueToken(ctx context.Context, p accountPath, body TokenRequest) (Token, error) {
	span, err := body.span()
	if err != nil {
		return Token{}, err
	}
	token, err := auth.From(ctx).IssueToken(ctx, p.Account, body.ID, span)
	return Token{token}, err
}

type tokenPath struct {
	accountPath
	idPath
}

func revokeToken(ctx context.Context, p tokenPath) (none, error) {
	return none{}, auth.From(ctx).RevokeToken(ctx, p.Account, p.ID)
}

type rolePath struct {
	Project string `path:"project"`
	Role    string `path:"role"`
}

func issueRoleToken(ctx context.Context, p rolePath, body TokenRequest) (Token, error) {
	span, err := body.span()
	if err != nil {
		return Token{}, err
	}
	token, err := auth.From(ctx).IssueRoleToken(ctx, p.Project, p.Role, body.ID, span)
	return Token{token}, err
}

type roleTokenPath struct {
	rolePath

	IssuedAt int64  `path:"iat"`
	ID       string `query:"id"`
}

func revokeRoleToken(ctx context.Context, p roleTokenPath) (none, error) {
	return none{}, auth.From(ctx).RevokeRoleToken(ctx, p.Project, p.Role, p.ID, p.IssuedAt)
}
