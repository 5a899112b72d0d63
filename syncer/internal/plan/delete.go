package plan

import (
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// DeleteInput is what an app owns, and how it is to go.
type DeleteInput struct {
	// Objects needs manifests only for delete hooks.
	Objects []Object
	// Options are the app's sync options.
	Options api.SyncOptions
	// Hooks lists the phases whose hooks run.
	Hooks []api.Phase
	// Cascade deletes the app's objects. Without it, only hooks run.
	Cascade bool
	// Force deletes everything at once.
	Force bool
	// Self is the Application, if it is in the destination cluster.
	Self model.Ref
	// Revision and Started go into the name of a hook that has only a generateName.
	Revision string
	Started  time.Time
}

// Delete plans an app's deletion: PreDelete hooks, the objects from the highest wave down,
// and PostDelete hooks. The Wave of a removal is its sync wave negated, so waves still run upwards.
func Delete(in DeleteInput) Plan {
	var hooks, removals []Step
	hasCRD := false
	for _, o := range in.Objects {
		hasCRD = hasCRD || IsCRD(o.Ref)
		hooks = append(hooks, in.hooks(o)...)
	}
	for _, o := range in.Objects {
		// The runner removes the hooks that it runs, once all of them have ended.
		runs := slices.ContainsFunc(hooks, func(hook Step) bool { return hook.Ref == o.Ref })
		if in.Cascade && !runs && o.Live != nil && ((o.Live.Owned && !o.Live.Child) || IsCRD(o.Ref)) {
			removals = append(removals, in.removal(o))
		}
	}
	keepOccupiedNamespaces(removals)
	breakCycles(removals, hasCRD)
	for i := range removals {
		switch step := &removals[i]; {
		case in.Force && step.rank != tierProject:
			step.Wave, step.rank = 0, tierRest
		case in.Force:
			step.Wave = 0
		case step.Removes():
			outlastHooks(step, hooks)
		}
	}
	return sorted(append(hooks, removals...))
}

func (in *DeleteInput) hooks(o Object) []Step {
	if o.Desired == nil || !o.Desired.Annotations.IsHook() {
		return nil
	}
	var steps []Step
	for _, phase := range o.Desired.Annotations.Phases() {
		if !slices.Contains(in.Hooks, phase) {
			continue
		}
		step := Step{Object: o, Action: model.ActionHook, Position: Position{phase, o.Desired.Annotations.Wave()}, rank: applyRank(o.Ref)}
		step.Ref = hookRef(o.Desired, phase, in.Revision, in.Started)
		if Recreatable(o.Ref) {
			step.Write = Recreate
		}
		steps = append(steps, step)
	}
	return steps
}

func (in *DeleteInput) removal(o Object) Step {
	step := removal(o, model.ActionDelete, api.Delete, in.Options)
	step.Wave = -step.Wave
	switch {
	case IsCRD(o.Ref):
		step.Note = crdNote
	case o.Ref == in.Self:
		step.keep("It is the app itself, which goes last.")
	case IsNamespace(o.Ref) && o.Ref.Name == in.Self.Namespace:
		step.keep("It holds the app itself.")
	}
	return step
}

// outlastHooks moves a Namespace behind the PostDelete hooks that run in it, and a project behind all of them.
func outlastHooks(step *Step, hooks []Step) {
	for _, hook := range hooks {
		needs := step.rank == tierProject || (IsNamespace(step.Ref) && hook.Ref.Namespace == step.Ref.Name)
		if next := (Position{api.PostDelete, hook.Wave + 1}); needs && hook.Phase == api.PostDelete && step.Compare(next) < 0 {
			step.Position = next
		}
	}
}

// DeleteOne plans the deletion of one object that a person has picked, whatever its options say.
func DeleteOne(o Object) Plan {
	return Plan{{Object: o, Action: model.ActionDelete, Position: Position{Phase: api.Delete}}}
}
