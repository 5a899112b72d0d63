package cluster

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/manifest"
	"headway/syncer/model"
)

const annotationMigrateFrom = "argocd.argoproj.io/client-side-apply-migration-manager"

var errNoGate = errors.New("a writer has no gate")

// Access is on whose terms an app writes.
type Access struct {
	// Gate is asked before every real write. Its error is returned as it is.
	Gate func(model.Ref) error
	// Impersonate is the user that writes and dry runs are sent as, if any.
	Impersonate string
}

// Writer changes the cluster. Its verbs fail with the gate's error, the context's, or a *Rejection.
type Writer struct{ verbs }

// Previewer shows what a Writer would do, on a transport that cannot write.
type Previewer struct{ verbs }

// Writer returns the only way to change the cluster.
func (v *View) Writer(a Access) *Writer { return &Writer{verbs{view: v, access: a, real: true}} }

// Previewer returns the Writer's verbs as dry runs.
func (v *View) Previewer(a Access) *Previewer { return &Previewer{verbs{view: v, access: a}} }

// Options are the sync options that bear on a write.
type Options struct {
	// SkipValidation drops the fields that the schema lacks.
	SkipValidation bool
	// SkipMigration leaves the fields of kubectl's client-side apply alone. MigrateFrom names another manager in its place.
	SkipMigration bool
	MigrateFrom   string
}

// OptionsFor reads the options of a sync, and those of one object in it.
func OptionsFor(app *api.Application, options api.SyncOptions, m *manifest.Manifest) Options {
	return Options{
		SkipValidation: options.Has("Validate=false") || m.Annotations.Options().Has("Validate=false"),
		SkipMigration:  options.Has("ClientSideApplyMigration=false"),
		MigrateFrom:    app.Annotations[annotationMigrateFrom],
	}
}

// Action is what a write did, or would do.
type Action string

// The actions, in kubectl's words.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Replaced   Action = "replaced"
)

// Result is a write that was taken.
type Result struct {
	// Object is the reply, with a Secret's values. Addresses and ports that a dry run allocates are not real.
	Object *unstructured.Unstructured
	// Live describes Object. An apply to an object that is being deleted succeeds, so look at Deleting.
	Live   *Entry
	Action Action
	// Notes say what had to be mended for the write to pass.
	Notes []string
}

// verbs are what a Writer and a Previewer have in common.
type verbs struct {
	view   *View
	access Access
	real   bool
}

// write is the requests of one verb for one object.
type write struct {
	verbs
	ref      model.Ref
	resource resource
	options  Options
	// body is the manifest as it is sent. Mending replaces it.
	body  []byte
	notes []string
}

func (v verbs) begin(ctx context.Context, ref model.Ref, version string) (*write, error) {
	c := v.view.cluster
	if err := c.reaches(ref); err != nil {
		return nil, &Rejection{Ref: ref, Sort: Forbidden, Message: err.Error(), Err: err}
	}
	found, err := c.resolve(ctx, ref.GroupKind().WithVersion(version))
	if other, otherErr := c.find(ref.GroupKind().WithVersion("")); errors.Is(err, errNotServed) && otherErr == nil {
		message := "the cluster does not serve this kind at " + version + ". Use " + other.GroupVersion().String()
		return nil, &Rejection{Ref: ref, Sort: MissingKind, Message: message, Err: err}
	}
	if err != nil {
		return nil, reject(ref, err, hider(ref, nil, nil))
	}
	if !found.namespaced {
		ref.Namespace = "" // The scope of a kind that was new could only be guessed.
	}
	return &write{verbs: v, ref: ref, resource: found}, nil
}

// run carries out a verb on a manifest, and explains its outcome.
func (v verbs) run(ctx context.Context, m *manifest.Manifest, options Options, verb func(*write, context.Context) (*Result, error)) (*Result, error) {
	w, err := v.begin(ctx, m.Ref, m.Version)
	if err != nil {
		return nil, err
	}
	w.options, w.body = options, m.JSON
	result, err := verb(w, ctx)
	return result, w.reject(err)
}

func (w *write) reject(err error) error {
	return reject(w.ref, err, hider(w.ref, w.body, w.view.cluster.config.Settings().Compare.MaskAnnotations))
}

func (w *write) result(obj *unstructured.Unstructured, action Action) *Result {
	result := &Result{Object: obj, Live: w.view.Describe(obj), Action: action, Notes: w.notes}
	if w.real {
		w.view.cluster.saw(result.Live)
	}
	return result
}

// preview returns the same write as a dry run.
func (w *write) preview() *write {
	dry := *w
	dry.real = false
	return &dry
}

// send is the one place where a request that may change the cluster is made.
func (w *write) send(ctx context.Context, method, contentType string, query url.Values, body []byte) (*unstructured.Unstructured, error) {
	r := call{
		method: method, resource: w.resource, namespace: w.ref.Namespace, name: w.ref.Name, app: w.view.app,
		query: url.Values{}, header: http.Header{"Content-Type": {contentType}}, body: body,
	}
	maps.Copy(r.query, query)
	if method == http.MethodPost {
		r.name = ""
	}
	if w.access.Impersonate != "" {
		r.header.Set("Impersonate-User", w.access.Impersonate)
	}
	switch {
	case !w.real:
		r.query.Set("dryRun", "All")
	case w.access.Gate == nil:
		return nil, errNoGate
	default:
		r.gate = func() error { return w.access.Gate(w.ref) }
	}
	return w.view.cluster.object(ctx, r)
}

func (w *write) patch(ctx context.Context, kind types.PatchType, manager string, body []byte) (*unstructured.Unstructured, error) {
	return w.send(ctx, http.MethodPatch, string(kind), url.Values{"fieldManager": {manager}}, body)
}

// get returns the live object at the manifest's version, or nil.
func (w *write) get(ctx context.Context) (*unstructured.Unstructured, error) {
	return w.view.GetAt(ctx, w.ref, w.resource.Version)
}
