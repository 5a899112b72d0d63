package pages

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/a-h/templ"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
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
	return outcome{said: "Ran " + string(req.Action) + " on " + ref.Short() + "."}, v.service.Resources.Act(v.ctx, v.app.ID, req)
}
