package settings

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headway/syncer/api"
	"headway/syncer/pattern"
)

// Project returns a project, with what its global projects and its own repository and cluster Secrets add.
// The default project exists before the cluster has one, but not after it has been deleted. The caller must not change the result.
func (s *Snapshot) Project(name string) (*api.AppProject, bool) {
	project, ok := s.projects[name]
	return project, ok
}

// WithProject returns the snapshot as it would be with this version of a project.
func (s *Snapshot) WithProject(project *api.AppProject) *Snapshot {
	trial := *s
	trial.Problems = nil
	in := Input{Projects: append(slices.Clip(s.Access.Projects), project), NoDefaultProject: true, lastGlobalProjects: s.globalProjects}
	trial.readProjects(in, configMap{name: ConfigName, data: s.ConfigMap(ConfigName), snapshot: &trial})
	return &trial
}

// GlobalProjectsOf names the projects whose rules a project inherits.
func (s *Snapshot) GlobalProjectsOf(name string) []string { return s.inherited[name] }

// DefaultProject returns the project "default" as it is before anyone has edited it: it allows everything.
func DefaultProject(namespace string) *api.AppProject {
	return &api.AppProject{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.AppProjectKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: api.DefaultProject, Namespace: namespace},
		Spec: api.ProjectSpec{
			SourceRepos:              []string{"*"},
			Destinations:             []api.Destination{{Server: "*", Namespace: "*"}},
			ClusterResourceWhitelist: []api.KindPattern{{Group: "*", Kind: "*"}},
		},
	}
}

const globalProjectsKey = "globalProjects"

func (s *Snapshot) readProjects(in Input, cm configMap) {
	written := map[string]*api.AppProject{}
	if !in.NoDefaultProject {
		written[api.DefaultProject] = DefaultProject("")
	}
	for _, project := range in.Projects {
		written[project.Name] = project
	}
	s.projects = map[string]*api.AppProject{}
	for name, project := range written {
		s.projects[name] = project.DeepCopy()
	}
	s.addScopedSecrets()
	s.addGlobalProjects(in, written, cm)
}

// addScopedSecrets lets a project use the repositories and clusters whose Secrets name it.
func (s *Snapshot) addScopedSecrets() {
	for _, repo := range s.Repositories {
		if project, ok := s.projects[repo.Project]; ok {
			project.Spec.SourceRepos = append(project.Spec.SourceRepos, pattern.Quote(repo.URL))
		}
	}
	for _, cluster := range s.Clusters {
		project, ok := s.projects[cluster.Project]
		if !ok {
			continue
		}
		namespaces := cluster.Namespaces
		if len(namespaces) == 0 {
			namespaces = []string{"*"}
		}
		for _, namespace := range namespaces {
			project.Spec.Destinations = append(project.Spec.Destinations, api.Destination{Server: pattern.Quote(cluster.Server), Namespace: namespace})
		}
	}
}

func (s *Snapshot) addGlobalProjects(in Input, written map[string]*api.AppProject, cm configMap) {
	const key = globalProjectsKey
	s.globalProjects, s.inherited = map[string]api.ProjectSpec{}, map[string][]string{}
	var entries []struct {
		ProjectName   string               `json:"projectName"`
		LabelSelector metav1.LabelSelector `json:"labelSelector"`
	}
	if !cm.decodeStrict(key, &entries, s.unsafe) {
		return
	}
	for _, entry := range entries {
		selector, err := metav1.LabelSelectorAsSelector(&entry.LabelSelector)
		if err != nil {
			s.unsafe(keyError(key, err))
			continue
		}
		global, known := in.lastGlobalProjects[entry.ProjectName]
		switch project, exists := written[entry.ProjectName]; {
		case exists:
			global = api.ProjectSpec{}
			inheritRules(&global, &project.Spec)
		case known:
			s.problem(keyError(key, fmt.Errorf("project %q is missing or cannot be read, so its last good rules hold. Restore it, or remove its entry", entry.ProjectName)))
		case slices.Contains(in.UnreadableProjects, entry.ProjectName):
			s.unsafe(keyError(key, fmt.Errorf("project %q cannot be read", entry.ProjectName)))
			continue
		default: // Not unsafe: one of the apps may be what creates it.
			s.problem(keyError(key, fmt.Errorf("project %q does not exist", entry.ProjectName)))
			continue
		}
		s.globalProjects[entry.ProjectName] = global
		for name, project := range s.projects {
			if name != entry.ProjectName && selector.Matches(labels.Set(project.Labels)) {
				s.inherited[name] = append(s.inherited[name], entry.ProjectName)
				inheritRules(&project.Spec, &global)
			}
		}
	}
}

func inheritRules(spec, global *api.ProjectSpec) {
	spec.SourceRepos = append(spec.SourceRepos, global.SourceRepos...)
	spec.Destinations = append(spec.Destinations, global.Destinations...)
	spec.DestinationServiceAccounts = append(spec.DestinationServiceAccounts, global.DestinationServiceAccounts...)
	spec.ClusterResourceWhitelist = append(spec.ClusterResourceWhitelist, global.ClusterResourceWhitelist...)
	spec.ClusterResourceBlacklist = append(spec.ClusterResourceBlacklist, global.ClusterResourceBlacklist...)
	spec.NamespaceResourceWhitelist = append(spec.NamespaceResourceWhitelist, global.NamespaceResourceWhitelist...)
	spec.NamespaceResourceBlacklist = append(spec.NamespaceResourceBlacklist, global.NamespaceResourceBlacklist...)
	spec.SyncWindows = append(spec.SyncWindows, global.SyncWindows...)
}
