package plan

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// SyncInput is a comparison, and what is asked of it.
type SyncInput struct {
	Objects []Object
	Sync    api.SyncOperation
	// Recreate lists objects that a person wants deleted and created again.
	Recreate []model.Ref
	// Defer leaves every step out of preflight.
	Defer bool
	// KeepData neither prunes nor recreates an object that data may go with.
	KeepData bool
	// Partial means that some of the cluster could not be read, so nothing is pruned.
	Partial bool
	// PruneAtEnd means that the prunes will have to wait for another app, and must not hold up the rest.
	PruneAtEnd bool
	// Postponed holds, by the object's key, the wave to the end of which its write is put off.
	Postponed map[string]Position
	// Destination is the app's namespace.
	Destination string
	// Namespace is the destination namespace, when the sync is to create it or to set its metadata.
	Namespace *Object
	// Revision and Started go into the name of a hook that has only a generateName.
	Revision string
	Started  time.Time
}

// Sync plans a sync: by phase, then wave, then removals before writes, then kind.
func Sync(in SyncInput) Plan {
	var steps, prunes []Step
	for _, o := range in.Objects {
		switch {
		case o.Annotations().Skipped():
		case o.Annotations().IsHook():
			steps = append(steps, in.hooks(o)...)
		case !in.selects(o.Ref):
		case o.Desired != nil:
			if step := in.write(o); step.Action != model.ActionUnchanged || !in.Sync.SyncOptions.Has("ApplyOutOfSyncOnly=true") {
				steps = append(steps, step)
			}
		case o.Live != nil && o.Live.Owned && !o.Live.Child:
			prunes = append(prunes, in.prune(o))
		}
	}
	in.orderPrunes(prunes, steps)
	in.findDefinitions(steps)
	pullForward(steps)
	for i := range steps {
		if to, ok := in.Postponed[steps[i].Ref.Key()]; ok && steps[i].Action != model.ActionHook {
			steps[i].Position, steps[i].rank = to, steps[i].rank+rankPostponed
		}
	}
	steps = append(steps, prunes...)
	return sorted(append(steps, in.namespace(steps)...))
}

func (in *SyncInput) selects(ref model.Ref) bool {
	return len(in.Sync.Resources) == 0 || slices.Contains(in.Recreate, ref) ||
		slices.ContainsFunc(in.Sync.Resources, func(r api.SyncResource) bool { return names(r, ref) })
}

func names(r api.SyncResource, ref model.Ref) bool {
	return ref.Is(r.Group, r.Kind) && r.Name == ref.Name && (r.Namespace == "" || r.Namespace == ref.Namespace)
}

// Unmatched returns what is selected, or is to be recreated, and is no object of the app.
func (in *SyncInput) Unmatched() []model.Ref {
	unmatched := slices.DeleteFunc(slices.Clone(in.Recreate), func(ref model.Ref) bool {
		return slices.ContainsFunc(in.Objects, func(o Object) bool { return o.Ref == ref })
	})
	for _, r := range in.Sync.Resources {
		if !slices.ContainsFunc(in.Objects, func(o Object) bool { return names(r, o.Ref) }) {
			unmatched = append(unmatched, model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})
		}
	}
	return unmatched
}

func (in *SyncInput) forced() bool {
	s := in.Sync.SyncStrategy
	return s != nil && ((s.Apply != nil && s.Apply.Force) || (s.Hook != nil && s.Hook.Force))
}

// PodsReplaced is the note on a StatefulSet that is recreated and does not keep its pods.
const PodsReplaced = "Its pods will be replaced, all at once. Its PVCs stay."

func (in *SyncInput) write(o Object) Step {
	own := slices.Concat(o.Desired.Annotations.Options(), o.liveAnnotations().Options())
	has := func(option string) bool { return own.Has(option) || in.Sync.SyncOptions.Has(option) }
	disposable := Recreatable(o.Ref) && o.Loss == "" && (!in.KeepData || !mayTakeData(o.Ref))
	step := Step{
		Object: o, Position: Position{api.Sync, o.Desired.Annotations.Wave()}, rank: applyRank(o.Ref),
		Force:       disposable && (own.Has("Force=true") || in.forced()),
		Defer:       in.Defer || o.Desired.Annotations[api.AnnotationPreflight] == "false",
		KindMayCome: has("SkipDryRunOnMissingResource=true"),
	}
	switch {
	case disposable && slices.Contains(in.Recreate, o.Ref):
		step.Write, step.Orphan = Recreate, IsStatefulSet(o.Ref) && !o.SelectorChanged
	case has("Replace=true") && step.Force:
		step.Write = Recreate
	case has("Replace=true"):
		step.Write = Replace
	}
	step.Action = writeAction(step)
	switch {
	case step.Orphan:
		step.Note = "Its pods and PVCs stay, and the new StatefulSet adopts them. Existing PVCs are not changed."
	case step.Action == model.ActionRecreate && IsStatefulSet(o.Ref):
		step.Note = PodsReplaced
	case !disposable && slices.Contains(in.Recreate, o.Ref):
		step.Note = "It is updated in place, as too much would be lost by recreating it."
	}
	return step
}

func writeAction(step Step) model.Action {
	switch {
	case step.Live == nil:
		return model.ActionCreate
	case step.Write == Recreate:
		return model.ActionRecreate
	case step.Synced:
		return model.ActionUnchanged
	case step.Write == Replace:
		return model.ActionReplace
	default:
		return model.ActionUpdate
	}
}

func (in *SyncInput) hooks(o Object) []Step {
	skip := len(in.Sync.Resources) > 0 || (in.Sync.SyncStrategy != nil && in.Sync.SyncStrategy.Apply != nil)
	if o.Desired == nil || skip {
		return nil
	}
	var steps []Step
	for _, phase := range o.Desired.Annotations.Phases() {
		if phase == api.PreDelete || phase == api.PostDelete {
			continue
		}
		step := in.write(o)
		step.Action, step.Phase = model.ActionHook, phase
		step.Ref = hookRef(o.Desired, phase, in.Revision, in.Started)
		// What a failed attempt left of a hook with only HookSucceeded would not run again if it were applied over.
		policy := o.Desired.Annotations.DeletePolicy()
		switch {
		case !o.UsedBy.IsZero():
			step.Write, step.Force, step.Note = Apply, false, InUse(o.UsedBy)
		case !Recreatable(o.Ref) || o.Loss != "":
		case policy.BeforeCreation, runsOnce(o.Ref), policy.OnSuccess && step.Runs():
			step.Write = Recreate
		}
		if phase == api.SyncFail {
			// They start together, and one that is at fault must not fail a sync that never needs it.
			step.Wave, step.Defer = 0, true
		}
		steps = append(steps, step)
	}
	return steps
}

// InUse is the note on a hook that its delete policy does not remove.
func InUse(user model.Ref) string { return "It is not deleted, as " + user.Short() + " uses it." }

// hookRef gives a hook with only a generateName the same name in every attempt of an operation.
func hookRef(m *manifest.Manifest, phase api.Phase, revision string, started time.Time) model.Ref {
	const (
		shortRevision = 7
		// A Job's name becomes a label value.
		maxName = 63
	)
	ref := m.Ref
	if ref.Name != "" {
		return ref
	}
	revision = strings.Map(func(r rune) rune {
		if (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') {
			return r
		}
		return '-'
	}, strings.ToLower(revision))
	suffix := strings.ToLower(fmt.Sprintf("%s-%s-%d", revision[:min(len(revision), shortRevision)], phase, started.Unix()))
	prefix := m.GenerateName
	if room := maxName - len(suffix); len(prefix) > room {
		// Prefixes that differ only in the part that is cut must stay apart.
		sum := fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte(prefix)))
		prefix = prefix[:room-len(sum)] + sum
	}
	ref.Name = prefix + suffix
	return ref
}

func (in *SyncInput) findDefinitions(steps []Step) {
	definitions := map[schema.GroupKind]model.Ref{}
	for _, o := range in.Objects {
		if kind, ok := definedKind(o); ok {
			definitions[kind] = o.Ref
		}
	}
	for i := range steps {
		steps[i].Definition = definitions[steps[i].Ref.GroupKind()]
	}
}

// pullForward moves a Namespace or CRD to the position of the first object that needs it.
func pullForward(steps []Step) {
	namespaces, definitions := map[string][]int{}, map[model.Ref][]int{}
	for i, step := range steps {
		if IsCRD(step.Ref) {
			definitions[step.Ref] = append(definitions[step.Ref], i)
		} else if IsNamespace(step.Ref) {
			namespaces[step.Ref.Name] = append(namespaces[step.Ref.Name], i)
		}
	}
	for _, step := range steps {
		for _, i := range slices.Concat(namespaces[step.Ref.Namespace], definitions[step.Definition]) {
			if step.Compare(steps[i].Position) < 0 {
				steps[i].Position = step.Position
			}
		}
	}
}

// namespace returns the step of CreateNamespace=true, which comes first, unless the source has that Namespace.
func (in *SyncInput) namespace(steps []Step) []Step {
	if in.Namespace == nil || slices.ContainsFunc(in.Objects, func(o Object) bool { return o.Ref == in.Namespace.Ref && o.Desired != nil }) {
		return nil
	}
	step := Step{Object: *in.Namespace, Position: Position{Phase: api.Sync}, Defer: in.Defer}
	step.Action = writeAction(step)
	first := true
	for _, other := range steps {
		if other.Action != model.ActionKeep && other.Phase != api.SyncFail && (first || other.Compare(step.Position) < 0) {
			step.Position, first = other.Position, false
		}
	}
	return []Step{step}
}
