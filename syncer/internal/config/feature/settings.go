package feature

import (
	"maps"
	"slices"
	"strings"

	"headway/syncer/internal/config/settings"
)

// keys are those of argocd-cm.
var keys = keyTable{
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

// paramKeys are those of argocd-cmd-params-cm.
var paramKeys = keyTable{
	{"{application.namespaces,reposerver.oci.layer.media.types,server.insecure,server.dex.server*}", read},
	{"applicationsetcontroller.{namespaces,policy,dryrun,global.preserved.*,allowed.scm.providers}", read},
	{"applicationsetcontroller.enable.{policy.override,progressive.syncs,new.git.file.globbing,scm.providers,tokenref.strict.mode}", read},
	{"{redis.*,repo.server,*.repo.server.*,*.log.*,log.*,*.parallelism.limit,controller.*.processors,controller.sharding.*,*.cache.expiration,*.leader.election}", argoProcesses},
	{"{server.basehref,server.rootpath}", paramsAsFlags},
	{"{controller.sync.timeout.seconds,reposerver.max.combined.directory.manifests.size,reposerver.*.max.*.size,reposerver.git.request.timeout}", paramsAsFlags},
	// Headway always asks the API server.
	{"controller.diff.server.side", read},
}

var read = Feature{Support: Works}

// OfSettings returns the keys of argocd-cm and argocd-cmd-params-cm that have no effect, or another one, and those that cannot be read.
func OfSettings(s *settings.Snapshot) []Finding {
	var found []Finding
	config := s.Access.Config
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value := strings.TrimSpace(config[key])
		if f := featureOf(key, value); f.Support != Works && value != "" && value != "false" {
			found = append(found, f.use("%s", key))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Access.Params)) {
		if f := paramKeys.featureOf(key, otherParams); f.Support != Works && strings.TrimSpace(s.Access.Params[key]) != "" {
			found = append(found, f.use("%s in %s", key, settings.ParamsName))
		}
	}
	for _, problem := range s.Problems {
		where, message, _ := strings.Cut(problem, ": ")
		found = append(found, Finding{Support: Missing, Where: where, Message: message})
	}
	return found
}

// WorkingSettings returns the keys that OfSettings has nothing to say of, as Headway reads them or does not need them.
func WorkingSettings(s *settings.Snapshot) []string {
	working := []string{}
	add := func(key string, f Feature) {
		if f.Support == Works && !slices.ContainsFunc(s.Problems, func(problem string) bool { return strings.HasPrefix(problem, key+" in ") }) {
			working = append(working, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Access.Config)) {
		add(key, featureOf(key, s.Access.Config[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Access.Params)) {
		add(key, paramKeys.featureOf(key, otherParams))
	}
	return working
}

func featureOf(key, value string) Feature {
	if key == "kustomize.buildOptions" && strings.Contains(value, "--enable-alpha-plugins") {
		return kustomizePlugins
	}
	return keys.featureOf(key, otherKeys)
}

// Always returns what holds for every installation.
func Always() []Finding { return []Finding{missingSeries.use("metrics")} }
