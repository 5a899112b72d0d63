package argo

import (
	"context"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

// templates are Argo CD's repository credentials.
type templates struct{ *service.Service }

func (a templates) methods() []rpc.Method {
	const all, written = "/api/v1/repocreds", "/api/v1/write-repocreds"
	return []rpc.Method{
		method("ListRepositoryCredentials", rpc.Get(all), signedIn, rpc.Unary(a.list), "List the credential templates that the caller may see, without credentials."),
		method("CreateRepositoryCredentials", rpc.Post(all, "creds"), signedIn, rpc.Unary(a.create), "Add credentials for all the repositories below a URL."),
		method("UpdateRepositoryCredentials", rpc.Put(all+"/{creds.url}", "creds"), signedIn, rpc.Unary(a.update), "Replace a credential template."),
		method("DeleteRepositoryCredentials", rpc.Delete(all+"/{url}"), signedIn, rpc.Unary(a.delete), "Remove a credential template, named by its escaped URL."),
		hydratorOnly("ListWriteRepositoryCredentials", rpc.Get(written)),
		hydratorOnly("CreateWriteRepositoryCredentials", rpc.Post(written, "")),
		hydratorOnly("UpdateWriteRepositoryCredentials", rpc.Put(written+"/{url}", "")),
		hydratorOnly("DeleteWriteRepositoryCredentials", rpc.Delete(written+"/{url}")),
	}
}

// template has the fields of an api.Repository under other numbers, and so none for a credential.
type template struct {
	URL                        string `json:"url" pb:"1"`
	Username                   string `json:"username,omitempty" pb:"2"`
	GitHubAppID                int64  `json:"githubAppID,omitempty" pb:"8"`
	GitHubAppInstallationID    int64  `json:"githubAppInstallationID,omitempty" pb:"9"`
	GitHubAppEnterpriseBaseURL string `json:"githubAppEnterpriseBaseUrl,omitempty" pb:"10"`
	EnableOCI                  bool   `json:"enableOCI,omitempty" pb:"11"`
	Type                       string `json:"type,omitempty" pb:"12"`
	Proxy                      string `json:"proxy,omitempty" pb:"19"`
	ForceHTTPBasicAuth         bool   `json:"forceHttpBasicAuth,omitempty" pb:"20"`
	NoProxy                    string `json:"noProxy,omitempty" pb:"23"`
	UseAzureWorkloadIdentity   bool   `json:"useAzureWorkloadIdentity,omitempty" pb:"24"`
	InsecureOCIForceHTTP       bool   `json:"insecureOCIForceHttp,omitempty" pb:"26"`
	AzureClientID              string `json:"azureServicePrincipalClientId,omitempty" pb:"29"`
	AzureTenantID              string `json:"azureServicePrincipalTenantId,omitempty" pb:"31"`
	AzureEndpoint              string `json:"azureActiveDirectoryEndpoint,omitempty" pb:"32"`
}

type newTemplate struct {
	template
	Password             string `json:"password,omitempty" pb:"3"`
	SSHPrivateKey        string `json:"sshPrivateKey,omitempty" pb:"4"`
	TLSClientCertData    string `json:"tlsClientCertData,omitempty" pb:"5"`
	TLSClientCertKey     string `json:"tlsClientCertKey,omitempty" pb:"6"`
	GitHubAppPrivateKey  string `json:"githubAppPrivateKey,omitempty" pb:"7"`
	GCPServiceAccountKey string `json:"gcpServiceAccountKey,omitempty" pb:"13"`
	BearerToken          string `json:"bearerToken,omitempty" pb:"25"`
	AzureClientSecret    string `json:"azureServicePrincipalClientSecret,omitempty" pb:"30"`
}

type templateURL struct {
	URL string `json:"url,omitempty" pb:"1"`
}

// list, like Argo CD's, does not go by the URL that it is given.
func (a templates) list(ctx context.Context, _ templateURL) (rpc.List[template], error) {
	var all []template
	for _, found := range a.Repositories.Templates(ctx) {
		shown := byName[template](found)
		shown.URL = found.Repo
		all = append(all, shown)
	}
	return rpc.ListOf(all), nil
}

type updateTemplateRequest struct {
	Template newTemplate `json:"creds" pb:"1"`
}

type createTemplateRequest struct {
	updateTemplateRequest
	Upsert bool `json:"upsert,omitempty" pb:"2"`
}

func (a templates) save(ctx context.Context, t newTemplate, mode model.SaveMode) (templateURL, error) {
	repo := byName[api.NewRepository](t)
	repo.Repo = t.URL
	return templateURL{api.Redact(t.URL)}, a.Repositories.SaveTemplate(ctx, repo, mode)
}

func (a templates) create(ctx context.Context, q createTemplateRequest) (templateURL, error) {
	return a.save(ctx, q.Template, saveMode(q.Upsert))
}

func (a templates) update(ctx context.Context, q updateTemplateRequest) (templateURL, error) {
	return a.save(ctx, q.Template, model.Update)
}

func (a templates) delete(ctx context.Context, q templateURL) (rpc.Empty, error) {
	return rpc.Empty{}, a.Repositories.RemoveTemplate(ctx, q.URL, "")
}
