package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
)

// Identity is a caller, with the rights that they had when it was made. It never changes.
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

type (
	identityKey struct{}
	appKey      struct{}
)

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

// AppOf returns the app that a route's OnApp rule was checked against.
func AppOf(ctx context.Context) *model.App {
	app, _ := ctx.Value(appKey{}).(*model.App)
	return app
}

// Admit checks a route's rule, for which appID is the app that the request names. It returns the handler's context.
func (id *Identity) Admit(ctx context.Context, rule Rule, appID string) (context.Context, error) {
	ctx = id.Context(ctx)
	switch {
	case rule.Scope == ScopePublic:
		return ctx, nil
	case !id.SignedIn() && !id.Anonymous:
		return ctx, ErrSignIn
	case rule.Scope == ScopeFiltered, rule.Scope == ScopeAll && id.Can(rule.Permission, "*"):
		return ctx, nil
	case rule.Scope == ScopeApp:
		app, err := id.App(rule.Permission, appID)
		return context.WithValue(ctx, appKey{}, app), err
	}
	return ctx, ErrDenied
}

// SignedIn reports whether the caller has a good token.
func (id *Identity) SignedIn() bool { return id.Name != "" }

// Recheck returns the caller with the rights that they have now, or ErrSignIn. Whatever stays open calls it before each push.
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
	return id.Can(p, project+"/"+strings.Replace(appID, "_", "/", 1))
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

// App returns an app on which the caller has p. It fails with ErrDenied, also when there is no such app.
// Only someone who may see the app learns which permission they lack.
func (id *Identity) App(p Permission, appID string) (*model.App, error) {
	if id.authority == nil {
		return nil, ErrDenied
	}
	app, ok := id.authority.engine.App(appID)
	switch {
	case ok && id.CanApp(p, app):
		return id.view(app), nil
	case ok && id.CanApp(Get, app):
		return nil, Lacks(p)
	}
	return nil, ErrDenied
}

// AppExists says whether there is an app with this ID, in project if that is set.
// It fails with ErrDenied if there may be one that the caller cannot see.
func (id *Identity) AppExists(project, appID string) (bool, error) {
	if id.settings == nil {
		return false, ErrDenied
	}
	app, exists := id.authority.engine.App(appID)
	if project != "" {
		if !id.Sees(project, appID) {
			return false, ErrDenied
		}
		return exists && app.Object.Spec.ProjectName() == project, nil
	}
	if exists && id.CanApp(Get, app) {
		return true, nil
	}
	hides := func(p *api.AppProject) bool { return !id.Sees(p.Name, appID) }
	if exists || !id.Sees(api.DefaultProject, appID) || slices.ContainsFunc(id.settings.source.Projects, hides) {
		return false, ErrDenied
	}
	return false, nil
}

// Lacks returns an ErrDenied that names the permission.
func Lacks(p Permission) error {
	return model.Errorf(model.Refused, "%w: this needs the permission %q", ErrDenied, p)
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

// Apps returns, in a new slice, those of apps that the caller may see, with the evidence that they may see.
func (id *Identity) Apps(apps []*model.App) []*model.App {
	seen := keep(apps, func(app *model.App) bool { return id.CanApp(Get, app) })
	for i, app := range seen {
		seen[i] = id.view(app)
	}
	return seen
}

// Projects returns the projects that the caller may see.
func (id *Identity) Projects() []*api.AppProject {
	if id.settings == nil {
		return nil
	}
	projects := keep(id.settings.source.Projects, func(p *api.AppProject) bool { return id.Can(GetProject, p.Name) })
	for i, project := range projects {
		projects[i] = Redacted(project)
	}
	return projects
}

// System returns as much of all as the caller may see, with the state of the access settings added.
func (id *Identity) System(all *model.System) *model.System {
	seen := *all
	seesApp := func(appID string) bool {
		app, ok := id.authority.engine.App(appID)
		return ok && id.CanApp(Get, app)
	}
	seen.Repositories = keep(all.Repositories, func(r model.Repository) bool { return id.CanScoped(GetRepository, r.Project, r.URL) })
	for i, repo := range seen.Repositories {
		seen.Repositories[i].Apps = keep(repo.Apps, seesApp)
	}
	seen.Clusters = keep(all.Clusters, func(c model.Cluster) bool { return id.CanScoped(GetCluster, c.Project, c.Server) })
	for i, cluster := range seen.Clusters {
		seen.Clusters[i].Apps = keep(cluster.Apps, seesApp)
	}
	if !id.Can(GetSystem, "*") {
		seen.Parts, seen.Work, seen.Overdue = nil, nil, nil
	} else if problems := id.settings.problems; len(problems) > 0 {
		seen.Parts = append(slices.Clip(all.Parts), model.Part{Name: "Access", Contact: model.Contact{Error: strings.Join(problems, "\n")}})
	}
	return &seen
}

// Site is what pages show of the settings, to anyone.
type Site struct {
	// SSO is the name of the OIDC provider, if there is one.
	SSO string
	// Passwords says whether any local account can sign in.
	Passwords bool
	// Banner is argocd-cm's ui.bannercontent.
	Banner string
}

// Site returns the settings that the sign-in page and the layout need.
func (id *Identity) Site() Site {
	if id.settings == nil {
		return Site{Passwords: true}
	}
	site := Site{Banner: id.settings.source.Config["ui.bannercontent"]}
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
	if id.authority != nil {
		id.authority.audit(ctx, store.AuditEntry{Actor: id.Actor(), Address: id.address, Action: action, App: appID, Detail: detail}, outcome)
	}
}

// Actor is the name to record for the caller. Unlike Name it is never empty, which would stand for Headway itself.
func (id *Identity) Actor() string {
	if id.SignedIn() {
		return id.Name
	}
	return "anonymous"
}

func keep[T any](all []T, wanted func(T) bool) []T {
	kept := make([]T, 0, len(all))
	for _, item := range all {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
