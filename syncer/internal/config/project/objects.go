package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// Object refuses an object of a kind, or in a namespace, that the project does not allow.
// A ref with no namespace is cluster-scoped.
func (r *Rules) Object(ref model.Ref) error {
	kind := r.namespacedKind
	if ref.Namespace == "" {
		kind = r.clusterKind
	}
	if err := kind(ref); err != nil || ref.Namespace == "" {
		return model.WithHeadline(err, "resource %s:%s is not permitted in project %s", ref.Group, ref.Kind, r.name)
	}
	return model.WithHeadline(r.destination(ref.Namespace), "namespace %s is not permitted in project '%s'", ref.Namespace, r.name)
}

func (r *Rules) clusterKind(ref model.Ref) error {
	listed := func(k api.KindPattern) bool { return fitsKind(k, ref) && pattern.Match(cmp.Or(k.Name, "*"), ref.Name) }
	switch {
	case slices.ContainsFunc(r.spec.ClusterResourceBlacklist, listed):
		return r.refuse("clusterResourceBlacklist", "denies the cluster-scoped %s", ref)
	case !slices.ContainsFunc(r.spec.ClusterResourceWhitelist, listed):
		return r.refuse("clusterResourceWhitelist", "does not allow the cluster-scoped %s", ref)
	}
	return nil
}

func (r *Rules) namespacedKind(ref model.Ref) error {
	listed := func(k api.KindPattern) bool { return fitsKind(k, ref) }
	switch {
	case slices.ContainsFunc(r.spec.NamespaceResourceBlacklist, listed):
		return r.refuse("namespaceResourceBlacklist", "denies the kind %s", ref.GroupKind())
	case r.spec.NamespaceResourceWhitelist != nil && !slices.ContainsFunc(r.spec.NamespaceResourceWhitelist, listed):
		return r.refuse("namespaceResourceWhitelist", "does not allow the kind %s", ref.GroupKind())
	}
	return nil
}

func fitsKind(k api.KindPattern, ref model.Ref) bool {
	return pattern.Match(k.Group, ref.Group) && pattern.Match(k.Kind, ref.Kind)
}

func (r *Rules) destination(namespace string) error {
	allowed := false
	for _, entry := range r.spec.Destinations {
		allows, denies := r.judge(entry, namespace)
		if denies {
			return r.refuse("destinations", "denies %s", r.place(namespace))
		}
		allowed = allowed || allows
	}
	switch {
	case !allowed:
		return r.refuse("destinations", "does not allow %s", r.place(namespace))
	case r.spec.PermitOnlyProjectScopedClusters && r.cluster.Project != r.name:
		return r.refuse("permitOnlyProjectScopedClusters", "allows only clusters whose Secret names it, and that of %s does not", r.clusterName())
	}
	return nil
}

func (r *Rules) judge(entry api.Destination, namespace string) (allows, denies bool) {
	name, server, space := test(entry.Name, r.cluster.Name), test(entry.Server, r.cluster.Server), test(entry.Namespace, namespace)
	onCluster := (entry.Name != "" && name == fits) || (entry.Server != "" && server == fits)
	if onCluster && space == fits {
		return true, false
	}
	return false, name == hits || (server == hits && space == fits) || (space == hits && onCluster)
}

// outcome is how a value fares against a glob that may be negated.
type outcome int

const (
	misses outcome = iota
	fits
	// hits is a value that a negated glob names.
	hits
)

func test(glob, value string) outcome {
	glob, negated := strings.CutPrefix(glob, "!")
	switch matched := pattern.Match(glob, value); {
	case matched && negated:
		return hits
	case matched || negated:
		return fits
	}
	return misses
}

func (r *Rules) clusterName() string { return cmp.Or(r.cluster.Name, r.cluster.Server) }

func (r *Rules) place(namespace string) string {
	if namespace == "" {
		return "cluster " + r.clusterName() + " with no namespace"
	}
	return fmt.Sprintf("namespace %s on cluster %s", namespace, r.clusterName())
}

// ServiceAccount returns the user that the app's syncs impersonate. It is empty when they act as Headway.
func (r *Rules) ServiceAccount() (user string, err error) {
	if !r.settings.Impersonate {
		return "", nil
	}
	const field = "destinationServiceAccounts"
	destination := r.app.Spec.Destination.Namespace
	for _, entry := range r.spec.DestinationServiceAccounts {
		if !pattern.Match(entry.Server, r.cluster.Server) || !pattern.Match(entry.Namespace, destination) {
			continue
		}
		namespace, name, ok := strings.Cut(entry.DefaultServiceAccount, ":")
		if !ok {
			namespace, name = cmp.Or(destination, r.app.Namespace), entry.DefaultServiceAccount
		}
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return "", r.refuse(field, "has the service account %q, which is not of the form name or namespace:name", entry.DefaultServiceAccount)
		}
		return "system:serviceaccount:" + namespace + ":" + name, nil
	}
	if r.settings.ImpersonateOptional {
		return "", nil
	}
	return "", model.WithHeadline(r.refuse(field, "has no service account to impersonate for %s", r.place(destination)),
		"no matching service account found for destination server %s and namespace %s", r.cluster.Server, destination)
}

// Orphans says whether objects of the destination namespace that no app tracks are shown, and whether they raise a warning.
func (r *Rules) Orphans() (report, warn bool) {
	orphans := r.spec.OrphanedResources
	return orphans != nil, orphans != nil && orphans.Warn != nil && *orphans.Warn
}

// madeByKubernetes are in a namespace without anyone having asked.
var madeByKubernetes = []api.KindPattern{{Kind: "ServiceAccount", Name: "default"}, {Kind: "ConfigMap", Name: "kube-root-ca.crt"}}

// IgnoresOrphan reports whether an untracked object is not worth a report.
func (r *Rules) IgnoresOrphan(ref model.Ref) bool {
	if r.spec.OrphanedResources == nil || r.namespacedKind(ref) != nil || ref == (model.Ref{Kind: "Service", Namespace: "default", Name: "kubernetes"}) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(madeByKubernetes, r.spec.OrphanedResources.Ignore), func(k api.KindPattern) bool {
		return pattern.Match(k.Group, ref.Group) && pattern.Match(cmp.Or(k.Kind, "*"), ref.Kind) && pattern.Match(cmp.Or(k.Name, "*"), ref.Name)
	})
}
