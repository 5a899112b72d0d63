package branchplan

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// unknownError is a failure that says nothing of whether the merge would sync. Its text is Headway's own.
type unknownError struct{ error }

var errFork = unknownError{errors.New("a fork's revision is planned with nothing decrypted, no plugin, and no repository that the app does not read already")}

// fail gives the result the verdict that an error calls for.
func (found *result) fail(err error) {
	found.quiet, found.Verdict, found.Problem = false, model.PlanUnknown, model.Sentence(api.RedactText(err.Error()))
	if found.hidden != nil {
		found.Problem = found.hidden.Text(found.Problem)
	}
	rendering, isRender := errors.AsType[*render.Error](err)
	own, isOwn := errors.AsType[unknownError](err)
	switch {
	case isRender && rendering.Withheld:
		found.Problem, found.secrecy.ownWords = model.Sentence(errFork.Error()), true
	case isOwn:
		found.Problem, found.secrecy.ownWords = model.Sentence(own.Error()), true
	case application.IsOwnError(err):
		found.Verdict, found.refusedByProject = model.PlanRejected, model.IsInvalidSpec(err)
	}
}

// appPlanner plans one app.
type appPlanner struct {
	*run
	*result
	versions[api.Application]
	draft application.WhatIf
	// was is nil for an app that is created, or that did not render before.
	was, will *render.Result
}

func (r *run) planApp(ctx context.Context, found *result) error {
	v := found.target.app
	app := cmp.Or(v.after, v.before)
	found.Action, found.Project = actionOf(v), app.Spec.ProjectName()
	if v.before != nil && v.before.Spec.ProjectName() != found.Project {
		found.FormerProject = v.before.Spec.ProjectName()
	}
	p := &appPlanner{run: r, result: found, versions: v, draft: r.config.Apps.WhatIf(app)}
	defer p.draft.Close()
	if found.hidden = p.draft.Hidden(); found.target.by != nil && found.target.by.hidden != nil {
		found.hidden.Include(found.target.by.hidden)
	}
	_, exists := r.config.Apps.Registry.Find(found.Name)
	found.secrecy.name = found.secrecy.name && !exists
	defer p.weighSecrecy()

	if v.after == nil {
		found.quiet = !exists
		return p.planDeletion(ctx)
	}
	if changed, err := p.render(ctx); err != nil || !changed {
		found.quiet = err == nil
		return err
	}
	return p.planSync(ctx)
}

// render reports whether the manifests may differ.
func (p *appPlanner) render(ctx context.Context) (changed bool, err error) {
	sameSpec := p.before != nil && reflect.DeepEqual(p.before.Spec, p.after.Spec)
	permit := p.permit()
	var failed error
	if p.before != nil {
		p.was, failed = p.draft.RenderSide(ctx, application.Side{App: p.before, Substitute: p.merge.Before, Permit: permit})
		// An app that is not valid is none of the merge's doing.
		if sameSpec && (p.draft.Untouched(ctx, p.merge) || model.IsInvalidSpec(failed)) {
			return false, nil
		}
		if model.IsFault(failed) {
			return false, failed
		}
	}
	if p.will, err = p.draft.RenderSide(ctx, application.Side{App: p.after, Substitute: p.merge.After, Permit: permit}); err != nil {
		return false, err
	}
	if failed != nil {
		p.Warnings = append(p.Warnings, "The app does not render before the merge, so every object is shown as new.")
	}
	return true, nil
}

// permit is nil for a revision that is trusted. A fork may choose files, and must not choose where else they come from.
func (p *appPlanner) permit() func(url string) error {
	if p.trusted {
		return nil
	}
	var known []source.Spec
	if live, ok := p.config.Apps.Registry.Find(p.Name); ok {
		known = live.Reads()
	}
	return func(url string) error {
		if p.merge.In(url) {
			return nil
		}
		if !slices.ContainsFunc(known, func(spec source.Spec) bool { return spec.URL == url }) {
			return errFork
		}
		if p.settings.Repository(url, p.Project).Auth() != "" {
			p.secrecy.diffs = true // Those who read the plan may have no access to that repository.
		}
		return nil
	}
}

func (p *appPlanner) planSync(ctx context.Context) error {
	var was, wasPlain []*manifest.Manifest
	if p.was != nil {
		was, wasPlain = p.was.Manifests, p.was.Plain()
	}
	p.plainDiffs = diff.Between(wasPlain, p.will.Plain(), p.settings)
	// With no live values to keep, a chart's random ones differ at each render.
	if p.Diffs = p.plainDiffs; p.draft.Exposure()&render.LiveValues != 0 {
		p.Diffs = diff.Between(was, p.will.Manifests, p.settings)
	}
	moved := p.before == nil || p.before.Spec.Destination != p.after.Spec.Destination
	if len(p.Diffs) == 0 && !moved && p.FormerProject == "" {
		p.quiet = true
		return nil
	}
	for _, m := range slices.Concat(wasPlain, p.will.Plain()) {
		p.plain = append(p.plain, model.Ref{Group: m.Ref.Group, Kind: m.Ref.Kind, Namespace: m.Ref.Namespace, Name: cmp.Or(m.Ref.Name, m.GenerateName)})
	}
	defer p.mask()

	checked, err := p.draft.CheckSync(ctx, p.will)
	if err != nil {
		return err
	}
	p.pickSteps(checked, moved)
	p.warn(moved)
	return p.findChildren(was, checked.Steps)
}

// declares reports whether the identity in a manifest, which may lack its namespace, is that of a step.
func declares(declared, placed model.Ref) bool {
	if declared.Namespace == "" || placed.Namespace == "" {
		declared.Namespace = placed.Namespace
	}
	return declared == placed
}

// pickSteps leaves out what a sync would do with no merge too, such as undoing drift.
func (p *appPlanner) pickSteps(checked runner.Checked, all bool) {
	for _, step := range checked.Steps {
		changed := slices.ContainsFunc(p.Diffs, func(d model.Diff) bool { return declares(d.Ref, step.Ref) })
		switch {
		case step.Action == model.ActionHook && step.Phase == api.SyncFail && step.Cause == nil:
			continue
		case all || changed || step.Action == model.ActionHook || step.Action == model.ActionRecreate:
		case step.Cause != nil:
			step.Note = model.JoinNonEmpty(" ", "The merge does not change this object, which holds up every sync of the app.", step.Note)
		default:
			continue
		}
		p.Steps = append(p.Steps, step)
	}
	switch {
	case checked.Unchecked && checked.Rejection == nil:
		p.fail(unknownError{errors.New("the API server has not checked this plan, as Headway sends no dry run for an app that it only observes")})
	case checked.Unchecked:
		p.Verdict, p.Problem = model.PlanUnknown, model.Sentence("The API server could not check this plan: "+checked.Rejection.String())
	case checked.Rejection != nil:
		p.refusedByProject = runner.ByProject(checked.Rejection)
		if p.Verdict = model.PlanRejected; !slices.ContainsFunc(p.Steps, func(s model.Step) bool { return s.Cause != nil }) {
			p.Problem = model.Sentence(checked.Rejection.String())
		}
	}
}

func (p *appPlanner) warn(moved bool) {
	if !p.config.Apps.SyncsItself(p.after) && p.after.OwningSet() == "" {
		p.Warnings = append(p.Warnings, "The app does not sync by itself, so this happens at its next sync.")
	} else if live, ok := p.config.Apps.Registry.Find(p.Name); ok && live.Object().Annotations[api.AnnotationPaused] != "" {
		p.Warnings = append(p.Warnings, "Auto-sync is paused, so this happens once it is resumed.")
	}
	if moved && p.before != nil {
		p.Warnings = append(p.Warnings, "The app's destination changes.")
	}
}

// mask takes decrypted and looked-up values out of the diffs, and out of names too.
func (p *appPlanner) mask() {
	hide := p.hidden.Hider()
	for _, diffs := range []*[]model.Diff{&p.Diffs, &p.plainDiffs} {
		*diffs = slices.Clone(*diffs)
		for i, d := range *diffs {
			d = hide.Diff(d)
			if d.Ref.Name = hide.Text(d.Ref.Name); d.Ref.Group == api.GroupVersion.Group {
				d.Before, d.After = api.RedactText(d.Before), api.RedactText(d.After)
			}
			(*diffs)[i] = d
		}
	}
	for i := range p.Steps {
		step := &p.Steps[i]
		if step.Ref.Name = hide.Text(step.Ref.Name); step.Cause != nil {
			step.Cause = new(*step.Cause)
			step.Cause.Chain, step.Cause.Summary = nil, api.RedactText(step.Cause.Summary)
		}
	}
}

// childKey is false for an object that Headway would not run as an app or an ApplicationSet.
func (p *appPlanner) childKey(ref model.Ref) (key, bool) {
	apps, sets := p.config.Settings.AppNamespaces(), p.config.Settings.SetNamespaces()
	isSet := ref.GroupKind() == api.ApplicationSetKind.GroupKind() && sets.Has(ref.Namespace)
	return key{apps.ID(ref.Namespace, ref.Name), isSet}, isSet || plan.IsApplication(ref) && apps.Has(ref.Namespace)
}

func (p *appPlanner) findChildren(was []*manifest.Manifest, steps []model.Step) error {
	server, isControl, err := p.draft.Target()
	if p.server = server; !isControl {
		return err
	}
	for _, step := range steps {
		k, isChild := p.childKey(step.Ref)
		// A manifest that the API server rejects may not even decode.
		if !isChild || step.Action == model.ActionHook || step.Action == model.ActionKeep || step.Cause != nil ||
			!slices.ContainsFunc(p.Diffs, func(d model.Diff) bool { return declares(d.Ref, step.Ref) }) {
			continue
		}
		if k.isSet {
			p.children = append(p.children, p.childSet(p.result, k.id, declared[api.ApplicationSet](was, step.Ref), declared[api.ApplicationSet](p.will.Manifests, step.Ref)))
		} else {
			p.children = append(p.children, p.childApp(p.result, k.id, declared[api.Application](was, step.Ref), declared[api.Application](p.will.Manifests, step.Ref)))
		}
	}
	p.children = slices.DeleteFunc(p.children, func(t *target) bool {
		return t.app == versions[api.Application]{} && t.set == versions[api.ApplicationSet]{}
	})
	return nil
}

// declared is nil if the manifests lack the object.
func declared[T any](manifests []*manifest.Manifest, ref model.Ref) *T {
	at := slices.IndexFunc(manifests, func(m *manifest.Manifest) bool { return declares(m.Ref, ref) })
	if at < 0 {
		return nil
	}
	obj := manifests[at].Object()
	obj.SetNamespace(ref.Namespace)
	delete(obj.Object, "status")
	delete(obj.Object, "operation")
	typed, _ := control.Decode[T](obj) // Its step has the API server's rejection.
	return typed
}

func (p *appPlanner) planDeletion(ctx context.Context) error {
	if p.quiet {
		return nil
	}
	preview, err := p.draft.CheckDeletion(ctx)
	if err != nil {
		return err
	}
	p.Steps, p.Warnings = preview.Steps, preview.Warnings
	server, isControl, _ := p.draft.Target() // The preview warns of a destination that is not valid.
	p.server = server
	for i, step := range p.Steps {
		p.plain = append(p.plain, step.Ref)
		if step.Action == model.ActionKeep && step.Note == "" {
			p.Steps[i].Note = "The Application has no resources finalizer, so it stays."
		}
		switch k, isChild := p.childKey(step.Ref); {
		case !isChild || !isControl || step.Action != model.ActionDelete:
		case k.isSet:
			if child := p.childSet(p.result, k.id, nil, nil); child.set.before != nil {
				p.children = append(p.children, child)
			}
		default:
			if child := p.childApp(p.result, k.id, nil, nil); child.app.before != nil {
				p.children = append(p.children, child)
			}
		}
	}
	return nil
}
