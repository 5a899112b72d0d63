package api

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ApplicationStatus is what the controller last saw and did.
type ApplicationStatus struct {
	Sync                SyncStatus       `json:"sync,omitzero" pb:"2"`
	Health              HealthStatus     `json:"health,omitzero" pb:"3"`
	Resources           []ResourceStatus `json:"resources,omitempty" pb:"1"`
	OperationState      *OperationState  `json:"operationState,omitempty" pb:"7"`
	History             []HistoryEntry   `json:"history,omitempty" pb:"4"`
	Conditions          []Condition      `json:"conditions,omitempty" pb:"5"`
	ReconciledAt        *metav1.Time     `json:"reconciledAt,omitempty" pb:"6"`
	SourceType          SourceType       `json:"sourceType,omitempty" pb:"9"`
	SourceTypes         []SourceType     `json:"sourceTypes,omitempty" pb:"12"`
	Summary             Summary          `json:"summary,omitzero" pb:"10"`
	ControllerNamespace string           `json:"controllerNamespace,omitempty" pb:"13"`
	// ResourceHealthSource is empty when Resources carry their health, which is how Headway writes them.
	ResourceHealthSource string `json:"resourceHealthSource,omitempty" pb:"11"`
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
	Status     SyncCode   `json:"status" pb:"1"`
	Revision   string     `json:"revision,omitempty" pb:"3"`
	Revisions  []string   `json:"revisions,omitempty" pb:"4"`
	ComparedTo ComparedTo `json:"comparedTo,omitzero" pb:"2"`
}

// ComparedTo is the part of the spec that a verdict is about.
type ComparedTo struct {
	Destination       Destination        `json:"destination" pb:"2"`
	Source            *Source            `json:"source,omitempty" pb:"1"`
	Sources           []Source           `json:"sources,omitempty" pb:"3"`
	IgnoreDifferences []IgnoreDifference `json:"ignoreDifferences,omitempty" pb:"4"`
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
	Status             HealthCode   `json:"status,omitempty" pb:"1"`
	Message            string       `json:"message,omitempty" pb:"2"`
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty" pb:"3"`
}

// ResourceStatus is the verdict on one object of an app.
type ResourceStatus struct {
	Group                        string        `json:"group,omitempty" pb:"1"`
	Version                      string        `json:"version,omitempty" pb:"2"`
	Kind                         string        `json:"kind,omitempty" pb:"3"`
	Namespace                    string        `json:"namespace,omitempty" pb:"4"`
	Name                         string        `json:"name,omitempty" pb:"5"`
	Status                       SyncCode      `json:"status,omitempty" pb:"6"`
	Health                       *HealthStatus `json:"health,omitempty" pb:"7"`
	Hook                         bool          `json:"hook,omitempty" pb:"8"`
	RequiresPruning              bool          `json:"requiresPruning,omitempty" pb:"9"`
	RequiresDeletionConfirmation bool          `json:"requiresDeletionConfirmation,omitempty" pb:"11"`
	SyncWave                     int64         `json:"syncWave,omitempty" pb:"10"`
}

// HistoryEntry is a successful, whole, real sync, and so a target for rollback.
type HistoryEntry struct {
	ID              int64        `json:"id" pb:"5"`
	DeployedAt      metav1.Time  `json:"deployedAt" pb:"4"`
	DeployStartedAt *metav1.Time `json:"deployStartedAt,omitempty" pb:"7"`
	Revision        string       `json:"revision,omitempty" pb:"2"`
	Revisions       []string     `json:"revisions,omitempty" pb:"9"`
	Source          *Source      `json:"source,omitempty" pb:"6"`
	Sources         []Source     `json:"sources,omitempty" pb:"8"`
	InitiatedBy     Initiator    `json:"initiatedBy,omitzero" pb:"10"`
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
	// AutoRollbackWarning says when the app is rolled back automatically, or why it is not.
	AutoRollbackWarning ConditionType = "AutoRollbackWarning"
	// StatusCutWarning says that lists in the status were shortened to fit.
	StatusCutWarning ConditionType = "StatusCutWarning"
)

// IsError reports whether the condition is a fault rather than a warning.
func (t ConditionType) IsError() bool { return strings.HasSuffix(string(t), "Error") }

// Condition is a fault or a warning that holds now.
type Condition struct {
	Type               ConditionType `json:"type" pb:"1"`
	Message            string        `json:"message" pb:"2"`
	LastTransitionTime *metav1.Time  `json:"lastTransitionTime,omitempty" pb:"3"`
}

// ComparisonFailure says why the last comparison failed, or left something out. It is empty if it did neither.
func ComparisonFailure(conditions []Condition) string {
	for _, condition := range conditions {
		if condition.Type == ComparisonError || condition.Type == InvalidSpecError {
			return condition.Message
		}
	}
	return ""
}

// Summary lists what an app runs and where it can be reached.
type Summary struct {
	Images       []string `json:"images,omitempty" pb:"2"`
	ExternalURLs []string `json:"externalURLs,omitempty" pb:"1"`
	IsAppOfApps  bool     `json:"isAppOfApps,omitempty" pb:"3"`
}

// AllRevisions returns the revision of each source that was compared.
func (s *SyncStatus) AllRevisions() []string { return revisions(s.Revision, s.Revisions) }

// AllSources returns the sources that were deployed.
func (h *HistoryEntry) AllSources() []Source { return oneOrMany(h.Source, h.Sources) }

// AllRevisions returns the revision of each source that was deployed.
func (h *HistoryEntry) AllRevisions() []string { return revisions(h.Revision, h.Revisions) }
