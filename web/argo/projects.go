package argo

import (
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

type projects struct{ *service.Service }

func (a projects) methods() []rpc.Method {
	const all, one, token = "/api/v1/projects", "/api/v1/projects/{name}", "/api/v1/projects/{project}/roles/{role}/token"
	return []rpc.Method{
		method("List", rpc.Get(all), signedIn, rpc.Unary(a.list), "List the projects that the caller may see."),
		method("Get", rpc.Get(one), signedIn, rpc.Unary(a.get), "Read a project."),
		method("GetDetailedProject", rpc.Get(one+"/detailed"), signedIn, rpc.Unary(a.detailed), "Read a project, with its global projects and its own repositories and clusters."),
		method("GetGlobalProjects", rpc.Get(one+"/globalprojects"), signedIn, rpc.Unary(a.global), "List the projects whose rules a project inherits."),
		method("Create", rpc.Post(all, "*"), signedIn, rpc.Unary(a.create), "Create a project. The same one again succeeds; a different one needs upsert."),
		method("Update", rpc.Put(all+"/{project.metadata.name}", "*"), signedIn, rpc.Unary(a.update),
			"Replace a project, unless that would take the source or the destination from one of its apps."),
		method("Delete", rpc.Delete(one), signedIn, rpc.Unary(a.delete), "Delete a project that has no apps."),
		method("CreateToken", rpc.Post(token, "*"), signedIn, rpc.Unary(issueRoleToken), "Make a token for a project's role. It needs projects, update."),
		method("DeleteToken", rpc.Delete(token+"/{iat}"), signedIn, rpc.Unary(revokeRoleToken),
			"Revoke a role's token, by id or else by its time of issue. It needs projects, update."),
		method("ListEvents", rpc.Get(one+"/events"), signedIn, rpc.Unary(a.events), "List a project's events."),
		method("GetSyncWindowsState", rpc.Get(one+"/syncwindows"), signedIn, rpc.Unary(a.windows), "List a project's sync windows that are open."),
		method("ListLinks", rpc.Get(one+"/links"), signedIn, rpc.Unary(a.links), "List a project's deep links."),
	}
}

// named is a request or an entry that has only a name.
type named struct {
	Name string `json:"name" pb:"1"`
}

func (a projects) list(ctx context.Context, _ rpc.Empty) (rpc.List[*api.AppProject], error) {
	return rpc.ListOf(a.Projects.List(ctx)), nil
}

func (a projects) get(ctx context.Context, q named) (*api.AppProject, error) {
	return a.Projects.Get(ctx, q.Name)
}

type detailedProject struct {
	Global       []*api.AppProject `json:"globalProjects,omitempty" pb:"1"`
	Project      *api.AppProject   `json:"project" pb:"2"`
	Repositories []api.Repository  `json:"repositories,omitempty" pb:"3"`
	Clusters     []api.Cluster     `json:"clusters,omitempty" pb:"4"`
}

func (a projects) detailed(ctx context.Context, q named) (d detailedProject, err error) {
	if d.Project, err = a.Projects.Get(ctx, q.Name); err != nil {
		return d, err
	}
	d.Repositories = a.Repositories.List(ctx, func(repo api.Repository) bool { return repo.Project == q.Name }, false)
	d.Clusters = slices.DeleteFunc(a.Clusters.List(ctx, service.ClusterID{}), func(c api.Cluster) bool { return c.Project != q.Name })
	d.Global, err = a.Projects.Global(ctx, q.Name)
	return d, err
}

func (a projects) global(ctx context.Context, q named) (rpc.Items[*api.AppProject], error) {
	global, err := a.Projects.Global(ctx, q.Name)
	return rpc.ItemsOf(global), err
}

type saveProjectRequest struct {
	Project *api.AppProject `json:"project" pb:"1"`
}

type createProjectRequest struct {
	saveProjectRequest
	Upsert bool `json:"upsert,omitempty" pb:"2"`
}

func (a projects) create(ctx context.Context, q createProjectRequest) (*api.AppProject, error) {
	if q.Project == nil {
		return nil, errMissing("project")
	}
	return a.Projects.Create(ctx, q.Project, q.Upsert)
}

func (a projects) update(ctx context.Context, q saveProjectRequest) (*api.AppProject, error) {
	if q.Project == nil {
		return nil, errMissing("project")
	}
	return a.Projects.Update(ctx, q.Project)
}

func (a projects) delete(ctx context.Context, q named) (rpc.Empty, error) {
	return rpc.Empty{}, a.Projects.Delete(ctx, q.Name)
}

func (a projects) events(ctx context.Context, q named) (rpc.List[event], error) {
	return eventList(a.Projects.Events(ctx, q.Name))
}

type openWindows struct {
	Windows []api.SyncWindow `json:"windows" pb:"1"`
}

func (a projects) windows(ctx context.Context, q named) (openWindows, error) {
	open, err := a.Projects.OpenWindows(ctx, q.Name)
	return openWindows{append([]api.SyncWindow{}, open...)}, err
}

func (a projects) links(ctx context.Context, q named) (rpc.Items[model.DeepLink], error) {
	links, err := a.Settings.ProjectLinks(ctx, q.Name)
	return rpc.ItemsOf(links), err
}

type roleTokenRequest struct {
	Project string `json:"project" pb:"1"`
	Role    string `json:"role" pb:"3"`
	// ExpiresIn is in seconds. Zero is never.
	ExpiresIn rpc.Integer `json:"expiresIn,omitempty" pb:"4"`
	ID        string      `json:"id,omitempty" pb:"5"`
}

func issueRoleToken(ctx context.Context, q roleTokenRequest) (Token, error) {
	span, err := tokenSpan(q.ExpiresIn)
	if err != nil {
		return Token{}, err
	}
	token, err := auth.From(ctx).IssueRoleToken(ctx, q.Project, q.Role, q.ID, span)
	return Token{token}, err
}

type roleTokenName struct {
	Project  string `json:"project" pb:"1"`
	Role     string `json:"role" pb:"2"`
	IssuedAt int64  `json:"iat" pb:"3"`
	ID       string `json:"id,omitempty" pb:"4"`
}

func revokeRoleToken(ctx context.Context, q roleTokenName) (rpc.Empty, error) {
	return rpc.Empty{}, auth.From(ctx).RevokeRoleToken(ctx, q.Project, q.Role, q.ID, q.IssuedAt)
}
