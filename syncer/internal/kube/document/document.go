// Package document reads YAML and JSON as people save them, and into the values that Kubernetes would.
// Its errors give a line and quote nothing of the text, which may be a Secret's.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// YAML takes a lone CR for a line end, but documents are split at LF, here and in Kustomize.
var loneCR = strings.NewReplacer("\r\n", "\r\n", "\r", "\n")

// Text gives UTF-8 with no byte order mark. It is the one place where a file's bytes become text.
func Text(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Neither decoder can fail.
	return []byte(loneCR.Replace(string(text)))
}

// Document is one YAML document.
type Document struct {
	Text []byte
	// line is that of the file at which Text begins.
	line int
}

// Split cuts at "---" and "...".
func Split(text []byte) []Document { return split(text, false) }

// SplitAsHelm lets text follow "---" with no space between, trims each document and ends it with a line break. Templates rely on all three.
func SplitAsHelm(text []byte) []Document {
	documents := split(text, true)
	for i, d := range documents {
		trimmed := bytes.TrimLeft(d.Text, " \t\r\n")
		documents[i] = Document{slices.Concat(trimmed, []byte("\n")), d.line + bytes.Count(d.Text[:len(d.Text)-len(trimmed)], []byte("\n"))}
	}
	return documents
}

func split(text []byte, glued bool) []Document {
	var documents []Document
	start, startLine := 0, 1
	offset, number := 0, 1
	for line := range bytes.Lines(text) {
		if width := markerWidth(line, glued); width > 0 {
			documents = append(documents, Document{text[start:offset], startLine})
			start, startLine = offset+width, number
		}
		offset, number = offset+len(line), number+1
	}
	return append(documents, Document{text[start:], startLine})
}

// markerWidth is how much of line ends a document rather than belongs to one.
func markerWidth(line []byte, glued bool) int {
	// Files that were joined with cat keep their byte order marks.
	rest := bytes.TrimPrefix(line, []byte("\ufeff"))
	if bytes.HasPrefix(rest, []byte("%YAML ")) {
		return len(bytes.TrimRight(line, "\n"))
	}
	begins := bytes.HasPrefix(rest, []byte("---"))
	if !begins && !bytes.HasPrefix(rest, []byte("...")) {
		return 0
	}
	if rest = rest[3:]; len(rest) > 0 && !strings.ContainsRune(" \t\r\n", rune(rest[0])) && (!glued || !begins) {
		return 0
	}
	return len(line) - len(bytes.TrimLeft(rest, " \t"))
}

// FirstLine is where the content begins, after blank lines and comments.
func (d Document) FirstLine() int {
	number := d.line
	for line := range bytes.Lines(d.Text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			break
		}
		number++
	}
	return number
}

// ErrTooLarge is a document that its aliases make larger than is allowed.
var ErrTooLarge = errors.New("it is too large once its YAML aliases are expanded")

// Parse reads YAML 1.1 into the types of JSON, and gives nil for an empty document. Its error is a SyntaxError, or ErrTooLarge past most bytes.
func (d Document) Parse(most int64) (any, error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(d.Text))
	var value, more any
	err := decoder.Decode(&value)
	if err == nil {
		// A line indented less than the first ends the document, and the rest would be lost without a word.
		if err = decoder.Decode(&more); err == nil {
			err = errors.New("a second document begins within a line; save the file with LF or CRLF line ends")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, d.explain(err)
	}
	c := converter{room: most}
	value = c.convert(value)
	if c.room < 0 {
		return nil, ErrTooLarge
	}
	if c.problem != "" {
		return nil, &SyntaxError{Line: d.FirstLine(), Problem: "invalid YAML: " + c.problem}
	}
	return value, nil
}

// converter counts as it goes, since aliases let a small text stand for a huge value.
type converter struct {
	room    int64
	problem string
}

func (c *converter) convert(value any) any {
	if c.room--; c.room < 0 {
		return nil
	}
	switch v := value.(type) {
	case map[any]any:
		converted := make(map[string]any, len(v))
		for key, item := range v {
			converted[c.key(key)] = c.convert(item)
		}
		return converted
	case []any:
		converted := make([]any, len(v))
		for i, item := range v {
			converted[i] = c.convert(item)
		}
		return converted
	case string:
		c.room -= int64(len(v))
	case int:
		return int64(v)
	case uint64:
		return float64(v)
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			c.problem = "a value is .inf or .nan, which JSON cannot hold; quote it"
		}
	}
	return value
}

func (c *converter) key(key any) string {
	text, ok := key.(string)
	if key == nil {
		c.problem = "a key is null; quote it"
	} else if !ok {
		text = fmt.Sprint(key)
	}
	c.room -= int64(len(text))
	return text
}
