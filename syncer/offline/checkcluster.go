package offline

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// CheckCluster checks the apps, sets and settings of an Argo CD whose control namespace this is. It writes nothing.
func CheckCluster(ctx context.Context, config *rest.Config, namespace string, trials Trials) (*Report, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	r := &clusterReader{client: client, inv: newInventory(), namespace: namespace}
	for _, read := range []func(context.Context) error{r.readSubjects, r.readSettings} {
		if err := read(ctx); err != nil {
			return nil, fmt.Errorf("read the cluster at %s: %w", config.Host, err)
		}
	}
	if len(r.inv.subjects) == 0 {
		return nil, fmt.Errorf("the cluster at %s has no Application or ApplicationSet. To check a checkout, name its directory", config.Host)
	}
	for _, s := range r.inv.subjects {
		r.learnFromStatus(s)
	}
	snapshot := r.inv.snapshot()
	r.inv.try(ctx, trials, snapshot, namespace)
	return r.inv.judge(snapshot, func(*subject) string { return namespace }, !r.noSecrets), ctx.Err()
}

type clusterReader struct {
	client    *kube.Client
	inv       *inventory
	namespace string
	noSecrets bool
}

func (r *clusterReader) readSubjects(ctx context.Context) error {
	for _, name := range []string{"Application", "ApplicationSet"} {
		kind := api.GroupVersion.WithKind(name)
		err := r.list(ctx, kind, metav1.NamespaceAll, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			r.inv.miss("You may not list %ss in all namespaces, so only those of %s were checked.", strings.ToLower(name), r.namespace)
			err = r.list(ctx, kind, r.namespace, metav1.ListOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *clusterReader) readSettings(ctx context.Context) error {
	core := corev1.SchemeGroupVersion
	if err := r.list(ctx, api.GroupVersion.WithKind("AppProject"), r.namespace, metav1.ListOptions{}); err != nil {
		return err
	}
	for _, name := range []string{settings.ConfigName, settings.ParamsName} {
		if err := r.list(ctx, core.WithKind("ConfigMap"), r.namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + name}); err != nil {
			return err
		}
	}
	// A cluster that lacks the kind refuses it too, to someone with few permissions.
	operated := schema.GroupVersionKind{Group: api.GroupVersion.Group, Version: "v1beta1", Kind: operatorKind}
	if err := r.list(ctx, operated, r.namespace, metav1.ListOptions{}); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if len(r.inv.projects)+len(r.inv.config) == 0 {
		r.inv.note("Namespace %s has no project and no %s. If Argo CD runs in another, pass --namespace.", r.namespace, settings.ConfigName)
	}
	err := r.list(ctx, core.WithKind("Secret"), r.namespace, metav1.ListOptions{LabelSelector: settings.LabelSecretType})
	if r.noSecrets = apierrors.IsForbidden(err); r.noSecrets {
		r.inv.note("You may not list the Secrets of %s, so repositories and clusters were not checked.", r.namespace)
		return nil
	}
	return err
}

// list takes in every object of a kind. One that the cluster does not serve has none.
func (r *clusterReader) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, options metav1.ListOptions) error {
	resource, _ := meta.UnsafeGuessKindToResource(kind) // These plurals are all regular.
	err := r.client.List(ctx, kube.Key{Resource: resource, Namespace: namespace}, options, func(obj *unstructured.Unstructured) error {
		obj.SetGroupVersionKind(kind)
		m, err := manifest.New(obj, "")
		if err == nil {
			r.inv.take(m, way{})
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *clusterReader) learnFromStatus(s *subject) {
	if s.app == nil {
		return
	}
	for _, resource := range s.app.Status.Resources {
		ref := model.RefOf(resource)
		s.objects, s.InstallsArgoCD = append(s.objects, ref), s.InstallsArgoCD || argocd.IsInstallation(ref, nil)
	}
}
