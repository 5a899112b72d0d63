package manifest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
)

const (
	helmHook           = "helm.sh/hook"
	helmHookWeight     = "helm.sh/hook-weight"
	helmDeletePolicy   = "helm.sh/hook-delete-policy"
	helmResourcePolicy = "helm.sh/resource-policy"
)

// Annotations are those of an object's annotations that control a sync.
type Annotations map[string]string

// AnnotationsOf picks Argo CD's, Helm's and Headway's annotations from a desired or live object.
// It leaves out the tracking annotation, which would cost every object a map.
func AnnotationsOf(obj *unstructured.Unstructured) Annotations {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "annotations")
	all, _ := field.(map[string]any)
	var picked Annotations
	for key, value := range all {
		prefix, _, _ := strings.Cut(key, "/")
		text, ok := value.(string)
		if !ok || key == api.AnnotationTrackingID || (prefix != "argocd.argoproj.io" && prefix != "helm.sh" && prefix != "headway") {
			continue
		}
		if picked == nil {
			picked = Annotations{}
		}
		picked[key] = text
	}
	return picked
}

// List splits an annotation at its commas.
func (a Annotations) List(key string) []string {
	var items []string
	for item := range strings.SplitSeq(a[key], ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Options returns the object's own sync options.
func (a Annotations) Options() api.SyncOptions { return a.List(api.AnnotationSyncOptions) }

// HasCompareOption reports whether an option, such as "IgnoreExtraneous", is among the compare options.
func (a Annotations) HasCompareOption(option string) bool {
	return slices.Contains(a.List(api.AnnotationCompareOptions), option)
}

// Wave returns the sync wave, else Helm's hook weight, else 0.
func (a Annotations) Wave() int {
	for _, key := range []string{api.AnnotationSyncWave, helmHookWeight} {
		if wave, err := strconv.Atoi(strings.TrimSpace(a[key])); err == nil {
			return wave
		}
	}
	return 0
}

// Skipped reports whether the object is never applied, compared or judged.
func (a Annotations) Skipped() bool {
	return slices.Contains(a.List(api.AnnotationHook), "Skip") && len(a.phases(api.AnnotationHook, argoPhases)) == 0
}

// IsHook reports whether the object is a hook. One with no Phases, such as a Helm test, never runs.
func (a Annotations) IsHook() bool {
	if _, ok := a[api.AnnotationHook]; ok {
		return !a.Skipped()
	}
	hook, ok := a[helmHook]
	return ok && hook != "crd-install"
}

var argoPhases = map[string]api.Phase{
	"PreSync": api.PreSync, "Sync": api.Sync, "PostSync": api.PostSync,
	"SyncFail": api.SyncFail, "PreDelete": api.PreDelete, "PostDelete": api.PostDelete,
}

var helmPhases = map[string]api.Phase{
	"pre-install": api.PreSync, "pre-upgrade": api.PreSync,
	"post-install": api.PostSync, "post-upgrade": api.PostSync,
	"pre-delete": api.PreDelete, "post-delete": api.PostDelete,
}

// Phases returns the phases that a hook runs in. Helm's annotation counts when Argo CD's gives none.
func (a Annotations) Phases() []api.Phase {
	if a.Skipped() {
		return nil
	}
	if phases := a.phases(api.AnnotationHook, argoPhases); len(phases) > 0 {
		return phases
	}
	return a.phases(helmHook, helmPhases)
}

func (a Annotations) phases(key string, known map[string]api.Phase) []api.Phase {
	var phases []api.Phase
	for _, name := range a.List(key) {
		if phase, ok := known[name]; ok && !slices.Contains(phases, phase) {
			phases = append(phases, phase)
		}
	}
	return phases
}

// DeletePolicy says when a hook is removed. The last two follow the result of the whole operation.
type DeletePolicy struct {
	BeforeCreation, OnSuccess, OnFailure bool
}

// DeletePolicy joins Argo CD's and Helm's policies. With none, a hook goes before the next is made.
func (a Annotations) DeletePolicy() DeletePolicy {
	has := func(argo, helm string) bool {
		return slices.Contains(a.List(api.AnnotationHookDeletePolicy), argo) || slices.Contains(a.List(helmDeletePolicy), helm)
	}
	policy := DeletePolicy{
		BeforeCreation: has("BeforeHookCreation", "before-hook-creation"),
		OnSuccess:      has("HookSucceeded", "hook-succeeded"),
		OnFailure:      has("HookFailed", "hook-failed"),
	}
	if policy == (DeletePolicy{}) {
		policy.BeforeCreation = true
	}
	return policy
}

// HelmKeeps reports whether Helm's keep policy spares the object when its app is deleted.
func (a Annotations) HelmKeeps() bool { return a[helmResourcePolicy] == "keep" }

// Timeout returns the value of api.AnnotationTimeout, or nil if that is not set.
func (a Annotations) Timeout() (*time.Duration, error) {
	if a[api.AnnotationTimeout] == "" {
		return nil, nil
	}
	d, err := api.ParseDuration("the annotation "+api.AnnotationTimeout, a[api.AnnotationTimeout])
	return &d, err
}
