package feature

import (
	"maps"
	"slices"
	"strings"

	"headway/syncer/internal/config/settings"
	"headway/syncer/pattern"
)

// keys says what becomes of each key of argocd-cm. The first glob that fits decides.
var keys = []struct {
	glob    string
	feature Feature
}{
	{"{timeout.reconciliation,timeout.reconciliation.jitter,installationID,globalProjects,cluster.inClusterEnabled}", read},
	{"application.{resourceTrackingMethod,instanceLabelKey,sync.impersonation.*,sync.requireOverridePrivilegeForRevisionSync}", read},
	{"resource.{customizations,compareoptions,exclusions,inclusions,sensitive.mask.annotations}", read},
	{"resource.customizations.{health,actions,useOpenLibs,ignoreDifferences,knownTypeFields}.*", read},
	{"{kustomize.buildOptions,helm.valuesFileSchemes,webhook.maxPayloadSizeMB}", read},
	{"{url,additionalUrls,admin.enabled,accounts.*,oidc.config,users.anonymous.enabled,users.session.duration}", read},
	{"{server.rbac.rollback.enforce.enable,ui.bannercontent}", read},
	{"resource.{customizations.ignoreResourceUpdates.*,ignoreResourceUpdatesEnabled,respectRBAC}", notNeeded},
	{"{helm,kustomize,jsonnet}.enable", read},
	{"kustomize.{path,version,buildOptions}.*", toolVersion},
	{"dex.config", dex},
	{"{statusbadge.enabled,*.links}", read},
	{"{exec.*,extension.*}", terminal},
}

var read = Feature{Support: Works}

// OfSettings returns the keys of argocd-cm that have no effect, or another one, and those that cannot be read.
func OfSettings(s *settings.Snapshot) []Finding {
	var found []Finding
	config := s.Access.Config
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value := strings.TrimSpace(config[key])
		if f := featureOf(key, value); f.Support != Works && value != "" && value != "false" {
			found = append(found, f.use("%s", key))
		}
	}
	for _, problem := range s.Problems {
		where, message, _ := strings.Cut(problem, ": ")
		found = append(found, Finding{Support: Missing, Where: where, Message: message})
	}
	return found
}

func featureOf(key, value string) Feature {
	if key == "kustomize.buildOptions" && strings.Contains(value, "--enable-alpha-plugins") {
		return kustomizePlugins
	}
	for _, known := range keys {
		if pattern.Match(known.glob, key) {
			return known.feature
		}
	}
	return otherKeys
}

// Always returns what holds for every installation.
func Always() []Finding { return []Finding{missingSeries.use("metrics")} }
