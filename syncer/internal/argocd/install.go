package argocd

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/model"
)

// ChartName is that of Argo CD's own Helm chart.
const ChartName = "argo-cd"

// Upstream matches the URLs at which Argo CD's own manifests are published.
var Upstream = regexp.MustCompile(`(?i)argoproj/argo-cd(\.git)?(/|\?|$)|argoproj-labs/argocd-autopilot/+manifests`)

// IsInstallation reports whether an object is the heart of an Argo CD installation. obj is as for ComponentOf.
func IsInstallation(ref model.Ref, obj *unstructured.Unstructured) bool {
	return ComponentOf(ref, obj) == AppController || ref.Is(api.GroupVersion.Group, "ArgoCD") ||
		(ref.Kind == "CustomResourceDefinition" && ref.Name == "applications."+api.GroupVersion.Group)
}

// IsSourceOf reports whether an app deploys Argo CD's own chart or manifests.
func IsSourceOf(spec *api.ApplicationSpec) bool {
	return slices.ContainsFunc(spec.AllSources(), func(s api.Source) bool {
		return path.Base(s.Chart) == ChartName || strings.HasSuffix(s.RepoURL, "argo-helm/"+ChartName) ||
			(Upstream.MatchString(s.RepoURL) && strings.HasPrefix(s.Path, "manifests"))
	})
}
