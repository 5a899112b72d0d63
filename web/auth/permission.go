package auth

import "headway/syncer/model"

// Permission is a resource and an action, as a policy line names them.
type Permission struct{ Resource, Action string }

// String is the form for messages: "applications, sync".
func (p Permission) String() string { return p.Resource + ", " + p.Action }

const (
	applications = "applications"
	sets         = "applicationsets"
	logs         = "logs"
	projects     = "projects"
	repositories = "repositories"
	clusters     = "clusters"
	accounts     = "accounts"
)

// Permissions on an app.
var (
	Get    = Permission{applications, "get"}
	Create = Permission{applications, "create"}
	// Update also covers adopting and releasing.
	Update = Permission{applications, "update"}
	Delete = Permission{applications, "delete"}
	// Sync also covers rollback, terminating, pausing auto-sync, and confirming a prune.
	Sync = Permission{applications, "sync"}
	// Override is a sync of manifests that the caller supplies.
	Override = Permission{applications, "override"}
	// ForceDelete is needed, beside the permission to delete, to force a deletion or remove finalizers.
	ForceDelete = Permission{applications, "force-delete"}
	Logs        = Permission{logs, "get"}

	rollback = Permission{applications, "rollback"}
)

// Permissions on other things.
var (
	GetSet           = Permission{sets, "get"}
	UpdateSet        = Permission{sets, "update"}
	GetProject       = Permission{projects, "get"}
	UpdateProject    = Permission{projects, "update"}
	GetRepository    = Permission{repositories, "get"}
	CreateRepository = Permission{repositories, "create"}
	DeleteRepository = Permission{repositories, "delete"}
	GetCluster       = Permission{clusters, "get"}
	GetAccount       = Permission{accounts, "get"}
	UpdateAccount    = Permission{accounts, "update"}
	// GetSystem covers what names every app: metrics, and the work that the engine is doing.
	GetSystem = Permission{"system", "get"}
	// ExportSystem is the download of a support bundle.
	ExportSystem = Permission{"system", "export"}
	GetAudit     = Permission{"audit", "get"}
)

// DeleteResource is the permission to delete one object of an app. Delete does not imply it.
func DeleteResource(ref model.Ref) Permission { return Permission{applications, "delete/" + ref.Key()} }

// RunAction is the permission to run a resource action on one object of an app.
func RunAction(ref model.Ref, action model.ResourceAction) Permission {
	return Permission{applications, "action/" + ref.Group + "/" + ref.Kind + "/" + string(action)}
}

// Scoped returns the policy object of a repository or cluster, which may belong to a project.
func Scoped(project, url string) string {
	if project == "" {
		return url
	}
	return project + "/" + url
}
