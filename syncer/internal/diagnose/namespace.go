package diagnose

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

func (s *search) namespace(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	ref, says := manifest.RefOf(obj), namespaceConditions(obj)
	if message := says[corev1.NamespaceDeletionContentFailure]; message != "" {
		if c := refusal(message); c != nil {
			return prove(c, note("Condition NamespaceDeletionContentFailure", ref, message))
		}
	}
	var contents []*unstructured.Unstructured
	for _, kind := range s.remainingKinds(ctx, obj) {
		contents = append(contents, s.list(ctx, kind, ref.Name, "")...)
	}
	c := s.mostHeld(ctx, contents)
	if c != nil {
		prove(c, note("Condition NamespaceContentRemaining", ref, says[corev1.NamespaceContentRemaining]))
	}
	if message := says[corev1.NamespaceDeletionDiscoveryFailure]; message != "" && (c == nil || !Telling(c)) {
		return prove(s.deadAPIService(ctx), note("Condition NamespaceDeletionDiscoveryFailure", ref, message))
	}
	if message := says[corev1.NamespaceDeletionContentFailure]; c == nil && message != "" {
		return advise(cause(codeError, "cannot be emptied: %s", message), "Fix what it names. Kubernetes keeps trying.")
	}
	if message := says[corev1.NamespaceContentRemaining]; c == nil && message != "" {
		return cause(codeDeleting, "%s", message)
	}
	return cmp.Or(c, cause(codeDeleting, "is being emptied by Kubernetes, which takes 5 s or more"))
}

// namespaceConditions returns the messages of those that are true.
func namespaceConditions(obj *unstructured.Unstructured) map[corev1.NamespaceConditionType]string {
	says := map[corev1.NamespaceConditionType]string{}
	for _, condition := range as[corev1.Namespace](obj).Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			says[condition.Type] = condition.Message
		}
	}
	return says
}

var remaining = regexp.MustCompile(`([a-z0-9-]+)\.(\S*) has \d+ resource instances`)

// remainingKinds reads a condition that names kinds, but no objects.
func (s *search) remainingKinds(ctx context.Context, namespace *unstructured.Unstructured) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, m := range remaining.FindAllStringSubmatch(namespaceConditions(namespace)[corev1.NamespaceContentRemaining], maxVisits) {
		if kind, ok := s.cluster.Resource(ctx, schema.GroupResource{Resource: m[1], Group: m[2]}); ok {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (s *search) deadAPIService(ctx context.Context) *model.Cause {
	name := "an APIService"
	for _, service := range s.list(ctx, schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}, "", "") {
		if slices.ContainsFunc(as[workload](service).Status.Conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse }) {
			name = "APIService " + service.GetName()
			break
		}
	}
	c := blocker(codeAPIServiceDown, "cannot be emptied while %s does not answer", name)
	return advise(c, "Bring back the server behind it, or delete the APIService if that is gone for good.")
}

func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: text(crd, "spec", "group"), Kind: text(crd, "spec", "names", "kind")}
}
