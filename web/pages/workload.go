package pages

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
)

// actionWords are a workload action's button, its warning, and its outcome.
type actionWords struct{ label, effect, done string }

func wordsFor(action model.ResourceAction) actionWords {
	return cmp.Or(map[model.ResourceAction]actionWords{
		model.ActionRestart:   {"Restart", "Its pods are replaced, as its update strategy says. Nothing is deleted from the app.", "Restarting"},
		model.ActionScale:     {"Scale", "If git sets the number of replicas, the next sync puts it back.", "Scaled"},
		model.ActionPause:     {"Pause", "Changes to its pods are not rolled out until it is resumed.", "Paused"},
		model.ActionSuspend:   {"Suspend", "It starts nothing new until it is resumed.", "Suspended"},
		model.ActionResume:    {"Resume", "It carries on from where it was stopped.", "Resumed"},
		model.ActionCreateJob: {"Run now", "A Job is started from its template, outside the schedule.", "Started a Job from"},
	}[action], actionWords{string(action), "", "Changed"})
}

func (v *visit) askAct() (templ.Component, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return nil, err
	}
	detail, err := v.engine.Resource(v.ctx, v.app.ID, ref)
	if err != nil {
		return nil, err
	}
	action := model.ResourceAction(v.form.Get("action"))
	if !slices.Contains(detail.Actions, action) {
		return nil, model.Errorf(model.Invalid, "%s has no such action now", ref)
	}
	words := wordsFor(action)
	ask := views.Confirmation{Text: words.effect, Dialog: views.Dialog{
		Title: words.label + ": " + ref.Short(), Submit: words.label, Post: v.appPath("/act", "node", ref.Key(), "action", string(action)),
	}}
	if action == model.ActionScale {
		var live struct{ Spec struct{ Replicas int64 } }
		if err := json.Unmarshal(detail.Live, &live); err != nil {
			return nil, err
		}
		ask.Replicas = &live.Spec.Replicas
	}
	return views.Confirm(ask), nil
}

func (v *visit) act() (outcome, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return outcome{}, err
	}
	req := model.ActionRequest{Ref: ref, Action: model.ResourceAction(v.form.Get("action"))}
	if req.Action == model.ActionScale {
		replicas, err := strconv.ParseInt(v.form.Get("replicas"), 10, 32)
		if err != nil || replicas < 0 {
			return outcome{}, model.Errorf(model.Invalid, "the number of replicas must be a whole number, 0 or more")
		}
		req.Replicas = int32(replicas)
	}
	return outcome{said: wordsFor(req.Action).done + " " + ref.Short() + "."}, v.engine.Act(v.ctx, v.app.ID, req)
}
