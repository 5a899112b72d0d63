package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// document is one YAML document, and the line of its file at which it begins.
type document struct {
	text []byte
	line int
}

// splitDocuments cuts at "---" and "...". With glued set, as in Helm, text may follow "---" with no space between.
func splitDocuments(text []byte, glued bool) []document {
	var documents []document
	start, startLine := 0, 1
	offset, number := 0, 1
	for line := range bytes.Lines(text) {
		if width := markerWidth(line, glued); width > 0 {
			documents = append(documents, document{text[start:offset], startLine})
			start, startLine = offset+width, number
		}
		offset, number = offset+len(line), number+1
	}
	return append(documents, document{text[start:], startLine})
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

// firstLine is where the content begins, after blank lines and comments.
func (d document) firstLine() int {
	number := d.line
	for line := range bytes.Lines(d.text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			break
		}
		number++
	}
	return number
}

// syntaxError is YAML or JSON that cannot be parsed. It quotes nothing of the text, which may be a Secret's.
type syntaxError struct {
	line    int
	problem string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.problem) }

// in gives err the form "file:line: problem".
func in(file string, err error) error {
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		return fmt.Errorf("%s:%d: %s", file, syntax.line, syntax.problem)
	}
	return fmt.Errorf("%s: %w", file, err)
}

var (
	yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// The parser counts lines from 0 for these, while the scanner counts from 1.
	yamlParserProblem = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|<document start>|',' or)`)
	yamlQuotes        = regexp.MustCompile("(?s) ?`.*`|'[^']{2,}' ")
	indentProblem     = regexp.MustCompile(`expected (key|'-' indicator|<document start>)|(mapping values|sequence entries) are not allowed`)
)

func (d document) explain(err error) error {
	problem, line := err.Error(), d.firstLine()
	if found := yamlLine.FindStringSubmatch(problem); found != nil {
		problem = problem[len(found[0]):]
		if n, err := strconv.Atoi(found[1]); err == nil {
			if line = d.line + n - 1; yamlParserProblem.MatchString(problem) {
				line++
			}
		}
	}
	switch before, _, hasNBSP := bytes.Cut(d.text, []byte(":\u00a0")); {
	case hasNBSP:
		problem, line = "a colon is followed by a no-break space; type a plain one", d.line+bytes.Count(before, []byte("\n"))
	case strings.HasPrefix(problem, "invalid map key"):
		problem = "a key is not plain text; quote values that begin with {, such as {{ templates }}"
	case indentProblem.MatchString(problem):
		problem += "; check the indentation"
	case strings.Contains(problem, "cannot start any token"):
		problem += "; indent with spaces rather than tabs, and quote values that begin with @, ` or %"
	case !strings.HasPrefix(problem, "did not find") && !strings.HasPrefix(problem, "could not find"):
		problem = yamlQuotes.ReplaceAllString(problem, "")
	}
	return &syntaxError{line, "invalid YAML: " + problem}
}

// parse reads YAML 1.1, as Kubernetes does, into the types of JSON. It gives nil for an empty document.
func (b *build) parse(d document) (any, error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(d.text))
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
	c := converter{room: b.ManifestBytes}
	value = c.convert(value)
	if c.room < 0 {
		return nil, b.errTooLarge()
	}
	if c.problem != "" {
		return nil, &syntaxError{d.firstLine(), "invalid YAML: " + c.problem}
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

// parseMapping reads a file whose documents are all mappings, and merges them.
func (b *build) parseMapping(file string, text []byte) (map[string]any, error) {
	merged := map[string]any{}
	for _, d := range splitDocuments(text, false) {
		value, err := b.parse(d)
		if err != nil {
			return nil, in(file, err)
		}
		mapping, ok := value.(map[string]any)
		if !ok && value != nil {
			return nil, fmt.Errorf("%s:%d: it must hold keys with values, not a list or plain text", file, d.firstLine())
		}
		merged = mergeValues(merged, mapping)
	}
	return merged, nil
}

func parseJSON(text []byte) (value any, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil // An empty file holds no value, as in YAML.
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, &syntaxError{1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), "invalid JSON: " + syntax.Error()}
	}
	if kjson.Unmarshal(text, &value) != nil {
		return nil, &syntaxError{1, "invalid JSON: a number is too large"}
	}
	return value, nil
}
