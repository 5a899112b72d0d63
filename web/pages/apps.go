package pages

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

const (
	pageSize       = 50
	maxJumpResults = 8
	maxBanners     = 3
)

// state is a count above the list, and a filter.
type state struct {
	value, label string
	tone         views.Tone
	holds        func(*model.App) bool
}

var states = []state{
	{"", "All", "", func(*model.App) bool { return true }},
	{"attention", "Needs attention", views.Bad, func(app *model.App) bool { return app.Trouble != nil }},
	{"running", "Running", views.Busy, func(app *model.App) bool { return app.Operation.Running() }},
	{"failed", "Failed", views.Bad, func(app *model.App) bool { return app.SyncFailed && !app.Operation.Running() }},
	{"out-of-sync", "Out of sync", views.Warn, outOfSync},
}

var differs = state{"differs", "Differs from Argo CD", views.Warn, func(app *model.App) bool { return app.Argo != nil && app.Argo.Differs }}

func outOfSync(app *model.App) bool { return app.Object.Status.Sync.Status == api.OutOfSync }

// urgency sorts trouble first.
func urgency(app *model.App) int {
	switch {
	case views.TroubleTone(app) == views.Bad:
		return 0
	case app.Trouble != nil:
		return 1
	case app.Operation.Running():
		return 2
	case outOfSync(app):
		return 3
	}
	return 4
}

func clusterOf(app *model.App) string {
	return cmp.Or(app.ClusterName, app.Object.Spec.Destination.Name, api.Redact(app.Object.Spec.Destination.Server))
}

func sharedCause(app *model.App) string {
	if app.Trouble == nil || app.Trouble.Cause == nil {
		return ""
	}
	return app.Trouble.Cause.Shared
}

func appsPage(v *visit) (views.Page, error) {
	visible := v.service.Apps.Visible(v.ctx)
	list := views.AppList{
		Total: len(visible), Search: v.form.Get("q"), Project: v.form.Get("project"), Cluster: v.form.Get("cluster"),
		Projects: options("All projects", visible, func(app *model.App) string { return app.Object.Spec.ProjectName() }),
		Clusters: options("All clusters", visible, clusterOf),
		Shared:   banners(visible),
		Create:   views.Action{ID: "new-app", Label: "New app", Icon: "plus", Link: "/new", Denied: whyNoCreate(v, visible)},
	}
	if list.Total == 0 {
		list.Sample = sampleApp(v.service.Apps.Namespace())
		list.Hidden = !slices.ContainsFunc(projectNames(v, nil), func(project string) bool { return v.who.CanIn(auth.Get, project, "*") })
	}
	if narrowed := cmp.Or(v.form.Get("cause"), v.form.Get("repository")); narrowed != "" {
		list.Narrowed = &views.Tab{Label: narrowed, Path: v.here("cause", "", "repository", "", "page", "")}
	}

	matching := filterApps(v, visible)
	offered := states
	if slices.ContainsFunc(visible, func(app *model.App) bool { return app.Argo != nil }) {
		offered = append(slices.Clip(states), differs)
	}
	chosen := offered[max(slices.IndexFunc(offered, func(s state) bool { return s.value == v.form.Get("state") }), 0)]
	for _, s := range offered {
		tab := views.Tab{Label: s.label, Path: v.here("state", s.value, "page", ""), Current: s.value == chosen.value, Count: count(matching, s.holds)}
		list.Counts = append(list.Counts, views.AppCount{Tab: tab, Tone: s.tone})
	}

	var wanted []*model.App
	wanted, list.Pager = paged(v, byUrgency(matching, chosen.holds))
	shown := v.memory.keepOrder(wanted, visible)
	list.Moved = moves(shown, wanted)
	v.memory.shareable = list.Moved == 0
	for _, app := range shown {
		// This follows the app, and then reads it, so that no change is missed.
		if now, err := v.service.Apps.Get(v.ctx, app.ID); err == nil {
			app = now
		}
		bannered := slices.ContainsFunc(list.Shared, func(cause views.SharedCause) bool { return cause.Subject == sharedCause(app) })
		list.Rows = append(list.Rows, views.AppRow{App: app, Remedy: v.firstRemedy(app), Bannered: bannered})
	}
	return views.Page{Title: "Apps", Body: views.Apps(list)}, nil
}

func count[T any](all []T, holds func(T) bool) int {
	n := 0
	for _, item := range all {
		if holds(item) {
			n++
		}
	}
	return n
}

// filterApps keeps the apps that fit every filter but the state.
func filterApps(v *visit, apps []*model.App) []*model.App {
	words := strings.Fields(strings.ToLower(v.form.Get("q")))
	project, cluster, cause, repository := v.form.Get("project"), v.form.Get("cluster"), v.form.Get("cause"), v.form.Get("repository")
	users := map[string]bool{}
	if repository != "" {
		for _, repo := range v.service.System.Get(v.ctx).Repositories {
			for _, id := range views.When(repo.URL == repository, repo.Apps) {
				users[id] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(apps), func(app *model.App) bool {
		return project != "" && project != app.Object.Spec.ProjectName() ||
			cluster != "" && cluster != clusterOf(app) ||
			cause != "" && cause != sharedCause(app) ||
			repository != "" && !users[app.ID] ||
			len(words) > 0 && !hasWords(searchText(app), words)
	})
}

func searchText(app *model.App) string {
	fields := []string{app.ID, app.Object.Spec.ProjectName(), clusterOf(app), app.Object.Spec.Destination.Namespace}
	for key, value := range app.Object.Labels {
		fields = append(fields, key+"="+value)
	}
	return strings.Join(fields, " ")
}

// hasWords reports whether text holds each of the words, which are in lower case.
func hasWords(text string, words []string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// byUrgency keeps the order by name within each degree.
func byUrgency(apps []*model.App, holds func(*model.App) bool) []*model.App {
	var degrees [5][]*model.App
	for _, app := range apps {
		if holds(app) {
			degree := urgency(app)
			degrees[degree] = append(degrees[degree], app)
		}
	}
	return slices.Concat(degrees[:]...)
}

// keepOrder returns the rows that are on screen already, with their present state, so that none moves under the pointer.
// Only rows that can be added at the end come unasked.
func (m *memory) keepOrder(wanted, visible []*model.App) []*model.App {
	var shown []*model.App
	for _, id := range m.order {
		if at, ok := slices.BinarySearchFunc(visible, id, func(app *model.App, id string) int { return cmp.Compare(app.ID, id) }); ok {
			shown = append(shown, visible[at])
		}
	}
	for _, app := range wanted {
		if len(shown) < pageSize && !slices.Contains(shown, app) {
			shown = append(shown, app)
		}
	}
	m.order = m.order[:0]
	for _, app := range shown {
		m.order = append(m.order, app.ID)
	}
	return shown
}

// moves is the fewest rows that must come, go or move to turn one list into the other.
func moves(shown, wanted []*model.App) int {
	// The rows that may stay are the longest run whose places in wanted rise.
	var ends []int
	for _, app := range shown {
		place := slices.Index(wanted, app)
		if place < 0 {
			continue
		}
		if at, _ := slices.BinarySearch(ends, place); at < len(ends) {
			ends[at] = place
		} else {
			ends = append(ends, place)
		}
	}
	return max(len(shown), len(wanted)) - len(ends)
}

func options(all string, apps []*model.App, of func(*model.App) string) []views.Option {
	values := map[string]bool{}
	for _, app := range apps {
		values[of(app)] = true
	}
	delete(values, "")
	list := []views.Option{{Label: all}}
	for _, value := range slices.Sorted(maps.Keys(values)) {
		list = append(list, views.Option{Value: value, Label: value})
	}
	return list
}

// banners are the faults that hold up the most apps.
func banners(apps []*model.App) []views.SharedCause {
	causes := map[string]views.SharedCause{}
	for _, app := range apps {
		subject := sharedCause(app)
		if subject == "" {
			continue
		}
		cause, known := causes[subject]
		if !known || app.Trouble.Since.Before(cause.Since) {
			cause.Subject, cause.Summary, cause.Since = subject, app.Trouble.Cause.Summary, app.Trouble.Since
		}
		cause.Apps++
		causes[subject] = cause
	}
	maps.DeleteFunc(causes, func(_ string, cause views.SharedCause) bool { return cause.Apps < 2 })
	list := slices.SortedFunc(maps.Values(causes), func(a, b views.SharedCause) int {
		return cmp.Or(b.Apps-a.Apps, cmp.Compare(a.Subject, b.Subject))
	})
	return list[:min(len(list), maxBanners)]
}

// projectNames are the projects that the person knows of.
func projectNames(v *visit, visible []*model.App) []string {
	names := map[string]bool{api.DefaultProject: true}
	for _, project := range v.service.Projects.List(v.ctx) {
		names[project.Name] = true
	}
	for _, app := range visible {
		names[app.Object.Spec.ProjectName()] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func whyNoCreate(v *visit, visible []*model.App) string {
	if slices.ContainsFunc(projectNames(v, visible), func(project string) bool { return v.who.CanIn(auth.Create, project, "*") }) {
		return ""
	}
	return lacking(auth.Create)
}

func (p *Pages) serveJump(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	typed := strings.ToLower(strings.TrimSpace(v.form.Get("q")))
	words := strings.Fields(typed)
	found := byUrgency(v.service.Apps.Visible(v.ctx), func(app *model.App) bool { return hasWords(app.ID, words) })
	closeness := func(app *model.App) int {
		return views.When(app.ID == typed, 1) + views.When(strings.HasPrefix(app.ID, typed), 1)
	}
	slices.SortStableFunc(found, func(a, b *model.App) int { return closeness(b) - closeness(a) })
	v.write(w, http.StatusOK, v.bareFrame(), views.Partial("jump-results", views.JumpResults(found[:min(len(found), maxJumpResults)])))
}
