package plan

import (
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
		together := earlier.Position == step.Position && sameBatch(earlier, step)
		if changes && !together && (cures(earlier, step, obstacle, message) || mayDoAnything(earlier, step, obstacle)) {
			return earlier, true
		}
	}
	return nil, false
}

// cures reports whether the earlier step's own object bears on the obstacle.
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
