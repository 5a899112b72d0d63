package model

import (
	"time"

	"headway/syncer/api"
)

// Refs are the branches and tags of a repository, sorted.
type Refs struct {
	Branches []string `json:"branches,omitempty" pb:"1"`
	Tags     []string `json:"tags,omitempty" pb:"2"`
}

// Chart is one that a Helm repository offers.
type Chart struct {
	Name     string   `json:"name" pb:"1"`
	Versions []string `json:"versions" pb:"2"`
}

// AppDirectory is a directory of a repository that holds a chart or a kustomization.
type AppDirectory struct {
	Type api.SourceType `json:"type" pb:"1"`
	Path string         `json:"path" pb:"2"`
}

// SourceDetails say what can be set on a source. The field of its Type is set.
type SourceDetails struct {
	Type      api.SourceType    `json:"type" pb:"1"`
	Helm      *HelmDetails      `json:"helm,omitempty" pb:"3"`
	Kustomize *KustomizeDetails `json:"kustomize,omitempty" pb:"4"`
	Directory *struct{}         `json:"directory,omitempty" pb:"5"`
	Plugin    *PluginDetails    `json:"plugin,omitempty" pb:"6"`
}

// PluginDetails are the parameters that a plugin announces.
type PluginDetails struct {
	Parameters []PluginParameter `json:"parametersAnnouncement,omitempty" pb:"1"`
}

// PluginParameter has its default in the field that CollectionType names.
type PluginParameter struct {
	Name           string            `json:"name,omitempty" pb:"1"`
	Title          string            `json:"title,omitempty" pb:"2"`
	Tooltip        string            `json:"tooltip,omitempty" pb:"3"`
	Required       bool              `json:"required,omitempty" pb:"4"`
	ItemType       string            `json:"itemType,omitempty" pb:"5"`
	CollectionType string            `json:"collectionType,omitempty" pb:"6"`
	String         string            `json:"string,omitempty" pb:"7"`
	Array          []string          `json:"array,omitempty" pb:"8"`
	Map            map[string]string `json:"map,omitempty" pb:"9"`
}

// HelmDetails are a chart's values, before the source's own.
type HelmDetails struct {
	Name           string                  `json:"name,omitempty" pb:"1"`
	ValueFiles     []string                `json:"valueFiles,omitempty" pb:"3"`
	Parameters     []api.HelmParameter     `json:"parameters,omitempty" pb:"4"`
	Values         string                  `json:"values,omitempty" pb:"5"`
	FileParameters []api.HelmFileParameter `json:"fileParameters,omitempty" pb:"6"`
}

// KustomizeDetails are the images that a kustomization deploys.
type KustomizeDetails struct {
	Images []string `json:"images,omitempty" pb:"3"`
}

// RevisionDetails describe one revision of a source. Those that do not fit its type are zero.
type RevisionDetails struct {
	Commit   CommitDetails
	Chart    ChartDetails
	Artifact ArtifactDetails
}

// CommitDetails describe a commit.
type CommitDetails struct {
	Author  string    `json:"author,omitempty" pb:"1"`
	Date    time.Time `json:"date" pb:"2"`
	Tags    []string  `json:"tags,omitempty" pb:"3"`
	Message string    `json:"message,omitempty" pb:"4"`
}

// ChartDetails are from a chart's Chart.yaml.
type ChartDetails struct {
	Description string   `json:"description,omitempty" pb:"1"`
	Home        string   `json:"home,omitempty" pb:"2"`
	Maintainers []string `json:"maintainers,omitempty" pb:"3"`
}

// ArtifactDetails are from the annotations of an OCI artifact.
type ArtifactDetails struct {
	CreatedAt   string `json:"createdAt,omitempty" pb:"1"`
	Authors     string `json:"authors,omitempty" pb:"2"`
	ImageURL    string `json:"imageUrl,omitempty" pb:"3"`
	DocsURL     string `json:"docsUrl,omitempty" pb:"4"`
	SourceURL   string `json:"sourceUrl,omitempty" pb:"5"`
	Version     string `json:"version,omitempty" pb:"6"`
	Description string `json:"description,omitempty" pb:"7"`
}
