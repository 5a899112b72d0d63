package operation

import (
	"encoding/json"

	"headway/syncer/api"
)

// IsDryRun reports whether op only checks.
func IsDryRun(op *api.Operation) bool { return op.Sync != nil && op.Sync.DryRun }

// LastReal returns state, or if that is a dry run, the last operation before it that was none.
// It is nil when there was none, and for a dry run that Argo CD made.
func LastReal(state *api.OperationState) *api.OperationState {
	if state == nil || !IsDryRun(&state.Operation) {
		return state
	}
	var last api.OperationState
	if json.Unmarshal([]byte(state.Operation.InfoValue(infoLastReal)), &last) != nil {
		return nil
	}
	return &last
}

// carryOver has an operation keep what is still needed of the state that it replaces, which may be nil.
func carryOver(op *api.Operation, replaced *api.OperationState) {
	carryLastReal(op, replaced)
	op.SetInfo(infoNamespace, "")
	if metadata := NamespaceMetadata(replaced); metadata != nil {
		op.SetInfo(infoNamespace, encode(*metadata))
	}
}

// NamespaceMetadata returns what syncs have put on the app's namespace, up to this state.
func NamespaceMetadata(state *api.OperationState) (metadata *api.NamespaceMetadata) {
	switch {
	case state == nil:
		return nil
	case state.SyncResult != nil:
		return state.SyncResult.ManagedNamespaceMetadata
	case json.Unmarshal([]byte(state.Operation.InfoValue(infoNamespace)), &metadata) != nil:
		return nil
	}
	return metadata
}

// SyncedNamespaceMetadata is the same for an app, whose last state a request may have cleared.
func SyncedNamespaceMetadata(app *api.Application) *api.NamespaceMetadata {
	if app.Status.OperationState == nil && app.Operation != nil {
		return NamespaceMetadata(&api.OperationState{Operation: *app.Operation})
	}
	return NamespaceMetadata(app.Status.OperationState)
}

// carryLastReal has a dry run keep what later decisions need of the state that it replaces.
func carryLastReal(op *api.Operation, replaced *api.OperationState) {
	op.SetInfo(infoLastReal, "")
	last := LastReal(replaced).DeepCopy()
	if last == nil || !IsDryRun(op) {
		return
	}
	if last.SyncResult != nil {
		last.SyncResult.Resources = nil
	}
	if sync := last.Operation.Sync; sync != nil {
		// One resource is enough to tell a selective sync from a whole one.
		sync.Resources, sync.Manifests = sync.Resources[:min(len(sync.Resources), 1)], nil
	}
	op.SetInfo(infoLastReal, encode(*last))
}
