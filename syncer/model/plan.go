package model

// PlanRequest asks what merging a revision into a branch would do.
type PlanRequest struct {
	Repository, Revision string
	// Base is the branch, and is the repository's default one when empty.
	Base string
	// Public leaves out all that rests on decrypted or looked-up values, for a plan that others will read.
	Public bool
	// Untrusted marks a revision that is known to be a fork's. So is any that no branch of the repository is at.
	Untrusted bool
	// Project, if set, is the only one whose apps are reported.
	Project string
	// Sees, if set, says which apps and ApplicationSets are.
	Sees func(AppPlan) bool
}

// PlanVerdict is whether something would sync.
type PlanVerdict string

// The verdicts.
const (
	PlanSyncs PlanVerdict = "syncs"
	// PlanRejected is a manifest that the API server or the project would refuse, or a source that does not render.
	PlanRejected PlanVerdict = "rejected"
	PlanUnknown  PlanVerdict = "unknown"
)

// Plan is what merging a revision would do.
type Plan struct {
	Verdict PlanVerdict `json:"verdict"`
	// Repository has no password.
	Repository string `json:"repository"`
	// Head would be merged into Branch, which is at Base. MergeBase is where the two have parted.
	Head      Revision `json:"head"`
	Branch    string   `json:"branch"`
	Base      Revision `json:"base"`
	MergeBase Revision `json:"mergeBase"`
	// Untrusted means that nothing was decrypted or looked up, and no plugin ran.
	Untrusted bool `json:"untrusted,omitempty"`
	// Unknowns are sentences on why the plan as a whole may be wrong.
	Unknowns []string  `json:"unknowns,omitempty"`
	Apps     []AppPlan `json:"apps"`
	// Hidden counts the apps that are left out, for a caller who may know that.
	Hidden int `json:"hidden,omitempty"`
}

// Judge sets the verdict from those of the apps.
func (p *Plan) Judge() {
	if p.Verdict = PlanSyncs; len(p.Unknowns) > 0 {
		p.Verdict = PlanUnknown
	}
	for _, app := range p.Apps {
		if app.Verdict != PlanSyncs && p.Verdict != PlanRejected {
			p.Verdict = app.Verdict
		}
	}
}

// AppPlan is what would happen to one app, or to an ApplicationSet whose apps cannot be told.
type AppPlan struct {
	// Name is an ID.
	Name    string `json:"name"`
	IsSet   bool   `json:"isSet,omitempty"`
	Project string `json:"project"`
	// FormerProject is set for an app that moves.
	FormerProject string `json:"formerProject,omitempty"`
	// Action is ActionCreate, ActionUpdate or ActionDelete.
	Action Action `json:"action"`
	// Through names the parent app or the ApplicationSet that brings this about, if one does.
	Through string      `json:"through,omitempty"`
	Verdict PlanVerdict `json:"verdict"`
	// Problem says why the verdict is not PlanSyncs, where no step's Cause does.
	Problem string `json:"problem,omitempty"`
	// Steps are those for the objects that the merge changes, the hooks that would run, and whatever would be rejected.
	Steps []Step `json:"steps,omitempty"`
	// Diffs compare the manifests before and after the merge, and not the live objects.
	Diffs    []Diff   `json:"diffs,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}
