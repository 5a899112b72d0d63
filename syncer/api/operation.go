package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Operation asks for a sync. Options and retry are read from it alone, never from the sync policy.
type Operation struct {
	Sync *SyncOperation `json:"sync,omitempty" pb:"1"`
	// +optional
	InitiatedBy Initiator `json:"initiatedBy,omitzero" pb:"2"`
	Info        []Info    `json:"info,omitempty" pb:"3"`
	// +optional
	Retry Retry `json:"retry,omitzero" pb:"4"`
}

// Initiator is who or what started an operation.
type Initiator struct {
	Username  string `json:"username,omitempty" pb:"1"`
	Automated bool   `json:"automated,omitempty" pb:"2"`
}

// SyncOperation says what to sync. An empty revision or source means the spec's.
type SyncOperation struct {
	Revision     string        `json:"revision,omitempty" pb:"1"`
	Revisions    []string      `json:"revisions,omitempty" pb:"11"`
	Source       *Source       `json:"source,omitempty" pb:"7"`
	Sources      []Source      `json:"sources,omitempty" pb:"10"`
	Prune        bool          `json:"prune,omitempty" pb:"2"`
	DryRun       bool          `json:"dryRun,omitempty" pb:"3"`
	SyncOptions  SyncOptions   `json:"syncOptions,omitempty" pb:"9"`
	SyncStrategy *SyncStrategy `json:"syncStrategy,omitempty" pb:"4"`
	// Manifests, when set, are synced in place of the source's.
	Manifests []string `json:"manifests,omitempty" pb:"8"`
	// Resources, when set, makes the sync selective: no hooks and no history entry.
	Resources             []SyncResource `json:"resources,omitempty" pb:"6"`
	AutoHealAttemptsCount int64          `json:"autoHealAttemptsCount,omitempty" pb:"12"`
}

// SyncStrategy runs hooks, unless Apply is set.
type SyncStrategy struct {
	Apply *SyncForce `json:"apply,omitempty" pb:"1"`
	Hook  *SyncForce `json:"hook,omitempty" pb:"2"`
}

// SyncForce lets a sync delete and create an object whose update is refused.
type SyncForce struct {
	Force bool `json:"force,omitempty" pb:"1"`
}

// SyncResource picks an object for a selective sync. An empty namespace matches any.
type SyncResource struct {
	Group     string `json:"group,omitempty" pb:"1"`
	Kind      string `json:"kind" pb:"2"`
	Name      string `json:"name" pb:"3"`
	Namespace string `json:"namespace,omitempty" pb:"4"`
}

// OperationPhase is how far an operation or a hook has come.
type OperationPhase string

// The phases. Error means that the sync could not be carried out at all.
const (
	Running     OperationPhase = "Running"
	Terminating OperationPhase = "Terminating"
	Succeeded   OperationPhase = "Succeeded"
	Failed      OperationPhase = "Failed"
	Error       OperationPhase = "Error"
)

// Ended reports whether the phase is a final one.
func (p OperationPhase) Ended() bool { return p == Succeeded || p == Failed || p == Error }

// OperationState is the running or last operation. Between retries its phase is Running and FinishedAt is set.
type OperationState struct {
	Operation  Operation      `json:"operation" pb:"1"`
	Phase      OperationPhase `json:"phase" pb:"2"`
	Message    string         `json:"message,omitempty" pb:"3"`
	StartedAt  metav1.Time    `json:"startedAt" pb:"6"`
	FinishedAt *metav1.Time   `json:"finishedAt,omitempty" pb:"7"`
	RetryCount int64          `json:"retryCount,omitempty" pb:"8"`
	SyncResult *SyncResult    `json:"syncResult,omitempty" pb:"4"`
}

// SyncResult is what an operation applied.
type SyncResult struct {
	Revision                 string             `json:"revision" pb:"2"`
	Revisions                []string           `json:"revisions,omitempty" pb:"5"`
	Source                   *Source            `json:"source,omitempty" pb:"3"`
	Sources                  []Source           `json:"sources,omitempty" pb:"4"`
	ManagedNamespaceMetadata *NamespaceMetadata `json:"managedNamespaceMetadata,omitempty" pb:"6"`
	Resources                []ResourceResult   `json:"resources,omitempty" pb:"1"`
}

// ResultCode is what a sync did to one object.
type ResultCode string

// The result codes.
const (
	ResultSynced       ResultCode = "Synced"
	ResultSyncFailed   ResultCode = "SyncFailed"
	ResultPruned       ResultCode = "Pruned"
	ResultPruneSkipped ResultCode = "PruneSkipped"
)

// Phase is a stage of a plan, and so also the type of a hook.
type Phase string

// The stages. Delete is the stage between the two kinds of delete hook, and no hook has it.
const (
	PreSync    Phase = "PreSync"
	Sync       Phase = "Sync"
	PostSync   Phase = "PostSync"
	SyncFail   Phase = "SyncFail"
	PreDelete  Phase = "PreDelete"
	Delete     Phase = "Delete"
	PostDelete Phase = "PostDelete"
)

// ResourceResult is the outcome for one object or hook.
type ResourceResult struct {
	Group     string         `json:"group" pb:"1"`
	Version   string         `json:"version" pb:"2"`
	Kind      string         `json:"kind" pb:"3"`
	Namespace string         `json:"namespace" pb:"4"`
	Name      string         `json:"name" pb:"5"`
	Status    ResultCode     `json:"status,omitempty" pb:"6"`
	Message   string         `json:"message,omitempty" pb:"7"`
	HookType  Phase          `json:"hookType,omitempty" pb:"8"`
	HookPhase OperationPhase `json:"hookPhase,omitempty" pb:"9"`
	SyncPhase Phase          `json:"syncPhase,omitempty" pb:"10"`
	Images    []string       `json:"images,omitempty" pb:"11"`
}

// InfoValue returns the value of the info pair with this name.
func (o *Operation) InfoValue(name string) string {
	for _, info := range o.Info {
		if info.Name == name {
			return info.Value
		}
	}
	return ""
}

// SetInfo sets an info pair, or removes it when value is empty. It never writes to a slice that a copy of o shares.
func (o *Operation) SetInfo(name, value string) {
	o.Info = slices.DeleteFunc(slices.Clone(o.Info), func(info Info) bool { return info.Name == name })
	if value != "" {
		o.Info = append(o.Info, Info{Name: name, Value: value})
	}
}

// AllSources returns the sources that the operation names, if any.
func (s *SyncOperation) AllSources() []Source { return oneOrMany(s.Source, s.Sources) }

// AllRevisions returns the revisions that the operation names, if any.
func (s *SyncOperation) AllRevisions() []string { return revisions(s.Revision, s.Revisions) }

// AllSources returns the sources that were synced.
func (r *SyncResult) AllSources() []Source { return oneOrMany(r.Source, r.Sources) }

// AllRevisions returns the revision of each source that was synced.
func (r *SyncResult) AllRevisions() []string { return revisions(r.Revision, r.Revisions) }
