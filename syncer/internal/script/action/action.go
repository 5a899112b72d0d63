// Package action lists and runs resource actions: Argo CD's bundled ones, and those in argocd-cm.
// Running one only says what is to change. It asks no cluster.
package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/script"
	"headway/syncer/model"
)

// Customization is the value of resource.customizations.actions for one kind.
type Customization struct {
	Discovery    string       `json:"discovery.lua"`
	Definitions  []Definition `json:"definitions"`
	MergeBuiltin bool         `json:"mergeBuiltinActions"`
	// Err is why the value cannot be read. The kind then has no actions, since it may have been meant to hide some.
	Err error `json:"-"`
}

// Definition is one action in argocd-cm.
type Definition struct {
	Name   string `json:"name"`
	Source string `json:"action.lua"`
}

// Catalog holds the customizations by "group/Kind", or "Kind" in the core group. A nil one has the bundled actions.
type Catalog map[string]Customization

// List returns the actions that obj has, disabled ones included, by name.
func (c Catalog) List(ctx context.Context, obj *unstructured.Unstructured) ([]model.OfferedAction, error) {
	bundled, err := c.listBundled(ctx, obj)
	if err != nil {
		return nil, err
	}
	return c.addCustom(ctx, obj, bundled)
}

// listBundled returns a map also with an error.
func (c Catalog) listBundled(ctx context.Context, obj *unstructured.Unstructured) (map[string]model.OfferedAction, error) {
	kind, offered := obj.GroupVersionKind().GroupKind(), map[string]model.OfferedAction{}
	custom, customized := c[script.Target(kind)]
	if bundled := script.BundledDiscovery(kind); bundled != nil && (!customized || custom.MergeBuiltin) {
		if err := discover(ctx, bundled, obj, offered); err != nil {
			return offered, model.Errorf(model.Invalid, "the bundled discovery.lua for %s failed: %w", script.Target(kind), err)
		}
	}
	return offered, nil
}

func (c Catalog) addCustom(ctx context.Context, obj *unstructured.Unstructured, offered map[string]model.OfferedAction) ([]model.OfferedAction, error) {
	target := script.Target(obj.GroupVersionKind().GroupKind())
	custom := c[target]
	if custom.Err != nil {
		return nil, model.Errorf(model.Invalid, "the actions for %s in argocd-cm cannot be read: %w", target, custom.Err)
	}
	if strings.TrimSpace(custom.Discovery) != "" {
		if err := discover(ctx, script.New(custom.Discovery), obj, offered); err != nil {
			return nil, model.Errorf(model.Invalid, "discovery.lua for %s in argocd-cm failed: %w", target, err)
		}
	}
	var actions []model.OfferedAction
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		action := offered[name]
		action.Custom = custom.definition(name) != nil
		actions = append(actions, action)
	}
	return actions, nil
}

// discover runs a discovery script, and puts what it offers over what is there.
func discover(ctx context.Context, s *script.Script, obj *unstructured.Unstructured, offered map[string]model.OfferedAction) error {
	data, err := s.Run(ctx, obj, nil)
	if err != nil || isEmpty(data) {
		return err
	}
	var entries map[string]json.RawMessage
	if json.Unmarshal(data, &entries) != nil {
		return errors.New("it must return a table of actions by name")
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var action model.OfferedAction
		if entry := entries[name]; !isEmpty(entry) && json.Unmarshal(entry, &action) != nil {
			return fmt.Errorf("the action %.60q must be a table, with disabled as a boolean, displayName as text and params as a list", name)
		}
		action.Name = model.ResourceAction(name)
		offered[name] = action
	}
	return nil
}

func isEmpty(table json.RawMessage) bool { return string(table) == "[]" }

func (c Customization) definition(name string) *script.Script {
	for _, definition := range c.Definitions {
		if definition.Name == name {
			return script.New(definition.Source)
		}
	}
	return nil
}

// Run returns the changes that an action asks for. As in Argo CD, an action runs even if no discovery script lists it.
// One that is listed as disabled is refused.
func (c Catalog) Run(ctx context.Context, obj *unstructured.Unstructured, name model.ResourceAction, params map[string]string) ([]Change, error) {
	listed, _ := c.listBundled(ctx, obj) // A bundled discovery that trips over an object keeps none of its actions from running in Argo CD.
	actions, err := c.addCustom(ctx, obj, listed)
	if err != nil {
		return nil, err
	}
	kind, object := obj.GroupVersionKind().GroupKind(), obj.GetKind()+" "+obj.GetName()
	s, bundled := c.find(kind, string(name))
	if s == nil {
		return nil, model.Errorf(model.Invalid, "%s has no action %q", object, name)
	}
	var offered model.OfferedAction
	if i := slices.IndexFunc(actions, func(a model.OfferedAction) bool { return a.Name == name }); i >= 0 {
		offered = actions[i]
	}
	if offered.Disabled {
		return nil, model.Errorf(model.Invalid, "the action %s is disabled for %s as it is now", name, object)
	}
	changes, err := run(ctx, s, obj, params)
	if err != nil {
		for _, param := range offered.Params {
			if _, given := params[param.Name]; !given {
				return nil, model.Errorf(model.Invalid, "the action %s failed without the parameter %s: %w", name, param.Name, err)
			}
		}
		return nil, model.Errorf(model.Invalid, "the action %s failed on %s: %w", name, object, err)
	}
	for i := range changes {
		changes[i].AnyName = bundled
	}
	return changes, nil
}

// find returns nil for an action that does not exist.
func (c Catalog) find(kind schema.GroupKind, name string) (s *script.Script, bundled bool) {
	if s := c[script.Target(kind)].definition(name); s != nil {
		return s, false
	}
	return script.BundledAction(kind, name), true
}
