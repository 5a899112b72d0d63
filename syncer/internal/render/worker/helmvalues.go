package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"headway/syncer/api"
	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

var (
	urlScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://`)
	refPath   = regexp.MustCompile(`^\$([\w-]+)/(.*)$`)
)

func mergeValues(lower, higher map[string]any) map[string]any { return loader.MergeMaps(lower, higher) }

func copyValues(values map[string]any) map[string]any {
	copied, _ := mapLeaves(values, func(leaf any) any { return leaf }).(map[string]any)
	return copied
}

// withFloats makes every number a float64, as Helm does with those in files, and as templates expect.
func withFloats(values map[string]any) map[string]any {
	converted, _ := mapLeaves(values, func(leaf any) any {
		if whole, ok := leaf.(int64); ok {
			return float64(whole)
		}
		return leaf
	}).(map[string]any)
	return converted
}

func mapLeaves(value any, change func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(v))
		for key, item := range v {
			copied[key] = mapLeaves(item, change)
		}
		return copied
	case []any:
		copied := make([]any, len(v))
		for i, item := range v {
			copied[i] = mapLeaves(item, change)
		}
		return copied
	}
	return change(value)
}

// helmValues merges, lowest first: value files, inline values, parameters, string parameters and file parameters.
func (b helmTool) helmValues(options *api.Helm) (map[string]any, error) {
	files, err := b.valueFiles(options)
	if err != nil {
		return nil, err
	}
	values := map[string]any{}
	for _, file := range files {
		data, err := b.readPlace(file)
		if errors.Is(err, fs.ErrNotExist) && (options.IgnoreMissingValueFiles || b.isOptional(file, options)) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("value file %w", err)
		}
		more, err := b.parseMapping(file.String(), document.Text(b.decryptValues(file, data)))
		if err != nil {
			return nil, err
		}
		values = mergeValues(values, more)
	}
	field, text := "helm.values", []byte(options.Values)
	if options.ValuesObject != nil && len(options.ValuesObject.Raw) > 0 {
		field, text = "helm.valuesObject", options.ValuesObject.Raw
	}
	inline, err := b.parseMapping(field, text)
	if err != nil {
		return nil, err
	}
	values = withFloats(mergeValues(values, inline))
	return values, b.setParameters(values, options)
}

func (b helmTool) setParameters(values map[string]any, options *api.Helm) error {
	for _, forceString := range []bool{false, true} {
		parse := strvals.ParseInto
		if forceString {
			parse = strvals.ParseIntoString
		}
		for _, p := range options.Parameters {
			// The library's error would quote the value.
			if p.ForceString == forceString && parse(p.Name+"="+escapeCommas(b.expand(p.Value)), values) != nil {
				return fmt.Errorf("helm parameter %q cannot be set: its name is not a path such as a.b[0].c, or it leads through a value that is no map or list", p.Name)
			}
		}
	}
	for _, p := range options.FileParameters {
		file, err := b.place(p.Path)
		var data []byte
		if err == nil {
			data, err = b.readPlace(file)
		}
		if err == nil && helmSecrets.MatchString(p.Path) {
			data, err = b.decrypt(file, data, asData)
		}
		if err == nil {
			err = strvals.ParseIntoFile(p.Name+"=file", values, func([]rune) (any, error) { return string(data), nil })
		}
		if err != nil {
			return fmt.Errorf("helm file parameter %q: %w", p.Name, err)
		}
	}
	return nil
}

// escapeCommas keeps a comma from starting another parameter, except within a {list}.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return strings.NewReplacer(`\,`, `\,`, `,`, `\,`).Replace(value)
}

// place is a path in a tree, or a URL if it has no tree.
type place struct {
	tree *tree
	path string
}

func (p place) String() string {
	if p.tree == nil {
		return api.Redact(p.path)
	}
	return p.tree.label(p.path)
}

func (b *build) readPlace(p place) ([]byte, error) {
	if p.tree == nil {
		return b.download(p.path)
	}
	return p.tree.read(p.path)
}

// place resolves the name of a value file or a file parameter.
func (b helmTool) place(name string) (place, error) {
	name = helmSecrets.ReplaceAllString(name, "")
	if parts := refPath.FindStringSubmatch(name); parts != nil && !strings.HasPrefix(parts[1], "ARGOCD_APP_") {
		found := b.ask(Query{Op: Ref, Path: parts[1]})
		if found.Err != "" {
			return place{}, fmt.Errorf("%s: %s", name, found.Err)
		}
		return place{b.tree(found.Tree, "$"+parts[1]), path.Join(".", b.expand(parts[2]))}, nil
	}
	name = b.expand(name)
	if scheme := urlScheme.FindStringSubmatch(name); scheme != nil {
		if !slices.Contains(b.ValueSchemes, scheme[1]) || scheme[1] != "http" && scheme[1] != "https" {
			return place{}, fmt.Errorf("%s: the URL scheme %s is not allowed; only http and https can be, by helm.valuesFileSchemes", api.Redact(name), scheme[1])
		}
		return place{path: name}, nil
	}
	if path.IsAbs(name) {
		return place{b.own, path.Join(".", name)}, nil
	}
	return place{b.own, path.Join(b.dir, name)}, nil
}

func (p place) isGlob() bool { return p.tree != nil && strings.ContainsAny(p.path, "*?[") }

// valueFiles expands globs in place. A file counts once, and where it is named outright if it is.
func (b helmTool) valueFiles(options *api.Helm) ([]place, error) {
	var named, files []place
	for _, name := range options.ValueFiles {
		file, err := b.place(name)
		if err != nil {
			return nil, fmt.Errorf("value file %w", err)
		}
		named = append(named, file)
	}
	for _, file := range named {
		matches := []place{file}
		if file.isGlob() {
			var err error
			if matches, err = file.glob(); err == nil && len(matches) == 0 && !options.IgnoreMissingValueFiles {
				err = fmt.Errorf("%s matches no file", file)
			}
			if err != nil {
				return nil, fmt.Errorf("value file %w", err)
			}
		}
		for _, match := range matches {
			if !slices.Contains(files, match) && (match == file || !slices.Contains(named, match)) {
				files = append(files, match)
			}
		}
	}
	return files, nil
}

func (p place) glob() ([]place, error) {
	dir, pattern := doublestar.SplitPattern(p.path)
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("%s is not a valid glob", p)
	}
	var matches []place
	err := p.tree.walk(dir, "", func(name string, kind source.Kind) (bool, error) {
		if kind != source.Directory && doublestar.MatchUnvalidated(pattern, name) {
			matches = append(matches, place{p.tree, path.Join(dir, name)})
		}
		return strings.Contains(pattern, "**") || strings.Count(name, "/") < strings.Count(pattern, "/"), nil
	})
	// As in a shell, the files of a directory come before those of the directories in it.
	slices.SortStableFunc(matches, func(a, b place) int {
		return slices.Compare(strings.Split(path.Dir(a.path), "/"), strings.Split(path.Dir(b.path), "/"))
	})
	return matches, err
}
