package keep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/render/worker"
	"headway/syncer/model"
)

// Cluster is the live objects, as far as the app may see them.
type Cluster interface {
	// Place gives an object the namespace that it goes to. It is false for one that the app may not have.
	Place(ref model.Ref) (model.Ref, bool)
	// Stamps returns a text for each object that changes when the object does, and is empty if that cannot be told.
	// A ref with no name stands for the list that Tracked gives. At rest it sends no request.
	Stamps(ctx context.Context, refs []model.Ref) ([]string, error)
	// Get asks the API server, and gives nil for an object that does not exist.
	Get(ctx context.Context, ref model.Ref, version string) (*Live, error)
	// Tracked returns the app's objects of a kind in a namespace, the newest first, once Stamps has been asked for them.
	Tracked(scope model.Ref) ([]model.Ref, error)
}

// Live is an object in the cluster.
type Live struct {
	*unstructured.Unstructured
	Owner Owner
}

// Owner says which app tracks an object.
type Owner uint8

// The owners.
const (
	NoApp Owner = iota
	ThisApp
	OtherApp
)

// reader reads each object once, and notes what it has read.
type reader struct {
	Cluster
	objects map[versioned]*Live
	reads
}

type versioned struct {
	ref     model.Ref
	version string
}

// reads is what a result depends on in the cluster.
type reads struct {
	refs   []model.Ref
	stamps []string
}

// note comes before the read, so that a change between the two is seen later.
func (r *reader) note(ctx context.Context, ref model.Ref) error {
	if slices.Contains(r.refs, ref) {
		return nil
	}
	stamps, err := r.Stamps(ctx, []model.Ref{ref})
	if err == nil {
		r.refs, r.stamps = append(r.refs, ref), append(r.stamps, stamps[0])
	}
	return err
}

func (r *reader) place(ref model.Ref) (model.Ref, bool) {
	if r.Cluster == nil {
		return ref, false
	}
	return r.Place(ref)
}

func (r *reader) get(ctx context.Context, ref model.Ref, version string) (*Live, error) {
	ref, ok := r.place(ref)
	if live, known := r.objects[versioned{ref, version}]; known || !ok || ref.Name == "" {
		return live, nil
	}
	if err := r.note(ctx, ref); err != nil {
		return nil, err
	}
	live, err := r.Get(ctx, ref, version)
	if err == nil {
		r.objects[versioned{ref, version}] = live
	}
	return live, err
}

func (r *reader) tracked(ctx context.Context, scope model.Ref) ([]model.Ref, error) {
	scope, ok := r.place(scope)
	if scope.Name = ""; !ok {
		return nil, nil
	}
	if err := r.note(ctx, scope); err != nil {
		return nil, err
	}
	return r.Tracked(scope)
}

func refOf(l worker.Lookup) (model.Ref, string) {
	gvk := schema.FromAPIVersionAndKind(l.APIVersion, l.Kind)
	return model.Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: l.Namespace, Name: l.Name}, gvk.Version
}

// scopesOf returns the namespaces in which a lookup could find something of the app's. Nothing else is asked about, or watched.
func scopesOf(asked model.Ref, declared []model.Ref, cluster Cluster) []model.Ref {
	if cluster == nil {
		return nil
	}
	wanted, _ := cluster.Place(asked)
	var scopes []model.Ref
	for _, ref := range declared {
		if ref.GroupKind() != asked.GroupKind() {
			continue
		}
		scope, ok := cluster.Place(ref)
		scope.Name = ""
		if ok && (asked.Namespace == "" && asked.Name == "" || scope.Namespace == wanted.Namespace) && !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// lookup answers with the app's own objects, and gives nil if there is none.
func (r *resolution) lookup(ctx context.Context, l worker.Lookup) ([]byte, error) {
	asked, version := refOf(l)
	scopes := scopesOf(asked, r.Declared, r.Cluster)
	r.result.scopes[asked] = scopes
	var items []any
	for _, scope := range scopes {
		refs := []model.Ref{asked}
		if asked.Name == "" {
			var err error
			if refs, err = r.live.tracked(ctx, scope); err != nil {
				return nil, fmt.Errorf("the chart's lookup of %s objects cannot be answered: %w", l.Kind, err)
			}
			slices.SortFunc(refs, model.Ref.Compare)
		}
		for _, ref := range refs {
			live, err := r.live.get(ctx, ref, version)
			if err != nil {
				return nil, fmt.Errorf("the chart's lookup of %s cannot be answered: %w", ref, err)
			}
			if live == nil || live.Owner != ThisApp || r.regenerates(ref) {
				continue
			}
			if isSecret(ref) {
				r.lookedUp = append(r.lookedUp, live.Object)
			}
			items = append(items, live.Object)
		}
	}
	return answer(l, items), nil
}

func answer(l worker.Lookup, items []any) []byte {
	if len(items) == 0 {
		return nil
	}
	found := items[0]
	if l.Name == "" {
		found = map[string]any{"apiVersion": l.APIVersion, "kind": l.Kind + "List", "metadata": map[string]any{}, "items": items}
	}
	encoded, _ := json.Marshal(found) // It was decoded from JSON.
	return encoded
}
