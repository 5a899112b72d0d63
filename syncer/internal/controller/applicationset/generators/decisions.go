package generators

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube/fields"
)

// decisionsEvery is short, as a list in the control cluster is cheap.
const decisionsEvery = 10 * time.Second

type decisionsSpec struct {
	ConfigMapRef        string               `json:"configMapRef"`
	Name                string               `json:"name"`
	LabelSelector       metav1.LabelSelector `json:"labelSelector"`
	RequeueAfterSeconds *int64               `json:"requeueAfterSeconds"`
}

func (s decisionsSpec) String() string {
	return cmp.Or(s.Name, metav1.FormatLabelSelector(&s.LabelSelector))
}

// clusterDecisions gives the clusters that another controller has listed in the status of its objects.
func (r *run) clusterDecisions(ctx context.Context, spec decisionsSpec) (results []params, partial error) {
	if spec.RequeueAfterSeconds == nil {
		r.runAgainBy(time.Now().Add(decisionsEvery))
	} else if *spec.RequeueAfterSeconds > 0 {
		r.runAgainBy(time.Now().Add(seconds(*spec.RequeueAfterSeconds)))
	}
	if spec.ConfigMapRef == "" || (spec.Name == "") == (spec.LabelSelector.Size() == 0) {
		return nil, errors.New("it needs a configMapRef, and either a name or a labelSelector")
	}
	configMap, err := r.env.ConfigMap(ctx, spec.ConfigMapRef)
	if err != nil {
		return nil, err
	}
	config := func(key string) string { return strings.TrimSpace(configMap.Data[key]) }
	version, err := schema.ParseGroupVersion(config("apiVersion"))
	if err != nil || version.Group == "" || config("kind") == "" || config("matchKey") == "" {
		return nil, fmt.Errorf("the ConfigMap %s needs an apiVersion with a group, a kind in the plural, and a matchKey", spec.ConfigMapRef)
	}
	objects, err := r.decisionObjects(ctx, version.WithResource(config("kind")), spec)
	if err != nil {
		return nil, err
	}
	listKey := cmp.Or(config("statusListKey"), "clusters")
	for _, obj := range objects {
		decisions, decided := fields.Map(obj.Object, "status")[listKey].([]any)
		if !decided {
			partial = cmp.Or(partial, fmt.Errorf("%s has no list in status.%s yet", obj.GetName(), listKey))
		}
		for _, decision := range decisions {
			result, err := r.decided(fields.Map(decision), config("matchKey"))
			if partial = cmp.Or(partial, err); result != nil {
				results = append(results, result)
			}
		}
	}
	return results, partial
}

func (r *run) decisionObjects(ctx context.Context, resource schema.GroupVersionResource, spec decisionsSpec) ([]*unstructured.Unstructured, error) {
	wanted, err := matcher(spec.LabelSelector)
	if err != nil {
		return nil, fmt.Errorf("labelSelector: %w", err)
	}
	objects, err := r.env.List(ctx, resource)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource.GroupResource(), err)
	}
	objects = slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool {
		return !wanted(obj.GetLabels()) || spec.Name != "" && obj.GetName() != spec.Name
	})
	if len(objects) == 0 {
		return nil, fmt.Errorf("no clusterDecisionResources found: none of the %s is %s", resource.Resource, spec)
	}
	return objects, nil
}

// decided is nil for a cluster that is not registered.
func (r *run) decided(decision map[string]any, matchKey string) (params, error) {
	if decision[matchKey] == nil {
		return nil, fmt.Errorf("a decision has no %s", matchKey)
	}
	at := slices.IndexFunc(r.env.Clusters, func(c settings.Cluster) bool { return c.Name == fmt.Sprint(decision[matchKey]) })
	if at < 0 {
		for _, gone := range r.env.VanishedClusters {
			if time.Now().Before(gone.GraceUntil) {
				r.vanishedCluster = gone.SecretName
			}
		}
		return nil, r.env.MissingCluster
	}
	result := map[string]any{"name": r.env.Clusters[at].Name, "server": r.env.Clusters[at].Server}
	for key, value := range decision {
		result[key] = fmt.Sprint(value)
	}
	return r.shape(result), nil
}
