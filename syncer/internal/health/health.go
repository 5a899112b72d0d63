// Package health judges one live object: whether it works, and why, with the numbers.
// It asks no cluster. A script from the settings decides first, then a rule or one of Argo CD's scripts for the kind,
// then standard conditions.
package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/script"
	"headway/syncer/model"
)

// Result is the verdict on an object, and the little else that a tree shows of it.
type Result struct {
	verdict
	// Gates marks a verdict that holds a wave and decides a hook.
	Gates bool
	// Blind marks a verdict that may be about the spec before the latest change.
	Blind bool
	// Custom marks the verdict of a script in argocd-cm.
	Custom bool
	// Aside marks a verdict that is shown, but left out of the app's health.
	Aside bool
	// Retired marks an old revision of a workload that is scaled to nothing.
	Retired bool
	// Decrypted marks an object that says which of its fields hold decrypted values.
	Decrypted bool
	// Fact is one short detail, such as "2/3 ready".
	Fact         string
	Images, URLs []string
	// Claims, if set, are the names of a StatefulSet's PVCs, up to the number of their pod. A pointer keeps every other result small.
	Claims *[]string
	// Err is the failure of a script. Status is then Unknown.
	Err error
	// Expires, if set, is when the object must be judged again, even if it has not changed.
	Expires time.Time
}

// verdict is what a rule says of an object.
type verdict struct {
	model.Health
	// Unobserved marks an object whose controller has not reported on its present spec.
	// Argo CD's scripts may call it Healthy or Degraded all the same, but a sync waits.
	Unobserved bool
}

// rule judges the objects of one kind.
type rule func(obj fields) verdict

// Of judges obj. Nil Rules have no scripts of users.
func (r *Rules) Of(obj *unstructured.Unstructured) Result { return r.of(obj, true) }

// Quickly is Of for a caller that must not wait. In place of running a slow script, it returns a verdict that is Deferred.
func (r *Rules) Quickly(obj *unstructured.Unstructured) Result { return r.of(obj, false) }

// Deferred reports whether the verdict only stands in for that of a slow script.
func (r Result) Deferred() bool { return r.Expires.Equal(atOnce) }

// atOnce is an expiry that has always passed.
var atOnce = time.Unix(1, 0)

func (r *Rules) of(obj *unstructured.Unstructured, mayWait bool) Result {
	kind, o := obj.GroupVersionKind().GroupKind(), fields(obj.Object)
	var result Result
	switch custom := r.userScript(kind); {
	case obj.GetDeletionTimestamp() != nil && !slices.Contains(obj.GetFinalizers(), api.FinalizerHook):
		result = Result{verdict: deleting(obj.GetFinalizers()), Gates: true}
	case custom == nil:
		result = judge(kind, obj)
	case custom.Slow() && !mayWait:
		result = Result{verdict: progressing("waits for its health script, which is slow"), Gates: true, Expires: atOnce}
	default:
		result = custom.judge(obj)
	}
	result.Aside = result.Aside || o.annotation(api.AnnotationIgnoreHealthcheck) == "true"
	result.describe(kind, o)
	result.Decrypted = o.annotation(manifest.AnnotationDecrypted) != ""
	return result
}

func judge(kind schema.GroupKind, obj *unstructured.Unstructured) Result {
	o := fields(obj.Object)
	if rule, ok := builtIn[kind]; ok {
		return Result{verdict: rule(o), Gates: true}
	}
	switch kind {
	case autoscalerKind:
		return autoscaler(o, time.Now())
	case workflowKind:
		return Result{verdict: workflow(o), Gates: true, Blind: true}
	case api.ApplicationKind.GroupKind():
		return Result{verdict: application(o), Aside: true}
	}
	if bundled := script.BundledHealth(kind); bundled != nil {
		return judgeByBundled(bundled, obj)
	}
	// A wave that waited for a kind that Argo CD skips could wait for something that only a later wave brings.
	gates := scriptedLater(kind)
	health := standard(o)
	if gates && len(o.at("status")) == 0 {
		health = noStatus
	}
	observed, tells := observedGeneration(o)
	if health.Status != "" && tells && observed < o.generation() {
		health = notObserved(o, observed)
	}
	gates = gates && health.Status != ""
	return Result{verdict: health, Gates: gates, Blind: gates && !tells}
}

var noStatus = unobserved("its controller has not reported a status yet")

func deleting(finalizers []string) verdict {
	if len(finalizers) == 0 {
		return progressing("being deleted")
	}
	return progressing("being deleted, held by %s", strings.Join(finalizers, ", "))
}

func notObserved(obj fields, observed int64) verdict {
	return unobserved("its controller has not seen generation %d yet (last seen: %d)", obj.generation(), observed)
}

func unobserved(format string, args ...any) verdict {
	return verdict{Health: progressing(format, args...).Health, Unobserved: true}
}

func healthy(format string, args ...any) verdict {
	return verdict{Health: model.Health{Status: api.Healthy, Message: fmt.Sprintf(format, args...)}}
}

func progressing(format string, args ...any) verdict {
	return verdict{Health: model.Health{Status: api.Progressing, Message: fmt.Sprintf(format, args...)}}
}

func degraded(format string, args ...any) verdict {
	return verdict{Health: model.Health{Status: api.Degraded, Message: fmt.Sprintf(format, args...)}}
}

func suspended(format string, args ...any) verdict {
	return verdict{Health: model.Health{Status: api.Suspended, Message: fmt.Sprintf(format, args...)}}
}

func unknownPhase(phase string) verdict {
	return verdict{Health: model.Health{Status: api.HealthUnknown, Message: fmt.Sprintf("its phase is %q", phase)}}
}
