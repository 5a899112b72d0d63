// Package worker is the inside of a render process. It turns one source into manifests, as a directory,
// with Kustomize, with Helm, with Jsonnet or from what a plugin prints.
//
// It opens no file and no connection. Whatever a render needs, it asks its parent for, one Query at a time,
// so the parent knows all that the result depends on.
package worker

import (
	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/source"
)

// Argument is the only argument of a render process.
const Argument = "--render-worker"

// Job is one source to render. Equal jobs whose queries get equal answers have equal outputs, unless the Script is Real.
type Job struct {
	// Source has no TargetRevision. Its files are tree 0.
	Source api.Source
	// AppName is the app's own name. AppID also has its namespace, if that is not the control namespace.
	AppName, AppID string
	Namespace      string

	KustomizeBuildOptions string
	ValueSchemes          []string

	HelmOff, KustomizeOff, JsonnetOff bool

	// Helm3 asks how Helm 3 would have rendered the charts differently.
	Helm3  bool   `json:"-"`
	Script Script `json:"-"`

	MemoryBytes, ManifestBytes, UnpackedBytes int64
}

// Op is the sort of a Query.
type Op uint8

// The queries.
const (
	// Stat gives the Kind and the real Path of Path in Tree.
	Stat Op = iota
	// List gives the Entries of a directory.
	List
	// Read gives the Data of a file.
	Read
	// Sniff gives the Kind File if the URL in Path is permitted, and holds a file other than a web page.
	Sniff
	// Open gives the Tree of Spec.
	Open
	// Ref gives the Tree of the app's source whose ref is Path.
	Ref
	// Variable gives the Text of the build variable named Path.
	Variable
	// Capabilities gives the cluster's version as Text, and its APIVersions. A render that uses those tells so by the next two.
	Capabilities
	// HasAPI gives a Text if the cluster serves the API in Path. AllAPIs gives nothing, and stands for a use of the whole list.
	HasAPI
	AllAPIs
	// DataKey gives, as Data, the key in the sops.Envelope whose JSON is Path.
	DataKey
	// Plugins gives those.
	Plugins
	// FormerType gives, as Text, the tool that has rendered the source before.
	FormerType
	// Match gives a Text if the plugin of a PluginCall claims the source, and Generate the Documents that it prints.
	Match
	Generate
)

// Query asks the parent for one input.
type Query struct {
	Op   Op
	Tree int
	Path string
	Spec *source.Spec
}

// Answer has the fields that its Op names, or else Err.
type Answer struct {
	Err         string
	Kind        source.Kind
	Path        string
	Entries     []source.Entry
	Data        []byte
	Tree        int
	Text        string
	APIVersions []string
	Plugins     []plugin.Info
	Documents   [][]byte
}

// Output is the end of a job. Err holds no Secret value.
type Output struct {
	Type      api.SourceType
	Manifests []*manifest.Manifest
	Warnings  []string
	Helm3     []string
	Err       string
	Marks     Marks
	Trace
}

// Message is what a render process sends: queries, and then an output.
type Message struct {
	Query  *Query
	Output *Output
}
