package pages

import (
	"cmp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

// deleteMode is how far a deletion goes.
type deleteMode string

const (
	cascade          deleteMode = "cascade"
	keepResources    deleteMode = "keep"
	force            deleteMode = "force"
	removeFinalizers deleteMode = "finalizers"
)

func (m deleteMode) forces() bool { return m == force || m == removeFinalizers }

// deleteRequest reads the form, and also returns the name that has to be typed.
func deleteRequest(v *visit) (req model.DeleteRequest, mode deleteMode, name string, err error) {
	mode, name = cmp.Or(deleteMode(v.form.Get("mode")), cascade), v.app.ID
	if !slices.Contains([]deleteMode{cascade, keepResources, force, removeFinalizers}, mode) {
		return req, mode, name, model.Errorf(model.Invalid, "there is no such way to delete")
	}
	req = model.DeleteRequest{KeepResources: mode == keepResources, Force: mode.forces(), RemoveFinalizers: mode == removeFinalizers}
	if key := v.form.Get("node"); key != "" {
		req.Resource, err = model.ParseRef(key)
		name = req.Resource.Name
	}
	return req, mode, name, err
}

func askDelete(v *visit) (templ.Component, error) {
	req, mode, name, err := deleteRequest(v)
	if err != nil {
		return nil, err
	}
	return views.Delete(deletePreview(v, req, mode, name)), nil
}

func deletePreview(v *visit, req model.DeleteRequest, mode deleteMode, name string) views.DeletePreview {
	path, verb := v.appPath("/delete", "node", v.form.Get("node")), cmp.Or(views.When(mode.forces(), "Force delete"), "Delete")
	ask := views.DeletePreview{
		Dialog: views.Dialog{
			Title: verb + " " + cmp.Or(views.When(!req.Resource.IsZero(), req.Resource.Short()), name),
			Post:  path, Reload: path, Submit: verb, Destroys: true, Name: name,
		},
	}
	preview, err := v.service.Operations.PreviewDelete(v.ctx, v.app.ID, req)
	ask.Modes = deleteModes(v, req.Resource, mode, preview)
	if err != nil {
		ask.Failure, ask.Blocked = model.Sentence(err.Error()), true
		return ask
	}
	ask.Digest, ask.Warnings, ask.Lists = preview.Digest, preview.Warnings, sortDeletion(preview.Steps)
	ask.Loss = model.Sentence(preview.Loss)
	return ask
}

// deleteModes offers force only where it was asked for, which is from a remedy. preview is that of the chosen mode, or nil.
func deleteModes(v *visit, ref model.Ref, chosen deleteMode, preview *model.Preview) []views.Choice {
	choice := func(mode deleteMode, label, hint string) views.Choice {
		return views.Choice{Name: "mode", Value: string(mode), Label: label, Hint: hint, Checked: mode == chosen, Denied: v.whyNoDelete(v.app, ref, mode.forces())}
	}
	switch {
	case chosen.forces():
		return []views.Choice{
			choice(removeFinalizers, "Remove the finalizers that block", "Ends now. What their controllers would have cleaned up is left behind."),
			choice(force, "Only stop waiting", "Deletes in the background and runs no hooks. An object that a finalizer holds stays."),
		}
	case !ref.IsZero():
		return []views.Choice{choice(cascade, "Delete it, and what it owns", "If git declares it, the next sync creates it again.")}
	}
	whole := "Delete the app and its resources"
	if chosen == cascade && preview != nil {
		with := func(action model.Action) int {
			return count(preview.Steps, func(step model.Step) bool { return step.Action == action })
		}
		whole += ": " + views.Number(with(model.ActionDelete)) + " to delete" + views.When(with(model.ActionKeep) > 0, ", "+views.Number(with(model.ActionKeep))+" kept")
	}
	return []views.Choice{
		choice(cascade, whole, "They are removed from the cluster, in an order that is safe."),
		choice(keepResources, "Delete the app, and keep its resources", "They go on running, and nothing syncs them any more."),
	}
}

// sortDeletion lists first what cannot be had back from git.
func sortDeletion(steps []model.Step) []views.StepList {
	lists := []views.StepList{
		{Title: "Finalizers to remove"}, {Title: "Volumes, namespaces and apps to delete"}, {Title: "To delete"}, {Title: "Hooks to run"}, {Title: "To keep"},
	}
	for _, step := range steps {
		at := 2
		switch {
		case step.Action == model.ActionKeep:
			at = 4
		case step.Action == model.ActionHook:
			at = 3
		case len(step.Finalizers) > 0:
			at = 0
		case slices.Contains([]string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "Application", "ApplicationSet"}, step.Ref.Kind):
			at = 1
		}
		lists[at].Steps = append(lists[at].Steps, step)
	}
	return lists
}

func submitDelete(v *visit) (outcome, error) {
	req, mode, name, err := deleteRequest(v)
	if err != nil {
		return outcome{}, err
	}
	if v.form.Get("confirm") != name {
		return outcome{}, model.Errorf(model.Invalid, "nothing was deleted: type %s to confirm", name)
	}
	confirmed := req
	confirmed.Digest, confirmed.ConfirmLoss = v.form.Get("digest"), v.flag("confirm-loss")
	if err := v.service.Operations.Delete(v.ctx, v.app.ID, confirmed); model.CodeOf(err) == model.Conflict {
		again := deletePreview(v, req, mode, name)
		again.Failure = model.Sentence(err.Error())
		return outcome{dialog: views.Delete(again)}, nil
	} else if err != nil {
		return outcome{}, err
	}
	if !req.Resource.IsZero() {
		// The app's page does not show the deletion of one object, so one that has not ended leads to its timeline.
		running, _ := v.service.History.Operations(v.ctx, store.Filter{App: v.app.ID, Phase: api.Running}) // The deletion stands without it.
		if at := slices.IndexFunc(running, func(op *model.Operation) bool { return op.Resource == req.Resource }); at >= 0 {
			return outcome{next: views.OperationPath(running[at].ID)}, nil
		}
	}
	return outcome{said: "Deleting " + name + "."}, nil
}

func askConfirm(v *visit) (templ.Component, error) { return views.Confirm(confirmation(v)), nil }

// confirmation lists what the running operation has yet to delete, with a digest of that operation and that list.
func confirmation(v *visit) views.Confirmation {
	ask := views.Confirmation{
		Dialog: views.Dialog{Title: "Confirm the deletion", Submit: "Delete them", Destroys: true, Post: v.appPath("/confirm")},
		Text:   "The operation on " + v.app.ID + " waits for a person to agree before it deletes anything more.",
	}
	if op := v.app.Operation; op.Running() {
		for _, step := range op.Steps() {
			if (step.Action == model.ActionPrune || step.Action == model.ActionDelete) && step.State != model.StepSucceeded {
				ask.Items = append(ask.Items, step.Ref.String())
			}
		}
		ask.Hidden = []views.Option{{Label: "digest", Value: views.Key(op.ID + " " + strings.Join(ask.Items, " "))}}
	}
	return ask
}

func submitConfirm(v *visit) (outcome, error) {
	if now, shown := confirmation(v), v.form.Get("digest"); shown != "" && len(now.Hidden) > 0 && now.Hidden[0].Value != shown {
		now.Failure = "What waits to be deleted has changed since it was shown, so nothing was confirmed."
		return outcome{dialog: views.Confirm(now)}, nil
	}
	return outcome{said: "Confirmed. The operation goes on."}, v.service.Operations.ConfirmDeletion(v.ctx, v.app.ID)
}
