package pages

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

const maxEvents = 200

func appPage(v *visit) (views.Page, error) {
	app := v.app
	page := views.AppPage{
		App:       app,
		Actions:   mainButtons(v),
		More:      menuButtons(v),
		Notes:     appNotes(v),
		Terminate: v.terminateButton(app, app.Operation),
		Related:   appRelations(v),
		Links:     appLinks(v),
	}
	if app.Trouble != nil {
		page.Stuck = &views.Stuck{
			Wait: app.Trouble, App: app.ID, Tone: views.TroubleTone(app), Waiting: app.Operation.Running(), Remedies: v.waysOut(app, app.Trouble.Cause),
		}
	}

	var tab string
	page.Tabs, tab = v.tabs(v.appPath(""), "tab", "Resources", "Diff", "History", "Events", "Settings")
	page.Tabs[1].Count = count(app.Object.Status.Resources, func(r api.ResourceStatus) bool { return r.Status == api.OutOfSync })
	switch tab {
	case "diff":
		page.Tab = views.DiffTab(trustOf(app), convert(load(v, "diffs", comparisonOf(app), longLife, func(ctx context.Context) ([]model.Diff, error) {
			return v.service.Resources.Diffs(ctx, app.ID)
		}), v.diffsView))
	case "history":
		page.Tab = views.HistoryTab(historyOf(v))
	case "events":
		page.Tab = views.EventsTab(app.ID, loadEvents(v, model.Ref{}))
	case "settings":
		page.Tab = settingsTab(v)
	default:
		roots := v.service.Resources.Tree(v.ctx, app.ID)
		page.Tab = views.ResourcesTab(drawTree(roots, treeViewOf(v)))
		if ref, err := model.ParseRef(v.form.Get("node")); err == nil {
			page.Drawer = drawerFor(v, ref, findNode(roots, ref))
		}
	}
	return views.Page{Title: app.ID, Body: views.App(page)}, nil
}

// comparison changes whenever an app has been compared again.
type comparison struct {
	object *api.Application
	at     time.Time
}

func comparisonOf(app *model.App) comparison { return comparison{app.Object, app.ComparedAt} }

func trustOf(app *model.App) views.Comparison {
	return views.Comparison{Doubt: service.Doubt(app), At: app.ComparedAt}
}

func (v *visit) diffsView(list []model.Diff) views.Diffs {
	return views.Diffs{List: list, Full: v.form.Get("full"), From: v.view}
}

// loadEvents are those of one object or, with no ref, of the whole app: warnings first, and the newest of each first.
func loadEvents(v *visit, ref model.Ref) views.Loaded[[]model.Event] {
	return load(v, "events", nil, shortLife, func(ctx context.Context) ([]model.Event, error) {
		events, err := v.service.Resources.Events(ctx, v.app.ID, ref)
		events = slices.SortedStableFunc(slices.Values(events), func(a, b model.Event) int {
			return cmp.Or(views.When(b.Warning, 1)-views.When(a.Warning, 1), b.Last.Compare(a.Last))
		})
		return events[:min(len(events), maxEvents)], err
	})
}

func mainButtons(v *visit) []views.Action {
	app := v.app
	buttons := []views.Action{
		{ID: "refresh", Label: "Refresh", Icon: "refresh", Post: v.appPath("/refresh")},
		{ID: "sync", Label: "Sync", Icon: "sync", Style: views.Primary, Dialog: v.appPath("/sync"), Denied: v.whyNoSync(app)},
	}
	if app.Argo != nil {
		adopt := views.Action{ID: "adopt", Label: "Adopt", Dialog: v.appPath("/adopt"), Denied: v.whyNot(service.Adopt.Permission, app)}
		buttons = slices.Insert(buttons, 0, adopt)
	}
	return buttons
}

func menuButtons(v *visit) []views.Action {
	app := v.app
	noEdit := v.whyNoChange(service.UpdateApp.Permission, app)
	buttons := []views.Action{
		{ID: "hard-refresh", Label: "Refresh, and render again", Icon: "refresh", Post: v.appPath("/refresh", "hard", "true")},
		{ID: "edit", Label: "Edit", Icon: "edit", Link: v.appPath("/edit"), Denied: noEdit},
	}
	switch {
	case app.Paused:
		buttons = append(buttons, v.resumeButton(app))
	case app.Object.Spec.AutoSync() != nil:
		buttons = append(buttons, views.Action{ID: "pause", Label: "Pause auto-sync", Icon: "pause", Post: v.appPath("/pause", "paused", "true"), Denied: v.whyNoChange(service.Pause.Permission, app)})
	}
	if app.Adopted {
		buttons = append(buttons, views.Action{ID: "release", Label: "Hand back to Argo CD", Icon: "undo", Dialog: v.appPath("/release"), Denied: v.whyNoChange(service.Release.Permission, app)})
	}
	return append(buttons, views.Action{
		ID: "delete", Label: "Delete app", Icon: "trash", Style: views.Danger, Dialog: v.appPath("/delete"), Denied: v.whyNoDelete(app, model.Ref{}, false),
	})
}

// appNotes are what the stuck panel does not already say.
func appNotes(v *visit) []views.Note {
	app := v.app
	notes := setNotes(v)
	if app.ReadOnly != "" && app.ReadOnly != v.service.System.Summary(v.ctx).ReadOnly {
		notes = append(notes, views.Note{Tone: views.Busy, Text: model.Sentence(app.ReadOnly)})
	}
	if app.AutoSyncHold != "" && (app.Trouble == nil || app.Paused && !offersResume(app.Trouble.Cause)) {
		notes = append(notes, views.Note{Tone: views.Idle, Text: model.Sentence(app.AutoSyncHold), Actions: views.When(app.Paused, []views.Action{v.resumeButton(app)})})
	}
	for _, condition := range app.Object.Status.Conditions {
		switch {
		case condition.Type.IsError() && app.Trouble == nil:
			notes = append(notes, views.Note{Tone: views.Bad, Text: condition.Message})
		case !condition.Type.IsError() && condition.Type != api.SyncHeldWarning:
			notes = append(notes, views.Note{Tone: views.Warn, Text: condition.Message})
		}
	}
	return notes[:min(len(notes), 5)]
}

// offersResume is true of a cause that is the hold itself, which then needs no note.
func offersResume(cause *model.Cause) bool {
	return cause != nil && slices.ContainsFunc(cause.Remedies, func(r model.Remedy) bool { return r.Action == model.RemedyResume })
}

// appLinks are the addresses that the app serves, those that its annotations name, and its deep links.
func appLinks(v *visit) (links []model.DeepLink) {
	app := v.app.Object
	for _, address := range app.Status.Summary.ExternalURLs {
		links = append(links, model.DeepLink{URL: address})
	}
	for _, key := range slices.Sorted(maps.Keys(app.Annotations)) {
		if strings.HasPrefix(key, "link.argocd.argoproj.io/") {
			links = append(links, model.DeepLink{URL: app.Annotations[key]})
		}
	}
	for i, link := range links {
		if title, address, titled := strings.Cut(link.URL, "|"); titled {
			links[i] = model.DeepLink{Title: title, URL: address}
		}
	}
	return append(links, deepLinks(v, "app", nil)...)
}

// deepLinks are those of the app, or of one of its live objects.
func deepLinks(v *visit, key string, object json.RawMessage) []model.DeepLink {
	return load(v, "links "+key, nil, longLife, func(ctx context.Context) ([]model.DeepLink, error) {
		return v.service.Settings.AppLinks(ctx, v.app.ID, object)
	}).Value
}

func appRelations(v *visit) []views.Relation {
	other := func(id string) views.Tab {
		_, err := v.service.Apps.Get(v.ctx, id)
		return views.Tab{Label: id, Path: views.When(err == nil, views.AppPath(id))}
	}
	var relations []views.Relation
	if set := v.app.Set; set != "" {
		visible := v.who.CanIn(auth.GetSet, v.app.Object.Spec.ProjectName(), set)
		relations = append(relations, views.Relation{Term: "Made by set", Others: []views.Tab{{Label: set, Path: views.When(visible, views.SetPath(set))}}})
	}
	if parent := other(v.app.Parent); parent.Path != "" {
		relations = append(relations, views.Relation{Term: "Declared by", Others: []views.Tab{parent}})
	}
	if len(v.app.DependsOn) > 0 {
		needs := views.Relation{Term: "Depends on"}
		for _, id := range v.app.DependsOn {
			needs.Others = append(needs.Others, other(id))
		}
		relations = append(relations, needs)
	}
	return relations
}

func settingsTab(v *visit) templ.Component {
	denied := v.whyNoChange(service.UpdateApp.Permission, v.app)
	tab := views.AppSettings{
		App:      v.app,
		Manifest: manifestOf(v.app.Object),
		Edit:     views.Action{ID: "edit-manifest", Label: "Edit", Icon: "edit", Link: v.appPath("/edit"), Denied: denied},
		Override: views.Action{ID: "add-override", Label: "Add", Icon: "plus", Dialog: v.appPath("/override"), Denied: denied},
	}
	if len(overrideTargets(v.app.Object)) == 0 {
		tab.Override.Denied = cmp.Or(denied, "Only a Helm or Kustomize source has anything to override.")
	}
	for _, o := range overridesOf(v.app.Object) {
		remove := v.appPath("/override", "target", o.target(), "name", o.name, "remove", "true")
		tab.Overrides = append(tab.Overrides, views.Override{
			Sort: overrideSorts[o.tool], Name: o.name, Value: o.value, Remove: views.Action{Label: "Remove", Post: remove, Denied: denied},
		})
	}
	return views.SettingsTab(tab)
}

// refreshTimeout ends the wait for an answer, not the comparison.
const refreshTimeout = 45 * time.Second

func refresh(v *visit) (outcome, error) {
	ctx, cancel := context.WithTimeout(v.ctx, refreshTimeout)
	defer cancel()
	return outcome{said: "Compared " + v.app.ID + " with git."}, compareNow(v, ctx, v.app.ID)
}

// compareNow fails if the comparison did, which the engine counts as a refresh that is done.
func compareNow(v *visit, ctx context.Context, id string) error {
	app, err := v.service.Apps.Refresh(ctx, id, v.flag("hard"))
	if err != nil {
		return err
	}
	if failure := app.ComparisonFailure(); failure != "" {
		return model.Errorf(model.Unavailable, "the comparison failed: %s", failure)
	}
	return nil
}

func terminate(v *visit) (outcome, error) {
	return outcome{said: "Told the operation to stop."}, v.service.Operations.Terminate(v.ctx, v.app.ID, v.form.Get("operation"))
}

func pause(v *visit) (outcome, error) {
	if v.flag("paused") {
		return outcome{said: "Auto-sync is paused."}, v.service.Operations.Pause(v.ctx, v.app.ID)
	}
	return outcome{said: "Auto-sync is on again."}, v.service.Operations.Resume(v.ctx, v.app.ID)
}
