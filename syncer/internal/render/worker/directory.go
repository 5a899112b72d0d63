package worker

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/source"
	"headway/syncer/pattern"
)

const skipMarker = "+argocd:skip-file-rendering"

var (
	manifestExtensions = []string{".yaml", ".yml", ".json", ".jsonnet"}
	objectKeys         = []*regexp.Regexp{keyPattern("apiVersion"), keyPattern("kind"), keyPattern("metadata")}
)

func keyPattern(key string) *regexp.Regexp { return regexp.MustCompile(key + `["']? *:`) }

func (b directoryTool) Render() error {
	options := orEmpty(b.Source.Directory)
	if err := errors.Join(pattern.Check(options.Include), pattern.Check(options.Exclude)); err != nil {
		return fmt.Errorf("directory.include or directory.exclude: %w", err)
	}
	return b.own.walk(b.dir, "", func(name string, kind source.Kind) (bool, error) {
		switch {
		case kind == source.Directory:
			return options.Recurse, nil
		case !options.DisableExtensionFilter && !slices.Contains(manifestExtensions, path.Ext(name)),
			options.Exclude != "" && pattern.Match(options.Exclude, name),
			options.Include != "" && !pattern.Match(options.Include, name),
			kind == source.Link && b.own.is(source.Directory, path.Join(b.dir, name)):
			return false, nil
		}
		return false, b.manifestFile(path.Join(b.dir, name))
	})
}

func (b directoryTool) manifestFile(file string) error {
	text, err := b.own.text(file)
	if err != nil || bytes.Contains(text, []byte(skipMarker)) {
		return err
	}
	if plain, err := b.decryptManifests(place{b.own, file}, text); err != nil {
		return err
	} else if !bytes.Equal(plain, text) {
		return b.emitDocuments(file, plain)
	}
	switch path.Ext(file) {
	case ".jsonnet":
		if b.JsonnetOff {
			b.warn("%s was skipped, as jsonnet.enable in argocd-cm switches Jsonnet off.", file)
			return nil
		}
		return b.jsonnet(file)
	case ".json":
		return b.jsonFile(file, text)
	}
	// Read as UTF-8, it would seem to hold no object, and all that it declares would be pruned.
	// Other files with NUL bytes, such as the ._web.yaml that macOS leaves, are no manifests.
	if bytes.IndexByte(text, 0) >= 0 && looksLikeManifest(bytes.ReplaceAll(text, []byte{0}, nil)) {
		return fmt.Errorf("%s: it has NUL bytes, as UTF-16 with no byte order mark does; save it as UTF-8", file)
	}
	return b.yamlFile(file, text)
}

func looksLikeManifest(text []byte) bool {
	return !slices.ContainsFunc(objectKeys, func(key *regexp.Regexp) bool { return !key.Match(text) })
}

func (b directoryTool) jsonFile(file string, text []byte) error {
	value, err := document.ParseJSON(text)
	if err != nil {
		return document.In(file, err)
	}
	objects, err := objectsOfJSON(value, file)
	if errors.Is(err, errNoObject) && !looksLikeManifest(text) {
		return checkNoManifest(file, text, value)
	}
	if err != nil {
		return err
	}
	return b.emit(objects)
}

// yamlFile skips a file, such as values.yaml, that does not begin with an object and does not look as if it held one.
func (b directoryTool) yamlFile(file string, text []byte) error {
	before := len(b.output.Manifests)
	err := b.emitDocuments(file, text)
	_, malformed := errors.AsType[*document.SyntaxError](err)
	switch {
	case (malformed || errors.Is(err, errNoObject)) && len(b.output.Manifests) == before && !looksLikeManifest(text):
		return checkNoManifest(file, text, b.firstValue(text))
	case errors.Is(err, errNoObject):
		return fmt.Errorf("%w; if the file is no manifest, exclude it, or put %q in a comment", err, skipMarker)
	}
	return err
}

func (b directoryTool) firstValue(text []byte) any {
	for _, d := range document.Split(text) {
		if value, err := b.parse(d); value != nil || err != nil {
			return value
		}
	}
	return nil
}

func (b directoryTool) emitDocuments(file string, text []byte) error {
	for _, d := range document.Split(text) {
		value, err := b.parse(d)
		if err != nil {
			return document.In(file, err)
		}
		objects, err := objectsOf(value, fmt.Sprintf("%s:%d", file, d.FirstLine()))
		if err != nil {
			return err
		}
		if err := b.emit(objects); err != nil {
			return err
		}
	}
	return nil
}

// Parse reads manifests in the calling process, so the data must be small or the user's own.
func Parse(name string, data []byte, manifestBytes int64) ([]*manifest.Manifest, error) {
	b := directoryTool{newBuild(Job{ManifestBytes: manifestBytes}, nil)}
	if err := b.emitDocuments(name, document.Text(data)); err != nil {
		return nil, err
	}
	return b.output.Manifests, nil
}
