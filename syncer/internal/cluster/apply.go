package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/internal/fields"
	"headway/syncer/internal/manifest"
)

// Apply makes the live object match m by server-side apply, which is one request in the common case.
// It first takes over the fields of Argo CD and kubectl, and mends the clashes that forcing cannot.
// A dry run cannot take over, so its Object has the fields that this would remove taken out by hand.
func (v verbs) Apply(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).apply)
}

func (w *write) apply(ctx context.Context) (*Result, error) {
	before := w.view.Lookup(w.ref)
	if w.real && before != nil && (!before.settled || w.options.MigrateFrom != "") {
		if err := w.takeOver(ctx, nil); err != nil {
			return nil, err
		}
	}
	obj, err := w.applyFitted(ctx)
	switch {
	case err != nil:
		obj, err = w.mend(ctx, err)
	case !slices.ContainsFunc(fields.Owners(obj.Object), w.options.predecessors(obj)):
	case w.real: // The cache did not know of them.
		if err = w.takeOver(ctx, obj); err == nil {
			obj, err = w.applyFitted(ctx)
		}
	default:
		fields.Remove(obj.Object, dropped(obj, w.desired(), w.options.predecessors(obj)))
	}
	if err != nil {
		return nil, err
	}
	result := w.result(obj, Configured)
	if before == nil || before.UID != result.Live.UID {
		result.Action = Created
	} else if before.Hash == result.Live.Hash {
		result.Action = Unchanged
	}
	return result, nil
}

func (w *write) applyOnce(ctx context.Context, body []byte) (*unstructured.Unstructured, error) {
	query := url.Values{"fieldManager": {applyManager}, "force": {"true"}}
	return w.send(ctx, http.MethodPatch, string(types.ApplyYAMLPatchType), query, body)
}

// maxFits bounds how often a manifest is cut to fit, as an answer may name only some of its faults.
const maxFits = 20

// applyFitted applies, and drops from the manifest what client-side apply would have passed over.
func (w *write) applyFitted(ctx context.Context) (*unstructured.Unstructured, error) {
	for fits := 0; ; fits++ {
		obj, err := w.applyOnce(ctx, w.body)
		if err == nil || fits == maxFits || !w.fit(err) {
			return obj, err
		}
	}
}

// fit drops the nulls that an answer objects to, and the unknown fields if validation is off.
// Other nulls stay: among Helm values, for one, they have a meaning.
func (w *write) fit(err error) bool {
	status := statusOf(err)
	var nulls, unknown []string
	if status.Code == http.StatusUnprocessableEntity && status.Details != nil {
		for _, cause := range status.Details.Causes {
			nulls = append(nulls, withoutItems(cause.Field))
		}
	}
	if w.options.SkipValidation {
		for _, match := range undeclared.FindAllStringSubmatch(status.Message, -1) {
			unknown = append(unknown, withoutItems(match[1]))
		}
	}
	if len(nulls)+len(unknown) == 0 {
		return false
	}
	desired := w.desired()
	unfit := fields.Select(desired, func(path fields.Path, value any) bool {
		name := withoutItems(path.String())
		return slices.Contains(unknown, name) || (value == nil && slices.Contains(nulls, name))
	})
	if len(unknown) > 0 {
		w.notes = append(w.notes, "Left out "+strings.Join(unknown, ", ")+", which the schema does not have.")
	}
	fields.Remove(desired, unfit)
	w.body = encode(desired)
	return len(unfit) > 0
}

func (w *write) desired() map[string]any { return decode(w.body) }

// decode returns nil for what is not a JSON object.
func decode(data []byte) map[string]any {
	var obj map[string]any
	if kjson.Unmarshal(data, &obj) != nil {
		return nil
	}
	return obj
}

// encode is for values that are made of decoded JSON, which cannot fail.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
