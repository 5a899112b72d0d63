package pages

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

// maxPicks is how many of an app's objects a selective sync offers, those that are out of sync first.
const maxPicks = 300

// prunes follows the app's own policy until the person has chosen.
func prunes(v *visit) bool {
	if auto := v.app.Object.Spec.AutoSync(); auto != nil && !v.flag("chosen") {
		return auto.Prune
	}
	return v.flag("prune")
}

func formRefs(v *visit, name string) ([]model.Ref, error) {
	var refs []model.Ref
	for _, key := range v.form[name] {
		ref, err := model.ParseRef(key)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

func syncRequest(v *visit) (model.SyncRequest, error) {
	req := model.SyncRequest{Anyway: v.flag("anyway"), Sync: api.SyncOperation{Prune: prunes(v), DryRun: v.flag("dry-run")}}
	if force := (&api.SyncForce{Force: v.flag("force")}); v.flag("no-hooks") {
		req.Sync.SyncStrategy = &api.SyncStrategy{Apply: force}
	} else if force.Force {
		req.Sync.SyncStrategy = &api.SyncStrategy{Hook: force}
	}
	if v.flag("replace") {
		req.Sync.SyncOptions = append(slices.Clone(v.app.Object.Spec.Policy().SyncOptions), "Replace=true")
	}
	if text := v.form.Get("rollback"); text != "" {
		entry, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return req, model.Errorf(model.Invalid, "the entry to roll back to must be a number")
		}
		req.Rollback = &entry
	}
	only, err := formRefs(v, "only")
	if err != nil {
		return req, err
	}
	for _, ref := range only {
		req.Sync.Resources = append(req.Sync.Resources, api.SyncResource{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
	}
	if req.Regenerate, err = formRefs(v, "regenerate"); err != nil {
		return req, err
	}
	req.Recreate, err = formRefs(v, "recreate")
	return req, err
}

func askSync(v *visit) (templ.Component, error) {
	req, err := syncRequest(v)
	if err != nil {
		return nil, err
	}
	// A button's dialog opens at once, and asks for its plan by itself.
	return views.Sync(syncPreview(v, req, v.partial && !v.flag("chosen"))), nil
}

func syncPreview(v *visit, req model.SyncRequest, planLater bool) views.SyncPreview {
	verb, path := "Sync", v.appPath("/sync", "rollback", v.form.Get("rollback"))
	if req.Rollback != nil {
		verb = "Roll back"
	}
	option := func(name, label, hint string) views.Choice {
		return views.Choice{Name: name, Value: "true", Label: label, Hint: hint, Checked: v.flag(name)}
	}
	prune := option("prune", "Prune", "Delete what git no longer declares.")
	prune.Checked = req.Sync.Prune
	anyway := option("anyway", "Sync anyway", "Check each object just before its wave, not all before the first, and wait for no other app.")
	preview := views.SyncPreview{
		Dialog: views.Dialog{Title: verb + " " + v.app.ID, Submit: cmp.Or(views.When(req.Sync.DryRun, "Start the dry run"), verb), Post: path, Reload: path, Wide: true},
		Common: []views.Choice{prune},
		Options: []views.Choice{
			option("dry-run", "Dry run", "Ask the API server, and change nothing."),
			option("no-hooks", "Skip hooks", ""),
			option("force", "Force", "Delete and create an object whose update is refused."),
			option("replace", "Replace", "Overwrite each object, where a sync would merge."),
		},
		Resources: views.When(req.Rollback == nil, resourcePicks(v)),
	}

	if mustStop(v, req) {
		preview.Stops, preview.Submit = v.app.Operation.ID, "Terminate and roll back"
	}

	if req.Rollback != nil { // It runs no hooks.
		preview.Options = slices.DeleteFunc(preview.Options, func(c views.Choice) bool { return c.Name == "no-hooks" })
	}
	rejected := false
	recreatable := slices.Clone(req.Recreate)
	if planLater {
		preview.Pending, preview.Blocked = true, true
	} else if plan, err := v.service.Operations.PreviewSync(v.ctx, v.app.ID, req); err != nil {
		preview.Failure, preview.Blocked = model.Sentence(err.Error()), true
	} else {
		preview.Plan = planView(v, plan, "/sync")
		rejected = slices.ContainsFunc(plan.Steps, func(step model.Step) bool { return step.Cause != nil })
		recreatable = append(recreatable, recreateRemedies(plan)...)
	}
	slices.SortFunc(recreatable, model.Ref.Compare)
	for _, ref := range slices.Compact(recreatable) {
		preview.Common = append(preview.Common, views.Choice{
			Name: "recreate", Value: ref.Key(), Label: "Recreate " + ref.Short(), Checked: slices.Contains(req.Recreate, ref),
			Hint: "Delete it, and create it again." + views.When(ref.Is("apps", "StatefulSet"), " Its PVCs stay."),
		})
	}
	for _, ref := range req.Regenerate {
		preview.Common = append(preview.Common, views.Choice{Name: "regenerate", Value: ref.Key(), Label: "Regenerate " + ref.Short(), Checked: true})
		preview.Dangers = append(preview.Dangers, "The generated values of "+ref.Short()+", such as passwords and keys, are replaced, and the old ones are lost. "+
			"A database or another program that has stored an old one goes on expecting it, until you change it there too.")
	}
	if len(req.Regenerate) > 0 && !req.Sync.DryRun {
		preview.Submit, preview.Destroys = "Regenerate and "+strings.ToLower(preview.Submit), true
	}
	if rejected || req.Anyway {
		preview.Common = append(preview.Common, anyway)
	} else {
		preview.Options = append(preview.Options, anyway)
	}
	return preview
}

// mustStop reports whether req is a rollback that has to terminate an operation first.
func mustStop(v *visit, req model.SyncRequest) bool {
	return req.Rollback != nil && !req.Sync.DryRun && v.app.Operation.Running()
}

func recreateRemedies(plan *model.Preview) []model.Ref {
	var refs []model.Ref
	for _, step := range plan.Steps {
		if offers(step.Cause, model.RemedyRecreate) {
			refs = append(refs, step.Ref)
		}
	}
	return refs
}

// planView is a preview whose long diffs are loaded by asking for the same dialog again.
func planView(v *visit, preview *model.Preview, below string) *views.Plan {
	same := maps.Clone(v.form)
	same.Del("digest")
	diffs := views.Diffs{List: preview.Diffs, Full: v.form.Get("full"), From: v.appPath(below) + "?" + same.Encode(), InDialog: true}
	return &views.Plan{Preview: preview, Diffs: diffs}
}

func refOf(r api.ResourceStatus) model.Ref {
	return model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

func resourcePicks(v *visit) []views.Choice {
	var changed, synced []views.Choice
	for _, resource := range v.app.Object.Status.Resources {
		ref := refOf(resource)
		pick := views.Choice{Name: "only", Value: ref.Key(), Label: ref.Short(), Checked: slices.Contains(v.form["only"], ref.Key())}
		switch {
		case resource.Hook:
		case resource.Status == api.Synced:
			synced = append(synced, pick)
		default:
			pick.Hint = string(resource.Status)
			changed = append(changed, pick)
		}
	}
	picks := slices.Concat(changed, synced)
	return picks[:min(len(picks), maxPicks)]
}

func submitSync(v *visit) (outcome, error) {
	req, err := syncRequest(v)
	if err != nil {
		return outcome{}, err
	}
	stops := views.When(mustStop(v, req) && v.app.Operation.ID == v.form.Get("stop"), v.form.Get("stop"))
	confirmed := req
	confirmed.Digest = v.form.Get("digest")
	id, err := v.service.Operations.SyncInsteadOf(v.ctx, v.app.ID, stops, confirmed)
	switch {
	case model.CodeOf(err) == model.Conflict:
		preview := syncPreview(v, req, false)
		preview.Failure = model.Sentence(err.Error())
		return outcome{dialog: views.Sync(preview)}, nil
	case err != nil, req.Sync.DryRun:
		return outcome{next: views.OperationPath(id)}, err
	}
	// A quick one has ended already, and its push may have been announced before this answer is.
	if op, err := v.service.History.Operation(v.ctx, id); err == nil && !op.Running() {
		return outcome{said: views.Outcome(op) + ".", failed: op.Failed()}, nil
	}
	return outcome{said: cmp.Or(views.When(req.Rollback != nil, "Rolling back "), "Syncing ") + v.app.ID + "."}, nil
}

// regenerateButtons offer to regenerate the values that a chart generated for an object, if it has any.
func regenerateButtons(v *visit, ref model.Ref, detail *model.Detail) []views.Action {
	return views.When(len(detail.Generated) > 0, []views.Action{{
		ID: "regenerate", Label: "Regenerate values", Icon: "refresh", Dialog: v.appPath("/sync", "regenerate", ref.Key()), Denied: v.whyNoSync(v.app),
	}})
}
