package argocd

import (
	"encoding/json"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

// WroteStatus reports whether the app's status was last written by something other than Headway. It needs the managedFields.
// Whoever compares an app sets reconciledAt. Under a CRD that has the status as one field, its owner is its last writer.
func WroteStatus(app *api.Application) bool {
	if app.Status.ResourceHealthSource != "" {
		return true
	}
	var ours, others bool
	for _, entry := range app.ManagedFields {
		var owned struct {
			Status *struct {
				ReconciledAt *struct{} `json:"f:reconciledAt"`
			} `json:"f:status"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil || owned.Status == nil {
			continue
		}
		if owned.Status.ReconciledAt != nil {
			return entry.Manager != api.FieldManager
		}
		ours, others = ours || entry.Manager == api.FieldManager, others || entry.Manager != api.FieldManager
	}
	return others && !ours
}

// ShowsSynced reports whether a status that Argo CD wrote says Synced of the present spec. Argo CD drops empty blocks from what it compares.
func ShowsSynced(app *api.Application) bool {
	sync := &app.Status.Sync
	compared := (&api.ApplicationSpec{Source: sync.ComparedTo.Source, Sources: sync.ComparedTo.Sources}).AllSources()
	return sync.Status == api.Synced && (len(compared) == 0 || (sync.ComparedTo.Destination.Namespace == app.Spec.Destination.Namespace &&
		slices.EqualFunc(compared, app.Spec.AllSources(), api.Source.Equivalent)))
}

// Verdict sets the status that Argo CD wrote against Headway's own. It is nil while Argo CD has written none.
func Verdict(theirs, own *api.ApplicationStatus) *model.ArgoVerdict {
	if theirs.Sync.Status == "" {
		return nil
	}
	verdict := &model.ArgoVerdict{Sync: theirs.Sync.Status, Health: theirs.Health.Status}
	verdict.Differs = verdict.Sync != own.Sync.Status || verdict.Health != own.Health.Status
	return verdict
}
