package kube

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// Apply leaves the object as kubectl apply of m would, by a three-way merge unless the options ask for server-side apply.
func (v verbs) Apply(ctx context.Context, m *manifest.Manifest, options Options) (*Result, error) {
	return v.run(ctx, m, options, (*write).apply)
}

func (w *write) apply(ctx context.Context) (*Result, error) {
	w.live = w.options.Live
	// An object that the cache lacks is nearly always new, so the API server is asked only if creating it fails.
	assumedAbsent := w.live == nil && w.view.Lookup(w.ref) == nil
	if w.live == nil && !assumedAbsent {
		if _, err := w.get(ctx); err != nil {
			return nil, err
		}
	}
	var result *Result
	first, reread := true, false
	err := RetryOnConflict(func(error) bool { return reread }, func() (err error) {
		attempt := *w
		if result, err = attempt.applyToLive(ctx); err == nil {
			return nil
		}
		reason := ReasonOf(w.reject(err))
		raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (first && w.live != nil && apierrors.IsNotFound(err))
		mayExist := first && assumedAbsent && reason != "" && !reason.Transient() && reason != MissingNamespace && reason != MissingKind
		if first, reread = false, false; !raced && !mayExist {
			return err
		}
		live, getErr := w.get(ctx)
		if raced && getErr != nil {
			return getErr
		}
		reread = raced || live != nil
		return err
	})
	return result, err
}

// applyToLive applies to w.live, which is nil if the object does not exist.
func (w *write) applyToLive(ctx context.Context) (*Result, error) {
	w.keepReplicas(ctx, false)
	record, fits := newRecord(w.declared, w.live)
	var obj *unstructured.Unstructured
	var err error
	switch {
	case w.changesRole():
		obj, err = w.recreateBinding(ctx)
	case w.options.ServerSide || !fits:
		obj, err = w.applyServerSide(ctx)
		if repeatsKey(err) && fits {
			w.notes = append(w.notes, "Written without server-side apply, as a list repeats a key.")
			obj, err = w.applyClientSide(ctx, record)
		}
	default:
		obj, err = w.applyClientSide(ctx, record)
	}
	switch {
	case err != nil:
		return nil, err
	case w.live == nil || w.live.GetUID() != obj.GetUID():
		return w.result(obj, Created), nil
	case reflect.DeepEqual(contentOf(w.live), contentOf(obj)):
		return w.result(obj, Unchanged), nil
	}
	return w.result(obj, Configured), nil
}

var (
	unknownField = regexp.MustCompile(`unknown field \\"(.+)\\""$`)
	listItems    = regexp.MustCompile(`\[[^\]]*\]`)
)

// withoutItems makes paths comparable whether they pick list items by index or by key.
func withoutItems(path string) string { return listItems.ReplaceAllString(path, "") }

// unknownFields returns the fields that the last reply warned of. One that holds only nulls is no loss.
func (w *write) unknownFields() []string {
	var unknown []string
	for _, warning := range w.warnings {
		if match := unknownField.FindStringSubmatch(warning); match != nil {
			unknown = append(unknown, match[1])
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	var filled []string
	fields.Walk(w.desired(), func(path fields.Path, value any) {
		if _, isMap := value.(map[string]any); !isMap && !fields.Empty(value) {
			filled = append(filled, withoutItems(path.String())+".")
		}
	})
	slices.Sort(unknown)
	return slices.DeleteFunc(slices.Compact(unknown), func(name string) bool {
		outer := withoutItems(name) + "."
		return !slices.ContainsFunc(filled, func(path string) bool { return strings.HasPrefix(path, outer) })
	})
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
