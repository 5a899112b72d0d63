// Package keep gives a chart's generated values, such as random passwords, the values that the live objects have.
// The cluster is the only lasting memory, so this holds after a restart, and for objects that another tool made.
//
// A chart is rendered twice with stand-ins for all that is random, and what differs is generated. Each such field is
// a pattern of text and holes, and the live field says what was in the holes. The chart is then rendered with the
// earlier results of its calls, so that all that derives from them follows. A hole that cannot be traced to a call,
// such as a hash of one, keeps its live text.
package keep

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
	"headway/syncer/model"
)

// mostRounds is how many lookups in a row may each depend on the answer to the one before.
const mostRounds = 10

// Input is one source whose charts are random or use lookup.
type Input struct {
	// Base is the render with the zero Script, which may have failed for want of what it looks up. Key stands for all that it read.
	Base *worker.Output
	Key  string
	// Run renders the source again. A fault of the chart is in the Output.
	Run func(worker.Script) (*worker.Output, error)
	// Cluster is nil if there is none.
	Cluster   Cluster
	Namespace string
	// Declared are the objects that the app has or had, from all its sources.
	Declared []model.Ref
	Memory   *Memory
	// Previous, if any, is an earlier result for the same Base, whose renders are used again.
	Previous *Result
	Operation
}

// Operation is the sync that a render is for, if any.
type Operation struct {
	ID string
	// Started is zero until the operation's start is recorded.
	Started time.Time
	// Regenerate lists the objects whose generated values are regenerated.
	Regenerate []model.Ref
}

// Result is a source's manifests as they are deployed.
type Result struct {
	// Output has Err set if the chart failed.
	Output *worker.Output
	// Installed is the digest of what the chart renders once lookup finds its objects, if that is not Base. It covers no live value.
	Installed string
	// Generated has the JSON pointers of generated fields, and an entry for each object that lookup was asked to skip.
	Generated map[model.Ref][]string
	// Hidden are the texts that have come from Secrets, and must not show in other objects.
	Hidden []string

	reads   reads
	scopes  map[model.Ref][]model.Ref
	renewAt time.Time
	runs    map[[sha256.Size]byte]*worker.Output
}

// Current reports whether nothing that the result depends on has changed in the cluster. It renders and requests nothing.
func (r *Result) Current(ctx context.Context, cluster Cluster, declared []model.Ref) (bool, error) {
	if isDue(r.renewAt) {
		return false, nil
	}
	for asked, scopes := range r.scopes {
		if !slices.Equal(scopes, scopesOf(asked, declared, cluster)) {
			return false, nil
		}
	}
	if len(r.reads.refs) == 0 {
		return true, nil
	}
	stamps, err := cluster.Stamps(ctx, r.reads.refs)
	return slices.Equal(stamps, r.reads.stamps) && !slices.Contains(stamps, ""), err
}

func isDue(at time.Time) bool { return !at.IsZero() && time.Now().After(at) }

// resolution is one call of Resolve.
type resolution struct {
	Input
	live   reader
	found  map[worker.Lookup][]byte
	result *Result
	// lookedUp are the Secrets that lookup has found.
	lookedUp []map[string]any
}

// chartError is a fault in the chart, as opposed to one in reaching the cluster.
type chartError struct{ output *worker.Output }

func (e chartError) Error() string { return e.output.Err }

// Resolve renders the source for the cluster as it is now. It fails if a live object cannot be read.
func Resolve(ctx context.Context, in Input) (*Result, error) {
	r := &resolution{
		Input: in, live: reader{Cluster: in.Cluster, objects: map[versioned]*Live{}}, found: map[worker.Lookup][]byte{},
		result: &Result{Generated: map[model.Ref][]string{}, scopes: map[model.Ref][]model.Ref{}, runs: map[[sha256.Size]byte]*worker.Output{}},
	}
	err := r.resolve(ctx)
	if failed, ok := errors.AsType[chartError](err); ok {
		r.result.Output, err = failed.output, nil
	}
	r.result.reads = r.live.reads
	return r.result, err
}

// object is one that is to be deployed.
type object struct {
	manifest *manifest.Manifest
	// content is set once it may differ from the manifest.
	content map[string]any
	live    *Live
}

func (o *object) edit() map[string]any {
	if o.content == nil {
		o.content = o.manifest.Object().Object
	}
	return o.content
}

// rendering is the objects of one source.
type rendering struct {
	objects []*object
	byID    map[identity]*object
}

func (r *resolution) resolve(ctx context.Context) error {
	// fresh is what a first install generates, which a chart may look up from then on.
	fresh, checksums, err := r.firstInstall()
	if err != nil {
		return err
	}
	flat, err := r.render(ctx, worker.Script{})
	if err != nil {
		return err
	}
	m, err := r.merge(ctx, flat, checksums)
	if err != nil {
		return err
	}
	if err := r.addMadeOnce(ctx, &m.rendering); err != nil {
		return err
	}
	all := slices.Concat(m.templates, fresh)
	for _, t := range all {
		if o := m.byID[t.id]; o != nil && o.live == nil && !t.runsOnce() {
			if o.live, err = r.live.get(ctx, refIn(o), t.manifest.Version); err != nil {
				return err
			}
		}
	}
	written := r.setChecksums(checksums, m.rendering)
	output := &worker.Output{Type: flat.Type, Warnings: flat.Warnings}
	r.noteGenerated(all, checksums, m.rendering)
	for _, o := range m.objects {
		if o.content != nil {
			if o.manifest, err = manifest.New(&unstructured.Unstructured{Object: o.content}, o.manifest.Origin); err != nil {
				return chartError{&worker.Output{Type: flat.Type, Err: "a generated value leaves an object with no name"}}
			}
		}
		output.Manifests = append(output.Manifests, o.manifest)
	}
	r.Memory.remember(r.Input, all, m.rendering)
	r.result.Output = output
	return r.hide(m, written)
}

func refIn(o *object) model.Ref {
	return manifest.RefOf(&unstructured.Unstructured{Object: o.edit()})
}

// firstInstall looks at the chart with no cluster, so that what it finds is the same before and after the objects exist.
func (r *resolution) firstInstall() ([]*template, []checksum, error) {
	if r.Base.Err != "" {
		r.result.Installed = r.Key
		return nil, nil, nil
	}
	if err := r.noteInstalled(); err != nil || len(r.Base.Draws) == 0 {
		return nil, nil, err
	}
	distinct, err := r.run(worker.Script{Mode: worker.Distinct})
	if err != nil {
		return nil, nil, err
	}
	if distinct.Err != "" {
		return nil, nil, chartError{distinct}
	}
	templates := templatesOf(r.Base, distinct)
	return templates, checksumsOf(templates, r.Base.Checksums, distinct.Checksums), nil
}

// noteInstalled lets lookup find the chart's own output, so that a change to what the chart does then counts as a change.
func (r *resolution) noteInstalled() error {
	found := map[worker.Lookup][]byte{}
	for _, l := range r.Base.Lookups {
		asked, _ := refOf(l)
		var items []any
		for _, m := range r.Base.Manifests {
			if m.Ref.GroupKind() == asked.GroupKind() && (asked.Name == "" || asked.Name == m.Ref.Name) &&
				(asked.Namespace == "" || asked.Namespace == cmp.Or(m.Ref.Namespace, r.Namespace)) {
				items = append(items, stored(m.Object().Object))
			}
		}
		found[l] = answer(l, items)
	}
	installed, err := r.run(worker.Script{Found: found})
	if err != nil {
		return err
	}
	if installed.Err != "" {
		// The chart needs more of a live object than its manifest has, so any change to its files may count.
		r.result.Installed = r.Key
	} else if !slices.Equal(installed.Manifests, r.Base.Manifests) {
		sum := sha256.New()
		for _, m := range installed.Manifests {
			sum.Write(m.JSON)
		}
		r.result.Installed = fmt.Sprintf("%x", sum.Sum(nil))
	}
	return nil
}

// render runs the chart until all that it looks up has been answered.
func (r *resolution) render(ctx context.Context, script worker.Script) (*worker.Output, error) {
	asked := r.Base.Lookups
	var output *worker.Output
	for range mostRounds {
		isNew := output == nil
		for _, l := range asked {
			if _, known := r.found[l]; known {
				continue
			}
			found, err := r.lookup(ctx, l)
			if err != nil {
				return nil, err
			}
			r.found[l], isNew = found, isNew || found != nil
		}
		if !isNew && output.Err != "" {
			return nil, chartError{output}
		}
		if !isNew {
			return output, nil
		}
		script.Found = r.found
		var err error
		if output, err = r.run(script); err != nil {
			return nil, err
		}
		asked = output.Lookups
	}
	return nil, chartError{&worker.Output{Type: output.Type, Err: fmt.Sprintf("the chart makes more than %d lookups that each depend on the one before", mostRounds)}}
}

// run renders once, unless the same script has been run before.
func (r *resolution) run(script worker.Script) (*worker.Output, error) {
	script.Found = maps.Clone(script.Found)
	maps.DeleteFunc(script.Found, func(_ worker.Lookup, found []byte) bool { return found == nil })
	if script.Mode == worker.Flat && len(script.Found) == 0 {
		return r.Base, nil
	}
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%d %#v %q", script.Mode, script.Known, script.Found) // Maps are printed in order.
	if script.Mode == worker.Real && len(r.Regenerate) > 0 {
		_, _ = fmt.Fprintln(sum, "regenerate", r.ID)
	}
	key := [sha256.Size]byte(sum.Sum(nil))
	output := r.result.runs[key]
	if output == nil && r.Previous != nil {
		output = r.Previous.runs[key]
	}
	if output == nil || isDue(output.RenewAt) {
		var err error
		if output, err = r.Run(script); err != nil {
			return nil, err
		}
		// Most objects come out the same in every run, and are kept once.
		for i, j := range partners(output.Manifests, r.Base.Manifests) {
			if j >= 0 && bytes.Equal(output.Manifests[i].JSON, r.Base.Manifests[j].JSON) {
				output.Manifests[i] = r.Base.Manifests[j]
			}
		}
	}
	r.result.runs[key] = output
	return output, nil
}

func (r *resolution) regenerates(ref model.Ref) bool {
	ref, _ = r.live.place(ref)
	if !slices.Contains(r.Regenerate, ref) {
		return false
	}
	if _, ok := r.result.Generated[ref]; !ok {
		r.result.Generated[ref] = nil
	}
	return true
}

func (r *resolution) noteGenerated(templates []*template, checksums []checksum, rendered rendering) {
	for _, t := range templates {
		o := rendered.byID[t.id]
		if o == nil {
			continue
		}
		keepAnnotation(o, annotationRegenerated)
		keepAnnotation(o, annotationOutdated)
		ref, _ := r.live.place(refIn(o))
		for _, f := range t.fields {
			if pointer := t.pointer(f); !slices.Contains(r.result.Generated[ref], pointer) && !isChecksum(checksums, t, f) {
				r.result.Generated[ref] = append(r.result.Generated[ref], pointer)
			}
		}
	}
}
