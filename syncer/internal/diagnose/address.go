package diagnose

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/model"
)

func (s *search) serviceAddress(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if text(obj, "spec", "type") != "LoadBalancer" {
		return nil
	}
	return s.noAddress(ctx, obj, "Check that the cluster has a load balancer controller. If it has none, use the type ClusterIP or NodePort.")
}

func (s *search) ingressAddress(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	class := model.Ref{Group: "networking.k8s.io", Kind: "IngressClass", Name: text(obj, "spec", "ingressClassName")}
	if class.Name != "" && s.absent(ctx, class) {
		return advise(cause(codeNoAddress, "has no load balancer address: IngressClass %s does not exist", class.Name),
			"Install that ingress controller, or fix ingressClassName in git.")
	}
	return s.noAddress(ctx, obj, "Check that an ingress controller serves its class, and is set to publish its address in the status.")
}

func (s *search) noAddress(ctx context.Context, obj *unstructured.Unstructured, advice string) *model.Cause {
	// A script from the settings may find fault with an object that has its address.
	if addresses, _, _ := unstructured.NestedSlice(obj.Object, "status", "loadBalancer", "ingress"); len(addresses) > 0 {
		return nil
	}
	history := s.events(ctx, obj)
	if warnings := history.warnings(); len(warnings) > 0 {
		c := cause(codeNoAddress, "has no load balancer address: %s", warnings.message())
		return advise(prove(c, warnings.evidence()...), "Fix what its controller reports: often an annotation, a quota or an empty address pool.")
	}
	return advise(prove(cause(codeNoAddress, "has no load balancer address"), history.evidence()...), "%s", advice)
}
