package api

import (
	"encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"headway/syncer/internal/kube/document"
)

// maxManifestBytes is above the largest object that an API server stores.
const maxManifestBytes = 4 << 20

// ReadApplications reads the manifests of a file that holds nothing else. It refuses a field that it does
// not know, which would otherwise be dropped in silence, but skips the status of an exported app.
func ReadApplications(file []byte) ([]*Application, error) {
	var apps []*Application
	for _, manifest := range document.Split(document.Text(file)) {
		value, err := manifest.Parse(maxManifestBytes)
		if err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		app, err := readApplication(manifest.Text)
		if err != nil {
			return nil, fmt.Errorf("the manifest at line %d: %w", manifest.FirstLine(), err)
		}
		apps = append(apps, app)
	}
	return apps, nil
}

func readApplication(text []byte) (*Application, error) {
	var head struct{ Kind string }
	if err := yaml.Unmarshal(text, &head); err != nil {
		return nil, errors.New("it is not a Kubernetes object")
	}
	if head.Kind != "" && head.Kind != ApplicationKind.Kind {
		return nil, fmt.Errorf("its kind is %s, not Application", head.Kind)
	}
	var exported struct {
		Application

		Status json.RawMessage `json:"status"`
	}
	err := yaml.UnmarshalStrict(text, &exported)
	// The outer errors are the parser's account of its own steps.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &exported.Application, err
}
