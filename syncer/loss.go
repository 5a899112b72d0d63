package syncer

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

var (
	crdLosses = map[string]string{
		"applications.argoproj.io":    "Every Application is deleted with it, and so are the objects of each that has the resources finalizer.",
		"applicationsets.argoproj.io": "Every ApplicationSet is deleted with it, and so are their apps.",
		"appprojects.argoproj.io":     "Every project is deleted with it, with its roles and tokens, and no app can sync.",
	}
	configMapLosses = map[string]string{
		"argocd-cm":                 "The settings are lost with it: accounts, sign-on, ignored fields and how objects are tracked.",
		"argocd-cmd-params-cm":      "The settings that limit what ApplicationSets may do are lost with it.",
		"argocd-rbac-cm":            "Everyone but admin loses their permissions with it.",
		"argocd-ssh-known-hosts-cm": "The known SSH hosts are lost with it, so no repository can be read over SSH.",
		"argocd-tls-certs-cm":       "The certificates that repositories are trusted by are lost with it.",
	}
)

// loss says what Headway itself would lose with an object. The app that installed Argo CD often owns such objects.
func (a *app) loss(ref model.Ref) string {
	e := a.engine
	if dest := a.link.Current(); dest == nil || !e.isControlCluster(dest.Server) {
		return ""
	}
	switch {
	case plan.IsCRD(ref):
		return crdLosses[ref.Name]
	case plan.IsNamespace(ref) && ref.Name == e.config.Namespace:
		return "It is the control namespace: every app, project, setting, token and password is lost with it."
	case ref.Namespace != e.config.Namespace:
		return ""
	case ref.Is("", "ConfigMap"):
		return configMapLosses[ref.Name]
	case ref.Is("", "Secret") && ref.Name == settings.SecretName:
		return "Every token, session and password is lost with it, and so are the webhook secrets."
	case ref.Is("", "Secret"):
		return e.credentialLoss(ref.Name)
	case !e.gate.RunsHeadway(ref):
		return ""
	case plan.IsPVC(ref):
		return "It is Headway's own volume: the history and the audit trail are lost with it."
	}
	return "Headway itself runs on it: without it nothing is synced, and this dashboard is gone."
}

// credentialLoss names a repository or a cluster that is reached through this Secret, if something that stays uses one.
func (e *Engine) credentialLoss(secret string) string {
	snapshot := e.settings.Snapshot()
	isCluster := slices.ContainsFunc(snapshot.Clusters, func(c settings.Cluster) bool { return c.SecretName == secret })
	asked := map[[2]string]bool{}
	opens := func(url, project string) bool {
		if asked[[2]string{url, project}] {
			return false
		}
		asked[[2]string{url, project}] = true
		repo := snapshot.Repository(url, project)
		return repo.SecretName == secret || repo.TemplateName == secret
	}
	const ofRepository = "The credentials of a repository that is in use are lost with it, so its apps can no longer be synced."
	for _, a := range e.apps.All() {
		obj := a.object()
		if obj.DeletionTimestamp != nil {
			continue
		}
		project := obj.Spec.ProjectName()
		if isCluster {
			if config, err := snapshot.Cluster(obj.Spec.Destination, project); err == nil && config.SecretName == secret {
				return fmt.Sprintf("The credentials of cluster %s are lost with it, so its apps can no longer be synced or deleted.", config.Name)
			}
			continue
		}
		for _, source := range obj.Spec.AllSources() {
			if opens(source.RepoURL, project) {
				return ofRepository
			}
		}
	}
	for _, s := range e.sets.All() {
		if set := s.Set(); slices.ContainsFunc(generators.Repositories(set.Spec.Generators), func(url string) bool { return opens(url, generators.Project(set)) }) {
			return ofRepository
		}
	}
	// What a render reaches: submodules, remote bases and chart dependencies.
	for _, repo := range e.sources.Status() {
		stays := func(id string) bool { obj := e.objectOf(id); return obj != nil && obj.DeletionTimestamp == nil }
		if slices.ContainsFunc(repo.Apps, stays) && opens(repo.URL, repo.Project) {
			return ofRepository
		}
	}
	return ""
}

// lossOfOne is loss for an object that a person has picked. It can afford to ask whose a PersistentVolume is.
func (a *app) lossOfOne(ctx context.Context, ref model.Ref) (string, error) {
	if !ref.Is("", "PersistentVolume") {
		return a.loss(ref), nil
	}
	view, _, err := a.connectForOperation(ctx)
	if err != nil {
		return "", err
	}
	volume, err := view.Get(ctx, ref)
	if err != nil || volume == nil {
		return "", err
	}
	namespace, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "namespace")
	name, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "name")
	return a.loss(model.Ref{Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}), nil
}
