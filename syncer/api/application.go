package api

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Application ties manifests in a repository to a place in a cluster.
//
// +kubebuilder:resource:path=applications,shortName=app;apps
// +kubebuilder:printcolumn:name="Sync Status",type=string,JSONPath=`.status.sync.status`
// +kubebuilder:printcolumn:name="Health Status",type=string,JSONPath=`.status.health.status`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.sync.revision`,priority=10
// +kubebuilder:printcolumn:name="Project",type=string,JSONPath=`.spec.project`,priority=10
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec ApplicationSpec `json:"spec"`
	// Operation asks for a sync. The controller removes it when the sync has ended.
	Operation *Operation `json:"operation,omitempty"`
	// Status is written by the controller.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +mapType=atomic
	Status ApplicationStatus `json:"status,omitzero"`
}

// ApplicationSpec says what to deploy, where, and under which policy.
type ApplicationSpec struct {
	Project     string      `json:"project"`
	Destination Destination `json:"destination"`
	Source      *Source     `json:"source,omitempty"`
	// Sources, when not empty, hides Source.
	Sources           []Source           `json:"sources,omitempty"`
	SyncPolicy        *SyncPolicy        `json:"syncPolicy,omitempty"`
	IgnoreDifferences []IgnoreDifference `json:"ignoreDifferences,omitempty"`
	Info              []Info             `json:"info,omitempty"`
	// RevisionHistoryLimit is how many entries status.history keeps. The default is 10.
	RevisionHistoryLimit *int64 `json:"revisionHistoryLimit,omitempty"`
	// SourceHydrator is kept only so that it can be refused by name.
	SourceHydrator *JSON `json:"sourceHydrator,omitempty"`
}

// Destination is a cluster, by server or by name, and the namespace for objects that lack one.
type Destination struct {
	Server    string `json:"server,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// SyncPolicy says when and how an app is synced.
type SyncPolicy struct {
	Automated                *Automated         `json:"automated,omitempty"`
	SyncOptions              SyncOptions        `json:"syncOptions,omitempty"`
	Retry                    *Retry             `json:"retry,omitempty"`
	ManagedNamespaceMetadata *NamespaceMetadata `json:"managedNamespaceMetadata,omitempty"`
}

// Automated turns auto-sync on by being present, unless Enabled is false.
type Automated struct {
	Enabled    *bool `json:"enabled,omitempty"`
	Prune      bool  `json:"prune,omitempty"`
	SelfHeal   bool  `json:"selfHeal,omitempty"`
	AllowEmpty bool  `json:"allowEmpty,omitempty"`
}

// Retry says how often a failed sync is tried again.
type Retry struct {
	// Limit is the number of retries. A negative one is endless.
	Limit   int64    `json:"limit,omitempty"`
	Backoff *Backoff `json:"backoff,omitempty"`
	// Refresh makes each retry resolve the revision again.
	Refresh bool `json:"refresh,omitempty"`
}

// Backoff is the pause between retries. A duration with no unit is seconds.
type Backoff struct {
	Duration    string `json:"duration,omitempty"`
	Factor      *int64 `json:"factor,omitempty"`
	MaxDuration string `json:"maxDuration,omitempty"`
}

// NamespaceMetadata is put on the destination namespace under CreateNamespace=true.
type NamespaceMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// IgnoreDifference names fields that never make an object OutOfSync.
type IgnoreDifference struct {
	Group                 string   `json:"group,omitempty"`
	Kind                  string   `json:"kind"`
	Name                  string   `json:"name,omitempty"`
	Namespace             string   `json:"namespace,omitempty"`
	JSONPointers          []string `json:"jsonPointers,omitempty"`
	JQPathExpressions     []string `json:"jqPathExpressions,omitempty"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty"`
}

// Info is a named value.
type Info struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// SyncOptions are Key=value strings, matched exactly.
type SyncOptions []string

// Has reports whether option, such as "Prune=false", is set.
func (o SyncOptions) Has(option string) bool { return slices.Contains(o, option) }

// Value returns what the first option with this key is set to.
func (o SyncOptions) Value(key string) string {
	for _, option := range o {
		if value, ok := strings.CutPrefix(option, key+"="); ok {
			return value
		}
	}
	return ""
}

// ProjectName returns the app's project, with the default filled in.
func (s *ApplicationSpec) ProjectName() string { return cmp.Or(s.Project, DefaultProject) }

// AllSources returns the sources in effect, whichever field holds them.
func (s *ApplicationSpec) AllSources() []Source { return oneOrMany(s.Source, s.Sources) }

// MultiSource reports whether status uses the plural fields for this app.
func (s *ApplicationSpec) MultiSource() bool { return len(s.Sources) > 0 }

// Policy returns the sync policy, or an empty one.
func (s *ApplicationSpec) Policy() SyncPolicy {
	if s.SyncPolicy == nil {
		return SyncPolicy{}
	}
	return *s.SyncPolicy
}

// AutoSync returns the auto-sync settings, or nil when auto-sync is off.
func (s *ApplicationSpec) AutoSync() *Automated {
	auto := s.Policy().Automated
	if auto == nil || (auto.Enabled != nil && !*auto.Enabled) {
		return nil
	}
	return auto
}

// ID is the name that an app goes by in tracking annotations, URLs and history: its
// own inside the control namespace, and namespace_name elsewhere.
func (a *Application) ID(controlNamespace string) string {
	if a.Namespace == "" || a.Namespace == controlNamespace {
		return a.Name
	}
	return a.Namespace + "_" + a.Name
}

func oneOrMany[T any](one *T, many []T) []T {
	if len(many) > 0 || one == nil {
		return many
	}
	return []T{*one}
}

func revisions(one string, many []string) []string {
	if one == "" {
		return many
	}
	return oneOrMany(&one, many)
}
