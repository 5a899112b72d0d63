package generators

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials"
)

type pluginSpec struct {
	ConfigMapRef struct {
		Name string `json:"name"`
	} `json:"configMapRef"`
	Input struct {
		Parameters map[string]any `json:"parameters,omitempty"`
	} `json:"input"`
	RequeueAfterSeconds *int64 `json:"requeueAfterSeconds"`
}

func (s pluginSpec) String() string { return s.ConfigMapRef.Name }

func (r *run) plugin(ctx context.Context, spec pluginSpec) ([]params, error) {
	if spec.ConfigMapRef.Name == "" {
		return nil, errors.New("it needs configMapRef.name")
	}
	results, err := r.ask(spec, spec.RequeueAfterSeconds, func() ([]map[string]any, error) { return r.callPlugin(ctx, spec) })
	for _, result := range results {
		r.put(result, clone(spec.Input.Parameters), "generator", "input", "parameters")
	}
	return results, err
}

func (r *run) callPlugin(ctx context.Context, spec pluginSpec) ([]map[string]any, error) {
	plugin, baseURL, err := r.pluginServer(ctx, spec.ConfigMapRef.Name)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(map[string]any{"applicationSetName": r.set.Name, "input": spec.Input})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Output struct {
			Parameters []map[string]any `json:"parameters"`
		} `json:"output"`
	}
	if _, err := plugin.call(ctx, http.MethodPost, baseURL+"/api/v1/getparams.execute", bytes.NewReader(body), &reply); err != nil {
		return nil, err
	}
	// Only an explicit empty list may delete every app.
	if results := reply.Output.Parameters; results == nil || slices.ContainsFunc(results, func(p map[string]any) bool { return p == nil }) {
		return nil, fmt.Errorf("the reply of %s has no list of objects in output.parameters", plugin.name)
	}
	return reply.Output.Parameters, nil
}

func (r *run) pluginServer(ctx context.Context, name string) (server, string, error) {
	configMap, err := r.env.ConfigMap(ctx, name)
	if err != nil {
		return server{}, "", err
	}
	config := configMap.Data
	reference, ok := strings.CutPrefix(strings.TrimSpace(config["token"]), "$")
	if !ok || config["baseUrl"] == "" {
		return server{}, "", fmt.Errorf("the ConfigMap %s needs a baseUrl, and a token of the form $key or $secret:key", name)
	}
	ref := &secretRef{SecretName: settings.SecretName, Key: reference}
	if secret, key, named := strings.Cut(reference, ":"); named {
		ref = &secretRef{SecretName: secret, Key: key}
	}
	timeout, err := strconv.ParseInt(cmp.Or(strings.TrimSpace(config["requestTimeout"]), "0"), 10, 64)
	if err != nil || timeout < 0 {
		return server{}, "", fmt.Errorf("requestTimeout in the ConfigMap %s must be a number of seconds", name)
	}
	secret, err := r.env.Secret(ctx, ref.SecretName)
	if err != nil {
		return server{}, "", fmt.Errorf("read the token: %w", err)
	}
	token, err := tokenIn(secret, ref)
	plugin := server{name: "plugin " + name, token: credentials.Token{Bearer: token}, timeout: cmp.Or(seconds(timeout), requestTimeout)}
	return plugin, strings.TrimRight(strings.TrimSpace(config["baseUrl"]), "/"), err
}
