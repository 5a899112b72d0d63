package application

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/ownership/peers"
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
func (w *Workspace) loss(ref model.Ref) string {
	if dest := w.link.Current(); dest == nil || !w.config.Fleet.IsControlCluster(dest.Server) {
		return ""
	}
	switch {
	case plan.IsCRD(ref):
		return crdLosses[ref.Name]
	case plan.IsNamespace(ref) && ref.Name == w.config.Fleet.Namespace:
		return "It is the control namespace: every app, project, setting, token and password is lost with it."
	case ref.Namespace != w.config.Fleet.Namespace:
		return ""
	case ref.Is("", "ConfigMap"):
		return configMapLosses[ref.Name]
	case ref.Is("", "Secret") && ref.Name == settings.SecretName:
		return "Every token, session and password is lost with it, and so are the webhook secrets."
	case ref.Is("", "Secret"):
		return w.credentialLoss(ref.Name)
	case !w.config.Gate.RunsHeadway(ref):
		return ""
	case plan.IsPVC(ref):
		return "It is Headway's own volume: the history and the audit trail are lost with it."
	}
	return "Headway itself runs on it: without it nothing is synced, and this dashboard is gone."
}

// credentialLoss names a repository or a cluster that is reached through this Secret, if something that stays uses one.
func (w *Workspace) credentialLoss(secret string) string {
	snapshot := w.config.Settings.Snapshot()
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
	apps, appsErr := w.config.Fleet.Apps()
	sets, setsErr := w.config.Fleet.Sets()
	for app := range apps {
		obj := app.Object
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
	for _, set := range sets {
		if slices.ContainsFunc(set.Reach.Generated, func(url string) bool { return opens(url, set.Reach.Project) }) {
			return ofRepository
		}
	}
	configured := isCluster || slices.ContainsFunc(snapshot.Repositories, func(r settings.Repository) bool { return r.SecretName == secret })
	if configured && cmp.Or(appsErr, setsErr) != nil {
		return "It holds credentials, and it is not known yet which apps use them."
	}
	// What a render reaches: submodules, remote bases and chart dependencies.
	for _, repo := range w.config.Sources.Status() {
		stays := func(id string) bool {
			app, presence := w.config.Fleet.App(id)
			return presence == peers.Present && app.Object.DeletionTimestamp == nil
		}
		if slices.ContainsFunc(repo.Apps, stays) && opens(repo.URL, repo.Project) {
			return ofRepository
		}
	}
	return ""
}

// LossOf says what Headway itself would lose with an object that a person has picked. It can afford to ask whose a PersistentVolume is.
func (w *Workspace) LossOf(ctx context.Context, ref model.Ref) (string, error) {
	if !ref.Is("", "PersistentVolume") {
		return w.loss(ref), nil
	}
	c, err := w.Connect(w.Object())
	if err != nil {
		return "", err
	}
	volume, err := c.View.Get(ctx, ref)
	if err != nil || volume == nil {
		return "", err
	}
	namespace, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "namespace")
	name, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "name")
	return w.loss(model.Ref{Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}), nil
}
