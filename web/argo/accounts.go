package argo

import (
	"context"
	"math"
	"time"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

type accounts struct{ *service.Service }

func (a accounts) methods() []rpc.Method {
	const all, one = "/api/v1/account", "/api/v1/account/{name}"
	return []rpc.Method{
		method("CanI", rpc.Get(all+"/can-i/{resource}/{action}/{subresource...}"), signedIn, rpc.Unary(a.canI), "Say yes or no to whether the caller has a permission."),
		method("ListAccounts", rpc.Get(all), signedIn, rpc.Unary(listAccounts), "List the local accounts that the caller may see."),
		method("GetAccount", rpc.Get(one), signedIn, rpc.Unary(getAccount), "Read a local account, with its tokens."),
		method("UpdatePassword", rpc.Put(all+"/password", "*"), signedIn, rpc.Unary(setPassword), "Change a password: one's own, or with accounts, update another's."),
		method("CreateToken", rpc.Post(one+"/token", "*"), signedIn, rpc.Unary(issueToken), "Make an API token: for oneself, or with accounts, update for another."),
		method("DeleteToken", rpc.Delete(one+"/token/{id}"), signedIn, rpc.Unary(revokeToken), "Revoke an API token."),
	}
}

// sessionMethods leave signing in and out over REST to web/rest, which also sets the cookie.
func sessionMethods() []rpc.Method {
	return []rpc.Method{
		method("Create", nil, auth.Public(), rpc.Unary(signIn), "Sign in with a local account."),
		method("Delete", nil, auth.Public(), rpc.Unary(signOut), "Sign out, which revokes the session's token."),
		method("GetUserInfo", rpc.Get("/api/v1/session/userinfo"), auth.Public(), rpc.Unary(userInfo), "Say who the caller is, if anyone."),
	}
}

// Credentials are a local account's.
type Credentials struct {
	Username string `json:"username" pb:"1"`
	Password string `json:"password" pb:"2"`
}

// Token holds a token.
type Token struct {
	Token string `json:"token" pb:"1"`
}

func signIn(ctx context.Context, q Credentials) (Token, error) {
	session, err := auth.From(ctx).SignIn(ctx, q.Username, q.Password)
	return Token{session.Token}, err
}

func signOut(ctx context.Context, _ rpc.Empty) (Token, error) {
	return Token{}, auth.From(ctx).SignOut(ctx)
}

// UserInfo says who a caller is.
type UserInfo struct {
	LoggedIn bool     `json:"loggedIn" pb:"1"`
	Username string   `json:"username,omitempty" pb:"2"`
	Issuer   string   `json:"iss,omitempty" pb:"3"`
	Groups   []string `json:"groups,omitempty" pb:"4"`
}

func userInfo(ctx context.Context, _ rpc.Empty) (UserInfo, error) {
	caller := auth.From(ctx)
	return UserInfo{LoggedIn: caller.SignedIn(), Username: caller.Name, Issuer: caller.Issuer, Groups: caller.Groups}, nil
}

type permissionQuery struct {
	Resource string `json:"resource" pb:"1"`
	Action   string `json:"action" pb:"2"`
	Object   string `json:"subresource" pb:"3"`
}

type answer struct {
	Value string `json:"value" pb:"1"`
}

func (a accounts) canI(ctx context.Context, q permissionQuery) (answer, error) {
	can, err := auth.From(ctx).CanI(auth.Permission{Resource: q.Resource, Action: q.Action}, q.Object, a.Apps.Namespace())
	return answer{map[bool]string{true: "yes", false: "no"}[can]}, err
}

func listAccounts(ctx context.Context, _ rpc.Empty) (rpc.Items[*auth.Account], error) {
	return rpc.ItemsOf(auth.From(ctx).Accounts()), nil
}

func getAccount(ctx context.Context, q named) (*auth.Account, error) {
	return auth.From(ctx).Account(auth.GetAccount, q.Name)
}

// PasswordChange sets the password of the account Name, or of the caller's. CurrentPassword is always the caller's.
type PasswordChange struct {
	NewPassword     string `json:"newPassword" pb:"1"`
	CurrentPassword string `json:"currentPassword,omitempty" pb:"2"`
	Name            string `json:"name,omitempty" pb:"3"`
}

func setPassword(ctx context.Context, q PasswordChange) (rpc.Empty, error) {
	return rpc.Empty{}, auth.From(ctx).SetPassword(ctx, q.Name, q.CurrentPassword, q.NewPassword)
}

// TokenRequest asks for an account's API token.
type TokenRequest struct {
	Name string `json:"name,omitempty" pb:"1"`
	// ExpiresIn is in seconds. Zero is never.
	ExpiresIn rpc.Integer `json:"expiresIn,omitempty" pb:"2"`
	ID        string      `json:"id,omitempty" pb:"3"`
}

func tokenSpan(seconds rpc.Integer) (time.Duration, error) {
	if seconds < 0 || seconds > math.MaxInt32 {
		return 0, model.Errorf(model.Invalid, "expiresIn must be from 0, for never, to %d seconds", math.MaxInt32)
	}
	return time.Duration(seconds) * time.Second, nil
}

func issueToken(ctx context.Context, q TokenRequest) (Token, error) {
	span, err := tokenSpan(q.ExpiresIn)
	if err != nil {
		return Token{}, err
	}
	token, err := auth.From(ctx).IssueToken(ctx, q.Name, q.ID, span)
	return Token{token}, err
}

type tokenName struct {
	Name string `json:"name" pb:"1"`
	ID   string `json:"id" pb:"2"`
}

func revokeToken(ctx context.Context, q tokenName) (rpc.Empty, error) {
	return rpc.Empty{}, auth.From(ctx).RevokeToken(ctx, q.Name, q.ID)
}
