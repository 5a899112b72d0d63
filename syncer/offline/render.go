// Package offline renders and checks what is on disk with the controller's own code, and with no cluster.
package offline

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/worker"
)

// RenderWorker must be called before anything else in main. In a render process it does that work and exits; otherwise it returns at once.
func RenderWorker() { worker.ServeIfChild() }

// RenderOptions say what a cluster and its settings otherwise would.
type RenderOptions struct {
	// KubeVersion is what charts see. It defaults to Helm's own choice.
	KubeVersion string
	// KustomizeBuildOptions stands for kustomize.buildOptions.
	KustomizeBuildOptions string
}

// Rendered is the objects of a directory or an app. It holds Secret values.
type Rendered struct{ result *render.Result }

// Warnings returns what would be the app's conditions.
func (r Rendered) Warnings() []string {
	var warnings []string
	for _, condition := range r.result.Conditions {
		warnings = append(warnings, condition.Message)
	}
	return warnings
}

// WriteYAML writes one document for each object.
func (r Rendered) WriteYAML(w io.Writer) error {
	separator := ""
	for _, m := range r.result.Manifests {
		// Unlike the YAML parser, the JSON one takes every character that a value may hold.
		text, err := yaml.Marshal(m.Object().Object)
		if err != nil {
			return fmt.Errorf("write %s: %w", m.Ref, err)
		}
		if _, err := fmt.Fprintf(w, "%s%s", separator, text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}

// RenderDirectory renders dir as a source with no options. The git checkout around it, or else dir itself, is the repository.
func RenderDirectory(ctx context.Context, dir string, o RenderOptions) (Rendered, error) {
	top, inside, err := enclosingCheckout(dir)
	if err != nil {
		return Rendered{}, err
	}
	return renderIn(ctx, top, directoryApp(inside), o)
}

// RenderApp renders the Application in file. The directory checkout stands in for its repository, and any other is fetched.
func RenderApp(ctx context.Context, file, checkout string, o RenderOptions) (Rendered, error) {
	app, err := readApp(file)
	if err != nil {
		return Rendered{}, err
	}
	return renderIn(ctx, checkout, app, o)
}

func renderIn(ctx context.Context, dir string, app *api.Application, o RenderOptions) (Rendered, error) {
	w, err := openWorkspace(ctx, dir)
	if err != nil {
		return Rendered{}, err
	}
	defer w.close()
	var urls []string
	for _, s := range app.Spec.AllSources() {
		if s.Chart == "" && !strings.HasPrefix(s.RepoURL, "oci://") {
			urls = append(urls, s.RepoURL)
		}
	}
	result, err := w.render(ctx, render.Request{App: app, KubeVersion: o.KubeVersion, Checkout: w.standIn(urls)}, o.KustomizeBuildOptions)
	return Rendered{result}, err
}

// standInURL is the repository of an app that is made up for a directory.
const standInURL = "checkout"

func directoryApp(directory string) *api.Application {
	app := &api.Application{Spec: api.ApplicationSpec{Source: &api.Source{RepoURL: standInURL, Path: directory}}}
	app.Name = "release-name" // As in "helm template".
	return app
}

func readApp(file string) (*api.Application, error) {
	manifests, err := readManifests(file)
	if err != nil {
		return nil, err
	}
	var apps []*api.Application
	for _, m := range manifests {
		if m.Ref.GroupKind() != api.ApplicationKind.GroupKind() {
			continue
		}
		if apps, err = appendDecoded(apps, m); err != nil {
			return nil, err
		}
	}
	if len(apps) != 1 {
		return nil, fmt.Errorf("%s holds %d Applications, and must hold one, with apiVersion: %s and kind: Application", file, len(apps), api.GroupVersion)
	}
	return apps[0], nil
}

func readManifests(file string) ([]*manifest.Manifest, error) {
	data, err := os.ReadFile(filepath.Clean(file))
	if err != nil {
		return nil, err
	}
	return worker.Parse(file, data, render.DefaultManifestBytes)
}

func appendDecoded[T any](all []*T, m *manifest.Manifest) ([]*T, error) {
	decoded := new(T)
	if err := json.Unmarshal(m.JSON, decoded); err != nil {
		return all, fmt.Errorf("%s: %s: %w", m.Origin, m.Ref.Short(), err)
	}
	return append(all, decoded), nil
}
