package diagnose_test

import (
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
)

// setStatus patches the status of an object, from the inside of a YAML flow mapping.
func (s *fixture) setStatus(name, status string) {
	s.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{status: {" + status + "}}"))
	if err != nil {
		s.t.Fatal(err)
	}
	s.Patch(name, string(patch), "status")
}

// podOn is a pod of a node that the sandbox's kubelet does not play, so that a test can.
func podOn(node string) string {
	return object("v1", "Pod", "name: web", "spec: {nodeName: "+node+", containers: [{name: main, image: 'shop:1', livenessProbe: {exec: {command: [check]}}}]}")
}

func (s *fixture) warn(reason, message string) {
	s.Apply(object("v1", "Event", "name: "+sandboxtest.UniqueName(s.t), fmt.Sprintf(
		"involvedObject: {kind: Pod, name: web, namespace: %s}\ntype: Warning\nreason: %s\nmessage: %q\nlastTimestamp: %q",
		s.Namespace, reason, message, time.Now().UTC().Format(time.RFC3339))))
}

func TestWhatOnlyARealKubeletReports(t *testing.T) {
	container := func(phase, state string) string {
		return "phase: " + phase + ", containerStatuses: [{name: main, image: 'shop:1', imageID: '', ready: false, restartCount: 3, " + state + "}]"
	}
	waiting := func(reason, message string) string {
		return container("Pending", fmt.Sprintf("state: {waiting: {reason: %s, message: %q}}", reason, message))
	}
	looping := func(end string) string {
		return container("Running", "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {"+end+"}}")
	}
	for name, test := range map[string]struct {
		status string
		events map[string]string
		want   expected
	}{
		"private image": {status: waiting("ErrImagePull", "pull access denied, repository does not exist or may require authorization"),
			want: expected{code: "ImagePull", says: "image shop:1 cannot be pulled: access denied", blocker: true}},
		"rate limit": {status: waiting("ImagePullBackOff", `Back-off pulling image "shop:1"`),
			events: map[string]string{"Failed": `Failed to pull image "shop:1": 429 Too Many Requests`},
			want:   expected{code: "ImagePull", says: "rate limit", blocker: true, evidence: "429"}},
		"root": {status: waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root"),
			want: expected{code: "CannotStart", says: "container main cannot start: container has runAsNonRoot", blocker: true}},
		"no such command": {status: looping("exitCode: 128, reason: StartError, message: executable file not found"),
			want: expected{code: "CannotStart", says: "executable file not found", blocker: true}},
		"ends at once": {status: looping("exitCode: 0"), want: expected{code: "CrashLoop", says: "keeps exiting with code 0", blocker: true}},
		"between crashes": {status: container("Running", "state: {running: {}}, lastState: {terminated: {exitCode: 2}}"),
			want: expected{code: "CrashLoop", says: "keeps crashing with exit code 2", blocker: true}},
		"liveness": {status: looping("exitCode: 137"),
			events: map[string]string{"Unhealthy": "Liveness probe failed: output", "Killing": "Container main failed liveness probe, will be restarted"},
			want:   expected{code: "Probe", says: "container main fails its liveness probe", blocker: true, evidence: "output"}},
		"evicted": {status: "phase: Failed, reason: Evicted, message: The node was low on memory", want: expected{code: "Evicted", says: "low on memory"}},
		"volume in use": {status: waiting("ContainerCreating", ""), events: map[string]string{"FailedAttachVolume": `Multi-Attach error for volume "pvc-1"`},
			want: expected{code: "Mount", says: "cannot mount a volume: Multi-Attach error"}},
		"no network": {status: waiting("ContainerCreating", ""), events: map[string]string{"FailedCreatePodSandBox": "no IP addresses available"},
			want: expected{code: "CannotStart", says: "network", evidence: "no IP addresses"}},
		"fixed since": {status: waiting("ContainerCreating", ""), events: map[string]string{"FailedMount": `configmap "kube-root-ca.crt" not found`},
			want: expected{code: "Running", says: "ConfigMap kube-root-ca.crt exists now"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.Apply(podOn(s.Namespace))
			s.setStatus("Pod/web", test.status)
			for reason, message := range test.events {
				s.warn(reason, message)
			}
			s.awaitHealth("Pod/web", test.want)
		})
	}
}

func TestFaultsOfAWholeCluster(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, sandboxtest.Private(t, sandbox.Options{}))
	s.Apply(object("v1", "Node", "name: lost", "") + podOn("lost"))
	s.setStatus("Node/lost", "conditions: [{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}]")
	s.Delete("Pod/web")
	s.awaitDeletion("Pod/web", expected{code: "NodeDown", says: "Pod web > its node lost is not ready", evidence: "stopped posting"})

	empty := "Namespace/" + s.NewNamespace().Namespace
	s.Apply(object("apiregistration.k8s.io/v1", "APIService", "name: v1.dead.example.com",
		"spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}"))
	s.Delete(empty)
	s.awaitDeletion(empty, expected{code: "APIServiceDown", says: "while APIService v1.dead.example.com does not answer", blocker: true})
}
