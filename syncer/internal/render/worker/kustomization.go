package worker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/source"
)

// kustomization is one such file, on its way to Kustomize.
type kustomization struct {
	types.Kustomization
	file place
	text []byte
	// inherited is the namespace of the nearest kustomization above that has one.
	inherited string
	changed   bool
}

// parent is a kustomization whose bases are being built.
type parent struct {
	namespace string
	bases     []string
}

func (u *kustomization) dir() string { return path.Dir(u.file.path) }

// at names the line that holds text, if one does.
func (u *kustomization) at(text string) string {
	before, _, found := bytes.Cut(u.text, []byte(text))
	if !found || text == "" {
		return u.file.String()
	}
	return fmt.Sprintf("%s:%d", u.file, 1+bytes.Count(before, []byte("\n")))
}

var jsonField = regexp.MustCompile(`unknown field "([^"]+)"|struct field \S*?(\w+) of type`)

func (k *kustomizeFS) kustomization(file place, text []byte) ([]byte, error) {
	u := &kustomization{file: file, text: text}
	fields, err := k.b.parseMapping(file.String(), text)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(fields)
	if err == nil {
		err = u.Unmarshal(encoded)
	}
	if err != nil {
		name := append(jsonField.FindStringSubmatch(err.Error()), "", "", "")
		return nil, document.In(u.at(cmp.Or(name[1], name[2])), errors.New(strings.Replace(err.Error(), "json: ", "", 1)))
	}
	u.FixKustomization()
	if err := k.prepare(u); err != nil {
		return nil, err
	}
	if !u.changed {
		return encoded, nil
	}
	return json.Marshal(u.Kustomization)
}

func (k *kustomizeFS) prepare(u *kustomization) error {
	if len(k.parents) == 0 && isSet(k.b.Source.Kustomize) {
		if err := k.b.edit(u, k.b.Source.Kustomize); err != nil {
			return document.In(u.file.String(), err)
		}
	}
	u.inherited = k.inherit(mounted(u.file.tree, u.dir()))
	k.customSchema = k.customSchema || len(u.OpenAPI) > 0
	k.noteGenerators(u)
	self := parent{namespace: cmp.Or(u.Namespace, u.inherited)}
	for _, list := range [][]string{u.Resources, u.Components, u.Generators, u.Transformers, u.Validators} {
		for i, entry := range list {
			base, err := k.locate(u, &list[i])
			if err != nil {
				return document.In(u.at(entry), err)
			}
			self.bases = append(self.bases, base)
		}
	}
	k.parents = append(k.parents, self)
	if err := k.runKSOPS(u); err != nil {
		return err
	}
	return k.inflateCharts(u)
}

// inherit finds the kustomization that dir is a base of. Kustomize goes depth first, so it is the last one still waiting for dir.
func (k *kustomizeFS) inherit(dir string) string {
	for i := len(k.parents) - 1; i >= 0; i-- {
		if at := slices.Index(k.parents[i].bases, dir); at >= 0 {
			k.parents[i].bases[at] = ""
			k.parents = k.parents[:i+1]
			return k.parents[i].namespace
		}
	}
	return ""
}

// locate checks that an entry leads somewhere, and points it at a tree if it is a remote base. It returns the directory, if it is one.
func (k *kustomizeFS) locate(u *kustomization, entry *string) (string, error) {
	if !isRemote(*entry) && (strings.Contains(strings.TrimSpace(*entry), "\n") || strings.HasPrefix(*entry, "{")) {
		return "", nil // The settings of a built-in plugin, written in place.
	}
	t, name := u.file.tree, path.Join(u.dir(), *entry)
	// A file may have a name such as worker@eu.yaml.
	if isRemote(*entry) && !t.is(source.File, name) {
		var err error
		if t, name, err = k.b.openRemote(*entry); t == nil {
			return "", err
		}
		depth := strings.Count(mounted(u.file.tree, u.dir()), "/")
		*entry, u.changed = strings.Repeat("../", depth)+mounted(t, name)[1:], true
	} else if path.IsAbs(*entry) {
		return "", document.In(*entry, source.ErrOutside)
	}
	found, err := t.stat(name)
	switch {
	case err != nil:
		return "", err
	case found.Kind == source.Missing:
		return "", fmt.Errorf("%s does not exist", t.label(name))
	case found.Kind == source.Directory && t.kustomizationIn(found.Path) == "":
		return "", fmt.Errorf("the directory %s has no kustomization.yaml", t.label(name))
	}
	return mounted(t, found.Path), nil
}

// noteGenerators marks the files that generators take as data, and those whose content is secret.
func (k *kustomizeFS) noteGenerators(u *kustomization) {
	fileOf := func(entry string) string { return path.Join(u.dir(), entry[strings.Index(entry, "=")+1:]) }
	note := func(generator types.GeneratorArgs) {
		for _, entry := range generator.FileSources {
			name := mounted(u.file.tree, fileOf(entry))
			k.verbatim[name], k.literal[name] = true, bytes.Contains(u.text, []byte(annotationLiteral))
		}
	}
	for _, generator := range u.ConfigMapGenerator {
		note(generator.GeneratorArgs)
	}
	for _, generator := range u.SecretGenerator {
		note(generator.GeneratorArgs)
		for _, entry := range generator.EnvSources {
			// A file that cannot be read is for Kustomize to report.
			text, _ := u.file.tree.text(fileOf(entry))
			k.b.secrets.addLines(string(text))
		}
	}
}

func (t *tree) kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := path.Join(dir, name); t.is(source.File, file) || t.isDangling(file) {
			return file
		}
	}
	return ""
}
