package project

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// Signing is a demand for signed commits.
type Signing struct {
	// Strict asks for all of the history, and not only for the revision itself.
	Strict bool
	// Keys are IDs or fingerprints.
	Keys []string
}

// Signing returns what the project demands of a source, or nil. It fails for a demand that cannot be understood.
// As in Argo CD, signatureKeys stands before the policies for git.
func (r *Rules) Signing(source api.Source) (*Signing, error) {
	var integrity sourceIntegrity
	if r.spec.SourceIntegrity != nil {
		decoder := json.NewDecoder(bytes.NewReader(r.spec.SourceIntegrity.Raw))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&integrity); err != nil {
			return nil, r.refuse("sourceIntegrity", "demands a check that Headway does not know (%v), so nothing is synced", err)
		}
	}
	if source.Chart != "" || strings.HasPrefix(source.RepoURL, "oci://") {
		return nil, nil
	}
	if len(r.spec.SignatureKeys) > 0 {
		signing := &Signing{}
		for _, key := range r.spec.SignatureKeys {
			signing.Keys = append(signing.Keys, key.KeyID)
		}
		return signing, nil
	}
	switch policies := slices.DeleteFunc(integrity.Git.Policies, func(p signingPolicy) bool { return !p.covers(source.RepoURL) }); {
	case len(policies) > 1:
		return nil, r.refuse("sourceIntegrity", "has %d policies for %s, and may have only one, so nothing is synced", len(policies), api.Redact(source.RepoURL))
	case len(policies) == 0 || policies[0].GPG.Mode == "none":
		return nil, nil
	case policies[0].GPG.Mode != "head" && policies[0].GPG.Mode != "strict":
		return nil, r.refuse("sourceIntegrity", "has the mode %q, not none, head or strict, so nothing is synced", policies[0].GPG.Mode)
	default:
		return &Signing{Strict: policies[0].GPG.Mode == "strict", Keys: policies[0].GPG.Keys}, nil
	}
}

// LocalManifests refuses manifests from a caller, which nobody has signed, if the app's own must be.
func (r *Rules) LocalManifests() error {
	for _, source := range r.app.Spec.AllSources() {
		signing, err := r.Signing(source)
		if err == nil && signing != nil {
			err = model.Errorf(model.Refused, "project %s accepts only signed commits from %s", r.name, api.Redact(source.RepoURL))
		}
		if err != nil {
			return model.WithHeadline(err, "Cannot use local manifests when source integrity is enforced")
		}
	}
	return nil
}

type sourceIntegrity struct {
	Git struct {
		Policies []signingPolicy `json:"policies"`
	} `json:"git"`
}

type signingPolicy struct {
	Repos []struct {
		URL string `json:"url"`
	} `json:"repos"`
	GPG struct {
		Mode string   `json:"mode"`
		Keys []string `json:"keys"`
	} `json:"gpg"`
}

func (p signingPolicy) covers(address string) bool {
	covered := len(p.Repos) == 0
	for _, repo := range p.Repos {
		// In these globs * crosses slashes.
		glob, except := strings.CutPrefix(repo.URL, "!")
		if glob = strings.ReplaceAll(glob, "*", "**"); except && fitsURL(glob, address) {
			return false
		}
		covered = covered || (!except && (pattern.Check(glob) != nil || leadsTo(glob, address)))
	}
	return covered
}
