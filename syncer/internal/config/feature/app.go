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
	for i, source := range app.Spec.AllSources() {
		if source.Plugin != nil {
			found = append(found, plugin.use("%s", strings.TrimSpace(sourceField(app, i)+".plugin "+source.Plugin.Name)))
		} else if claimedByPlugin(app, i) {
			found = append(found, foundPlugin.use("%s", sourceField(app, i)))
		}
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

// claimedByPlugin goes by the status that Argo CD left. Rendering such a directory as plain files
// would apply its placeholders, or prune all that the plugin made.
func claimedByPlugin(app *api.Application, i int) bool {
	source, types := app.Spec.AllSources()[i], app.Status.SourceTypes
	if !app.Spec.MultiSource() {
		types = []api.SourceType{app.Status.SourceType}
	}
	if i >= len(types) || types[i] != api.SourcePlugin || namesTool(source) {
		return false
	}
	history := app.Status.History
	return len(history) == 0 || slices.ContainsFunc(history[len(history)-1].AllSources(), func(deployed api.Source) bool {
		return deployed.Plugin == nil && deployed.RepoURL == source.RepoURL && deployed.Path == source.Path
	})
}

func namesTool(s api.Source) bool { return s.Helm != nil || s.Kustomize != nil || s.Directory != nil }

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
