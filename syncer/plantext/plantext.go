// Package plantext puts a plan into words, for a terminal, a page, a commit status and a pull request.
package plantext

import (
	"fmt"
	"strings"

	"headway/syncer/model"
)

// Headline is one sentence, which quotes nothing from git.
func Headline(plan *model.Plan) string {
	counts := map[model.PlanVerdict]int{}
	for _, app := range plan.Apps {
		counts[app.Verdict]++
	}
	all := model.Count(len(plan.Apps), "changed app")
	switch {
	case plan.Verdict == model.PlanRejected:
		return fmt.Sprintf("%d of %s would not sync.", counts[model.PlanRejected], all)
	case counts[model.PlanUnknown] > 0:
		return fmt.Sprintf("Cannot tell whether %d of %s would sync.", counts[model.PlanUnknown], all)
	case plan.Verdict == model.PlanUnknown:
		return "Cannot tell what the merge would do."
	case len(plan.Apps) == 0 && plan.Hidden > 0:
		return "No app that is shown here would change."
	case len(plan.Apps) == 0:
		return "No app would change."
	}
	return model.Count(len(plan.Apps), "app") + " would change, and would sync."
}

// Notes are the sentences that concern the whole plan, beside its Unknowns.
func Notes(plan *model.Plan) (notes []string) {
	if plan.Untrusted {
		notes = append(notes, "No branch of the repository itself is at this revision, so nothing was decrypted or looked up, and no plugin ran.")
	}
	if plan.Hidden > 0 {
		notes = append(notes, "The plan leaves out "+model.Count(plan.Hidden, "changed app")+" that you may not see.")
	}
	return notes
}

// Outcome says in a few words what would become of an app.
func Outcome(app model.AppPlan) string {
	switch {
	case app.Verdict == model.PlanRejected:
		return "would not sync"
	case app.Verdict == model.PlanUnknown:
		return "cannot tell"
	case app.Action == model.ActionCreate:
		return "would be created"
	case app.Action == model.ActionDelete:
		return "would be deleted"
	}
	return "would sync"
}

// Tally counts steps, as in "1 to create, 2 to prune". It is empty for none.
func Tally(steps []model.Step) string {
	counts, rejected := map[model.Action]int{}, 0
	for _, step := range steps {
		if counts[step.Action]++; step.Cause != nil {
			rejected++
		}
	}
	var parts []string
	for _, action := range []model.Action{
		model.ActionCreate, model.ActionUpdate, model.ActionReplace, model.ActionRecreate, model.ActionPrune, model.ActionDelete, model.ActionKeep,
	} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprint(counts[action], " to ", action))
		}
	}
	if n := counts[model.ActionUnchanged]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " already as wanted"))
	}
	if n := counts[model.ActionHook]; n > 0 {
		parts = append(parts, model.Count(n, "hook")+" to run")
	}
	if rejected > 0 {
		parts = append(parts, fmt.Sprint(rejected, " rejected"))
	}
	return strings.Join(parts, ", ")
}

// Kind is "App" or "ApplicationSet".
func Kind(app model.AppPlan) string {
	if app.IsSet {
		return "ApplicationSet"
	}
	return "App"
}

// Step is what a step does, as in "prune ConfigMap shop/old" or "PreSync hook Job shop/migrate".
func Step(step model.Step) (verb, object string) {
	if step.Action == model.ActionHook {
		return string(step.Phase) + " hook", step.Ref.String()
	}
	return string(step.Action), step.Ref.String()
}

// Rejection is a step's cause, with the ways out that need no button. It is empty for a step that passes.
func Rejection(step model.Step) string {
	if step.Cause == nil {
		return ""
	}
	return step.Cause.Advise(strings.TrimSuffix(step.Cause.Summary, ".") + ".")
}
