package api

import "k8s.io/apimachinery/pkg/util/intstr"

// Source is a directory of a git repository or OCI artifact, or a chart, at a revision.
type Source struct {
	RepoURL        string `json:"repoURL" pb:"1"`
	Path           string `json:"path,omitempty" pb:"2"`
	TargetRevision string `json:"targetRevision,omitempty" pb:"4"`
	Chart          string `json:"chart,omitempty" pb:"12"`
	// Ref lets other sources read value files from this one, as $ref/path.
	Ref       string `json:"ref,omitempty" pb:"13"`
	Name      string `json:"name,omitempty" pb:"14"`
	TagPrefix string `json:"tagPrefix,omitempty" pb:"15"`

	Helm      *Helm      `json:"helm,omitempty" pb:"7"`
	Kustomize *Kustomize `json:"kustomize,omitempty" pb:"8"`
	Directory *Directory `json:"directory,omitempty" pb:"10"`
	Plugin    *Plugin    `json:"plugin,omitempty" pb:"11"`
}

// SourceType is the tool that renders a source.
type SourceType string

// The source types.
const (
	SourceDirectory SourceType = "Directory"
	SourceKustomize SourceType = "Kustomize"
	SourceHelm      SourceType = "Helm"
	SourcePlugin    SourceType = "Plugin"
)

// Helm holds the options of a chart.
type Helm struct {
	ValueFiles []string `json:"valueFiles,omitempty" pb:"1"`
	Values     string   `json:"values,omitempty" pb:"4"`
	// ValuesObject hides Values.
	ValuesObject            *JSON               `json:"valuesObject,omitempty" pb:"10"`
	Parameters              []HelmParameter     `json:"parameters,omitempty" pb:"2"`
	FileParameters          []HelmFileParameter `json:"fileParameters,omitempty" pb:"5"`
	ReleaseName             string              `json:"releaseName,omitempty" pb:"3"`
	Namespace               string              `json:"namespace,omitempty" pb:"11"`
	KubeVersion             string              `json:"kubeVersion,omitempty" pb:"12"`
	APIVersions             []string            `json:"apiVersions,omitempty" pb:"13"`
	Version                 string              `json:"version,omitempty" pb:"6"`
	IgnoreMissingValueFiles bool                `json:"ignoreMissingValueFiles,omitempty" pb:"8"`
	SkipCRDs                bool                `json:"skipCrds,omitempty" pb:"9"`
	SkipTests               bool                `json:"skipTests,omitempty" pb:"14"`
	SkipSchemaValidation    bool                `json:"skipSchemaValidation,omitempty" pb:"15"`
	PassCredentials         bool                `json:"passCredentials,omitempty" pb:"7"`
}

// HelmParameter is one --set, or one --set-string with ForceString.
type HelmParameter struct {
	Name        string `json:"name,omitempty" pb:"1"`
	Value       string `json:"value,omitempty" pb:"2"`
	ForceString bool   `json:"forceString,omitempty" pb:"3"`
}

// HelmFileParameter is one --set-file.
type HelmFileParameter struct {
	Name string `json:"name,omitempty" pb:"1"`
	Path string `json:"path,omitempty" pb:"2"`
}

// Kustomize holds edits to the top kustomization.
type Kustomize struct {
	NamePrefix                string             `json:"namePrefix,omitempty" pb:"1"`
	NameSuffix                string             `json:"nameSuffix,omitempty" pb:"2"`
	Images                    []string           `json:"images,omitempty" pb:"3"`
	Replicas                  []KustomizeReplica `json:"replicas,omitempty" pb:"11"`
	CommonLabels              map[string]string  `json:"commonLabels,omitempty" pb:"4"`
	CommonAnnotations         map[string]string  `json:"commonAnnotations,omitempty" pb:"6"`
	Namespace                 string             `json:"namespace,omitempty" pb:"9"`
	Patches                   []KustomizePatch   `json:"patches,omitempty" pb:"12"`
	Components                []string           `json:"components,omitempty" pb:"13"`
	LabelWithoutSelector      bool               `json:"labelWithoutSelector,omitempty" pb:"14"`
	LabelIncludeTemplates     bool               `json:"labelIncludeTemplates,omitempty" pb:"18"`
	ForceCommonLabels         bool               `json:"forceCommonLabels,omitempty" pb:"7"`
	ForceCommonAnnotations    bool               `json:"forceCommonAnnotations,omitempty" pb:"8"`
	CommonAnnotationsEnvsubst bool               `json:"commonAnnotationsEnvsubst,omitempty" pb:"10"`
	IgnoreMissingComponents   bool               `json:"ignoreMissingComponents,omitempty" pb:"17"`
	Version                   string             `json:"version,omitempty" pb:"5"`
	KubeVersion               string             `json:"kubeVersion,omitempty" pb:"15"`
	APIVersions               []string           `json:"apiVersions,omitempty" pb:"16"`
}

// KustomizeReplica sets the replica count of a workload.
type KustomizeReplica struct {
	Name  string             `json:"name" pb:"1"`
	Count intstr.IntOrString `json:"count" pb:"2"`
}

// KustomizePatch is an entry of a kustomization's patches.
type KustomizePatch struct {
	Path    string           `json:"path,omitempty" pb:"1"`
	Patch   string           `json:"patch,omitempty" pb:"2"`
	Target  *KustomizeTarget `json:"target,omitempty" pb:"3"`
	Options map[string]bool  `json:"options,omitempty" pb:"4"`
}

// KustomizeTarget picks the objects that a patch applies to.
type KustomizeTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Name               string `json:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// Directory holds the options of a directory of plain manifests.
type Directory struct {
	Recurse                bool   `json:"recurse,omitempty" pb:"1"`
	Include                string `json:"include,omitempty" pb:"4"`
	Exclude                string `json:"exclude,omitempty" pb:"3"`
	DisableExtensionFilter bool   `json:"disableExtensionFilter,omitempty" pb:"5"`
	// +optional
	Jsonnet Jsonnet `json:"jsonnet,omitzero" pb:"2"`
}

// Jsonnet holds the inputs of .jsonnet files.
type Jsonnet struct {
	ExtVars []JsonnetVar `json:"extVars,omitempty" pb:"1"`
	TLAs    []JsonnetVar `json:"tlas,omitempty" pb:"2"`
	Libs    []string     `json:"libs,omitempty" pb:"3"`
}

// JsonnetVar is a string, or Jsonnet source when Code is set.
type JsonnetVar struct {
	Name  string `json:"name" pb:"1"`
	Value string `json:"value" pb:"2"`
	Code  bool   `json:"code,omitempty" pb:"3"`
}

// Plugin has a source rendered by a config management plugin: the one of that name, or else the first that claims it.
type Plugin struct {
	Name       string `json:"name,omitempty" pb:"1"`
	Env        []Info `json:"env,omitempty" pb:"2"`
	Parameters []JSON `json:"parameters,omitempty" pb:"3"`
}
