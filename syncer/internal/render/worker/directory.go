package worker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/source"
	"headway/syncer/pattern"
)

const skipMarker = "+argocd:skip-file-rendering"

var (
	manifestExtensions = []string{".yaml", ".yml", ".json", ".jsonnet"}
	objectKeys         = []*regexp.Regexp{keyPattern("apiVersion"), keyPattern("kind"), keyPattern("metadata")}
)

func keyPattern(key string) *regexp.Regexp { return regexp.MustCompile(key + `["']? *:`) }

func (b *build) directory() error {
	options := orEmpty(b.Source.Directory)
	if err := errors.Join(pattern.Check(options.Include), pattern.Check(options.Exclude)); err != nil {
		return fmt.Errorf("directory.include or directory.exclude: %w", err)
	}
	return b.own.walk(b.dir, "", func(name string, kind source.Kind) (bool, error) {
		switch {
		case kind == source.Folder:
			return options.Recurse, nil
		case !options.DisableExtensionFilter && !slices.Contains(manifestExtensions, path.Ext(name)),
			options.Exclude != "" && pattern.Match(options.Exclude, name),
			options.Include != "" && !pattern.Match(options.Include, name),
			kind == source.Link && b.own.is(source.Folder, path.Join(b.dir, name)):
			return false, nil
		}
		return false, b.manifestFile(path.Join(b.dir, name))
	})
}

func (b *build) manifestFile(file string) error {
	text, err := b.own.text(file)
	if errors.Is(err, fs.ErrNotExist) || bytes.Contains(text, []byte(skipMarker)) {
		return nil
	}
	if err != nil {
		return err
	}
	switch path.Ext(file) {
	case ".jsonnet":
		return b.jsonnet(file)
	case ".json":
		return b.jsonFile(file, text)
	}
	// Read as UTF-8, it would seem to hold no object, and all that it declares would be pruned.
	if bytes.IndexByte(text, 0) >= 0 && looksLikeManifest(bytes.ReplaceAll(text, []byte{0}, nil)) {
		return fmt.Errorf("%s: it has NUL bytes, as UTF-16 with no byte order mark does; save it as UTF-8", file)
	}
	return b.yamlFile(file, text)
}

func looksLikeManifest(text []byte) bool {
	return !slices.ContainsFunc(objectKeys, func(key *regexp.Regexp) bool { return !key.Match(text) })
}

func (b *build) jsonFile(file string, text []byte) error {
	value, err := parseJSON(text)
	if err != nil {
		return in(file, err)
	}
	objects, err := objectsOfJSON(value, file)
	if errors.Is(err, errNoObject) && !looksLikeManifest(text) {
		return nil
	}
	if err != nil {
		return err
	}
	return b.emit(objects)
}

// yamlFile passes over a file, such as values.yaml, that does not begin with an object and does not look as if it held one.
func (b *build) yamlFile(file string, text []byte) error {
	before := len(b.output.Manifests)
	for _, d := range splitDocuments(text, false) {
		objects, err := b.objectsIn(d, file)
		_, malformed := errors.AsType[*syntaxError](err)
		if (malformed || errors.Is(err, errNoObject)) && len(b.output.Manifests) == before && !looksLikeManifest(text) {
			return nil
		}
		switch {
		case errors.Is(err, errNoObject):
			return fmt.Errorf("%w; if the file is no manifest, exclude it, or put %q in a comment", err, skipMarker)
		case malformed:
			return in(file, err)
		case err != nil:
			return err
		}
		if err := b.emit(objects); err != nil {
			return err
		}
	}
	return nil
}

// objectsIn leaves a syntax error bare, for the caller to place.
func (b *build) objectsIn(d document, file string) ([]object, error) {
	value, err := b.parse(d)
	if _, malformed := errors.AsType[*syntaxError](err); malformed {
		return nil, err
	}
	origin := fmt.Sprintf("%s:%d", file, d.firstLine())
	if err != nil {
		return nil, in(origin, err)
	}
	return objectsOf(value, origin)
}

// Parse reads manifests in the calling process, so the text must be small or the user's own.
func Parse(name string, text []byte, manifestBytes int64) *Output {
	b := newBuild(Job{ManifestBytes: manifestBytes}, nil)
	b.output.Type = api.SourceDirectory
	for _, d := range splitDocuments(asText(text), false) {
		objects, err := b.objectsIn(d, name)
		if _, malformed := errors.AsType[*syntaxError](err); malformed {
			err = in(name, err)
		}
		if err = cmp.Or(err, b.emit(objects)); err != nil {
			return &Output{Type: api.SourceDirectory, Err: err.Error()}
		}
	}
	return &b.output
}
