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
