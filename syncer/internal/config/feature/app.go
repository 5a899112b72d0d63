package feature

import (
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// Unsupported returns what an app asks for that Headway would otherwise skip in silence.
// The controller puts each in the app's status, and syncs no app that has one that Blocks.
func Unsupported(s *settings.Snapshot, app *api.Application) []Finding {
	var found []Finding
	if app.Spec.SourceHydrator != nil {
		found = append(found, hydrator.use("spec.sourceHydrator"))
	}
	for _, option := range app.Spec.Policy().SyncOptions {
		if !knownOption(option) {
			found = append(found, unknownOption.use("spec.syncPolicy.syncOptions %s", option))
		}
	}
	return found
}

// Warnings returns, as conditions, what is Unsupported but blocks nothing.
func Warnings(s *settings.Snapshot, app *api.Application) []api.Condition {
	var conditions []api.Condition
	for _, finding := range Unsupported(s, app) {
		if !finding.Blocks() {
			conditions = append(conditions, api.Condition{Type: api.ManifestWarning, Message: finding.String()})
		}
	}
	return conditions
}

func sourceField(app *api.Application, i int) string {
	if app.Spec.MultiSource() {
		return fmt.Sprintf("spec.sources[%d]", i)
	}
	return "spec.source"
}

var switches = []string{
	"ApplyOutOfSyncOnly", "ClientSideApplyMigration", "CreateNamespace", "Delete", "FailOnSharedResource", "Force", "Prune", "PruneLast",
	"Replace", "RespectIgnoreDifferences", "ServerSideApply", "SkipDryRunOnMissingResource", "Validate",
}

func knownOption(option string) bool {
	switch key, value, _ := strings.Cut(option, "="); value {
	case "true", "false":
		return slices.Contains(switches, key)
	case "confirm":
		return key == "Prune" || key == "Delete"
	case "foreground", "background", "orphan":
		return key == "PrunePropagationPolicy"
	}
	return false
}
