package executor

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Destination is the Cluster that an app deploys to.
type Destination struct {
	View *kube.View
	// Access has no gate in a dry run, and a writer without one refuses everything.
	Access kube.Access
	// Settings returns the latest, as a health rule may be fixed while a sync waits.
	Settings func() *settings.Snapshot

	// The rest is needed only to send manifests.
	App     *api.Application
	Options api.SyncOptions
	// Input and Items are the comparison that the plan was made from, by manifest.
	Input diff.Input
	Items map[*manifest.Manifest]diff.Item
	// NamespaceMetadata is what earlier syncs have put on the app's namespace.
	NamespaceMetadata *api.NamespaceMetadata
	// Witness may be nil.
	Witness *Witness
}

// Cached implements Reader.
func (d *Destination) Cached(ref model.Ref) *kube.Entry { return d.View.Lookup(ref) }

// Descendants implements Reader.
func (d *Destination) Descendants(uid types.UID) []types.UID {
	found, seen := []types.UID{uid}, map[types.UID]bool{uid: true}
	for i := 0; i < len(found); i++ {
		for _, child := range d.View.Children(found[i]) {
			if !seen[child.UID] {
				found, seen[child.UID] = append(found, child.UID), true
			}
		}
	}
	return found[1:]
}

// Read implements Reader.
func (d *Destination) Read(ctx context.Context, ref model.Ref) (*kube.Entry, error) {
	obj, err := d.View.Get(ctx, ref)
	if err != nil || obj == nil {
		return nil, err
	}
	return d.View.Describe(obj), nil
}

// sender is a kube.Writer or a kube.Previewer.
type sender interface {
	Apply(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	Create(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	Replace(context.Context, *manifest.Manifest, kube.Options) (*kube.Result, error)
	ApplyNamespace(context.Context, *manifest.Manifest, *api.NamespaceMetadata) (*kube.Result, error)
}

// DryRun implements Writer.
func (d *Destination) DryRun(ctx context.Context, step *plan.Step, verb Verb) error {
	_, err := d.send(ctx, d.View.Previewer(d.Access), step, verb, "")
	return err
}

// Write also tells the comparison's cache, which saves the next one a dry run.
func (d *Destination) Write(ctx context.Context, step *plan.Step, verb Verb, stamp string) (*kube.Result, error) {
	result, err := d.send(ctx, d.View.Writer(d.Access), step, verb, stamp)
	if item, compared := d.Items[step.Desired]; err == nil && compared && !item.Hook {
		diff.Applied(d.Input, item, result)
	}
	if d.Witness != nil && !step.IsHook() {
		d.Witness.wrote(result, err)
	}
	return result, err
}

func (d *Destination) send(ctx context.Context, to sender, step *plan.Step, verb Verb, stamp string) (*kube.Result, error) {
	m := step.Desired
	item, compared := d.Items[m]
	item.Desired = m
	options := item.Options(d.App, d.Options)
	var err error
	switch {
	case step.IsHook():
		m, err = hookManifest(step, stamp)
	case !compared && plan.IsNamespace(step.Ref): // That of CreateNamespace=true.
		return to.ApplyNamespace(ctx, m, d.NamespaceMetadata)
	case compared && d.Options.Has("RespectIgnoreDifferences=true"):
		m, options, err = diff.Respect(ctx, d.Input, item, options)
	}
	if err != nil {
		return nil, err
	}
	switch verb {
	case Create:
		return to.Create(ctx, m, options)
	case Replace:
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
		if err := unstructured.SetNestedField(obj.Object, stamp, "metadata", "annotations", AnnotationStamp); err != nil {
			return nil, err
		}
		if finalizers := obj.GetFinalizers(); step.Runs() && !slices.Contains(finalizers, api.FinalizerHook) {
			obj.SetFinalizers(append(finalizers, api.FinalizerHook))
		}
	}
	return manifest.New(obj, step.Desired.Origin)
}

// Delete implements Writer.
func (d *Destination) Delete(ctx context.Context, ref model.Ref, uid types.UID, policy metav1.DeletionPropagation) (err error) {
	if d.Witness != nil {
		if before, unread := d.View.Get(ctx, ref); unread != nil {
			d.Witness.Missed()
		} else if before != nil && before.GetUID() == uid {
			defer func() { d.Witness.removed(before, err) }()
		}
	}
	return d.View.Writer(d.Access).Delete(ctx, ref, uid, policy)
}

// Kill implements Writer.
func (d *Destination) Kill(ctx context.Context, ref model.Ref, uid types.UID) error {
	return d.View.Writer(d.Access).ForceDelete(ctx, ref, uid)
}

// RemoveFinalizers implements Writer.
func (d *Destination) RemoveFinalizers(ctx context.Context, ref model.Ref, uid types.UID, finalizers ...string) error {
	return d.View.Writer(d.Access).RemoveFinalizers(ctx, ref, uid, finalizers...)
}

// Annotate implements Writer.
func (d *Destination) Annotate(ctx context.Context, ref model.Ref, uid types.UID, key, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: uid, Annotations: map[string]string{key: value}}})
	if err != nil {
		return err
	}
	if _, err = d.View.Writer(d.Access).Patch(ctx, ref, types.MergePatchType, patch); kube.ReasonOf(err) == kube.Gone {
		return nil
	}
	return err
}
