package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/scope"
)

// WaitRunning waits until a pod of the Job is running, and returns its name.
func (a *App) WaitRunning(job string) (pod string) {
	a.h.t.Helper()
	a.h.Eventually("a running pod of the Job "+job, func() bool {
		pods, err := a.Typed.CoreV1().Pods(a.Namespace).List(a.h.t.Context(), metav1.ListOptions{
			LabelSelector: "job-name=" + job, FieldSelector: "status.phase=" + string(corev1.PodRunning),
		})
		scope.Check(a.h.t, err)
		for _, p := range pods.Items {
			if p.DeletionTimestamp == nil {
				pod = p.Name
			}
		}
		return pod != ""
	})
	return pod
}

// Finish ends a Job whose image is tagged "hang", with kubelet.Succeed or kubelet.Fail.
// With it a test decides when a hook ends, and needs no timing.
func (a *App) Finish(job string, outcome kubelet.Behavior) {
	a.h.t.Helper()
	a.Patch("Pod/"+a.WaitRunning(job), fmt.Sprintf("metadata: {annotations: {%s: %s}}", kubelet.BehaviorAnnotation, outcome))
}
