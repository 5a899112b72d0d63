package executor

import (
	"context"
	"slices"
	"strings"
	"time"

	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// UncertaintyGrace is how long an uncertainty that should pass by itself goes unexplained.
const UncertaintyGrace = 5 * time.Second

// Owners tells who wants the objects that a plan would remove. It does no I/O.
type Owners interface {
	// Uncertainty says why it is not known that no app wants one of these objects, or returns nil.
	// With ask, it has those apps read their repositories; without, it reports only a lasting uncertainty.
	Uncertainty(refs []model.Ref, ask bool) *peers.Uncertainty
	// DeclaredAgain returns those that a newer commit has brought back into the app itself.
	DeclaredAgain(refs []model.Ref) []model.Ref
}

var confirmDeletion = model.Remedy{Action: model.RemedyConfirm, Text: "Confirm the deletion"}

// awaitConfirmation holds a wave whose removals need a person's confirmation.
func (r *remover) awaitConfirmation(ctx context.Context, wave plan.Wave) error {
	steps := r.filter(wave.Steps(), func(step *plan.Step) bool { return step.Confirm })
	if len(steps) == 0 {
		return nil
	}
	refs := r.refs(steps)
	summary := []string{"deleting " + model.ListRefs(refs) + " needs confirmation"}
	for _, i := range steps {
		if loss := strings.TrimSuffix(r.Plan[i].Loss, "."); loss != "" && !slices.Contains(summary, loss) {
			summary = append(summary, loss)
		}
	}
	cause := &model.Cause{Code: codeConfirmation, Summary: strings.Join(summary, ". "), Remedies: []model.Remedy{confirmDeletion}}
	return r.Waiter.await(ctx, &condition{
		Wait:  Wait{Wait: model.Wait{Ref: refs[0], Reason: "Waiting for a person to confirm", Cause: cause}, Kind: ForConfirmation, StopsClock: true},
		hint:  r.Guards.Confirmation,
		probe: func(context.Context) (bool, error) { return r.Guards.Confirmation() != "", nil },
	})
}

// awaitOwners holds a wave's removals until it is known what the other apps declare, or a person confirms.
// It has no deadline: no timer may turn an uncertainty into a deletion.
func (r *remover) awaitOwners(ctx context.Context, wave plan.Wave) error {
	refs := r.refs(r.filter(wave.Steps(), (*plan.Step).Removes))
	if r.owners == nil || len(refs) == 0 {
		return nil
	}
	// The apps that later waves delete have no say either.
	all := slices.Concat(refs, slices.DeleteFunc(r.Plan.Removals(), func(ref model.Ref) bool { return !plan.IsApplication(ref) }))
	if r.askOwners(all) == nil {
		return nil
	}
	// A confirmation that was given for Prune=confirm does not cover this.
	spent := ""
	if slices.ContainsFunc(r.Plan, func(step plan.Step) bool { return step.Confirm && step.Compare(wave.Position) <= 0 }) {
		spent = r.Guards.Confirmation()
	}
	c := &condition{hint: r.Guards.Confirmation, Wait: Wait{
		Wait: model.Wait{Ref: refs[0], Reason: "Checking that no other app declares " + refs[0].Short()}, StopsClock: true, Quiet: true,
	}}
	c.probe = func(context.Context) (bool, error) {
		if confirmation := r.Guards.Confirmation(); confirmation != "" && confirmation != spent {
			r.owners = nil
			return true, nil
		}
		uncertainty := r.askOwners(all)
		if uncertainty != nil && (!uncertainty.Brief || time.Since(c.Since) > UncertaintyGrace) {
			c.update(func() {
				c.Kind, c.Quiet, c.Ref, c.Reason = ForOwners, false, uncertainty.Ref, "Waiting for "+uncertainty.Who+" before deleting "+uncertainty.Ref.Short()
				c.Cause = &model.Cause{Code: codeOwnership, Summary: uncertainty.String(), Remedies: []model.Remedy{
					{Text: "It goes on by itself once that is known. If nothing else needs the object, confirm the deletion."}, confirmDeletion,
				}}
			})
		}
		return uncertainty == nil, nil
	}
	return r.Waiter.await(ctx, c)
}

// askOwners notes who declares the objects once no uncertainty is left. A later look may not find them:
// the next commit can move an object on, and the app that it leaves may read that commit first.
// For the same reason it looks both before it asks and after.
func (r *remover) askOwners(refs []model.Ref) *peers.Uncertainty {
	declarers := map[model.Ref]string{}
	look := func() {
		for _, ref := range r.owners.DeclaredAgain(refs) {
			declarers[ref] = r.App
		}
		for _, ref := range refs {
			if other := r.Guards.DeclaredBy(ref); other != "" && !r.removesApp(other) {
				declarers[ref] = other
			}
		}
	}
	look()
	if uncertainty := r.owners.Uncertainty(refs, true); uncertainty != nil {
		return uncertainty
	}
	look()
	r.declarers = declarers
	return nil
}
