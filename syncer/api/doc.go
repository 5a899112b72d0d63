// Package api holds the Application, ApplicationSet and AppProject types, in
// Argo CD's wire format, and the CRDs that Headway installs when none exist.
//
// A field without omitempty is one that Argo CD's schema requires: it must be
// sent even when empty, or a cluster with Argo CD's CRDs refuses the write.
//
// The tag pb is a field's number in Argo CD's gRPC API.
//
// +groupName=argoproj.io
// +versionName=v1alpha1
// +kubebuilder:object:generate=true
package api

import (
	"embed"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ArgoCDVersion is the release of Argo CD whose API Headway serves. Clients choose what to ask for by it.
const ArgoCDVersion = "v3.6.0+headway"

// GroupVersion is where all three kinds are served.
var GroupVersion = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

// The kinds of this API.
var (
	ApplicationKind    = GroupVersion.WithKind("Application")
	ApplicationSetKind = GroupVersion.WithKind("ApplicationSet")
	AppProjectKind     = GroupVersion.WithKind("AppProject")
)

// CRDs holds one generated definition a file, under crds/.
//
//go:embed crds/*.yaml
var CRDs embed.FS
