// Package settings turns Argo CD's ConfigMaps, Secrets and projects into one typed snapshot.
// It does no I/O. A bad key or Secret is listed as a problem, and only what depends on it fails.
package settings

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/internal/health"
	"headway/syncer/internal/script/action"
	"headway/syncer/model"
)

// The objects that settings are read from, by name or by label.
const (
	ConfigName              = "argocd-cm"
	ParamsName              = "argocd-cmd-params-cm"
	rbacName                = "argocd-rbac-cm"
	KnownHostsName          = "argocd-ssh-known-hosts-cm"
	GPGKeysName             = "argocd-gpg-keys-cm"
	NotificationsName       = "argocd-notifications-cm"
	TLSCertsName            = "argocd-tls-certs-cm"
	SecretName              = "argocd-secret"
	NotificationsSecretName = "argocd-notifications-secret"
	DexTLSName              = "argocd-dex-server-tls"

	LabelSecretType = "argocd.argoproj.io/secret-type"
	LabelPartOf     = "app.kubernetes.io/part-of"
)

// Input is the content of the control namespace. Objects that are no settings are skipped.
type Input struct {
	ConfigMaps []*corev1.ConfigMap
	Secrets    []*corev1.Secret
	Projects   []*api.AppProject
	// UnreadableProjects are the names of those that exist, and do not fit their type.
	UnreadableProjects []string

	// NoDefaultProject leaves out the project that stands in for "default" until that has been made.
	NoDefaultProject bool
	// lastGlobalProjects come from LastGood.
	lastGlobalProjects map[string]api.ProjectSpec
}

func (in Input) hasProject(name string) bool {
	return slices.ContainsFunc(in.Projects, func(project *api.AppProject) bool { return project.Name == name })
}

// Snapshot is the settings at one moment. It is never changed once made.
type Snapshot struct {
	// Problems name each key or Secret that cannot be used. They hold no secret values.
	Problems []string
	// ShutLocal is the Secret for whose loss the local cluster is not used, or nil.
	ShutLocal *KnownCluster
	// Unsafe is set when a key that says what apps own or may touch cannot be read. No app may be synced or pruned then.
	Unsafe error

	// Poll is zero when polling is switched off.
	Poll, PollJitter time.Duration
	Tracking         Tracking
	Compare          CompareOptions
	// IgnoreDifferences have globs in Group and Kind.
	IgnoreDifferences     []api.IgnoreDifference
	KnownTypeFields       KnownTypeFields
	Health                *health.Rules
	Actions               action.Catalog
	KustomizeBuildOptions string
	HelmValueSchemes      []string
	KnownHosts            []byte
	// HelmOff, KustomizeOff and JsonnetOff switch a tool off.
	HelmOff, KustomizeOff, JsonnetOff bool
	// TLSCerts holds PEM certificates by host name.
	TLSCerts map[string][]byte
	// Impersonate makes syncs act as their project's service account. With ImpersonateOptional, one that has none acts as Headway.
	Impersonate, ImpersonateOptional bool
	// Repositories are those with a Secret of their own, without what a template adds.
	Repositories []Repository
	// Templates are the repo-creds Secrets.
	Templates []Repository
	SOPSKeys  []SOPSKeys
	// Clusters include the local one, unless it is disabled.
	Clusters []Cluster
	// MissingCluster is set when a cluster Secret is too broken to be among Clusters.
	MissingCluster error
	// VanishedClusters are the cluster Secrets that have only just gone.
	VanishedClusters []KnownCluster
	Access           *model.Access
	// MissingSecret is set while Access has the values of an argocd-secret that has gone. It must not be made again then.
	MissingSecret error
	Params        Params
	// NotificationsSecret is the data of argocd-notifications-secret.
	NotificationsSecret map[string][]byte
	// Digest changes when anything that affects a comparison does.
	Digest string

	configMaps             []*corev1.ConfigMap
	exclusions, inclusions []filter
	projects               map[string]*api.AppProject
	globalProjects         map[string]api.ProjectSpec
	inherited              map[string][]string
	unknownRules           []unknownRule
	localEnabled           bool
}

// Parse reads the settings, with no knowledge of earlier ones. An empty Input gives the defaults.
func Parse(in Input) *Snapshot {
	s := &Snapshot{}
	s.read(in)
	return s
}

func (s *Snapshot) read(in Input) {
	s.configMaps = in.ConfigMaps
	s.KnownHosts = []byte(configData(in, KnownHostsName)["ssh_known_hosts"])
	s.TLSCerts, s.Access = map[string][]byte{}, access(in)
	for host, pem := range configData(in, TLSCertsName) {
		s.TLSCerts[host] = []byte(pem)
	}
	cm := configMap{name: ConfigName, data: configData(in, ConfigName), snapshot: s}
	s.readConfig(cm)
	cm = cm.without(s.checkIgnoreRules(cm))
	s.readCustomizations(cm)
	s.KnownTypeFields = readKnownTypeFields(cm, s.problem)
	s.readParams(configMap{name: ParamsName, data: configData(in, ParamsName), snapshot: s})
	s.readSecrets(in.Secrets)
	s.readProjects(in, cm)
	s.Digest = digest(s.Tracking, s.Compare, s.IgnoreDifferences, s.KnownTypeFields, s.exclusions, s.inclusions, s.Health.Digest())
	if len(s.unknownRules) > 0 {
		s.Digest = digest(s.Digest, s.Problems)
	}
}

// ConfigMap returns the data of one of Argo CD's ConfigMaps. The caller must not change it.
func (s *Snapshot) ConfigMap(name string) map[string]string {
	return configData(Input{ConfigMaps: s.configMaps}, name)
}

func configData(in Input, name string) map[string]string {
	for _, cm := range in.ConfigMaps {
		if cm.Name == name {
			return cm.Data
		}
	}
	return nil
}

func access(in Input) *model.Access {
	a := &model.Access{
		Config:    configData(in, ConfigName),
		RBAC:      configData(in, rbacName),
		Params:    configData(in, ParamsName),
		Referable: map[string]map[string][]byte{},
		Projects: slices.SortedFunc(slices.Values(in.Projects), func(a, b *api.AppProject) int {
			return cmp.Compare(a.Name, b.Name)
		}),
	}
	for _, secret := range in.Secrets {
		if secret.Name == SecretName {
			a.Secret = secret.Data
		}
		if secret.Name == DexTLSName {
			a.DexCertificate = secret.Data[corev1.TLSCertKey]
		}
		if secret.Labels[LabelPartOf] == "argocd" {
			a.Referable[secret.Name] = secret.Data
		}
	}
	return a
}

func (s *Snapshot) readSecrets(secrets []*corev1.Secret) {
	// In order of name, so that of two Secrets for one URL the same one always wins.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b *corev1.Secret) int { return cmp.Compare(a.Name, b.Name) }) {
		switch secret.Labels[LabelSecretType] {
		case TypeRepository:
			s.Repositories = s.appendRepository(s.Repositories, secret)
		case TypeTemplate:
			s.Templates = s.appendRepository(s.Templates, secret)
		case TypeCluster:
			s.addCluster(secret)
		}
		if secret.Name == NotificationsSecretName {
			s.NotificationsSecret = secret.Data
		}
		if secret.Labels[LabelOwnSecretType] == TypeSOPS {
			s.addSOPSKeys(secret)
		}
	}
	s.settleLocalCluster(s.localEnabled)
}

func (s *Snapshot) problem(err error) { s.Problems = append(s.Problems, err.Error()) }

func (s *Snapshot) unsafe(err error) {
	s.problem(err)
	if s.Unsafe == nil {
		s.Unsafe = &model.Fault{Kind: model.FaultSettings, Subject: "settings", Err: fmt.Errorf("%w. No app is synced until this is fixed", err)}
	}
}

func digest(values ...any) string {
	data, err := json.Marshal(values)
	if err != nil {
		panic(fmt.Sprintf("settings hold a value that is not plain data: %v", err))
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
