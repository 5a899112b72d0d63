package grpc

import "headway/syncer/api"

type secretRef struct {
	SecretName string `json:"secretName" pb:"1"`
	Key        string `json:"key" pb:"2"`
}

type configMapRef struct {
	ConfigMapName string `json:"configMapName" pb:"1"`
	Key           string `json:"key" pb:"2"`
}

type basicAuth struct {
	Username    string     `json:"username" pb:"1"`
	PasswordRef *secretRef `json:"passwordRef" pb:"2"`
}

type bearerToken struct {
	TokenRef *secretRef `json:"tokenRef" pb:"1"`
}

type pullGenerator struct {
	GitHub *struct {
		Owner         string     `json:"owner" pb:"1"`
		Repo          string     `json:"repo" pb:"2"`
		API           string     `json:"api,omitempty" pb:"3"`
		TokenRef      *secretRef `json:"tokenRef,omitempty" pb:"4"`
		AppSecretName string     `json:"appSecretName,omitempty" pb:"5"`
		Labels        []string   `json:"labels,omitempty" pb:"6"`
	} `json:"github,omitempty" pb:"1"`
	GitLab *struct {
		Project  string        `json:"project" pb:"1"`
		API      string        `json:"api,omitempty" pb:"2"`
		TokenRef *secretRef    `json:"tokenRef,omitempty" pb:"3"`
		Labels   []string      `json:"labels,omitempty" pb:"4"`
		State    string        `json:"pullRequestState,omitempty" pb:"5"`
		Insecure bool          `json:"insecure,omitempty" pb:"6"`
		CARef    *configMapRef `json:"caRef,omitempty" pb:"7"`
	} `json:"gitlab,omitempty" pb:"2"`
	Gitea *struct {
		Owner    string     `json:"owner" pb:"1"`
		Repo     string     `json:"repo" pb:"2"`
		API      string     `json:"api" pb:"3"`
		TokenRef *secretRef `json:"tokenRef,omitempty" pb:"4"`
		Insecure bool       `json:"insecure,omitempty" pb:"5"`
		Labels   []string   `json:"labels,omitempty" pb:"6"`
	} `json:"gitea,omitempty" pb:"3"`
	BitbucketServer *struct {
		Project     string        `json:"project" pb:"1"`
		Repo        string        `json:"repo" pb:"2"`
		API         string        `json:"api" pb:"3"`
		BasicAuth   *basicAuth    `json:"basicAuth,omitempty" pb:"4"`
		BearerToken *bearerToken  `json:"bearerToken,omitempty" pb:"5"`
		Insecure    bool          `json:"insecure,omitempty" pb:"6"`
		CARef       *configMapRef `json:"caRef,omitempty" pb:"7"`
	} `json:"bitbucketServer,omitempty" pb:"4"`
	Filters []struct {
		Branch       *string `json:"branchMatch,omitempty" pb:"1"`
		TargetBranch *string `json:"targetBranchMatch,omitempty" pb:"2"`
		Title        *string `json:"titleMatch,omitempty" pb:"3"`
	} `json:"filters,omitempty" pb:"5"`
	RequeueAfter *int64          `json:"requeueAfterSeconds,omitempty" pb:"6"`
	Template     api.SetTemplate `json:"template,omitzero" pb:"7"`
	Bitbucket    *struct {
		Owner       string       `json:"owner" pb:"1"`
		Repo        string       `json:"repo" pb:"2"`
		API         string       `json:"api,omitempty" pb:"3"`
		BasicAuth   *basicAuth   `json:"basicAuth,omitempty" pb:"4"`
		BearerToken *bearerToken `json:"bearerToken,omitempty" pb:"5"`
	} `json:"bitbucket,omitempty" pb:"8"`
	AzureDevOps *struct {
		Organization string     `json:"organization" pb:"1"`
		Project      string     `json:"project" pb:"2"`
		Repo         string     `json:"repo" pb:"3"`
		API          string     `json:"api,omitempty" pb:"4"`
		TokenRef     *secretRef `json:"tokenRef,omitempty" pb:"5"`
		Labels       []string   `json:"labels,omitempty" pb:"6"`
	} `json:"azuredevops,omitempty" pb:"9"`
	Values             map[string]string `json:"values,omitempty" pb:"10"`
	ContinueOnNotFound bool              `json:"continueOnRepoNotFoundError,omitempty" pb:"11"`
}

type scmGenerator struct {
	GitHub *struct {
		Organization    string     `json:"organization" pb:"1"`
		API             string     `json:"api,omitempty" pb:"2"`
		TokenRef        *secretRef `json:"tokenRef,omitempty" pb:"3"`
		AppSecretName   string     `json:"appSecretName,omitempty" pb:"4"`
		AllBranches     bool       `json:"allBranches,omitempty" pb:"5"`
		ExcludeArchived bool       `json:"excludeArchivedRepos,omitempty" pb:"6"`
	} `json:"github,omitempty" pb:"1"`
	GitLab *struct {
		Group            string        `json:"group" pb:"1"`
		IncludeSubgroups bool          `json:"includeSubgroups,omitempty" pb:"2"`
		API              string        `json:"api,omitempty" pb:"3"`
		TokenRef         *secretRef    `json:"tokenRef,omitempty" pb:"4"`
		AllBranches      bool          `json:"allBranches,omitempty" pb:"5"`
		Insecure         bool          `json:"insecure,omitempty" pb:"6"`
		IncludeShared    *bool         `json:"includeSharedProjects,omitempty" pb:"7"`
		Topic            string        `json:"topic,omitempty" pb:"8"`
		CARef            *configMapRef `json:"caRef,omitempty" pb:"9"`
		IncludeArchived  bool          `json:"includeArchivedRepos,omitempty" pb:"10"`
	} `json:"gitlab,omitempty" pb:"2"`
	Bitbucket *struct {
		Owner          string     `json:"owner" pb:"1"`
		User           string     `json:"user" pb:"2"`
		AppPasswordRef *secretRef `json:"appPasswordRef" pb:"3"`
		AllBranches    bool       `json:"allBranches,omitempty" pb:"4"`
	} `json:"bitbucket,omitempty" pb:"3"`
	BitbucketServer *struct {
		Project     string        `json:"project" pb:"1"`
		API         string        `json:"api" pb:"2"`
		BasicAuth   *basicAuth    `json:"basicAuth,omitempty" pb:"3"`
		AllBranches bool          `json:"allBranches,omitempty" pb:"4"`
		BearerToken *bearerToken  `json:"bearerToken,omitempty" pb:"5"`
		Insecure    bool          `json:"insecure,omitempty" pb:"6"`
		CARef       *configMapRef `json:"caRef,omitempty" pb:"7"`
	} `json:"bitbucketServer,omitempty" pb:"4"`
	Gitea *struct {
		Owner           string     `json:"owner" pb:"1"`
		API             string     `json:"api" pb:"2"`
		TokenRef        *secretRef `json:"tokenRef,omitempty" pb:"3"`
		AllBranches     bool       `json:"allBranches,omitempty" pb:"4"`
		Insecure        bool       `json:"insecure,omitempty" pb:"5"`
		ExcludeArchived bool       `json:"excludeArchivedRepos,omitempty" pb:"6"`
	} `json:"gitea,omitempty" pb:"5"`
	AzureDevOps *struct {
		Organization   string     `json:"organization" pb:"5"`
		API            string     `json:"api,omitempty" pb:"6"`
		TeamProject    string     `json:"teamProject" pb:"7"`
		AccessTokenRef *secretRef `json:"accessTokenRef" pb:"8"`
		AllBranches    bool       `json:"allBranches,omitempty" pb:"9"`
	} `json:"azureDevOps,omitempty" pb:"6"`
	Filters []struct {
		Repository      *string  `json:"repositoryMatch,omitempty" pb:"1"`
		PathsExist      []string `json:"pathsExist,omitempty" pb:"2"`
		PathsDoNotExist []string `json:"pathsDoNotExist,omitempty" pb:"3"`
		Label           *string  `json:"labelMatch,omitempty" pb:"4"`
		Branch          *string  `json:"branchMatch,omitempty" pb:"5"`
	} `json:"filters,omitempty" pb:"7"`
	CloneProtocol string            `json:"cloneProtocol,omitempty" pb:"8"`
	RequeueAfter  *int64            `json:"requeueAfterSeconds,omitempty" pb:"9"`
	Template      api.SetTemplate   `json:"template,omitzero" pb:"10"`
	Values        map[string]string `json:"values,omitempty" pb:"11"`
	CodeCommit    *struct {
		TagFilters []struct {
			Key   string `json:"key" pb:"1"`
			Value string `json:"value,omitempty" pb:"2"`
		} `json:"tagFilters,omitempty" pb:"1"`
		Role        string `json:"role,omitempty" pb:"2"`
		Region      string `json:"region,omitempty" pb:"3"`
		AllBranches bool   `json:"allBranches,omitempty" pb:"4"`
	} `json:"awsCodeCommit,omitempty" pb:"12"`
}
