package syncer

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// set is the loop of one ApplicationSet, with the watcher of the repositories that its generators read.
type set struct {
	*applicationset.Loop
	sources *source.Watcher
}

// Sets returns the present state of every set, ordered by name.
func (e *Engine) Sets() []*model.Set {
	var states []*model.Set
	for _, s := range e.sets.All() {
		states = append(states, s.State())
	}
	return states
}

// Set returns the present state of one set.
func (e *Engine) Set(name string) (*model.Set, bool) {
	s, err := e.findSet(name)
	if err != nil {
		return nil, false
	}
	return s.State(), true
}

// RefreshSet makes a set's generators ask their sources again. It does not wait for them.
func (e *Engine) RefreshSet(name string) error {
	s, err := e.findSet(name)
	if err == nil {
		s.Refresh()
	}
	return err
}

// ConfirmSetDeletion releases the mass deletion with this code. It fails with model.Conflict if other apps are held by now.
func (e *Engine) ConfirmSetDeletion(ctx context.Context, name, code string) error {
	s, err := e.findSet(name)
	if err != nil {
		return err
	}
	if code == "" || s.State().HeldDeletion != code {
		return model.Errorf(model.Conflict, "the apps that the set %s would delete are no longer those that were shown", name)
	}
	key := kube.Key{Resource: control.Sets, Namespace: s.Set().Namespace, Name: s.Set().Name}
	reply, err := control.Update(ctx, e.control, e.gate.Sets, key, func(obj *api.ApplicationSet) error {
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationMassDeletion, code)
		return nil
	})
	if err != nil {
		return coded(err)
	}
	e.sets.See(reply)
	ctx, cancel := context.WithTimeout(ctx, showLimit)
	defer cancel()
	_ = e.await(ctx, func() bool { return s.State().HeldDeletion != code }) // It stands, whether or not it shows yet.
	return nil
}

func (e *Engine) newSets() *runtime.Registry[*set] {
	return runtime.NewRegistry(runtime.RegistryConfig[*set]{
		Kind: api.ApplicationSetKind, Follow: e.followIn(e.setNamespaces),
		Get: func(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
			return e.control.Get(ctx, kube.Key{Resource: control.Sets, Namespace: namespace, Name: name})
		},
		ID: e.setID, New: e.newSet,
		See: func(s *set, obj *unstructured.Unstructured) {
			if typed := e.decodeSet(obj); typed != nil {
				s.See(typed)
			}
		},
		Run: func(ctx context.Context, s *set) {
			defer s.sources.Close()
			s.Run(ctx)
		},
		Changed: e.changed.Notify,
		OnList: func() {
			for _, s := range e.sets.All() {
				if obj := s.Set(); !e.runsIn(e.setNamespaces, obj.Namespace) {
					e.sets.Forget(s.State().ID, obj.UID)
				}
			}
			e.changed.Notify()
		},
	})
}

// setID is empty for a set in a namespace that is not enabled.
func (e *Engine) setID(obj *unstructured.Unstructured) string {
	if !e.runsIn(e.setNamespaces, obj.GetNamespace()) {
		return ""
	}
	return e.idPrefix(obj.GetNamespace()) + obj.GetName()
}

// setIDOf is the ID of the set that owns an app, if one does.
func (e *Engine) setIDOf(obj *api.Application) string {
	if name := setOf(obj); name != "" {
		return e.idPrefix(obj.Namespace) + name
	}
	return ""
}

func (e *Engine) newSet(name string, obj *unstructured.Unstructured) (*set, bool) {
	typed := e.decodeSet(obj)
	if typed == nil {
		return nil, false
	}
	engine := &setEngine{engine: e, name: name, namespace: typed.Namespace}
	loop := applicationset.New(typed, applicationset.Options{IDPrefix: e.idPrefix(typed.Namespace), Engine: engine, Control: e.control, Watchdog: e.watchdog, Log: e.log.With("set", name)})
	engine.sources = e.sources.Watch(loop.Regenerate)
	return &set{Loop: loop, sources: engine.sources}, true
}

func (e *Engine) decodeSet(obj *unstructured.Unstructured) *api.ApplicationSet {
	typed, err := control.Decode[api.ApplicationSet](obj)
	if err != nil {
		e.log.Error("a set does not fit its schema, and is left alone", "error", err)
		return nil
	}
	typed.ManagedFields = nil
	return typed
}

func (e *Engine) findSet(name string) (*set, error) {
	if s, ok := e.sets.Find(name); ok {
		return s, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no set %q", name)
}

// wakeSetsOf wakes the set that owns an app, and any that wants its name.
func (e *Engine) wakeSetsOf(a *app) {
	owner := e.setIDOf(a.object())
	for _, s := range e.sets.All() {
		_, listed := slices.BinarySearchFunc(s.State().Apps, a.id, func(app model.SetApp, id string) int { return strings.Compare(app.Name, id) })
		if listed || s.State().ID == owner {
			s.Wake()
		}
	}
}

// syncsItself reports whether an app is synced with no person asking: by auto-sync, or by the rollout of its set.
func (e *Engine) syncsItself(obj *api.Application) bool {
	if obj.Spec.AutoSync() != nil {
		return true
	}
	name := e.setIDOf(obj)
	if name == "" || e.settings.Snapshot().Params.Sets.NoProgressiveSyncs {
		return false
	}
	s, err := e.findSet(name)
	return err == nil && metav1.IsControlledBy(obj, s.Set()) && s.Set().Spec.Strategy.Rolling()
}
