package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/model"
)

// container returns nil when nothing is wrong with this one.
func (p podSearch) container(ctx context.Context, status corev1.ContainerStatus) *model.Cause {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		return p.imagePull(status, waiting)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		c := cmp.Or(p.madeSince(ctx, p.ref.Namespace, waiting.Message), missingReference(waiting.Message))
		if c == nil {
			c = advise(blocker(codeCannotStart, "container %s cannot start: %s", status.Name, waiting.Message), "Fix the container's spec in git.")
		}
		return prove(c, note("State of container "+status.Name, p.ref, waiting.Reason+": "+waiting.Message))
	}
	if ended := p.badEnd(status); ended != nil {
		return p.ended(ctx, status, ended)
	}
	if status.State.Running != nil && !status.Ready {
		if c := p.probe(status, "Startup", "Readiness", "Liveness"); c != nil {
			return p.withLog(ctx, c, status.Name, false)
		}
	}
	return nil
}

func (p podSearch) spec(name string) (spec corev1.Container, initial bool) {
	for i, container := range slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers) {
		if container.Name == name {
			return container, i < len(p.pod.Spec.InitContainers)
		}
	}
	return corev1.Container{}, false
}

// badEnd returns the end of a container that failed, or that keeps ending though it should run for ever.
// A crash loop passes through three states, and all must read the same.
func (p podSearch) badEnd(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	_, initial := p.spec(status.Name)
	switch {
	case ended == nil, status.State.Running != nil && (status.Ready || status.RestartCount < 2):
		return nil
	case ended.ExitCode == 0 && (initial || p.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways):
		return nil
	}
	return ended
}

func (p podSearch) ended(ctx context.Context, status corev1.ContainerStatus, ended *corev1.ContainerStateTerminated) *model.Cause {
	restarts := p.pod.Status.Phase != corev1.PodFailed && p.pod.Spec.RestartPolicy != corev1.RestartPolicyNever
	c := p.whyEnded(status, ended, restarts)
	c.Blocker = restarts
	state := fmt.Sprintf("Ended with exit code %d (%s). Restarts: %d.", ended.ExitCode, cmp.Or(ended.Reason, "Error"), status.RestartCount)
	prove(c, model.Evidence{Title: "State of container " + status.Name, Ref: p.ref, Text: state, Time: ended.FinishedAt.Time})
	prove(c, p.history.of("BackOff").evidence()...)
	return p.withLog(ctx, c, status.Name, status.State.Terminated == nil)
}

func (p podSearch) whyEnded(status corev1.ContainerStatus, ended *corev1.ContainerStateTerminated, restarts bool) *model.Cause {
	name := status.Name
	switch ended.Reason {
	case "OOMKilled":
		spec, _ := p.spec(name)
		if limit := spec.Resources.Limits.Memory(); !limit.IsZero() {
			return advise(cause(codeOutOfMemory, "container %s ran out of memory (limit %s)", name, limit), "Raise resources.limits.memory in git, or make it use less.")
		}
		return advise(cause(codeOutOfMemory, "container %s ran out of memory (it has no limit, so the node had none left)", name),
			"Set resources.requests.memory in git, so that it gets a node with room.")
	case "StartError", "ContainerCannotRun":
		return advise(cause(codeCannotStart, "container %s cannot start: %s", name, ended.Message), "Check its command against what the image holds.")
	}
	if !restarts {
		return advise(cause(codeExited, "container %s failed with exit code %d", name, ended.ExitCode), "Read its last log lines, and fix the cause in git.")
	}
	if len(p.history.of("Killing").saying("Container "+name+" failed")) > 0 {
		if c := p.probe(status, "Liveness", "Startup"); c != nil {
			return c
		}
	}
	if ended.ExitCode == 0 {
		return advise(cause(codeCrashLoop, "container %s keeps exiting with code 0", name), "Give it a command that keeps running, or make it a Job.")
	}
	return advise(cause(codeCrashLoop, "container %s keeps crashing with exit code %d", name, ended.ExitCode), "Read its last log lines, and fix the cause in git.")
}

// probe reports the first of these sorts of probe that the container has, and that fails.
func (p podSearch) probe(status corev1.ContainerStatus, sorts ...string) *model.Cause {
	spec, _ := p.spec(status.Name)
	probes := map[string]*corev1.Probe{"Startup": spec.StartupProbe, "Readiness": spec.ReadinessProbe, "Liveness": spec.LivenessProbe}
	if status.Started != nil && *status.Started {
		delete(probes, "Startup")
	}
	for _, sort := range sorts {
		failures := p.history.of("Unhealthy").saying(sort + " probe ")
		if probes[sort] == nil || len(failures) == 0 {
			continue
		}
		evidence, detail := failures.evidence(), ""
		if probes[sort].Exec == nil {
			_, detail, _ = strings.Cut(failures.message(), ":")
			detail = ":" + detail
		}
		sort = strings.ToLower(sort)
		c := prove(cause(codeProbe, "container %s fails its %s probe%s", status.Name, sort, detail), evidence...)
		return advise(c, "Check the path, port and delays of its %sProbe, and what the container needs in order to answer.", sort)
	}
	return nil
}

var (
	// A registry may say both "does not exist" and "denied", so as not to tell which.
	imageDenied   = regexp.MustCompile(`(?i)unauthorized|denied|forbidden|authoriz|authentication|no basic auth`)
	imageNotFound = regexp.MustCompile(`(?i)not ?found|manifest unknown|name unknown`)
	imageLimited  = regexp.MustCompile(`(?i)too ?many ?requests|rate limit`)
)

func (p podSearch) imagePull(status corev1.ContainerStatus, waiting *corev1.ContainerStateWaiting) *model.Cause {
	spec, _ := p.spec(status.Name)
	failures := p.history.of("Failed").saying(`image "` + spec.Image + `"`)
	said := strings.TrimSpace(waiting.Message + "\n" + failures.message())
	c := whyNoImage(spec.Image, waiting.Reason, strings.ReplaceAll(said, spec.Image, ""))
	if len(failures) == 0 {
		return prove(c, note("State of container "+status.Name, p.ref, waiting.Reason+": "+waiting.Message))
	}
	return prove(c, slices.Concat(failures[:1], p.history.of("FailedToRetrieveImagePullSecret")).evidence()...)
}

func whyNoImage(image, reason, said string) *model.Cause {
	pull := func(format, advice string) *model.Cause {
		return advise(blocker(codeImagePull, format, image), "%s", advice)
	}
	switch {
	case reason == "InvalidImageName":
		return pull("image %s is not a valid name", "Fix the image in git.")
	case reason == "ErrImageNeverPull":
		return pull("image %s is not on the node, and imagePullPolicy is Never", "Load the image on the node, or change imagePullPolicy in git.")
	case imageLimited.MatchString(said):
		return pull("image %s cannot be pulled: the registry's rate limit is reached", "Sign in to the registry with imagePullSecrets, or use a mirror.")
	case strings.Contains(said, "no match for platform"):
		return pull("image %s has no build for the node's platform", "Build it for that platform, or choose other nodes.")
	case imageDenied.MatchString(said):
		return pull("image %s cannot be pulled: access denied", "Check the image's name, and the pod's imagePullSecrets.")
	case imageNotFound.MatchString(said):
		return pull("image %s not found", "Fix the image's name or tag in git, or push the image.")
	}
	return pull("image %s cannot be pulled", "Check that the node can reach the registry. The event has the registry's answer.")
}

var (
	missingObject = regexp.MustCompile(`(secret|configmap|serviceaccount|persistentvolumeclaim) "([^"]+)" not found`)
	missingKey    = regexp.MustCompile(`couldn't find key (\S+) in (Secret|ConfigMap) [^/\s]+/(\S+)`)
	missingItem   = regexp.MustCompile(`references non-existent (secret|config) key: (\S+)`)
	kindNames     = map[string]string{
		"secret": "Secret", "configmap": "ConfigMap", "config": "ConfigMap",
		"serviceaccount": "ServiceAccount", "persistentvolumeclaim": "PersistentVolumeClaim",
	}
)

// missingReference reads Kubernetes' words for something that a pod names and that is not there.
func missingReference(message string) *model.Cause {
	if m := missingObject.FindStringSubmatch(message); m != nil {
		return missing(kindNames[m[1]], m[2])
	}
	const advice = "Add the key, or fix the pod's reference to it in git."
	if m := missingKey.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeMissingObject, "%s %s has no key %s", m[2], m[3], m[1]), advice)
	}
	if m := missingItem.FindStringSubmatch(message); m != nil {
		return advise(blocker(codeMissingObject, "a mounted %s has no key %s", kindNames[m[1]], m[2]), advice)
	}
	return nil
}

// madeSince reports that what a message calls missing exists by now. Kubernetes tries again only after a pause,
// in which the old message would send a person looking for a fault that they have just fixed.
func (s *search) madeSince(ctx context.Context, namespace, message string) *model.Cause {
	m := missingObject.FindStringSubmatch(message)
	if m == nil {
		return nil
	}
	ref := model.Ref{Kind: kindNames[m[1]], Namespace: namespace, Name: m[2]}
	if s.find(ctx, ref) == nil {
		return nil
	}
	return cause(codeRunning, "%s exists now, and Kubernetes has yet to try again", ref.Short())
}

func missing(kind, name string) *model.Cause {
	return advise(blocker(codeMissingObject, "%s %s does not exist", kind, name),
		"Create it, or fix the name in git. If this app brings it, give it a sync wave no later than what needs it.")
}
