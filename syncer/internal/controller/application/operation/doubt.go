package operation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// doubtPatience is how long a doubt that should pass by itself may hold up a whole sync, and goes unexplained.
const doubtPatience = 5 * time.Second

// Owners tells who wants the objects that an operation would remove. It does no I/O.
type Owners interface {
	// Doubt says why it is not known that no app wants one of these objects, or returns nil.
	// With ask, it has those apps read their repositories; without, it reports only a lasting doubt.
	Doubt(refs []model.Ref, ask bool) *Doubt
	// DeclaredAgain returns those that a newer commit has brought back into the app itself.
	DeclaredAgain(refs []model.Ref) []model.Ref
}

// Doubt is why it is not known that no other app wants an object.
type Doubt struct {
	Ref model.Ref
	// Who may want it, such as "app shop", and Why is a clause on what is not known.
	Who, Why string
	// Brief marks a doubt that only waits for a comparison or for a set's generators.
	Brief bool
}

func (d *Doubt) String() string { return fmt.Sprintf("%s may declare %s, and %s", d.Who, d.Ref, d.Why) }

func removals(p plan.Plan) []model.Ref {
	var refs []model.Ref
	for i := range p {
		if p[i].Removes() {
			refs = append(refs, p[i].Ref)
		}
	}
	return refs
}

// prunesMustWait gives the other apps a moment to read the same commit, and reports whether a doubt remains.
func (r *run) prunesMustWait(ctx context.Context, s *scene, p plan.Plan) bool {
	refs := removals(p)
	if s.owners == nil || len(refs) == 0 {
		return false
	}
	defer r.enter(&wait{step: noStep, reason: "Checking that no other app declares what this sync would prune", quiet: true})()
	giveUp := time.Now().Add(doubtPatience)
	for pause := firstPoll / 25; ; pause = min(2*pause, firstPoll) {
		doubt := s.owners.Doubt(refs, true)
		if doubt == nil || !doubt.Brief || time.Now().After(giveUp) || sleep(ctx, pause) != nil {
			return doubt != nil
		}
	}
}

// awaitOwners holds a wave's removals until it is known what the other apps declare, or a person confirms.
// It has no deadline: no timer may turn a doubt into a deletion.
func (a *attempt) awaitOwners(ctx context.Context, wave plan.Wave) error {
	refs := a.refs(a.filter(wave.Steps(), (*plan.Step).Removes))
	if a.owners == nil || len(refs) == 0 {
		return nil
	}
	// The apps that later waves delete have no say either.
	all := slices.Concat(refs, slices.DeleteFunc(removals(a.plan), func(ref model.Ref) bool { return !plan.IsApplication(ref) }))
	if a.inquire(all) == nil {
		return nil
	}

	// A confirmation that was given for Prune=confirm does not cover this.
	started, spent := a.current().StartedAt.Time, ""
	if slices.ContainsFunc(a.plan, func(step plan.Step) bool { return step.Confirm && step.Compare(wave.Position) <= 0 }) {
		spent = a.env.App().Annotations[api.AnnotationDeletionApproved]
	}
	confirmed := func() bool {
		app := a.env.App()
		return approved(app, started) && app.Annotations[api.AnnotationDeletionApproved] != spent
	}
	w := &wait{step: noStep, ref: refs[0], reason: "Checking that no other app declares " + refs[0].Short(), held: true, quiet: true}
	w.hint = func() string { return fmt.Sprint(confirmed()) }
	w.probe = func(context.Context) (bool, error) {
		if confirmed() {
			a.owners = nil
			return true, nil
		}
		doubt := a.inquire(all)
		if doubt != nil && (!doubt.Brief || time.Since(w.since) > doubtPatience) {
			a.edit(func() {
				w.ref, w.reason, w.cause, w.quiet = doubt.Ref, "Waiting for "+doubt.Who+" before deleting "+doubt.Ref.Short(), causeOfDoubt(doubt), false
			})
		}
		return doubt == nil, nil
	}
	return a.await(ctx, w)
}

// inquire notes who declares the objects once no doubt is left. A later look may not find them:
// the next commit can move an object on, and the app that it leaves may read that commit first.
// For the same reason it looks both before it asks and after.
func (a *attempt) inquire(refs []model.Ref) *Doubt {
	declarers := map[model.Ref]string{}
	look := func() {
		for _, ref := range a.owners.DeclaredAgain(refs) {
			declarers[ref] = a.env.ID
		}
		for _, ref := range refs {
			if other := a.env.Declared(ref); other != "" && !a.removesApp(other) {
				declarers[ref] = other
			}
		}
	}
	look()
	if doubt := a.owners.Doubt(refs, true); doubt != nil {
		return doubt
	}
	look()
	a.declarers = declarers
	return nil
}

func causeOfDoubt(doubt *Doubt) *model.Cause {
	return &model.Cause{Code: codeOwnership, Summary: doubt.String(), Remedies: []model.Remedy{
		{Text: "It goes on by itself once that is known. If nothing else needs the object, confirm the deletion."},
		{Action: model.RemedyConfirm, Text: "Confirm the deletion"},
	}}
}

// doubtWarnings tell a preview's reader what the removals would wait for.
func (a *attempt) doubtWarnings(s *scene) []string {
	if refs := removals(a.plan); s.owners != nil && len(refs) > 0 {
		if doubt := s.owners.Doubt(refs, false); doubt != nil {
			return []string{"Nothing is deleted until this is known, or a person confirms: " + doubt.String() + "."}
		}
	}
	return nil
}
