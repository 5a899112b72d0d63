package applicationset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// parallelWrites leaves some of the control client's slots to others.
const parallelWrites = 8

// pass is one look at a set and its apps.
type pass struct {
	*Loop
	// written is the set as the cluster has it, and set what the installation's parameters make of it.
	written, set *api.ApplicationSet
	dryRun       bool
	before       *model.Set
	// readOnly is the gate's refusal, and unready the engine's.
	readOnly, unready error

	// planned is false while the generators have not yet run for this spec.
	planned bool
	plan    plan
	held    hold
	rollout rollout
	// err is a failure to read or write the set itself.
	err error
}

// errOutdated ends a pass that began with an old version of the set. The newer one has asked for the next.
var errOutdated = errors.New("the set has changed")

// gate is asked before each write. A plan from before the Lease was lost may be older than what another process has done since.
func (p *pass) gate() error {
	if err := p.Engine.Gate(); err != nil {
		return err
	}
	if !p.Engine.LeasedSince().Equal(p.leasedSince) {
		return errors.New("the Lease was lost meanwhile, so the generators run again first")
	}
	return nil
}

func (p *pass) run(ctx context.Context) error {
	p.prepare(ctx)
	if p.readOnly != nil {
		return nil
	}
	if p.err = p.act(ctx); errors.Is(p.err, errOutdated) {
		p.err = nil
		return nil
	}
	return p.writeStatus(ctx)
}

func (p *pass) prepare(ctx context.Context) {
	switch latest := p.generation.latest; {
	case p.unready != nil:
		return
	case p.set.DeletionTimestamp != nil:
		p.plan = p.farewell()
	case latest == nil:
		return
	default:
		p.picks.nextPass()
		p.plan = compare(ctx, p.updater(), latest.Expansion, p.Engine)
		p.guard()
	}
	p.planned = true
	if p.rollout = newRollout(&p.set.Spec.Strategy, p.plan); reverses(p.set) {
		deferDeletions(p.plan)
	}
	if p.rollout.invalid != nil && reverses(p.set) {
		for _, it := range p.plan.with(model.SetDelete) {
			it.note = "It is deleted once the steps of the strategy can be read."
		}
	}
	awaitNewApps(p.plan)
	p.rollout.assess(p.plan)
}

func (p *pass) updater() *updater { return &updater{set: p.set, picks: &p.picks} }

func reverses(set *api.ApplicationSet) bool {
	return set.Spec.Strategy.Rolling() && set.Spec.Strategy.DeletionOrder == "Reverse"
}

// guard also keeps a hold through a failure of the generators, in which nothing is known to be unwanted.
func (p *pass) guard() {
	if len(p.generation.latest.Failures) > 0 {
		return
	}
	approved := map[types.UID]bool{}
	for _, it := range p.plan.with(model.SetDelete) {
		if uid := it.live.Object.UID; p.approved[uid] && p.readOnly == nil {
			approved[uid] = true
		}
	}
	p.held = guard(p.set, p.plan, p.heldBefore(), p.generation.latest.VanishedCluster != "", approved)
	if p.approved = approved; p.readOnly != nil {
		p.approved = nil
	}
}

// heldBefore is the reason of the last hold, which another process may have made.
func (p *pass) heldBefore() string {
	return cmp.Or(p.set.Status.Condition(api.DeletionHeld).Reason, p.before.Object.Status.Condition(api.DeletionHeld).Reason)
}

// farewell plans for a set that is being deleted. Kubernetes deletes its apps, unless they must go in order.
func (p *pass) farewell() plan {
	ordered := reverses(p.set) && p.set.Spec.SyncPolicy.Deletes() && !slices.Contains(p.set.Finalizers, metav1.FinalizerOrphanDependents)
	var all plan
	for _, live := range p.Engine.Owned(p.set.UID) {
		it := &item{name: live.Object.Name, live: &live, change: model.SetKeep}
		if live.Object.DeletionTimestamp != nil {
			it.change = model.SetDeleting
		} else if ordered {
			it.change = model.SetDelete
		}
		all = append(all, it)
	}
	return all
}

func (p *pass) act(ctx context.Context) error {
	if err := p.tidySet(ctx); err != nil || !p.planned {
		return err
	}
	work := slices.DeleteFunc(p.plan.with(model.SetCreate, model.SetUpdate, model.SetDelete), (*item).deferred)
	if len(work) > 0 {
		if err := p.confirmSet(ctx); err != nil {
			return err
		}
		// The hold is recorded before any app is made, since new apps would hide its reason from a restart.
		if p.held.code != "" && p.set.Status.Condition(api.DeletionHeld).Type == "" {
			if err := p.writeStatus(ctx); err != nil {
				return err
			}
		}
		// New apps come first, so that they can take over the objects of those that they replace.
		each(work.with(model.SetCreate, model.SetUpdate), func(it *item) { p.carryOut(ctx, it) })
		awaitNewApps(p.plan)
		each(slices.DeleteFunc(work.with(model.SetDelete), (*item).deferred), func(it *item) { p.carryOut(ctx, it) })
	}
	if p.set.DeletionTimestamp != nil {
		return p.finish(ctx)
	}
	return p.roll(ctx)
}

func each(items plan, do func(*item)) {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, it := range items {
		group.Go(func() error {
			do(it)
			return nil
		})
	}
	_ = group.Wait() // Failures are kept in the items.
}

// confirmSet asks the API server, since the deletion of a set's apps can be seen before that of the set.
func (p *pass) confirmSet(ctx context.Context) error {
	obj, err := p.Control.Get(ctx, p.key)
	if apierrors.IsNotFound(err) {
		return errOutdated
	}
	if err != nil {
		return fmt.Errorf("read the set: %w", err)
	}
	if obj.GetUID() != p.set.UID || obj.GetGeneration() != p.set.Generation {
		p.Engine.SawSet(obj)
		return errOutdated
	}
	return nil
}

// tidySet takes off the refresh annotation, and adds the finalizer that reverse deletion needs.
func (p *pass) tidySet(ctx context.Context) error {
	tidy := func(set *api.ApplicationSet) {
		delete(set.Annotations, api.AnnotationSetRefresh)
		if reverses(set) && set.DeletionTimestamp == nil && !slices.Contains(set.Finalizers, api.FinalizerResources) {
			set.Finalizers = append(set.Finalizers, api.FinalizerResources)
		}
	}
	tidied := &api.ApplicationSet{ObjectMeta: *p.set.ObjectMeta.DeepCopy(), Spec: p.set.Spec}
	if tidy(tidied); maps.Equal(tidied.Annotations, p.set.Annotations) && slices.Equal(tidied.Finalizers, p.set.Finalizers) {
		return nil
	}
	return p.updateSet(ctx, tidy)
}

func (p *pass) updateSet(ctx context.Context, change func(*api.ApplicationSet)) error {
	obj, err := control.Update(ctx, p.Control, p.gate, p.key, func(set *api.ApplicationSet) error {
		if set.UID != p.set.UID {
			return errOutdated
		}
		change(set)
		return nil
	})
	switch {
	case apierrors.IsNotFound(err):
		return errOutdated
	case err != nil:
		return fmt.Errorf("update the set: %w", err)
	}
	p.Engine.SawSet(obj)
	return nil
}

// finish lets a deleted set go: at once, after its apps have gone in order, or after they have been released.
func (p *pass) finish(ctx context.Context) error {
	if !slices.Contains(p.set.Finalizers, api.FinalizerResources) {
		return nil
	}
	if !p.set.Spec.SyncPolicy.Deletes() {
		each(p.plan, func(it *item) { it.problem, it.reason = p.release(ctx, it), "UpdateApplicationError" })
	}
	if p.plan.failed() || (reverses(p.set) && len(p.plan.with(model.SetDelete, model.SetDeleting)) > 0) {
		return nil
	}
	err := p.updateSet(ctx, func(set *api.ApplicationSet) {
		set.Finalizers = slices.DeleteFunc(set.Finalizers, func(name string) bool { return name == api.FinalizerResources })
	})
	if err != nil {
		return err
	}
	return errOutdated
}

func (p *pass) writeStatus(ctx context.Context) error {
	status := p.status()
	if equality.Semantic.DeepEqual(status, p.set.Status) {
		return nil
	}
	// The whole status is replaced, as the version at hand may be older than the last write.
	patch, err := jsonPatch(edit{"test", "/metadata/uid", p.set.UID}, edit{"add", "/status", status})
	if err != nil {
		return err
	}
	obj, err := p.Control.JSONPatch(ctx, p.gate, p.key, patch, "status")
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("write the set's status: %w", err)
	}
	p.Engine.SawSet(obj)
	return nil
}
