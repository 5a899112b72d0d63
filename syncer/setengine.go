package syncer

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// setEngine is the engine as the loop of one set sees it.
type setEngine struct {
	engine          *Engine
	name, namespace string
	sources         *source.Watcher
}

func (s *setEngine) Gate() error                           { return s.engine.gate.Sets() }
func (s *setEngine) Saw(obj *unstructured.Unstructured)    { s.engine.apps.See(obj) }
func (s *setEngine) Lost(name string, uid types.UID)       { s.engine.apps.Forget(s.id(name), uid) }
func (s *setEngine) SawSet(obj *unstructured.Unstructured) { s.engine.sets.See(obj) }
func (s *setEngine) Changed()                              { s.engine.changed.Notify() }

func (s *setEngine) LeasedSince() time.Time { return s.engine.gate.Lease.HeldSince() }

func (s *setEngine) Params() settings.SetParams { return s.engine.settings.Snapshot().Params.Sets }

// id is that of the app with this name in the set's namespace.
func (s *setEngine) id(name string) string { return s.engine.idPrefix(s.namespace) + name }

func (s *setEngine) Unready() error {
	snapshot, err := s.engine.settings.Whole()
	if err != nil {
		return err
	}
	if !s.engine.runsAppsIn(s.namespace) {
		return fmt.Errorf("apps in namespace %s are not run. Add it to application.namespaces in %s", s.namespace, settings.ParamsName)
	}
	return cmp.Or(snapshot.Unsafe, snapshot.Params.Sets.Unknown, s.engine.apps.Listed())
}

func (s *setEngine) World(set *api.ApplicationSet, refresh bool) (generators.World, func()) {
	snapshot := s.engine.settings.Snapshot()
	access := source.Access{Owner: "set " + s.name, Project: generators.Project(set), Settings: snapshot, Refresh: refresh}
	home := s.reader(s.engine.config.Namespace)
	world := generators.World{
		Clusters: snapshot.Clusters, MissingCluster: snapshot.MissingCluster, VanishedClusters: snapshot.VanishedClusters,
		Params: snapshot.Params.Sets, Secret: home.Secret, ConfigMap: home.ConfigMap,
	}
	if s.namespace != s.engine.config.Namespace {
		world.Tenant = new(s.reader(s.namespace))
		if lender, ok := snapshot.Project(access.Project); !ok || !project.MatchNamespace(lender.Spec.SourceNamespaces, s.namespace) {
			access.Project = "" // Naming a project must not be enough to borrow its credentials.
		}
	}
	pass := s.sources.Begin(access)
	world.Open = pass.Open
	return world, func() { pass.End(true) }
}

func (s *setEngine) reader(namespace string) generators.Namespace {
	return generators.Namespace{
		Secret: func(ctx context.Context, name string) (*corev1.Secret, error) {
			return fetch[corev1.Secret](ctx, s.engine.control, kube.Key{Resource: control.Secrets, Namespace: namespace, Name: name})
		},
		ConfigMap: func(ctx context.Context, name string) (*corev1.ConfigMap, error) {
			return fetch[corev1.ConfigMap](ctx, s.engine.control, kube.Key{Resource: control.ConfigMaps, Namespace: namespace, Name: name})
		},
	}
}

func fetch[T any](ctx context.Context, client *control.Client, key kube.Key) (*T, error) {
	obj, err := client.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return control.Decode[T](obj)
}

// Validate leaves the project's limits to the app itself, which enforces them like any other.
func (s *setEngine) Validate(obj *api.Application) error {
	snapshot, name := s.engine.settings.Snapshot(), obj.Spec.ProjectName()
	if _, ok := snapshot.Project(name); !ok {
		return fmt.Errorf("the project %s does not exist. Create it, or change the template", name)
	}
	_, err := snapshot.Cluster(obj.Spec.Destination, name)
	return err
}

func (s *setEngine) App(name string) (applicationset.App, bool) {
	a, err := s.engine.findApp(s.id(name))
	if err != nil {
		return applicationset.App{}, false
	}
	return a.forSet(), true
}

func (s *setEngine) Owned(uid types.UID) []applicationset.App {
	var owned []applicationset.App
	for _, a := range s.engine.apps.All() {
		if owner := metav1.GetControllerOfNoCopy(a.object()); owner != nil && owner.UID == uid && a.key.Namespace == s.namespace {
			owned = append(owned, a.forSet())
		}
	}
	return owned
}

func (a *app) forSet() applicationset.App {
	obj, now := a.object(), a.standing.Load()
	return applicationset.App{Object: obj, State: now.shown, Settled: now.settledFor(obj), Last: now.last, Hold: now.hold}
}

func (s *setEngine) Current(judged applicationset.App, since time.Time) bool {
	a, err := s.engine.findApp(s.id(judged.Object.Name))
	if err != nil {
		return false
	}
	now := a.standing.Load()
	return a.refreshedSince(now, since) && now.shown == judged.State
}

func (s *setEngine) Sync(ctx context.Context, judged applicationset.App, sync api.SyncOperation) error {
	a, err := s.engine.findApp(s.id(judged.Object.Name))
	if err != nil {
		return err
	}
	return a.edit(ctx, s.Gate, func(obj *api.Application) error {
		// Whatever has happened to the app since it was judged, the set's next pass judges again.
		before := judged.State.Object
		if obj.Operation != nil || obj.DeletionTimestamp != nil || lastOperationID(obj) != lastOperationID(before) || !reflect.DeepEqual(obj.Spec, before.Spec) {
			return nil
		}
		op, err := operation.NewSync(obj, model.SyncRequest{Sync: sync}, true)
		obj.Operation = &op
		return err
	})
}

func lastOperationID(obj *api.Application) string {
	if obj.Status.OperationState == nil {
		return ""
	}
	return operation.ID(obj, obj.Status.OperationState)
}
