// Package health judges one live object: whether it works, and why, with the numbers.
// It does no I/O. A script from the settings decides first, then a rule for the kind, then standard conditions.
package health

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Result is the verdict on an object, and the little else that a tree shows of it.
type Result struct {
	model.Health
	// Gates marks a verdict that holds a wave and decides a hook.
	Gates bool
	// Blind marks a verdict that may be about the spec before the latest change.
	Blind bool
	// Unobserved marks an object whose controller has not reported on its present spec.
	Unobserved bool
	// Aside marks a verdict that is shown, but left out of the app's health.
	Aside bool
	// Retired marks an old revision of a workload that is scaled to nothing.
	Retired bool
	// Fact is one short detail, such as "2/3 ready".
	Fact         string
	Images, URLs []string
	// Err is the failure of a script. Status is then Unknown.
	Err error
}

// rule judges the objects of one kind.
type rule func(obj fields) model.Health

// Of judges obj. Nil Rules have no scripts.
func (r *Rules) Of(obj *unstructured.Unstructured) Result {
	kind, o := obj.GroupVersionKind().GroupKind(), fields(obj.Object)
	var result Result
	if script := r.script(kind); script != nil {
		result = script.judge(o)
	} else {
		result = judge(kind, o)
	}
	if obj.GetDeletionTimestamp() != nil && !slices.Contains(obj.GetFinalizers(), api.FinalizerHook) {
		result = Result{Health: deleting(obj.GetFinalizers()), Gates: true}
	}
	result.Unobserved = result.Status == api.Progressing && strings.HasPrefix(result.Message, silentController)
	result.Aside = result.Aside || o.annotation(api.AnnotationIgnoreHealthcheck) == "true"
	result.describe(kind, o)
	return result
}

func judge(kind schema.GroupKind, obj fields) Result {
	if rule, ok := builtIn[kind]; ok {
		health := rule(obj)
		return Result{Health: health, Gates: health.Status != ""}
	}
	if kind == api.ApplicationKind.GroupKind() {
		return Result{Health: application(obj), Aside: true}
	}
	gates := holdsWaves(kind)
	observed, tells := observedGeneration(obj)
	health := custom(kind, obj, gates)
	if health.Status != "" && tells && observed < obj.generation() {
		health = notObserved(obj, observed)
	}
	gates = gates && health.Status != ""
	return Result{Health: health, Gates: gates, Blind: gates && !tells}
}

func custom(kind schema.GroupKind, obj fields, expectStatus bool) model.Health {
	if rule := operatorRule(kind); rule != nil {
		return rule(obj)
	}
	if expectStatus && len(obj.at("status")) == 0 && !neverReports(kind, obj) {
		return noStatus
	}
	return standard(obj)
}

const silentController = "its controller has not "

var noStatus = progressing(silentController + "reported a status yet")

func deleting(finalizers []string) model.Health {
	if len(finalizers) == 0 {
		return progressing("being deleted")
	}
	return progressing("being deleted, held by %s", strings.Join(finalizers, ", "))
}

func notObserved(obj fields, observed int64) model.Health {
	return progressing(silentController+"seen generation %d yet (last seen: %d)", obj.generation(), observed)
}

func healthy(format string, args ...any) model.Health {
	return model.Health{Status: api.Healthy, Message: fmt.Sprintf(format, args...)}
}

func progressing(format string, args ...any) model.Health {
	return model.Health{Status: api.Progressing, Message: fmt.Sprintf(format, args...)}
}

func degraded(format string, args ...any) model.Health {
	return model.Health{Status: api.Degraded, Message: fmt.Sprintf(format, args...)}
}

func suspended(format string, args ...any) model.Health {
	return model.Health{Status: api.Suspended, Message: fmt.Sprintf(format, args...)}
}

func unknownPhase(phase string) model.Health {
	return model.Health{Status: api.HealthUnknown, Message: fmt.Sprintf("its phase is %q", phase)}
}
