package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"headway/syncer/api"
	"headway/syncer/offline"
	"headway/web/rpc"
)

// renderLocal renders an app from dir, the caller's copy of its source's directory, and returns YAML documents.
func renderLocal(ctx context.Context, c *client, name appName, dir string) (string, error) {
	// A variable that is not set must not pass for the present directory, or for no flag.
	if dir == "" {
		return "", errors.New("it names no directory")
	}
	app, err := c.app(ctx, name)
	if err != nil {
		return "", err
	}
	checkout, err := checkoutOf(app, dir)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "headway-app-*.json")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	app.Status, app.Operation = api.ApplicationStatus{}, nil
	if err := errors.Join(json.NewEncoder(file).Encode(app), file.Close()); err != nil {
		return "", err
	}
	rendered, err := offline.RenderApp(ctx, file.Name(), checkout, offline.RenderOptions{KubeVersion: kubeVersion(ctx, c, app.Spec.Destination)})
	if err != nil {
		return "", err
	}
	var text strings.Builder
	if err := rendered.WriteYAML(&text); err != nil {
		return "", err
	}
	if text.Len() == 0 {
		return "", fmt.Errorf("%s renders to nothing", dir)
	}
	return text.String(), nil
}

// checkoutOf returns the top of the repository that dir is in, which bases and value files may reach into.
func checkoutOf(app *api.Application, dir string) (string, error) {
	sources := app.Spec.AllSources()
	if len(sources) != 1 || sources[0].Chart != "" {
		return "", errors.New("it needs an app with one source, which is a directory in git")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	below := strings.TrimSuffix(filepath.Join(string(filepath.Separator), sources[0].Path), string(filepath.Separator))
	checkout, ok := strings.CutSuffix(dir, below)
	if !ok {
		return "", fmt.Errorf("%s is not a copy of the app's directory %s", dir, sources[0].Path)
	}
	return checkout, nil
}

// kubeVersion returns the version that charts should see, or nothing if the caller may not see the cluster.
func kubeVersion(ctx context.Context, c *client, destination api.Destination) string {
	clusters, _ := call[rpc.List[api.Cluster]](ctx, c, request{method: http.MethodGet, path: "/api/v1/clusters"}) // The preview reports a server that is away.
	for _, cluster := range clusters.Items {
		if cluster.Server == destination.Server || destination.Server == "" && cluster.Name == destination.Name {
			return cluster.ServerVersion
		}
	}
	return ""
}
