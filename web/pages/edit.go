package pages

import (
	"cmp"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

func reviewNew(v *visit) (outcome, error) {
	app, err := appFromForm(v)
	if err != nil {
		return outcome{}, err
	}
	app.Namespace = cmp.Or(app.Namespace, v.service.Apps.Namespace())
	if id := app.ID(v.service.Apps.Namespace()); v.sees(id) {
		return outcome{}, model.Errorf(model.Conflict, "there is an app named %s already", id)
	}
	return reviewApp(v, views.Review{Dialog: views.Dialog{Title: "Create " + app.Name, Submit: "Create", Post: "/new/save"}}, "", app)
}

// reviewApp checks an app, and shows how it differs from before and what a sync would then do.
func reviewApp(v *visit, review views.Review, before string, app *api.Application) (outcome, error) {
	if err := v.service.Edits.Validate(v.ctx, app); err != nil {
		return outcome{}, err
	}
	ref := model.Ref{Group: "argoproj.io", Kind: applicationType.Kind, Name: app.Name}
	review.Wide, review.Manifest = true, manifestOf(app)
	review.Change = views.Diffs{List: []model.Diff{{Ref: ref, Before: before, After: review.Manifest}}, Full: ref.Key()}
	if outlook := v.service.Edits.Outlook(v.ctx, app); outlook != "" {
		review.Warnings = append(review.Warnings, outlook)
	}
	// An app may be saved before its directory exists, so a failed preview only warns.
	if preview, err := v.service.Edits.Preview(v.ctx, app); err != nil {
		review.Warnings = append(review.Warnings, "It cannot be synced as it is. "+model.Sentence(err.Error()))
		review.Submit += " anyway"
	} else {
		// Of a new app, only what it would write over is worth a diff.
		diffs := slices.DeleteFunc(slices.Clone(preview.Diffs), func(d model.Diff) bool { return before == "" && d.Before == "" })
		review.Plan = &views.Plan{Preview: preview, Diffs: views.Diffs{List: diffs}}
	}
	return outcome{dialog: views.ReviewDialog(review)}, nil
}

func submitNew(v *visit) (outcome, error) {
	app, err := parseManifest(v.form.Get("manifest"))
	if err != nil {
		return outcome{}, err
	}
	_, err = v.service.Edits.Create(v.ctx, app)
	return outcome{next: views.AppPath(app.ID(v.service.Apps.Namespace()))}, err
}

// undoWarnings say who will put an edit back.
func undoWarnings(v *visit) []string {
	parent := cmp.Or(views.When(v.sees(v.app.Parent), "The app "+v.app.Parent), "Another app")
	return slices.Concat(
		views.When(v.app.Set != "", []string{"The ApplicationSet " + v.app.Set + " makes this app, and will undo an edit unless it ignores that field. Change the ApplicationSet's template instead."}),
		views.When(v.app.Parent != "", []string{parent + " declares this one, and its next sync will undo an edit. Change the manifest in git instead."}),
	)
}

func editAppPage(v *visit) (views.Page, error) {
	manifest := manifestOf(v.app.Object)
	editor := views.Editor{App: v.app.ID, Post: v.appPath("/edit"), Manifest: manifest, Base: views.Key(manifest), Warnings: undoWarnings(v)}
	return views.Page{Title: "Edit " + v.app.ID, Body: views.EditorPage(editor)}, nil
}

// editedApp reads the manifest of the visit's app from the form.
func editedApp(v *visit) (*api.Application, error) {
	app, err := parseManifest(v.form.Get("manifest"))
	if err != nil {
		return nil, err
	}
	app.Namespace = cmp.Or(app.Namespace, v.app.Object.Namespace)
	if app.Name != v.app.Object.Name || app.Namespace != v.app.Object.Namespace {
		return nil, model.Errorf(model.Invalid, "an app cannot change its name or namespace: create a new app instead")
	}
	return app, nil
}

func unchangedSince(v *visit, app *api.Application) error {
	if views.Key(manifestOf(app)) != v.form.Get("base") {
		return model.Errorf(model.Conflict, "someone else has changed %s since you began, so nothing was saved: copy your edit, and reload the page", v.app.ID)
	}
	return nil
}

func reviewEdit(v *visit) (outcome, error) {
	app, err := editedApp(v)
	if err = cmp.Or(err, unchangedSince(v, v.app.Object)); err != nil {
		return outcome{}, err
	}
	return reviewChange(v, app)
}

func reviewChange(v *visit, app *api.Application) (outcome, error) {
	before := manifestOf(v.app.Object)
	if before == manifestOf(app) {
		return outcome{}, model.Errorf(model.Invalid, "this changes nothing")
	}
	ask := views.Dialog{Title: "Save " + v.app.ID, Submit: "Save", Post: v.appPath("/save")}
	return reviewApp(v, views.Review{Dialog: ask, Base: views.Key(before), Warnings: undoWarnings(v)}, before, app)
}

func submitEdit(v *visit) (outcome, error) {
	edited, err := editedApp(v)
	if err != nil {
		return outcome{}, err
	}
	_, err = v.service.Edits.Update(v.ctx, v.app.ID, func(app *api.Application) error {
		err := unchangedSince(v, app)
		overwrite(app, edited)
		return err
	})
	return outcome{next: v.appPath("", "tab", "settings")}, err
}
