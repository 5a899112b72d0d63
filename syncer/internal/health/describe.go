package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// describe adds what a tree shows beside the verdict.
func (r *Result) describe(kind schema.GroupKind, obj fields) {
	r.Images, r.URLs = images(kind, obj), urls(kind, obj)
	status := obj.at("status")
	switch kind.String() {
	case "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "Rollout.argoproj.io":
		r.Fact = fmt.Sprintf("%d/%d ready", status.number("readyReplicas"), wantedReplicas(obj))
		r.Retired = kind.Kind == "ReplicaSet" && wantedReplicas(obj) == 0 && status.number("replicas") == 0 &&
			len(obj.list("metadata", "ownerReferences")) > 0
		for _, template := range obj.list("spec", "volumeClaimTemplates") {
			r.Claims = cmp.Or(r.Claims, new([]string))
			*r.Claims = append(*r.Claims, template.text("metadata", "name")+"-"+obj.text("metadata", "name")+"-")
		}
	case "DaemonSet.apps":
		r.Fact = fmt.Sprintf("%d/%d ready", status.number("numberReady"), status.number("desiredNumberScheduled"))
	case "Job.batch":
		r.Fact = fmt.Sprintf("%d/%d done", status.number("succeeded"), obj.numberOr(1, "spec", "completions"))
	case "CronJob.batch":
		r.Fact = obj.text("spec", "schedule")
	case "Pod":
		r.Fact = podFact(status)
	case "Service":
		r.Fact = cmp.Or(address(obj), obj.text("spec", "type"))
	case "Ingress.networking.k8s.io":
		r.Fact = address(obj)
	case "PersistentVolumeClaim":
		r.Fact = cmp.Or(status.text("capacity", "storage"), status.text("phase"))
	case "HorizontalPodAutoscaler.autoscaling":
		r.Fact = fmt.Sprintf("%d in %d–%d", status.number("currentReplicas"), obj.numberOr(1, "spec", "minReplicas"), obj.number("spec", "maxReplicas"))
	case "Application.argoproj.io":
		r.Fact = status.text("sync", "status")
	}
}

func podFact(status fields) string {
	state, restarts := status.text("reason"), int64(0)
	for _, container := range allContainers(status) {
		state = cmp.Or(state, container.text("state", "waiting", "reason"))
		restarts += container.number("restartCount")
	}
	state = cmp.Or(state, status.text("phase"))
	switch restarts {
	case 0:
		return state
	case 1:
		return state + ", 1 restart"
	}
	return fmt.Sprintf("%s, %d restarts", state, restarts)
}

func images(kind schema.GroupKind, obj fields) []string {
	spec := obj.at("spec", "template", "spec")
	switch kind {
	case schema.GroupKind{Kind: "Pod"}:
		spec = obj.at("spec")
	case schema.GroupKind{Group: "batch", Kind: "CronJob"}:
		spec = obj.at("spec", "jobTemplate", "spec", "template", "spec")
	}
	var found []string
	for _, container := range append(spec.list("containers"), spec.list("initContainers")...) {
		if image := container.text("image"); image != "" && !slices.Contains(found, image) {
			found = append(found, image)
		}
	}
	return found
}

func urls(kind schema.GroupKind, obj fields) []string {
	var found []string
	for key := range obj.at("metadata", "annotations") {
		if strings.HasPrefix(key, "link.argocd.argoproj.io/") {
			found = append(found, obj.annotation(key))
		}
	}
	if obj.annotation("argocd.argoproj.io/ignore-default-links") != "true" {
		switch kind {
		case schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}:
			found = append(found, ingressURLs(obj)...)
		case schema.GroupKind{Group: "route.openshift.io", Kind: "Route"}:
			found = appendURL(found, obj.at("spec", "tls") != nil, obj.text("spec", "host"), obj.text("spec", "path"))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func ingressURLs(obj fields) []string {
	var found []string
	for _, rule := range obj.list("spec", "rules") {
		host := cmp.Or(rule.text("host"), address(obj))
		_, domain, _ := strings.Cut(host, ".")
		secure := slices.ContainsFunc(obj.list("spec", "tls"), func(tls fields) bool {
			hosts := tls.texts("hosts")
			return len(hosts) == 0 || slices.Contains(hosts, host) || slices.Contains(hosts, "*."+domain)
		})
		for _, path := range rule.list("http", "paths") {
			found = appendURL(found, secure, host, strings.TrimSuffix(path.text("path"), "*"))
		}
	}
	return found
}

func appendURL(found []string, secure bool, host, path string) []string {
	switch {
	case host == "" || strings.Contains(host, "*"):
		return found
	case secure:
		return append(found, "https://"+host+path)
	}
	return append(found, "http://"+host+path)
}

// Images returns those of an object's containers. It may be nil.
func Images(obj *unstructured.Unstructured) []string {
	if obj == nil {
		return nil
	}
	return images(obj.GroupVersionKind().GroupKind(), obj.Object)
}
