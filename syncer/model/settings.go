package model

import (
	"encoding/json"
	"time"

	"headway/syncer/api"
)

// Installation is what clients need of the settings in order to render and compare as Headway does.
type Installation struct {
	TrackingMethod, LabelKey, InstallationID string
	KustomizeBuildOptions                    string
	// Overrides are by "group/Kind", or "Kind" in the core group.
	Overrides                       map[string]Override
	AppsInAnyNamespace, Impersonate bool
}

// Override is how the objects of a kind are compared.
type Override struct {
	Ignore     IgnoredFields `json:"ignoreDifferences" pb:"2"`
	KnownTypes []KnownType   `json:"knownTypeFields,omitempty" pb:"4"`
}

// IgnoredFields are left out of a comparison.
type IgnoredFields struct {
	JSONPointers          []string `json:"jsonPointers,omitempty" pb:"1"`
	JQPathExpressions     []string `json:"jqPathExpressions,omitempty" pb:"2"`
	ManagedFieldsManagers []string `json:"managedFieldsManagers,omitempty" pb:"3"`
}

// KnownType says that a field of a custom resource holds one of Kubernetes' own types.
type KnownType struct {
	Field string `json:"field" pb:"1"`
	Type  string `json:"type" pb:"2"`
}

// SaveMode says what saving something does, by whether it exists.
type SaveMode int

// The modes.
const (
	// Create succeeds for the same thing again, and fails with Invalid for a different one.
	Create SaveMode = iota
	// Upsert creates or replaces.
	Upsert
	// Update replaces, and fails with NotFound if there is nothing to replace.
	Update
)

// ErrDiffers is the answer to creating something that exists, and is not the same. The words are Argo CD's.
func ErrDiffers(what string) error {
	return Errorf(Invalid, "existing %s spec is different, use upsert flag to force update", what)
}

// CertificateFilter picks certificates. Host is a glob. A field that is empty or "*" lets all through.
type CertificateFilter struct{ Host, Type, SubType string }

// Windows are the sync windows that select an app.
type Windows struct {
	Assigned, Open []api.SyncWindow
	// CanSync means that they let a person sync now.
	CanSync bool
}

// ProjectRules are those in force: a project's own, those that it inherits, and its own repositories and clusters.
type ProjectRules struct {
	Spec     api.ProjectSpec
	Inherits []string
	// Windows has an entry for each of Spec.SyncWindows.
	Windows []WindowState
	// Problems name the rules that cannot be enforced as they are written.
	Problems []string
}

// WindowState says when an open sync window closes, or a shut one opens. ChangesAt is zero if it never does.
type WindowState struct {
	Open      bool
	ChangesAt time.Time
}

// Setting names something that a page can save. Name is a URL, a server or a project's name.
type Setting struct {
	Kind          SettingKind
	Name, Project string
}

// SettingKind says which object holds a Setting.
type SettingKind int

// The kinds.
const (
	SettingRepository SettingKind = iota
	SettingTemplate
	SettingCluster
	SettingProject
	SettingKnownHosts
	SettingCertificates
	SettingAccounts
)

// DeepLink is a link that argocd-cm defines for apps, their objects or projects.
type DeepLink struct {
	Title       string `json:"title" pb:"1"`
	URL         string `json:"url" pb:"2"`
	Description string `json:"description,omitempty" pb:"3"`
	IconClass   string `json:"iconClass,omitempty" pb:"4"`
}

// LinkSubject is what the templates and conditions of deep links can read. It holds only what the caller may see.
type LinkSubject struct {
	App      *api.Application `json:"application,omitempty"`
	Resource json.RawMessage  `json:"resource,omitempty"`
	Cluster  *api.ClusterSpec `json:"cluster,omitempty"`
	Project  *api.AppProject  `json:"project,omitempty"`
	// ManagedByURL is that of the installation that runs the app.
	ManagedByURL string `json:"managedByURL,omitempty"`
}

// The reasons of the Kubernetes Events that Headway emits, which are Argo CD's.
const (
	ReasonCreated            = "ResourceCreated"
	ReasonUpdated            = "ResourceUpdated"
	ReasonDeleted            = "ResourceDeleted"
	ReasonActionRan          = "ResourceActionRan"
	ReasonOperationStarted   = "OperationStarted"
	ReasonOperationCompleted = "OperationCompleted"
)

// ReasonStuck is that of the Warning Event for a new cause.
const ReasonStuck = "Stuck"
