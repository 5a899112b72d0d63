package worker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"headway/syncer/internal/document"
	"headway/syncer/internal/source"
)

// helmChart is an entry of helmCharts, or the same written as a generator.
type helmChart struct {
	types.HelmGlobals
	types.HelmChart
}

// inflateCharts renders the charts of a kustomization, and lists the results among its resources in their place.
func (k *kustomizeFS) inflateCharts(u *kustomization) error {
	var charts []helmChart
	for _, entry := range u.HelmCharts {
		entry.Namespace = cmp.Or(entry.Namespace, u.Namespace, u.inherited)
		charts = append(charts, helmChart{*orEmpty(u.HelmGlobals), entry})
	}
	u.Generators = slices.DeleteFunc(u.Generators, func(entry string) bool {
		found := chartGenerators(u, entry)
		charts = append(charts, found...)
		return len(found) > 0
	})
	if len(charts) > 0 && !k.options.helm {
		return document.In(u.at("helmCharts"), errors.New("it uses Helm charts, which needs --enable-helm in kustomize.buildOptions"))
	}
	for _, entry := range charts {
		text, err := k.inflate(u, entry)
		if err != nil {
			return fmt.Errorf("%s: chart %s: %w", u.at("name: "+entry.Name), entry.Name, err)
		}
		name := fmt.Sprintf("chart %s (%d).yaml", strings.ReplaceAll(entry.Name, "/", " "), len(k.made)+1)
		k.made[mounted(u.file.tree, path.Join(u.dir(), name))] = text
		u.Resources, u.HelmCharts, u.HelmGlobals, u.changed = append(u.Resources, name), nil, nil, true
	}
	return nil
}

// chartGenerators returns the charts in an entry of generators, if it holds nothing else.
func chartGenerators(u *kustomization, entry string) []helmChart {
	text := []byte(entry)
	if file := path.Join(u.dir(), entry); !strings.Contains(entry, "\n") && u.file.tree.is(source.File, file) {
		text, _ = u.file.tree.text(file)
	}
	var charts []helmChart
	for _, d := range document.Split(text) {
		var generator *struct {
			types.TypeMeta
			helmChart
		}
		if err := yaml.Unmarshal(d.Text, &generator); err != nil || generator != nil && generator.Kind != "HelmChartInflationGenerator" {
			return nil
		}
		if generator != nil {
			charts = append(charts, generator.helmChart)
		}
	}
	return charts
}

func (k *kustomizeFS) inflate(u *kustomization, entry helmChart) ([]byte, error) {
	r := release{
		name: cmp.Or(entry.NameTemplate, entry.ReleaseName, "release-name"), namespace: entry.Namespace,
		skipCRDs: !entry.IncludeCRDs, skipTests: entry.SkipTests, skipHooks: entry.SkipHooks,
	}
	if strings.Contains(r.name, "{{") {
		return nil, errors.New("a nameTemplate with {{ is not supported; set releaseName")
	}
	app := orEmpty(k.b.Source.Kustomize)
	versions := slices.Concat(app.APIVersions, k.options.apiVersions)
	r.kubeVersion, r.apiVersions = k.b.capabilities(cmp.Or(app.KubeVersion, k.options.kubeVersion), versions)
	// As in Kustomize, what the chart's entry says counts only if nothing else is known.
	if r.kubeVersion = cmp.Or(r.kubeVersion, entry.KubeVersion); len(r.apiVersions) == 0 {
		r.apiVersions = entry.ApiVersions
	}
	var err error
	if r.files, r.dir, err = k.findChart(u, entry); err != nil {
		return nil, err
	}
	if r.values, err = k.chartValues(u, entry, r); err != nil {
		return nil, err
	}
	objects, err := k.b.template(r)
	if err != nil {
		return nil, err
	}
	return asResources(objects)
}

func (k *kustomizeFS) findChart(u *kustomization, entry helmChart) (*tree, string, error) {
	home := path.Join(u.dir(), cmp.Or(entry.ChartHome, types.HelmDefaultHome))
	if entry.Repo != "" && entry.Version != "" {
		home = path.Join(home, entry.Name+"-"+entry.Version)
	}
	found, err := u.file.tree.stat(path.Join(home, entry.Name))
	switch {
	case entry.Name == "":
		return nil, "", errors.New("it has no name")
	case found.Kind == source.Folder:
		return u.file.tree, found.Path, nil
	case entry.Repo == "" && err != nil:
		return nil, "", err
	case entry.Repo == "":
		return nil, "", fmt.Errorf("it has no repo, and is not in %s", u.file.tree.label(home))
	case entry.Version == "" && entry.Devel:
		entry.Version = ">0.0.0-0"
	}
	files, err := k.b.open(source.Spec{Protocol: source.Chart, URL: entry.Repo, Chart: entry.Name, Revision: entry.Version}, entry.Name)
	return files, "", err
}

// chartValues merges, lowest first: valuesFile, or else the chart's own; valuesInline; additionalValuesFiles.
func (k *kustomizeFS) chartValues(u *kustomization, entry helmChart, r release) (map[string]any, error) {
	values, err := k.valuesFile(u, entry.ValuesFile)
	if entry.ValuesFile == "" {
		own, errOwn := r.files.text(path.Join(r.dir, "values.yaml"))
		if errOwn != nil && !errors.Is(errOwn, fs.ErrNotExist) {
			return nil, errOwn
		}
		values, err = k.b.parseMapping(r.files.label(path.Join(r.dir, "values.yaml")), own)
	}
	if err != nil {
		return nil, err
	}
	switch inline := entry.ValuesInline; {
	case !slices.Contains([]string{"", "override", "merge", "replace"}, entry.ValuesMerge):
		return nil, fmt.Errorf("valuesMerge is %q, not override, merge or replace", entry.ValuesMerge)
	case len(inline) == 0:
	case entry.ValuesMerge == "replace":
		values = inline
	case entry.ValuesMerge == "merge":
		values = withoutNulls(mergeValues(inline, values))
	default:
		values = withoutNulls(mergeValues(values, inline))
	}
	for _, file := range entry.AdditionalValuesFiles {
		more, err := k.valuesFile(u, file)
		if err != nil {
			return nil, err
		}
		values = mergeValues(values, more)
	}
	return withFloats(values), nil
}

// withoutNulls drops the keys whose value is null, as Kustomize's merge does before Helm sees them.
func withoutNulls(values map[string]any) map[string]any {
	kept := make(map[string]any, len(values))
	for key, value := range values {
		if inner, ok := value.(map[string]any); ok {
			kept[key] = withoutNulls(inner)
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}

func (k *kustomizeFS) valuesFile(u *kustomization, name string) (map[string]any, error) {
	if name == "" {
		return map[string]any{}, nil
	}
	file := place{u.file.tree, path.Join(u.dir(), name)}
	if strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") {
		file = place{path: name}
	} else if found, err := file.tree.stat(file.path); err == nil && !k.options.unrestricted && u.dir() != "." && !strings.HasPrefix(found.Path, u.dir()+"/") {
		return nil, fmt.Errorf("%s is not in or below %s; move it, or add --load-restrictor LoadRestrictionsNone to kustomize.buildOptions", file, u.dir())
	}
	data, err := k.b.readPlace(file)
	if err != nil {
		return nil, err
	}
	return k.b.parseMapping(file.String(), document.Text(data))
}

// asResources marks objects as Kustomize marks those of a chart, which keeps their namespaces as Helm set them.
func asResources(objects []object) ([]byte, error) {
	text := bytes.NewBufferString("\n")
	for _, obj := range objects {
		if metadata, _ := obj.Object["metadata"].(map[string]any); metadata["annotations"] == nil {
			delete(metadata, "annotations")
		}
		if err := unstructured.SetNestedField(obj.Object, "true", "metadata", "annotations", konfig.HelmGeneratedAnnotation); err != nil {
			return nil, fmt.Errorf("%s: metadata must hold keys with values", obj.origin)
		}
		text.WriteString("---\n")
		if err := json.NewEncoder(text).Encode(obj.Object); err != nil {
			return nil, document.In(obj.origin, err)
		}
	}
	return text.Bytes(), nil
}
