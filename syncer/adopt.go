package syncer

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/model"
)

// adoptionKeys are the annotations that make Argo CD leave an app alone, and Headway run it.
var adoptionKeys = []string{api.AnnotationSkipReconcile, api.AnnotationManaged}

// leaseWait covers a Lease that a dead process left behind.
const leaseWait = 20 * time.Second

// PreviewAdopt tells what would follow if Headway took the app over from Argo CD. It writes nothing.
func (e *Engine) PreviewAdopt(ctx context.Context, id string) (*model.Preview, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	obj := a.object()
	if err := a.admitAdoption(obj); err != nil {
		return nil, err
	}
	preview, err := e.PreviewSync(ctx, id, model.SyncRequest{})
	if err != nil {
		return nil, err
	}
	outlook := "Adopting starts no sync: the app is in sync."
	if shown := a.snapshot.Load().Object.Status.Sync.Status; shown != api.Synced && obj.Spec.AutoSync() != nil && baselinesOf(a.held.Load()).takeover != "" {
		outlook = "Argo CD shows the app as Synced, and Headway finds the changes below. Auto-sync will be held until someone accepts them, or a commit changes the app."
	} else if shown != api.Synced && obj.Spec.AutoSync() != nil {
		outlook = "The app is not in sync and has auto-sync, so Headway may apply the changes below as soon as it is adopted."
	} else if shown != api.Synced {
		outlook = "Adopting starts no sync. The changes below wait for someone to sync."
	} else {
		preview.Steps = slices.DeleteFunc(preview.Steps, func(step model.Step) bool { return step.Action == model.ActionHook })
	}
	preview.Warnings = append(preview.Warnings, outlook)
	if set := setOf(obj); set != "" {
		preview.Warnings = append(preview.Warnings, "The set "+set+" makes this app. Headway's annotations are added to its preservedFields, so that it does not remove them.")
	}
	return preview, nil
}

func (a *app) admitAdoption(obj *api.Application) error {
	switch found := a.assessment.Load(); {
	case a.engine.config.Observe:
		return ownership.ErrObserve
	case ownership.Adopted(obj):
		return model.Errorf(model.Conflict, "%s is already adopted", a.id)
	case obj.DeletionTimestamp == nil && (obj.Operation != nil || running(obj.Status.OperationState)):
		return model.Errorf(model.Conflict, "Argo CD is syncing %s: let that end, or terminate it there, and then adopt", a.id)
	case obj.DeletionTimestamp == nil && found != nil && found.err != nil:
		return model.Errorf(model.Conflict, "Headway cannot run %s: %w", a.id, found.err)
	}
	if err := a.parentKeeps(model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Namespace: obj.Namespace, Name: obj.Name}, overwritesAdoption); err != nil {
		return err
	}
	if set := setOf(obj); set != "" {
		return a.parentKeeps(model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationSetKind.Kind, Namespace: obj.Namespace, Name: set}, overwritesPreserved)
	}
	return nil
}

// parentKeeps fails if an app that declares this object would undo the adoption at its next sync.
// An apply leaves alone the fields that its manifest does not name. A replace does not.
func (a *app) parentKeeps(ref model.Ref, undoes func(desired *unstructured.Unstructured, replaced bool) string) error {
	parent := a.claimant(api.LocalServer, ref)
	if parent == nil {
		return nil
	}
	items := parent.assessment.Load().items()
	at := slices.IndexFunc(items, func(item diff.Item) bool { return item.Ref == ref && item.Desired != nil })
	if at < 0 {
		return nil
	}
	replaced := items[at].Desired.Annotations.Options().Has("Replace=true") || parent.object().Spec.Policy().SyncOptions.Has("Replace=true")
	if advice := undoes(items[at].Desired.Object(), replaced); advice != "" {
		return model.Errorf(model.Conflict, "the app %s declares %s, and its next sync would undo the adoption: in git, %s", parent.id, ref, advice)
	}
	return nil
}

func overwritesAdoption(desired *unstructured.Unstructured, replaced bool) string {
	for _, key := range adoptionKeys {
		if value, named := desired.GetAnnotations()[key]; value != "true" && (named || replaced) {
			return fmt.Sprintf(`give it the annotations %s: "true" and %s: "true"`, adoptionKeys[0], adoptionKeys[1])
		}
	}
	return ""
}

func overwritesPreserved(desired *unstructured.Unstructured, replaced bool) string {
	preserved, named, _ := unstructured.NestedStringSlice(desired.Object, "spec", "preservedFields", "annotations")
	if (named || replaced) && len(missing(adoptionKeys, preserved)) > 0 {
		return fmt.Sprintf("add %s and %s to its spec.preservedFields.annotations", adoptionKeys[0], adoptionKeys[1])
	}
	return ""
}

func missing(keys, from []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(from, key) })
}

// handOver holds the Lease around work, although no app may be adopted before it or after.
func (e *Engine) handOver(ctx context.Context, work func() error) error {
	defer e.gate.HandOver()()
	waitCtx, cancel := context.WithTimeout(ctx, leaseWait)
	defer cancel()
	if e.config.Observe || e.await(waitCtx, func() bool { return e.gate.Leased() == nil }) != nil {
		return e.gate.Leased()
	}
	return work()
}

// Adopt takes an app over from Argo CD. It changes two annotations, and none of the app's objects.
func (e *Engine) Adopt(ctx context.Context, id string) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	if err := a.admitAdoption(a.object()); err != nil {
		return err
	}
	return e.handOver(ctx, func() error {
		if err := a.preserveInSet(ctx); err != nil {
			return coded(err)
		}
		return a.edit(ctx, e.gate.Leased, func(obj *api.Application) error {
			if err := a.admitAdoption(obj); err != nil {
				return err
			}
			for _, key := range adoptionKeys {
				metav1.SetMetaDataAnnotation(&obj.ObjectMeta, key, "true")
			}
			return nil
		})
	})
}

// preserveInSet keeps Argo CD's set controller from taking the annotations off again.
func (a *app) preserveInSet(ctx context.Context) error {
	name := setOf(a.object())
	if name == "" {
		return nil
	}
	key := kube.Key{Resource: control.Sets, Namespace: a.key.Namespace, Name: name}
	_, err := control.Update(ctx, a.engine.control, a.engine.gate.Leased, key, func(set *api.ApplicationSet) error {
		kept := &set.Spec.PreservedFields.Annotations
		*kept = append(*kept, missing(slices.Concat(adoptionKeys, engineKeys), *kept)...)
		return nil
	})
	return err
}

// engineKeys are the annotations that Headway puts on an app while it runs it.
var engineKeys = []string{api.AnnotationPaused, api.AnnotationRolledBack, api.AnnotationTakeover, api.AnnotationDeletion}

// Release hands an adopted app back to Argo CD, with the ownership of its objects' fields.
// If it fails part of the way, the app is still Headway's, and it can be asked for again.
func (e *Engine) Release(ctx context.Context, id string) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	if !ownership.Adopted(a.object()) {
		return model.Errorf(model.Conflict, "%s is not adopted", id)
	}
	if !a.releasing.CompareAndSwap(false, true) {
		return model.Errorf(model.Conflict, "%s is already being handed back", id)
	}
	defer a.nudge()
	defer a.releasing.Store(false)
	busy := make(chan bool, 1)
	if !a.post(func(context.Context) { busy <- a.operating.busy() }) || <-busy {
		return model.Errorf(model.Conflict, "an operation is in progress on %s: let it end, or terminate it", id)
	}
	return e.handOver(ctx, func() error {
		if err := a.handBack(ctx); err != nil {
			return coded(err)
		}
		return a.edit(ctx, e.gate.Leased, func(obj *api.Application) error {
			for _, key := range slices.Concat(adoptionKeys, engineKeys) {
				delete(obj.Annotations, key)
			}
			return nil
		})
	})
}

func (a *app) handBack(ctx context.Context) error {
	obj := a.object()
	p, err := a.connect(obj)
	if err != nil {
		return err
	}
	// An object that is passed over would stay Headway's for good.
	found := a.assessment.Load()
	switch {
	case found == nil:
		return model.Errorf(model.Unavailable, "%s has not been compared yet, so its objects are not known: try again", a.id)
	case found.result == nil || found.result.Partial != nil:
		why := found.err
		if found.result != nil {
			why = found.result.Partial
		}
		return model.Errorf(model.Unavailable, "%s cannot be handed back while its objects cannot be read: %w", a.id, why)
	}
	writer := p.view.Writer(p.access)
	for _, item := range found.items() {
		live := p.view.Lookup(item.Ref)
		if live == nil || item.Hook || item.Forbidden != nil || item.SharedWith != "" {
			continue
		}
		options := append(live.Annotations.Options(), obj.Spec.Policy().SyncOptions...)
		if err := writer.HandBack(ctx, item.Ref, options.Value("ServerSideApply") == "true"); err != nil {
			return err
		}
	}
	return nil
}
