package feature

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"headway/syncer/pattern"
)

// operatorKeys are the fields of an ArgoCD resource that its operator copies into argocd-cm, with their keys there.
var operatorKeys = map[string]string{
	"applicationInstanceLabelKey": "application.instanceLabelKey", "resourceTrackingMethod": "application.resourceTrackingMethod",
	"resourceCustomizations": "resource.customizations", "resourceExclusions": "resource.exclusions", "resourceInclusions": "resource.inclusions",
	"kustomizeBuildOptions": "kustomize.buildOptions", "oidcConfig": "oidc.config", "installationID": "installationID",
	"statusBadgeEnabled": "statusbadge.enabled", "usersAnonymousEnabled": "users.anonymous.enabled",
	"gaTrackingID": "ga.trackingid", "gaAnonymizeUsers": "ga.anonymizeusers", "helpChatURL": "help.chatUrl", "helpChatText": "help.chatText",
}

// operatorParts are the fields for Argo CD's programs, which are reported one level down.
var operatorParts = []string{"applicationSet", "controller", "notifications", "repo", "server", "sso"}

// operatorFields says what becomes of the other fields.
var operatorFields = keyTable{
	// The operator writes these into ConfigMaps that Headway reads.
	{"{banner,disableAdmin,initialSSHKnownHosts,rbac,resourceIgnoreDifferences,tls,notifications.enabled,*.enabled}", read},
	{"{grafana,ha,image,version,imagePullPolicy,monitoring,nodePlacement,prometheus,redis}", argoProcesses},
	{"*.{annotations,autoscale,image,labels,logLevel,logFormat,logformat,parallelismLimit,processors,replicas,resources,sharding,version}", argoProcesses},
	{"{sso.provider,sso.dex}", dex},
	{"kustomizeVersions", toolVersion},
	{"repo.sidecarContainers", plugin},
	{"{sourceNamespaces,applicationSet.sourceNamespaces}", operatorNamespaces},
}

// Operated is what the spec of an ArgoCD resource comes to.
type Operated struct {
	// Config is for argocd-cm, and Params for argocd-cmd-params-cm.
	Config, Params map[string]string
	Findings       []Finding
}

// OfOperator reads the resource from which the Argo CD operator, or OpenShift GitOps, makes an installation.
func OfOperator(name string, spec map[string]json.RawMessage) Operated {
	o := Operated{Config: map[string]string{}, Findings: []Finding{operatorOwns.use("ArgoCD %s", name)}}
	judge := func(field string) {
		if f := operatorFields.featureOf(field, otherOperatorFields); f.Support != Works {
			o.Findings = append(o.Findings, f.use("spec.%s of ArgoCD %s", field, name))
		}
	}
	for _, field := range slices.Sorted(maps.Keys(spec)) {
		switch raw := spec[field]; {
		case operatorKeys[field] != "":
			o.Config[operatorKeys[field]] = Text(raw)
		case field == "resourceHealthChecks", field == "resourceActions":
			for _, script := range decoded[[]struct{ Group, Kind, Check, Action string }](raw) {
				sort := map[bool]string{true: "health", false: "actions"}[field == "resourceHealthChecks"]
				o.Config["resource.customizations."+sort+"."+strings.TrimPrefix(script.Group+"_"+script.Kind, "_")] = script.Check + script.Action
			}
		case field == "cmdParams":
			o.Params = decoded[map[string]string](raw)
		case slices.Contains(operatorParts, field):
			for _, inner := range slices.Sorted(maps.Keys(decoded[map[string]json.RawMessage](raw))) {
				judge(field + "." + inner)
			}
		case field != "extraConfig":
			judge(field)
		}
	}
	maps.Copy(o.Config, decoded[map[string]string](spec["extraConfig"]))
	return o
}

// Text is a value as a ConfigMap would hold it. What is no string stays as JSON, which is YAML too.
func Text(raw json.RawMessage) string {
	value := string(raw)
	_ = json.Unmarshal(raw, &value)
	return value
}

// keyTable says what becomes of keys. The first glob that fits decides.
type keyTable []struct {
	glob    string
	feature Feature
}

func (t keyTable) featureOf(key string, otherwise Feature) Feature {
	for _, known := range t {
		if pattern.Match(known.glob, key) {
			return known.feature
		}
	}
	return otherwise
}
