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
	metav1.ObjectMeta `json:"metadata" pb:"1"`

	Spec ApplicationSpec `json:"spec" pb:"2"`
	// Operation asks for a sync. The controller removes it when the sync has ended.
	Operation *Operation `json:"operation,omitempty" pb:"4"`
	// Status is written by the controller.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +mapType=atomic
	Status ApplicationStatus `json:"status,omitzero" pb:"3"`
}

// ApplicationSpec says what to deploy, where, and under which policy.
type ApplicationSpec struct {
	Project     string      `json:"project" pb:"3"`
	Destination Destination `json:"destination" pb:"2"`
	Source      *Source     `json:"source,omitempty" pb:"1"`
	// Sources, when not empty, hides Source.
	Sources           []Source           `json:"sources,omitempty" pb:"8"`
	SyncPolicy        *SyncPolicy        `json:"syncPolicy,omitempty" pb:"4"`
	IgnoreDifferences []IgnoreDifference `json:"ignoreDifferences,omitempty" pb:"5"`
	Info              []Info             `json:"info,omitempty" pb:"6"`
	// RevisionHistoryLimit is how many entries status.history keeps. The default is 10.
	RevisionHistoryLimit *int64 `json:"revisionHistoryLimit,omitempty" pb:"7"`
	// SourceHydrator is kept only so that it can be refused by name.
	SourceHydrator *JSON `json:"sourceHydrator,omitempty" pb:"9"`
}

// Destination is a cluster, by server or by name, and the namespace for objects that lack one.
type Destination struct {
	Server    string `json:"server,omitempty" pb:"1"`
	Name      string `json:"name,omitempty" pb:"3"`
	Namespace string `json:"namespace,omitempty" pb:"2"`
}

// SyncPolicy says when and how an app is synced.
type SyncPolicy struct {
	Automated                *Automated         `json:"automated,omitempty" pb:"1"`
	SyncOptions              SyncOptions        `json:"syncOptions,omitempty" pb:"2"`
	Retry                    *Retry             `json:"retry,omitempty" pb:"3"`
	ManagedNamespaceMetadata *NamespaceMetadata `json:"managedNamespaceMetadata,omitempty" pb:"4"`
}

// Automated turns auto-sync on by being present, unless Enabled is false.
type Automated struct {
	Enabled    *bool `json:"enabled,omitempty" pb:"4"`
	Prune      bool  `json:"prune,omitempty" pb:"1"`
	SelfHeal   bool  `json:"selfHeal,omitempty" pb:"2"`
	AllowEmpty bool  `json:"allowEmpty,omitempty" pb:"3"`
}

// Retry says how often a failed sync is tried again.
type Retry struct {
	// Limit is the number of retries. A negative one is endless.
	Limit   int64    `json:"limit,omitempty" pb:"1"`
	Backoff *Backoff `json:"backoff,omitempty" pb:"2"`
	// Refresh makes each retry resolve the revision again.
	Refresh bool `json:"refresh,omitempty" pb:"3"`
}

// Backoff is the pause between retries. A duration with no unit is seconds.
type Backoff struct {
	Duration    string `json:"duration,omitempty" pb:"1"`
	Factor      *int64 `json:"factor,omitempty" pb:"2"`
	MaxDuration string `json:"maxDuration,omitempty" pb:"3"`
}

// NamespaceMetadata is put on the destination namespace under CreateNamespace=true.
type NamespaceMetadata struct {
	Labels      map[string]string `json:"labels,omitempty" pb:"1"`
	Annotations map[string]string `json:"annotations,omitempty" pb:"2"`
}

// IgnoreDifference names fields that never make an object OutOfSync.
type IgnoreDifference struct {
	Group                 string   `json:"group,omitempty" pb:"1"`
	Kind                  string   `json:"kind" pb:"2"`
	Name                  string   `json:"name,omitempty" pb:"3"`
	Namespace             string   `json:"namespace,omitempty" pb:"4"`
	JSONPointers          []string `json:"jsonPointers,omitempty" pb:"5"`
	JQPathExpressions     []string `json:"jqPathExpressions,omitempty" pb:"6"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty" pb:"7"`
}

// Info is a named value.
type Info struct {
	Name  string `json:"name" pb:"1"`
	Value string `json:"value" pb:"2"`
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
