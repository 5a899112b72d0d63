package keep

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"headway/syncer/internal/render/worker"
)

const (
	// shortestStandIn is the length from which a stand-in cannot be mistaken for other text.
	shortestStandIn = 5
	// mostHoles bounds the work of matching. A field with more is kept whole.
	mostHoles = 200
	// mostSought is how many stand-ins are looked for within longer text.
	mostSought = 2000
)

// pattern is a field's text with the generated parts cut out. It has one more literal than it has holes.
type pattern struct {
	literals []string
	holes    []hole
}

// hole is a generated part of a text.
type hole struct {
	// pair tells the same value wherever it shows.
	pair
	// draw is the call that the value comes from unchanged, if there is one.
	draw  *drawValue
	shape string
	// inner is set for base64, whose text has a pattern of its own.
	inner *pattern
}

// pair is the same text in a Flat and in a Distinct render.
type pair struct{ flat, distinct string }

// drawValue is one value of one call.
type drawValue struct{ index, value int }

// standIns are the holes that the calls of two renders can leave.
type standIns struct {
	byPair map[pair]hole
	long   []hole
}

func standInsOf(flat, distinct []worker.Draw) standIns {
	s := standIns{byPair: map[pair]hole{}}
	for i := range min(len(flat), len(distinct)) {
		if flat[i].Func != distinct[i].Func {
			break // The chart has taken another turn.
		}
		for j, value := range distinct[i].Values {
			h := hole{pair: pair{flat[i].Values[j], value}, draw: &drawValue{i, j}, shape: distinct[i].Shape}
			if distinct[i].Unrepeatable {
				h.draw = nil
			}
			if s.byPair[h.pair] = h; len(value) >= shortestStandIn && len(s.long) < mostSought {
				s.long = append(s.long, h)
			}
		}
	}
	return s
}

var (
	base64Word = regexp.MustCompile(`[A-Za-z0-9+/]+={0,2}`)
	plainWord  = regexp.MustCompile(`[A-Za-z0-9]+`)
	// dateSeparator joins the parts of a date, which are too short to be found one by one.
	dateSeparator = regexp.MustCompile(`^[-:./_, ]{1,2}$`)
)

// patternOf finds what differs between two texts.
func (s standIns) patternOf(texts pair) *pattern {
	p := &pattern{literals: []string{""}}
	rest := texts
	for len(p.holes) <= mostHoles {
		h, flatAt, distinctAt := s.firstIn(rest)
		if h == nil {
			break
		}
		s.addWords(p, pair{rest.flat[:flatAt], rest.distinct[:distinctAt]}, base64Word)
		p.addHole(*h)
		rest = pair{rest.flat[flatAt+len(h.flat):], rest.distinct[distinctAt+len(h.distinct):]}
	}
	if s.addWords(p, rest, base64Word); len(p.holes) > mostHoles {
		return s.wholePattern(texts)
	}
	return p
}

func (s standIns) wholePattern(texts pair) *pattern {
	return &pattern{literals: []string{"", ""}, holes: []hole{s.holeOf(texts)}}
}

func (s standIns) firstIn(texts pair) (first *hole, flatAt, distinctAt int) {
	for i, h := range s.long {
		at := strings.Index(texts.distinct, h.distinct)
		if at < 0 || first != nil && at >= distinctAt {
			continue
		}
		// Flat stand-ins repeat, and the one that belongs here is usually at the same place.
		other := at
		if at > len(texts.flat) || !strings.HasPrefix(texts.flat[at:], h.flat) {
			other = strings.Index(texts.flat, h.flat)
		}
		if other >= 0 {
			first, flatAt, distinctAt = &s.long[i], other, at
		}
	}
	return first, flatAt, distinctAt
}

// addWords compares word by word, first with the words of base64 and then, within those, with plain ones.
func (s standIns) addWords(p *pattern, texts pair, word *regexp.Regexp) {
	if texts.flat == texts.distinct {
		p.addLiteral(texts.flat)
		return
	}
	flat, distinct := splitAt(word, texts.flat), splitAt(word, texts.distinct)
	if len(flat) != len(distinct) {
		s.addUneven(p, flat, distinct)
		return
	}
	for i := range flat {
		words := pair{flat[i], distinct[i]}
		decoded, isBase64 := words.decoded()
		switch _, isDraw := s.byPair[words]; {
		case words.flat == words.distinct:
			p.addLiteral(words.flat)
		case isDraw || word == plainWord:
			p.addHole(s.holeOf(words))
		case isBase64:
			p.addHole(hole{pair: words, shape: base64Word.String(), inner: s.patternOf(decoded)})
		default:
			s.addWords(p, words, plainWord)
		}
	}
}

// addUneven makes one hole of all between the words that two texts begin and end with.
func (s standIns) addUneven(p *pattern, flat, distinct []string) {
	for len(flat) > 1 && len(distinct) > 1 && flat[0] == distinct[0] {
		p.addLiteral(flat[0])
		flat, distinct = flat[1:], distinct[1:]
	}
	var end string
	for len(flat) > 1 && len(distinct) > 1 && flat[len(flat)-1] == distinct[len(distinct)-1] {
		end = flat[len(flat)-1] + end
		flat, distinct = flat[:len(flat)-1], distinct[:len(distinct)-1]
	}
	p.addHole(s.holeOf(pair{strings.Join(flat, ""), strings.Join(distinct, "")}))
	p.addLiteral(end)
}

// splitAt returns the words of a text and what is between them.
func splitAt(word *regexp.Regexp, text string) []string {
	var parts []string
	end := 0
	for _, at := range word.FindAllStringIndex(text, -1) {
		parts, end = append(parts, text[end:at[0]], text[at[0]:at[1]]), at[1]
	}
	return append(parts, text[end:])
}

func (texts pair) decoded() (pair, bool) {
	flat, errFlat := base64.StdEncoding.Strict().DecodeString(texts.flat)
	distinct, errDistinct := base64.StdEncoding.Strict().DecodeString(texts.distinct)
	both := string(flat) + string(distinct)
	isText := utf8.ValidString(both) && !strings.ContainsFunc(both, func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.IsSpace(r) })
	return pair{string(flat), string(distinct)}, errFlat == nil && errDistinct == nil && isText
}

func (s standIns) holeOf(texts pair) hole {
	if h, ok := s.byPair[texts]; ok {
		return h
	}
	return hole{pair: texts, shape: shapeOf(texts)}
}

func shapeOf(texts pair) string {
	const longestCount = 1000
	if n := len(texts.flat); n == len(texts.distinct) && n <= longestCount && plainWord.FindString(texts.flat) == texts.flat {
		return fmt.Sprintf("[A-Za-z0-9]{%d}", n)
	}
	if len(texts.flat) > longestCount || !utf8.ValidString(texts.flat) {
		return "(?s).+"
	}
	return plainWord.ReplaceAllLiteralString(regexp.QuoteMeta(texts.flat), "[A-Za-z0-9]+")
}

func (p *pattern) addLiteral(text string) { p.literals[len(p.holes)] += text }

func (p *pattern) addHole(h hole) {
	if n := len(p.holes); n > 0 {
		last, between := &p.holes[n-1], p.literals[n]
		if last.isOpaque() && h.isOpaque() && dateSeparator.MatchString(between) && min(len(last.flat), len(h.flat)) < shortestStandIn {
			last.pair = pair{last.flat + between + h.flat, last.distinct + between + h.distinct}
			last.shape, p.literals[n] = shapeOf(last.pair), ""
			return
		}
	}
	p.holes, p.literals = append(p.holes, h), append(p.literals, "")
}

// isOpaque is true for a value that the template has changed beyond recognition, as by a hash.
func (h hole) isOpaque() bool { return h.draw == nil && h.inner == nil }

// leaves returns the holes that hold values, in order, with those of base64 in its place.
func (p *pattern) leaves() []hole {
	var leaves []hole
	for _, h := range p.holes {
		if h.inner == nil {
			leaves = append(leaves, h)
		} else {
			leaves = append(leaves, h.inner.leaves()...)
		}
	}
	return leaves
}

// isBare is true if the text has nothing that a person has written.
func (p *pattern) isBare() bool {
	return strings.TrimSpace(strings.Join(p.literals, "")) == "" &&
		!slices.ContainsFunc(p.holes, func(h hole) bool { return h.inner != nil && !h.inner.isBare() })
}

// fill returns the text with one value for each leaf.
func (p *pattern) fill(values []string) string {
	var text strings.Builder
	for i, h := range p.holes {
		text.WriteString(p.literals[i])
		if h.inner == nil {
			text.WriteString(values[0])
			values = values[1:]
			continue
		}
		text.WriteString(base64.StdEncoding.EncodeToString([]byte(h.inner.fill(values))))
		values = values[len(h.inner.leaves()):]
	}
	return text.String() + p.literals[len(p.holes)]
}
