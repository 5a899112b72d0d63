// Package project answers one question: may this app use that source, destination or kind, now?
// It does no I/O and reads no clock. A rule that cannot be read or enforced refuses; it is never skipped.
package project

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// Rules are a project's rules as they apply to one app.
type Rules struct {
	name     string
	spec     *api.ProjectSpec
	app      *api.Application
	cluster  settings.Cluster
	settings *settings.Snapshot
	// onlyListed is set by api.AnnotationOnlyListedSources.
	onlyListed bool
}

// Refusal is a project's no. It comes wrapped in model.Refused.
type Refusal struct {
	Project string
	// Field is the one of the project's spec that decided.
	Field  string
	reason string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("project %s %s (see its spec.%s)", r.Project, r.reason, r.Field)
}

func (r *Rules) refuse(field, format string, args ...any) error {
	return model.Errorf(model.Refused, "%w", &Refusal{Project: r.name, Field: field, reason: fmt.Sprintf(format, args...)})
}

// For returns the rules of app's project, once the project has accepted the app's namespace and destination.
// A cluster that cannot be resolved is left for whoever connects to it to report.
func For(s *settings.Snapshot, app *api.Application, controlNamespace string) (*Rules, error) {
	if s.Unsafe != nil {
		return nil, s.Unsafe
	}
	name, dest := app.Spec.ProjectName(), app.Spec.Destination
	project, ok := s.Project(name)
	if !ok {
		err := model.Errorf(model.Invalid, "project %s does not exist. Create the AppProject, or change spec.project", name)
		return nil, model.WithHeadline(err, "Application referencing project %s which does not exist", name)
	}
	r := &Rules{name: name, spec: &project.Spec, app: app, settings: s, onlyListed: onlyListed(project)}
	if err := r.checkPatterns(); err != nil {
		return nil, err
	}
	if cmp.Or(app.Namespace, controlNamespace) != controlNamespace && !MatchNamespace(r.spec.SourceNamespaces, app.Namespace) {
		err := r.refuse("sourceNamespaces", "does not accept Applications from namespace %s", app.Namespace)
		return nil, model.WithHeadline(err, "application '%s' in namespace '%s' is not permitted to use project '%s'", app.Name, app.Namespace, name)
	}
	var unresolved error
	if r.cluster, unresolved = s.Cluster(dest, name); unresolved != nil {
		r.cluster = settings.Cluster{Name: dest.Name, Server: dest.Server}
	} else if err := r.destination(dest.Namespace); err != nil {
		return nil, r.withSources(model.WithHeadline(err,
			"application destination server '%s' and namespace '%s' do not match any of the allowed destinations in project '%s'",
			cmp.Or(dest.Name, r.cluster.Server), dest.Namespace, name))
	}
	return r, nil
}

// withSources adds the first of the app's sources that is refused too, so that both can be put right at once.
func (r *Rules) withSources(refusal error) error {
	for _, source := range r.app.Spec.AllSources() {
		if err := r.Source(source.RepoURL); err != nil {
			return fmt.Errorf("%w; %w", refusal, err)
		}
	}
	return refusal
}

// MatchNamespace reports whether a namespace fits one of the globs or /regular expressions/.
func MatchNamespace(patterns []string, namespace string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		if len(p) > 2 && strings.HasPrefix(p, "/") && strings.HasSuffix(p, "/") {
			matched, err := regexp.MatchString(p[1:len(p)-1], namespace)
			return err == nil && matched
		}
		return pattern.Match(p, namespace)
	})
}

// checkPatterns refuses a project with a broken pattern in a place where matching nothing would allow more.
func (r *Rules) checkPatterns() error {
	type field struct {
		name  string
		globs []string
	}
	fields := []field{{"sourceRepos", r.spec.SourceRepos}}
	for _, d := range r.spec.Destinations {
		fields = append(fields, field{"destinations", []string{d.Server, d.Name, d.Namespace}})
	}
	for _, k := range r.spec.ClusterResourceBlacklist {
		fields = append(fields, field{"clusterResourceBlacklist", []string{k.Group, k.Kind, k.Name}})
	}
	for _, k := range r.spec.NamespaceResourceBlacklist {
		fields = append(fields, field{"namespaceResourceBlacklist", []string{k.Group, k.Kind}})
	}
	for _, w := range r.spec.SyncWindows {
		fields = append(fields, field{"syncWindows", slices.Concat(w.Applications, w.Namespaces, w.Clusters)})
	}
	for _, a := range r.spec.DestinationServiceAccounts {
		fields = append(fields, field{"destinationServiceAccounts", []string{a.Server, a.Namespace}})
	}
	for _, f := range fields {
		for _, glob := range f.globs {
			if err := pattern.Check(glob); err != nil {
				return r.refuse(f.name, "cannot be enforced: %v", err)
			}
		}
	}
	return nil
}
