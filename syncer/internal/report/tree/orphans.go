package tree

import (
	"context"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// orphanKinds are watched for a project that asks for orphaned resources, beside the kinds that apps use.
var orphanKinds = []model.Ref{
	{Kind: "ConfigMap"}, {Kind: "Secret"}, {Kind: "Service"}, {Kind: "ServiceAccount"}, {Kind: "PersistentVolumeClaim"}, {Kind: "Pod"},
	{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	{Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"}, {Group: "networking.k8s.io", Kind: "Ingress"},
}

// WatchOrphans has the kinds watched among which orphans are sought, if the project asks for them. It returns how many there are, and the warning about them, if any.
func (s Scope) WatchOrphans(ctx context.Context) (int, []api.Condition) {
	report, warn := s.Rules.Orphans()
	namespace := s.App.Spec.Destination.Namespace
	if !report || namespace == "" {
		return 0, nil
	}
	kinds := slices.Clone(orphanKinds)
	for i := range kinds {
		kinds[i].Namespace = namespace
	}
	_ = s.View.Watch(ctx, kinds) // A kind that cannot be watched shows on the System page, and has no orphans to report.
	orphans := s.orphans()
	if !warn || len(orphans) == 0 {
		return len(orphans), nil
	}
	message := fmt.Sprintf("Application has %d orphaned resources: objects in namespace %s that belong to no app, such as %s", len(orphans), namespace, orphans[0].Ref.Short())
	return len(orphans), []api.Condition{{Type: api.OrphanedResourceWarning, Message: message}}
}

func (s Scope) orphans() []*kube.Entry {
	namespace := s.App.Spec.Destination.Namespace
	if report, _ := s.Rules.Orphans(); !report || namespace == "" {
		return nil
	}
	return slices.DeleteFunc(s.View.InNamespace(namespace), func(entry *kube.Entry) bool {
		return entry.App != "" || len(entry.Owners) > 0 || s.Rules.IgnoresOrphan(entry.Ref) || s.Rules.Object(entry.Ref) != nil
	})
}
