package pages

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	streams "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
)

var applicationType = metav1.TypeMeta{APIVersion: "argoproj.io/v1alpha1", Kind: "Application"}

// bookkeeping are the annotations that programs write. The editor neither shows nor changes them.
var bookkeeping = []string{"kubectl.kubernetes.io/last-applied-configuration", api.AnnotationRefresh, api.AnnotationRefreshTimestamp}

// manifestOf is the part of an app that a person writes.
func manifestOf(app *api.Application) string {
	annotations := maps.Clone(app.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return slices.Contains(bookkeeping, key) })
	text, _ := yaml.Marshal(api.Application{ // It holds nothing that JSON cannot.
		TypeMeta:   applicationType,
		ObjectMeta: metav1.ObjectMeta{Name: app.Name, Namespace: app.Namespace, Labels: app.Labels, Annotations: annotations, Finalizers: app.Finalizers},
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
	app.Labels, app.Annotations, app.Finalizers, app.Spec = edited.Labels, annotations, edited.Finalizers, edited.Spec
}

// parseManifest reads exactly one Application, and refuses a field that it would otherwise drop.
func parseManifest(text string) (*api.Application, error) {
	var apps []*api.Application
	documents := streams.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\uFEFF"))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var app *api.Application
		if err == nil {
			err = yaml.UnmarshalStrict(document, &app)
		}
		if err != nil {
			return nil, model.Errorf(model.Invalid, "the manifest cannot be read: %w", innermost(err))
		}
		if app != nil {
			apps = append(apps, app)
		}
	}
	switch {
	case len(apps) != 1:
		return nil, model.Errorf(model.Invalid, "the manifest must hold one Application, and holds %d documents", len(apps))
	case apps[0].TypeMeta != applicationType:
		return nil, model.Errorf(model.Invalid, "the manifest must have apiVersion %s and kind %s", applicationType.APIVersion, applicationType.Kind)
	case apps[0].Operation != nil:
		return nil, model.Errorf(model.Invalid, "the manifest must not have an operation: save it, then press Sync")
	}
	return apps[0], nil
}

// innermost leaves out the parser's account of its own steps.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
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
