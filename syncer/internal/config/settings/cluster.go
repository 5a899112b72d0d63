package settings

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	clientcmd "k8s.io/client-go/tools/clientcmd/api"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Cluster is a destination. Its credentials come out only through RESTConfig and Cloud.
type Cluster struct {
	Name, Server, Project string
	// SecretName is empty for the local cluster when it has no Secret.
	SecretName string
	// Namespaces, when not empty, are the only ones that may be touched. ClusterResources then allows cluster-scoped objects.
	Namespaces          []string
	ClusterResources    bool
	Labels, Annotations map[string]string
	// Local marks the cluster that Headway was started against.
	Local         bool
	SkipReconcile bool
	Cloud         CloudIdentity
	// Digest changes when the connection must be made again.
	Digest string
	// Err says why the Secret cannot be used. RESTConfig returns it.
	Err error

	// Shard, if set, is the number of the replica that is to run the cluster's apps.
	Shard *int64

	config *api.ClusterConfig
}

func (s *Snapshot) addCluster(secret *corev1.Secret) {
	keys := &secretKeys{secret: secret}
	server := strings.TrimRight(keys.text("server"), "/")
	if server == "" {
		s.MissingCluster = keys.errorf("server is missing")
		s.problem(s.MissingCluster)
		return
	}
	c := Cluster{
		Name: cmp.Or(keys.text("name"), server), Server: server, Project: keys.text("project"), SecretName: secret.Name,
		Namespaces: splitList(keys.text("namespaces")), ClusterResources: keys.flag("clusterResources"),
		Labels: secret.Labels, Annotations: maps.Clone(secret.Annotations),
		Local:         server == api.LocalServer,
		SkipReconcile: secret.Annotations[api.AnnotationSkipReconcile] == "true",
		config:        readClusterConfig(keys),
	}
	delete(c.Annotations, corev1.LastAppliedConfigAnnotation) // It repeats the credentials.
	if shard, err := strconv.ParseInt(keys.text("shard"), 10, 64); err == nil {
		c.Shard = &shard
	}
	c.Cloud = cloudIdentityOf(c.config, keys)
	c.Err = keys.err
	c.Digest = digest(c.Name, c.Server, c.Namespaces, c.ClusterResources, keys.text("config"), c.Err != nil)
	if c.Err != nil {
		s.problem(c.Err)
	}
	s.Clusters = append(s.Clusters, c)
}

func readClusterConfig(keys *secretKeys) *api.ClusterConfig {
	config := &api.ClusterConfig{}
	// The decoder's own message can quote a piece of the credentials.
	if json.Unmarshal([]byte(cmp.Or(keys.text("config"), "{}")), config) != nil {
		keys.fail("config is not valid: it must be a JSON object, with caData, certData and keyData in base64")
	}
	if proxy, err := url.Parse(config.ProxyURL); config.ProxyURL != "" && (err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme)) {
		keys.fail("proxyUrl is not an http, https or socks5 URL")
	}
	return config
}

func (s *Snapshot) settleLocalCluster(enabled bool) {
	local := func(c Cluster) bool { return c.Local }
	switch {
	case !enabled:
		s.Clusters = slices.DeleteFunc(s.Clusters, local)
	case !slices.ContainsFunc(s.Clusters, local):
		s.Clusters = slices.Insert(s.Clusters, 0, Cluster{Name: api.LocalName, Server: api.LocalServer, Local: true, Digest: "local"})
	}
}

// Cluster resolves the destination of an app of this project.
// A Secret that names a project lends its credentials to no other. An unknown cluster is model.NotFound.
func (s *Snapshot) Cluster(dest api.Destination, project string) (Cluster, error) {
	if (dest.Server == "") == (dest.Name == "") {
		return Cluster{}, model.Errorf(model.Invalid, "spec.destination must have exactly one of server and name")
	}
	server, asked := strings.TrimRight(dest.Server, "/"), cmp.Or(dest.Name, dest.Server)
	var named []Cluster
	for i := range s.Clusters {
		if c := &s.Clusters[i]; c.Server == server || c.Name == dest.Name {
			named = append(named, *c)
		}
	}
	if len(named) == 0 {
		return Cluster{}, unknownCluster(dest)
	}
	usable := slices.DeleteFunc(named, func(c Cluster) bool {
		return c.Project != "" && c.Project != project && (!c.Local || c.config.HasCredentials())
	})
	if len(usable) == 0 {
		return Cluster{}, model.Errorf(model.Refused,
			"the Secret of cluster %s belongs to another project than %s. Add one for this project, or remove its key \"project\"", asked, project)
	}
	if slices.ContainsFunc(usable, func(c Cluster) bool { return c.Server != usable[0].Server }) {
		return Cluster{}, model.Errorf(model.Invalid, "%d clusters are named %s. Rename one, or use spec.destination.server", len(usable), asked)
	}
	return usable[max(0, slices.IndexFunc(usable, func(c Cluster) bool { return c.Project == project }))], nil
}

func unknownCluster(dest api.Destination) error {
	if strings.TrimRight(dest.Server, "/") == api.LocalServer {
		err := model.Errorf(model.NotFound, "cluster %s is not registered: cluster.inClusterEnabled is false in %s", dest.Server, ConfigName)
		return model.WithHeadline(err, "cluster %q is disabled", dest.Server)
	}
	err := model.Errorf(model.NotFound, "cluster %s is not registered. Add its cluster Secret, or change spec.destination", cmp.Or(dest.Name, dest.Server))
	if dest.Name != "" {
		return model.WithHeadline(err, "there are no clusters with this name")
	}
	return model.WithHeadline(err, "cluster %q not found", dest.Server)
}

// ExecCommand returns the program that gives the cluster's credentials, if one does.
func (c Cluster) ExecCommand() string {
	if c.config == nil || c.config.Exec == nil || c.Cloud.Provider != "" {
		return ""
	}
	return c.config.Exec.Command
}

// RESTConfig returns how to connect, but for the tokens of a cloud. Of local, only the local cluster gets the address and the credentials.
func (c Cluster) RESTConfig(local *rest.Config) (*rest.Config, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	if c.Local && !c.config.HasCredentials() {
		return rest.CopyConfig(local), nil
	}
	tls := c.config.TLS
	config := &rest.Config{Host: c.Server, TLSClientConfig: rest.TLSClientConfig{Insecure: tls.Insecure, ServerName: tls.ServerName}}
	switch {
	case c.Local:
		config = rest.AnonymousClientConfig(local)
	case !tls.Insecure: // client-go refuses a CA together with insecure.
		config.CAData = tls.CAData
	}
	config.CertData, config.KeyData = tls.CertData, tls.KeyData
	config.DisableCompression = c.config.DisableCompression
	if c.Cloud.Provider == "" {
		config.BearerToken, config.Username, config.Password = strings.TrimSpace(c.config.BearerToken), c.config.Username, c.config.Password
		config.ExecProvider = execProvider(c.config.Exec)
	}
	if proxy, err := url.Parse(c.config.ProxyURL); err == nil && proxy.Host != "" {
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, nil
}

func execProvider(e *api.ExecConfig) *clientcmd.ExecConfig {
	if e == nil {
		return nil
	}
	provider := &clientcmd.ExecConfig{
		Command: e.Command, Args: e.Args, InstallHint: e.InstallHint,
		APIVersion:      cmp.Or(e.APIVersion, "client.authentication.k8s.io/v1beta1"),
		InteractiveMode: clientcmd.NeverExecInteractiveMode,
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		provider.Env = append(provider.Env, clientcmd.ExecEnvVar{Name: name, Value: e.Env[name]})
	}
	return provider
}
