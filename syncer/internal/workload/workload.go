// Package workload makes the changes that a person may ask of a live workload: restart, scale, pause, suspend and run now.
package workload

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/cluster"
	"headway/syncer/internal/manifest"
	"headway/syncer/model"
)

// Actions lists what can be done to the object as it is now.
func Actions(obj *unstructured.Unstructured) []model.ResourceAction {
	toggle := func(field string, on model.ResourceAction) model.ResourceAction {
		if set, _, _ := unstructured.NestedBool(obj.Object, "spec", field); set {
			return model.ActionResume
		}
		return on
	}
	switch ref := manifest.RefOf(obj); {
	case ref.Is("apps", "Deployment"):
		return []model.ResourceAction{model.ActionRestart, model.ActionScale, toggle("paused", model.ActionPause)}
	case ref.Is("apps", "StatefulSet"):
		return []model.ResourceAction{model.ActionRestart, model.ActionScale}
	case ref.Is("apps", "DaemonSet"):
		return []model.ResourceAction{model.ActionRestart}
	case ref.Is("batch", "CronJob"):
		return []model.ResourceAction{model.ActionCreateJob, toggle("suspend", model.ActionSuspend)}
	case ref.Is("batch", "Job"):
		return []model.ResourceAction{toggle("suspend", model.ActionSuspend)}
	}
	return nil
}

// Containers names those of a pod or a pod template, the default one first and init containers last.
func Containers(obj *unstructured.Unstructured) []string {
	var names []string
	for _, path := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
		for _, list := range []string{"containers", "initContainers"} {
			containers, _, _ := unstructured.NestedSlice(obj.Object, append(path, list)...)
			for _, container := range containers {
				if fields, ok := container.(map[string]any); ok {
					names = append(names, fmt.Sprint(fields["name"]))
				}
			}
		}
	}
	if at := slices.Index(names, obj.GetAnnotations()["kubectl.kubernetes.io/default-container"]); at > 0 {
		names[0], names[at] = names[at], names[0]
	}
	return names
}

// Act carries out one of the object's Actions.
func Act(ctx context.Context, view *cluster.View, access cluster.Access, req model.ActionRequest) error {
	obj, err := view.Get(ctx, req.Ref)
	switch {
	case err != nil:
		return err
	case obj == nil:
		return model.Errorf(model.NotFound, "%s does not exist", req.Ref)
	case !slices.Contains(Actions(obj), req.Action):
		return model.Errorf(model.Invalid, "%s has no action %q now", req.Ref, req.Action)
	case req.Replicas < 0:
		return model.Errorf(model.Invalid, "the number of replicas cannot be negative")
	case req.Action == model.ActionCreateJob:
		job, err := jobOf(obj)
		if err == nil {
			_, err = view.Writer(access).Create(ctx, job, cluster.Options{})
		}
		return err
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q},"spec":%s}`, obj.GetUID(), specPatch(req))
	_, err = view.Writer(access).Patch(ctx, req.Ref, types.MergePatchType, []byte(patch))
	return err
}

func specPatch(req model.ActionRequest) string {
	switch {
	case req.Action == model.ActionRestart:
		return fmt.Sprintf(`{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}`, time.Now().UTC().Format(time.RFC3339))
	case req.Action == model.ActionScale:
		return fmt.Sprintf(`{"replicas":%d}`, req.Replicas)
	case req.Ref.Kind == "Deployment":
		return fmt.Sprintf(`{"paused":%t}`, req.Action == model.ActionPause)
	}
	return fmt.Sprintf(`{"suspend":%t}`, req.Action == model.ActionSuspend)
}

// jobOf makes the Job that the CronJob would, owned by it and marked as started by hand.
func jobOf(cronJob *unstructured.Unstructured) (*manifest.Manifest, error) {
	template, _, err := unstructured.NestedMap(cronJob.Object, "spec", "jobTemplate")
	if err != nil {
		return nil, err
	}
	job, name := &unstructured.Unstructured{Object: template}, cronJob.GetName()
	job.SetAPIVersion("batch/v1")
	job.SetKind("Job")
	job.SetNamespace(cronJob.GetNamespace())
	job.SetName(name + "-" + strings.ToLower(rand.Text()[:6]))
	job.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: cronJob.GetAPIVersion(), Kind: cronJob.GetKind(), Name: name, UID: cronJob.GetUID(), Controller: new(true)}})
	if err := unstructured.SetNestedField(job.Object, "manual", "metadata", "annotations", "cronjob.kubernetes.io/instantiate"); err != nil {
		return nil, err
	}
	return manifest.New(job, "")
}
