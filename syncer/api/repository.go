package api

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Repository is a repository or a credential template as anyone may be shown it. It has no field for a credential.
//
// +kubebuilder:object:generate=false
type Repository struct {
	Repo    string `json:"repo" pb:"1"`
	Type    string `json:"type,omitempty" pb:"11"`
	Name    string `json:"name,omitempty" pb:"12"`
	Project string `json:"project,omitempty" pb:"20"`
	// Username is not shown where it may be a token.
	Username        string          `json:"username,omitempty" pb:"2"`
	ConnectionState ConnectionState `json:"connectionState,omitzero" pb:"5"`
	InheritedCreds  bool            `json:"inheritedCreds,omitempty" pb:"13"`
	RepositoryOptions
	RepositoryIdentity
}

// RepositoryOptions say how a repository is reached. Their JSON names are the keys of its Secret.
//
// +kubebuilder:object:generate=false
type RepositoryOptions struct {
	InsecureIgnoreHostKey bool   `json:"insecureIgnoreHostKey,omitempty" pb:"6"`
	Insecure              bool   `json:"insecure,omitempty" pb:"7"`
	EnableLFS             bool   `json:"enableLfs,omitempty" pb:"8"`
	EnableOCI             bool   `json:"enableOCI,omitempty" pb:"14"`
	Proxy                 string `json:"proxy,omitempty" pb:"19"`
	ForceHTTPBasicAuth    bool   `json:"forceHttpBasicAuth,omitempty" pb:"22"`
	NoProxy               string `json:"noProxy,omitempty" pb:"23"`
	InsecureOCIForceHTTP  bool   `json:"insecureOCIForceHttp,omitempty" pb:"26"`
	Depth                 int64  `json:"depth,omitempty" pb:"27"`
	NoCacheWarming        bool   `json:"webhookManifestCacheWarmDisabled,omitempty" pb:"28"`
}

// RepositoryIdentity names a GitHub App or an Azure identity. Its JSON names are keys of the Secret.
//
// +kubebuilder:object:generate=false
type RepositoryIdentity struct {
	GitHubAppID                int64  `json:"githubAppID,omitempty" pb:"16"`
	GitHubAppInstallationID    int64  `json:"githubAppInstallationID,omitempty" pb:"17"`
	GitHubAppEnterpriseBaseURL string `json:"githubAppEnterpriseBaseUrl,omitempty" pb:"18"`
	UseAzureWorkloadIdentity   bool   `json:"useAzureWorkloadIdentity,omitempty" pb:"24"`
	AzureClientID              string `json:"azureServicePrincipalClientId,omitempty" pb:"29"`
	AzureTenantID              string `json:"azureServicePrincipalTenantId,omitempty" pb:"31"`
	AzureEndpoint              string `json:"azureActiveDirectoryEndpoint,omitempty" pb:"32"`
}

// NewRepository is a repository or a template to save. It holds credentials, and only ever goes into the engine.
//
// +kubebuilder:object:generate=false
type NewRepository struct {
	Repository
	Password             string `json:"password,omitempty" pb:"3"`
	SSHPrivateKey        string `json:"sshPrivateKey,omitempty" pb:"4"`
	TLSClientCertData    string `json:"tlsClientCertData,omitempty" pb:"9"`
	TLSClientCertKey     string `json:"tlsClientCertKey,omitempty" pb:"10"`
	GitHubAppPrivateKey  string `json:"githubAppPrivateKey,omitempty" pb:"15"`
	GCPServiceAccountKey string `json:"gcpServiceAccountKey,omitempty" pb:"21"`
	BearerToken          string `json:"bearerToken,omitempty" pb:"25"`
	AzureClientSecret    string `json:"azureServicePrincipalClientSecret,omitempty" pb:"30"`
}

// ConnectionState is how calls to a repository or a cluster have gone.
//
// +kubebuilder:object:generate=false
type ConnectionState struct {
	// Status is Successful, Failed or Unknown.
	Status      string       `json:"status" pb:"1"`
	Message     string       `json:"message,omitempty" pb:"2"`
	AttemptedAt *metav1.Time `json:"attemptedAt,omitempty" pb:"3"`
}

// Certificate is a host's TLS certificate, or one of its SSH keys.
//
// +kubebuilder:object:generate=false
type Certificate struct {
	ServerName string `json:"serverName" pb:"1"`
	// Type is "https" or "ssh", and SubType the algorithm of the key.
	Type    string `json:"certType" pb:"2"`
	SubType string `json:"certSubType" pb:"3"`
	Data    []byte `json:"certData,omitempty" pb:"4"`
	// Info is a certificate's subject, or a key's fingerprint.
	Info string `json:"certInfo" pb:"5"`
}

// GPGKey is a public key that commits may be signed with.
//
// +kubebuilder:object:generate=false
type GPGKey struct {
	KeyID       string `json:"keyID" pb:"1"`
	Fingerprint string `json:"fingerprint,omitempty" pb:"2"`
	Owner       string `json:"owner,omitempty" pb:"3"`
	Trust       string `json:"trust,omitempty" pb:"4"`
	SubType     string `json:"subType,omitempty" pb:"5"`
	KeyData     string `json:"keyData,omitempty" pb:"6"`
}

var ecrHost = regexp.MustCompile(`\d{12}\.dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?`)

// ECRRegion returns the region of a host that is a registry of AWS, and else "".
func ECRRegion(host string) string {
	if found := ecrHost.FindStringSubmatch(host); found != nil && found[0] == host {
		return found[1]
	}
	return ""
}

// BorrowsIdentity reports whether the repository may be reached as Headway's own pod, rather than with what its Secret holds.
// A Google key of any other type than a service account's names files or programs of the pod.
func (r NewRepository) BorrowsIdentity() bool {
	var key struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal([]byte(r.GCPServiceAccountKey), &key) // Then it is no service account's.
	address, err := url.PathUnescape(strings.ToLower(r.Repo))
	return r.UseAzureWorkloadIdentity || r.GCPServiceAccountKey != "" && key.Type != "service_account" ||
		r.Password == "" && (err != nil || ecrHost.MatchString(address))
}
