package operation

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// world is all that the runner does to a cluster.
type world interface {
	inspector

	// peek and descendants answer from the cache, and are only hints.
	peek(ref model.Ref) *kube.Entry
	descendants(uid types.UID) []types.UID

	read(ctx context.Context, ref model.Ref) (*kube.Entry, error)
	check(ctx context.Context, step *plan.Step, how verb) error
	// write puts the stamp, if there is one, on a hook.
	write(ctx context.Context, step *plan.Step, how verb, stamp string) (*kube.Result, error)
	delete(ctx context.Context, ref model.Ref, uid types.UID, policy metav1.DeletionPropagation) error
	release(ctx context.Context, ref model.Ref, uid types.UID, finalizers ...string) error
	// kill deletes with no grace period.
	kill(ctx context.Context, ref model.Ref, uid types.UID) error
	annotate(ctx context.Context, ref model.Ref, uid types.UID, key, value string) error

	whyUnhealthy(ctx context.Context, ref model.Ref) *model.Cause
	whyStays(ctx context.Context, ref model.Ref) *model.Cause
	holders(ctx context.Context, ref model.Ref) ([]diagnose.Holder, error)
	hookLog(ctx context.Context, ref model.Ref) []model.Evidence
	idle(ctx context.Context, hook model.Ref) bool
	awaitsFirstPod(ctx context.Context, claim model.Ref) bool
	// lastEvent is zero when the object has no events, or they cannot be read.
	lastEvent(ctx context.Context, ref model.Ref) time.Time
}

// realWorld is a destination cluster.
type realWorld struct {
	env  Env
	view *kube.View
	// access has no gate in a dry run, and a Writer without one refuses everything.
	access  kube.Access
	options api.SyncOptions
	input   diff.Input
	items   map[*manifest.Manifest]diff.Item
}

func (w *realWorld) peek(ref model.Ref) *kube.Entry { return w.view.Lookup(ref) }

func (w *realWorld) descendants(uid types.UID) []types.UID {
	found, seen := []types.UID{uid}, map[types.UID]bool{uid: true}
	for i := 0; i < len(found); i++ {
		for _, child := range w.view.Children(found[i]) {
			if !seen[child.UID] {
				found, seen[child.UID] = append(found, child.UID), true
			}
		}
	}
	return found[1:]
}

func (w *realWorld) read(ctx context.Context, ref model.Ref) (*kube.Entry, error) {
	obj, err := w.view.Get(ctx, ref)
	if err != nil || obj == nil {
		return nil, err
	}
	return w.view.Describe(obj), nil
}

// sender is a Writer or a Previewer.
type sender interface {
	Apply(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	Create(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	Replace(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	ApplyNamespace(context.Context, *manifest.Manifest, *api.NamespaceMetadata) (*kube.Result, error)
}

func (w *realWorld) check(ctx context.Context, step *plan.Step, how verb) error {
	_, err := w.send(ctx, w.view.Previewer(w.access), step, how, "")
	return err
}

func (w *realWorld) write(ctx context.Context, step *plan.Step, how verb, stamp string) (*kube.Result, error) {
	result, err := w.send(ctx, w.view.Writer(w.access), step, how, stamp)
	if item, compared := w.items[step.Desired]; err == nil && compared && !item.Hook {
		diff.Applied(w.input, item, result)
	}
	return result, err
}

func (w *realWorld) send(ctx context.Context, to sender, step *plan.Step, how verb, stamp string) (*kube.Result, error) {
	app, m := w.env.App(), step.Desired
	item, compared := w.items[m]
	item.Desired = m
	options := item.Options(app, w.options)
	var err error
	switch {
	case isHook(step):
		m, err = hookManifest(step, stamp)
	case !compared && plan.IsNamespace(step.Ref): // That of CreateNamespace=true.
		return to.ApplyNamespace(ctx, m, syncedNamespaceMetadata(app))
	case compared && w.options.Has("RespectIgnoreDifferences=true"):
		m, options, err = diff.Respect(ctx, w.input, item, options)
	}
	if err != nil {
		return nil, err
	}
	switch how {
	case create:
		return to.Create(ctx, m, options)
	case replace:
		return to.Replace(ctx, m, options)
	default:
		return to.Apply(ctx, m, options)
	}
}

// hookManifest names a hook, and gives it the stamp if there is one.
func hookManifest(step *plan.Step, stamp string) (*manifest.Manifest, error) {
	obj := step.Desired.Object()
	if obj.GetName() == "" {
		kube.Rename(obj, step.Ref.Name)
	}
	if stamp != "" {
		if err := unstructured.SetNestedField(obj.Object, stamp, "metadata", "annotations", annotationStamp); err != nil {
			return nil, err
		}
		if finalizers := obj.GetFinalizers(); step.Runs() && !slices.Contains(finalizers, api.FinalizerHook) {
			obj.SetFinalizers(append(finalizers, api.FinalizerHook))
		}
	}
	return manifest.New(obj, step.Desired.Origin)
}

func (w *realWorld) delete(ctx context.Context, ref model.Ref, uid types.UID, policy metav1.DeletionPropagation) error {
	return w.view.Writer(w.access).Delete(ctx, ref, uid, policy)
}

func (w *realWorld) release(ctx context.Context, ref model.Ref, uid types.UID, finalizers ...string) error {
	return w.view.Writer(w.access).RemoveFinalizers(ctx, ref, uid, finalizers...)
}

func (w *realWorld) kill(ctx context.Context, ref model.Ref, uid types.UID) error {
	return w.view.Writer(w.access).ForceDelete(ctx, ref, uid)
}

func (w *realWorld) annotate(ctx context.Context, ref model.Ref, uid types.UID, key, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: uid, Annotations: map[string]string{key: value}}})
	if err != nil {
		return err
	}
	if _, err = w.view.Writer(w.access).Patch(ctx, ref, types.MergePatchType, patch); kube.ReasonOf(err) == kube.Gone {
		return nil
	}
	return err
}

func (w *realWorld) whyUnhealthy(ctx context.Context, ref model.Ref) *model.Cause {
	return diagnose.Health(ctx, w.view, w.env.Settings().Health, ref)
}

func (w *realWorld) whyStays(ctx context.Context, ref model.Ref) *model.Cause {
	return diagnose.Deletion(ctx, w.view, ref)
}

func (w *realWorld) holders(ctx context.Context, ref model.Ref) ([]diagnose.Holder, error) {
	return diagnose.Holders(ctx, w.view, ref)
}

func (w *realWorld) hookLog(ctx context.Context, ref model.Ref) []model.Evidence {
	return diagnose.HookLog(ctx, w.view, ref)
}

func (w *realWorld) idle(ctx context.Context, hook model.Ref) bool {
	return diagnose.Idle(ctx, w.view, w.env.Settings().Health, hook)
}

func (w *realWorld) awaitsFirstPod(ctx context.Context, claim model.Ref) bool {
	return diagnose.AwaitsFirstPod(ctx, w.view, claim)
}

func (w *realWorld) lastEvent(ctx context.Context, ref model.Ref) (last time.Time) {
	events, _ := w.view.Events(ctx, ref)
	for _, event := range events {
		if event.Last.After(last) {
			last = event.Last
		}
	}
	return last
}
