package branchplan

import (
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// placed is an object in one cluster.
type placed struct {
	server string
	ref    model.Ref
}

// relate corrects what each result says for want of knowing the others. Its texts name no other app, which the caller may not see.
func relate(results []*result) {
	written := map[placed]*result{}
	var projects []string
	var foundations []placed
	for _, found := range results {
		for _, step := range found.Steps {
			if step.Action == model.ActionPrune || step.Action == model.ActionDelete || step.Action == model.ActionKeep {
				continue
			}
			written[placed{found.server, step.Ref}] = found
			switch {
			case step.Ref.GroupKind() == api.AppProjectKind.GroupKind():
				projects = append(projects, step.Ref.Name)
			case plan.IsCRD(step.Ref), plan.IsNamespace(step.Ref) && step.Action == model.ActionCreate:
				foundations = append(foundations, placed{found.server, step.Ref})
			}
		}
	}

	for _, found := range results {
		explained, rejected := 0, 0
		for i := range found.Steps {
			step := &found.Steps[i]
			if other := written[placed{found.server, step.Ref}]; other != nil && other != found && (step.Action == model.ActionPrune || step.Action == model.ActionDelete) {
				step.Action, step.Note = model.ActionKeep, "Another app declares it after the merge."
			}
			if step.Cause == nil {
				continue
			}
			rejected++
			if slices.ContainsFunc(foundations, func(f placed) bool {
				needs := f.ref.Name == step.Ref.Namespace && plan.IsNamespace(f.ref) || plan.IsCRD(f.ref) && strings.HasSuffix(f.ref.Name, "."+step.Ref.Group)
				return needs && f.server == found.server && written[f] != found
			}) {
				explained++
			}
		}
		switch {
		case found.Verdict != model.PlanRejected:
		case rejected > 0 && explained == rejected:
			found.Verdict = model.PlanUnknown
			found.Warnings = append(found.Warnings, "Another app brings a Namespace or a CRD for these objects in the same merge. They were checked without it.")
		case found.refusedByProject && slices.Contains(projects, found.Project):
			found.Verdict = model.PlanUnknown
			found.Warnings = append(found.Warnings, "The merge creates or changes the app's project. The app was checked against the project as it is now.")
		}
	}
}
