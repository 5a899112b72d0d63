package sandbox_test

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func newNamespace(t *testing.T) *sandboxtest.Kube {
	t.Helper()
	return sandboxtest.Connect(t, sandboxtest.Shared(t).Config).NewNamespace()
}

func pod(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s}}", name, spec)
}

// describe gives all that a person could read about a pod, on one line.
func describe(t *testing.T, kube *sandboxtest.Kube, name string) string {
	t.Helper()
	var p corev1.Pod
	kube.Read("Pod/"+name, &p)
	words := []string{string(p.Status.Phase)}
	for _, c := range p.Status.Conditions {
		words = append(words, fmt.Sprintf("%s=%s %s", c.Type, c.Status, c.Message))
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		words = append(words, c.State.String(), c.LastTerminationState.String())
	}
	events, err := kube.Typed.CoreV1().Events(kube.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	scope.Check(t, err)
	for _, e := range events.Items {
		words = append(words, e.Reason+": "+e.Message)
	}
	return strings.Join(words, " | ")
}

func waitForPod(t *testing.T, kube *sandboxtest.Kube, name string, want ...string) {
	t.Helper()
	var got string
	if !sandboxtest.Poll(t.Context(), sandboxtest.Timeout, func() bool {
		got = describe(t, kube, name)
		return !slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(got, w) })
	}) {
		t.Errorf("pod %s never showed %q:\n%s", name, want, got)
	}
}

func TestPodsDoAsTheyAreTold(t *testing.T) {
	t.Parallel()
	kube := newNamespace(t)
	const web = "containers: [{name: c, image: web}]"
	cases := map[string]struct {
		spec string
		want []string
	}{
		"serves":   {web, []string{"Running", " Ready=True"}},
		"succeeds": {"restartPolicy: Never, " + web, []string{"Succeeded"}},
		"fails":    {"restartPolicy: Never, containers: [{name: c, image: 'web:fail'}]", []string{"Failed", "ExitCode:1"}},
		"crashes":  {"containers: [{name: c, image: 'web:1.4-crash'}]", []string{"CrashLoopBackOff", "BackOff: Back-off restarting"}},
		"oom":      {"containers: [{name: c, image: 'web:oom'}]", []string{"CrashLoopBackOff", "OOMKilled"}},
		"unready":  {"containers: [{name: c, image: 'web:unready'}]", []string{" Ready=False", "Unhealthy: Readiness probe failed"}},
		"no-image": {"containers: [{name: c, image: 'web:missing'}]", []string{"Pending", "Reason:ImagePullBackOff", "not found"}},
		"init":     {"initContainers: [{name: i, image: 'web:crash'}], " + web, []string{"Pending", "Initialized=False", "CrashLoopBackOff"}},
		"too-big":  {"containers: [{name: c, image: web, resources: {requests: {cpu: 100}}}]", []string{"PodScheduled=False", "Insufficient cpu"}},
		"selector": {"nodeSelector: {gpu: a}, " + web, []string{"FailedScheduling", "didn't match Pod's node affinity/selector"}},
		"claim":    {"volumes: [{name: v, persistentVolumeClaim: {claimName: a}}], " + web, []string{`persistentvolumeclaim "a" not found`}},
		"mount":    {"volumes: [{name: v, secret: {secretName: s}}], " + web, []string{"ContainerCreating", `FailedMount`, `secret "s" not found`}},
		"env":      {"containers: [{name: c, image: web, envFrom: [{configMapRef: {name: a}}]}]", []string{"CreateContainerConfigError"}},
	}
	for name, c := range cases {
		kube.Apply(pod(name, c.spec))
	}
	for name, c := range cases {
		waitForPod(t, kube, name, c.want...)
	}

	kube.Apply(configMap)
	waitForPod(t, kube, "env", " Ready=True")
	for name := range cases {
		kube.Delete("Pod/" + name)
	}
	sandboxtest.Eventually(t, "every pod to go", func() bool { return len(kube.List("Pod")) == 0 })
}

func TestJobRunsUntilReleased(t *testing.T) {
	t.Parallel()
	kube := newNamespace(t)
	kube.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "db:hang"}]}}}}`)
	sandboxtest.Eventually(t, "the Job's pod", func() bool { return len(kube.List("Pod")) == 1 })
	name := kube.List("Pod")[0].GetName()
	waitForPod(t, kube, name, " Ready=True")

	stream, err := kube.Typed.CoreV1().Pods(kube.Namespace).GetLogs(name, &corev1.PodLogOptions{Follow: true}).Stream(t.Context())
	scope.Check(t, err)
	defer stream.Close()
	var last string
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		if last = lines.Text(); last == "running for 1s" {
			kube.Patch("Pod/"+name, fmt.Sprintf("metadata: {annotations: {%s: %s}}", kubelet.BehaviorAnnotation, kubelet.Succeed))
		}
	}
	if last != "exiting with status 0" {
		t.Errorf("the followed log ended with %q", last)
	}
	sandboxtest.Eventually(t, "the Job to complete", func() bool {
		var job batchv1.Job
		kube.Read("Job/j", &job)
		return job.Status.CompletionTime != nil
	})
}

func TestPreviousLogHoldsTheCrash(t *testing.T) {
	t.Parallel()
	kube := newNamespace(t)
	kube.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {sandbox/behavior: crash, sandbox/log: "panic: no database"}}, spec: {containers: [{name: c, image: web}]}}`)
	waitForPod(t, kube, "p", "CrashLoopBackOff")
	got, err := kube.Typed.CoreV1().Pods(kube.Namespace).GetLogs("p", &corev1.PodLogOptions{Previous: true, TailLines: new(int64(1))}).DoRaw(t.Context())
	if string(got) != "panic: no database\n" {
		t.Errorf("the last line is %q (%v)", got, err)
	}
}

func TestClaimsAreProvisionedAndReclaimed(t *testing.T) {
	t.Parallel()
	kube := newNamespace(t)
	kube.Apply(fmt.Sprintf(`
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: %[2]s, volumeBindingMode: WaitForFirstConsumer}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: db}]}}
  volumeClaimTemplates:
  - {metadata: {name: now}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  - {metadata: {name: late}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`, kube.Namespace, kubelet.Provisioner))
	sandboxtest.Eventually(t, "the StatefulSet to be ready", func() bool {
		var set appsv1.StatefulSet
		kube.Read("StatefulSet/db", &set)
		return set.Status.ReadyReplicas == 1
	})
	volume := "PersistentVolume/pvc-" + string(kube.UID("PersistentVolumeClaim/late-db-0"))
	kube.WaitExists(volume)
	kube.Delete("StatefulSet/db")
	kube.Delete("PersistentVolumeClaim/late-db-0")
	kube.WaitGone(volume)
}
