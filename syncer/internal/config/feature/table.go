package feature

// The features that can be found in use. Each note must make sense after the name of a field or key.
var (
	plugin = Feature{"Config management plugins", Differs,
		"The plugin's sidecar must move to Headway's pod. It gets the repository's files without `.git`. See [Plugins](plugins.md)."}
	hydrator = Feature{"The source hydrator", Blocks,
		"The source hydrator is not supported. Point `spec.source` at the branch with the hydrated manifests."}
	kustomizePlugins = Feature{"Kustomize plugins and functions", Differs,
		"KSOPS is built in, and needs its keys in a Secret: see [Secrets in git](sops.md). No other plugin or function runs, and an app whose kustomization names one is not synced."}
	toolVersion = Feature{"Choosing a version of Kustomize", Missing, "Headway has one Kustomize, built in, and renders with that."}

	largeFiles = Feature{"Git LFS", Differs, "Git LFS is not fetched. An app is blocked only if its render reads a file that is kept there."}

	otherSchemes  = Feature{"`git://` and `file://` URLs", Blocks, "Git is fetched over HTTP, HTTPS and SSH only. Use one of those."}
	looseTemplate = Feature{"Credential templates (`repo-creds`)", Differs,
		"A credential template matches on scheme, host, port and whole path segments: `/team` does not cover `/team-two`. End its URL at a `/`, or add a template."}
	execProvider = Feature{"`execProviderConfig` in a cluster Secret", Differs,
		"`argocd-k8s-auth` is built in. Any other command must be in Headway's image, which holds no other program."}
	scopedCluster = Feature{"A cluster Secret that names a project", Differs,
		"A cluster Secret that names a project lends its credentials to no other project."}

	unknownOption  = Feature{"An unknown sync option", Missing, "Neither Headway nor Argo CD knows this sync option, so it has no effect. Case matters."}
	standardHealth = Feature{"The health scripts that Argo CD 3.6 adds", Differs,
		"Headway reads the standard conditions of AWS Controllers for Kubernetes, Pulumi's Stack and Airlock's policies. A script in `argocd-cm` overrides this."}

	otherHosts = Feature{"`scmProvider` on Bitbucket, Azure DevOps and CodeCommit", Blocks,
		"Repositories are listed on GitHub, GitLab and Gitea only. For another host, use a git or a plugin generator."}
	foreignSets = Feature{"ApplicationSets in other namespaces", Works,
		"As in Argo CD, add the namespace to `applicationsetcontroller.namespaces` and `application.namespaces` in `argocd-cmd-params-cm`."}

	indirectSources = Feature{"What `sourceRepos` covers", Differs,
		"A submodule, remote base, chart dependency or URL that the project does not list is fetched only if it is public. Add a private one to `sourceRepos`."}
	dex = Feature{"Dex (`dex.config`)", Differs,
		"Headway signs in through the Dex that runs beside Argo CD. Before you remove that one, apply `deploy/dex`. See [Access](access.md#dex)."}
	oldSubscriptions = Feature{"Self-service notifications, and the annotations `recipients.argocd-notifications.argoproj.io`", Missing,
		"Only the control namespace has notification settings. Subscribe with `notifications.argoproj.io/subscribe.TRIGGER.SERVICE`."}
	terminal      = Feature{"The web terminal and UI extensions", Missing, "The dashboard has no terminal or extensions."}
	missingSeries = Feature{"Some metric series", Missing, "An alert on one of these series never fires, as Headway does not have them: " +
		"`argocd_kubectl_*`, `argocd_redis_*`, `argocd_commitserver_*`, `argocd_github_api_*`, `argocd_proxy_extension_*`, `argocd_repo_*`, `argocd_resource_events_*`, " +
		"`argocd_oci_digest_metadata_fail_total`, `argocd_oci_get_tags_fail_total`, `argocd_oci_test_repo_fail_total` and `grpc_server_*`."}
	notNeeded = Feature{"`ignoreResourceUpdates`, `resource.respectRBAC`", Works,
		"Not needed: Headway watches only the kinds that apps use, and lets a watch that it may not make fail alone."}
	unknownField = Feature{"A field that Headway does not know", Missing, "Headway does not know this field, and neither does Argo CD 3.6. Check its spelling and indentation."}
	ownInstall   = Feature{"The app that installs Argo CD", Differs,
		"This app installs Argo CD. Adopt it last, and take Argo CD's controller out of git when you stop it. " +
			"Unless a person confirms, Headway neither starts that controller again nor deletes the CRDs, namespace and settings that the two share."}
	argoProcesses = Feature{"Settings that size or connect Argo CD's own programs", Works, "Not needed: Headway is one program."}
	paramsAsFlags = Feature{"A path prefix, timeouts and size limits in `argocd-cmd-params-cm`", Differs,
		"This is a flag of `headway serve`: `--base-path`, `--operation-timeout`, `--repo-timeout`, or one of `--max-*`."}
	otherParams  = Feature{"Other keys of `argocd-cmd-params-cm`", Missing, "Headway does not read this key."}
	operatorOwns = Feature{"The operator's `ArgoCD` resource", Differs,
		"Headway reads the ConfigMaps and Secrets that the operator writes from it. They go when the resource is deleted, so first remove their `ownerReferences`, or put them in git."}
	operatorNamespaces = Feature{"`sourceNamespaces` of an `ArgoCD` resource", Differs,
		"The operator passes these as a flag. Put them in `argocd-cmd-params-cm`, as `application.namespaces` or `applicationsetcontroller.namespaces`."}
	otherOperatorFields = Feature{"Other fields of an `ArgoCD` resource", Missing, "This sets up Argo CD's own pods, and has no effect on Headway."}

	otherKeys = Feature{"Other keys of `argocd-cm`", Missing, "Headway does not read this key."}
)

// Area is a part of the table.
type Area struct {
	Name     string
	Features []Feature
}

// Table returns every feature.
func Table() []Area {
	return []Area{
		{"Sources", []Feature{
			{"Git over HTTPS and SSH, submodules, tag ranges", Works, ""},
			{"Helm repositories, OCI charts and OCI artifacts", Works, ""},
			{"Directory, Jsonnet, Kustomize and Helm, with every option of the source", Works, ""},
			{"Several sources, `$ref` values, override files, build variables", Works, ""},
			{"Push webhooks and `manifest-generate-paths`", Works, ""},
			{"A chart's random values, and `lookup`", Differs, "Generated values keep what the live objects have, and `lookup` finds the app's own objects."},
			{"Ciphertext, placeholders and unreadable files", Differs, "They fail the render, so they replace no live value and cause no prune."},
			{"A chart that Helm 3 renders differently", Differs, "Headway has Helm 4, as Argo CD has since 3.5. `check` and the hold at a takeover name the objects."},
			looseTemplate, largeFiles, kustomizePlugins, toolVersion,
			{"Switching Helm, Kustomize or Jsonnet off", Works, ""},
			{"Push webhooks of registries", Missing, "Charts and artifacts are polled."},
			{"SHA-256 git repositories", Blocks, "Only repositories with SHA-1 object names can be fetched."},
			{"Repository sign-in by Google, Azure or AWS identity", Works, "See [Cloud identity](cloud.md)."},
			{"SOPS: manifests, KSOPS and `secrets://` value files", Works, "Built in. See [Secrets in git](sops.md)."},
			plugin, otherSchemes, hydrator,
		}},
		{"Clusters", []Feature{
			{"Cluster Secrets: token, password, client certificate, proxy, limited namespaces", Works, ""},
			execProvider, scopedCluster,
			{"Sharding, and `shard` in a cluster Secret", Works, "With [replicas](replicas.md), which weigh clusters by their apps. There is no choice of algorithm."},
			{"`awsAuthConfig` in a cluster Secret", Works, "See [Cloud identity](cloud.md)."},
		}},
		{"Syncing", []Feature{
			{"Hooks, Helm hooks, waves, sync options, retry, auto-sync, selfHeal, prune, finalizers", Works, ""},
			{"`ignoreDifferences`, `knownTypeFields`, compare options, exclusions, the three tracking methods", Works, ""},
			{"Client-side apply by default, and `ServerSideApply=true`", Works, "The result is kubectl's, except [where that does harm](diffing.md#where-headway-does-better-than-kubectl)."},
			notNeeded,
			{"Comparison", Differs, "By server-side dry run, so defaults and quantities never show as drift."},
			{"A manifest that the API server rejects", Differs, "The sync fails at once, with nothing changed, no hook run and no retry."},
			{"Waiting", Differs, "A sync fails after 1 hour, or after 10 minutes on a known blocker. `headway/timeout` changes this."},
			{"Rollback under auto-sync", Differs, "Allowed. It holds auto-sync until the app's manifests change, or until a person resumes."},
			{"An object that moves to another app", Differs, "It is taken over in place. A prune waits while an app that may want the object cannot be compared."},
			{"Hook delete policies", Differs, "Every attempt runs its hooks again, and no policy deletes a volume or a Namespace that is in use."},
			{"An object that was Degraded before the sync", Differs, "The sync waits for it, with a deadline. A CronJob's last run holds up nothing."},
			ownInstall, unknownOption, unknownField,
		}},
		{"Health", []Feature{
			{"Kubernetes' own kinds, and health scripts in `argocd-cm`", Works, ""},
			{"Argo CD's bundled health scripts", Works, "Those of version 3.5.13."},
			{"An autoscaler without metrics", Differs, "It is Progressing for 5 minutes before it is Degraded."},
			{"Kinds with no rule", Differs, "Their standard conditions count towards the app's health, but hold no wave."},
			standardHealth,
			{"Resource actions, bundled and in `argocd-cm`", Differs, "A disabled action is refused by the API too. An app has no actions on its own Application."},
		}},
		{"ApplicationSets", []Feature{
			{"The generators list, clusters, git, scmProvider, pullRequest, clusterDecisionResource, plugin, matrix and merge", Works, ""},
			{"Both template modes, `templatePatch`, policies, preserved fields, RollingSync", Works, ""},
			{"Deleting most of an ApplicationSet's apps", Differs, "Held until a person confirms, when it is all of them, is over half of them and at least 5, or follows the loss of a cluster Secret."},
			{"Numbers in an ApplicationSet's parameters", Differs, "They render as their digits, never with an exponent."},
			foreignSets, otherHosts,
		}},
		{"Projects and access", []Feature{
			{"Project rules, sync windows, global projects, impersonation, apps in other namespaces", Works, ""},
			{"OIDC, local accounts, tokens, `argocd-rbac-cm`, project roles", Works, ""},
			indirectSources,
			{"The API, over gRPC, gRPC-Web and REST", Works, "See [The API](api.md). Only the hydrator's write repositories are missing."},
			{"Kubernetes Events, status badges, and deep links in the API", Works, ""},
			{"Messages in an app's status", Differs, "They begin with Argo CD's words, and Headway's explanation follows."},
			{"An app that has never rendered", Differs, "Its health is Unknown, where Argo CD calls an app with no objects Healthy."},
			missingSeries,
			{"Notifications", Works, "See [Notifications](notifications.md)."},
			dex, oldSubscriptions, terminal, otherKeys,
			{"`argocd-cmd-params-cm`", Differs, "The keys for namespaces, ApplicationSets, Dex, OCI layers and `server.insecure` are read, without a restart. " +
				"RollingSync is on unless it is switched off."},
			paramsAsFlags, argoProcesses, otherParams, operatorOwns, operatorNamespaces, otherOperatorFields,
			{"Settings that vanish or break", Differs, "Their last good values hold. A deleted `default` project is not made again."},
			{"Signed commits (`signatureKeys`, `sourceIntegrity`)", Works, "See [Projects](projects.md#signed-commits)."},
		}},
	}
}
