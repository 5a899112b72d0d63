package rest

import (
	"context"
	"net/http"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

func (a settingsRoutes) endpoints() []endpoint {
	const repositories = "/api/v1/repositories"
	return []endpoint{
		{http.MethodGet, "/api/v1/projects", "List the projects that the caller may see.", auth.Filtered(), typed(a.listProjects)},
		{http.MethodGet, "/api/v1/projects/{project}", "Read a project.", auth.Filtered(), typed(a.getProject)},
		{http.MethodGet, "/api/v1/clusters", "List the clusters that the caller may see, without credentials.", auth.Filtered(), typed(a.listClusters)},
		{http.MethodGet, repositories, "List the configured repositories that the caller may see, without credentials.", auth.Filtered(), typed(a.listRepositories)},
		{http.MethodPost, repositories, "Add a repository, if it connects. It needs repositories, create.", auth.Filtered(), typedBody(a.addRepository)},
		{http.MethodDelete, repositories + "/{repo}", "Remove a repository, named by its escaped URL. It needs repositories, delete.", auth.Filtered(), typed(a.removeRepository)},
	}
}

func (a settingsRoutes) listProjects(ctx context.Context, _ none) (List[*api.AppProject], error) {
	return listOf(a.settings.Projects(ctx)), nil
}

type projectPath struct {
	Project string `path:"project"`
}

func (a settingsRoutes) getProject(ctx context.Context, p projectPath) (*api.AppProject, error) {
	return a.settings.Project(ctx, p.Project)
}

type connectionState struct {
	// Status is Successful, Failed or Unknown.
	Status      string    `json:"status"`
	Message     string    `json:"message,omitempty"`
	AttemptedAt time.Time `json:"attemptedAt,omitzero"`
}

func connectionOf(contact model.Contact) connectionState {
	switch {
	case contact.Error != "":
		return connectionState{Status: "Failed", Message: contact.Error, AttemptedAt: contact.Since}
	case contact.LastSuccess.IsZero():
		return connectionState{Status: "Unknown"}
	}
	return connectionState{Status: "Successful", AttemptedAt: contact.LastSuccess}
}

// Cluster is a destination, without its credentials.
type Cluster struct {
	Server     string      `json:"server"`
	Name       string      `json:"name"`
	Project    string      `json:"project,omitempty"`
	Namespaces []string    `json:"namespaces,omitempty"`
	Info       clusterInfo `json:"info"`

	// Argo CD gives these two both here and in Info.
	ConnectionState connectionState `json:"connectionState"`
	ServerVersion   string          `json:"serverVersion,omitempty"`
}

type clusterInfo struct {
	ConnectionState   connectionState `json:"connectionState"`
	ServerVersion     string          `json:"serverVersion,omitempty"`
	ApplicationsCount int             `json:"applicationsCount"`
}

func (a settingsRoutes) listClusters(ctx context.Context, _ none) (List[Cluster], error) {
	var clusters []Cluster
	for _, c := range a.system.Get(ctx).Clusters {
		state := connectionOf(c.Contact)
		clusters = append(clusters, Cluster{
			Server: c.Server, Name: c.Name, Project: c.Project, Namespaces: c.Namespaces, ConnectionState: state, ServerVersion: c.Version,
			Info: clusterInfo{ConnectionState: state, ServerVersion: c.Version, ApplicationsCount: len(c.Apps)},
		})
	}
	return listOf(clusters), nil
}

// repository has no field for a credential, so no reply can hold one.
type repository struct {
	Repo            string          `json:"repo"`
	Type            string          `json:"type,omitempty"`
	Name            string          `json:"name,omitempty"`
	Project         string          `json:"project,omitempty"`
	ConnectionState connectionState `json:"connectionState,omitzero"`
}

func (a settingsRoutes) listRepositories(ctx context.Context, _ none) (List[repository], error) {
	var repositories []repository
	for _, r := range a.system.Get(ctx).Repositories {
		if r.Configured {
			repositories = append(repositories, repository{r.URL, r.Type, r.Name, r.Project, connectionOf(r.Contact)})
		}
	}
	return listOf(repositories), nil
}

type newRepository struct {
	Repo          string `json:"repo"`
	Type          string `json:"type,omitempty"`
	Name          string `json:"name,omitempty"`
	Project       string `json:"project,omitempty"`
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	SSHPrivateKey string `json:"sshPrivateKey,omitempty"`
	EnableOCI     bool   `json:"enableOCI,omitempty"`
}

func (a settingsRoutes) addRepository(ctx context.Context, _ none, r newRepository) (repository, error) {
	return repository{Repo: r.Repo, Type: r.Type, Name: r.Name, Project: r.Project}, a.settings.AddRepository(ctx, model.NewRepository{
		URL: r.Repo, Type: r.Type, Name: r.Name, Project: r.Project,
		Username: r.Username, Password: r.Password, SSHPrivateKey: r.SSHPrivateKey, EnableOCI: r.EnableOCI,
	})
}

type repositoryPath struct {
	Repo    string `path:"repo"`
	Project string `query:"appProject"`
}

func (a settingsRoutes) removeRepository(ctx context.Context, p repositoryPath) (none, error) {
	return none{}, a.settings.RemoveRepository(ctx, p.Repo, p.Project)
}
