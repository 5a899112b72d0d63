// Package generators turns an ApplicationSet into the Applications that it wants.
//
// Generators give parameters, and the template makes an app of each result. Whatever
// fails is reported beside what could still be made, so that one bad file stops no other
// app, and so that a caller can tell "no longer wanted" from "could not be read".
package generators

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// maxResults bounds a whole set, and each generator on the way, since a matrix multiplies.
const maxResults = 20000

// Environment is what generators read.
type Environment struct {
	Clusters []settings.Cluster
	// MissingCluster says why Clusters may lack one.
	MissingCluster   error
	VanishedClusters []settings.KnownCluster
	Params           settings.SetParams
	// Templates are the repo-creds Secrets, and Project is the one whose own may be used.
	Templates []settings.Repository
	Project   string
	// Open returns the files of a repository, with the credentials of Project.
	Open func(context.Context, source.Spec) (*source.Tree, error)
	// Secret, ConfigMap and List read from the control namespace.
	Secret    func(ctx context.Context, name string) (*corev1.Secret, error)
	ConfigMap func(ctx context.Context, name string) (*corev1.ConfigMap, error)
	List      func(context.Context, schema.GroupVersionResource) ([]*unstructured.Unstructured, error)
	// Tenant is set for a set in another namespace, and reads from there.
	Tenant *Namespace
}

// Namespace reads the objects that a set names.
type Namespace struct {
	Secret    func(ctx context.Context, name string) (*corev1.Secret, error)
	ConfigMap func(ctx context.Context, name string) (*corev1.ConfigMap, error)
}

func (w Environment) own() Namespace {
	if w.Tenant != nil {
		return *w.Tenant
	}
	return Namespace{Secret: w.Secret, ConfigMap: w.ConfigMap}
}

// Project returns the project whose credentials a set's generators may use.
// One that results choose has none to lend, as it would then choose who may read those results.
func Project(set *api.ApplicationSet) string {
	if strings.Contains(set.Spec.Template.Spec.Project, "{{") {
		return ""
	}
	return set.Spec.Template.Spec.ProjectName()
}

// Expansion is what a set wants.
type Expansion struct {
	// Apps are ordered by name, and no two have the same one.
	Apps       []App
	Generators []model.Generator
	// Failures are why Apps may lack something. While there is one, absence from Apps means nothing.
	Failures []Failure
	// Again is when the first answer that was used runs out. It is zero when none does.
	Again time.Time
	// VanishedCluster names a cluster Secret that has only just gone, and that may have given some of the apps.
	VanishedCluster string
}

// App is one generated Application.
type App struct {
	Object     *api.Application
	Parameters []api.Info
	// Err says why it must not be made.
	Err error
}

// Failure is a generator or a template that gave an error.
type Failure struct {
	// Template is false for a generator.
	Template bool
	Err      error
}

// Expander expands one set again and again. It remembers what plugins and
// git hosts' APIs have answered, and is not safe for concurrent use.
type Expander struct {
	answers map[string]*answer
}

// run is one expansion.
type run struct {
	env Environment
	set *api.ApplicationSet
	// known are the answers of the run before, and used those of this one.
	known, used     map[string]*answer
	again           time.Time
	held            int
	vanishedCluster string
}

// Expand runs the generators and fills in the template.
func (e *Expander) Expand(ctx context.Context, env Environment, set *api.ApplicationSet) *Expansion {
	if err := checkOptions(&set.Spec); err != nil {
		return &Expansion{Failures: []Failure{{Template: true, Err: err}}}
	}
	r := &run{env: env, set: set, known: e.answers, used: map[string]*answer{}}
	x := &Expansion{}
	for _, output := range r.runGenerators(ctx, x) {
		if err := r.makeApps(ctx, x, output); err != nil {
			x.Failures = append(x.Failures, Failure{Template: true, Err: err})
			break
		}
	}
	e.answers, x.Again, x.VanishedCluster = r.used, r.again, r.vanishedCluster
	x.Apps = refuseRepeats(x.Apps)
	return x
}

// Forget makes the next expansion ask again, except where a server has said to stay away.
func (e *Expander) Forget() {
	for key, answer := range e.answers {
		if _, limited := errors.AsType[*rateLimitError](answer.err); !limited {
			delete(e.answers, key)
		}
	}
}

// output is what one of the set's generators has given.
type output struct {
	generator generator
	results   []params
}

// runGenerators gives nothing for a set that is over the limit, before any template is rendered.
func (r *run) runGenerators(ctx context.Context, x *Expansion) []output {
	var outputs []output
	total := 0
	for i, raw := range r.set.Spec.Generators {
		g, err := parseGenerator(raw)
		var results []params
		if err == nil {
			results, err = r.generate(ctx, g, scope{})
		}
		summary := model.Generator{Kind: g.kind, Detail: g.describe(), Results: len(results)}
		if err != nil {
			summary.Error = err.Error()
			x.Failures = append(x.Failures, Failure{Err: fmt.Errorf("generator %d: %w", i+1, err)})
		}
		x.Generators, outputs = append(x.Generators, summary), append(outputs, output{g, results})
		if total += len(results); total > maxResults {
			err := fmt.Errorf("the generators give more than %d results together. Narrow them, or split the ApplicationSet", maxResults)
			x.Failures = slices.Insert(x.Failures, 0, Failure{Err: err})
			return nil
		}
	}
	return outputs
}

func (r *run) makeApps(ctx context.Context, x *Expansion, out output) error {
	both := map[string]any{"template": templateOf(r.set, out.generator), "templatePatch": r.set.Spec.TemplatePatch}
	return r.fillEach(ctx, both, out.results, func(i int, filled []byte, err error) {
		var app *api.Application
		if err == nil {
			app, err = r.application(filled)
		}
		if result := out.results[i]; err == nil {
			x.Apps = append(x.Apps, App{Object: app, Parameters: result.list()})
		} else {
			err = fmt.Errorf("the template fails for the result %s: %s", result.label(), strings.TrimPrefix(err.Error(), "template: "))
			x.Failures = append(x.Failures, Failure{Template: true, Err: err})
		}
	})
}

// refuseRepeats picks no winner among results of one name, as the app would change with their order.
func refuseRepeats(apps []App) []App {
	counts := map[string]int{}
	for _, app := range apps {
		counts[app.Object.Name]++
	}
	slices.SortStableFunc(apps, func(a, b App) int { return strings.Compare(a.Object.Name, b.Object.Name) })
	apps = slices.CompactFunc(apps, func(a, b App) bool { return a.Object.Name == b.Object.Name })
	for i, app := range apps {
		if count := counts[app.Object.Name]; count > 1 {
			apps[i].Err = fmt.Errorf("%d results give this name. Add a parameter to template.metadata.name that tells them apart", count)
		}
	}
	return apps
}

func (r *run) runAgainBy(at time.Time) {
	if r.again.IsZero() || at.Before(r.again) {
		r.again = at
	}
}
