// Package model is the plain data that leaves the engine: apps, trees, diffs,
// plans, waits and causes. A value that the engine hands out is never changed
// afterwards, and holds no Secret value or credential unless its doc says so.
//
// The JSON form of Operation, and of all that it contains, is stored in the
// history and served by the API: add fields, but rename and remove none.
package model

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
)

// Ref is the identity of an object within one cluster.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String is the form for messages: "Deployment shop/web".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Short()
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Short leaves the namespace out: "Deployment web".
func (r Ref) Short() string { return r.Kind + " " + r.Name }

// Key is the form for URLs and forms: "apps/Deployment/shop/web".
func (r Ref) Key() string { return r.Group + "/" + r.Kind + "/" + r.Namespace + "/" + r.Name }

// RefOf names the object of an entry in an Application's status.
func RefOf(r api.ResourceStatus) Ref {
	return Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// ParseRef reads what Key wrote.
func ParseRef(key string) (Ref, error) {
	parts := strings.Split(key, "/")
	if len(parts) != 4 || parts[1] == "" || parts[3] == "" {
		return Ref{}, Errorf(Invalid, "%q is not of the form group/Kind/namespace/name", key)
	}
	return Ref{Group: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}, nil
}

// GroupKind returns the kind of the object.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Is reports whether the object is of this group and kind.
func (r Ref) Is(group, kind string) bool { return r.Group == group && r.Kind == kind }

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

// Compare orders by kind, then name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(
		cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Name, other.Name),
		cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Group, other.Group),
	)
}
