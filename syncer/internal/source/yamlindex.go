package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readYAMLIndex leaves every decision on what the text means to the YAML library. A line that looks like the start
// of a release is taken for one only if all before it parses, and ends in a chart's list at that very column.
func readYAMLIndex(text *bufio.Reader, size int, found *releaseList) error {
	var piece []byte
	tryAt, shallowest := size, math.MaxInt
	for {
		start := len(piece)
		var err error
		if piece, err = appendIndexLine(piece, text); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if start > tryAt+max(size, indexPiece) {
			// No release has begun at that column for long, so it was not theirs.
			tryAt, shallowest = start+size, math.MaxInt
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
		if err := found.addEntries(entries); err != nil {
			return err
		}
		head, err := pieceHead(anchorsIn(entries.document), chart)
		if err != nil {
			return err
		}
		piece, tryAt = append(head, piece[start:]...), 2*len(head)+size
	}
	entries, err := parseEntries(piece)
	if err != nil {
		return err
	}
	return found.addEntries(entries)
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
	document *yaml.Node
	// pairs are names and lists in turn.
	pairs []*yaml.Node
	// open says that the piece ends within them, so that more may follow.
	open bool
}

func parseEntries(piece []byte) (entriesNode, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(piece, &document); err != nil {
		if bytes.Contains(piece, []byte("entries")) && !bytes.HasPrefix(bytes.TrimSpace(piece), []byte("<")) {
			return entriesNode{}, errors.New("it is not valid YAML; write it again with helm repo index")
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
			return entriesNode{document: &document, pairs: value.Content, open: i+2 == len(top) && value.Style&yaml.FlowStyle == 0}, nil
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

// pieceHead is what a piece needs before it to go on with a chart's list, and to know the anchors of earlier pieces.
func pieceHead(anchors []*yaml.Node, chart *yaml.Node) (head []byte, err error) {
	if len(anchors) > 0 {
		if head, err = yaml.Marshal(map[string][]*yaml.Node{"anchors": anchors}); err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(head, "entries:\n%*s%s:\n", chart.Column-1, "", strconv.Quote(chart.Value)), nil
}

// anchorsIn returns the nodes that have an anchor. Python's and Ruby's libraries write one for any value that repeats.
func anchorsIn(node *yaml.Node) (anchors []*yaml.Node) {
	if node.Anchor != "" {
		return []*yaml.Node{node}
	}
	for _, child := range node.Content {
		anchors = append(anchors, anchorsIn(child)...)
	}
	return anchors
}

func (l *releaseList) addEntries(entries entriesNode) error {
	for i := 0; i+1 < len(entries.pairs); i += 2 {
		var list []release
		_ = entries.pairs[i+1].Decode(&list) // A field of the wrong type spoils no other.
		for _, found := range list {
			if err := l.add(entries.pairs[i].Value, found); err != nil {
				return err
			}
		}
	}
	return nil
}
