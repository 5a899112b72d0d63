// Package service has every use case once. A method that takes a context checks the permissions of the caller
// in it, returns only what they may see, and writes the audit entry of a change. Pages and the API only translate.
//
// What is missing and what is forbidden get the same error, so that names cannot be found by trying them.
package service

import "headway/store"

// Engine is the engine, which knows no caller. No adapter holds one.
type Engine interface {
	AppEngine
	EditEngine
	OperationEngine
	ResourceEngine
	SetEngine
	SettingsEngine
	ProjectEngine
	RepositoryEngine
	CatalogEngine
	ClusterEngine
	TrustEngine
	SystemEngine
	NotificationEngine
	PlanEngine
}

// Service holds the use cases, by subject.
type Service struct {
	Apps          *Apps
	Edits         *Edits
	Operations    *Operations
	Resources     *Resources
	History       *History
	Sets          *Sets
	Settings      *Settings
	Projects      *Projects
	Repositories  *Repositories
	Catalog       *Catalog
	Clusters      *Clusters
	Trust         *Trust
	System        *System
	Notifications *Notifications
	Plans         *Plans
}

// New returns the use cases of an engine and its history.
func New(engine Engine, history *store.Store) *Service {
	apps := &Apps{engine: engine}
	system := &System{apps: apps, engine: engine}
	clusters, repositories := &Clusters{apps: apps, engine: engine}, &Repositories{system: system, engine: engine}
	projects := &Projects{apps: apps, engine: engine}
	return &Service{
		Apps:          apps,
		Edits:         &Edits{apps: apps, engine: engine},
		Operations:    &Operations{apps: apps, engine: engine},
		Resources:     &Resources{apps: apps, engine: engine},
		History:       &History{apps: apps, store: history},
		Sets:          &Sets{apps: apps, engine: engine},
		Settings:      &Settings{apps: apps, projects: projects, clusters: clusters, engine: engine},
		Projects:      projects,
		Repositories:  repositories,
		Catalog:       &Catalog{apps: apps, repositories: repositories, engine: engine},
		Clusters:      clusters,
		Trust:         &Trust{engine: engine},
		System:        system,
		Notifications: &Notifications{engine: engine},
		Plans:         &Plans{engine: engine},
	}
}
