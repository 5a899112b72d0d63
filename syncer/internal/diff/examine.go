package diff

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// maxRaces is how often an object is read again when it changes during its own dry run.
const maxRaces = 3

// examination is a live object beside what a sync would make of it.
type examination struct {
	// live is nil when the object does not exist.
	live *unstructured.Unstructured
	// before and after lack the fields that are ignored or set by the server.
	before, after map[string]any
	changes       []fields.Path
	// onlyUnrecorded means that the changes are fields that git declares and no sync has recorded, and no value differs.
	onlyUnrecorded bool
	checked        bool
	// unknown are the fields that the API server leaves out, and touched those that its dry run was meant to write.
	unknown []string
	touched []fields.Path
	// rejected is why a sync would fail, and noDryRun why after had to be worked out locally.
	rejected, noDryRun error
}

var errReadOnly = errors.New("no dry run is sent while Headway may not write")

func (in Input) options(item Item) kube.Options {
	return item.Options(in.App, in.App.Spec.Policy().SyncOptions)
}

// Options returns how the item is written by a sync with these options.
func (item Item) Options(app *api.Application, sync api.SyncOptions) kube.Options {
	options := kube.OptionsFor(app, sync, item.Desired)
	options.Autoscaled = item.autoscaled
	return options
}

func examine(ctx context.Context, in Input, ignored ignoring, item Item) (*examination, error) {
	if ignored.unreadable != nil {
		return nil, ignored.unreadable
	}
	options := in.options(item)
	e, err := examineWith(ctx, in, ignored, item.Desired, options)
	if err != nil || len(e.changes) == 0 || e.noDryRun != nil || options.ServerSide || !kube.AppliedServerSide(e.live) {
		return e, err
	}
	// The two ways to apply differ in what they leave of others' edits. That alone is no reason to rewrite an object.
	options.ServerSide = true
	if asBefore, err := examineWith(ctx, in, ignored, item.Desired, options); err == nil && asBefore.status() == api.Synced && cmp.Or(asBefore.rejected, asBefore.noDryRun) == nil {
		return asBefore, nil
	}
	return e, nil
}

func examineWith(ctx context.Context, in Input, ignored ignoring, desired *manifest.Manifest, options kube.Options) (*examination, error) {
	var e *examination
	var predicted *unstructured.Unstructured
	for races := 0; races == 0 || (races <= maxRaces && predicted.GetResourceVersion() != e.live.GetResourceVersion()); races++ {
		live, err := in.View.GetAt(ctx, desired.Ref, desired.Version)
		if err == nil && live == nil && in.View.Lookup(desired.Ref) != nil {
			live, err = in.View.Get(ctx, desired.Ref) // The manifest's version may not be served.
		}
		if e = (&examination{live: live}); err != nil || live == nil {
			return e, err
		}
		options.Live = live
		if predicted, err = e.predict(ctx, in, ignored, desired, options); err != nil {
			return nil, err
		}
	}
	withStatus := in.comparesStatus(desired)
	e.before, e.after = trimmed(e.live, withStatus), trimmed(predicted, withStatus)
	// A webhook may add something new to every dry run, which no sync could settle.
	if e.noDryRun == nil && e.rejected == nil && !options.Webhooks &&
		!slices.ContainsFunc(fields.Diff(e.before, e.after), func(change fields.Path) bool { return change.Touches(e.touched) }) {
		e.after = trimmed(e.live, withStatus)
	}
	if err := ignored.hide(ctx, e.before, e.after, e.live.Object); err != nil {
		return nil, err
	}
	ignored.respell(e.before)
	ignored.respell(e.after)
	if e.changes = fields.Diff(e.before, e.after); len(e.changes) == 0 && e.rejected == nil {
		unrecorded := options.Unrecorded(e.live, desired.Object().Object)
		e.changes = slices.DeleteFunc(unrecorded, func(path fields.Path) bool { return !fields.Has(e.before, e.live.Object, path) })
		slices.SortFunc(e.changes, func(a, b fields.Path) int { return strings.Compare(a.Pointer(), b.Pointer()) })
		e.onlyUnrecorded = len(e.changes) > 0
	}
	return e, nil
}

func (e *examination) predict(
	ctx context.Context, in Input, ignored ignoring, desired *manifest.Manifest, options kube.Options,
) (*unstructured.Unstructured, error) {
	// An ignored field must not get the dry run refused, as an immutable one would.
	sent, err := ignored.respect(ctx, desired, options)
	if err != nil {
		return nil, err
	}
	if in.ReadOnly {
		e.noDryRun = errReadOnly
		return options.Predict(e.live, sent.Object().Object), nil
	}
	options.Declared = desired
	result, err := in.View.Previewer(in.Access).Apply(ctx, sent, options)
	_, down := errors.AsType[*model.Fault](err)
	switch sort := kube.ReasonOf(err); {
	case err == nil:
		e.checked = bytes.Equal(sent.JSON, desired.JSON) || in.App.Spec.Policy().SyncOptions.Has("RespectIgnoreDifferences=true")
		e.unknown, e.touched = result.Unknown, result.Touched
		return result.Object, nil
	case sort == "", down && in.View.Connected(ctx) != nil:
		return nil, err
	case sort == kube.Invalid, sort == kube.Immutable, sort == kube.Denied, sort == kube.MissingKind,
		sort == kube.Quota, sort == kube.Allocated:
		e.rejected = err
	default:
		e.noDryRun = err
	}
	return options.Predict(e.live, sent.Object().Object), nil
}

// comparesStatus is true only where the settings ask for it and the manifest has one.
func (in Input) comparesStatus(desired *manifest.Manifest) bool {
	ignore := in.Settings.Compare.IgnoreStatus
	asked := ignore == "none" || (ignore == "crd" && desired.Ref.Kind != "CustomResourceDefinition")
	return asked && bytes.Contains(desired.JSON, []byte(`"status":{`))
}

// trimmed returns a copy of obj without what the server keeps in it.
func trimmed(obj *unstructured.Unstructured, withStatus bool) map[string]any {
	content := obj.DeepCopy().Object
	dropServerSet(content)
	delete(fields.Map(content, "metadata", "annotations"), manifest.AnnotationDecrypted)
	if !withStatus {
		delete(content, "status")
	}
	if metadata := fields.Map(content, "metadata"); fields.Empty(metadata["annotations"]) {
		delete(metadata, "annotations")
	}
	return content
}

// status counts a refusal only along with a difference. A policy may refuse what is
// already there, and a manifest with an unknown field differs from any live object.
func (e *examination) status() api.SyncCode {
	if e.live == nil || len(e.changes) > 0 {
		return api.OutOfSync
	}
	return api.Synced
}

// blame names, for each change, the manager that last wrote the live value.
func (e *examination) blame() []model.FieldChange {
	owners := fields.Owners(e.live.Object)
	owned := make([][]fields.Path, len(owners))
	for i, owner := range owners {
		owned[i] = fields.Leaves(e.live.Object, owner.Set())
	}
	changes := make([]model.FieldChange, len(e.changes))
	for i, path := range e.changes {
		changes[i].Path = path.Pointer()
		for j, owner := range owners {
			if path.Touches(owned[j]) && !owner.Time().Before(changes[i].Time) {
				changes[i].Manager, changes[i].Time = owner.Manager, owner.Time()
			}
		}
	}
	return changes
}
