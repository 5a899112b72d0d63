package pages

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
)

var applicationType = metav1.TypeMeta{APIVersion: "argoproj.io/v1alpha1", Kind: "Application"}

// bookkeeping are the annotations that programs write. The editor neither shows nor changes them.
var bookkeeping = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "notified.notifications.argoproj.io",
	api.AnnotationRefresh, api.AnnotationRefreshTimestamp, api.AnnotationDeletionApproved, api.AnnotationDeletion, api.AnnotationOperationState,
	api.AnnotationPaused, api.AnnotationRolledBack, api.AnnotationTakeover, api.AnnotationReleaseHealth, api.AnnotationNotified,
}

// isHookFinalizer tells the finalizers that follow the app's delete hooks, which are bookkeeping too.
func isHookFinalizer(name string) bool {
	return strings.HasPrefix(name, api.FinalizerPreDelete) || strings.HasPrefix(name, api.FinalizerPostDelete)
}

// manifestOf is the part of an app that a person writes.
func manifestOf(app *api.Application) string {
	annotations := maps.Clone(app.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return slices.Contains(bookkeeping, key) })
	finalizers := slices.DeleteFunc(slices.Clone(app.Finalizers), isHookFinalizer)
	text, _ := yaml.Marshal(api.Application{ // It holds nothing that JSON cannot.
		TypeMeta:   applicationType,
		ObjectMeta: metav1.ObjectMeta{Name: app.Name, Namespace: app.Namespace, Labels: app.Labels, Annotations: annotations, Finalizers: finalizers},
		Spec:       app.Spec,
	})
	return string(text)
}

// overwrite gives app the part of edited that a person writes.
func overwrite(app, edited *api.Application) {
	annotations := map[string]string{}
	maps.Copy(annotations, edited.Annotations)
	for _, key := range bookkeeping {
		if value, ok := app.Annotations[key]; ok {
			annotations[key] = value
		}
	}
	finalizers := slices.Clone(edited.Finalizers)
	for _, name := range app.Finalizers {
		if isHookFinalizer(name) && !slices.Contains(finalizers, name) {
			finalizers = append(finalizers, name)
		}
	}
	app.Labels, app.Annotations, app.Finalizers, app.Spec = edited.Labels, annotations, finalizers, edited.Spec
}

// parseManifest reads exactly one Application.
func parseManifest(text string) (*api.Application, error) {
	apps, err := api.ReadApplications([]byte(text))
	switch {
	case err != nil:
		return nil, model.Errorf(model.Invalid, "nothing was saved: %w", err)
	case len(apps) != 1:
		return nil, model.Errorf(model.Invalid, "the manifest must hold one Application, and holds %d documents", len(apps))
	case apps[0].TypeMeta != applicationType:
		return nil, model.Errorf(model.Invalid, "the manifest must have apiVersion %s and kind %s", applicationType.APIVersion, applicationType.Kind)
	case apps[0].Operation != nil:
		return nil, model.Errorf(model.Invalid, "the manifest must not have an operation: save it, then press Sync")
	}
	return apps[0], nil
}

func sampleApp(namespace string) string {
	return manifestOf(&api.Application{
		ObjectMeta: metav1.ObjectMeta{Name: "guestbook", Namespace: namespace},
		Spec: api.ApplicationSpec{
			Project:     api.DefaultProject,
			Source:      &api.Source{RepoURL: "https://github.com/argoproj/argocd-example-apps.git", Path: "guestbook", TargetRevision: "HEAD"},
			Destination: api.Destination{Server: api.LocalServer, Namespace: "guestbook"},
			SyncPolicy:  &api.SyncPolicy{SyncOptions: api.SyncOptions{"CreateNamespace=true"}},
		},
	})
}
