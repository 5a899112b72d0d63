package keep

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
)

const (
	// Masking shorter text would garble the rest, and hide nothing that could not be guessed.
	shortestHidden = 4
	shortestInName = 8
)

// hide lists what may have gone from a Secret into another object. A template can change a value in any way,
// so that is every word that the chart does not render without the cluster.
func (r *resolution) hide(m *merger, checksums []string) error {
	if len(r.lookedUp) == 0 && !m.sharesSecrets() {
		return nil
	}
	hidden := map[string]bool{}
	add := func(text string) bool {
		if _, seen := hidden[text]; !seen {
			hidden[text] = len(text) >= shortestHidden && utf8.ValidString(text) && !slices.Contains(checksums, text) && !r.isPublic(text)
		}
		return hidden[text]
	}
	for _, secret := range r.lookedUp {
		for _, value := range fields.Map(secret, "data") {
			decoded, _ := base64.StdEncoding.DecodeString(textOf(value)) // The API server has checked it.
			if add(textOf(value)); !add(string(decoded)) || len(decoded) < shortestInName {
				continue
			}
			for _, o := range m.objects {
				if strings.Contains(o.manifest.Ref.Key(), string(decoded)) {
					return chartError{&worker.Output{Type: r.Base.Type, Err: fmt.Sprintf(
						"%s: the name of a %s holds a value that was looked up in a Secret, and names cannot be masked; name it otherwise", o.manifest.Origin, o.manifest.Ref.Kind)}}
				}
			}
		}
	}
	for _, s := range m.slots {
		for _, key := range s.keys {
			if m.sources[key].rank == fromSecret {
				add(m.sources[key].text)
			}
		}
	}
	for _, o := range m.objects {
		if isSecret(o.manifest.Ref) || r.Base.Err != "" || slices.Contains(r.Base.Manifests, o.manifest) {
			continue
		}
		fields.Walk(o.manifest.Object().Object, func(path fields.Path, value any) {
			key, _ := path[len(path)-1].(string)
			text, _ := value.(string)
			if key == annotationRegenerated || key == annotationOutdated || path.Pointer() == "/metadata/name" {
				return
			}
			if strings.Contains(text, " ") || strings.Contains(text, "\n") {
				if quoted := jsonText(text); bytes.Contains(r.publicText(o.manifest), quoted) {
					return
				}
			}
			for _, word := range strings.Fields(text) {
				add(word)
			}
		})
	}
	maps.DeleteFunc(hidden, func(_ string, is bool) bool { return !is })
	r.result.Hidden = slices.Sorted(maps.Keys(hidden))
	return nil
}

func jsonText(text string) []byte {
	quoted, _ := json.Marshal(text) // Any string can be encoded.
	return quoted[1 : len(quoted)-1]
}

// publicText is the object as the chart renders it without the cluster.
func (r *resolution) publicText(m *manifest.Manifest) []byte {
	if at := slices.IndexFunc(r.Base.Manifests, func(base *manifest.Manifest) bool { return base.Ref == m.Ref }); at >= 0 {
		return r.Base.Manifests[at].JSON
	}
	return nil
}

func (r *resolution) isPublic(text string) bool {
	quoted := jsonText(text)
	return slices.ContainsFunc(r.Base.Manifests, func(m *manifest.Manifest) bool { return !isSecret(m.Ref) && bytes.Contains(m.JSON, quoted) })
}

// sharesSecrets reports whether an object that is no Secret may hold a value of one, or something made from it.
func (m *merger) sharesSecrets() bool {
	inSecrets := map[pair]bool{}
	for _, s := range m.slots {
		for _, key := range s.keys {
			inSecrets[key] = inSecrets[key] || isSecret(s.id.ref)
		}
	}
	hasSecret := slices.Contains(slices.Collect(maps.Values(inSecrets)), true)
	return slices.ContainsFunc(m.slots, func(s *slot) bool {
		return !isSecret(s.id.ref) && (slices.ContainsFunc(s.keys, func(key pair) bool { return inSecrets[key] }) ||
			hasSecret && slices.ContainsFunc(s.leaves, hole.isOpaque))
	})
}
