package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A parsed YAML document takes many times its size, and public indexes run to tens of megabytes.
// So an index is parsed in pieces of about indexPiece bytes. One that cannot be cut may have up to largestIndexPiece.
const (
	indexPiece        = 256 << 10
	largestIndexPiece = 4 << 20
)

var (
	errNoIndex      = errors.New("it is not a chart index; check the URL")
	errIndexIsWhole = fmt.Errorf("it has more than %s that cannot be read in pieces; write it with helm repo index", Size(largestIndexPiece))
)

// release is one version of a chart in an index.
type release struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	URLs    []string `json:"urls"    yaml:"urls"`
}

// releases has those of each chart.
type releases map[string][]release

// releaseList gathers the releases of an index, up to the limit on files.
type releaseList struct {
	releases releases
	count    int64
	limits   Limits
}

// add skips an empty entry, as Helm does.
func (l *releaseList) add(chart string, found release) error {
	if found.Version == "" {
		return nil
	}
	if l.count++; l.count > l.limits.Files {
		return l.limits.errFiles()
	}
	l.releases[chart] = append(l.releases[chart], found)
	return nil
}

func readIndex(index *io.SectionReader, piece int, limits Limits) (releases, error) {
	text := func() *bufio.Reader {
		return bufio.NewReader(transform.NewReader(io.NewSectionReader(index, 0, index.Size()), unicode.BOMOverride(transform.Nop)))
	}
	if start, _ := text().Peek(512); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		found := &releaseList{releases: releases{}, limits: limits}
		if readJSONIndex(json.NewDecoder(text()), found) {
			return found.releases, nil
		} else if found.count > limits.Files {
			return nil, limits.errFiles()
		}
	}
	found := &releaseList{releases: releases{}, limits: limits}
	return found.releases, readYAMLIndex(text(), piece, found)
}

// readJSONIndex reads the form that "helm repo index --json" writes, a release at a time.
func readJSONIndex(d *json.Decoder, found *releaseList) bool {
	// each calls read for the members of an object or a list.
	each := func(open json.Delim, read func() bool) bool {
		if start, err := d.Token(); err != nil || start != open {
			return err == nil && start == nil
		}
		for d.More() {
			if !read() {
				return false
			}
		}
		_, err := d.Token()
		return err == nil
	}
	readChart := func() bool {
		name, err := d.Token()
		return err == nil && each('[', func() bool {
			var r release
			err := d.Decode(&r)
			return (err == nil || errors.As(err, new(*json.UnmarshalTypeError))) && found.add(fmt.Sprint(name), r) == nil
		})
	}
	hasEntries := false
	ok := each('{', func() bool {
		if key, _ := d.Token(); key != "entries" {
			return d.Decode(new(json.RawMessage)) == nil
		}
		hasEntries = true
		return each('{', readChart)
	})
	return ok && hasEntries
}
