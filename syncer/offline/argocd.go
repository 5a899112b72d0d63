package offline

import (
	"encoding/json"
	"io/fs"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/kube/document"
)

type chartName struct {
	Name string `json:"name"`
}

// imports is what a kustomization or a chart takes in.
type imports struct {
	Resources    []string    `json:"resources"`
	Bases        []string    `json:"bases"`
	Components   []string    `json:"components"`
	HelmCharts   []chartName `json:"helmCharts"`
	Dependencies []chartName `json:"dependencies"`
	// Kind is "Component" for a kustomization that cannot be built alone.
	Kind         string                  `json:"kind"`
	MergePatches []string                `json:"patchesStrategicMerge"`
	Patches      []struct{ Path string } `json:"patches"`

	read bool
}

// pullsInArgoCD reports whether a directory takes in Argo CD from elsewhere, which a render with no network cannot show.
func pullsInArgoCD(files fs.FS, directory string) bool {
	seen := map[string]bool{}
	for queue := []string{directory}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		in := importsOf(files, queue[0])
		if slices.Contains(slices.Concat(in.HelmCharts, in.Dependencies), chartName{argocd.ChartName}) {
			return true
		}
		for _, resource := range slices.Concat(in.Resources, in.Bases, in.Components) {
			if argocd.Upstream.MatchString(resource) {
				return true
			}
			queue = append(queue, path.Join(queue[0], resource))
		}
	}
	return false
}

func importsOf(files fs.FS, directory string) (in imports) {
	for _, name := range append(slices.Clone(kustomizationFiles), "Chart.yaml") {
		if text, err := fs.ReadFile(files, path.Join(directory, name)); err == nil && yaml.Unmarshal(document.Text(text), &in) == nil {
			in.read = true
			break
		}
	}
	return in
}

// chartValues is the part of the values of Argo CD's chart that becomes its settings.
type chartValues struct {
	Configs struct {
		CM     map[string]json.RawMessage `json:"cm"`
		Params map[string]json.RawMessage `json:"params"`
	} `json:"configs"`
}

// takeValues reads a values file for Argo CD's chart, or for one that depends on it.
func (inv *inventory) takeValues(text []byte) {
	var file struct {
		chartValues
		Dependency chartValues `json:"argo-cd"`
	}
	if yaml.Unmarshal(text, &file) != nil {
		return
	}
	take := func(into map[string]string, data map[string]json.RawMessage) {
		for key, raw := range data {
			if key != "create" && key != "annotations" { // These are the chart's own.
				into[key] = feature.Text(raw)
			}
		}
	}
	for _, values := range []chartValues{file.chartValues, file.Dependency} {
		take(inv.config, values.Configs.CM)
		take(inv.params, values.Configs.Params)
	}
}
