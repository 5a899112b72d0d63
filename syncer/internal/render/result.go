package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
	"headway/syncer/model"
)

const mostRepeats = 10

// Result is what an app's sources render to. It holds Secret values, and must not be changed.
type Result struct {
	Manifests []*manifest.Manifest
	// Revisions and Types have one entry for each source.
	Revisions  []model.Revision
	Types      []api.SourceType
	Conditions []api.Condition
	// Digest is that of the manifests, with stand-ins for all that is generated or looked up.
	Digest string
	// Generated has, as JSON pointers, the fields that a chart makes at random and that keep their live values.
	Generated map[model.Ref][]string
	// Helm3 has a sentence for each way in which Helm 3 would have rendered the charts differently.
	Helm3 []string
	// Unverified says why the project does not accept the revisions. Such manifests may be shown, and never applied.
	Unverified error

	parts    []*part
	resolved []*resolved
}

func (c *call) result(parts []*part, resolved []*resolved) *Result {
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	if last == nil || !slices.Equal(last.parts, parts) || !slices.Equal(last.resolved, resolved) {
		last = join(parts, resolved, c.App.Spec.Destination.Namespace)
		c.mu.Lock()
		c.last = last
		c.mu.Unlock()
	}
	result := *last
	for _, tree := range c.trees {
		result.Revisions = append(result.Revisions, tree.Revision)
	}
	for _, warning := range c.pass.Warnings() {
		result.Conditions = append(result.Conditions, api.Condition{Type: api.ManifestWarning, Message: warning})
	}
	return &result
}

// join puts parts end to end. A source that only lends its files has none.
func join(parts []*part, resolved []*resolved, namespace string) *Result {
	result := &Result{parts: parts, resolved: resolved, Generated: map[model.Ref][]string{}}
	// plain is the same with no cluster and no chance in it.
	var plain Result
	var installed string
	for i, p := range parts {
		if p == nil {
			result.Types = append(result.Types, api.SourceDirectory)
			continue
		}
		output, marks := p.output, []worker.Marks{p.output.Marks}
		if r := resolved[i]; r != nil {
			output, installed, marks = r.Output, installed+r.Installed, append(marks, r.marks...)
			maps.Copy(result.Generated, r.Generated)
		}
		plain.Manifests = append(plain.Manifests, p.output.Manifests...)
		result.Types, result.Helm3 = append(result.Types, output.Type), append(result.Helm3, p.output.Helm3...)
		result.Manifests = append(result.Manifests, marked(output.Manifests, marks)...)
		for _, warning := range output.Warnings {
			result.Conditions = append(result.Conditions, api.Condition{Type: api.ManifestWarning, Message: warning})
		}
	}
	result.dropRepeats(namespace)
	// Stand-ins can give two objects one name, and both must count.
	if !slices.ContainsFunc(parts, func(p *part) bool { return p != nil && len(p.output.Draws) > 0 }) {
		plain.dropRepeats(namespace)
	}
	sum := sha256.New()
	for _, m := range plain.Manifests {
		sum.Write(m.JSON)
	}
	sum.Write([]byte(installed))
	result.Digest = hex.EncodeToString(sum.Sum(nil))
	result.Manifests, result.Conditions, result.Types = slices.Clip(result.Manifests), slices.Clip(result.Conditions), slices.Clip(result.Types)
	return result
}

// dropRepeats keeps the last of the objects that have one identity.
func (r *Result) dropRepeats(namespace string) {
	identity := func(m *manifest.Manifest) model.Ref {
		ref := m.Ref
		ref.Namespace = cmp.Or(ref.Namespace, namespace)
		return ref
	}
	winners := make(map[model.Ref]*manifest.Manifest, len(r.Manifests))
	for _, m := range r.Manifests {
		if m.Ref.Name != "" || m.GenerateName == "" {
			winners[identity(m)] = m
		}
	}
	repeats := 0
	r.Manifests = slices.DeleteFunc(r.Manifests, func(m *manifest.Manifest) bool {
		winner := winners[identity(m)]
		if m.Ref.Name == "" && m.GenerateName != "" || winner == m {
			return false
		}
		if repeats++; repeats <= mostRepeats {
			r.Conditions = append(r.Conditions, api.Condition{
				Type: api.RepeatedResourceWarning,
				Message: fmt.Sprintf("Resource %s appeared more than once among application resources: %s is declared in %s and again in %s. The later one is used.",
					winner.Ref.Key(), winner.Ref, m.Origin, winner.Origin),
			})
		}
		return true
	})
}

// Local reads the manifests that an operation carries in place of a source.
func Local(documents []string) (*Result, error) {
	all, room := &worker.Output{Type: api.SourceDirectory}, int64(DefaultManifestBytes)
	for i, text := range documents {
		manifests, err := worker.Parse(fmt.Sprintf("manifest %d", i+1), []byte(text), room)
		if err != nil {
			return nil, &Error{Type: all.Type, Text: err.Error()}
		}
		for _, m := range manifests {
			all.Manifests, room = append(all.Manifests, m), room-int64(len(m.JSON))
		}
	}
	return join([]*part{{output: all}}, []*resolved{nil}, ""), nil
}
