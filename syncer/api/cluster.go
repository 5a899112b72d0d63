package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterSpec is what a cluster's Secret says beside its config.
//
// +kubebuilder:object:generate=false
type ClusterSpec struct {
	Server           string            `json:"server" pb:"1"`
	Name             string            `json:"name" pb:"2"`
	Namespaces       []string          `json:"namespaces,omitempty" pb:"6"`
	Shard            *int64            `json:"shard,omitempty" pb:"9"`
	ClusterResources bool              `json:"clusterResources,omitempty" pb:"10"`
	Project          string            `json:"project,omitempty" pb:"11"`
	Labels           map[string]string `json:"labels,omitempty" pb:"12"`
	Annotations      map[string]string `json:"annotations,omitempty" pb:"13"`
}

// Cluster is a destination as anyone may be shown it. It has no field for a credential.
//
// +kubebuilder:object:generate=false
type Cluster struct {
	ClusterSpec
	Config ShownClusterConfig `json:"config" pb:"3"`
	Info   ClusterInfo        `json:"info" pb:"8"`
	// Argo CD gives these two both here and in Info.
	ConnectionState ConnectionState `json:"connectionState" pb:"4"`
	ServerVersion   string          `json:"serverVersion,omitempty" pb:"5"`
}

// ShownClusterConfig is the part of a ClusterConfig that is no secret.
//
// +kubebuilder:object:generate=false
type ShownClusterConfig struct {
	TLS                TLSOptions `json:"tlsClientConfig" pb:"4"`
	DisableCompression bool       `json:"disableCompression,omitempty" pb:"7"`
	ProxyURL           string     `json:"proxyUrl,omitempty" pb:"8"`
}

// TLSOptions say how a cluster's certificate is checked.
//
// +kubebuilder:object:generate=false
type TLSOptions struct {
	Insecure   bool   `json:"insecure" pb:"1"`
	ServerName string `json:"serverName,omitempty" pb:"2"`
}

// ClusterInfo is what Headway has found out about a cluster.
//
// +kubebuilder:object:generate=false
type ClusterInfo struct {
	ConnectionState   ConnectionState `json:"connectionState" pb:"1"`
	ServerVersion     string          `json:"serverVersion,omitempty" pb:"2"`
	Cache             ClusterCache    `json:"cacheInfo,omitzero" pb:"3"`
	ApplicationsCount int64           `json:"applicationsCount" pb:"4"`
	APIVersions       []string        `json:"apiVersions,omitempty" pb:"5"`
}

// ClusterCache counts what Headway holds of a cluster.
//
// +kubebuilder:object:generate=false
type ClusterCache struct {
	Resources int64        `json:"resourcesCount,omitempty" pb:"1"`
	APIs      int64        `json:"apisCount,omitempty" pb:"2"`
	SyncedAt  *metav1.Time `json:"lastCacheSyncTime,omitempty" pb:"3"`
}

// NewCluster is a cluster to save. It holds credentials, and only ever goes into the engine.
//
// +kubebuilder:object:generate=false
type NewCluster struct {
	ClusterSpec
	Config ClusterConfig `json:"config" pb:"3"`
}

// ClusterConfig is the key "config" of a cluster's Secret.
//
// +kubebuilder:object:generate=false
type ClusterConfig struct {
	Username           string      `json:"username,omitempty" pb:"1"`
	Password           string      `json:"password,omitempty" pb:"2"`
	BearerToken        string      `json:"bearerToken,omitempty" pb:"3"`
	TLS                TLSConfig   `json:"tlsClientConfig" pb:"4"`
	AWS                *AWSConfig  `json:"awsAuthConfig,omitempty" pb:"5"`
	Exec               *ExecConfig `json:"execProviderConfig,omitempty" pb:"6"`
	DisableCompression bool        `json:"disableCompression,omitempty" pb:"7"`
	ProxyURL           string      `json:"proxyUrl,omitempty" pb:"8"`
}

// HasCredentials is false for a nil config.
func (c *ClusterConfig) HasCredentials() bool {
	return c != nil && (c.BearerToken != "" || c.Username != "" || len(c.TLS.CertData) > 0 || c.Exec != nil || c.AWS != nil)
}

// Shown leaves out the credentials. c may be nil.
func (c *ClusterConfig) Shown() ShownClusterConfig {
	if c == nil {
		return ShownClusterConfig{}
	}
	return ShownClusterConfig{TLS: c.TLS.TLSOptions, DisableCompression: c.DisableCompression, ProxyURL: Mask(c.ProxyURL)}
}

// TLSConfig has PEM data.
//
// +kubebuilder:object:generate=false
type TLSConfig struct {
	TLSOptions
	CertData []byte `json:"certData,omitempty" pb:"3"`
	KeyData  []byte `json:"keyData,omitempty" pb:"4"`
	CAData   []byte `json:"caData,omitempty" pb:"5"`
}

// AWSConfig names an EKS cluster.
//
// +kubebuilder:object:generate=false
type AWSConfig struct {
	ClusterName string `json:"clusterName,omitempty" pb:"1"`
	RoleARN     string `json:"roleARN,omitempty" pb:"2"`
	Profile     string `json:"profile,omitempty" pb:"3"`
}

// ExecConfig is a command that prints a cluster's credentials.
//
// +kubebuilder:object:generate=false
type ExecConfig struct {
	Command            string            `json:"command,omitempty" pb:"1"`
	Args               []string          `json:"args,omitempty" pb:"2"`
	Env                map[string]string `json:"env,omitempty" pb:"3"`
	APIVersion         string            `json:"apiVersion,omitempty" pb:"4"`
	InstallHint        string            `json:"installHint,omitempty" pb:"5"`
	ProvideClusterInfo bool              `json:"provideClusterInfo,omitempty" pb:"6"`
	Config             *JSON             `json:"config,omitempty" pb:"7"`
}
