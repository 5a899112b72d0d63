package feature

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/health"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const oldRecipients = "recipients.argocd-notifications.argoproj.io"

// Foresee returns, beyond Unsupported, how an app would behave differently, and what would stop it once it ran.
// It says nothing of a project or a cluster that the settings lack.
func Foresee(s *settings.Snapshot, app *api.Application, controlNamespace string) []Finding {
	found := slices.Concat(Unsupported(s, app), ofProject(s, app, controlNamespace), ofCluster(s, app))
	for i, source := range app.Spec.AllSources() {
		found = append(found, ofRepository(s, source.RepoURL, app.Spec.ProjectName())...)
		if strings.HasPrefix(source.RepoURL, "git://") || strings.HasPrefix(source.RepoURL, "file://") {
			found = append(found, otherSchemes.use("%s.repoURL", sourceField(app, i)))
		}
		if source.Plugin != nil {
			found = append(found, plugin.use("%s", strings.TrimSpace(sourceField(app, i)+".plugin "+source.Plugin.Name)))
		} else if app.LeftToPlugin(source) {
			found = append(found, plugin.use("%s, which a plugin claims by discovery", sourceField(app, i)))
		}
		if source.Kustomize != nil && source.Kustomize.Version != "" {
			found = append(found, toolVersion.use("%s.kustomize.version", sourceField(app, i)))
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(app.Annotations)), func(key string) bool { return strings.HasSuffix(key, oldRecipients) }) {
		found = append(found, oldSubscriptions.use("annotation %s", oldRecipients))
	}
	return found
}

// Refused makes a finding of an error that would stop an app.
func Refused(where string, err error) Finding {
	return Finding{Support: Blocks, Where: where, Message: err.Error()}
}

// UnknownField is the finding on a field that is in no schema.
func UnknownField(path string) Finding { return unknownField.use("%s", path) }

// InstallsArgoCD is the finding on the app that does.
func InstallsArgoCD() Finding { return ownInstall.use("the installation of Argo CD") }

func ofProject(s *settings.Snapshot, app *api.Application, controlNamespace string) []Finding {
	name := app.Spec.ProjectName()
	if _, ok := s.Project(name); !ok {
		return nil
	}
	rules, err := project.For(s, app, controlNamespace)
	if err != nil {
		return []Finding{Refused("spec.project", err)}
	}
	var found []Finding
	for i, source := range app.Spec.AllSources() {
		if err := rules.Source(source.RepoURL); err != nil {
			found = append(found, Refused(sourceField(app, i)+".repoURL", err))
		}
		if _, err := rules.Signing(source); err != nil {
			found = append(found, Refused("spec.sourceIntegrity of project "+name, err))
		}
	}
	return found
}

// OfReach says whether an app's project refuses an address that the render needs beside the app's own sources.
func OfReach(s *settings.Snapshot, app *api.Application, controlNamespace, address string) []Finding {
	own := slices.ContainsFunc(app.Spec.AllSources(), func(own api.Source) bool {
		return settings.NormalizeURL(own.RepoURL) == settings.NormalizeURL(address)
	})
	rules, err := project.For(s, app, controlNamespace)
	if own || err != nil || rules.Source(address) == nil || rules.Source(strings.TrimPrefix(address, "oci://")) == nil {
		return nil
	}
	if project.IsUnlisted(rules.Source(address)) && source.MayBePublic(address) {
		return []Finding{indirectSources.use("project %s does not list %s", app.Spec.ProjectName(), address)}
	}
	finding := indirectSources.use("project %s does not allow %s", app.Spec.ProjectName(), address)
	finding.Support = Blocks
	return []Finding{finding}
}

func ofCluster(s *settings.Snapshot, app *api.Application) []Finding {
	cluster, err := s.Cluster(app.Spec.Destination, app.Spec.ProjectName())
	switch {
	case model.CodeOf(err) == model.NotFound:
	case err != nil:
		return []Finding{Refused("spec.destination", err)}
	case cluster.Err != nil:
		return []Finding{Refused("spec.destination", cluster.Err)}
	case cluster.ExecCommand() != "":
		return []Finding{execProvider.use("command %s in cluster Secret %s", cluster.ExecCommand(), cluster.SecretName)}
	}
	return nil
}

func ofRepository(s *settings.Snapshot, url, project string) []Finding {
	repo := s.Repository(url, project)
	switch template := s.TemplateByPrefix(url); {
	case repo.Err != nil:
		return []Finding{Refused("repository "+repo.String(), repo.Err)}
	case repo.Auth() == "" && template != "":
		return []Finding{looseTemplate.use("repo-creds Secret %s no longer covers %s", template, repo)}
	case repo.EnableLFS:
		return []Finding{largeFiles.use("enableLfs in repository Secret %s", repo.SecretName)}
	}
	return nil
}

// OfKinds returns how the health of an app's objects would be judged differently.
func OfKinds(rules *health.Rules, kinds []schema.GroupKind) []Finding {
	var names []string
	for _, kind := range kinds {
		if rules.Approximates(kind) {
			names = append(names, kind.String())
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return nil
	}
	return []Finding{standardHealth.use("health of %s", strings.Join(slices.Compact(names), ", "))}
}
