package ownership

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// ownWorkload is a workload of the control namespace that runs Headway.
type ownWorkload struct {
	serviceAccount string
	// pvcs matches the names of its PVCs. It is nil if it has none.
	pvcs *regexp.Regexp
}

// ownWorkloadOf returns false for a workload that runs something else.
func ownWorkloadOf(obj *unstructured.Unstructured) (ownWorkload, bool) {
	// A Deployment has the same fields, as far as they are read here.
	workload, err := control.Decode[appsv1.StatefulSet](obj)
	if err != nil {
		return ownWorkload{}, false
	}
	pod := &workload.Spec.Template
	const nameLabel = "app.kubernetes.io/name"
	if workload.Labels[nameLabel] != "headway" && pod.Labels[nameLabel] != "headway" && !slices.ContainsFunc(pod.Spec.Containers, runsHeadway) {
		return ownWorkload{}, false
	}
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, regexp.QuoteMeta(volume.PersistentVolumeClaim.ClaimName))
		}
	}
	for _, template := range workload.Spec.VolumeClaimTemplates {
		names = append(names, regexp.QuoteMeta(template.Name+"-"+workload.Name)+`-\d+`)
	}
	own := ownWorkload{serviceAccount: pod.Spec.ServiceAccountName}
	if len(names) > 0 {
		own.pvcs = regexp.MustCompile("^(" + strings.Join(names, "|") + ")$")
	}
	return own, true
}

func runsHeadway(container corev1.Container) bool {
	image, _, _ := strings.Cut(strings.ReplaceAll(path.Base(container.Image), "@", ":"), ":")
	return image == "headway" || (len(container.Command) > 0 && path.Base(container.Command[0]) == "headway")
}

// RunsHeadway reports whether an object of the control cluster is Headway's own workload, or its PVC or ServiceAccount.
func (g *Gate) RunsHeadway(ref model.Ref) bool {
	g.own.mu.Lock()
	defer g.own.mu.Unlock()
	if _, ok := g.own.byRef[ref]; ok || ref.Namespace != g.config.Namespace {
		return ok
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(g.own.byRef)), func(own ownWorkload) bool {
		return (ref.Is("", "ServiceAccount") && ref.Name == own.serviceAccount) ||
			(ref.Is("", "PersistentVolumeClaim") && own.pvcs != nil && own.pvcs.MatchString(ref.Name))
	})
}
