package diff

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// ignoreRules are the ignoreDifferences of the settings and of one app.
type ignoreRules struct {
	all      []api.IgnoreDifference
	settings *settings.Snapshot
	// broken holds the error of each expression that has failed, so that it costs its deadline once.
	broken sync.Map
}

func rulesOf(in Input) *ignoreRules {
	return &ignoreRules{all: slices.Concat(in.Settings.IgnoreDifferences, in.App.Spec.IgnoreDifferences), settings: in.Settings}
}

// ignoring is the rules that match one object.
type ignoring struct {
	rules  []api.IgnoreDifference
	broken *sync.Map
	// types are the fields in which another spelling is no difference.
	types []settings.KnownTypeField
	// unreadable is set when a rule of the settings that may match cannot be read.
	unreadable error
}

func (r *ignoreRules) of(ref model.Ref) ignoring {
	found := ignoring{broken: &r.broken, types: r.settings.KnownTypeFields.Of(ref.GroupKind()), unreadable: r.settings.UnknownIgnoreRule(ref.GroupKind())}
	for _, rule := range r.all {
		if pattern.Match(rule.Kind, ref.Kind) && pattern.Match(rule.Group, ref.Group) &&
			(rule.Name == "" || rule.Name == ref.Name) && (rule.Namespace == "" || rule.Namespace == ref.Namespace) {
			found.rules = append(found.rules, rule)
		}
	}
	return found
}

// picked returns the fields of obj that pointers and expressions name.
func (g ignoring) picked(ctx context.Context, obj map[string]any) ([]fields.Path, error) {
	var paths []fields.Path
	for _, rule := range g.rules {
		for _, pointer := range rule.JSONPointers {
			if path, ok := fields.Resolve(obj, pointer); ok {
				paths = append(paths, path)
			}
		}
		for _, expression := range rule.JQPathExpressions {
			if failure, ok := g.broken.Load(expression); ok {
				err, _ := failure.(error)
				return nil, err
			}
			found, err := evaluate(ctx, expression, obj)
			if err != nil {
				err = fmt.Errorf("the ignoreDifferences expression %q %w", expression, err)
				g.broken.Store(expression, err)
				return nil, err
			}
			paths = append(paths, found...)
		}
	}
	return paths, nil
}

// managed returns the fields of obj that the ignored managers own in live.
func (g ignoring) managed(obj, live map[string]any) []fields.Path {
	return fields.Leaves(obj, fields.Union(fields.Owners(live), func(owner fields.Owner) bool {
		return slices.ContainsFunc(g.rules, func(rule api.IgnoreDifference) bool {
			return slices.Contains(rule.ManagedFieldsManagers, owner.Manager)
		})
	}))
}

// hide takes the ignored fields out of both sides of a diff. live is the object with its managedFields.
func (g ignoring) hide(ctx context.Context, before, after, live map[string]any) error {
	if len(g.rules) == 0 {
		return nil
	}
	sides := [2]map[string]any{before, after}
	var removed [2][]fields.Path
	for i, side := range sides {
		picked, err := g.picked(ctx, side)
		if err != nil {
			return err
		}
		removed[i] = append(picked, g.managed(side, live)...)
		fields.Remove(side, removed[i])
	}
	// A block that held only ignored fields is no difference from its absence.
	for i, side := range sides {
		for _, path := range removed[i] {
			for path = path[:len(path)-1]; len(path) > 0; path = path[:len(path)-1] {
				value, _ := fields.Get(side, path)
				if _, other := fields.Get(sides[1-i], path); other || !fields.Empty(value) {
					break
				}
				fields.Remove(side, []fields.Path{path})
			}
		}
	}
	return nil
}

// respect returns desired with its ignored fields as they are in options.Live: with the live value, or absent.
func (g ignoring) respect(ctx context.Context, desired *manifest.Manifest, options kube.Options) (*manifest.Manifest, error) {
	if len(g.rules) == 0 {
		return desired, nil
	}
	obj, live := desired.Object(), options.Live.Object
	inDesired, err := g.picked(ctx, obj.Object)
	if err != nil {
		return nil, err
	}
	inLive, err := g.picked(ctx, live)
	if err != nil {
		return nil, err
	}
	removeAbsent(obj.Object, live, inDesired)
	// A field that the manifest drops would be reset, so it is sent with its live value too.
	for _, path := range inLive {
		if path[0] != "status" {
			fields.Copy(obj.Object, live, path)
		}
	}
	if managed := g.managed(live, live); len(managed) > 0 {
		predicted := options.Predict(options.Live, obj.Object).Object
		for _, path := range managed {
			if fields.Has(obj.Object, live, path) || !fields.Has(predicted, live, path) {
				fields.Copy(obj.Object, live, path)
			}
		}
	}
	dropServerSet(obj.Object)
	for _, key := range []string{api.AnnotationTrackingID, api.AnnotationInstallationID} {
		// A rule that covers all annotations must not leave the object to another app, or to none.
		if value := desired.Annotations[key]; value != "" {
			_ = unstructured.SetNestedField(obj.Object, value, "metadata", "annotations", key) // They have been read, so they are a map.
		}
	}
	return manifest.New(obj, desired.Origin)
}

// removeAbsent takes out of desired those of the fields that live lacks, and the blocks that held nothing else.
// A list item that is new keeps all its fields, as a new object does.
func removeAbsent(desired, live map[string]any, paths []fields.Path) {
	var absent, emptied []fields.Path
	for _, path := range paths {
		present, exists := fields.Find(live, desired, path)
		if exists || slices.ContainsFunc(path[len(present):len(path)-1], func(step any) bool { _, isIndex := step.(int); return isIndex }) {
			continue
		}
		absent = append(absent, path)
		for depth := len(path) - 1; depth > len(present); depth-- {
			emptied = append(emptied, path[:depth])
		}
	}
	fields.Remove(desired, absent)
	for _, path := range emptied {
		if value, _ := fields.Get(desired, path); fields.Empty(value) {
			fields.Remove(desired, []fields.Path{path})
		}
	}
}

// Respect returns item.Desired with its ignored fields as they are live, for RespectIgnoreDifferences,
// and the options to write that with. It asks the API server only if a rule matches.
func Respect(ctx context.Context, in Input, item Item, options kube.Options) (*manifest.Manifest, kube.Options, error) {
	ignored := rulesOf(in).of(item.Ref)
	if ignored.unreadable != nil || len(ignored.rules) == 0 {
		return item.Desired, options, ignored.unreadable
	}
	live, err := in.View.GetAt(ctx, item.Ref, item.Desired.Version)
	if err != nil || live == nil {
		return item.Desired, options, err
	}
	options.Live, options.Declared = live, item.Desired
	sent, err := ignored.respect(ctx, item.Desired, options)
	return sent, options, err
}

// encode is for values that are made of decoded JSON, which cannot fail.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
