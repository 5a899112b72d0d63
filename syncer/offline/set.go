package offline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
)

// setFile is some ApplicationSets, and what stands in for their namespace.
type setFile struct {
	sets []*api.ApplicationSet
	settings.Input
	others []*unstructured.Unstructured
}

// RenderSets returns the Applications that the sets in file would make. The directory checkout stands in for
// their repository, any other is fetched, and the Secrets and ConfigMaps in file are those of the cluster.
func RenderSets(ctx context.Context, file, checkout string) (Rendered, error) {
	in, err := readSets(file)
	if err != nil {
		return Rendered{}, err
	}
	w, err := openWorkspace(ctx, checkout)
	if err != nil {
		return Rendered{}, err
	}
	defer w.close()
	result := &render.Result{}
	var failures []error
	for _, set := range in.sets {
		failures = append(failures, collect(result, set, in.expand(ctx, w, set))...)
	}
	return Rendered{result}, errors.Join(failures...)
}

func readSets(file string) (*setFile, error) {
	manifests, err := readManifests(file)
	if err != nil {
		return nil, err
	}
	in := &setFile{}
	for _, m := range manifests {
		switch {
		case m.Ref.GroupKind() == api.ApplicationSetKind.GroupKind():
			in.sets, err = appendDecoded(in.sets, m)
		case m.Ref.Is("", "Secret"):
			in.Secrets, err = appendDecoded(in.Secrets, m)
		case m.Ref.Is("", "ConfigMap"):
			in.ConfigMaps, err = appendDecoded(in.ConfigMaps, m)
		default:
			in.others = append(in.others, m.Object())
		}
		if err != nil {
			return nil, err
		}
	}
	if len(in.sets) == 0 {
		return nil, fmt.Errorf("%s holds no ApplicationSet", file)
	}
	for _, secret := range in.Secrets {
		foldStringData(secret)
	}
	return in, nil
}

// foldStringData does what the API server would.
func foldStringData(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
}

func (f *setFile) expand(ctx context.Context, w *workspace, set *api.ApplicationSet) *generators.Expansion {
	snapshot, watcher := settings.Parse(f.Input), w.hub.Watch(func() {})
	defer watcher.Close()
	pass := watcher.Begin(source.Access{Project: generators.Project(set), Settings: snapshot, Checkout: w.standIn(generators.Repositories(set.Spec.Generators))})
	defer pass.End(true)
	return new(generators.Expander).Expand(ctx, generators.Environment{
		Clusters: snapshot.Clusters, MissingCluster: snapshot.MissingCluster, Params: snapshot.Params.Sets, Open: pass.Open,
		Secret: finder("Secret", f.Secrets), ConfigMap: finder("ConfigMap", f.ConfigMaps), List: f.list, Templates: snapshot.Templates, Project: generators.Project(set),
	}, set)
}

// list goes by the group alone, as only a cluster knows a kind's plural.
func (f *setFile) list(_ context.Context, resource schema.GroupVersionResource) ([]*unstructured.Unstructured, error) {
	return slices.DeleteFunc(slices.Clone(f.others), func(obj *unstructured.Unstructured) bool { return obj.GroupVersionKind().Group != resource.Group }), nil
}

func finder[T metav1.Object](kind string, all []T) func(context.Context, string) (T, error) {
	return func(_ context.Context, name string) (found T, err error) {
		at := slices.IndexFunc(all, func(obj T) bool { return obj.GetName() == name })
		if at < 0 {
			return found, fmt.Errorf("there is no %s %s. Add it to the file that holds the ApplicationSet", kind, name)
		}
		return all[at], nil
	}
}

// collect adds a set's apps to result, and returns what is wrong with it.
func collect(result *render.Result, set *api.ApplicationSet, expansion *generators.Expansion) (failures []error) {
	for _, failure := range expansion.Failures {
		failures = append(failures, fmt.Errorf("set %s: %w", set.Name, failure.Err))
	}
	for _, app := range expansion.Apps {
		if err := addApp(result, set, app); err != nil {
			failures = append(failures, fmt.Errorf("set %s: app %s: %w", set.Name, app.Object.Name, err))
		}
	}
	for i, generator := range expansion.Generators {
		if generator.Results > 0 || generator.Error != "" {
			continue
		}
		warning := fmt.Sprintf("set %s: generator %d (%s) gives no results", set.Name, i+1, strings.TrimSpace(generator.Kind+" "+generator.Detail))
		if strings.Contains(warning, "clusters") {
			warning += ". To stand in for clusters, add their Secrets to the file"
		}
		result.Conditions = append(result.Conditions, api.Condition{Message: warning})
	}
	return failures
}

func addApp(result *render.Result, set *api.ApplicationSet, app generators.App) error {
	if app.Err != nil {
		return app.Err
	}
	if at := slices.IndexFunc(result.Manifests, func(m *manifest.Manifest) bool { return m.Ref.Name == app.Object.Name }); at >= 0 {
		return fmt.Errorf("the ApplicationSet %s makes it too", result.Manifests[at].Origin)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(app.Object)
	if err != nil {
		return err
	}
	m, err := manifest.New(&unstructured.Unstructured{Object: content}, set.Name)
	if err == nil {
		result.Manifests = append(result.Manifests, m)
	}
	return err
}
