package service

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// mayCreate checks the name, and that the caller may create the set in its template's project.
func (s *Sets) mayCreate(ctx context.Context, set *api.ApplicationSet) error {
	project := set.Spec.Template.Spec.ProjectName()
	if err := checkName(&api.Application{ObjectMeta: set.ObjectMeta}); err != nil {
		return err
	}
	if !auth.From(ctx).CanIn(auth.CreateSet, project, s.apps.ID(set.Namespace, set.Name)) {
		return auth.Lacks(auth.CreateSet)
	}
	// Permissions go by the template's project, so they would say nothing of where such a set's apps go.
	if picksProjects(set) && !auth.From(ctx).CanIn(auth.Create, "*", "*") {
		return model.Errorf(model.Refused, "a set whose apps may be in another project than its template's: %w in every project", auth.Lacks(auth.Create))
	}
	return nil
}

// picksProjects reports whether a parameter or a generator's own template can choose the project.
func picksProjects(set *api.ApplicationSet) bool {
	project := set.Spec.Template.Spec.ProjectName()
	var names func(value any) bool
	names = func(value any) bool {
		switch value := value.(type) {
		case []any:
			return slices.ContainsFunc(value, names)
		case map[string]any:
			template, _ := value["template"].(map[string]any)
			spec, _ := template["spec"].(map[string]any)
			own, _ := spec["project"].(string)
			return own != "" && own != project || slices.ContainsFunc(slices.Collect(maps.Values(value)), names)
		}
		return false
	}
	return strings.Contains(project, "{{") || slices.ContainsFunc(set.Spec.Generators, func(generator api.JSON) bool {
		var value any
		return json.Unmarshal(generator.Raw, &value) != nil || names(value)
	})
}

// Generate returns the apps that a set would make. It needs the permission to create that set.
func (s *Sets) Generate(ctx context.Context, set *api.ApplicationSet) ([]*api.Application, error) {
	if err := s.mayCreate(ctx, set); err != nil {
		return nil, err
	}
	apps, err := s.engine.GenerateApps(ctx, set)
	for i, app := range apps {
		apps[i] = app.Masked()
	}
	return apps, err
}

// Save creates a set. The same one again succeeds, and a different one of that name needs upsert, and the permission to update it.
func (s *Sets) Save(ctx context.Context, set *api.ApplicationSet, upsert bool) (*api.ApplicationSet, error) {
	var (
		saved            *api.ApplicationSet
		created, changed bool
	)
	id, err := s.apps.ID(set.Namespace, set.Name), s.mayCreate(ctx, set)
	if err == nil {
		saved, created, err = s.engine.SaveSet(ctx, set, func(stored *api.ApplicationSet) error {
			before := stored.DeepCopy()
			stored.Spec = set.Spec
			mergeMetadata(&stored.ObjectMeta, &set.ObjectMeta)
			switch changed = !sameContent(before, stored); {
			case !auth.From(ctx).CanIn(auth.GetSet, before.Spec.Template.Spec.ProjectName(), id):
				return auth.ErrDenied
			case changed && !upsert:
				return model.ErrDiffers("ApplicationSet")
			case changed && !auth.From(ctx).CanIn(auth.UpdateSet, before.Spec.Template.Spec.ProjectName(), id):
				return auth.Lacks(auth.UpdateSet)
			}
			return nil
		})
	}
	if audited(ctx, change{action: "save-set", detail: "set " + id}, err) != nil {
		return nil, err
	}
	if created {
		s.apps.announce(ctx, api.ApplicationSetKind, saved, model.ReasonCreated, "created ApplicationSet")
	} else if changed {
		s.apps.announce(ctx, api.ApplicationSetKind, saved, model.ReasonUpdated, "updated ApplicationSet")
	}
	return s.apps.viewer(ctx).set(&model.Set{ID: id, Object: saved}).Object, nil
}

// sameContent is SameJSON, whatever the order of the keys in raw JSON.
func sameContent[T any](a, b T) bool {
	var plain [2]any
	for i, value := range []T{a, b} {
		data, err := json.Marshal(value)
		if err != nil || json.Unmarshal(data, &plain[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(plain[0], plain[1])
}

// Delete begins the deletion of a set, which takes its apps along.
func (s *Sets) Delete(ctx context.Context, id string) error {
	set, err := s.wholeSet(ctx, id)
	if err != nil {
		return audited(ctx, change{action: "delete-set", detail: "set " + id}, err)
	}
	return changeOther(ctx, "delete-set", "set "+id, auth.From(ctx).CanIn(auth.DeleteSet, set.Project(), id), auth.DeleteSet, func() error {
		err := s.engine.DeleteSet(ctx, id)
		if err == nil {
			s.apps.announce(ctx, api.ApplicationSetKind, set.Object, model.ReasonDeleted, "deleted ApplicationSet")
		}
		return err
	})
}
