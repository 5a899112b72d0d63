package worker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/kube/fields"
)

// printed is one document of what "helm template" prints.
type printed struct {
	document.Document
	file    string
	isCRD   bool
	objects []object
	// kind is empty for a document that has only comments.
	kind   string
	isHook bool
}

// collect reads a chart's output. As in Helm 3, trimAll takes the blank lines off the end of each document, and not only of the last.
func (b helmTool) collect(r release, ch *chart.Chart, rendered map[string]string, trimAll bool) ([]object, error) {
	var documents []*printed
	add := func(file string, text []byte, isCRD bool) {
		for _, d := range document.SplitAsHelm(text) {
			if len(bytes.TrimSpace(d.Text)) > 0 {
				documents = append(documents, &printed{Document: d, file: r.label(file), isCRD: isCRD})
			}
		}
	}
	for _, crd := range ch.CRDObjects() {
		if !r.skipCRDs {
			add(crd.Filename, crd.File.Data, true)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(rendered)) {
		if !strings.HasSuffix(file, "NOTES.txt") {
			add(file, []byte(rendered[file]), false)
		}
	}
	var last *printed
	for _, d := range documents {
		if err := b.parsePrinted(d, trimAll && !d.isCRD); err != nil {
			return nil, err
		}
		if !d.isHook && (last == nil || d.comesAfter(last)) {
			last = d
		}
	}
	// Helm trims what it prints before the hooks, which shows in a block scalar that keeps its blank lines.
	if last != nil {
		if err := b.parsePrinted(last, true); err != nil {
			return nil, err
		}
	}
	var all []object
	for _, d := range documents {
		if !d.isCRD {
			d.objects = slices.DeleteFunc(d.objects, r.leavesOut)
		}
		all = append(all, d.objects...)
	}
	return all, nil
}

// comesAfter is Helm's order, for a document that is later in the order of the files.
func (d *printed) comesAfter(other *printed) bool {
	if d.isCRD || other.isCRD {
		return other.isCRD
	}
	rank := func(kind string) int {
		if at := slices.Index(releaseutil.InstallOrder, kind); at >= 0 {
			return at
		}
		return len(releaseutil.InstallOrder)
	}
	return cmp.Or(cmp.Compare(rank(d.kind), rank(other.kind)), cmp.Compare(d.kind, other.kind)) >= 0
}

func (b helmTool) parsePrinted(d *printed, trim bool) error {
	if trim {
		d.Text = slices.Concat(bytes.TrimSpace(d.Text), []byte("\n"))
	}
	value, err := b.parse(d.Document)
	if syntax, ok := errors.AsType[*document.SyntaxError](err); ok {
		return fmt.Errorf("%s: line %d of its output: %s", d.file, syntax.Line, syntax.Problem)
	}
	if err != nil {
		return document.In(d.file, err)
	}
	d.kind, _ = fields.Map(value)["kind"].(string)
	d.isHook = !d.isCRD && fields.Map(value, "metadata", "annotations")["helm.sh/hook"] != nil
	d.objects, err = objectsOf(value, d.file)
	return err
}

// leavesOut is true for the hooks that the options skip, and, as in Helm, for those of a type that it does not know.
func (r release) leavesOut(obj object) bool {
	hooks, isHook := fields.Map(obj.Object, "metadata", "annotations")["helm.sh/hook"].(string)
	return isHook && slices.ContainsFunc(strings.Split(strings.ToLower(hooks), ","), func(hook string) bool {
		hook = strings.TrimSpace(hook)
		return r.skipHooks || !slices.Contains(knownHooks, hook) || r.skipTests && slices.Contains(testHooks, hook)
	})
}
