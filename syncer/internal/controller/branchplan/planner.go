// Package branchplan says what merging a revision would do to every app: it merges in memory, renders the apps whose
// inputs that changes, follows parent apps and ApplicationSets, and puts each result to the preflight of a real sync.
// It writes nothing to any cluster, and changes nothing that the controllers remember.
package branchplan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const (
	timeout = 10 * time.Minute
	// mostAtOnce is how many plans are made at a time, and mostWaiting how many may wait for their turn.
	mostAtOnce, mostWaiting = 2, 32
	longestRevision         = 255
	// diffBytes is how much a plan holds of diffs.
	diffBytes = 16 << 20
)

// Config is all that a Planner is given.
type Config struct {
	Apps     *application.Controller
	Sets     *applicationset.Controller
	Settings *settingsfeed.Feed
	Sources  *source.Hub
	Watchdog *runtime.Watchdog
	// UntouchedElsewhere asks the other replicas for Untouched. The apps of one that does not answer are rendered here.
	UntouchedElsewhere func(context.Context, Branch) []string
}

// Branch is a merge as one replica has opened it.
type Branch struct {
	URL, Project, Revision, Base string
	// Commits are those of the head and the base.
	Commits [2]string
}

// Untouched returns the apps of this process that read the branch, and whose renders are known to stay.
func (p *Planner) Untouched(ctx context.Context, branch Branch) ([]string, error) {
	snapshot, err := p.config.Settings.Whole()
	if err != nil {
		return nil, err
	}
	watcher := p.config.Sources.Watch(func() {})
	defer watcher.Close()
	merge, err := openMerge(ctx, watcher, snapshot, branch)
	if err != nil || commitsOf(merge) != branch.Commits {
		return nil, err
	}
	return untouched(ctx, p.config.Apps, merge), nil
}

func commitsOf(merge *source.Merge) [2]string { return [2]string{merge.Head.ID, merge.Base.ID} }

func untouched(ctx context.Context, apps *application.Controller, merge *source.Merge) (ids []string) {
	for _, a := range apps.All() {
		if slices.ContainsFunc(a.Reads(), merge.Moves) && a.Untouched(ctx, merge) {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func openMerge(ctx context.Context, watcher *source.Watcher, snapshot *settings.Snapshot, branch Branch) (*source.Merge, error) {
	pass := watcher.Begin(source.Access{Owner: "a plan", Project: branch.Project, Settings: snapshot, Refresh: true})
	defer pass.End(false)
	return pass.Merge(ctx, branch.URL, branch.Revision, branch.Base)
}

// Planner is safe for concurrent use.
type Planner struct {
	config           Config
	admitted, making chan struct{}
}

// New returns a Planner.
func New(config Config) *Planner {
	return &Planner{config: config, admitted: make(chan struct{}, mostAtOnce+mostWaiting), making: make(chan struct{}, mostAtOnce)}
}

// Plan fails if it cannot even tell which apps the merge concerns. What goes wrong with one app is in its part of the plan.
func (p *Planner) Plan(ctx context.Context, req model.PlanRequest) (plan *model.Plan, err error) {
	if req.Repository == "" || req.Revision == "" {
		return nil, model.Errorf(model.Invalid, "a plan needs a repository and a revision")
	}
	if max(len(req.Revision), len(req.Base)) > longestRevision {
		return nil, model.Errorf(model.Invalid, "the name of a revision has at most %d characters", longestRevision)
	}
	select {
	case p.admitted <- struct{}{}:
		defer func() { <-p.admitted }()
	default:
		return nil, model.Errorf(model.Unavailable, "too many plans are being made; try again")
	}
	select {
	case p.making <- struct{}{}:
		defer func() { <-p.making }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err = p.config.Watchdog.Do(ctx, "a plan", "planning a merge", timeout, func(ctx context.Context) (err error) {
		plan, err = p.plan(ctx, req)
		return cmp.Or(err, context.Cause(ctx))
	})
	return plan, err
}

func (p *Planner) plan(ctx context.Context, req model.PlanRequest) (*model.Plan, error) {
	snapshot, err := p.config.Settings.Whole()
	if err = cmp.Or(err, p.config.Apps.Listed()); err != nil {
		return nil, err
	}
	if !p.config.Sets.Tried() {
		return nil, model.Errorf(model.Unavailable, "Headway has not yet listed the ApplicationSets")
	}
	r := &run{config: &p.config, req: req, settings: snapshot}
	watcher := p.config.Sources.Watch(func() {})
	defer watcher.Close()
	url, err := r.openMerge(ctx, watcher)
	if err != nil {
		return nil, err
	}

	m := r.merge
	r.branch.Commits = commitsOf(m)
	r.trusted = m.Own && !req.Untrusted
	plan := &model.Plan{Repository: api.Redact(url), Head: m.Head, Branch: m.Branch, Base: m.Base, MergeBase: m.MergeBase, Untrusted: !r.trusted, Apps: []model.AppPlan{}}
	if len(m.Conflicts) > 0 {
		plan.Unknowns = append(plan.Unknowns, fmt.Sprintf("Both sides have changed %s, in ways that do not merge. The plan takes the revision's version. Merge %s into it, or rebase it.",
			listed(m.Conflicts), m.Branch))
	}
	if !m.Empty() {
		results, unsettled := r.settle(ctx)
		if unsettled != nil {
			plan.Unknowns = append(plan.Unknowns, model.Sentence(unsettled.Error()))
		}
		r.report(plan, results)
	}
	plan.Judge()
	return plan, nil
}

func listed(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// run is the making of one plan.
type run struct {
	config   *Config
	req      model.PlanRequest
	settings *settings.Snapshot
	branch   Branch
	merge    *source.Merge
	// trusted means that only those who can push to the repository have written the revision.
	trusted bool
}

func (r *run) shows(app model.AppPlan) bool {
	inProject := r.req.Project == "" || (app.Project == r.req.Project && cmp.Or(app.FormerProject, app.Project) == r.req.Project)
	return inProject && (r.req.Sees == nil || r.req.Sees(app))
}

// openMerge reads the repository as one of the caller's apps does, and never at an address that the caller gave. It returns that app's URL.
func (r *run) openMerge(ctx context.Context, watcher *source.Watcher) (url string, err error) {
	type way struct{ url, project string }
	ways, same := map[way]bool{}, map[string]bool{}
	add := func(url string, user model.AppPlan) {
		if _, known := same[url]; !known {
			same[url] = source.SameRepository(url, r.req.Repository)
		}
		if w := (way{url, user.Project}); same[url] && !ways[w] && r.shows(user) {
			ways[w] = true
		}
	}
	for _, a := range r.config.Apps.Members() {
		for _, spec := range a.Reads() {
			if spec.Protocol == source.Git {
				add(spec.URL, model.AppPlan{Name: a.ID, Project: a.Object().Spec.ProjectName()})
			}
		}
	}
	for _, s := range r.config.Sets.All() {
		set := s.Peer().Object
		for _, url := range generators.Repositories(set.Spec.Generators) {
			add(url, model.AppPlan{Name: s.ID, IsSet: true, Project: generators.Project(set)})
		}
	}
	if len(ways) == 0 {
		return "", model.Errorf(model.NotFound, "no app or ApplicationSet that you may see uses the repository %s", api.Redact(r.req.Repository))
	}

	const mostTries = 3
	sorted := slices.SortedFunc(maps.Keys(ways), func(a, b way) int { return cmp.Or(cmp.Compare(a.url, b.url), cmp.Compare(a.project, b.project)) })
	for _, w := range sorted[:min(len(sorted), mostTries)] {
		r.branch = Branch{URL: w.url, Project: w.project, Revision: r.req.Revision, Base: r.req.Base}
		if r.merge, err = openMerge(ctx, watcher, r.settings, r.branch); !model.IsFault(err) {
			return w.url, err
		}
	}
	return "", err
}

// report puts the results that the caller may see into the plan, those with trouble first.
func (r *run) report(plan *model.Plan, results []*result) {
	relate(results)
	order := map[model.PlanVerdict]int{model.PlanRejected: 0, model.PlanUnknown: 1, model.PlanSyncs: 2}
	slices.SortFunc(results, func(a, b *result) int { return cmp.Or(order[a.Verdict]-order[b.Verdict], cmp.Compare(a.Name, b.Name)) })
	room := diffBytes
	for _, found := range results {
		if !r.shows(found.AppPlan) {
			plan.Hidden++
			continue
		}
		app := found.AppPlan
		if by := found.target.by; by != nil && r.shows(by.AppPlan) && (!r.req.Public || !by.secrecy.name) {
			app.Through = by.Name
		}
		if r.req.Public {
			app = found.public(app)
		}
		for i, diff := range app.Diffs {
			if room -= len(diff.Before) + len(diff.After); room < 0 {
				app.Diffs, app.Warnings = app.Diffs[:i], append(app.Warnings, "The plan is too large to hold all of this app's diffs.")
				break
			}
		}
		plan.Apps = append(plan.Apps, app)
	}
}
