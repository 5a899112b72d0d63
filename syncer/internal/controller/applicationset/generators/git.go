package generators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

type gitSpec struct {
	RepoURL             string     `json:"repoURL"`
	Revision            string     `json:"revision"`
	Directories         []pathRule `json:"directories"`
	Files               []pathRule `json:"files"`
	PathParamPrefix     string     `json:"pathParamPrefix"`
	RequeueAfterSeconds int64      `json:"requeueAfterSeconds"`
}

type pathRule struct {
	Path    string `json:"path"`
	Exclude bool   `json:"exclude"`
}

func (s gitSpec) String() string {
	var paths []string
	for _, rule := range slices.Concat(s.Directories, s.Files) {
		if !rule.Exclude {
			paths = append(paths, rule.Path)
		}
	}
	return fmt.Sprintf("%s in %s at %s", strings.Join(paths, ", "), api.Redact(s.RepoURL), cmp.Or(s.Revision, "HEAD"))
}

func (r *run) git(ctx context.Context, spec gitSpec) ([]params, error) {
	if spec.RepoURL == "" || len(spec.Directories)+len(spec.Files) == 0 {
		return nil, errors.New("it needs a repoURL, and directories or files")
	}
	if spec.RequeueAfterSeconds > 0 {
		r.runAgainBy(time.Now().Add(seconds(spec.RequeueAfterSeconds)))
	}
	tree, err := r.env.Open(ctx, source.Spec{URL: spec.RepoURL, Revision: cmp.Or(spec.Revision, "HEAD")})
	if err != nil {
		words := "error retrieving Git files"
		if len(spec.Directories) > 0 {
			words = "error getting directories from repo: error retrieving Git Directories"
		}
		return nil, model.WithHeadline(err, "error generating params from git: %s", words)
	}
	if len(spec.Directories) > 0 {
		return r.directories(ctx, tree, spec)
	}
	return r.files(ctx, tree, spec)
}

func (r *run) directories(ctx context.Context, tree *source.Tree, spec gitSpec) ([]params, error) {
	for _, rule := range spec.Directories {
		if _, err := path.Match(rule.Path, ""); err != nil {
			return nil, fmt.Errorf("%q is not a valid pattern", rule.Path)
		}
	}
	var results []params
	err := tree.Walk(ctx, func(name string, kind source.Kind) bool {
		if (kind != source.Directory && kind != source.Submodule) || strings.HasPrefix(path.Base(name), ".") {
			return false
		}
		if picked(spec.Directories, name, matchDirectory) {
			results = append(results, r.withPath(params{}, spec.PathParamPrefix, name, ""))
		}
		return worthEntering(spec.Directories, name, directoriesBelow)
	})
	return results, err
}

// worthEntering keeps a walk out of directories that hold no match, which may be submodules that cannot be fetched.
func worthEntering(rules []pathRule, directory string, below func(glob, directory string) bool) bool {
	return slices.ContainsFunc(rules, func(rule pathRule) bool { return !rule.Exclude && below(rule.Path, directory) })
}

func directoriesBelow(glob, directory string) bool {
	parts, depth := strings.Split(glob, "/"), strings.Count(directory, "/")+1
	return len(parts) > depth && matchDirectory(strings.Join(parts[:depth], "/"), directory)
}

func filesBelow(glob, directory string) bool {
	literal := path.Clean(glob)
	if wild := strings.IndexAny(literal, `*?[{\`); wild >= 0 {
		literal = literal[:wild]
	}
	return strings.HasPrefix(directory+"/", literal) || strings.HasPrefix(literal, directory+"/")
}

func picked(rules []pathRule, name string, match func(glob, name string) bool) bool {
	included := false
	for _, rule := range rules {
		if match(rule.Path, name) {
			if rule.Exclude {
				return false
			}
			included = true
		}
	}
	return included
}

func matchDirectory(glob, name string) bool {
	matches, _ := path.Match(glob, name) // The pattern has been checked.
	return matches
}

// matchFile follows git's pathspecs: * crosses "/", and a directory stands for all that is in it.
func matchFile(glob, name string) bool {
	glob = path.Clean(glob)
	return strings.HasPrefix(name, glob+"/") || pattern.Match(literalBraces.Replace(glob), name)
}

var literalBraces = strings.NewReplacer("{", `\{`)

func (r *run) files(ctx context.Context, tree *source.Tree, spec gitSpec) ([]params, error) {
	match, valid := matchFile, func(glob string) bool { return pattern.Check(literalBraces.Replace(glob)) == nil }
	if r.env.Params.NewFileGlobbing {
		match = func(glob, name string) bool { return doublestar.MatchUnvalidated(path.Clean(glob), name) }
		valid = doublestar.ValidatePattern
	}
	for _, rule := range spec.Files {
		if !valid(rule.Path) {
			return nil, fmt.Errorf("%q is not a valid pattern", rule.Path)
		}
	}
	var names []string
	partial := tree.Walk(ctx, func(name string, kind source.Kind) bool {
		if kind == source.Directory || kind == source.Submodule {
			return worthEntering(spec.Files, name, filesBelow)
		}
		if picked(spec.Files, name, match) {
			names = append(names, name)
		}
		return false
	})
	slices.Sort(names)
	var results []params
	for _, name := range names {
		objects, err := readObjects(ctx, tree, name)
		if err != nil {
			partial = cmp.Or(partial, err)
		}
		for _, object := range objects {
			results = append(results, r.withPath(r.shape(object), spec.PathParamPrefix, path.Dir(name), path.Base(name)))
		}
		if len(results) > maxResults {
			break // The caller refuses them.
		}
	}
	return results, partial
}

// readObjects reads a file that holds an object or a list of them. An empty file counts as one empty object.
func readObjects(ctx context.Context, tree *source.Tree, name string) ([]map[string]any, error) {
	data, err := tree.ReadFile(ctx, name, maxRendered)
	if source.OverLimit(err) {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxRendered>>20)
	}
	if err != nil {
		return nil, err
	}
	if data, err = firstDocument(data); err != nil {
		return nil, document.In(name, err)
	}
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var objects []map[string]any
	if unmarshal(data, &objects) != nil {
		return nil, fmt.Errorf("%s must hold an object, or a list of objects", name)
	}
	return objects, nil
}

// firstDocument returns, as JSON, the first YAML document that is not empty.
func firstDocument(data []byte) ([]byte, error) {
	for _, d := range document.Split(document.Text(data)) {
		value, err := d.Parse(maxExpanded)
		if err != nil && json.Valid(d.Text) { // JSON may have tabs where YAML may not.
			value, err = document.ParseJSON(d.Text)
		}
		if err != nil {
			return nil, err
		}
		if value != nil {
			return json.Marshal(value)
		}
	}
	return []byte("{}"), nil
}

// withPath adds the parameters that say where a directory or a file is.
func (r *run) withPath(p params, prefix, dir, file string) params {
	segments := strings.Split(dir, "/")
	fields := map[string]any{"basename": path.Base(dir), "basenameNormalized": normalize(path.Base(dir))}
	if file != "" {
		fields["filename"], fields["filenameNormalized"] = file, normalize(file)
	}
	place := []string{"path"}
	if prefix != "" {
		place = []string{prefix, "path"}
	}
	if r.set.Spec.GoTemplate {
		fields["path"], fields["segments"] = dir, segments
	} else {
		key := strings.Join(place, ".")
		p[key] = dir
		for i, segment := range segments {
			p[fmt.Sprintf("%s[%d]", key, i)] = segment
		}
	}
	r.put(p, fields, place...)
	return p
}
