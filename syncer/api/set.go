package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Annotations on an ApplicationSet.
const (
	// AnnotationSetRefresh runs every generator now, and is then removed.
	AnnotationSetRefresh = "argocd.argoproj.io/application-set-refresh"
	// AnnotationMassDeletion is "allow" to turn the guard off, or the code of one held deletion to confirm it.
	AnnotationMassDeletion = "headway/mass-deletion"
	// AnnotationMassDeletionBy is that code, a space, and who confirmed it.
	AnnotationMassDeletionBy = "headway/mass-deletion-by"
)

// ApplicationSet makes an Application from a template for each result of its generators.
//
// +kubebuilder:resource:path=applicationsets,shortName=appset;appsets
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Apps",type=integer,JSONPath=`.status.resourcesCount`
// +kubebuilder:printcolumn:name="Health",type=string,JSONPath=`.status.health.status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ApplicationSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata" pb:"1"`

	Spec SetSpec `json:"spec" pb:"2"`
	// +optional
	Status SetStatus `json:"status,omitzero" pb:"3"`
}

// SetSpec says which apps to make, and how far they are kept so.
type SetSpec struct {
	// Generators are checked when they run, so that one Headway lacks is refused by name rather than pruned.
	Generators []JSON      `json:"generators" pb:"2"`
	Template   SetTemplate `json:"template" pb:"3"`
	// TemplatePatch is rendered as one text, read as YAML and merged into each app.
	TemplatePatch     string   `json:"templatePatch,omitempty" pb:"10"`
	GoTemplate        bool     `json:"goTemplate,omitempty" pb:"1"`
	GoTemplateOptions []string `json:"goTemplateOptions,omitempty" pb:"7"`
	// +optional
	SyncPolicy SetSyncPolicy `json:"syncPolicy,omitzero" pb:"4"`
	// +optional
	Strategy SetStrategy `json:"strategy,omitzero" pb:"5"`
	// +optional
	PreservedFields              PreservedFields       `json:"preservedFields,omitzero" pb:"6"`
	IgnoreApplicationDifferences []IgnoreAppDifference `json:"ignoreApplicationDifferences,omitempty" pb:"9"`
	// ApplyNestedSelectors has no effect: selectors apply at every depth.
	ApplyNestedSelectors bool `json:"applyNestedSelectors,omitempty" pb:"8"`
}

// SetTemplate is an Application whose strings may hold parameters.
type SetTemplate struct {
	Metadata TemplateMetadata `json:"metadata" pb:"1"`
	Spec     ApplicationSpec  `json:"spec" pb:"2"`
}

// TemplateMetadata is the metadata that a set gives its apps.
type TemplateMetadata struct {
	Name string `json:"name,omitempty" pb:"1"`
	// Namespace has no effect: apps are made in the namespace of their set.
	Namespace   string            `json:"namespace,omitempty" pb:"2"`
	Labels      map[string]string `json:"labels,omitempty" pb:"3"`
	Annotations map[string]string `json:"annotations,omitempty" pb:"4"`
	Finalizers  []string          `json:"finalizers,omitempty" pb:"5"`
}

// SetSyncPolicy limits what a set does to its apps.
type SetSyncPolicy struct {
	// PreserveResourcesOnDeletion leaves the resources finalizer off the apps.
	PreserveResourcesOnDeletion bool `json:"preserveResourcesOnDeletion,omitempty" pb:"1"`
	// +kubebuilder:validation:Enum=create-only;create-update;create-delete;sync
	ApplicationsSync string `json:"applicationsSync,omitempty" pb:"2"`
}

// Updates reports whether the set may change an app that exists.
func (p SetSyncPolicy) Updates() bool {
	return p.ApplicationsSync != "create-only" && p.ApplicationsSync != "create-delete"
}

// Deletes reports whether the set may delete an app.
func (p SetSyncPolicy) Deletes() bool {
	return p.ApplicationsSync != "create-only" && p.ApplicationsSync != "create-update"
}

// SetStrategy is the order in which a set's apps are synced and deleted.
type SetStrategy struct {
	// Type is AllAtOnce, the default, or RollingSync.
	Type string `json:"type,omitempty" pb:"1"`
	// +optional
	RollingSync RollingSync `json:"rollingSync,omitzero" pb:"2"`
	// DeletionOrder is AllAtOnce, the default, or Reverse.
	DeletionOrder string `json:"deletionOrder,omitempty" pb:"3"`
}

// Rolling reports whether the set starts its apps' syncs, step by step.
func (s *SetStrategy) Rolling() bool { return s.Type == "RollingSync" }

// RollingSync lists the steps of a rollout.
type RollingSync struct {
	Steps []RolloutStep `json:"steps,omitempty" pb:"1"`
}

// RolloutStep picks apps by their labels.
type RolloutStep struct {
	MatchExpressions []MatchExpression `json:"matchExpressions,omitempty" pb:"1"`
	// MaxUpdate is how many of the step's apps update at a time, as a count or a percentage. The default is all.
	MaxUpdate *intstr.IntOrString `json:"maxUpdate,omitempty" pb:"2"`
}

// MatchExpression tests a label with the operator In or NotIn.
type MatchExpression struct {
	Key      string   `json:"key,omitempty" pb:"1"`
	Operator string   `json:"operator,omitempty" pb:"2"`
	Values   []string `json:"values,omitempty" pb:"3"`
}

// PreservedFields are keys that a set leaves as it finds them on an app.
type PreservedFields struct {
	Annotations []string `json:"annotations,omitempty" pb:"1"`
	Labels      []string `json:"labels,omitempty" pb:"2"`
}

// IgnoreAppDifference names fields that a set does not update, on one app or, without a Name, on all.
type IgnoreAppDifference struct {
	Name              string   `json:"name,omitempty" pb:"1"`
	JSONPointers      []string `json:"jsonPointers,omitempty" pb:"2"`
	JQPathExpressions []string `json:"jqPathExpressions,omitempty" pb:"3"`
}

// SetStatus is what the controller last saw and did.
type SetStatus struct {
	Conditions []SetCondition `json:"conditions,omitempty" pb:"1"`
	// ApplicationStatus is each app's place in a rollout.
	ApplicationStatus []RolloutStatus `json:"applicationStatus,omitempty" pb:"2"`
	// Resources are the set's apps. The list is cut when ResourcesCount is larger.
	Resources      []ResourceStatus `json:"resources,omitempty" pb:"3"`
	ResourcesCount int64            `json:"resourcesCount,omitempty" pb:"4"`
	// +optional
	Health HealthStatus `json:"health,omitzero" pb:"5"`
}

// SetConditionType names something that is true or false of a set.
type SetConditionType string

// Argo CD's condition types, and then Headway's own.
const (
	ErrorOccurred        SetConditionType = "ErrorOccurred"
	ParametersGenerated  SetConditionType = "ParametersGenerated"
	ResourcesUpToDate    SetConditionType = "ResourcesUpToDate"
	RolloutProgressing   SetConditionType = "RolloutProgressing"
	InvalidRolloutConfig SetConditionType = "InvalidRolloutConfig"
	// DeletionHeld is present while a mass deletion waits for a person.
	DeletionHeld SetConditionType = "DeletionHeld"
	// WaitingForDeletion is present while an app of the set is being deleted, and says what that waits for.
	WaitingForDeletion SetConditionType = "WaitingForDeletion"
)

// SetCondition is one verdict on a set.
type SetCondition struct {
	Type               SetConditionType       `json:"type" pb:"1"`
	Status             metav1.ConditionStatus `json:"status" pb:"4"`
	Reason             string                 `json:"reason" pb:"5"`
	Message            string                 `json:"message" pb:"2"`
	LastTransitionTime *metav1.Time           `json:"lastTransitionTime,omitempty" pb:"3"`
}

// Condition returns the condition of this type, or an empty one.
func (s *SetStatus) Condition(kind SetConditionType) SetCondition {
	for _, condition := range s.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return SetCondition{}
}

// RolloutCode is how far an app has come in a rollout.
type RolloutCode string

// The rollout codes. Pending is an app whose sync was asked for and has not begun.
const (
	RolloutWaiting RolloutCode = "Waiting"
	RolloutPending RolloutCode = "Pending"
	RolloutRunning RolloutCode = "Progressing"
	RolloutHealthy RolloutCode = "Healthy"
)

// RolloutStatus is one app's place in a rollout.
type RolloutStatus struct {
	Application string      `json:"application" pb:"1"`
	Status      RolloutCode `json:"status" pb:"4"`
	// Step counts from "1", and is "-1" for an app in no step.
	Step               string       `json:"step" pb:"5"`
	Message            string       `json:"message" pb:"3"`
	TargetRevisions    []string     `json:"targetRevisions" pb:"6"`
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty" pb:"2"`
}
