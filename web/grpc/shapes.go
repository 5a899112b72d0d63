package grpc

import (
	"reflect"

	"headway/syncer/api"
)

// fieldName is the Go name of a struct's field.
type fieldName struct {
	of   reflect.Type
	name string
}

// shapes has the fields that Headway keeps as raw JSON, or flat, and that are other messages on the wire.
var shapes = map[fieldName]reflect.Type{
	{reflect.TypeFor[api.ApplicationSpec](), "SourceHydrator"}: reflect.TypeFor[sourceHydrator](),
	{reflect.TypeFor[api.Plugin](), "Parameters"}:              reflect.TypeFor[pluginParameter](),
	{reflect.TypeFor[api.KustomizePatch](), "Target"}:          reflect.TypeFor[patchTarget](),
	{reflect.TypeFor[api.SyncStrategy](), "Hook"}:              reflect.TypeFor[hookStrategy](),
	{reflect.TypeFor[api.ProjectSpec](), "SourceIntegrity"}:    reflect.TypeFor[sourceIntegrity](),
	{reflect.TypeFor[api.SetSpec](), "Generators"}:             reflect.TypeFor[generator](),
}

type hookStrategy struct {
	api.SyncForce `pb:"1"`
}

type patchTarget struct {
	TargetID           `pb:"1"`
	AnnotationSelector string `json:"annotationSelector,omitempty" pb:"2"`
	LabelSelector      string `json:"labelSelector,omitempty" pb:"3"`
}

// TargetID is a part of a Kustomize patch's target. Like each embedded struct that has a number, it is exported so that it can be set.
type TargetID struct {
	TargetKind `pb:"1"`
	Name       string `json:"name,omitempty" pb:"2"`
	Namespace  string `json:"namespace,omitempty" pb:"3"`
}

// TargetKind is a part of a TargetID.
type TargetKind struct {
	Group   string `json:"group,omitempty" pb:"1"`
	Version string `json:"version,omitempty" pb:"2"`
	Kind    string `json:"kind,omitempty" pb:"3"`
}

type pluginParameter struct {
	Name            string  `json:"name,omitempty" pb:"1"`
	String          *string `json:"string,omitempty" pb:"5"`
	*ParameterMap   `pb:"3"`
	*ParameterArray `pb:"4"`
}

// ParameterMap is a plugin's parameter that is a map.
type ParameterMap struct {
	Map map[string]string `json:"map,omitempty" pb:"1"`
}

// ParameterArray is a plugin's parameter that is a list.
type ParameterArray struct {
	Array []string `json:"array,omitempty" pb:"1"`
}

type sourceHydrator struct {
	DrySource struct {
		RepoURL        string         `json:"repoURL" pb:"1"`
		TargetRevision string         `json:"targetRevision" pb:"2"`
		Path           string         `json:"path" pb:"3"`
		Helm           *api.Helm      `json:"helm,omitempty" pb:"4"`
		Kustomize      *api.Kustomize `json:"kustomize,omitempty" pb:"5"`
		Directory      *api.Directory `json:"directory,omitempty" pb:"6"`
		Plugin         *api.Plugin    `json:"plugin,omitempty" pb:"7"`
	} `json:"drySource" pb:"1"`
	SyncSource struct {
		TargetBranch string `json:"targetBranch" pb:"1"`
		Path         string `json:"path" pb:"2"`
		RepoURL      string `json:"repoURL,omitempty" pb:"3"`
	} `json:"syncSource" pb:"2"`
	HydrateTo *struct {
		TargetBranch string `json:"targetBranch" pb:"1"`
	} `json:"hydrateTo,omitempty" pb:"3"`
}

type sourceIntegrity struct {
	Git *struct {
		Policies []integrityPolicy `json:"policies" pb:"1"`
	} `json:"git" pb:"1"`
}

type integrityPolicy struct {
	Repos []struct {
		URL string `json:"url" pb:"1"`
	} `json:"repos" pb:"1"`
	GPG *struct {
		Mode string   `json:"mode" pb:"1"`
		Keys []string `json:"keys" pb:"2"`
	} `json:"gpg" pb:"2"`
}
