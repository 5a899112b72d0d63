package worker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/source"
)

// Tool renders one type of source. It reads files through its build, and hands its objects to build.emit.
type Tool interface {
	Type() api.SourceType
	// Named reports whether the source has options for this tool, and Detected whether its files are this tool's.
	Named() bool
	Detected() bool
	// Disabled reports whether argocd-cm switches the tool off.
	Disabled() bool
	Render() error
}

// tools are in the order in which they are offered a source that names none. claimed may be nil.
func (b *build) tools(claimed *plugin.Info) []Tool {
	return []Tool{pluginTool{b, claimed}, kustomizeTool{b}, helmTool{b}, directoryTool{b}}
}

// tool picks as Argo CD does. The source of a tool that is disabled is read as plain manifests.
func (b *build) tool() (Tool, error) {
	candidates := slices.DeleteFunc(b.tools(nil), func(t Tool) bool { return !t.Named() })
	if len(candidates) > 1 {
		slices.SortFunc(candidates, func(x, y Tool) int { return cmp.Compare(x.Type(), y.Type()) })
		return nil, fmt.Errorf("the source has options for both %s and %s; keep one of them", candidates[0].Type(), candidates[1].Type())
	}
	if len(candidates) == 0 {
		claimed, err := b.discover()
		if err != nil {
			return nil, err
		}
		candidates = b.tools(claimed)
	}
	for _, t := range candidates {
		switch {
		case !t.Named() && !t.Detected():
		case t.Disabled():
			b.warn("%s was read as plain manifests, as %s.enable in argocd-cm switches %s off.", b.own.label(b.dir), strings.ToLower(string(t.Type())), t.Type())
		default:
			return t, nil
		}
	}
	return directoryTool{b}, nil
}

// isSet is false for a block such as "helm: {}", which decides nothing.
func isSet[T any](block *T) bool {
	text, _ := json.Marshal(block)
	return !slices.Contains([]string{"null", "{}", `{"jsonnet":{}}`}, string(text))
}

// fromHelmRepository reports whether the source is a packaged chart, which has no path.
func (b *build) fromHelmRepository() bool {
	return b.Source.Chart != "" && !strings.HasPrefix(b.Source.RepoURL, "oci://")
}

type helmTool struct{ *build }

func (helmTool) Type() api.SourceType { return api.SourceHelm }
func (b helmTool) Named() bool        { return isSet(b.Source.Helm) }
func (b helmTool) Disabled() bool     { return b.HelmOff }
func (b helmTool) Detected() bool {
	return b.fromHelmRepository() || b.own.is(source.File, path.Join(b.dir, "Chart.yaml"))
}

type kustomizeTool struct{ *build }

func (kustomizeTool) Type() api.SourceType { return api.SourceKustomize }
func (b kustomizeTool) Named() bool        { return isSet(b.Source.Kustomize) }
func (b kustomizeTool) Disabled() bool     { return b.KustomizeOff }
func (b kustomizeTool) Detected() bool {
	return (!b.fromHelmRepository() || b.HelmOff) && b.own.kustomizationIn(b.dir) != ""
}

// directoryTool reads YAML, JSON and Jsonnet files.
type directoryTool struct{ *build }

func (directoryTool) Type() api.SourceType { return api.SourceDirectory }
func (b directoryTool) Named() bool        { return isSet(b.Source.Directory) }
func (directoryTool) Disabled() bool       { return false }
func (directoryTool) Detected() bool       { return true }
