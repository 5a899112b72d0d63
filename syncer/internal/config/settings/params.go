package settings

import (
	"cmp"
	"fmt"
	"slices"
)

// Params are the keys of argocd-cmd-params-cm that affect what is deployed.
type Params struct {
	// AppNamespaces and SetNamespaces are globs or /regexps/ for the namespaces, beside the control namespace, whose objects are run.
	AppNamespaces, SetNamespaces []string
	// OCILayerTypes replace the media types that an OCI artifact's layer may have.
	OCILayerTypes []string
	Sets          SetParams
}

// SetParams apply to every ApplicationSet. The zero value is the default.
type SetParams struct {
	// Policy is the applicationsSync of a set that has none. With PolicyEnforced it is that of every set.
	Policy         string
	PolicyEnforced bool
	DryRun         bool
	// NoProgressiveSyncs makes a set's strategy have no effect.
	NoProgressiveSyncs                    bool
	PreservedAnnotations, PreservedLabels []string
	// NewFileGlobbing makes * stop at a slash in a git generator's files.
	NewFileGlobbing bool
	// NoSCMProviders refuses scmProvider and pullRequest generators. SCMProviders, when not empty, are the API addresses that they may name.
	NoSCMProviders bool
	SCMProviders   []string
	// StrictTokenRefs accepts only Secrets of the type scm-creds as a tokenRef.
	StrictTokenRefs bool
	// Unknown is set when a key cannot be read. No set may act then.
	Unknown error
}

const setKey = "applicationsetcontroller."

func (s *Snapshot) readParams(cm configMap) {
	sets := &s.Params.Sets
	unknown := func(err error) {
		s.problem(err)
		sets.Unknown = cmp.Or(sets.Unknown, fmt.Errorf("%w. No set changes an app until this is fixed", err))
	}
	s.Params.AppNamespaces = splitList(cm.text("application.namespaces"))
	s.Params.SetNamespaces = splitList(cm.text(setKey + "namespaces"))
	s.Params.OCILayerTypes = splitList(cm.text("reposerver.oci.layer.media.types"))

	sets.Policy = cm.text(setKey + "policy")
	if !slices.Contains([]string{"", "sync", "create-only", "create-update", "create-delete"}, sets.Policy) {
		unknown(cm.keyError(setKey+"policy", fmt.Errorf("%q is not sync, create-only, create-update or create-delete", sets.Policy)))
	}
	sets.PolicyEnforced = !cm.flag(setKey+"enable.policy.override", sets.Policy == "", unknown)
	sets.DryRun = cm.flag(setKey+"dryrun", false, unknown)
	sets.NoProgressiveSyncs = !cm.flag(setKey+"enable.progressive.syncs", true, unknown)
	sets.PreservedAnnotations = splitList(cm.text(setKey + "global.preserved.annotations"))
	sets.PreservedLabels = splitList(cm.text(setKey + "global.preserved.labels"))
	sets.NewFileGlobbing = cm.flag(setKey+"enable.new.git.file.globbing", false, unknown)
	sets.NoSCMProviders = !cm.flag(setKey+"enable.scm.providers", true, unknown)
	sets.SCMProviders = splitList(cm.text(setKey + "allowed.scm.providers"))
	sets.StrictTokenRefs = cm.flag(setKey+"enable.tokenref.strict.mode", false, unknown)
}
