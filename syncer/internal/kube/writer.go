package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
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
	// Hide, if set, takes secret values that the manifests may hold out of a text.
	Hide func(string) string
}

// Hidden returns text as it may be shown.
func (a Access) Hidden(text string) string {
	if a.Hide == nil {
		return text
	}
	return a.Hide(text)
}

// Writer changes the cluster. Its verbs fail with the gate's error, the context's, or a *Rejection.
type Writer struct{ verbs }

// Previewer shows what a Writer would do, on a transport that cannot write.
type Previewer struct{ verbs }

// Writer returns the only way to change the cluster.
func (v *View) Writer(a Access) *Writer { return &Writer{verbs{view: v, access: a, real: true}} }

// Previewer returns the Writer's verbs as dry runs.
func (v *View) Previewer(a Access) *Previewer { return &Previewer{verbs{view: v, access: a}} }

// Options are what affects a write, beside its manifest.
type Options struct {
	Policy
	// Declared, if set, is the manifest as git has it, where the one that is sent has the live values of ignored fields.
	Declared *manifest.Manifest
	// Live, if set, is the object as the caller has just read it.
	Live *unstructured.Unstructured
}

// Policy is the part of Options that stays the same from one write of a manifest to the next.
type Policy struct {
	// ServerSide uses server-side apply in place of a three-way merge.
	ServerSide bool
	// SkipValidation drops the fields that the schema lacks, and says nothing of them.
	SkipValidation bool
	// SkipMigration removes no field on account of a manifest that kubectl applied.
	SkipMigration bool
	// MigrateFrom names a manager whose fields count as ones that git declared.
	MigrateFrom string
	// Autoscaled means that the app declares an autoscaler for the object.
	Autoscaled bool
	// Webhooks sends a patch even if it is empty, so that mutating webhooks have their say.
	Webhooks bool
}

// OptionsFor reads the options of a sync, and those of one object in it.
func OptionsFor(app *api.Application, options api.SyncOptions, m *manifest.Manifest) Options {
	own := m.Annotations.Options()
	has := func(option string) bool { return options.Has(option) || own.Has(option) }
	return Options{Policy: Policy{
		ServerSide:     has("ServerSideApply=true") && !own.Has("ServerSideApply=false") && !has("Replace=true"),
		SkipValidation: has("Validate=false"),
		SkipMigration:  options.Has("ClientSideApplyMigration=false"),
		MigrateFrom:    app.Annotations[annotationMigrateFrom],
		Webhooks:       manifest.Annotations(app.Annotations).HasCompareOption("IncludeMutationWebhook=true"),
	}}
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
	// Before is the object that was written over, or nil.
	Before *unstructured.Unstructured
	// Live describes Object, and is nil for a dry run. An apply to an object that is being deleted succeeds, so look at Deleting.
	Live   *Entry
	Action Action
	// Notes say what had to be done for the write to pass.
	Notes []string
	// Unknown are the fields of the manifest that the API server left out, as its schema lacks them.
	Unknown []string
	// Touched are the fields that an apply meant to write or remove. Any other change is a webhook's or a default.
	Touched []fields.Path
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
	// subresource is empty for the object itself.
	subresource string
	// body is the manifest as it is sent, and declared the same as git has it.
	body, declared []byte
	// live is the object as it was last read. An answer may quote it.
	live *unstructured.Unstructured

	notes   []string
	touched []fields.Path
	// warnings came with the last reply.
	warnings []string
}

func (v verbs) begin(ctx context.Context, ref model.Ref, version string) (*write, error) {
	c := v.view.cluster
	if err := c.reaches(ref); err != nil {
		return nil, &Rejection{Ref: ref, Reason: Forbidden, Message: err.Error(), Err: err}
	}
	found, err := c.resolve(ctx, ref.GroupKind().WithVersion(version))
	if other, otherErr := c.find(ref.GroupKind().WithVersion("")); errors.Is(err, errNotServed) && otherErr == nil {
		message := "the cluster does not serve this kind at " + version + ". Use " + other.GroupVersion().String()
		return nil, &Rejection{Ref: ref, Reason: MissingKind, Message: message, Err: err}
	}
	if err != nil {
		return nil, reject(ref, err, hider(ref, nil))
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
	w.options, w.body, w.declared = options, m.JSON, cmp.Or(options.Declared, m).JSON
	result, err := verb(w, ctx)
	return result, w.reject(err)
}

func (w *write) reject(err error) error {
	if err == nil {
		return nil
	}
	secrets := [][]byte{w.body}
	if w.live != nil && IsSecret(w.ref) {
		secrets = append(secrets, encode(w.live.Object))
	}
	hide := hider(w.ref, w.view.cluster.config.Settings().Compare.MaskAnnotations, secrets...)
	return reject(w.ref, err, func(text string) string { return w.access.Hidden(hide(text)) })
}

func (w *write) result(obj *unstructured.Unstructured, action Action) *Result {
	result := &Result{Object: obj, Before: w.live, Action: action, Notes: w.notes, Unknown: w.unknownFields(), Touched: w.touched}
	if len(result.Unknown) > 0 {
		result.Notes = append(result.Notes, "Left out "+strings.Join(result.Unknown, ", ")+", which the schema does not have.")
	}
	if w.real {
		result.Live = w.view.Describe(obj)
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
		method: method, resource: w.resource, namespace: w.ref.Namespace, name: w.ref.Name, sub: w.subresource, app: w.view.app,
		query: url.Values{}, header: http.Header{"Content-Type": {contentType}}, body: body, warnings: &w.warnings,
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
	return readObject(ctx, w.view.cluster, r)
}

func (w *write) patch(ctx context.Context, kind types.PatchType, manager string, body []byte) (*unstructured.Unstructured, error) {
	return w.send(ctx, http.MethodPatch, string(kind), w.query(manager), body)
}

// query has the API server leave out the fields that its schema lacks, as Argo CD's writes do.
func (w *write) query(manager string) url.Values {
	query := url.Values{"fieldManager": {manager}, "fieldValidation": {"Warn"}}
	if w.options.SkipValidation {
		query.Set("fieldValidation", "Ignore")
	}
	return query
}

// get returns the live object at the manifest's version, or nil.
func (w *write) get(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := w.view.GetAt(ctx, w.ref, w.resource.Version)
	w.live = live
	return live, err
}
