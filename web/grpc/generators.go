package grpc

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
)

type generator struct {
	plainGenerators
	Matrix *struct {
		Generators []nestedGenerator `json:"generators" pb:"1"`
		Template   api.SetTemplate   `json:"template,omitzero" pb:"2"`
	} `json:"matrix,omitempty" pb:"7"`
	Merge *struct {
		Generators []nestedGenerator `json:"generators" pb:"1"`
		MergeKeys  []string          `json:"mergeKeys" pb:"2"`
		Template   api.SetTemplate   `json:"template,omitzero" pb:"3"`
	} `json:"merge,omitempty" pb:"8"`
}

// nestedGenerator has the generators inside it as raw JSON on the wire too.
type nestedGenerator struct {
	plainGenerators
	Matrix *api.JSON `json:"matrix,omitempty" pb:"7"`
	Merge  *api.JSON `json:"merge,omitempty" pb:"8"`
}

type plainGenerators struct {
	List        *listGenerator        `json:"list,omitempty" pb:"1"`
	Clusters    *clusterGenerator     `json:"clusters,omitempty" pb:"2"`
	Git         *gitGenerator         `json:"git,omitempty" pb:"3"`
	SCMProvider *scmGenerator         `json:"scmProvider,omitempty" pb:"4"`
	Decision    *decisionGenerator    `json:"clusterDecisionResource,omitempty" pb:"5"`
	PullRequest *pullGenerator        `json:"pullRequest,omitempty" pb:"6"`
	Selector    *metav1.LabelSelector `json:"selector,omitempty" pb:"9"`
	Plugin      *pluginGenerator      `json:"plugin,omitempty" pb:"10"`
}

type listGenerator struct {
	Elements     []api.JSON      `json:"elements,omitempty" pb:"1"`
	Template     api.SetTemplate `json:"template,omitzero" pb:"2"`
	ElementsYAML string          `json:"elementsYaml,omitempty" pb:"3"`
}

type clusterGenerator struct {
	Selector metav1.LabelSelector `json:"selector,omitzero" pb:"1"`
	Template api.SetTemplate      `json:"template,omitzero" pb:"2"`
	Values   map[string]string    `json:"values,omitempty" pb:"3"`
	FlatList bool                 `json:"flatList,omitempty" pb:"4"`
}

type gitGenerator struct {
	RepoURL         string            `json:"repoURL" pb:"1"`
	Directories     []gitPath         `json:"directories,omitempty" pb:"2"`
	Files           []gitPath         `json:"files,omitempty" pb:"3"`
	Revision        string            `json:"revision" pb:"4"`
	RequeueAfter    *int64            `json:"requeueAfterSeconds,omitempty" pb:"5"`
	Template        api.SetTemplate   `json:"template,omitzero" pb:"6"`
	PathParamPrefix string            `json:"pathParamPrefix,omitempty" pb:"7"`
	Values          map[string]string `json:"values,omitempty" pb:"8"`
}

type gitPath struct {
	Path    string `json:"path" pb:"1"`
	Exclude bool   `json:"exclude,omitempty" pb:"2"`
}

type decisionGenerator struct {
	ConfigMap     string               `json:"configMapRef" pb:"1"`
	Name          string               `json:"name,omitempty" pb:"2"`
	RequeueAfter  *int64               `json:"requeueAfterSeconds,omitempty" pb:"3"`
	LabelSelector metav1.LabelSelector `json:"labelSelector,omitzero" pb:"4"`
	Template      api.SetTemplate      `json:"template,omitzero" pb:"5"`
	Values        map[string]string    `json:"values,omitempty" pb:"6"`
}

type pluginGenerator struct {
	ConfigMap struct {
		Name string `json:"name" pb:"1"`
	} `json:"configMapRef" pb:"1"`
	Input struct {
		Parameters map[string]api.JSON `json:"parameters,omitempty" pb:"1"`
	} `json:"input,omitzero" pb:"2"`
	RequeueAfter *int64            `json:"requeueAfterSeconds,omitempty" pb:"3"`
	Template     api.SetTemplate   `json:"template,omitzero" pb:"4"`
	Values       map[string]string `json:"values,omitempty" pb:"5"`
}
