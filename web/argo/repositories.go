package argo

import (
	"context"
	"encoding/json"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type repositories struct{ *service.Service }

func (a repositories) methods() []rpc.Method {
	const all, one, written = "/api/v1/repositories", "/api/v1/repositories/{repo}", "/api/v1/write-repositories"
	methods := []rpc.Method{
		method("ListRepositories", rpc.Get(all), signedIn, rpc.Unary(a.list), "List the configured repositories that the caller may see, without credentials."),
		method("CreateRepository", rpc.Post(all, "repo"), signedIn, rpc.Unary(a.create),
			"Add a repository. One that belongs to no project must connect. It needs repositories, create."),
		method("UpdateRepository", rpc.Put(all+"/{repo.repo}", "repo"), signedIn, rpc.Unary(a.update), "Replace a repository, credentials included."),
		method("DeleteRepository", rpc.Delete(one), signedIn, rpc.Unary(a.delete), "Remove a repository, named by its escaped URL. It needs repositories, delete."),
	}
	// Clients still call these by their older names.
	for i, name := range []string{"List", "Create", "Update", "Delete"} {
		methods = append(methods, method(name, nil, signedIn, methods[i].Handler, methods[i].Summary))
	}
	return append(methods,
		method("Get", rpc.Get(one), signedIn, rpc.Unary(a.get), "Read a repository, without credentials."),
		method("ValidateAccess", rpc.Post(one+"/validate", "repo"), signedIn, rpc.Unary(a.validate), "Connect to a repository, and save nothing. It needs repositories, create."),
		method("ListRefs", rpc.Get(one+"/refs"), signedIn, rpc.Unary(a.refs), "List a git repository's branches and tags."),
		method("ListOCITags", rpc.Get(one+"/oci-tags"), signedIn, rpc.Unary(a.tags), "List the tags of a repository in an OCI registry."),
		method("GetHelmCharts", rpc.Get(one+"/helmcharts"), signedIn, rpc.Unary(a.charts), "List a Helm repository's charts."),
		method("ListApps", rpc.Get(one+"/apps"), signedIn, rpc.Unary(a.directories), "List a git repository's charts and kustomizations."),
		method("GetAppDetails", rpc.Post(all+"/{source.repoURL}/appdetails", "*"), signedIn, rpc.Unary(a.details), "Read what can be set on a source."),
		hydratorOnly("ListWriteRepositories", rpc.Get(written)),
		hydratorOnly("GetWrite", rpc.Get(written+"/{repo}")),
		hydratorOnly("CreateWriteRepository", rpc.Post(written, "")),
		hydratorOnly("UpdateWriteRepository", rpc.Put(written+"/{repo}", "")),
		hydratorOnly("DeleteWriteRepository", rpc.Delete(written+"/{repo}")),
		hydratorOnly("ValidateWriteAccess", rpc.Post(written+"/{repo}/validate", "")),
	)
}

type repoQuery struct {
	Repo         string `json:"repo,omitempty" pb:"1"`
	ForceRefresh bool   `json:"forceRefresh,omitempty" pb:"2"`
	Project      string `json:"appProject,omitempty" pb:"3"`
}

func (a repositories) list(ctx context.Context, q repoQuery) (rpc.List[api.Repository], error) {
	return rpc.ListOf(a.Repositories.List(ctx, func(api.Repository) bool { return true }, q.ForceRefresh)), nil
}

func (a repositories) get(ctx context.Context, q repoQuery) (api.Repository, error) {
	return a.Repositories.Get(ctx, q.Repo, q.Project, q.ForceRefresh)
}

type updateRepoRequest struct {
	Repo api.NewRepository `json:"repo" pb:"1"`
}

type createRepoRequest struct {
	updateRepoRequest
	Upsert bool `json:"upsert,omitempty" pb:"2"`
}

func (a repositories) create(ctx context.Context, q createRepoRequest) (api.Repository, error) {
	return a.Repositories.Save(ctx, q.Repo, saveMode(q.Upsert))
}

func (a repositories) update(ctx context.Context, q updateRepoRequest) (api.Repository, error) {
	return a.Repositories.Save(ctx, q.Repo, model.Update)
}

func (a repositories) delete(ctx context.Context, q repoQuery) (rpc.Empty, error) {
	return rpc.Empty{}, a.Repositories.Remove(ctx, q.Repo, q.Project)
}

// accessQuery has the fields of an api.NewRepository under other numbers.
type accessQuery struct {
	Repo                 string `json:"repo" pb:"1"`
	Username             string `json:"username,omitempty" pb:"2"`
	Password             string `json:"password,omitempty" pb:"3"`
	SSHPrivateKey        string `json:"sshPrivateKey,omitempty" pb:"4"`
	Insecure             bool   `json:"insecure,omitempty" pb:"5"`
	TLSClientCertData    string `json:"tlsClientCertData,omitempty" pb:"6"`
	TLSClientCertKey     string `json:"tlsClientCertKey,omitempty" pb:"7"`
	Type                 string `json:"type,omitempty" pb:"9"`
	EnableOCI            bool   `json:"enableOci,omitempty" pb:"11"`
	Proxy                string `json:"proxy,omitempty" pb:"16"`
	Project              string `json:"project,omitempty" pb:"17"`
	BearerToken          string `json:"bearerToken,omitempty" pb:"21"`
	InsecureOCIForceHTTP bool   `json:"insecureOciForceHttp,omitempty" pb:"22"`
	accessIdentity
}

type accessIdentity struct {
	GitHubAppPrivateKey        string `json:"githubAppPrivateKey,omitempty" pb:"12"`
	GitHubAppID                int64  `json:"githubAppID,omitempty" pb:"13"`
	GitHubAppInstallationID    int64  `json:"githubAppInstallationID,omitempty" pb:"14"`
	GitHubAppEnterpriseBaseURL string `json:"githubAppEnterpriseBaseUrl,omitempty" pb:"15"`
	GCPServiceAccountKey       string `json:"gcpServiceAccountKey,omitempty" pb:"18"`
	UseAzureWorkloadIdentity   bool   `json:"useAzureWorkloadIdentity,omitempty" pb:"20"`
	AzureClientID              string `json:"azureServicePrincipalClientId,omitempty" pb:"23"`
	AzureClientSecret          string `json:"azureServicePrincipalClientSecret,omitempty" pb:"24"`
	AzureTenantID              string `json:"azureServicePrincipalTenantId,omitempty" pb:"25"`
	AzureEndpoint              string `json:"azureActiveDirectoryEndpoint,omitempty" pb:"26"`
}

// byName copies the fields whose JSON names are the same, but for their case.
func byName[To, From any](from From) (to To) {
	data, _ := json.Marshal(from) // Both have only strings, numbers and flags.
	_ = json.Unmarshal(data, &to)
	return to
}

func (a repositories) validate(ctx context.Context, q accessQuery) (rpc.Empty, error) {
	return rpc.Empty{}, a.Repositories.Try(ctx, byName[api.NewRepository](q))
}

func (a repositories) refs(ctx context.Context, q repoQuery) (model.Refs, error) {
	return a.Catalog.Refs(ctx, q.Repo, q.Project)
}

func (a repositories) tags(ctx context.Context, q repoQuery) (model.Refs, error) {
	tags, err := a.Catalog.ArtifactTags(ctx, q.Repo, q.Project)
	return model.Refs{Tags: tags}, err
}

func (a repositories) charts(ctx context.Context, q repoQuery) (rpc.Items[model.Chart], error) {
	charts, err := a.Catalog.Charts(ctx, q.Repo, q.Project)
	return rpc.ItemsOf(charts), err
}

type directoriesQuery struct {
	Repo     string `json:"repo" pb:"1"`
	Revision string `json:"revision,omitempty" pb:"2"`
	AppName  string `json:"appName,omitempty" pb:"3"`
	Project  string `json:"appProject,omitempty" pb:"4"`
}

func (a repositories) directories(ctx context.Context, q directoriesQuery) (rpc.Items[model.AppDirectory], error) {
	found, err := a.Catalog.AppDirectories(ctx, q.Project, a.Apps.ID(splitName(q.AppName)), api.Source{RepoURL: q.Repo, TargetRevision: q.Revision})
	return rpc.ItemsOf(found), err
}

type detailsQuery struct {
	Source  api.Source `json:"source" pb:"1"`
	AppName string     `json:"appName,omitempty" pb:"2"`
	Project string     `json:"appProject,omitempty" pb:"3"`
}

func (a repositories) details(ctx context.Context, q detailsQuery) (model.SourceDetails, error) {
	return a.Catalog.SourceDetails(ctx, q.Project, a.Apps.ID(splitName(q.AppName)), q.Source)
}
