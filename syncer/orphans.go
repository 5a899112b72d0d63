package syncer

import (
	"context"
	"fmt"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/model"
)

// orphanKinds are watched for a project that asks for orphaned resources, beside the kinds that apps use.
var orphanKinds = []model.Ref{
	{Kind: "ConfigMap"}, {Kind: "Secret"}, {Kind: "Service"}, {Kind: "ServiceAccount"}, {Kind: "PersistentVolumeClaim"}, {Kind: "Pod"},
	{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	{Group: "batch", Kind: "Job"}, {Group: "batch", Kind: "CronJob"}, {Group: "networking.k8s.io", Kind: "Ingress"},
}

// projectConditions are what the app's project has to say about it.
func (a *app) projectConditions(ctx context.Context, obj *api.Application, p *place) []api.Condition {
	var conditions []api.Condition
	if err := p.rules.Unenforceable(); err != nil {
		conditions = append(conditions, api.Condition{Type: api.SyncError, Message: err.Error()})
	}
	report, warn := p.rules.Orphans()
	if !report || obj.Spec.Destination.Namespace == "" {
		return conditions
	}
	kinds := slices.Clone(orphanKinds)
	for i := range kinds {
		kinds[i].Namespace = obj.Spec.Destination.Namespace
	}
	_ = p.view.Watch(ctx, kinds) // A kind that cannot be watched shows on the System page, and has no orphans to report.
	if orphans := a.orphans(obj, p); warn && len(orphans) > 0 {
		message := fmt.Sprintf("%d objects in namespace %s belong to no app, such as %s", len(orphans), obj.Spec.Destination.Namespace, orphans[0].Ref.Short())
		conditions = append(conditions, api.Condition{Type: api.OrphanedResourceWarning, Message: message})
	}
	return conditions
}

func (a *app) orphans(obj *api.Application, p *place) []*cluster.Entry {
	if report, _ := p.rules.Orphans(); !report || obj.Spec.Destination.Namespace == "" {
		return nil
	}
	orphans := slices.DeleteFunc(slices.Clone(p.view.InNamespace(obj.Spec.Destination.Namespace)), func(entry *cluster.Entry) bool {
		return entry.App != "" || len(entry.Owners) > 0 || p.rules.IgnoresOrphan(entry.Ref) || p.rules.Object(entry.Ref) != nil
	})
	slices.SortFunc(orphans, func(a, b *cluster.Entry) int { return a.Ref.Compare(b.Ref) })
	return orphans
}
