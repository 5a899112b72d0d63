package settings

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
)

// LastGood is what earlier settings said, as far as their loss would lift a limit. It stands in for an object
// that has vanished and for a key that can no longer be read. The zero value knows nothing, as at a first install.
// Its JSON form outlasts the process, and has no value of any Secret but a local cluster's name.
type LastGood struct {
	// ConfigMaps has the data of each guarded ConfigMap that has ever been seen.
	ConfigMaps map[string]map[string]string `json:"configMaps,omitempty"`
	// GlobalProjects are those that globalProjects names.
	GlobalProjects map[string]api.ProjectSpec `json:"globalProjects,omitempty"`
	// HadDefaultProject tells a default project that was deleted from one that is yet to be made.
	HadDefaultProject bool `json:"hadDefaultProject,omitempty"`
	// Clusters are the cluster Secrets by name, with those that have just vanished.
	Clusters map[string]KnownCluster `json:"clusters,omitempty"`
	// LimitedLocal is the local cluster, if its Secret gave Headway less than it has without one.
	LimitedLocal *KnownCluster `json:"limitedLocal,omitempty"`

	accessSecret *corev1.Secret
}

// KnownCluster is a cluster Secret, without its credentials.
type KnownCluster struct {
	SecretName string            `json:"secretName"`
	Name       string            `json:"name,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// GraceUntil is set once the Secret has vanished. Until then, it may only be in the middle of being replaced.
	GraceUntil time.Time `json:"-"`
}

const clusterGrace = 5 * time.Minute

// guardedConfigMaps leave out known hosts and TLS certificates, whose loss only makes Headway trust less.
var guardedConfigMaps = []string{ConfigName, ParamsName, rbacName}

// Parse reads the settings, with the last good ones in place of what is missing or broken, and returns what to remember.
func (last LastGood) Parse(in Input, now time.Time) (*Snapshot, LastGood) {
	s := &Snapshot{}
	next := LastGood{ConfigMaps: map[string]map[string]string{}}
	next.HadDefaultProject = last.HadDefaultProject || in.hasProject(api.DefaultProject) || slices.Contains(in.UnreadableProjects, api.DefaultProject)
	in.NoDefaultProject, in.lastGlobalProjects = in.NoDefaultProject || next.HadDefaultProject, last.GlobalProjects

	in.ConfigMaps = slices.Clone(in.ConfigMaps)
	for _, name := range guardedConfigMaps {
		at := slices.IndexFunc(in.ConfigMaps, func(cm *corev1.ConfigMap) bool { return cm.Name == name })
		before, known := last.ConfigMaps[name]
		switch {
		case at >= 0 && known:
			repair := repair{name: name, before: before, in: in, report: s.problem}
			use, remember := repair.of(in.ConfigMaps[at].Data)
			in.ConfigMaps[at], next.ConfigMaps[name] = configMapOf(name, use), remember
		case at >= 0:
			next.ConfigMaps[name] = in.ConfigMaps[at].Data
		case known:
			in.ConfigMaps, next.ConfigMaps[name] = append(in.ConfigMaps, configMapOf(name, before)), before
			if len(before) > 0 {
				s.problem(fmt.Errorf("ConfigMap %s: it is missing, so its last good settings hold. Restore it, or create an empty one to go back to the defaults", name))
			}
		}
	}

	if at := slices.IndexFunc(in.Secrets, func(secret *corev1.Secret) bool { return secret.Name == SecretName }); at >= 0 {
		next.accessSecret = in.Secrets[at]
	} else if last.accessSecret != nil {
		in.Secrets, next.accessSecret = append(slices.Clone(in.Secrets), last.accessSecret), last.accessSecret
		s.MissingSecret = fmt.Errorf("the Secret %s is missing, so its last values hold while this process runs. Restore it, or create an empty one to start afresh", SecretName)
		s.problem(s.MissingSecret)
	}

	s.read(in)
	next.GlobalProjects = s.globalProjects
	next.Clusters = s.noteVanishedClusters(last.Clusters, now)
	next.LimitedLocal = s.keepLocalLimited(last.LimitedLocal)
	return s, next
}

func configMapOf(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
}

func (s *Snapshot) noteVanishedClusters(last map[string]KnownCluster, now time.Time) map[string]KnownCluster {
	known := map[string]KnownCluster{}
	for _, c := range s.Clusters {
		if c.SecretName != "" {
			known[c.SecretName] = KnownCluster{SecretName: c.SecretName, Labels: c.Labels}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		c := last[name]
		if c.GraceUntil.IsZero() {
			c.GraceUntil = now.Add(clusterGrace)
		}
		if _, present := known[name]; !present && now.Before(c.GraceUntil) {
			known[name], s.VanishedClusters = c, append(s.VanishedClusters, c)
		}
	}
	return known
}

// keepLocalLimited shuts the local cluster when the Secret that limited it has gone. Headway's own permissions would apply otherwise.
func (s *Snapshot) keepLocalLimited(last *KnownCluster) *KnownCluster {
	at := slices.IndexFunc(s.Clusters, func(c Cluster) bool { return c.Local })
	if at < 0 {
		return last
	}
	local := &s.Clusters[at]
	if local.SecretName != "" {
		if len(local.Namespaces) == 0 && !local.config.HasCredentials() && !local.SkipReconcile && local.Err == nil {
			return nil
		}
		return &KnownCluster{SecretName: local.SecretName, Name: local.Name}
	}
	if last != nil {
		local.Name, local.Digest, s.ShutLocal = last.Name, "missing", last
		local.Err = fmt.Errorf("cluster Secret %s: it limited the local cluster and is missing, so that cluster is not used. "+
			"Restore it, or lift its limits with a cluster Secret that has only the keys name and server", last.SecretName)
		s.problem(local.Err)
	}
	return last
}
