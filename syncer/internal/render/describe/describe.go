// Package describe tells what a tree of files offers to an app, without rendering it.
package describe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// largestFile is above any real Chart.yaml or values.yaml. These are parsed in the main process.
const largestFile = 1 << 20

var kustomizations = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// Directories returns those that hold a chart or a kustomization, by path.
func Directories(ctx context.Context, tree *source.Tree) (found []model.AppDirectory, err error) {
	types := map[string]api.SourceType{}
	err = tree.Walk(ctx, func(name string, kind source.Kind) bool {
		switch dir := path.Dir(name); {
		case slices.Contains(kustomizations, path.Base(name)):
			types[dir] = api.SourceKustomize
		case path.Base(name) == "Chart.yaml":
			types[dir] = cmp.Or(types[dir], api.SourceHelm)
		}
		return kind == source.Directory
	})
	for _, dir := range slices.Sorted(maps.Keys(types)) {
		found = append(found, model.AppDirectory{Type: types[dir], Path: dir})
	}
	return found, err
}

// Revision leaves out a commit's tags, which are no part of its tree.
func Revision(ctx context.Context, tree *source.Tree) (details model.RevisionDetails, err error) {
	if c := tree.Commit; c != nil {
		details.Commit = model.CommitDetails{Author: c.Author, Date: c.AuthoredAt, Message: c.Message}
		return details, nil
	}
	a := tree.Annotations
	details.Artifact = model.ArtifactDetails{
		CreatedAt: a[ocispec.AnnotationCreated], Authors: a[ocispec.AnnotationAuthors], ImageURL: a[ocispec.AnnotationURL],
		DocsURL: a[ocispec.AnnotationDocumentation], SourceURL: a[ocispec.AnnotationSource],
		Version: a[ocispec.AnnotationVersion], Description: a[ocispec.AnnotationDescription],
	}
	var chart chartFile
	if _, err := readYAML(ctx, tree, "Chart.yaml", &chart); err != nil {
		return details, err
	}
	details.Chart = model.ChartDetails{Description: chart.Description, Home: chart.Home}
	for _, m := range chart.Maintainers {
		details.Chart.Maintainers = append(details.Chart.Maintainers, strings.TrimSuffix(strings.TrimSpace(m.Name+" <"+m.Email+">"), " <>"))
	}
	return details, nil
}

type chartFile struct {
	Name, Description, Home string
	Maintainers             []struct{ Name, Email string }
}

// readYAML returns the text too. A file that does not exist is an empty one.
func readYAML[T any](ctx context.Context, tree *source.Tree, name string, into *T) (string, error) {
	node, err := tree.Stat(ctx, name)
	if err != nil || node.Kind != source.File {
		return "", err
	}
	text, err := node.Read(largestFile)
	if err == nil {
		err = yaml.Unmarshal(text, into, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	}
	if err != nil {
		return "", model.Errorf(model.Invalid, "%s: %w", name, err)
	}
	return string(text), nil
}

// Source leaves out a kustomization's images, which take a render.
func Source(ctx context.Context, tree *source.Tree, s api.Source) (model.SourceDetails, error) {
	dir := path.Clean(s.Path)
	node, err := tree.Stat(ctx, dir)
	if err == nil && node.Kind != source.Directory {
		err = model.Errorf(model.NotFound, "%s: app path does not exist", dir)
	}
	if err != nil {
		return model.SourceDetails{}, err
	}
	listing, err := node.List()
	if err != nil {
		return model.SourceDetails{}, err
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(listing.Entries, func(e source.Entry) bool { return slices.Contains(names, e.Name) })
	}
	switch {
	case s.Plugin != nil:
		return model.SourceDetails{Type: api.SourcePlugin}, nil
	case s.Directory == nil && s.Helm == nil && s.Chart == "" && has(kustomizations...):
		return model.SourceDetails{Type: api.SourceKustomize, Kustomize: &model.KustomizeDetails{}}, nil
	case s.Directory == nil && has("Chart.yaml"):
		helm, err := chartDetails(ctx, tree, dir, listing, *cmp.Or(s.Helm, &api.Helm{}))
		return model.SourceDetails{Type: api.SourceHelm, Helm: helm}, err
	}
	return model.SourceDetails{Type: api.SourceDirectory, Directory: &struct{}{}}, nil
}

func chartDetails(ctx context.Context, tree *source.Tree, dir string, listing *source.Listing, options api.Helm) (*model.HelmDetails, error) {
	details, parameters := &model.HelmDetails{FileParameters: options.FileParameters}, map[string]string{}
	for _, entry := range listing.Entries {
		if ext := path.Ext(entry.Name); strings.Contains(entry.Name, "values") && (ext == ".yaml" || ext == ".yml") {
			details.ValueFiles = append(details.ValueFiles, entry.Name)
		}
	}
	for i, name := range append([]string{"values.yaml"}, options.ValueFiles...) {
		if strings.HasPrefix(name, "$") || strings.Contains(name, "://") {
			continue // It is no file of this tree.
		}
		if !path.IsAbs(name) {
			name = path.Join(dir, name)
		}
		var values map[string]any
		text, err := readYAML(ctx, tree, strings.TrimPrefix(name, "/"), &values)
		if err != nil {
			return nil, err
		}
		if flatten(parameters, "", values); i == 0 {
			details.Values = text
		}
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		details.Parameters = append(details.Parameters, api.HelmParameter{Name: name, Value: parameters[name]})
	}
	return details, nil
}

// flatten names each value as helm's --set would.
func flatten(into map[string]string, name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			flatten(into, strings.TrimPrefix(name+"."+strings.ReplaceAll(key, ".", `\.`), "."), inner)
		}
	case []any:
		for i, inner := range value {
			flatten(into, fmt.Sprintf("%s[%d]", name, i), inner)
		}
	case nil:
	default:
		into[name] = fmt.Sprint(value)
	}
}
