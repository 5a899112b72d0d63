package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A parsed YAML document takes many times its size, and public indexes run to tens of megabytes.
// So a larger one is cut by its indentation, and parsed a release at a time.
const largestParsedAtOnce = 1 << 20

var errNoIndex = errors.New("it is not a chart index; check the URL")

// release is one version of a chart in an index.
type release struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

type wholeIndex struct {
	APIVersion string               `json:"apiVersion" yaml:"apiVersion"`
	Entries    map[string][]release `json:"entries"    yaml:"entries"`
}

func readReleases(index *io.SectionReader, chart string) ([]release, error) {
	r := bufio.NewReader(index)
	start, _ := r.Peek(1)
	switch {
	case bytes.Equal(start, []byte("{")):
		return scanJSONIndex(json.NewDecoder(r), chart)
	case index.Size() > largestParsedAtOnce:
		return scanYAMLIndex(r, chart)
	}
	var whole wholeIndex
	if err := yaml.NewDecoder(r).Decode(&whole); err != nil || whole.APIVersion == "" && whole.Entries == nil {
		return nil, errNoIndex
	}
	return whole.Entries[chart], nil
}

// scanJSONIndex reads the form that "helm repo index --json" writes, a chart at a time.
func scanJSONIndex(d *json.Decoder, chart string) ([]release, error) {
	for _, want := range []string{"entries", chart} {
		if open, err := d.Token(); err != nil || open != json.Delim('{') {
			return nil, errNoIndex
		}
		for {
			key, err := d.Token()
			if key == json.Delim('}') && want == chart {
				return nil, nil
			}
			if key == want {
				break
			}
			if err != nil || d.Decode(new(json.RawMessage)) != nil {
				return nil, errNoIndex
			}
		}
	}
	var releases []release
	if err := d.Decode(&releases); err != nil {
		return nil, errNoIndex
	}
	return releases, nil
}

// indexScanner follows the block structure of an index: the key "entries", charts below it, and releases below those.
type indexScanner struct {
	chart string

	sawEntries, inEntries, inChart bool
	chartIndent, itemIndent        int
	item                           []byte
	releases                       []release
}

func scanYAMLIndex(r io.Reader, chart string) ([]release, error) {
	s := &indexScanner{chart: chart, chartIndent: -1, itemIndent: -1}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, largestParsedAtOnce)
	for lines.Scan() {
		if err := s.line(lines.Bytes()); err != nil {
			return nil, err
		}
	}
	if lines.Err() != nil || !s.sawEntries {
		return nil, errNoIndex
	}
	err := s.endItem()
	return s.releases, err
}

func (s *indexScanner) line(line []byte) error {
	text := bytes.TrimLeft(line, " ")
	indent := len(line) - len(text)
	isItem := bytes.HasPrefix(text, []byte("- ")) || string(text) == "-"
	switch {
	case len(bytes.TrimSpace(text)) == 0 || text[0] == '#':
		return nil
	case indent == 0:
		s.inEntries, s.inChart = keyOf(text) == "entries", false
		s.sawEntries = s.sawEntries || s.inEntries
		return s.endItem()
	case s.inEntries && !isItem && (s.chartIndent < 0 || indent == s.chartIndent):
		s.chartIndent, s.inChart = indent, keyOf(text) == s.chart
		return s.endItem()
	case !s.inChart:
		return nil
	case isItem && (s.itemIndent < 0 || indent == s.itemIndent):
		s.itemIndent = indent
		if err := s.endItem(); err != nil {
			return err
		}
	}
	if s.item = append(append(s.item, line...), '\n'); len(s.item) > largestParsedAtOnce {
		return fmt.Errorf("one release of %s takes more than %s", s.chart, Size(largestParsedAtOnce))
	}
	return nil
}

func keyOf(line []byte) string {
	key, _, _ := bytes.Cut(line, []byte(":"))
	return strings.Trim(string(key), "\"' \ufeff")
}

func (s *indexScanner) endItem() error {
	if len(s.item) == 0 {
		return nil
	}
	var found []release
	if err := yaml.Unmarshal(s.item, &found); err != nil {
		return fmt.Errorf("a release of %s cannot be read: %w", s.chart, err)
	}
	s.releases, s.item = append(s.releases, found...), s.item[:0]
	return nil
}
