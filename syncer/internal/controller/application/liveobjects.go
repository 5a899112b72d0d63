package application

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/render/keep"
	"headway/syncer/model"
)

// liveObjects shows a render the objects that the app's project lets it have.
type liveObjects struct {
	*Connection
	app, namespace string
}

func (l liveObjects) Place(ref model.Ref) (model.Ref, bool) {
	if namespaced, known := l.View.Namespaced(ref.GroupKind()); known && !namespaced {
		ref.Namespace = ""
	} else {
		ref.Namespace = cmp.Or(ref.Namespace, l.namespace)
	}
	return ref, l.Rules.Object(ref) == nil && l.View.Reaches(ref) && !l.Settings.Excluded(l.View.Server(), ref.GroupKind())
}

func (l liveObjects) Stamps(ctx context.Context, refs []model.Ref) ([]string, error) {
	if err := l.View.Watch(ctx, refs); err != nil {
		return nil, err
	}
	stamps := make([]string, len(refs))
	for i, ref := range refs {
		if unreadable, _ := l.View.Trouble(ref); unreadable != nil {
			continue
		}
		stamps[i] = "absent"
		if ref.Name == "" {
			stamps[i] = fmt.Sprint(l.trackedIn(ref))
		} else if entry := l.View.Lookup(ref); entry != nil {
			stamps[i] = fmt.Sprint(entry.UID, entry.Hash, entry.App, entry.Deleting, entry.Health.Status)
		}
	}
	return stamps, nil
}

func (l liveObjects) Get(ctx context.Context, ref model.Ref, version string) (*keep.Live, error) {
	obj, err := l.View.GetAt(ctx, ref, version)
	if err == nil && obj == nil && l.View.Lookup(ref) != nil {
		obj, err = l.View.Get(ctx, ref) // The chart's version may not be served.
	}
	if obj == nil {
		return nil, err
	}
	live := &keep.Live{Unstructured: obj, Owner: keep.OtherApp}
	switch l.View.Describe(obj).App {
	case l.app:
		live.Owner = keep.ThisApp
	case "":
		live.Owner = keep.NoApp
	}
	obj.SetManagedFields(nil)
	return live, nil
}

func (l liveObjects) Tracked(scope model.Ref) ([]model.Ref, error) {
	unreadable, _ := l.View.Trouble(scope)
	return l.trackedIn(scope), unreadable
}

func (l liveObjects) trackedIn(scope model.Ref) []model.Ref {
	entries := slices.DeleteFunc(l.View.Tracked(), func(entry *kube.Entry) bool {
		return entry.Ref.GroupKind() != scope.GroupKind() || entry.Ref.Namespace != scope.Namespace
	})
	slices.SortStableFunc(entries, func(a, b *kube.Entry) int { return b.Created.Compare(a.Created) })
	refs := make([]model.Ref, len(entries))
	for i, entry := range entries {
		refs[i] = entry.Ref
	}
	return refs
}
