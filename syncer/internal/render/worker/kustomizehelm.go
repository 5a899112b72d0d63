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
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	"sigs.k8s.io/yaml"

	"headway/syncer/internal/kube/document"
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
	helmTool{k.b.build}.setCapabilities(&r, cmp.Or(app.KubeVersion, k.options.kubeVersion), versions)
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
	objects, err := helmTool{k.b.build}.template(r)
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
	case found.Kind == source.Directory:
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
	file, text, err := k.valuesFile(u, entry.ValuesFile)
	if entry.ValuesFile == "" {
		file = place{r.files, path.Join(r.dir, "values.yaml")}
		if text, err = r.files.text(file.path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	values, err := k.b.parseMapping(file.String(), text)
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains([]string{"", "override", "merge", "replace"}, entry.ValuesMerge):
		return nil, fmt.Errorf("valuesMerge is %q, not override, merge or replace", entry.ValuesMerge)
	case len(entry.ValuesInline) == 0:
	case entry.ValuesMerge == "replace":
		values = entry.ValuesInline
	default:
		if len(values) == 0 {
			text = []byte("{}")
		}
		if text, err = mergeInline(text, entry.HelmChart); err != nil {
			return nil, fmt.Errorf("valuesInline cannot be merged with %s: %s", file, withoutDumps(strings.SplitN(err.Error(), "\n", 2)[0]))
		}
		if values, err = k.b.parseMapping(file.String(), text); err != nil {
			return nil, err
		}
	}
	for _, name := range entry.AdditionalValuesFiles {
		file, text, err := k.valuesFile(u, name)
		if err != nil {
			return nil, err
		}
		more, err := k.b.parseMapping(file.String(), text)
		if err != nil {
			return nil, err
		}
		values = mergeValues(values, more)
	}
	return withFloats(values), nil
}

// mergeInline is Kustomize's own merge, whose handling of nulls and of scalars such as yes differs from Helm's.
func mergeInline(text []byte, entry types.HelmChart) ([]byte, error) {
	lower, errFile := kyaml.Parse(string(text))
	higher, errInline := kyaml.FromMap(entry.ValuesInline)
	if err := errors.Join(errFile, errInline); err != nil {
		return nil, err
	}
	if entry.ValuesMerge == "merge" {
		lower, higher = higher, lower
	}
	merged, err := merge2.Merge(higher, lower.Copy(), kyaml.MergeOptions{})
	if err != nil {
		return nil, err
	}
	values, err := merged.Map()
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(values)
}

func (k *kustomizeFS) valuesFile(u *kustomization, name string) (place, []byte, error) {
	if name == "" {
		return place{}, nil, nil
	}
	file := place{u.file.tree, path.Join(u.dir(), name)}
	if strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") {
		file = place{path: name}
	} else if found, err := file.tree.stat(file.path); err == nil && !k.options.unrestricted && u.dir() != "." && !strings.HasPrefix(found.Path, u.dir()+"/") {
		return file, nil, fmt.Errorf("%s is not in or below %s; move it, or add --load-restrictor LoadRestrictionsNone to kustomize.buildOptions", file, u.dir())
	}
	data, err := k.b.readPlace(file)
	return file, document.Text(data), err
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
