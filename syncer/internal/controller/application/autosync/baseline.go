package autosync

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
)

// Baseline is the state of an app's manifests at which auto-sync is held. The hold lasts until they change.
// Its text is the value of an annotation. A part that is empty is not known.
type Baseline struct {
	Revisions []string
	// sources and manifests are digests.
	sources, manifests string
}

// NewBaseline takes the digest of the manifests, which may be empty.
func NewBaseline(revisions []string, sources []api.Source, manifests string) Baseline {
	text, _ := json.Marshal(sources) // They were decoded from JSON.
	b := Baseline{Revisions: revisions, sources: short(text)}
	if manifests != "" {
		b.manifests = short([]byte(manifests))
	}
	return b
}

func short(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(data)) }

// ParseBaseline reads what String wrote. Format 1 has the revisions alone.
func ParseBaseline(text string) Baseline {
	parts := append(strings.Split(text, " "), "", "")
	b := Baseline{sources: parts[1], manifests: parts[2]}
	if parts[0] != "" {
		b.Revisions = strings.Split(parts[0], ",")
	}
	return b
}

func (b Baseline) String() string {
	return strings.TrimRight(strings.Join(b.Revisions, ",")+" "+b.sources+" "+b.manifests, " ")
}

// Review reports whether the hold lasts, given what the app renders to now, and returns the baseline to keep.
//
// Manifests also change when the cluster gains an API, or Headway another Helm, and that lifts no hold. So where the
// digests differ, render is asked for the digest of the manifests at the old revisions, as they come out today.
func (b Baseline) Review(now Baseline, render func(revisions []string) (string, error)) (next Baseline, holds bool) {
	sameSources := b.sources == "" || b.sources == now.sources
	switch {
	case b.manifests == now.manifests && b.sources == now.sources:
		return b, true
	case b.manifests == now.manifests, sameSources && (len(b.Revisions) == 0 || slices.Equal(b.Revisions, now.Revisions)):
		return now, true
	case !sameSources || len(b.Revisions) != len(now.Revisions):
		return b, false
	}
	then, err := render(b.Revisions)
	if err != nil {
		// A force push has removed the old commit, most likely. The digest that was kept must do, if there is one.
		return b, b.manifests == ""
	}
	return now, short([]byte(then)) == now.manifests
}
