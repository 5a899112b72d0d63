package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

const beingDeleted = "The app is being deleted."

func lacking(p auth.Permission) string { return fmt.Sprintf("This needs the permission %q.", p) }

// whyNot says why the person may not do something to an app. It is empty when they may.
func (v *visit) whyNot(p auth.Permission, app *model.App) string {
	return views.When(!v.who.CanApp(p, app), lacking(p))
}

func (v *visit) whyNoChange(p auth.Permission, app *model.App) string {
	return cmp.Or(v.whyNot(p, app), model.Sentence(app.ReadOnly))
}

func (v *visit) whyNoSync(app *model.App) string {
	return cmp.Or(
		v.whyNoChange(service.Sync.Permission, app),
		views.When(app.Deleting(), beingDeleted),
		views.When(app.Operation.Running(), "An operation is running. Wait for it, or terminate it."),
	)
}

// whyNoOvertaking is for a sync that may replace one which only waits for other apps.
func (v *visit) whyNoOvertaking(app *model.App) string {
	if app.Operation.AwaitsApps() {
		return v.whyNoChange(service.Sync.Permission, app)
	}
	return v.whyNoSync(app)
}

// whyNoDelete is for the whole app, or for one object if ref is set.
func (v *visit) whyNoDelete(app *model.App, ref model.Ref, force bool) (why string) {
	for _, p := range service.PermissionsToDelete(ref, force) {
		why = cmp.Or(why, v.whyNoChange(p, app))
	}
	return why
}

// terminateButton names the operation, so that a stale page stops no other. op may be nil.
func (v *visit) terminateButton(app *model.App, op *model.Operation) views.Action {
	return views.Action{
		ID: "terminate", Label: "Terminate", Icon: "stop", Style: views.Danger, Denied: v.whyNoChange(service.Terminate.Permission, app),
		Post: views.With(views.AppPath(app.ID)+"/terminate", "operation", cmp.Or(op, &model.Operation{}).ID),
	}
}

func (v *visit) resumeButton(app *model.App) views.Action {
	return views.Action{Label: "Resume auto-sync", Icon: "sync", Post: views.AppPath(app.ID) + "/pause", Denied: v.whyNoChange(service.Resume.Permission, app)}
}

func (v *visit) rollbackButton(app *model.App, entry int64) views.Action {
	return views.Action{
		Label: "Roll back", Icon: "undo",
		Denied: cmp.Or(v.whyNoChange(v.who.Rollback(), app), views.When(app.Deleting(), beingDeleted)),
		Dialog: views.With(views.AppPath(app.ID)+"/sync", "rollback", strconv.FormatInt(entry, 10)),
	}
}

// waysOut are the buttons for a cause of the whole app's trouble. What was deployed and does not come up can also be rolled back,
// and the System page has more on a fault that apps share.
func (v *visit) waysOut(app *model.App, cause *model.Cause) []views.Action {
	buttons := v.remedies(app, cause)
	health := app.Object.Status.Health.Status
	deployed := app.Operation.Running() || health == api.Degraded || health == api.Progressing && app.ComparisonFailure() == ""
	blocked := deployed && cause != nil && cause.Blocker && !app.Deleting() && app.ReadOnly == ""
	if entry, ok := lastGood(app); ok && blocked && !offers(cause, model.RemedyRollback) {
		buttons = append(buttons, v.rollbackButton(app, entry))
	}
	if cause != nil && cause.Shared != "" {
		buttons = append(buttons, views.Action{Label: "Open System", Link: "/system"})
	}
	return buttons
}

func offers(cause *model.Cause, action model.RemedyAction) bool {
	return cause != nil && slices.ContainsFunc(cause.Remedies, func(remedy model.Remedy) bool { return remedy.Action == action })
}

func (v *visit) remedies(app *model.App, cause *model.Cause) []views.Action {
	if cause == nil {
		return nil
	}
	var buttons []views.Action
	for _, remedy := range cause.Remedies {
		if owner, err := v.service.Apps.Get(v.ctx, ownerOf(remedy.Ref, cause, app.ID)); err == nil && remedy.Action != "" {
			button := v.remedy(owner, remedy)
			button.ID, button.Label = "", cmp.Or(remedy.Text, button.Label)
			buttons = append(buttons, button)
		}
	}
	return buttons
}

// firstRemedy is the button for a row of the list: one that asks first, or else one that changes nothing.
// One that stops or changes something at once is left to the app's page.
func (v *visit) firstRemedy(app *model.App) *views.Action {
	if app.Trouble == nil {
		return nil
	}
	buttons := v.waysOut(app, app.Trouble.Cause)
	for _, fits := range []func(views.Action) bool{
		func(button views.Action) bool { return button.Dialog != "" },
		func(button views.Action) bool { return button.Link != "" || strings.HasSuffix(button.Post, "/refresh") },
	} {
		if at := slices.IndexFunc(buttons, func(button views.Action) bool { return button.Denied == "" && fits(button) }); at >= 0 {
			return &buttons[at]
		}
	}
	return nil
}

// ownerOf is the app that has ref. It is another once the chain has gone on into that one.
func ownerOf(ref model.Ref, cause *model.Cause, app string) string {
	if ref.IsZero() {
		return app
	}
	for _, link := range cause.Chain {
		if link.Ref == ref {
			return cmp.Or(views.When(link.Ref.Kind != "Application", link.App), app)
		}
		app = cmp.Or(link.App, app)
	}
	return app
}

// remedy is the button that carries out a remedy. Whatever destroys something opens a dialog first.
func (v *visit) remedy(app *model.App, remedy model.Remedy) views.Action {
	key := views.When(!remedy.Ref.IsZero(), remedy.Ref.Key())
	path := func(below string, pairs ...string) string { return views.With(views.AppPath(app.ID)+below, pairs...) }
	sync := func(pairs ...string) views.Action {
		return views.Action{Icon: "sync", Dialog: path("/sync", pairs...), Denied: v.whyNoSync(app)}
	}
	remove := func(mode deleteMode) views.Action {
		return views.Action{
			Icon: "trash", Style: views.Danger, Dialog: path("/delete", "node", key, "mode", string(mode)),
			Denied: v.whyNoDelete(app, remedy.Ref, mode.forces()),
		}
	}
	switch remedy.Action {
	case model.RemedySync:
		return sync()
	case model.RemedySyncAnyway:
		return views.Action{Icon: "sync", Dialog: path("/sync", "anyway", "true"), Denied: v.whyNoOvertaking(app)}
	case model.RemedyRecreate:
		return sync("recreate", key)
	case model.RemedyRollback:
		entry, ok := lastGood(app)
		button := v.rollbackButton(app, entry)
		button.Denied = cmp.Or(views.When(!ok, "No earlier revision was deployed."), button.Denied)
		return button
	case model.RemedyTerminate:
		return v.terminateButton(app, app.Operation)
	case model.RemedyRefresh:
		return views.Action{Icon: "refresh", Post: path("/refresh")}
	case model.RemedyResume:
		return v.resumeButton(app)
	case model.RemedyConfirm:
		return views.Action{Icon: "trash", Style: views.Danger, Dialog: path("/confirm"), Denied: v.whyNoChange(service.PermissionToConfirm(app), app)}
	case model.RemedyDeleteResource, model.RemedyResumeDelete:
		return remove(cascade)
	case model.RemedyKeepResources:
		return remove(keepResources)
	case model.RemedyForceDelete:
		return remove(removeFinalizers)
	case model.RemedyLogs:
		return views.Action{Icon: "logs", Link: path("", "node", key, "pane", "logs"), Denied: v.whyNot(service.ReadLogs.Permission, app)}
	}
	return views.Action{Denied: "The dashboard has no button for this."}
}

// lastGood is the latest entry of the history that is not the release in trouble. Two of one commit differ by their overrides.
func lastGood(app *model.App) (int64, bool) {
	history := app.Object.Status.History
	if len(history) == 0 {
		return 0, false
	}
	latest, op := history[len(history)-1], app.Operation
	// A sync that has not succeeded, or that was of chosen objects, has no entry.
	if app.SyncFailed || op != nil && !op.DryRun && len(op.Revisions) > 0 && (op.Phase != api.Succeeded || op.Applied.Partial) {
		return latest.ID, true
	}
	for _, entry := range slices.Backward(history) {
		if !slices.Equal(entry.AllRevisions(), latest.AllRevisions()) || !service.SameJSON(entry.AllSources(), latest.AllSources()) {
			return entry.ID, true
		}
	}
	return 0, false
}
