package peers

import (
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Graph is the apps, by ID.
type Graph struct {
	ControlNamespace string
	// Find returns nil for an ID that is no app's.
	Find func(id string) *api.Application
}

// Of returns the IDs that an app's annotation names. A bare name is in the app's own namespace.
func (g Graph) Of(obj *api.Application) []string {
	var ids []string
	for _, name := range strings.Fields(strings.ReplaceAll(obj.Annotations[api.AnnotationDependsOn], ",", " ")) {
		var other api.Application
		other.Namespace, other.Name = obj.Namespace, name
		if namespace, name, ok := strings.Cut(name, "/"); ok {
			other.Namespace, other.Name = namespace, name
		}
		if id := other.ID(g.ControlNamespace); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Reach follows dependencies from an app. For each ID that it comes to, it returns the app that led there first.
func (g Graph) Reach(from *api.Application) map[string]string {
	via := map[string]string{}
	for queue := []*api.Application{from}; len(queue) > 0; queue = queue[1:] {
		for _, id := range g.Of(queue[0]) {
			if _, seen := via[id]; seen {
				continue
			}
			via[id] = queue[0].ID(g.ControlNamespace)
			if next := g.Find(id); next != nil {
				queue = append(queue, next)
			}
		}
	}
	return via
}

// Fault says what is wrong with an app's dependencies: a cycle through it, or a name that is no app.
func (g Graph) Fault(obj *api.Application) *model.Cause {
	self, via := obj.ID(g.ControlNamespace), g.Reach(obj)
	cause := &model.Cause{Code: string(api.DependencyError), Blocker: true}
	if last, cyclic := via[self]; cyclic {
		cycle := []string{self}
		for id := last; id != self; id = via[id] {
			cycle = append(cycle, id)
		}
		slices.Reverse(cycle)
		cause.Summary = api.AnnotationDependsOn + " forms a cycle: " + self + " > " + strings.Join(cycle, " > ")
		cause.Remedies = []model.Remedy{{Text: "Remove one of these dependencies."}}
		return cause
	}
	unknown := slices.DeleteFunc(g.Of(obj), func(id string) bool { return g.Find(id) != nil })
	if len(unknown) == 0 {
		return nil
	}
	cause.Summary = fmt.Sprintf("%s names %s, and there is no such app", api.AnnotationDependsOn, strings.ReplaceAll(strings.Join(unknown, " and "), "_", "/"))
	cause.Remedies = []model.Remedy{{Text: "Create the app, or correct the annotation. Write namespace/name for an app in another namespace."}}
	return cause
}
