package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppProject limits what its apps may deploy, from where, to where and when.
//
// +kubebuilder:resource:path=appprojects,shortName=appproj;appprojs
type AppProject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata" pb:"1"`

	Spec ProjectSpec `json:"spec" pb:"2"`
	// +optional
	Status ProjectStatus `json:"status,omitzero" pb:"3"`
}

// ProjectSpec holds a project's rules.
type ProjectSpec struct {
	Description                     string                      `json:"description,omitempty" pb:"3"`
	SourceRepos                     []string                    `json:"sourceRepos,omitempty" pb:"1"`
	SourceNamespaces                []string                    `json:"sourceNamespaces,omitempty" pb:"12"`
	Destinations                    []Destination               `json:"destinations,omitempty" pb:"2"`
	DestinationServiceAccounts      []DestinationServiceAccount `json:"destinationServiceAccounts,omitempty" pb:"14"`
	PermitOnlyProjectScopedClusters bool                        `json:"permitOnlyProjectScopedClusters,omitempty" pb:"13"`
	// ClusterResourceWhitelist allows nothing when it is empty.
	ClusterResourceWhitelist []KindPattern `json:"clusterResourceWhitelist,omitempty" pb:"5"`
	ClusterResourceBlacklist []KindPattern `json:"clusterResourceBlacklist,omitempty" pb:"11"`
	// NamespaceResourceWhitelist allows everything when it is absent.
	// +optional
	NamespaceResourceWhitelist []KindPattern      `json:"namespaceResourceWhitelist,omitzero" pb:"9"`
	NamespaceResourceBlacklist []KindPattern      `json:"namespaceResourceBlacklist,omitempty" pb:"6"`
	Roles                      []ProjectRole      `json:"roles,omitempty" pb:"4"`
	SyncWindows                []SyncWindow       `json:"syncWindows,omitempty" pb:"8"`
	OrphanedResources          *OrphanedResources `json:"orphanedResources,omitempty" pb:"7"`
	// SignatureKeys demands that the revision of each git source is signed by one of them.
	SignatureKeys []SignatureKey `json:"signatureKeys,omitempty" pb:"10"`
	// SourceIntegrity can demand signed commits too.
	SourceIntegrity *JSON `json:"sourceIntegrity,omitempty" pb:"15"`
}

// KindPattern matches objects by globs.
type KindPattern struct {
	// +optional
	Group string `json:"group" pb:"1"`
	// +optional
	Kind string `json:"kind" pb:"2"`
	Name string `json:"name,omitempty" pb:"3"`
}

// DestinationServiceAccount is the ServiceAccount that syncs impersonate at a destination.
type DestinationServiceAccount struct {
	Server                string `json:"server" pb:"1"`
	Namespace             string `json:"namespace,omitempty" pb:"2"`
	DefaultServiceAccount string `json:"defaultServiceAccount" pb:"3"`
}

// ProjectRole is a set of permissions inside one project.
type ProjectRole struct {
	Name        string      `json:"name" pb:"1"`
	Description string      `json:"description,omitempty" pb:"2"`
	Policies    []string    `json:"policies,omitempty" pb:"3"`
	Groups      []string    `json:"groups,omitempty" pb:"5"`
	JWTTokens   []RoleToken `json:"jwtTokens,omitempty" pb:"4"`
}

// RoleToken records an issued token. A token that is not listed is revoked.
type RoleToken struct {
	IssuedAt  int64  `json:"iat" pb:"1"`
	ExpiresAt int64  `json:"exp,omitempty" pb:"2"`
	ID        string `json:"id,omitempty" pb:"3"`
}

// SyncWindow is a recurring time in which syncs are allowed or denied.
type SyncWindow struct {
	Kind         string   `json:"kind,omitempty" pb:"1"`
	Schedule     string   `json:"schedule,omitempty" pb:"2"`
	Duration     string   `json:"duration,omitempty" pb:"3"`
	TimeZone     string   `json:"timeZone,omitempty" pb:"8"`
	Description  string   `json:"description,omitempty" pb:"10"`
	ManualSync   bool     `json:"manualSync,omitempty" pb:"7"`
	SyncOverrun  bool     `json:"syncOverrun,omitempty" pb:"11"`
	AndOperator  bool     `json:"andOperator,omitempty" pb:"9"`
	Applications []string `json:"applications,omitempty" pb:"4"`
	Namespaces   []string `json:"namespaces,omitempty" pb:"5"`
	Clusters     []string `json:"clusters,omitempty" pb:"6"`
}

// OrphanedResources asks for a report of objects in the destination namespace that no app tracks.
type OrphanedResources struct {
	Warn   *bool         `json:"warn,omitempty" pb:"1"`
	Ignore []KindPattern `json:"ignore,omitempty" pb:"2"`
}

// SignatureKey names a GnuPG key.
type SignatureKey struct {
	KeyID string `json:"keyID" pb:"1"`
}

// ProjectStatus lists issued tokens.
type ProjectStatus struct {
	JWTTokensByRole map[string]RoleTokens `json:"jwtTokensByRole,omitempty" pb:"1"`
}

// RoleTokens are the tokens of one role.
type RoleTokens struct {
	Items []RoleToken `json:"items,omitempty" pb:"1"`
}
