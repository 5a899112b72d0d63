package model

import (
	"fmt"
	"regexp"
	"strings"
)

// plainWord begins a text whose first word is no address, path, field or name of an object.
var plainWord = regexp.MustCompile(`^(auto-|self-|sign-)?[a-z']+[:,.]?(\s|$)`)

// Sentence gives a clause a full stop, and a capital letter unless that would change a name.
func Sentence(text string) string {
	if text = strings.TrimSpace(text); text == "" {
		return ""
	}
	if plainWord.MatchString(text) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

// Count writes "1 hook" or "2 hooks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// ListRefs names the first few objects, and counts the rest.
func ListRefs(refs []Ref) string {
	const most = 5
	var names []string
	for _, ref := range refs[:min(len(refs), most)] {
		names = append(names, ref.String())
	}
	if len(refs) > most {
		return strings.Join(names, ", ") + fmt.Sprintf(" and %d more", len(refs)-most)
	}
	return strings.Join(names, ", ")
}

// LineLength is the most that a message about one object takes in a status.
const LineLength = 200

// Shorten cuts a text to limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
