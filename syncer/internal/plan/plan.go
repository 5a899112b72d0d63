// Package plan turns a comparison into the ordered steps of a sync or a deletion.
// It does no I/O and reads no clock, so the preview and the run see the same steps.
package plan

import (
	"cmp"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Object is something that an app declares, or that carries its tracking annotation, or both.
type Object struct {
	Ref     model.Ref
	Version string
	// Desired is nil for an object that the app does not declare.
	Desired *manifest.Manifest
	// Live is nil for an object that does not exist.
	Live *Live
	// Synced means that applying Desired would change nothing.
	Synced bool
	// Forbidden means that the app's project does not allow the object.
	Forbidden bool
	// DeclaredBy is another app that declares the object, or that uses this Namespace.
	DeclaredBy string
	// Loss is what Headway itself would lose with the object, which then goes only with a person's confirmation.
	Loss string
	// UsedBy is what needs this PVC or PersistentVolume, if it is a hook or is no longer declared.
	UsedBy model.Ref
	// SelectorChanged marks a StatefulSet whose manifest does not select the pods that it has.
	SelectorChanged bool
	// ShedsPVCs marks, under SyncInput.KeepData, a StatefulSet that would lose PVCs by being scaled down.
	ShedsPVCs bool
}

// Live is what a plan needs to know of an object in the cluster.
type Live struct {
	UID string
	// Owned means that its tracking annotation names both the app and this very object.
	Owned bool
	// Child means that it has an owner reference, and so is Kubernetes' to remove.
	Child       bool
	Finalizers  []string
	Annotations manifest.Annotations
	Health      model.Health
}

func (o Object) liveAnnotations() manifest.Annotations {
	if o.Live == nil {
		return nil
	}
	return o.Live.Annotations
}

// Annotations returns those of the manifest, or else those of the live object.
func (o Object) Annotations() manifest.Annotations {
	if o.Desired != nil {
		return o.Desired.Annotations
	}
	return o.liveAnnotations()
}

// Position is a wave of a phase.
type Position struct {
	Phase api.Phase `json:"phase"`
	Wave  int       `json:"wave"`
}

var phaseOrder = []api.Phase{api.PreSync, api.Sync, api.PostSync, api.SyncFail, api.PreDelete, api.Delete, api.PostDelete}

// Compare orders positions as they run. The zero Position comes before all others.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(slices.Index(phaseOrder, p.Phase), slices.Index(phaseOrder, other.Phase)), cmp.Compare(p.Wave, other.Wave))
}

// Write is how a manifest reaches the cluster.
type Write int

// The ways to write.
const (
	Apply Write = iota
	// Replace overwrites the object, or creates it.
	Replace
	// Recreate deletes the object, if there is one, and creates it.
	Recreate
)

// Step is one action on one object. A hook's Ref has the name that it runs under.
type Step struct {
	Object
	Position
	Action model.Action
	Note   string

	Write Write
	// Force turns a write into Recreate when the object cannot be updated.
	Force bool
	// Orphan keeps the pods of a StatefulSet that is recreated.
	Orphan bool
	// Defer leaves the step out of preflight.
	Defer bool
	// KindMayCome means that a kind that is not served yet is no reason to reject the plan.
	KindMayCome bool
	// Definition is the CRD of the object's kind, if the app has that too.
	Definition model.Ref
	// Confirm holds a removal until a person approves it.
	Confirm bool
	// Hook counts the plan's hooks from 1. The same manifests give the same numbers, whatever is live.
	Hook int

	// rank orders the batches of a wave.
	rank int
}

// Removes reports whether the step is a prune or a delete.
func (s *Step) Removes() bool { return s.Action == model.ActionPrune || s.Action == model.ActionDelete }

// IsHook reports whether the step runs a hook.
func (s *Step) IsHook() bool { return s.Action == model.ActionHook }

// Writes reports whether the step sends a manifest to the cluster.
func (s *Step) Writes() bool { return !s.Removes() && s.Action != model.ActionKeep }

// Runs reports whether the object may do something by being created, as a Job does and a Secret does not.
func (s *Step) Runs() bool { return isWorkload(s.Ref) || isCustom(s.Ref) }

// Model returns the step as it is shown before it runs.
func (s *Step) Model() model.Step {
	step := model.Step{Phase: s.Phase, Wave: s.Wave, Action: s.Action, Ref: s.Ref, Version: s.Version, Note: s.Note, State: model.StepPending}
	if s.Phase == api.Delete {
		step.Wave = -s.Wave
	}
	if s.Desired != nil {
		step.Images = s.Desired.Images()
	}
	return step
}

// Plan is steps in the order in which they start.
type Plan []Step

// Removals returns the objects that the plan prunes or deletes.
func (p Plan) Removals() []model.Ref {
	var refs []model.Ref
	for i := range p {
		if p[i].Removes() {
			refs = append(refs, p[i].Ref)
		}
	}
	return refs
}

// Wave is the steps of one position, as indexes into the plan.
type Wave struct {
	Position
	// Batches start one after another. The steps of a batch start together.
	Batches [][]int
	// Await means that the wave is over only once its objects are healthy or gone, and its hooks have ended.
	Await bool
}

// Steps returns the steps of all batches.
func (w Wave) Steps() []int { return slices.Concat(w.Batches...) }

// Waves groups the steps that do something. Those of SyncFail, if any, are the last wave.
func (p Plan) Waves() []Wave {
	var waves []Wave
	var previous *Step
	for i := range p {
		step := &p[i]
		if step.Action == model.ActionKeep {
			continue
		}
		if previous == nil || previous.Position != step.Position {
			if previous != nil && step.Phase != api.SyncFail {
				waves[len(waves)-1].Await = true
			}
			waves, previous = append(waves, Wave{Position: step.Position}), nil
		}
		wave := &waves[len(waves)-1]
		if previous == nil || !sameBatch(previous, step) {
			wave.Batches = append(wave.Batches, nil)
		}
		batch := &wave.Batches[len(wave.Batches)-1]
		*batch = append(*batch, i)
		wave.Await = wave.Await || step.Action == model.ActionHook || step.Action == model.ActionDelete
		previous = step
	}
	return waves
}

func sameBatch(a, b *Step) bool { return a.rank == b.rank && (a.Removes() || a.Ref.Kind == b.Ref.Kind) }

// sorted puts the steps in order and numbers the hooks.
func sorted(steps []Step) Plan {
	slices.SortStableFunc(steps, func(a, b Step) int {
		return cmp.Or(a.Compare(b.Position), cmp.Compare(a.rank, b.rank), a.Ref.Compare(b.Ref))
	})
	hooks := 0
	for i := range steps {
		if steps[i].Action == model.ActionHook {
			hooks++
			steps[i].Hook = hooks
		}
	}
	return steps
}
