package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppProject limits what its apps may deploy, from where, to where and when.
//
// +kubebuilder:resource:path=appprojects,shortName=appproj;appprojs
type AppProject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec ProjectSpec `json:"spec"`
	// +optional
	Status ProjectStatus `json:"status,omitzero"`
}

// ProjectSpec holds a project's rules.
type ProjectSpec struct {
	Description                     string                      `json:"description,omitempty"`
	SourceRepos                     []string                    `json:"sourceRepos,omitempty"`
	SourceNamespaces                []string                    `json:"sourceNamespaces,omitempty"`
	Destinations                    []Destination               `json:"destinations,omitempty"`
	DestinationServiceAccounts      []DestinationServiceAccount `json:"destinationServiceAccounts,omitempty"`
	PermitOnlyProjectScopedClusters bool                        `json:"permitOnlyProjectScopedClusters,omitempty"`
	// ClusterResourceWhitelist allows nothing when it is empty.
	ClusterResourceWhitelist []KindPattern `json:"clusterResourceWhitelist,omitempty"`
	ClusterResourceBlacklist []KindPattern `json:"clusterResourceBlacklist,omitempty"`
	// NamespaceResourceWhitelist allows everything when it is absent.
	// +optional
	NamespaceResourceWhitelist []KindPattern      `json:"namespaceResourceWhitelist,omitzero"`
	NamespaceResourceBlacklist []KindPattern      `json:"namespaceResourceBlacklist,omitempty"`
	Roles                      []ProjectRole      `json:"roles,omitempty"`
	SyncWindows                []SyncWindow       `json:"syncWindows,omitempty"`
	OrphanedResources          *OrphanedResources `json:"orphanedResources,omitempty"`
	// SignatureKeys demands signed commits, which Headway cannot check, so it blocks every sync.
	SignatureKeys []SignatureKey `json:"signatureKeys,omitempty"`
	// SourceIntegrity can demand signed commits too.
	SourceIntegrity *JSON `json:"sourceIntegrity,omitempty"`
}

// KindPattern matches objects by globs.
type KindPattern struct {
	// +optional
	Group string `json:"group"`
	// +optional
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
}

// DestinationServiceAccount is the ServiceAccount that syncs impersonate at a destination.
type DestinationServiceAccount struct {
	Server                string `json:"server"`
	Namespace             string `json:"namespace,omitempty"`
	DefaultServiceAccount string `json:"defaultServiceAccount"`
}

// ProjectRole is a set of permissions inside one project.
type ProjectRole struct {
	Name        string      `json:"name"`
	Description string      `json:"description,omitempty"`
	Policies    []string    `json:"policies,omitempty"`
	Groups      []string    `json:"groups,omitempty"`
	JWTTokens   []RoleToken `json:"jwtTokens,omitempty"`
}

// RoleToken records an issued token. A token that is not listed is revoked.
type RoleToken struct {
	IssuedAt  int64  `json:"iat"`
	ExpiresAt int64  `json:"exp,omitempty"`
	ID        string `json:"id,omitempty"`
}

// SyncWindow is a recurring time in which syncs are allowed or denied.
type SyncWindow struct {
	Kind         string   `json:"kind,omitempty"`
	Schedule     string   `json:"schedule,omitempty"`
	Duration     string   `json:"duration,omitempty"`
	TimeZone     string   `json:"timeZone,omitempty"`
	Description  string   `json:"description,omitempty"`
	ManualSync   bool     `json:"manualSync,omitempty"`
	SyncOverrun  bool     `json:"syncOverrun,omitempty"`
	AndOperator  bool     `json:"andOperator,omitempty"`
	Applications []string `json:"applications,omitempty"`
	Namespaces   []string `json:"namespaces,omitempty"`
	Clusters     []string `json:"clusters,omitempty"`
}

// OrphanedResources asks for a report of objects in the destination namespace that no app tracks.
type OrphanedResources struct {
	Warn   *bool         `json:"warn,omitempty"`
	Ignore []KindPattern `json:"ignore,omitempty"`
}

// SignatureKey names a GnuPG key.
type SignatureKey struct {
	KeyID string `json:"keyID"`
}

// ProjectStatus lists issued tokens.
type ProjectStatus struct {
	JWTTokensByRole map[string]RoleTokens `json:"jwtTokensByRole,omitempty"`
}

// RoleTokens are the tokens of one role.
type RoleTokens struct {
	Items []RoleToken `json:"items,omitempty"`
}
