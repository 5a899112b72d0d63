package pages

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
)

func setsPage(v *visit) (views.Page, error) {
	sets := v.service.Sets.Visible(v.ctx)
	calm := func(set *model.Set) int { return views.When(views.SetTone(set) == "", 1) }
	slices.SortStableFunc(sets, func(a, b *model.Set) int { return calm(a) - calm(b) })
	sets, pager := paged(v, sets)
	return views.Page{Title: "Sets", Body: views.Sets(sets, pager)}, nil
}

// paged returns the items of the page that the address asks for.
func paged[T any](v *visit, items []T) ([]T, views.Pager) {
	last := max((len(items)+pageSize-1)/pageSize, 1)
	number := min(max(v.number("page", 1), 1), last)
	from, to := (number-1)*pageSize, min(number*pageSize, len(items))
	return items[from:to], views.Pager{
		Range: views.Number(from+1) + "–" + views.Number(to) + " of " + views.Number(len(items)),
		Back:  views.Tab{Label: "Previous", Path: views.When(number > 1, v.here("page", strconv.Itoa(number-1)))},
		Ahead: views.Tab{Label: "Next", Path: views.When(number < last, v.here("page", strconv.Itoa(number+1)))},
	}
}

func findSet(v *visit) (*model.Set, error) {
	return v.service.Sets.Get(v.ctx, v.route.URLParam("set"))
}

func setPage(v *visit) (views.Page, error) {
	set, err := findSet(v)
	if err != nil {
		return views.Page{}, err
	}
	name, search := set.ID, strings.TrimSpace(v.form.Get("q"))
	page := views.SetPage{
		Set: set, Search: search, Idle: model.Sentence(set.ReadOnly),
		Refresh: views.Action{ID: "refresh", Label: "Refresh", Icon: "refresh", Post: views.SetPath(name) + "/refresh"},
	}
	if set.HeldDeletion != "" {
		page.Remedies = []views.Action{confirmSetButton(v, set)}
	}
	apps := slices.DeleteFunc(slices.Clone(set.Apps), func(app model.SetApp) bool { return !strings.Contains(app.Name, strings.ToLower(search)) })
	// Only what a set cannot settle by itself moves up, so that rows keep still during a rollout.
	rank := func(app model.SetApp) int {
		return views.When(app.Change != model.SetSkip && app.Change != model.SetHeld, 1)
	}
	slices.SortStableFunc(apps, func(a, b model.SetApp) int {
		return cmp.Or(rank(a)-rank(b), cmp.Or(a.Step, math.MaxInt32)-cmp.Or(b.Step, math.MaxInt32))
	})
	apps, page.Pager = paged(v, apps)
	for _, app := range apps {
		page.Rows = append(page.Rows, views.SetRow{SetApp: app, Linked: app.Exists && v.who.Sees(app.Project, app.Name)})
	}
	return views.Page{Title: name, Body: views.Set(page)}, nil
}

// setNotes say what an app's set has in store for it, such as the step that its sync waits for.
func setNotes(v *visit) []views.Note {
	if v.app.Set == "" {
		return nil
	}
	set, err := v.service.Sets.Get(v.ctx, v.app.Set)
	if err != nil {
		return nil
	}
	at := slices.IndexFunc(set.Apps, func(app model.SetApp) bool { return app.Name == v.app.ID })
	if at < 0 || set.Apps[at].Note == "" || set.Apps[at].Note == v.app.AutoSyncHold {
		return nil
	}
	return []views.Note{{
		Tone: views.Idle, Text: "The ApplicationSet " + v.app.Set + " says: " + model.Sentence(set.Apps[at].Note),
		Actions: []views.Action{{Label: "Open the ApplicationSet", Link: views.SetPath(v.app.Set)}},
	}}
}

func confirmSetButton(v *visit, set *model.Set) views.Action {
	button := views.Action{
		ID: "confirm-deletion", Label: "Delete " + views.Count(len(set.Held()), "app"), Icon: "trash", Style: views.Danger,
		Dialog: views.SetPath(set.ID) + "/confirm", Denied: model.Sentence(set.ReadOnly),
	}
	if err := v.service.Sets.MayConfirmDeletion(v.ctx, set); err != nil {
		button.Denied = model.Sentence(err.Error())
	}
	return button
}

func refreshSet(v *visit) (outcome, error) {
	return outcome{said: "The generators are running again."}, v.service.Sets.Refresh(v.ctx, v.route.URLParam("set"))
}

func askConfirmSet(v *visit) (templ.Component, error) {
	set, err := findSet(v)
	if err != nil {
		return nil, err
	}
	if set.HeldDeletion == "" {
		return nil, model.Errorf(model.Conflict, "the ApplicationSet holds no deletion")
	}
	var names []string
	for _, app := range set.Held() {
		names = append(names, app.Name)
	}
	name, apps := set.ID, views.Count(len(names), "app")
	text := "The ApplicationSet no longer generates these apps. Each is deleted together with its resources."
	if set.Object.Spec.SyncPolicy.PreserveResourcesOnDeletion && len(set.Object.Spec.Template.Metadata.Finalizers) == 0 {
		text = "The ApplicationSet no longer generates these apps. They are deleted, and their resources stay."
	}
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{Title: "Delete " + apps + " of " + name, Submit: "Delete " + apps, Destroys: true, Name: name, Post: views.SetPath(name) + "/confirm"},
		Text:   text, Items: names, Hidden: []views.Option{{Label: "code", Value: set.HeldDeletion}},
	}), nil
}

func confirmSet(v *visit) (outcome, error) {
	name := v.route.URLParam("set")
	if v.form.Get("confirm") != name {
		return outcome{}, model.Errorf(model.Invalid, "type the name of the ApplicationSet to confirm")
	}
	return outcome{said: "The deletion is confirmed."}, v.service.Sets.ConfirmDeletion(v.ctx, name, v.form.Get("code"))
}
