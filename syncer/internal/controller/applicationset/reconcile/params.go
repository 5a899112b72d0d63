package reconcile

import (
	"cmp"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

var errDryRun = model.Errorf(model.Refused, "applicationsetcontroller.dryrun is on in %s, so sets change nothing", settings.ParamsName)

// Effective is the set as the installation's parameters make it. It is never written back.
func Effective(set *api.ApplicationSet, params settings.SetParams) *api.ApplicationSet {
	changed := *set
	spec := &changed.Spec
	if params.PolicyEnforced {
		spec.SyncPolicy.ApplicationsSync = ""
	}
	spec.SyncPolicy.ApplicationsSync = cmp.Or(spec.SyncPolicy.ApplicationsSync, params.Policy)
	spec.PreservedFields = api.PreservedFields{
		Annotations: slices.Concat(spec.PreservedFields.Annotations, params.PreservedAnnotations),
		Labels:      slices.Concat(spec.PreservedFields.Labels, params.PreservedLabels),
	}
	if params.NoProgressiveSyncs {
		spec.Strategy = api.SetStrategy{}
	}
	return &changed
}
