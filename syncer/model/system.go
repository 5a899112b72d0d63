package model

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
)

// System is the state of Headway itself, and of all that it depends on.
type System struct {
	Version   string    `json:"version"`
	Namespace string    `json:"namespace"`
	StartedAt time.Time `json:"startedAt"`
	// ReadOnly says why this process writes nothing, or writes only adopted apps. It is empty for the one writer.
	ReadOnly     string       `json:"readOnly,omitempty"`
	Repositories []Repository `json:"repositories"`
	Clusters     []Cluster    `json:"clusters"`
	// Parts are the store, the Lease, the settings and the like.
	Parts []Part `json:"parts"`
	// Work is what each loop is doing now, oldest first.
	Work []Work `json:"work"`
	// Overdue is the latest work that was cancelled for passing its deadline, or that panicked.
	Overdue []Work     `json:"overdue"`
	Renders RenderPool `json:"renders"`
}

// Faults counts what is broken now.
func (s *System) Faults() int {
	var contacts []Contact
	for _, repo := range s.Repositories {
		contacts = append(contacts, repo.Contact)
	}
	for _, part := range s.Parts {
		contacts = append(contacts, part.Contact)
	}
	for _, cluster := range s.Clusters {
		contacts = append(contacts, cluster.Contact)
		if cluster.Error != "" {
			continue // Its watches fail for the same reason.
		}
		for _, watch := range cluster.Watches {
			contacts = append(contacts, watch.Contact)
		}
	}
	faults := 0
	for _, contact := range contacts {
		if contact.Error != "" {
			faults++
		}
	}
	return faults
}

// Contact is how calls to something have gone. With no success and no error, it has not been tried.
type Contact struct {
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Error is the present fault, which began at Since.
	Error   string    `json:"error,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	NextTry time.Time `json:"nextTry,omitzero"`
}

// Fail records a failed call. Since stays at the first of a run of failures.
func (c *Contact) Fail(err error, nextTry time.Time) {
	if c.Error == "" {
		c.Since = time.Now()
	}
	c.Error, c.NextTry = err.Error(), nextTry
}

// At is when the present state began, or was last confirmed. It is zero if nothing has been tried.
func (c Contact) At() time.Time {
	if c.Error != "" {
		return c.Since
	}
	return c.LastSuccess
}

// State is the contact as Argo CD's API has it.
func (c Contact) State() api.ConnectionState {
	state := api.ConnectionState{Status: "Unknown", Message: c.Error}
	if at := c.At(); !at.IsZero() {
		state.Status, state.AttemptedAt = "Successful", &metav1.Time{Time: at}
	}
	if c.Error != "" {
		state.Status = "Failed"
	}
	return state
}

// Repository is one that is configured or in use.
type Repository struct {
	Contact
	// URL has no password.
	URL     string `json:"url"`
	Type    string `json:"type"`
	Name    string `json:"name,omitempty"`
	Project string `json:"project,omitempty"`
	// Configured marks one that has a Secret, and so can be removed.
	Configured bool `json:"configured,omitempty"`
	// Auth is the sort of credential, such as "SSH key".
	Auth string   `json:"auth,omitempty"`
	Apps []string `json:"apps,omitempty"`
}

// Cluster is a destination.
type Cluster struct {
	Contact
	Name       string   `json:"name"`
	Server     string   `json:"server"`
	Project    string   `json:"project,omitempty"`
	Version    string   `json:"version,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// APIVersions has each group/version and group/version/Kind that it serves.
	APIVersions []string `json:"-"`
	// Kinds is how many kinds the cluster serves.
	Kinds   int      `json:"kinds"`
	Watches []Watch  `json:"watches,omitempty"`
	Apps    []string `json:"apps,omitempty"`
}

// Watch follows one kind, in one namespace or in all.
type Watch struct {
	Contact
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Objects   int    `json:"objects"`
	Events    uint64 `json:"events"`
}

// Part is a piece of Headway that can fail alone.
type Part struct {
	Contact
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	// Project is set on the faults of one project's rules.
	Project string `json:"project,omitempty"`
}

// ControlCluster names the Part that every app depends on.
const ControlCluster = "Control cluster"

// Plugin is the sidecar of a config management plugin.
type Plugin struct {
	Contact
	Name string
	// Discovers says that it claims sources which name no tool.
	Discovers bool
}

// Work is what one loop is doing.
type Work struct {
	// Owner is the loop, such as "app shop".
	Owner    string    `json:"owner"`
	Doing    string    `json:"doing"`
	Since    time.Time `json:"since"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Queued marks work that waits for a free slot.
	Queued bool `json:"queued,omitempty"`
}

// RenderPool is the state of the processes that run Helm, Kustomize and Jsonnet.
type RenderPool struct {
	Size    int    `json:"size"`
	Busy    int    `json:"busy"`
	Queued  int    `json:"queued"`
	Renders uint64 `json:"renders"`
	Hits    uint64 `json:"hits"`
}

// Access is the raw material for sign-in and roles. It holds secrets, and must reach no reply.
// The engine hands out the same pointer until something in it changes.
type Access struct {
	// Config is argocd-cm, and RBAC is argocd-rbac-cm.
	Config, RBAC map[string]string
	// Params is argocd-cmd-params-cm, and DexCertificate is from the Secret argocd-dex-server-tls.
	Params         map[string]string
	DexCertificate []byte
	// Secret is argocd-secret.
	Secret map[string][]byte
	// Referable are the Secrets that a "$name:key" setting may read, by name.
	Referable map[string]map[string][]byte
	Projects  []*api.AppProject
}

// NotificationService is one that argocd-notifications-cm defines.
type NotificationService struct {
	Contact
	Name string `json:"name"`
	Type string `json:"type"`
	// Waiting counts its messages in the outbox.
	Waiting int `json:"waiting"`
}

// Notifications is the state of notifications.
type Notifications struct {
	Services []NotificationService `json:"services"`
	// Problems are the keys, triggers and subscriptions that do not work.
	Problems []string `json:"problems,omitempty"`
	// Note says why this process sends less than all.
	Note string `json:"note,omitempty"`
}
