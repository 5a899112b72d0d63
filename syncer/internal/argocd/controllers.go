// Package argocd is all that Headway needs in order to live beside Argo CD: it recognizes Argo CD's controllers and
// installations, reads what Argo CD has written on an Application, and knows how an app is adopted and released.
// It does no I/O.
package argocd

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Component is one of Argo CD's controllers, by the value of its component label.
type Component string

// The controllers that Headway replaces.
const (
	AppController           Component = "application-controller"
	SetController           Component = "applicationset-controller"
	NotificationsController Component = "notifications-controller"
)

// WorkloadKinds are the kinds, of the group apps, that a controller runs as.
var WorkloadKinds = []string{"StatefulSet", "Deployment"}

// ComponentOf goes by the labels of a workload and of its pods, and by its name. obj is nil when only the name is known.
func ComponentOf(ref model.Ref, obj *unstructured.Unstructured) Component {
	if ref.Group != appsv1.GroupName || !slices.Contains(WorkloadKinds, ref.Kind) {
		return ""
	}
	var labelSets []map[string]string
	if obj != nil {
		podLabels, _, _ := unstructured.NestedStringMap(obj.Object, "spec", "template", "metadata", "labels")
		labelSets = append(labelSets, obj.GetLabels(), podLabels)
	}
	for _, component := range []Component{AppController, SetController, NotificationsController} {
		labeled := slices.ContainsFunc(labelSets, func(labels map[string]string) bool {
			return labels["app.kubernetes.io/name"] == "argocd-"+string(component) || labels["app.kubernetes.io/component"] == string(component)
		})
		if labeled || (strings.Contains(ref.Name, "argo") && strings.HasSuffix(ref.Name, string(component))) {
			return component
		}
	}
	return ""
}

func wantsReplicas(workload *unstructured.Unstructured) bool {
	replicas, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return !found || replicas > 0
}

// Controller is a manifest that would run one of Argo CD's controllers.
type Controller struct {
	Ref       model.Ref
	Component Component
}

// ControllerIn returns false for a manifest of something else, or with no replicas.
func ControllerIn(m *manifest.Manifest) (Controller, bool) {
	if m.Ref.Group != appsv1.GroupName {
		return Controller{}, false
	}
	obj := m.Object()
	component := ComponentOf(m.Ref, obj)
	return Controller{m.Ref, component}, component != "" && wantsReplicas(obj)
}

// Stopped says which of Argo CD's controllers Headway has taken the place of.
type Stopped struct{ Apps, Sets bool }

// Restarted returns the first of the controllers that the sync would start again, or the zero Ref. sync may be nil.
func (s Stopped) Restarted(controllers []Controller, sync *api.SyncOperation) model.Ref {
	for _, c := range controllers {
		selected := sync != nil && (len(sync.Resources) == 0 ||
			slices.ContainsFunc(sync.Resources, func(r api.SyncResource) bool { return r.Kind == c.Ref.Kind && r.Name == c.Ref.Name }))
		if selected && ((c.Component == AppController && s.Apps) || (c.Component == SetController && s.Sets)) {
			return c.Ref
		}
	}
	return model.Ref{}
}
