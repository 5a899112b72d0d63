package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"headway/syncer/model"
)

const (
	masked = "++++++++"
	// mostFormer is how many texts of earlier renders stay masked, as live objects may still hold them.
	mostFormer = 4096
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Hidden masks the values that an app's renders have decrypted, or copied from its Secrets into other objects. It is safe for concurrent use.
type Hidden struct {
	mu       sync.Mutex
	texts    []string // the latest are first
	most     int      // twice the texts of the largest render
	replacer *strings.Replacer
}

// Add masks these texts too.
func (h *Hidden) Add(texts []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(texts) == 0 || sets.New(h.texts...).HasAll(texts...) {
		return
	}
	// A preview of another revision must not push out the texts of the one that is deployed.
	former := slices.DeleteFunc(h.texts, sets.New(texts...).Has)
	h.texts = slices.Concat(texts, former[:min(len(former), max(mostFormer, h.most))])
	h.most = max(h.most, 2*len(texts))
	var spellings []string
	for _, text := range h.texts {
		inJSON := escaped(text)
		// The last-applied annotation is JSON within JSON.
		spellings = append(spellings, text, inJSON, escaped(inJSON), strings.ReplaceAll(text, "'", "''"), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text))
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, spelling := range slices.Compact(spellings) {
		pairs = append(pairs, spelling, masked)
	}
	h.replacer = strings.NewReplacer(pairs...)
}

func escaped(text string) string {
	quoted, _ := json.Marshal(text) // Any string can be encoded.
	return string(quoted[1 : len(quoted)-1])
}

// Include masks what another does, too.
func (h *Hidden) Include(other *Hidden) {
	other.mu.Lock()
	texts := slices.Clone(other.texts)
	other.mu.Unlock()
	h.Add(texts)
}

// Hider is nil while there is nothing to mask.
func (h *Hidden) Hider() model.Hider {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.replacer == nil {
		return nil
	}
	return h.replacer.Replace
}

// Text masks a message or a YAML document.
func (h *Hidden) Text(text string) string { return h.Hider().Text(text) }

// JSON masks within the strings of a document, which stays valid.
func (h *Hidden) JSON(document json.RawMessage) json.RawMessage {
	if h.Text(string(document)) == string(document) {
		return document
	}
	return jsonString.ReplaceAllFunc(document, func(quoted []byte) []byte {
		var text string
		if json.Unmarshal(quoted, &text) != nil {
			return bytes.Clone(quoted)
		}
		return []byte(`"` + escaped(h.Text(text)) + `"`)
	})
}
