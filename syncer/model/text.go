package model

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Sentence gives a clause a capital letter and a full stop.
func Sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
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
