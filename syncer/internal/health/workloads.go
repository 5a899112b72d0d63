package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
)

// observed guards a rule of Kubernetes' own workloads, whose status always names the generation that it is about.
func observed(judge rule) rule {
	return func(obj fields) verdict {
		if seen := obj.number("status", "observedGeneration"); seen < obj.generation() {
			return notObserved(obj, seen)
		}
		return judge(obj)
	}
}

func wantedReplicas(obj fields) int64 { return obj.numberOr(1, "spec", "replicas") }

func deployment(obj fields) verdict {
	if obj.flag("spec", "paused") {
		return suspended("paused, with %d of %d replicas updated", obj.number("status", "updatedReplicas"), wantedReplicas(obj))
	}
	return observed(deploymentRollout)(obj)
}

func deploymentRollout(obj fields) verdict {
	status, wanted := obj.at("status"), wantedReplicas(obj)
	total, updated, available := status.number("replicas"), status.number("updatedReplicas"), status.number("availableReplicas")
	switch {
	case obj.condition("Progressing").reason == "ProgressDeadlineExceeded":
		return degraded("no progress for %d s: %d of %d replicas updated, %d available",
			obj.numberOr(600, "spec", "progressDeadlineSeconds"), updated, wanted, available)
	case updated < wanted:
		return progressing("%d of %d replicas updated", updated, wanted)
	case total > updated:
		return progressing("%d of %d replicas are still old", total-updated, total)
	case available < updated:
		return progressing("%d of %d replicas available", available, updated)
	}
	return healthy("%d of %d replicas available", available, wanted)
}

func statefulSet(obj fields) verdict {
	status, strategy, wanted := obj.at("status"), obj.at("spec", "updateStrategy"), wantedReplicas(obj)
	ready, updated := status.number("readyReplicas"), status.number("updatedReplicas")
	switch {
	case ready < wanted:
		return progressing("%d of %d replicas ready", ready, wanted)
	case strategy.text("type") == "OnDelete":
	case strategy.at("rollingUpdate") != nil:
		if due := wanted - strategy.number("rollingUpdate", "partition"); updated < due {
			return progressing("%d of %d replicas updated", updated, due)
		}
	case status.text("updateRevision") != status.text("currentRevision"):
		return progressing("%d of %d replicas updated", updated, wanted)
	}
	return healthy("%d of %d replicas ready", ready, wanted)
}

func daemonSet(obj fields) verdict {
	status := obj.at("status")
	wanted, updated, available := status.number("desiredNumberScheduled"), status.number("updatedNumberScheduled"), status.number("numberAvailable")
	switch {
	case obj.text("spec", "updateStrategy", "type") == "OnDelete":
	case updated < wanted:
		return progressing("%d of %d pods updated", updated, wanted)
	case available < wanted:
		return progressing("%d of %d pods available", available, wanted)
	}
	return healthy("%d of %d pods available", available, wanted)
}

func replicaSet(obj fields) verdict {
	wanted, available := wantedReplicas(obj), obj.number("status", "availableReplicas")
	if failure := obj.condition("ReplicaFailure"); failure.isTrue() {
		return failure.as(api.Degraded)
	}
	if available < wanted {
		return progressing("%d of %d replicas available", available, wanted)
	}
	return healthy("%d of %d replicas available", available, wanted)
}

func job(obj fields) verdict {
	status, wanted := obj.at("status"), obj.numberOr(1, "spec", "completions")
	succeeded, failed := status.number("succeeded"), status.number("failed")
	switch failure := obj.condition("Failed"); {
	case failure.isTrue():
		return degraded("%s (failed pods: %d)", failure, failed)
	case obj.condition("Complete").isTrue():
		return healthy("%d of %d completed", succeeded, wanted)
	case obj.condition("Suspended").isTrue():
		return suspended("suspended, with %d of %d completed", succeeded, wanted)
	}
	return progressing("%d of %d completed, %d running, %d failed", succeeded, wanted, status.number("active"), failed)
}

func cronJob(obj fields) verdict {
	status := obj.at("status")
	scheduled, succeeded := status.text("lastScheduleTime"), status.text("lastSuccessfulTime")
	switch active := len(status.list("active")); {
	case obj.flag("spec", "suspend"):
		return healthy("suspended")
	case status == nil:
		return noStatus
	case active > 0:
		return healthy("running jobs: %d", active)
	case scheduled == "":
		return healthy("has not been scheduled yet")
	case succeeded == "":
		return healthy("last scheduled at %s, and has not succeeded yet", scheduled)
	case succeeded < scheduled: // The API server writes both in UTC, so they sort as text.
		return degraded("the run of %s did not succeed; the last that did ended at %s", scheduled, succeeded)
	}
	return healthy("last succeeded at %s", succeeded)
}

const annotationIgnoreRestartPolicy = "argocd.argoproj.io/ignore-restart-policy"

func pod(obj fields) verdict {
	status := obj.at("status")
	containers := status.list("containerStatuses")
	service := runsForever(obj)
	if i := slices.IndexFunc(containers, cannotStart); service && i >= 0 {
		return degraded("%s", containerState(containers[i]))
	}
	switch phase := status.text("phase"); phase {
	case "Pending":
		return progressing("%s", whyPending(obj))
	case "Succeeded":
		return healthy("completed")
	case "Failed":
		return degraded("%s", whyFailed(status))
	case "Running":
		if !service {
			return progressing("running")
		}
		return runningPod(obj, containers)
	default:
		return unknownPhase(phase)
	}
}

func runsForever(pod fields) bool {
	hook := pod.annotation(api.AnnotationHook) != "" || pod.annotation("helm.sh/hook") != ""
	return cmp.Or(pod.text("spec", "restartPolicy"), "Always") == "Always" ||
		(pod.annotation(annotationIgnoreRestartPolicy) == "true" && !hook)
}

func cannotStart(container fields) bool {
	reason := container.text("state", "waiting", "reason")
	return strings.HasPrefix(reason, "Err") || strings.HasSuffix(reason, "Error") || strings.HasSuffix(reason, "BackOff")
}

func runningPod(obj fields, containers []fields) verdict {
	if obj.condition("Ready").isTrue() {
		return healthy("%d of %d containers ready", readyContainers(containers), len(containers))
	}
	for _, container := range containers {
		if last := container.at("lastState", "terminated"); last != nil {
			return degraded("container %s is not ready after exit code %d (restarts: %d)",
				container.text("name"), last.number("exitCode"), container.number("restartCount"))
		}
	}
	return progressing("%d of %d containers ready", readyContainers(containers), len(containers))
}

func readyContainers(containers []fields) int {
	ready := 0
	for _, container := range containers {
		if container.flag("ready") {
			ready++
		}
	}
	return ready
}

func allContainers(status fields) []fields {
	return append(status.list("initContainerStatuses"), status.list("containerStatuses")...)
}

func containerState(container fields) string {
	waiting := container.at("state", "waiting")
	return withDetail("container "+container.text("name")+": "+waiting.text("reason"), waiting.text("message"))
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

func whyPending(obj fields) string {
	if scheduled := obj.condition("PodScheduled"); scheduled.isFalse() {
		return scheduled.String()
	}
	for _, container := range allContainers(obj.at("status")) {
		if container.text("state", "waiting", "reason") != "" {
			return containerState(container)
		}
	}
	return "has not started yet"
}

func whyFailed(status fields) string {
	if message := status.text("message"); message != "" {
		return message
	}
	for _, container := range allContainers(status) {
		if ended := container.at("state", "terminated"); ended.number("exitCode") != 0 {
			return fmt.Sprintf("container %s ended with exit code %d (%s)",
				container.text("name"), ended.number("exitCode"), cmp.Or(ended.text("reason"), "Error"))
		}
	}
	return "failed"
}
