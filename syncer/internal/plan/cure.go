package plan

import (
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Obstacle is why the API server refuses a step as things are now.
type Obstacle int

// The obstacles.
const (
	// Invalid is a manifest that would be refused as a new object too.
	Invalid Obstacle = iota + 1
	// Immutable is a valid manifest that is refused as an update.
	Immutable
	NoNamespace
	NoKind
	// NoDependency is a missing ServiceAccount, Role or class.
	NoDependency
	// Terminating is a Namespace or CRD on its way out.
	Terminating
	Forbidden
	// Taken is a quota, a port or an address that is used up.
	Taken
	// Denied is the answer of an admission webhook or policy.
	Denied
	WebhookDown
)

// Cure returns a step from index from on that starts before step i and may remove the obstacle
// in its way. Message is what the API server said. Cure errs on the side of hope, as a sync that
// would have completed must not be rejected, but it never counts on a hook to clear an immutable field.
func (p Plan) Cure(i, from int, obstacle Obstacle, message string) (cure *Step, ok bool) {
	step := &p[i]
	if obstacle == Taken && step.Write == Recreate && step.Live != nil {
		// The new object collides with the one that it replaces.
		return step, true
	}
	for j := from; j < i; j++ {
		earlier := &p[j]
		changes := earlier.Action != model.ActionUnchanged && earlier.Action != model.ActionKeep
		if changes && p.StartsBefore(j, i) && (cures(earlier, step, obstacle, message) || mayDoAnything(earlier, step, obstacle)) {
			return earlier, true
		}
	}
	return nil, false
}

// LaterCure returns the last step that starts with or after step i, and may remove the obstacle in its way.
// Putting a step off breaks the order that its author gave it, so this asks for more evidence than Cure does.
func (p Plan) LaterCure(i int, obstacle Obstacle, message string) (cure *Step, ok bool) {
	step := &p[i]
	for j := len(p) - 1; j >= 0; j-- {
		later := &p[j]
		changes := later.Action != model.ActionUnchanged && later.Action != model.ActionKeep && later.Action != model.ActionHook
		if j == i || !changes || p.StartsBefore(j, i) {
			continue
		}
		ref, sameWave := later.Ref, later.Position == step.Position
		admission := ref.Group == groupAdmission && later.Live != nil && (sameWave || later.Removes())
		switch obstacle {
		case Taken:
			// Only for these does an update give back some of a quota at once.
			shrinks := IsService(ref) || IsPVC(ref)
			frees := ref.Kind == step.Ref.Kind && later.Live != nil && (later.Removes() || shrinks)
			ok = ref.Namespace == step.Ref.Namespace && (frees || ref.Is("", "ResourceQuota"))
		case Denied:
			// An Ingress that takes a host from another, say.
			ok = admission || (ref.Kind == step.Ref.Kind && later.Live != nil && mentions(message, ref.Name))
		case WebhookDown:
			ok = admission || (sameWave && (isWorkload(ref) || IsService(ref)) && mentions(message, ref.Name))
		case Invalid:
			ok = admission || (sameWave && IsCRD(ref) && crdGroup(ref) == step.Ref.Group)
		default:
		}
		if ok {
			return later, true
		}
	}
	return nil, false
}

// StartsBefore reports whether step j is in an earlier batch than step i.
func (p Plan) StartsBefore(j, i int) bool {
	return j < i && (p[j].Position != p[i].Position || !sameBatch(&p[j], &p[i]))
}

// mentions reports whether text has the name as a word of its own.
func mentions(text, name string) bool {
	return regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(name) + `($|[^\w-])`).MatchString(text)
}

// cures reports whether the earlier step's own object affects the obstacle.
func cures(earlier, step *Step, obstacle Obstacle, message string) bool {
	ref := earlier.Ref
	namespace := IsNamespace(ref) && ref.Name == step.Ref.Namespace
	definition := earlier.Writes() && IsCRD(ref) && crdGroup(ref) == step.Ref.Group
	admission := ref.Group == groupAdmission
	switch obstacle {
	case Invalid:
		return definition || admission || ref.Is("", "LimitRange")
	case Immutable:
		return definition || admission || (step.Ref.Is("", "PersistentVolumeClaim") && ref.Kind == "StorageClass")
	case NoNamespace:
		return namespace
	case NoKind:
		return definition || (ref.Kind == "APIService" && strings.HasSuffix(ref.Name, "."+step.Ref.Group))
	case NoDependency:
		return namespace || slices.Contains([]string{"ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass"}, ref.Kind)
	case Forbidden:
		return namespace || admission || ref.Group == groupRBAC ||
			slices.Contains([]string{"LimitRange", "ResourceQuota", "StorageClass"}, ref.Kind)
	case Taken:
		frees := earlier.Live != nil && (earlier.Removes() || ref.Kind == step.Ref.Kind || isWorkload(ref))
		return frees || ref.Is("", "ResourceQuota") || ref.Is("", "LimitRange")
	case Denied:
		// A policy may look at the Namespace, at its parameters, at what a prune frees, or at what it names.
		return namespace || admission || earlier.Removes() || earlier.Position != step.Position || strings.Contains(message, ref.Name)
	case WebhookDown:
		return admission || isWorkload(ref) || ref.Is("", "Service") || ref.Is("", "Secret")
	case Terminating:
		return namespace || definition
	}
	return false
}

// mayDoAnything reports whether the earlier step starts a program, which has a whole wave in which to act.
func mayDoAnything(earlier, step *Step, obstacle Obstacle) bool {
	if earlier.Position == step.Position || earlier.Phase == api.SyncFail || !earlier.Writes() || !earlier.Runs() {
		return false
	}
	switch obstacle {
	case Immutable, NoKind, Terminating:
		return false
	case Invalid:
		// It may update the CRD.
		return isCustom(step.Ref)
	default:
		return true
	}
}
