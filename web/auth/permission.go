package auth

import (
	"slices"
	"strings"

	"headway/syncer/model"
)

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
	certificates = "certificates"
	gpgKeys      = "gpgkeys"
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
	GetSet             = Permission{sets, "get"}
	CreateSet          = Permission{sets, "create"}
	UpdateSet          = Permission{sets, "update"}
	DeleteSet          = Permission{sets, "delete"}
	GetProject         = Permission{projects, "get"}
	CreateProject      = Permission{projects, "create"}
	UpdateProject      = Permission{projects, "update"}
	DeleteProject      = Permission{projects, "delete"}
	GetRepository      = Permission{repositories, "get"}
	CreateRepository   = Permission{repositories, "create"}
	UpdateRepository   = Permission{repositories, "update"}
	DeleteRepository   = Permission{repositories, "delete"}
	GetCluster         = Permission{clusters, "get"}
	CreateCluster      = Permission{clusters, "create"}
	UpdateCluster      = Permission{clusters, "update"}
	DeleteCluster      = Permission{clusters, "delete"}
	GetCertificates    = Permission{certificates, "get"}
	CreateCertificates = Permission{certificates, "create"}
	DeleteCertificates = Permission{certificates, "delete"}
	GetGPGKeys         = Permission{gpgKeys, "get"}
	CreateGPGKeys      = Permission{gpgKeys, "create"}
	DeleteGPGKeys      = Permission{gpgKeys, "delete"}
	GetAccount         = Permission{accounts, "get"}
	UpdateAccount      = Permission{accounts, "update"}
	// GetSystem covers what names every app: metrics, and the work that the engine is doing.
	GetSystem = Permission{"system", "get"}
	// ExportSystem is the download of a support bundle.
	ExportSystem = Permission{"system", "export"}
	// UpdateSystem is the sending of a test notification.
	UpdateSystem = Permission{"system", "update"}
	GetAudit     = Permission{"audit", "get"}
)

// DeleteResource is the permission to delete one object of an app. Delete does not imply it.
func DeleteResource(ref model.Ref) Permission { return Permission{applications, "delete/" + ref.Key()} }

// UpdateResource is the permission to patch one object of an app. Update does not imply it.
func UpdateResource(ref model.Ref) Permission { return Permission{applications, "update/" + ref.Key()} }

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

var (
	knownResources = []string{
		applications, sets, logs, projects, repositories, clusters, accounts, certificates, gpgKeys, "exec", "extensions", "write-repositories", "system", "audit",
	}
	knownActions = []string{"get", "create", "update", "delete", "sync", "rollback", "override", "action", "invoke", "force-delete", "export"}
)

// CanI answers a caller's own question. As in a policy, an app of the control namespace may be named with that namespace or without.
func (id *Identity) CanI(p Permission, object, controlNamespace string) (bool, error) {
	verb, _, _ := strings.Cut(p.Action, "/")
	if !slices.Contains(knownResources, p.Resource) {
		return false, model.Errorf(model.Invalid, "%v does not contain %s", knownResources, p.Resource)
	}
	if !slices.Contains(knownActions, verb) {
		return false, model.Errorf(model.Invalid, "%v does not contain %s", knownActions, p.Action)
	}
	if p == rollback {
		p = id.Rollback()
	}
	if parts := strings.Split(object, "/"); len(parts) == 3 && parts[1] == controlNamespace {
		object = parts[0] + "/" + parts[2]
	}
	return id.Can(p, object), nil
}
