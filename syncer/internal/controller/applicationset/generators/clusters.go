package generators

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/config/settings"
)

type clustersSpec struct {
	Selector metav1.LabelSelector `json:"selector"`
	FlatList bool                 `json:"flatList"`
}

func (r *run) clusters(ctx context.Context, g generator, in scope) ([]params, error) {
	flat, _ := g.body["flatList"].(bool)
	results, err := leaf(ctx, r, g, in, func(_ context.Context, spec clustersSpec) ([]params, error) {
		return r.matchingClusters(spec, flat || in.overrides)
	})
	if !flat {
		return results, err
	}
	if err != nil {
		return nil, err // A shorter list would change the one app.
	}
	list := make([]any, len(results))
	for i, result := range results {
		list[i] = map[string]any(result)
	}
	return []params{r.shape(map[string]any{"clusters": list})}, nil
}

// matchingClusters fails for a Secret that has just vanished if it needs all, as apps would change without it.
func (r *run) matchingClusters(spec clustersSpec, needsAll bool) ([]params, error) {
	matches, err := matcher(spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	var results []params
	for _, cluster := range r.env.Clusters {
		// Without a Secret the local cluster has no labels, and no selector picks it, not even NotIn.
		if spec.Selector.Size() == 0 || (cluster.SecretName != "" && matches(cluster.Labels)) {
			results = append(results, r.shape(clusterParameters(cluster)))
		}
	}
	missing := r.env.MissingCluster
	for _, gone := range r.env.VanishedClusters {
		if !matches(gone.Labels) || time.Now().After(gone.GraceUntil) {
			continue
		}
		r.vanishedCluster = gone.SecretName
		r.runAgainBy(gone.GraceUntil)
		if needsAll {
			missing = cmp.Or(missing, fmt.Errorf("the cluster Secret %s has just gone. Unless it comes back, the ApplicationSet goes on without it at %s UTC",
				gone.SecretName, gone.GraceUntil.UTC().Format(time.TimeOnly)))
		}
	}
	return results, missing
}

func clusterParameters(cluster settings.Cluster) map[string]any {
	return map[string]any{
		"name": cluster.Name, "nameNormalized": normalize(cluster.Name), "server": cluster.Server, "project": cluster.Project,
		"metadata": map[string]any{"labels": cluster.Labels, "annotations": cluster.Annotations},
	}
}
