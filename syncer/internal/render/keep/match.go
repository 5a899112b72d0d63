package keep

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"headway/syncer/internal/render/worker"
)

const (
	// longestContext is how much of the text around a hole is compared, and shortestKey how much of a long line stands for its key.
	longestContext = 60
	shortestKey    = 8
	mostCandidates = 2000
)

// read returns the value of each leaf in a text that was made from this pattern, or from the one that it was before
// a person changed the text around the holes. A value that is not found is empty.
func (p *pattern) read(text string) []string {
	found := p.matchExactly(text, true)
	if found == nil {
		if found = p.matchExactly(text, false); found == nil || p.swallowsText(found) {
			found = p.search(text)
		}
	}
	return p.open(found, (*pattern).read)
}

// readFresh is read for a text that was made from this very pattern. It gives nil if it was not.
func (p *pattern) readFresh(text string) []string {
	found := p.matchExactly(text, true)
	if found == nil {
		found = p.matchExactly(text, false)
	}
	if found == nil {
		return nil
	}
	if values := p.open(found, (*pattern).readFresh); len(values) == len(p.leaves()) {
		return values
	}
	return nil
}

// open turns the text of each hole into the values of its leaves.
func (p *pattern) open(found []string, read func(*pattern, string) []string) []string {
	var values []string
	for i, h := range p.holes {
		if h.inner == nil {
			values = append(values, found[i])
			continue
		}
		decoded, err := base64.StdEncoding.DecodeString(found[i])
		if err != nil {
			decoded = nil
		}
		values = append(values, read(h.inner, string(decoded))...)
	}
	return values
}

// matchExactly needs every literal. If strict, each value must also have its hole's shape.
func (p *pattern) matchExactly(text string, strict bool) []string {
	rest, ok := strings.CutPrefix(text, p.literals[0])
	found := make([]string, len(p.holes))
	for i, h := range p.holes {
		next := p.literals[i+1]
		length := -1
		if shaped := h.prefixOf(rest); shaped != "" && strings.HasPrefix(rest[len(shaped):], next) && (i < len(p.holes)-1 || rest == shaped+next) {
			length = len(shaped)
		} else if !strict && i == len(p.holes)-1 && strings.HasSuffix(rest, next) {
			length = len(rest) - len(next)
		} else if !strict && i < len(p.holes)-1 && next != "" {
			length = strings.Index(rest, next)
		}
		if !ok || length < 0 {
			return nil
		}
		found[i], rest = rest[:length], rest[length+len(next):]
	}
	return found
}

func (h hole) prefixOf(text string) string {
	return regexp.MustCompile(`\A(?:` + h.shape + `)`).FindString(text)
}

// swallowsText tells a value of another shape, such as a password that was set by hand, from a value with text that a commit has removed.
func (p *pattern) swallowsText(found []string) bool {
	if p.isBare() {
		return false
	}
	for i, h := range p.holes {
		if h.prefixOf(found[i]) == found[i] {
			continue
		}
		if strings.Contains(found[i], "\n") && h.shape != worker.PEMShape ||
			slices.ContainsFunc(h.shapedIn(found[i], "", ""), func(at span) bool { return looksRandom(found[i][at.start:at.end]) }) {
			return true
		}
	}
	return false
}

type span struct{ start, end int }

// shapedIn finds what has the hole's shape and is no part of a longer word, unless the literal beside it is.
func (h hole) shapedIn(text, left, right string) []span {
	before, after := `(?:\A|[^A-Za-z0-9])`, `(?:\z|[^A-Za-z0-9])`
	if left != "" && isAlphanumeric(left[len(left)-1]) {
		before = `(?:` + before + `|` + left[len(left)-1:] + `)`
	}
	if right != "" && isAlphanumeric(right[0]) {
		after = `(?:` + after + `|` + right[:1] + `)`
	}
	shape := regexp.MustCompile(before + `(` + h.shape + `)` + after)
	var spans []span
	for from := 0; from < len(text) && len(spans) < mostCandidates; {
		at := shape.FindStringSubmatchIndex(text[from:])
		if at == nil {
			break
		}
		found := span{from + at[2], from + at[3]}
		if found.start > from || from == 0 || !isAlphanumeric(text[from-1]) {
			spans = append(spans, found)
		}
		from = found.start + 1
	}
	return spans
}

func isAlphanumeric(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' }

// looksRandom is true for text that changes between lower case, upper case and digits more than words do.
func looksRandom(text string) bool {
	changes, last := 0, 0
	for _, r := range text {
		class := slices.Index([]bool{unicode.IsLower(r), unicode.IsUpper(r), unicode.IsDigit(r)}, true) + 1
		if class != 0 && last != 0 && class != last {
			changes++
		}
		last = class
	}
	return changes >= 3
}

// candidate is a place in a text that may hold a hole's value.
type candidate struct {
	span
	hole, score int
}

// search finds the holes' values in a text whose literals were others. The best evidence wins, and no text serves two holes.
func (p *pattern) search(text string) []string {
	var candidates []candidate
	for i := range p.holes {
		candidates = append(candidates, p.candidates(text, i)...)
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	found := make([]string, len(p.holes))
	owners := map[string]pair{}
	var taken []span
	for _, c := range candidates {
		value, h := text[c.start:c.end], p.holes[c.hole]
		owner, owned := owners[value]
		if found[c.hole] != "" || owned && owner != h.pair ||
			!owned && slices.ContainsFunc(taken, func(other span) bool { return other.start < c.end && c.start < other.end }) {
			continue
		}
		found[c.hole], owners[value], taken = value, h.pair, append(taken, c.span)
	}
	return found
}

func (p *pattern) candidates(text string, i int) []candidate {
	h, left, right := p.holes[i], p.literals[i], p.literals[i+1]
	key := left[strings.LastIndexByte(left, '\n')+1:]
	shaped := h.shapedIn(text, left, right)
	literals := strings.Join(p.literals, "\x00")
	var candidates []candidate
	for n, at := range slices.Concat(shaped, afterKey(text, key, right), hole{shape: "[A-Za-z0-9]{8,}"}.shapedIn(text, "", "")) {
		value := text[at.start:at.end]
		before, after := commonSuffix(text[:at.start], left), commonPrefix(text[at.end:], right)
		hasShape, isRandom := n < len(shaped), looksRandom(value)
		hasKey := strings.TrimSpace(key) != "" && before >= min(len(key), shortestKey)
		enclosed := before > 0 && after > 0 && strings.TrimSpace(right[:1]) != "" || before > shortestKey/2 ||
			left == "" && at.start == 0 || right == "" && at.end == len(text) && before > 0
		if strings.HasPrefix(h.shape, "[ -~]") {
			hasShape = hasShape && (hasKey || enclosed) // Any text has that shape.
		}
		score := before + after
		if line := text[strings.LastIndexByte(text[:at.start], '\n')+1 : at.start]; strings.TrimSpace(line) == strings.TrimSpace(key) {
			score += 2 * longestContext // So password is not taken for admin_password.
		}
		switch {
		case strings.Contains(literals, value) && strings.Count(text, value) <= strings.Count(literals, value):
			continue // It is still there, as a person's own text.
		case hasShape && hasKey:
			score += 4000
		case hasShape && isRandom:
			score += 3000
		case hasKey:
			score += 2000
		case (hasShape || isRandom) && enclosed:
			score += 1000
		default:
			continue
		}
		candidates = append(candidates, candidate{at, i, score})
	}
	return candidates
}

// afterKey finds what follows a line's key, up to the sign that follows the hole or the end of the line.
func afterKey(text, key, right string) []span {
	key = key[max(0, len(key)-shortestKey):]
	ends := "\n" + right[:min(len(right), 1)]
	var spans []span
	for from := 0; strings.TrimSpace(key) != "" && len(spans) < mostCandidates; {
		at := strings.Index(text[from:], key)
		if at < 0 {
			break
		}
		from += at + len(key)
		length := strings.IndexAny(text[from:], ends)
		if length < 0 {
			length = len(text) - from
		}
		if length > 0 {
			spans = append(spans, span{from, from + length})
		}
	}
	return spans
}

func commonPrefix(a, b string) int {
	n := 0
	for n < min(len(a), len(b), longestContext) && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b string) int {
	n := 0
	for n < min(len(a), len(b), longestContext) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
