package pages

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

// actionWords are a resource action's button, and what its dialog says of it.
type actionWords struct{ label, effect string }

// workloadWords are for the bundled actions on Kubernetes' own workloads.
var workloadWords = map[model.ResourceAction]actionWords{
	"restart":    {"Restart", "Its pods are replaced, as its update strategy says. Nothing is deleted from the app."},
	"scale":      {"Scale", "If git sets the number of replicas, the next sync puts it back."},
	"pause":      {"Pause", "Changes to its pods are not rolled out until it is resumed."},
	"suspend":    {"Suspend", "It starts nothing new until it is resumed."},
	"resume":     {"Resume", "It carries on from where it was stopped."},
	"create-job": {"Run now", "A Job is started from its template, outside the schedule."},
	"terminate":  {"Terminate", "Its pods are stopped, and it ends as failed."},
}

func wordsFor(ref model.Ref, action model.OfferedAction) actionWords {
	if words, ok := workloadWords[action.Name]; ok && !action.Custom && (ref.Group == "apps" || ref.Group == "batch") {
		return words
	}
	origin := "comes with Argo CD"
	if action.Custom {
		origin = "is defined in argocd-cm"
	}
	return actionWords{
		label:  cmp.Or(action.DisplayName, labelOf(string(action.Name))),
		effect: "The action " + string(action.Name) + " " + origin + ", and changes the cluster at once. If git sets a field that it changes, the next sync puts that back.",
	}
}

// labelOf turns "promote-full" into "Promote full".
func labelOf(name string) string {
	letters := []rune(strings.ReplaceAll(name, "-", " "))
	if len(letters) > 0 {
		letters[0] = unicode.ToUpper(letters[0])
	}
	return string(letters)
}

func actionButton(v *visit, ref model.Ref, action model.OfferedAction) views.Action {
	return views.Action{
		ID: "act-" + string(action.Name), Label: wordsFor(ref, action).label,
		Denied: cmp.Or(v.whyNoChange(auth.RunAction(ref, action.Name), v.app), views.When(action.Disabled, "This does not apply to the object as it is now.")),
		Dialog: v.appPath("/act", "node", ref.Key(), "action", string(action.Name)),
	}
}

// chosenAction returns the action that the form names, if the object offers it now.
func chosenAction(v *visit) (*model.Detail, model.OfferedAction, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return nil, model.OfferedAction{}, err
	}
	detail, err := v.service.Resources.Resource(v.ctx, v.app.ID, ref)
	if err != nil {
		return nil, model.OfferedAction{}, err
	}
	at := slices.IndexFunc(detail.Actions, func(a model.OfferedAction) bool { return string(a.Name) == v.form.Get("action") && !a.Disabled })
	if at < 0 {
		return nil, model.OfferedAction{}, cmp.Or(detail.ActionsErr, model.Errorf(model.Invalid, "%s has no such action now", ref))
	}
	return detail, detail.Actions[at], nil
}

// paramPrefix keeps the fields of an action's parameters apart from the form's own.
const paramPrefix = "param."

func askAct(v *visit) (templ.Component, error) {
	detail, action, err := chosenAction(v)
	if err != nil {
		return nil, err
	}
	ref := detail.Node.Ref
	words := wordsFor(ref, action)
	ask := views.ActionDialog{Text: words.effect, Dialog: views.Dialog{
		Title: words.label + ": " + ref.Short(), Submit: words.label, Post: v.appPath("/act", "node", ref.Key(), "action", string(action.Name)),
	}}
	if healed(v.app, detail, action) {
		ask.Warning = "Self-heal is on. If this changes a field that git sets, it is undone at once."
		if action.Name == "scale" {
			ask.Warning = "Self-heal is on, and git sets the number of replicas, so this is undone at once."
		}
		ask.Pause = []views.Choice{{
			Name: "pause", Value: "true", Label: "Pause auto-sync first", Hint: "It stays paused until someone resumes it.", Denied: v.whyNoChange(service.Pause.Permission, v.app),
		}}
	}
	for _, param := range action.Params {
		field := views.ActionField{Name: paramPrefix + param.Name, Label: labelOf(param.Name)}
		if param.Name == "replicas" && !action.Custom {
			var live struct{ Spec struct{ Replicas *int64 } }
			if field.Count = true; json.Unmarshal(detail.Live, &live) == nil && live.Spec.Replicas != nil {
				field.Value = strconv.FormatInt(*live.Spec.Replicas, 10)
			}
		}
		ask.Fields = append(ask.Fields, field)
	}
	return views.AskAction(ask), nil
}

// healed reports whether self-heal may undo an action. Those that only add to an object are safe from it.
func healed(app *model.App, detail *model.Detail, action model.OfferedAction) bool {
	if auto := app.Object.Spec.AutoSync(); auto == nil || !auto.SelfHeal || app.Paused || detail.Desired == nil {
		return false
	}
	if action.Name == "scale" && !action.Custom {
		var desired struct{ Spec struct{ Replicas *int64 } }
		return json.Unmarshal(detail.Desired, &desired) == nil && desired.Spec.Replicas != nil
	}
	return action.Custom || action.Name != "restart" && action.Name != "create-job"
}

func submitAction(v *visit) (outcome, error) {
	ref, err := model.ParseRef(v.form.Get("node"))
	if err != nil {
		return outcome{}, err
	}
	req := model.ActionRequest{Ref: ref, Action: model.ResourceAction(v.form.Get("action")), Params: map[string]string{}}
	for field := range v.form {
		if name, ok := strings.CutPrefix(field, paramPrefix); ok {
			req.Params[name] = v.form.Get(field)
		}
	}
	said := "Ran " + string(req.Action) + " on " + ref.Short() + "."
	if !v.flag("pause") {
		return outcome{said: said}, v.service.Resources.Act(v.ctx, v.app.ID, req)
	}
	if err := v.service.Operations.Pause(v.ctx, v.app.ID); err != nil {
		return outcome{}, err
	}
	if err := v.service.Resources.Act(v.ctx, v.app.ID, req); err != nil {
		return outcome{}, fmt.Errorf("auto-sync is paused, but the action failed: %w", err)
	}
	return outcome{said: said + " Auto-sync is paused."}, nil
}
