package pages

import (
	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
)

func askAdopt(v *visit) (templ.Component, error) {
	ask := views.Confirmation{
		Dialog: views.Dialog{Title: "Adopt " + v.app.ID, Submit: "Adopt", Post: v.appPath("/adopt"), Wide: true},
		Text:   "Argo CD stops syncing this app, and Headway takes over. Adopting restarts no pod and runs no hook, and you can hand the app back.",
	}
	if preview, err := v.service.Operations.PreviewAdopt(v.ctx, v.app.ID); err != nil {
		ask.Failure, ask.Blocked = model.Sentence(err.Error()), true
	} else {
		ask.Plan = planView(v, preview, "/adopt")
	}
	return views.Confirm(ask), nil
}

func adopt(v *visit) (outcome, error) {
	return outcome{said: "Headway now runs " + v.app.ID + "."}, v.service.Operations.Adopt(v.ctx, v.app.ID)
}

func askRelease(v *visit) (templ.Component, error) {
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{Title: "Hand " + v.app.ID + " back", Submit: "Hand back", Post: v.appPath("/release")},
		Text:   "Argo CD syncs this app again, and Headway only watches it. No pod is restarted.",
	}), nil
}

func release(v *visit) (outcome, error) {
	return outcome{said: "Handed " + v.app.ID + " back to Argo CD."}, v.service.Operations.Release(v.ctx, v.app.ID)
}
