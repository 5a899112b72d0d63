package syncer

import (
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// Origins tell which settings come from git.
type Origins struct {
	namespace string
	feed      *settingsfeed.Feed
	fleet     *peers.Fleet
}

// DeclarerOf returns the ID of the app that declares the object which holds a setting, if one does.
func (s *Origins) DeclarerOf(setting model.Setting) string {
	snapshot, ref := s.feed.Snapshot(), model.Ref{Kind: "Secret", Namespace: s.namespace}
	switch setting.Kind {
	case model.SettingRepository:
		repo, _ := findRepository(snapshot.Repositories, setting.Name, setting.Project)
		ref.Name = repo.SecretName
	case model.SettingTemplate:
		template, _ := findRepository(snapshot.Templates, setting.Name, setting.Project)
		ref.Name = template.SecretName
	case model.SettingCluster:
		named := func(c settings.Cluster) bool {
			return c.Server == strings.TrimRight(setting.Name, "/") && c.Project == setting.Project
		}
		if at := slices.IndexFunc(snapshot.Clusters, named); at >= 0 {
			ref.Name = snapshot.Clusters[at].SecretName
		}
	case model.SettingProject:
		ref.Group, ref.Kind, ref.Name = api.GroupVersion.Group, api.AppProjectKind.Kind, setting.Name
	case model.SettingKnownHosts:
		ref.Kind, ref.Name = "ConfigMap", settings.KnownHostsName
	case model.SettingCertificates:
		ref.Kind, ref.Name = "ConfigMap", settings.TLSCertsName
	case model.SettingAccounts:
		ref.Name = settings.SecretName
	}
	if ref.Name == "" {
		return ""
	}
	return s.fleet.Claimant("", api.LocalServer, ref)
}
