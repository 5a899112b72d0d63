package executor

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Cluster is all that the executor does to a cluster.
type Cluster interface {
	Reader
	Writer
	Inspector
	Explainer
}

// Reader reads single objects.
type Reader interface {
	// Read asks the API server. It returns nil for an object that does not exist.
	Read(ctx context.Context, ref model.Ref) (*kube.Entry, error)
	// Cached and Descendants answer from the watches' cache, and are only hints.
	Cached(ref model.Ref) *kube.Entry
	Descendants(uid types.UID) []types.UID
}

// Verb is a way to send a manifest.
type Verb int

// The verbs.
const (
	Apply Verb = iota
	Create
	Replace
)

// Writer changes objects. That one is gone, or has another UID, is no error for those methods that take a UID.
type Writer interface {
	DryRun(ctx context.Context, step *plan.Step, verb Verb) error
	// Write puts the stamp, if there is one, on a hook.
	Write(ctx context.Context, step *plan.Step, verb Verb, stamp string) (*kube.Result, error)
	Delete(ctx context.Context, ref model.Ref, uid types.UID, policy metav1.DeletionPropagation) error
	// Kill deletes with no grace period.
	Kill(ctx context.Context, ref model.Ref, uid types.UID) error
	RemoveFinalizers(ctx context.Context, ref model.Ref, uid types.UID, finalizers ...string) error
	Annotate(ctx context.Context, ref model.Ref, uid types.UID, key, value string) error
}

// Inspector answers the questions that take more of a live object than the cache keeps.
type Inspector interface {
	// UserOf is diagnose.UserOf, and Holders is diagnose.Holders.
	UserOf(ctx context.Context, ref model.Ref, withEndedPods bool) (model.Ref, error)
	Holders(ctx context.Context, ref model.Ref) ([]diagnose.Holder, error)
	// HoldsAddress reports whether a live Service has a node port or a cluster IP that the manifest asks for.
	HoldsAddress(ctx context.Context, service model.Ref, desired *manifest.Manifest) (bool, error)
	Definition(ctx context.Context, crd model.Ref) (*LiveDefinition, error)
	StatefulSet(ctx context.Context, desired *manifest.Manifest) (LiveStatefulSet, error)
	// OrphanedPods returns the pods that have the names of this StatefulSet's, and no controller.
	// Those that it would adopt are left out, unless all is set.
	OrphanedPods(ctx context.Context, desired *manifest.Manifest, all bool) ([]*kube.Entry, error)
}

// LiveDefinition says which versions of its kind a CRD will bring. It is nil for one that does not exist, or is being deleted.
type LiveDefinition struct {
	Versions []string
	// Refusal is why the API server will serve none of them.
	Refusal string
}

// LiveStatefulSet is what decides how a StatefulSet is recreated. It is zero for one that does not exist.
type LiveStatefulSet struct {
	// SelectorChanged means that the manifest's selector does not match its pods.
	SelectorChanged bool
	// OwnsPVCs means that its retention policy would have its PVCs deleted with it.
	OwnsPVCs bool
	// ShedsPVCs means that the manifest has fewer replicas, and a retention policy that deletes the PVCs of the rest.
	ShedsPVCs bool
}

// Explainer finds causes and evidence, as far as it can. It never fails.
type Explainer interface {
	WhyUnhealthy(ctx context.Context, ref model.Ref) *model.Cause
	WhyNotDeleted(ctx context.Context, ref model.Ref) *model.Cause
	HookLog(ctx context.Context, ref model.Ref) []model.Evidence
	HookIsIdle(ctx context.Context, hook model.Ref) bool
	AwaitsFirstPod(ctx context.Context, pvc model.Ref) bool
	// LastEvent is zero when the object has no events, or they cannot be read.
	LastEvent(ctx context.Context, ref model.Ref) time.Time
}
