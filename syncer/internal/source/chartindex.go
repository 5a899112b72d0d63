package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A parsed YAML document takes many times its size, and public indexes run to tens of megabytes.
// So an index is parsed in pieces of about indexPiece bytes. One that cannot be cut may have up to largestIndexPiece.
const (
	indexPiece        = 256 << 10
	largestIndexPiece = 16 << 20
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

func readIndex(index *io.SectionReader, piece int) (releases, error) {
	text := func() *bufio.Reader {
		return bufio.NewReader(transform.NewReader(io.NewSectionReader(index, 0, index.Size()), unicode.BOMOverride(transform.Nop)))
	}
	if start, _ := text().Peek(512); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		if found, ok := readJSONIndex(json.NewDecoder(text())); ok {
			return found, nil
		}
	}
	return readYAMLIndex(text(), piece)
}

// readJSONIndex reads the form that "helm repo index --json" writes, a release at a time.
func readJSONIndex(d *json.Decoder) (found releases, ok bool) {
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
			found.add(fmt.Sprint(name), r)
			return err == nil || errors.As(err, new(*json.UnmarshalTypeError))
		})
	}
	ok = each('{', func() bool {
		if key, _ := d.Token(); key != "entries" {
			return d.Decode(new(json.RawMessage)) == nil
		}
		found = releases{}
		return each('{', readChart)
	})
	return found, ok && found != nil
}

// add passes over an empty entry, as Helm does.
func (r releases) add(chart string, found release) {
	if found.Version != "" {
		r[chart] = append(r[chart], found)
	}
}

// readYAMLIndex leaves every decision on what the text means to the YAML library. A line that looks like the start
// of a release is taken for one only if all before it parses, and ends in a chart's list at that very column.
func readYAMLIndex(text *bufio.Reader, size int) (releases, error) {
	found := releases{}
	var piece []byte
	// anchors are those of earlier pieces, which an alias in this one may name.
	var anchors []*yaml.Node
	tryAt, shallowest := size, math.MaxInt
	for {
		start := len(piece)
		var err error
		if piece, err = appendIndexLine(piece, text); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		column, isItem := itemColumn(piece[start:])
		if !isItem || column > shallowest {
			continue
		}
		if shallowest = column; start < tryAt {
			continue
		}
		entries, err := parseEntries(piece[:start])
		chart, ok := openList(entries, column)
		if err != nil || !ok {
			tryAt = start + start/2
			continue
		}
		found.addEntries(entries)
		anchors = appendAnchors(anchors, entries)
		head, err := pieceHead(anchors, chart)
		if err != nil {
			return nil, err
		}
		piece, tryAt = append(head, piece[start:]...), 2*len(head)+size
	}
	entries, err := parseEntries(piece)
	if err != nil {
		return nil, err
	}
	found.addEntries(entries)
	return found, nil
}

func appendIndexLine(piece []byte, text *bufio.Reader) ([]byte, error) {
	for {
		part, err := text.ReadSlice('\n')
		if piece = append(piece, part...); len(piece) > largestIndexPiece {
			return nil, errIndexIsWhole
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return piece, err
		}
	}
}

// itemColumn counts from 1, as the library does.
func itemColumn(line []byte) (column int, isItem bool) {
	text := bytes.TrimLeft(line, " ")
	return len(line) - len(text) + 1, len(text) > 1 && text[0] == '-' && strings.IndexByte(" \r\n", text[1]) >= 0
}

// entriesNode is the charts of a piece.
type entriesNode struct {
	// pairs are names and lists in turn.
	pairs []*yaml.Node
	// open says that the piece ends within them, so that more may follow.
	open bool
}

func parseEntries(piece []byte) (entriesNode, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(piece, &document); err != nil {
		if bytes.Contains(piece, []byte("entries")) && !bytes.HasPrefix(bytes.TrimSpace(piece), []byte("<")) {
			return entriesNode{}, errors.New("it is not valid YAML; write it anew with helm repo index")
		}
		return entriesNode{}, errNoIndex
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return entriesNode{}, errNoIndex
	}
	top, err := document.Content[0].Content, errNoIndex
	for i := 0; i+1 < len(top); i += 2 {
		switch key, value := top[i].Value, top[i+1]; {
		case key == "entries" && value.Kind == yaml.MappingNode:
			return entriesNode{pairs: value.Content, open: i+2 == len(top) && value.Style&yaml.FlowStyle == 0}, nil
		case key == "entries" || key == "apiVersion":
			err = nil
		}
	}
	return entriesNode{}, err
}

// openList returns the name of the last chart, if an item at column would go on with its list.
func openList(entries entriesNode, column int) (name *yaml.Node, ok bool) {
	if !entries.open || len(entries.pairs) < 2 {
		return nil, false
	}
	name, list := entries.pairs[len(entries.pairs)-2], entries.pairs[len(entries.pairs)-1]
	if list.Anchor != "" {
		return nil, false // An alias stands for the whole list.
	}
	if list.Kind == yaml.SequenceNode {
		return name, list.Style&yaml.FlowStyle == 0 && list.Column == column
	}
	return name, list.Tag == "!!null" && list.Value == "" && column >= name.Column
}

// pieceHead is what a piece needs before it to go on with a chart's list.
func pieceHead(anchors []*yaml.Node, chart *yaml.Node) (head []byte, err error) {
	if len(anchors) > 0 {
		if head, err = yaml.Marshal(map[string][]*yaml.Node{"anchors": anchors}); err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(head, "entries:\n%*s%s:\n", chart.Column-1, "", strconv.Quote(chart.Value)), nil
}

// appendAnchors adds the nodes that have an anchor. Python's and Ruby's libraries write one for any value that repeats.
func appendAnchors(anchors []*yaml.Node, entries entriesNode) []*yaml.Node {
	var visit func(nodes []*yaml.Node)
	visit = func(nodes []*yaml.Node) {
		for _, node := range nodes {
			if node.Anchor != "" {
				anchors = append(anchors, node)
			} else {
				visit(node.Content)
			}
		}
	}
	visit(entries.pairs)
	return anchors
}

func (r releases) addEntries(entries entriesNode) {
	for i := 0; i+1 < len(entries.pairs); i += 2 {
		var list []release
		_ = entries.pairs[i+1].Decode(&list) // A field of the wrong type spoils no other.
		for _, found := range list {
			r.add(entries.pairs[i].Value, found)
		}
	}
}
