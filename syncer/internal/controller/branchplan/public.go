package branchplan

import (
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/render"
	"headway/syncer/model"
	"headway/syncer/plantext"
)

// secrecy says which parts of a result may rest on a secret. Masking finds a value that was copied, and not one that a
// template has encoded or cut up. So a plan that others will read leaves those parts out.
type secrecy struct {
	// name is that of an app which does not exist yet.
	name bool
	// diffs covers the manifests, and the names of the objects.
	diffs bool
	// live marks manifests that have values from the cluster. Those that were rendered without them can be shown.
	live bool
	// text is what the API server says, which may quote a live object.
	text bool
	// ownWords marks a Problem that quotes nothing.
	ownWords bool
}

// inherited is for the apps that a result declares.
func (s secrecy) inherited() secrecy {
	secret := s.diffs || s.live
	return secrecy{name: secret, diffs: secret, text: secret}
}

func (p *appPlanner) weighSecrecy() {
	exposure, s := p.draft.Exposure(), &p.secrecy
	// In a directory of manifests nothing can move a decrypted value, so the masks are exact.
	plainFiles := p.will != nil && !slices.ContainsFunc([]*render.Result{p.was, p.will}, func(r *render.Result) bool {
		return r != nil && slices.ContainsFunc(r.Types, func(t api.SourceType) bool { return t != api.SourceDirectory })
	})
	s.diffs = s.diffs || exposure&render.Plugin != 0 || exposure&render.Decrypted != 0 && !plainFiles
	s.live = exposure&render.LiveValues != 0
	s.text = s.text || s.diffs || exposure != 0 || p.hidden.Hider() != nil || !p.trusted && p.will != nil
}

const notShown = "The details may rest on secrets, and are only shown in Headway."

// public returns as much of the result's plan as those may read who have no access to Headway.
func (found *result) public(app model.AppPlan) model.AppPlan {
	s := found.secrecy
	if s.name {
		app.Name, app.Project, app.FormerProject = "(not shown)", "", ""
	}
	if s.text && !s.ownWords && app.Problem != "" {
		app.Problem = notShown
	}
	if s.diffs {
		if len(app.Steps) > 0 {
			app.Warnings = []string{model.Sentence(plantext.Tally(app.Steps)) + " " + notShown}
		}
		app.Steps, app.Diffs = nil, nil
		return app
	}

	if s.live {
		app.Diffs = slices.DeleteFunc(slices.Clone(found.plainDiffs), func(plain model.Diff) bool {
			return !slices.ContainsFunc(found.Diffs, func(d model.Diff) bool { return d.Ref == plain.Ref })
		})
		app.Steps = slices.DeleteFunc(slices.Clone(app.Steps), func(step model.Step) bool {
			return !slices.ContainsFunc(found.plain, func(ref model.Ref) bool { return declares(ref, step.Ref) && found.placesPlainly(ref, step.Ref) })
		})
		if len(app.Steps) < len(found.Steps) || len(app.Diffs) < len(found.Diffs) {
			app.Warnings = append(slices.Clone(app.Warnings), "Some objects depend on values from the cluster, and are only shown in Headway.")
		}
	}
	app.Steps = slices.Clone(app.Steps)
	for i := range app.Steps {
		step := &app.Steps[i]
		if step.Images, step.Evidence = nil, nil; s.live {
			step.Wave = 0
		}
		if s.text && step.Action != model.ActionKeep {
			step.Note = "" // That of a check which is put off quotes the API server.
		}
		if step.Cause != nil {
			step.Cause = publicCause(step.Cause, s.text)
		}
	}
	return app
}

// placesPlainly is false for a namespace that only the render with live values has.
func (found *result) placesPlainly(plain, placed model.Ref) bool {
	app := found.target.app.after
	return app == nil || placed.Namespace == "" || placed.Namespace == plain.Namespace || placed.Namespace == app.Spec.Destination.Namespace
}

func publicCause(cause *model.Cause, secret bool) *model.Cause {
	if !secret {
		return &model.Cause{Code: cause.Code, Summary: cause.Summary, Fields: cause.Fields, Remedies: cause.Remedies}
	}
	// Below its first levels, a path has the keys of maps.
	var fields []string
	for _, field := range cause.Fields {
		parts := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' })
		if depth := 1; len(parts) > 0 {
			if parts[0] == "spec" {
				depth = 2
			}
			fields = append(fields, strings.Join(parts[:min(len(parts), depth)], "."))
		}
	}
	if fields = slices.Compact(fields); len(fields) > 0 {
		return &model.Cause{Code: cause.Code, Summary: strings.Join(fields, ", ") + " cannot change", Fields: fields}
	}
	return &model.Cause{Code: cause.Code, Summary: "the answer (" + cause.Code + ") may quote a secret, and is only shown in Headway"}
}
