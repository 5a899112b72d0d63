package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	masked = "++++++++"
	// mostFormer is how many texts of earlier renders stay masked, as live objects may still hold them.
	mostFormer = 256
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Hidden masks the values that an app's charts have copied from its Secrets into other objects. It is safe for concurrent use.
type Hidden struct {
	mu       sync.Mutex
	texts    []string // the latest are first
	replacer *strings.Replacer
}

func (h *Hidden) add(texts []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.ContainsFunc(texts, func(text string) bool { return !slices.Contains(h.texts, text) }) {
		return
	}
	former := slices.DeleteFunc(h.texts, func(text string) bool { return slices.Contains(texts, text) })
	h.texts = slices.Concat(texts, former[:min(len(former), mostFormer)])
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

// Text masks a message or a YAML document.
func (h *Hidden) Text(text string) string {
	h.mu.Lock()
	replacer := h.replacer
	h.mu.Unlock()
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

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
