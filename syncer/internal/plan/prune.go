package plan

import (
	"cmp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

const crdNote = "A CRD is never deleted, as all objects of its kind would go with it."

// Kept returns why the object must not be removed by this action, or "" when it may be.
// The runner asks again just before the removal, with what the API server then says.
func Kept(o Object, action model.Action, options api.SyncOptions) string {
	switch {
	case !o.Live.Owned:
		return "It is not tracked by this Application."
	case o.Live.Child:
		return "It has an owner, and goes with that."
	case IsCRD(o.Ref):
		return crdNote
	case IsNamespace(o.Ref) && slices.Contains([]string{"default", "kube-system", "kube-public"}, o.Ref.Name):
		return "Kubernetes does not let this Namespace be deleted."
	case o.Forbidden:
		return "The app's project does not allow it."
	case o.DeclaredBy != "" && IsNamespace(o.Ref):
		return "App " + o.DeclaredBy + " uses it."
	case o.DeclaredBy != "":
		return "App " + o.DeclaredBy + " declares it."
	case action == model.ActionPrune && option(o, options, "Prune") == "false":
		return "It has the sync option Prune=false."
	case action == model.ActionDelete && option(o, options, "Delete") == "false":
		return "It has the sync option Delete=false."
	case action == model.ActionDelete && o.Live.Annotations.HelmKeeps():
		return "It has Helm's keep policy."
	default:
		return ""
	}
}

// NeedsConfirmation reports whether removing the object by this action takes a person's approval.
func NeedsConfirmation(o Object, action model.Action, options api.SyncOptions) bool {
	return o.Loss != "" || option(o, options, "Prune") == "confirm" ||
		(action == model.ActionDelete && option(o, options, "Delete") == "confirm")
}

// option returns a sync option of the live object, or else the app's.
func option(o Object, options api.SyncOptions, key string) string {
	return cmp.Or(o.Live.Annotations.Options().Value(key), options.Value(key))
}

func removal(o Object, action model.Action, phase api.Phase, options api.SyncOptions) Step {
	step := Step{Object: o, Action: action, Position: Position{phase, o.Live.Annotations.Wave()}, rank: removalTier(o.Ref)}
	step.keep(Kept(o, action, options))
	if step.Removes() && NeedsConfirmation(o, action, options) {
		step.Confirm, step.Note = true, strings.TrimSpace(o.Loss+" It goes only once a person confirms.")
	}
	return step
}

// keep spares the object, if there is a reason and it is not spared yet.
func (s *Step) keep(reason string) {
	if reason != "" && s.Removes() {
		s.Action, s.Note, s.Confirm = model.ActionKeep, reason, false
	}
}

func (in *SyncInput) prune(o Object) Step {
	step := removal(o, model.ActionPrune, api.Sync, in.Sync.SyncOptions)
	switch {
	case !in.Sync.Prune:
		step.keep("It is no longer in the source. A sync with prune deletes it.")
	case in.KeepData && mayTakeData(o.Ref):
		step.keep("An automatic rollback deletes nothing that data may go with. A sync with prune does.")
	case in.Partial:
		step.keep("Some of the cluster could not be read, so nothing is pruned.")
	case IsNamespace(o.Ref) && o.Ref.Name == in.Destination && in.Sync.SyncOptions.Has("CreateNamespace=true"):
		step.keep("It is the app's own namespace.")
	case IsNamespace(o.Ref):
		if at := slices.IndexFunc(in.Objects, func(other Object) bool {
			return other.Ref.Namespace == o.Ref.Name && (other.Desired != nil || (other.Live != nil && !in.selects(other.Ref)))
		}); at >= 0 {
			step.keep(stillHolds(in.Objects[at].Ref))
		}
	}
	return step
}

func stillHolds(ref model.Ref) string { return "It holds " + ref.Short() + ", which stays." }

// orderPrunes mirrors the waves that hold prunes, so that what came last goes first.
func (in *SyncInput) orderPrunes(prunes, writes []Step) {
	keepOccupiedNamespaces(prunes)
	var waves []int
	for _, step := range prunes {
		if step.Removes() {
			waves = append(waves, step.Wave)
		}
	}
	if len(waves) == 0 {
		return
	}
	slices.Sort(waves)
	waves = slices.Compact(waves)
	last := waves[len(waves)-1]
	for _, step := range writes {
		if step.Phase == api.Sync {
			last = max(last, step.Wave)
		}
	}
	awaitsUpdate := func(step Step) bool { return step.Removes() && freedByUpdate(step, prunes, writes) }
	for i := range prunes {
		switch step := &prunes[i]; {
		case !step.Removes():
		case option(step.Object, in.Sync.SyncOptions, "PruneLast") == "true":
			step.Wave = last + 1
		case awaitsUpdate(*step):
			step.Wave = last
		default:
			step.Wave = waves[len(waves)-1-slices.Index(waves, step.Wave)]
		}
	}
	breakCycles(prunes, false)
	if slices.ContainsFunc(prunes, awaitsUpdate) {
		for i := range prunes {
			if step := &prunes[i]; step.Wave == last && (step.rank >= tierContainer || awaitsUpdate(*step)) {
				step.rank += rankAfterWrites
			}
		}
	}
	if in.PruneAtEnd {
		moveToEnd(prunes, writes, waves[0])
	}
}

// freedByUpdate reports a PVC that cannot go until an update has replaced the pods that use it.
func freedByUpdate(prune Step, prunes, writes []Step) bool {
	return IsPVC(prune.Ref) && !prune.UsedBy.IsZero() &&
		!slices.ContainsFunc(prunes, func(other Step) bool { return other.Removes() && other.Ref == prune.UsedBy }) &&
		slices.ContainsFunc(writes, func(write Step) bool { return write.Live != nil && !write.Synced && write.Runs() })
}

// moveToEnd puts the prunes, in their order, behind the last PostSync hook. first is the lowest of their waves.
func moveToEnd(prunes, writes []Step, first int) {
	next := 0
	for _, step := range writes {
		if step.Phase == api.PostSync {
			next = max(next, step.Wave+1)
		}
	}
	for i := range prunes {
		if step := &prunes[i]; step.Removes() {
			step.Position = Position{api.PostSync, next + step.Wave - first}
		}
	}
}

// keepOccupiedNamespaces spares a Namespace that would take a spared object with it.
func keepOccupiedNamespaces(steps []Step) {
	kept := map[string]model.Ref{}
	for _, step := range steps {
		if step.Action == model.ActionKeep {
			kept[step.Ref.Namespace] = step.Ref
		}
	}
	for i := range steps {
		if ref, ok := kept[steps[i].Ref.Name]; ok && IsNamespace(steps[i].Ref) {
			steps[i].keep(stillHolds(ref))
		}
	}
}

// breakCycles moves a removal to a later wave where its own would have it wait for ever, for
// something in a later one. Waves run from low to high here. Within a wave, tiers do the rest.
func breakCycles(steps []Step, hasCRD bool) {
	// after moves the steps that match later to no earlier than the last that matches first.
	after := func(first, later func(*Step) bool) {
		wave, found := 0, false
		for i := range steps {
			if step := &steps[i]; step.Removes() && first(step) && (!found || step.Wave > wave) {
				wave, found = step.Wave, true
			}
		}
		for i := range steps {
			if step := &steps[i]; found && step.Removes() && later(step) {
				step.Wave = max(step.Wave, wave)
			}
		}
	}
	tier := func(tier int) func(*Step) bool { return func(s *Step) bool { return s.rank == tier } }
	kind := func(kind string) func(*Step) bool { return func(s *Step) bool { return s.Ref.Is("", kind) } }
	all := func(*Step) bool { return true }

	// Nothing says which workload is the operator. One can only be here with a CRD or with permissions.
	if hasCRD || slices.ContainsFunc(steps, func(s Step) bool { return s.Ref.Group == groupRBAC }) {
		finalized := func(s *Step) bool {
			return s.rank == tierCustom && s.Ref.Group != groupArgo && len(s.Live.Finalizers) > 0
		}
		after(finalized, func(s *Step) bool { return s.rank > tierCustom })
	}
	after(tier(tierExtension), func(s *Step) bool { return s.rank == tierWorkload || s.Ref.Is("", "Service") })
	after(tier(tierWorkload), kind("PersistentVolumeClaim"))
	after(kind("PersistentVolumeClaim"), kind("PersistentVolume"))
	for _, namespace := range steps {
		if IsNamespace(namespace.Ref) {
			after(func(s *Step) bool { return s.Ref.Namespace == namespace.Ref.Name }, func(s *Step) bool { return s.Ref == namespace.Ref })
		}
	}
	after(all, tier(tierProject))
}
