package worker

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

const mountPrefix = "/@tree"

// kustomizeFS shows Kustomize each tree as a directory of one file system, and nothing else.
// It hands out kustomizations rewritten so that they need no git and no helm program.
type kustomizeFS struct {
	// FileSystem is empty. It answers what a build never asks.
	filesys.FileSystem
	b       kustomizeTool
	options buildOptions

	// made are the files that exist only here, and verbatim those whose bytes are data rather than text to parse.
	made     map[string][]byte
	verbatim map[string]bool
	// literal are the generators' files that may be ciphertext, since their kustomization says so.
	literal map[string]bool
	parsed  []place
	parents []parent

	customSchema bool
	// failure is kept since Kustomize takes any error from reading a kustomization to mean that there is none.
	failure error
}

func newKustomizeFS(b kustomizeTool, options buildOptions) *kustomizeFS {
	return &kustomizeFS{FileSystem: filesys.MakeFsInMemory(), b: b, options: options, made: map[string][]byte{}, verbatim: map[string]bool{}, literal: map[string]bool{}}
}

func mounted(t *tree, name string) string { return path.Join(mountPrefix+strconv.Itoa(t.id), name) }

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

func (k *kustomizeFS) resolve(name string) (*tree, string, error) {
	rest, inside := strings.CutPrefix(path.Clean(name), mountPrefix)
	number, rest, _ := strings.Cut(rest, "/")
	id, err := strconv.Atoi(number)
	if !inside || err != nil || k.b.trees[id] == nil {
		return nil, "", document.In(strings.TrimPrefix(name, "/"), source.ErrOutside)
	}
	return k.b.trees[id], rest, nil
}

// CleanedAbs splits a path into its real directory and, for a file, its name.
func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if k.made[name] != nil {
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	t, rest, err := k.resolve(name)
	if err != nil {
		return "", "", err
	}
	found, err := t.stat(rest)
	switch target := mounted(t, found.Path); {
	case err != nil:
		return "", "", err
	case found.Kind == source.Directory:
		return filesys.ConfirmedDir(target), "", nil
	case found.Kind == source.File && isKustomization(name):
		// It is known by its name, and its paths count from its directory, even if it is a link.
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	case found.Kind == source.File:
		return filesys.ConfirmedDir(path.Dir(target)), path.Base(target), nil
	}
	return "", "", document.In(t.label(rest), fs.ErrNotExist)
}

// Exists is part of filesys.FileSystem.
func (k *kustomizeFS) Exists(name string) bool {
	_, _, err := k.CleanedAbs(name)
	return err == nil
}

// IsDir is part of filesys.FileSystem.
func (k *kustomizeFS) IsDir(name string) bool {
	_, file, err := k.CleanedAbs(name)
	return err == nil && file == ""
}

// ReadFile is part of filesys.FileSystem.
func (k *kustomizeFS) ReadFile(name string) ([]byte, error) {
	if data := k.made[name]; data != nil {
		return data, nil
	}
	t, rest, err := k.resolve(name)
	if err != nil {
		return nil, err
	}
	data, err := t.readAnyway(rest)
	if err == nil && !k.literal[name] {
		err = t.checkContent(rest, data)
	}
	if err != nil && k.failure == nil && (data != nil || t.isDangling(rest)) {
		k.failure = err
	}
	if err != nil || k.verbatim[name] || !isKustomization(name) && !slices.Contains([]string{".yaml", ".yml", ".json", ".env"}, path.Ext(name)) {
		return data, err
	}
	if !isKustomization(name) {
		k.parsed = append(k.parsed, place{t, rest})
		if data, err = k.b.decryptManifests(place{t, rest}, document.Text(data)); err != nil && k.failure == nil {
			k.failure = err
		}
		return data, err
	}
	if k.failure != nil {
		return nil, k.failure
	}
	if data, err = k.kustomization(place{t, rest}, document.Text(data)); err != nil {
		k.failure = err
	}
	return data, err
}
