package kube

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
)

// whyNoUpdate tells an invalid manifest from one that only cannot be an update. The API server's
// codes and words do not, but a dry-run create validates first, and only then finds the name taken.
func (w *write) whyNoUpdate(ctx context.Context, live *unstructured.Unstructured, refusal error) error {
	if reason := ReasonOf(w.reject(refusal)); reason != Invalid && reason != Immutable {
		return refusal
	}
	_, err := w.preview().post(ctx, w.whole())
	switch reason := ReasonOf(w.reject(err)); {
	case reason == Invalid, reason.Transient():
		return err
	case !apierrors.IsInvalid(refusal) && ReasonOf(w.reject(refusal)) != Immutable:
		return refusal
	case err != nil && reason != Exists && reason != Allocated && reason != Quota: // The last two are clashes with the live object itself.
		return refusal
	}
	rejection, ok := errors.AsType[*Rejection](w.reject(refusal))
	if !ok {
		return refusal
	}
	reason := rejection.Message
	if len(rejection.Fields) == 0 && w.ref.Is("", "PersistentVolumeClaim") {
		rejection.Fields = []string{"spec.resources"}
	}
	rejection.Reason, rejection.Fields = Immutable, w.changedWithin(live, rejection.Fields)
	if len(rejection.Fields) > 0 {
		rejection.Message = strings.Join(rejection.Fields, ", ") + " cannot change"
		if !selfEvident.MatchString(reason) {
			rejection.Message += " (" + reason + ")"
		}
	}
	return rejection
}

const maxFieldsNamed = 5

var (
	selfEvident = regexp.MustCompile(`field is immutable$|updates to statefulset spec|may not change once set`)
	// The answer for a StatefulSet names only its spec, of which these parts can change.
	statefulSetMutable = []any{
		"replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds",
	}
)

// changedWithin narrows the fields that an answer blames down to those in which the manifest differs from live.
func (w *write) changedWithin(live *unstructured.Unstructured, blamed []string) []string {
	changes := fields.Diff(live.Object, w.options.Predict(live, w.desired()).Object)
	var named []string
	for _, outer := range blamed {
		count := len(named)
		for _, change := range changes {
			mutable := w.ref.GroupKind() == statefulSetKind && len(change) > 1 && slices.Contains(statefulSetMutable, change[1])
			if name := change.String(); !mutable && (name == outer || strings.HasPrefix(name, outer+".") || strings.HasPrefix(name, outer+"[")) {
				named = append(named, name)
			}
		}
		if len(named) == count {
			named = append(named, outer)
		}
	}
	named = slices.Compact(slices.Sorted(slices.Values(named)))
	return named[:min(len(named), maxFieldsNamed)]
}
