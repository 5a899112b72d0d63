package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/store"
	"headway/syncer/model"
)

// Identity is a caller, with the permissions that they had when it was made. It never changes.
type Identity struct {
	// Name is what history and the audit trail call the caller. It is empty when they are not signed in.
	Name   string
	Issuer string
	Groups []string
	// Anonymous marks a caller who is not signed in, but is let in with the default role.
	Anonymous bool

	authority *Authority
	settings  *settings
	// grants are tried one by one, and one that allows is enough.
	grants  []grant
	token   string
	address string
	// account is set for a local user.
	account string
	// session is set for a token that signing out revokes.
	session string
	expires time.Time
}

type identityKey struct{}

// From returns the caller of a request. Outside one, that is someone who may do nothing.
func From(ctx context.Context) *Identity {
	if id, ok := ctx.Value(identityKey{}).(*Identity); ok {
		return id
	}
	return &Identity{}
}

// Context returns ctx with id as its caller.
func (id *Identity) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, identityKey{}, id)
}

// SignedIn reports whether the caller has a good token.
func (id *Identity) SignedIn() bool { return id.Name != "" }

// Session is equal for two callers only if they have the same token.
func (id *Identity) Session() [sha256.Size]byte { return sha256.Sum256([]byte(id.token)) }

// Recheck returns the caller with the permissions that they have now, or ErrSignIn. Whatever stays open calls it before each push.
func (id *Identity) Recheck(ctx context.Context) (*Identity, error) {
	if id.authority == nil {
		return nil, ErrSignIn
	}
	fresh, err := id.authority.Identify(ctx, id.token, id.address)
	if err != nil {
		return nil, err
	}
	if !fresh.SignedIn() && !fresh.Anonymous {
		return nil, ErrSignIn
	}
	return fresh, nil
}

// Can reports whether the caller has p on an object, as a policy line would name it.
func (id *Identity) Can(p Permission, object string) bool {
	return slices.ContainsFunc(id.grants, func(g grant) bool { return g.allows(p, object) })
}

// CanIn reports whether the caller has p on the app or set with this ID in a project, whether or not it exists.
func (id *Identity) CanIn(p Permission, project, appID string) bool {
	object := project + "/" + strings.Replace(appID, "_", "/", 1)
	if verb, _, ofOne := strings.Cut(p.Action, "/"); ofOne && verb != "action" && id.inheritsOnObjects() && id.Can(Permission{p.Resource, verb}, object) {
		return true
	}
	return id.Can(p, object)
}

// inheritsOnObjects reports whether the permission to update or delete an app covers its objects too, as before Argo CD 3.
func (id *Identity) inheritsOnObjects() bool {
	return id.settings != nil && id.settings.source.Config["server.rbac.disableApplicationFineGrainedRBACInheritance"] == "false"
}

// CanApp reports whether the caller has p on app.
func (id *Identity) CanApp(p Permission, app *model.App) bool {
	return id.CanIn(p, app.Object.Spec.ProjectName(), app.ID)
}

// CanScoped reports whether the caller has p on a repository or cluster, which may belong to a project.
func (id *Identity) CanScoped(p Permission, project, url string) bool {
	// An OCI registry's URL has no scheme, so "team/charts" with no project could pass for one of the project "team".
	if host, _, _ := strings.Cut(url, "/"); project == "" && id.settings != nil && id.settings.project(host) != nil {
		url = "oci://" + url
	}
	return id.Can(p, Scoped(project, url))
}

// Sees reports whether the caller may read an app. It suits store.Filter's Visible.
func (id *Identity) Sees(project, appID string) bool { return id.CanIn(Get, project, appID) }

// Lacks returns an ErrDenied that names the permission.
func Lacks(p Permission) error { return model.Errorf(model.Refused, "%w", lackError{p}) }

type lackError struct{ Permission }

func (e lackError) Error() string {
	return fmt.Sprintf("%v: %s is the permission that this needs", ErrDenied, e.Permission)
}
func (lackError) Unwrap() error { return ErrDenied }

// Hidden reports whether err leaves open if its subject is missing or forbidden.
func Hidden(err error) bool {
	_, named := errors.AsType[lackError](err)
	return errors.Is(err, ErrDenied) && !named
}

// Rollback returns the permission that a rollback needs.
func (id *Identity) Rollback() Permission {
	if id.enabled("server.rbac.rollback.enforce.enable") {
		return rollback
	}
	return Sync
}

// RevisionNeedsOverride reports whether a sync to a revision other than the app's target needs Override.
func (id *Identity) RevisionNeedsOverride() bool {
	return id.enabled("application.sync.requireOverridePrivilegeForRevisionSync")
}

func (id *Identity) enabled(setting string) bool {
	return id.settings != nil && id.settings.source.Config[setting] == "true"
}

// SettingsProblems says what is wrong with the accounts, the OIDC settings and the policy.
func (id *Identity) SettingsProblems() []string { return id.settings.problems }

// Site is what pages show of the settings, to anyone.
type Site struct {
	// SSO is the name of the OIDC provider, if there is one.
	SSO string
	// Passwords says whether any local account can sign in.
	Passwords bool
	// Banner is argocd-cm's ui.bannercontent.
	Banner string
	// URLs are the addresses at which users reach Headway.
	URLs []string
	// Badges says whether anyone may see the status of an app whose name they know.
	Badges bool
}

// Site returns the settings that the sign-in page and the layout need.
func (id *Identity) Site() Site {
	if id.settings == nil {
		return Site{Passwords: true}
	}
	site := Site{Banner: id.settings.source.Config["ui.bannercontent"], URLs: id.settings.urls, Badges: id.enabled("statusbadge.enabled")}
	if id.settings.oidc != nil {
		site.SSO = id.settings.oidc.Name
	}
	for _, account := range id.settings.accounts {
		site.Passwords = site.Passwords || account.can(capabilityLogin)
	}
	return site
}

// Audit records that the caller did something, or with an error that they tried. appID and detail may be empty.
func (id *Identity) Audit(ctx context.Context, action, appID, detail string, outcome error) {
	id.AuditEntry(ctx, store.AuditEntry{Action: action, App: appID, Detail: detail}, outcome)
}

// AuditEntry is Audit for an entry that has more.
func (id *Identity) AuditEntry(ctx context.Context, e store.AuditEntry, outcome error) {
	if e.Actor, e.Address = id.Actor(), id.address; id.authority != nil {
		id.authority.audit(ctx, e, outcome)
	}
}

// Actor is the name to record for the caller. Unlike Name it is never empty, which would stand for Headway itself.
func (id *Identity) Actor() string {
	if id.SignedIn() {
		return id.Name
	}
	return "anonymous"
}
