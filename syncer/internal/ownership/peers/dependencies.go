package peers

import (
	"maps"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	// Deletions count as one while each follows another within deletionGap, for up to deletionWindow.
	deletionGap    = 3 * time.Second
	deletionWindow = time.Minute

	codeDependency = "Dependency"
	codeDependent  = "Dependent"
)

// graph sets unknown if it comes upon an app of which it is not known whether it exists.
func (f *Fleet) graph(unknown *bool) Graph {
	return Graph{ControlNamespace: f.Namespace, Find: func(id string) *api.Application {
		app, presence := f.App(id)
		*unknown = *unknown || presence == Unknown
		return app.Object
	}}
}

// DependsOn returns the IDs that an app's annotation names.
func (f *Fleet) DependsOn(app *api.Application) []string {
	return Graph{ControlNamespace: f.Namespace}.Of(app)
}

// CheckDependencies returns the IDs of all that an app depends on, directly or not, and what is known to be wrong with them.
func (f *Fleet) CheckDependencies(app *api.Application) (all []string, fault *model.Cause) {
	if app.Annotations[api.AnnotationDependsOn] == "" || app.DeletionTimestamp != nil {
		return nil, nil
	}
	unknown := false
	graph := f.graph(&unknown)
	if all, fault = slices.Sorted(maps.Keys(graph.Reach(app))), graph.Fault(app); unknown {
		return all, nil
	}
	return all, fault
}

// AwaitedDependency names the dependency that a sync must wait for, and prefers one that is in trouble. It is nil when there is none.
// Each is asked to read its repositories after since, as it may be Synced only for not having seen the commit that both share.
func (f *Fleet) AwaitedDependency(app *api.Application, since time.Time) (wait *model.Wait) {
	if _, fault := f.CheckDependencies(app); fault != nil {
		return &model.Wait{Reason: "The dependencies cannot be met", Next: "The sync starts when this is fixed.", Stalled: true, Cause: fault}
	}
	for _, id := range f.DependsOn(app) {
		other, presence := f.App(id)
		if presence != Present {
			return &model.Wait{Reason: "Waiting for app " + id, Cause: &model.Cause{Code: codeDependency, Summary: "it is not known yet"}}
		}
		if !other.ReadSince(since) {
			f.RefreshApp(id, since)
		} else if other.Ready() && other.Settled() {
			continue
		}
		if troubled := other.Explanation.Troubled; wait == nil || (troubled && !wait.Stalled) {
			wait = &model.Wait{
				Reason: "Waiting for app " + id, Next: "The sync starts when " + id + " is Synced and Healthy.",
				Stalled: troubled, Cause: causeIn(other, app, codeDependency),
			}
			if other.Ready() && !troubled && !other.Operating {
				wait.Cause.Summary = "it is being compared with its latest revision"
			}
		}
	}
	return wait
}

// causeIn goes on into another app, unless that is in another project, which those who see this app may have no permission for.
func causeIn(other App, app *api.Application, code string) *model.Cause {
	if other.Object.Spec.ProjectName() == app.Spec.ProjectName() {
		return other.Explanation.CauseWith(code)
	}
	return &model.Cause{Code: code, Chain: []model.Link{model.AppLink(other.ID)}, Summary: other.Explanation.Summary}
}

// AwaitedDependent holds a deletion, which began to wait at since, while an app that depends on this one is being deleted, or may be about to.
func (f *Fleet) AwaitedDependent(app *api.Application, since, now time.Time) *model.Wait {
	apps, err := f.Apps()
	if err != nil {
		return &model.Wait{Reason: "Waiting for the list of apps", Cause: &model.Cause{Code: codeDependent, Summary: err.Error()}}
	}
	id, dependencies := app.ID(f.Namespace), f.graph(new(bool)).Reach(app)
	nextMayFollow := func(other App) bool { return now.Sub(f.LastDeletion(other.Object.OwningSet())) < deletionGap }
	var staying *App
	for other := range apps {
		// In a cycle, each would wait for the other.
		if _, cyclic := dependencies[other.ID]; cyclic || !slices.Contains(f.DependsOn(other.Object), id) {
			continue
		}
		if other.Object.DeletionTimestamp != nil {
			return &model.Wait{
				Reason: "Waiting for app " + other.ID + " to be deleted", Next: "This app's objects go once " + other.ID + " has gone, as it depends on them.",
				Stalled: other.Explanation.Troubled, Cause: causeIn(other, app, codeDependent),
			}
		}
		if staying == nil || nextMayFollow(other) {
			staying = &other
		}
	}
	if waited := now.Sub(since); staying != nil && (waited < deletionGap || (waited < deletionWindow && nextMayFollow(*staying))) {
		return &model.Wait{Reason: "Waiting a moment, in case " + staying.ID + " is deleted too", Next: "If it is not, this deletion goes on."}
	}
	return nil
}

// DependencyWarnings say, for a preview, which apps a sync would wait for.
func (f *Fleet) DependencyWarnings(app *api.Application) []string {
	if _, fault := f.CheckDependencies(app); fault != nil {
		return []string{"The sync will wait: " + fault.Summary + "."}
	}
	var warnings []string
	for _, id := range f.DependsOn(app) {
		if other, presence := f.App(id); presence == Present && !other.Ready() {
			warnings = append(warnings, "The sync will wait for the app "+id+": "+strings.TrimSuffix(other.Explanation.Summary, ".")+".")
		}
	}
	return warnings
}
