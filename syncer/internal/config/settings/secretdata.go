package settings

import (
	"cmp"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// The values of LabelSecretType.
const (
	TypeRepository = "repository"
	TypeTemplate   = "repo-creds"
	TypeCluster    = "cluster"
)

// noPassword is what GitHub has people put in the place of a password, when the user name is the token.
const noPassword = "x-oauth-basic"

func shownRepository(repo Repository, keys *secretKeys) api.Repository {
	shown := api.Repository{
		Repo: api.Redact(repo.URL), Type: repo.Type, Name: repo.Name, Project: repo.Project,
		RepositoryOptions: api.RepositoryOptions{
			Insecure: repo.Insecure || repo.InsecureIgnoreHostKey, EnableLFS: repo.EnableLFS, EnableOCI: repo.EnableOCI,
			InsecureOCIForceHTTP: repo.InsecureOCIForceHTTP, Proxy: api.Mask(repo.Proxy), NoProxy: repo.NoProxy,
			ForceHTTPBasicAuth: keys.flag("forceHttpBasicAuth"), Depth: keys.number("depth"), NoCacheWarming: keys.flag("webhookManifestCacheWarmDisabled"),
		},
		RepositoryIdentity: api.RepositoryIdentity{
			GitHubAppID: repo.GitHubAppID, GitHubAppInstallationID: repo.GitHubAppInstallationID, GitHubAppEnterpriseBaseURL: repo.GitHubAppEnterpriseBaseURL,
			UseAzureWorkloadIdentity: repo.Azure.WorkloadIdentity, AzureEndpoint: repo.Azure.Authority, AzureClientID: repo.Azure.ClientID, AzureTenantID: repo.Azure.TenantID,
		},
	}
	if repo.Password != "" && repo.Password != noPassword {
		shown.Username = repo.Username
	}
	return shown
}

// RepositoryData returns the data of a repository's or a template's Secret.
func RepositoryData(repo api.NewRepository) map[string][]byte {
	data := map[string][]byte{"url": []byte(repo.Repo)}
	repo.Type, repo.ConnectionState, repo.InheritedCreds = cmp.Or(repo.Type, "git"), api.ConnectionState{}, false
	var fields map[string]json.RawMessage
	encoded, _ := json.Marshal(repo) // It has only strings, numbers and flags.
	_ = json.Unmarshal(encoded, &fields)
	delete(fields, "repo")
	for key, value := range fields {
		text := string(value)
		_ = json.Unmarshal(value, &text) // A number or a flag stays as it is written.
		data[key] = []byte(text)
	}
	return data
}

// ReadRepository reads the data of a Secret that may not exist yet. Without credentials there, those of a template apply.
func (s *Snapshot) ReadRepository(data map[string][]byte) (Repository, error) {
	trial := &Snapshot{Templates: s.Templates}
	trial.Repositories = trial.appendRepository(nil, draftSecret(TypeRepository, data))
	if len(trial.Problems) > 0 {
		return Repository{}, model.Errorf(model.Invalid, "%s", trial.Problems[0])
	}
	return trial.Repository(trial.Repositories[0].URL, trial.Repositories[0].Project), nil
}

func draftSecret(secretType string, data map[string][]byte) *corev1.Secret {
	secret := &corev1.Secret{Data: data}
	secret.Name, secret.Labels = "that was sent", map[string]string{LabelSecretType: secretType}
	return secret
}

// ClusterData returns the data of a cluster's Secret.
func ClusterData(c api.NewCluster) (map[string][]byte, error) {
	config, err := json.Marshal(c.Config)
	server := strings.TrimRight(c.Server, "/")
	data := map[string][]byte{"server": []byte(server), "name": []byte(cmp.Or(c.Name, server)), "config": config}
	for key, value := range map[string]string{"namespaces": strings.Join(c.Namespaces, ","), "project": c.Project} {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	if c.ClusterResources {
		data["clusterResources"] = []byte("true")
	}
	if c.Shard != nil {
		data["shard"] = strconv.AppendInt(nil, *c.Shard, 10)
	}
	return data, err
}

// ReadCluster reads the data of a Secret that may not exist yet.
func ReadCluster(data map[string][]byte) (Cluster, error) {
	trial := &Snapshot{}
	if trial.addCluster(draftSecret(TypeCluster, data)); len(trial.Problems) > 0 {
		return Cluster{}, model.Errorf(model.Invalid, "%s", trial.Problems[0])
	}
	return trial.Clusters[0], nil
}

// Definition returns all that the cluster's Secret says, credentials included, in a copy.
func (c Cluster) Definition() api.NewCluster {
	whole := api.NewCluster{ClusterSpec: api.ClusterSpec{
		Server: c.Server, Name: c.Name, Namespaces: c.Namespaces, Shard: c.Shard, ClusterResources: c.ClusterResources, Project: c.Project,
		Labels: maps.Clone(c.Labels), Annotations: maps.Clone(c.Annotations),
	}}
	delete(whole.Labels, LabelSecretType)
	delete(whole.Annotations, AnnotationManagedBy)
	if c.config != nil {
		whole.Config = *c.config
	}
	return whole
}

// AnnotationManagedBy, with the value ManagedByArgoCD, marks a Secret that was made through the API.
const (
	AnnotationManagedBy = "managed-by"
	ManagedByArgoCD     = "argocd.argoproj.io"
)
