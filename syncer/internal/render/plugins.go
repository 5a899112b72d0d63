package render

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/render/worker"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const pluginWithheld = "a config management plugin renders it, and runs only beside the server, for someone who may change the app"

// withhold refuses what a render that is not Trusted may not have.
func (in *inputs) withhold(reason string) worker.Answer {
	in.withheld = true
	return worker.Answer{Err: reason}
}

func (in *inputs) plugins(ctx context.Context) (fingerprint, worker.Answer, error) {
	if in.renderer.options.Plugins.SocketDir == "" && in.Sources[in.position].Plugin != nil && !in.Trusted {
		return fingerprint{}, in.withhold(pluginWithheld), nil
	}
	all, err := in.renderer.plugins.List(ctx)
	if len(all) == 0 {
		return fingerprint{}, worker.Answer{}, err
	}
	return fingerprint{value: digestOf(fmt.Sprint(all))}, worker.Answer{Plugins: all}, err
}

// pluginInput stands for all that a plugin is given: any file of the repository may count.
func (in *inputs) pluginInput(ctx context.Context, q worker.Query) (fingerprint, error) {
	root, err := in.trees[0].Stat(ctx, "")
	return fingerprint{value: digestOf(append(in.buildVariables(), root.ID, q.Path, fmt.Sprint(q.Op))...)}, err
}

// buildVariables are as NAME=value.
func (in *inputs) buildVariables() (all []string) {
	for _, name := range []string{
		"NAME", "NAMESPACE", "PROJECT_NAME", "REVISION", "REVISION_SHORT", "REVISION_SHORT_8", "SOURCE_REPO_URL", "SOURCE_PATH", "SOURCE_TARGET_REVISION",
	} {
		all = append(all, "ARGOCD_APP_"+name+"="+in.variable(name))
	}
	version, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(in.KubeVersion, "v"), "+", "-"), "-")
	return append(all, "KUBE_VERSION="+version, "KUBE_API_VERSIONS="+strings.Join(in.APIVersions, ","))
}

// callPlugin answers a Match or a Generate. What goes wrong in the plugin is in the answer.
func (in *inputs) callPlugin(ctx context.Context, q worker.Query) (answer worker.Answer, err error) {
	if !in.Trusted {
		return in.withhold(pluginWithheld), nil
	}
	var call worker.PluginCall
	if err := json.Unmarshal([]byte(q.Path), &call); err != nil {
		return answer, err
	}
	req, err := in.renderer.pluginRequest(ctx, in.trees[0], call, in.buildVariables())
	if err != nil {
		return answer, err
	}
	defer req.Files.Close()
	if q.Op == worker.Generate {
		answer.Documents, err = in.renderer.plugins.Generate(ctx, req, in.trees[0].GitAccess)
	} else {
		var claims bool
		if claims, err = in.renderer.plugins.Match(ctx, req); claims {
			answer.Text = call.Plugin
		}
	}
	if err != nil {
		answer.Err = err.Error()
	}
	return answer, ctx.Err()
}

func (r *Renderer) pluginRequest(ctx context.Context, tree *source.Tree, call worker.PluginCall, variables []string) (plugin.Request, error) {
	env, err := plugin.Environment(variables, call.Options)
	if err != nil {
		return plugin.Request{}, &Error{Type: api.SourcePlugin, Text: err.Error()}
	}
	files, err := r.hub.Pack(ctx, tree)
	return plugin.Request{Plugin: call.Plugin, Dir: call.Dir, Env: env, Files: files}, err
}

// PluginParameters returns those that the plugin which a source names announces for it.
func (r *Renderer) PluginParameters(ctx context.Context, tree *source.Tree, s api.Source) ([]model.PluginParameter, error) {
	variables := []string{
		"ARGOCD_APP_REVISION=" + tree.Revision.ID, "ARGOCD_APP_SOURCE_REPO_URL=" + api.Redact(s.RepoURL),
		"ARGOCD_APP_SOURCE_PATH=" + s.Path, "ARGOCD_APP_SOURCE_TARGET_REVISION=" + s.TargetRevision,
	}
	req, err := r.pluginRequest(ctx, tree, worker.PluginCall{Plugin: s.Plugin.Name, Dir: s.Path, Options: s.Plugin}, variables)
	if err != nil {
		return nil, err
	}
	defer req.Files.Close()
	return r.plugins.Parameters(ctx, req)
}

// Plugins returns the state of each sidecar.
func (r *Renderer) Plugins() []model.Plugin { return r.plugins.Status() }

// checkPluginKept refuses to let another tool have a source that a plugin used to claim. That would apply its placeholders, or prune all that it made.
func (c *call) checkPluginKept(position int, p *part) error {
	if p.output == nil || p.output.Type == "" || p.output.Type == api.SourcePlugin || !c.App.LeftToPlugin(c.Sources[position]) {
		return nil
	}
	return &Error{Type: api.SourcePlugin, Withheld: !c.Trusted, Text: "this source was rendered by a plugin that it picks by discovery, and none claims it now. " +
		"Start that plugin's sidecar or, if the files need none, name the tool in the source: helm: {}, kustomize: {} or directory: {}"}
}
