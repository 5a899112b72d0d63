package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// maxWaits bounds each sort of wait. The table of apps has the rest.
const maxWaits = 5

// Report is the outcome of a round, for people. Nothing is decided from it.
type Report struct {
	set    model.Set
	status api.SetStatus
	// planned and generated say whether the set's Apps, and its Generators, are known.
	planned, generated bool
}

// Update returns the set as pages show it. What the round could not tell stays as it was before.
func (r *Report) Update(before *model.Set, written *api.ApplicationSet) *model.Set {
	next := r.set
	next.ID, next.Object = before.ID, new(*written)
	next.Object.Status = r.status
	if !r.planned {
		next.Apps = before.Apps
	}
	if !r.generated {
		next.Generators, next.GeneratedAt = before.Generators, before.GeneratedAt
	}
	return &next
}

func (p *pass) report() *Report {
	r := &Report{status: p.status, planned: p.planned, generated: p.generation.current}
	r.set = model.Set{NextRun: p.generation.nextAt, HeldDeletion: p.held.code, Waits: p.waits(&p.status), Apps: make([]model.SetApp, len(p.plan))}
	if p.readOnly != nil {
		r.set.ReadOnly = p.readOnly.Error()
	}
	if r.generated {
		r.set.Generators, r.set.GeneratedAt = p.Generated.Generators, p.Generated.At
	}
	for i, it := range p.plan {
		r.set.Apps[i] = it.shown()
		r.set.Apps[i].Name = p.IDPrefix + it.name
	}
	return r
}

func (it *item) shown() model.SetApp {
	app := model.SetApp{Name: it.name, Change: it.change, Note: it.note, Step: it.step, Rollout: it.rollout}
	if it.problem != nil {
		app.Note = it.problem.Error()
	}
	if it.wanted != nil {
		app.Project, app.Parameters = it.wanted.Object.Spec.ProjectName(), it.wanted.Parameters
	}
	if it.live != nil {
		app.Exists, app.Project, app.Sync, app.Health = true, it.live.Object.Spec.ProjectName(), it.live.Sync, it.live.Health
	}
	return app
}

func (p *pass) waits(status *api.SetStatus) []*model.Wait {
	since := func(kind api.SetConditionType, wait *model.Wait) *model.Wait {
		wait.Since = status.Condition(kind).LastTransitionTime.Time
		return wait
	}
	if !p.planned && p.Unknown == nil {
		return []*model.Wait{p.generation.wait(p.now)}
	}
	var waits []*model.Wait
	if p.held.code != "" {
		waits = append(waits, since(api.DeletionHeld, p.heldWait()))
	}
	faults := p.faults()
	for _, f := range faults[:min(len(faults), maxWaits)] {
		waits = append(waits, since(api.ErrorOccurred, p.faultWait(f)))
	}
	if p.generation.slow(p.now) {
		waits = append(waits, p.generation.wait(p.now))
	}
	waits = append(waits, p.deletionWaits()...)
	if p.rollout.open > 0 {
		waits = append(waits, since(api.RolloutProgressing, p.rolloutWait()))
	}
	return waits
}

func (p *pass) faultWait(f fault) *model.Wait {
	wait := &model.Wait{Stalled: true, Cause: &model.Cause{Code: "SetError", Summary: f.err.Error()}}
	if shared, ok := errors.AsType[*model.Fault](f.err); ok {
		wait.Cause.Shared = shared.Subject
	}
	switch {
	case f.app != "":
		wait.Reason, wait.Next = "App "+f.app+" cannot be made as the ApplicationSet wants", "The other apps go on. This one follows as soon as it can."
	case errors.Is(f.err, p.Unknown):
		wait.Reason, wait.Next = "The ApplicationSet cannot be worked out", "No app is changed or deleted until this has passed."
	case errors.Is(f.err, p.rollout.invalid):
		wait.Reason, wait.Next = "The strategy cannot be used", "The ApplicationSet starts no sync until it is fixed."
	case errors.Is(f.err, p.round.err):
		wait.Reason, wait.Next = "The ApplicationSet cannot be updated", "It is tried again."
	default:
		wait.Reason, wait.Deadline = "Not all apps could be generated", p.generation.nextAt
		wait.Next = "The generators run again. No app is deleted until they all succeed."
	}
	return wait
}

func (p *pass) heldSummary() string {
	const named = 8
	held := p.plan.with(model.SetHeld)
	var names []string
	for _, it := range held[:min(len(held), named)] {
		names = append(names, it.name)
	}
	if len(held) > named {
		names = append(names, fmt.Sprintf("and %d more", len(held)-named))
	}
	text := fmt.Sprintf("%d apps are no longer generated", len(held))
	if len(held) == 1 {
		text = "1 app is no longer generated"
	}
	if p.held.reason == reasonClusterRemoved {
		text += ", since a cluster Secret has gone"
	}
	return text + ": " + strings.Join(names, ", ")
}

func (p *pass) confirmCommand() string {
	return fmt.Sprintf("kubectl -n %s annotate --overwrite applicationset %s %s=%s", p.Set.Namespace, p.Set.Name, api.AnnotationMassDeletion, p.held.code)
}

func (p *pass) heldWait() *model.Wait {
	reason := "A mass deletion waits for a person"
	if p.held.reason == reasonClusterRemoved {
		reason = "The deletion of a removed cluster's apps waits for a person"
	}
	return &model.Wait{
		Reason: reason, Stalled: true,
		Next: "Nothing is deleted until someone confirms, or the apps are generated again.",
		Cause: &model.Cause{Code: "MassDeletion", Summary: p.heldSummary(), Remedies: []model.Remedy{
			{Text: "If this is a mistake, revert the change to the ApplicationSet or to what its generators read."},
			{Text: "To confirm from a shell: " + p.confirmCommand()},
		}},
	}
}

// deletionWaits lists the oldest deletions first.
func (p *pass) deletionWaits() []*model.Wait {
	deleting := p.plan.with(model.SetDeleting)
	began := func(it *item) time.Time { return it.live.Object.DeletionTimestamp.Time }
	slices.SortStableFunc(deleting, func(a, b *item) int { return began(a).Compare(began(b)) })
	var waits []*model.Wait
	for _, it := range deleting[:min(len(deleting), maxWaits)] {
		wait := &model.Wait{
			Reason: "Waiting for app " + it.name + " to be deleted", Since: began(it), Next: it.note,
			Stalled: it.live.Explanation.Troubled, Cause: it.live.Explanation.CauseWith("AppDeleting"),
		}
		waits = append(waits, wait)
	}
	return waits
}

// rolloutWait names the app that holds the open step most: one in trouble, else one at work, else one that waits.
func (p *pass) rolloutWait() *model.Wait {
	r := &p.rollout
	unfinished := slices.DeleteFunc(slices.Clone(r.steps[r.open-1].apps), func(it *item) bool { return it.rollout == api.RolloutHealthy })
	first := slices.MinFunc(unfinished, func(a, b *item) int { return cmp.Compare(r.urgency(a), r.urgency(b)) })
	wait := &model.Wait{
		Reason:  fmt.Sprintf("Step %d of %d waits for app %s", r.open, len(r.steps), first.name),
		Next:    "The rollout is complete when the apps of this step are Healthy.",
		Stalled: r.urgency(first) == 0,
		Cause:   &model.Cause{Code: "Rollout", Chain: []model.Link{model.AppLink(p.IDPrefix + first.name)}, Summary: cmp.Or(first.shown().Note, "its sync is about to start")},
	}
	if r.open < len(r.steps) {
		wait.Next = fmt.Sprintf("Step %d begins when the apps of this step are Healthy.", r.open+1)
	}
	if first.sync != nil && len(p.generationFaults()) > 0 {
		wait.Cause.Summary = "its sync starts once every app of the ApplicationSet can be generated"
	}
	if first.sync == nil && first.live != nil && first.problem == nil && (first.note == "" || first.live.Explanation.Troubled) {
		wait.Cause = first.live.Explanation.CauseWith("Rollout")
	}
	if wait.Stalled {
		wait.Cause.Remedies = append(wait.Cause.Remedies, model.Remedy{Text: "To go on without waiting, sync an app by hand from its page."})
	}
	return wait
}

// urgency is 0 for an app that will hardly finish without a person.
func (r *rollout) urgency(it *item) int {
	due := it.sync != nil
	switch {
	case due && r.steps[it.step-1].limit > 0:
		return 2
	case due || it.problem != nil || (it.live != nil && it.live.Explanation.Troubled) || (it.note != "" && it.change == ""):
		return 0
	}
	return 1
}
