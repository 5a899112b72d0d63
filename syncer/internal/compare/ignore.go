package compare

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"headway/syncer/api"
	"headway/syncer/internal/fields"
	"headway/syncer/internal/manifest"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// ignoreRules are the ignoreDifferences of the settings and of one app.
type ignoreRules struct {
	all []api.IgnoreDifference
	// broken holds the error of each expression that has failed, so that it costs its deadline once.
	broken sync.Map
}

func rulesOf(in Input) *ignoreRules {
	return &ignoreRules{all: slices.Concat(in.Settings.IgnoreDifferences, in.App.Spec.IgnoreDifferences)}
}

// ignoring is the rules that match one object.
type ignoring struct {
	rules  []api.IgnoreDifference
	broken *sync.Map
}

func (r *ignoreRules) of(ref model.Ref) ignoring {
	found := ignoring{broken: &r.broken}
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

// respect returns desired with the live values of its ignored fields.
func (g ignoring) respect(ctx context.Context, desired *manifest.Manifest, live map[string]any) (*manifest.Manifest, error) {
	if len(g.rules) == 0 {
		return desired, nil
	}
	obj := desired.Object()
	// A field that the manifest drops would be reset, so it is sent with its live value too.
	paths, err := g.picked(ctx, live)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if path[0] != "status" {
			fields.Copy(obj.Object, live, path)
		}
	}
	for _, path := range g.managed(live, live) {
		if fields.Has(obj.Object, live, path) {
			fields.Copy(obj.Object, live, path)
		}
	}
	dropServerSet(obj.Object)
	keepMarks(obj.Object, desired)
	return manifest.New(obj, desired.Origin)
}

// keepMarks undoes a rule that covers all annotations, where it would leave the object to another app.
func keepMarks(obj map[string]any, desired *manifest.Manifest) {
	for _, key := range []string{api.AnnotationTrackingID, api.AnnotationInstallationID} {
		if annotations := fields.Map(obj, "metadata", "annotations"); annotations != nil && desired.Annotations[key] != "" {
			annotations[key] = desired.Annotations[key]
		}
	}
}

// Respect returns item.Desired with the live values of its ignored fields, for
// RespectIgnoreDifferences. It asks the API server only if a rule matches.
func Respect(ctx context.Context, in Input, item Item) (*manifest.Manifest, error) {
	ignored := rulesOf(in).of(item.Ref)
	if len(ignored.rules) == 0 {
		return item.Desired, nil
	}
	live, err := in.View.GetAt(ctx, item.Ref, item.Desired.Version)
	if err != nil || live == nil {
		return item.Desired, err
	}
	return ignored.respect(ctx, item.Desired, live.Object)
}

// encode is for values that are made of decoded JSON, which cannot fail.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
