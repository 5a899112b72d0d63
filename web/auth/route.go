// Package auth says who is calling and what they may do, from Argo CD's
// accounts, tokens, OIDC settings and RBAC policy.
//
// Every Route names a Rule, which the server checks before the handler runs. A
// handler finds the caller with From.
package auth

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"headway/syncer/model"
)

// Route is one method and chi pattern, below the base path.
type Route struct {
	Method, Pattern string
	Rule            Rule
	Handler         http.HandlerFunc
}

// Check returns an error unless the route names a whole rule.
func (r Route) Check() error {
	named := r.Rule.Permission != Permission{}
	switch scope := r.Rule.Scope; {
	case scope == ScopePublic, scope == ScopeFiltered, scope == ScopeAll && named,
		scope == ScopeApp && named && strings.Contains(r.Pattern, "{name}"):
		return nil
	}
	return fmt.Errorf("the route %s %s has no permission rule that fits it", r.Method, r.Pattern)
}

// Rule is what a caller needs in order to reach a handler. The server refuses to start with a route that has none.
type Rule struct {
	Scope      Scope
	Permission Permission
	// Change, if set, is the action under which the audit trail records the request, and its refusal.
	Change string
}

// Changing returns the rule with a Change.
func (r Rule) Changing(action string) Rule {
	r.Change = action
	return r
}

// Scope is what a Rule's permission is checked against.
type Scope string

// The scopes.
const (
	ScopePublic   Scope = "public"
	ScopeFiltered Scope = "filtered"
	ScopeApp      Scope = "app"
	ScopeAll      Scope = "all"
)

// Public lets in anyone, signed in or not.
func Public() Rule { return Rule{Scope: ScopePublic} }

// Filtered lets in whoever is signed in. The handler shows and changes only what that caller may.
func Filtered() Rule { return Rule{Scope: ScopeFiltered} }

// OnApp needs p on the app whose ID is the pattern's {name}.
func OnApp(p Permission) Rule { return Rule{Scope: ScopeApp, Permission: p} }

// OnAll needs p on the object "*".
func OnAll(p Permission) Rule { return Rule{Scope: ScopeAll, Permission: p} }

// The refusals.
var (
	// ErrSignIn is a caller with no token, or with one that is not good any more.
	ErrSignIn = errors.New("not signed in, or the session has ended")
	// ErrCredentials is the one answer to an unknown user, a disabled one and a wrong password.
	ErrCredentials = errors.New("Invalid username or password") //nolint:staticcheck // Clients compare it with Argo CD's.
	// ErrLocked is a sign-in after too many wrong ones.
	ErrLocked = errors.New("too many failed sign-ins: wait five minutes, then try again")
	// ErrMethod is a request with a method that its route does not have.
	ErrMethod = errors.New("this route does not take that method")
	// ErrDenied is something that the caller may not do, or that does not exist.
	ErrDenied = model.Errorf(model.Refused, "permission denied")
)

// Status returns the HTTP status for an error, as Argo CD would answer it.
func Status(err error) int {
	switch {
	case errors.Is(err, ErrSignIn), errors.Is(err, ErrCredentials):
		return http.StatusUnauthorized
	case errors.Is(err, ErrLocked):
		return http.StatusTooManyRequests
	case errors.Is(err, ErrMethod):
		return http.StatusMethodNotAllowed
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch model.CodeOf(err) {
	case model.Invalid, model.Conflict:
		return http.StatusBadRequest
	case model.NotFound:
		return http.StatusNotFound
	case model.Refused:
		return http.StatusForbidden
	case model.Unavailable:
		return http.StatusServiceUnavailable
	case model.Unsupported:
		return http.StatusNotImplemented
	case model.Internal:
	}
	return http.StatusInternalServerError
}

// The values of "error" in the address of the sign-in page.
const (
	SignInWrong  = "credentials"
	SignInLocked = "locked"
	SignInSSO    = "sso"
	SignInEnded  = "ended"
)

// SignInMessage returns the fixed text for the sign-in page's "error", or nothing for a value that it does not know.
func SignInMessage(code string) string {
	return map[string]string{
		SignInWrong:  "Invalid username or password.",
		SignInLocked: "Too many failed sign-ins. Wait five minutes, then try again.",
		SignInSSO:    "Single sign-on did not succeed. Try again; Headway's log has the reason.",
		SignInEnded:  "Your session has ended. Sign in again.",
	}[code]
}
