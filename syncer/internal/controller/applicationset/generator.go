package applicationset

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/source"
	"headway/syncer/internal/source/integrity"
	"headway/syncer/model"
)

// generator runs the generators of one set, one run at a time.
type generator struct {
	config   *Config
	id       string
	sources  *source.Watcher
	expander generators.Expander
	// forCaller marks a run for a person, who may name no Secret but those that are meant for generators.
	forCaller bool
	// substitute and permit are those of source.Access.
	substitute func(source.Spec) *source.Tree
	permit     func(url string) error
}

func (g *generator) run(ctx context.Context, effect reconcile.Generate) (expansion *generators.Expansion) {
	if effect.Forget {
		g.expander.Forget()
	}
	err := g.config.Runtime.Watchdog.Do(ctx, "set "+g.id, "running its generators", reconcile.WorkTimeout, func(ctx context.Context) error {
		set, snapshot, controlNamespace := effect.Set, g.config.Settings.Snapshot(), g.config.Settings.SetNamespaces().Control
		access := source.Access{Owner: "set " + g.id, Project: generators.Project(set), Settings: snapshot, Refresh: effect.Refresh, Substitute: g.substitute, Permit: g.permit}
		home := g.reader(controlNamespace)
		inputs := generators.Environment{
			Clusters: snapshot.Clusters, MissingCluster: snapshot.MissingCluster, VanishedClusters: snapshot.VanishedClusters,
			Params: snapshot.Params.Sets, Templates: snapshot.Templates, Secret: home.Secret, ConfigMap: home.ConfigMap,
			List: func(ctx context.Context, resource schema.GroupVersionResource) ([]*unstructured.Unstructured, error) {
				return g.config.Control.List(ctx, resource, controlNamespace)
			},
		}
		inputs.Params.StrictTokenRefs = inputs.Params.StrictTokenRefs || g.forCaller
		if set.Namespace != controlNamespace {
			inputs.Tenant = new(g.reader(set.Namespace))
			if lender, ok := snapshot.Project(access.Project); !ok || !project.MatchNamespace(lender.Spec.SourceNamespaces, set.Namespace) {
				access.Project = "" // Naming a project must not be enough to borrow its credentials.
			}
		}
		pass := g.sources.Begin(access)
		defer pass.End(true)
		inputs.Project, inputs.Open = access.Project, verifying(pass, snapshot, generators.Project(set))
		expansion = g.expander.Expand(ctx, inputs, set)
		return nil
	})
	if err != nil {
		return &generators.Expansion{Failures: []generators.Failure{{Err: err}}}
	}
	return expansion
}

// verifying opens only the revisions whose signatures the project accepts, as their files decide which apps exist.
func verifying(pass *source.Pass, snapshot *settings.Snapshot, projectName string) func(context.Context, source.Spec) (*source.Tree, error) {
	if _, known := snapshot.Project(projectName); !known {
		return pass.Open // Results choose the project, and each app is checked against its own.
	}
	return func(ctx context.Context, spec source.Spec) (*source.Tree, error) {
		rules, err := project.SourcesOf(snapshot, projectName)
		if err != nil {
			return nil, err
		}
		policy, err := rules.Signing(api.Source{RepoURL: spec.URL})
		if err != nil {
			return nil, err
		}
		tree, err := pass.Open(ctx, spec)
		if err != nil || policy == nil {
			return tree, err
		}
		problems, err := integrity.Problems(ctx, pass, snapshot, *policy, integrity.Subject{Spec: spec, Tree: tree})
		if len(problems) > 0 {
			err = model.WithHeadline(integrity.Refusal(problems), "rpc error: code = Unknown desc = GIT/GPG: %s", problems[0])
		}
		return tree, err
	}
}

func (g *generator) reader(namespace string) generators.Namespace {
	return generators.Namespace{
		Secret: func(ctx context.Context, name string) (*corev1.Secret, error) {
			return get[corev1.Secret](ctx, g.config.Control, kube.Key{Resource: control.Secrets, Namespace: namespace, Name: name})
		},
		ConfigMap: func(ctx context.Context, name string) (*corev1.ConfigMap, error) {
			return get[corev1.ConfigMap](ctx, g.config.Control, kube.Key{Resource: control.ConfigMaps, Namespace: namespace, Name: name})
		},
	}
}

func get[T any](ctx context.Context, client *control.Client, key kube.Key) (*T, error) {
	obj, err := client.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return control.Decode[T](obj)
}
