package api

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ApplicationStatus is what the controller last saw and did.
type ApplicationStatus struct {
	Sync                SyncStatus       `json:"sync,omitzero"`
	Health              HealthStatus     `json:"health,omitzero"`
	Resources           []ResourceStatus `json:"resources,omitempty"`
	OperationState      *OperationState  `json:"operationState,omitempty"`
	History             []HistoryEntry   `json:"history,omitempty"`
	Conditions          []Condition      `json:"conditions,omitempty"`
	ReconciledAt        *metav1.Time     `json:"reconciledAt,omitempty"`
	SourceType          SourceType       `json:"sourceType,omitempty"`
	SourceTypes         []SourceType     `json:"sourceTypes,omitempty"`
	Summary             Summary          `json:"summary,omitzero"`
	ControllerNamespace string           `json:"controllerNamespace,omitempty"`
	// ResourceHealthSource is empty when Resources carry their health, which is how Headway writes them.
	ResourceHealthSource string `json:"resourceHealthSource,omitempty"`
}

// SyncCode says whether live state equals desired state.
type SyncCode string

// The sync codes.
const (
	Synced      SyncCode = "Synced"
	OutOfSync   SyncCode = "OutOfSync"
	SyncUnknown SyncCode = "Unknown"
)

// SyncStatus is the verdict of the last comparison.
type SyncStatus struct {
	Status     SyncCode   `json:"status"`
	Revision   string     `json:"revision,omitempty"`
	Revisions  []string   `json:"revisions,omitempty"`
	ComparedTo ComparedTo `json:"comparedTo,omitzero"`
}

// ComparedTo is the part of the spec that a verdict is about.
type ComparedTo struct {
	Destination       Destination        `json:"destination"`
	Source            *Source            `json:"source,omitempty"`
	Sources           []Source           `json:"sources,omitempty"`
	IgnoreDifferences []IgnoreDifference `json:"ignoreDifferences,omitempty"`
}

// HealthCode says whether an object works. The empty code means that its kind has no health.
type HealthCode string

// The health codes, from best to worst.
const (
	Healthy       HealthCode = "Healthy"
	Suspended     HealthCode = "Suspended"
	Progressing   HealthCode = "Progressing"
	Missing       HealthCode = "Missing"
	Degraded      HealthCode = "Degraded"
	HealthUnknown HealthCode = "Unknown"
)

var healthOrder = []HealthCode{Healthy, Suspended, Progressing, Missing, Degraded, HealthUnknown}

// WorseThan reports whether h would lower an app whose health is other.
func (h HealthCode) WorseThan(other HealthCode) bool {
	return slices.Index(healthOrder, h) > slices.Index(healthOrder, other)
}

// HealthStatus is a health code with its reason.
type HealthStatus struct {
	Status             HealthCode   `json:"status,omitempty"`
	Message            string       `json:"message,omitempty"`
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`
}

// ResourceStatus is the verdict on one object of an app.
type ResourceStatus struct {
	Group                        string        `json:"group,omitempty"`
	Version                      string        `json:"version,omitempty"`
	Kind                         string        `json:"kind,omitempty"`
	Namespace                    string        `json:"namespace,omitempty"`
	Name                         string        `json:"name,omitempty"`
	Status                       SyncCode      `json:"status,omitempty"`
	Health                       *HealthStatus `json:"health,omitempty"`
	Hook                         bool          `json:"hook,omitempty"`
	RequiresPruning              bool          `json:"requiresPruning,omitempty"`
	RequiresDeletionConfirmation bool          `json:"requiresDeletionConfirmation,omitempty"`
	SyncWave                     int64         `json:"syncWave,omitempty"`
}

// HistoryEntry is a successful, whole, real sync, and so a target for rollback.
type HistoryEntry struct {
	ID              int64        `json:"id"`
	DeployedAt      metav1.Time  `json:"deployedAt"`
	DeployStartedAt *metav1.Time `json:"deployStartedAt,omitempty"`
	Revision        string       `json:"revision,omitempty"`
	Revisions       []string     `json:"revisions,omitempty"`
	Source          *Source      `json:"source,omitempty"`
	Sources         []Source     `json:"sources,omitempty"`
	InitiatedBy     Initiator    `json:"initiatedBy,omitzero"`
}

// ConditionType names a fault or a warning on an app.
type ConditionType string

// Argo CD's condition types.
const (
	ComparisonError         ConditionType = "ComparisonError"
	InvalidSpecError        ConditionType = "InvalidSpecError"
	SyncError               ConditionType = "SyncError"
	DeletionError           ConditionType = "DeletionError"
	UnknownError            ConditionType = "UnknownError"
	SharedResourceWarning   ConditionType = "SharedResourceWarning"
	RepeatedResourceWarning ConditionType = "RepeatedResourceWarning"
	ExcludedResourceWarning ConditionType = "ExcludedResourceWarning"
	OrphanedResourceWarning ConditionType = "OrphanedResourceWarning"
)

// Headway's own condition types.
const (
	// DependencyError is a cycle, or an unknown name, in AnnotationDependsOn.
	DependencyError ConditionType = "DependencyError"
	// ManifestWarning is a manifest or an option that was fixed or skipped.
	ManifestWarning ConditionType = "ManifestWarning"
	// ComparisonWarning is a verdict that is less sure than usual, or a field that keeps drifting.
	ComparisonWarning ConditionType = "ComparisonWarning"
	// SyncHeldWarning says why auto-sync does not start.
	SyncHeldWarning ConditionType = "SyncHeldWarning"
	// StatusCutWarning says that lists in the status were shortened to fit.
	StatusCutWarning ConditionType = "StatusCutWarning"
)

// IsError reports whether the condition is a fault rather than a warning.
func (t ConditionType) IsError() bool { return strings.HasSuffix(string(t), "Error") }

// Condition is a fault or a warning that holds now.
type Condition struct {
	Type               ConditionType `json:"type"`
	Message            string        `json:"message"`
	LastTransitionTime *metav1.Time  `json:"lastTransitionTime,omitempty"`
}

// Summary lists what an app runs and where it can be reached.
type Summary struct {
	Images       []string `json:"images,omitempty"`
	ExternalURLs []string `json:"externalURLs,omitempty"`
	IsAppOfApps  bool     `json:"isAppOfApps,omitempty"`
}

// AllRevisions returns the revision of each source that was compared.
func (s *SyncStatus) AllRevisions() []string { return revisions(s.Revision, s.Revisions) }

// AllSources returns the sources that were deployed.
func (h *HistoryEntry) AllSources() []Source { return oneOrMany(h.Source, h.Sources) }

// AllRevisions returns the revision of each source that was deployed.
func (h *HistoryEntry) AllRevisions() []string { return revisions(h.Revision, h.Revisions) }
