package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/source"
)

const mostWarnings = 10

// build is one job under way.
type build struct {
	Job
	ask func(Query) Answer

	own *tree
	// dir is the source's directory in own.
	dir     string
	trees   map[int]*tree
	secrets secrets
	funcs   *chartFuncs
	sops    decrypting

	output Output
	// room is how many more bytes of manifests the job may make.
	room int64
}

func newBuild(job Job, ask func(Query) Answer) *build {
	b := &build{Job: job, ask: ask, trees: map[int]*tree{}, room: job.ManifestBytes}
	b.own = b.tree(0, "")
	return b
}

func (b *build) run() *Output {
	job := b.Job
	b.funcs = &chartFuncs{Script: b.Script}
	for {
		err := b.renderSafely()
		// Only a render that can be repeated can be compared with another.
		if err == nil && len(b.sops.values) > 0 && !b.sops.scramble && b.Script.Mode != Real {
			err = b.mark(job)
		}
		switch f := b.funcs; {
		case err == nil:
			b.output.Trace = f.trace
			return &b.output
		case f.lostCA != nil:
			// A new CA takes its place, and so all that it has signed is made again.
			f.Known[*f.lostCA] = Known{}
		case f.Mode == Flat && !f.spare && len(f.trace.Draws) > 1:
			f.spare = true
		default:
			b.secrets.addScript(b.Script)
			return &Output{Type: b.output.Type, Err: b.scrub(err.Error()), Trace: Trace{Lookups: f.trace.Lookups}}
		}
		b.Source, b.output, b.room, b.sops = job.Source, Output{}, b.ManifestBytes, decrypting{scramble: b.sops.scramble}
		b.funcs.trace, b.funcs.lostCA = Trace{}, nil
	}
}

func (b *build) renderSafely() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %s failed on this input: %v", b.own.label(b.dir), b.output.Type, cause)
		}
	}()
	if err := b.findDirectory(); err != nil {
		return err
	}
	if err := b.override(); err != nil {
		return err
	}
	tool, err := b.tool()
	if err != nil {
		return err
	}
	b.output.Type = tool.Type()
	if err := tool.Render(); err != nil {
		return cmp.Or(b.sops.locked, err)
	}
	return nil
}

func (b *build) findDirectory() error {
	dir := b.Source.Path
	if b.fromHelmRepository() {
		return nil
	}
	if path.IsAbs(dir) {
		return fmt.Errorf("path %q is absolute; write it relative to the root of the repository", dir)
	}
	found, err := b.own.stat(dir)
	switch {
	case err != nil:
		return fmt.Errorf("path %w", err)
	case found.Kind == source.Missing:
		return fmt.Errorf("%s: app path does not exist in the repository at this revision; commit the directory, or change the path", dir)
	case found.Kind != source.Directory:
		return fmt.Errorf("path %q is a file; name its directory, and pick the file with directory.include", dir)
	}
	b.dir = found.Path
	return nil
}

// override applies the files in which a directory sets its own options, as Argo CD Image Updater does.
func (b *build) override() error {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + b.AppID + ".yaml"} {
		file := path.Join(b.dir, name)
		text, err := b.own.text(file)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		patch, err := b.parseMapping(file, text)
		if err != nil {
			return err
		}
		if b.Source, err = patched(b.Source, patch); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func patched(before api.Source, patch map[string]any) (after api.Source, err error) {
	original, errOriginal := json.Marshal(before)
	changes, errChanges := json.Marshal(patch)
	if err := errors.Join(errOriginal, errChanges); err != nil || len(patch) == 0 {
		return before, err
	}
	merged, err := jsonpatch.MergePatch(original, changes)
	if err != nil {
		return before, err
	}
	if err := json.Unmarshal(merged, &after); err != nil {
		return before, err
	}
	after.RepoURL, after.Path, after.Chart = before.RepoURL, before.Path, before.Chart
	return after, nil
}

func orEmpty[T any](block *T) *T {
	if block == nil {
		return new(T)
	}
	return block
}

// expand fills in build variables.
func (b *build) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "$" {
			return "$"
		}
		if !strings.HasPrefix(name, "ARGOCD_APP_") {
			return ""
		}
		return b.ask(Query{Op: Variable, Path: name}).Text
	})
}

func (b *build) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if len(b.output.Warnings) < mostWarnings && !slices.Contains(b.output.Warnings, text) {
		b.output.Warnings = append(b.output.Warnings, text)
	}
}

func (b *build) errTooLarge() error {
	return fmt.Errorf("the manifests are larger than the limit of %s once YAML aliases are expanded; make them smaller, or raise --max-manifest-size",
		source.Size(b.ManifestBytes))
}

// emit adds objects to the output.
func (b *build) emit(objects []object) error {
	for _, obj := range objects {
		if err := checkResolved(obj.Unstructured); err != nil {
			return fmt.Errorf("%s: %w", obj.origin, err)
		}
		m, err := manifest.New(obj.Unstructured, obj.origin)
		if err != nil {
			return fmt.Errorf("%s: %w", obj.origin, err)
		}
		if b.room -= int64(len(m.JSON)); b.room < 0 {
			return fmt.Errorf("%s: %w", obj.origin, b.errTooLarge())
		}
		b.output.Manifests = append(b.output.Manifests, m)
	}
	return nil
}
