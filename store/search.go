package store

import (
	"fmt"
	"strings"
	"time"
)

// Search narrows operations or audit entries as a person would: each word of a field must be a part of that field's text, in any case.
type Search struct {
	// Words may be in any of the texts.
	Words, App, Actor, Action string
	// From is the first time that counts, and To the first that does not. Either may be zero.
	From, To time.Time
}

// conditions builds a WHERE clause from the fields of a filter that are set.
type conditions struct {
	*dialect
	terms []string
	args  []any
}

func (c *conditions) add(term, value string) {
	if value != "" {
		c.always(term, value)
	}
}

// always takes a term with a question mark for each argument.
func (c *conditions) always(term string, args ...any) {
	for _, arg := range args {
		if text, ok := arg.(string); ok {
			arg = c.text(text)
		}
		c.args = append(c.args, arg)
		term = strings.Replace(term, "?", fmt.Sprint("$", len(c.args)), 1)
	}
	c.terms = append(c.terms, term)
}

func (c *conditions) hasWords(text, words string) {
	for word := range strings.FieldsSeq(words) {
		c.always(fmt.Sprintf(c.holds, text), c.pattern(word))
	}
}

func (c *conditions) within(column string, s Search) {
	if !s.From.IsZero() {
		c.always(column+" >= ?", s.From.UnixMicro())
	}
	if !s.To.IsZero() {
		c.always(column+" < ?", s.To.UnixMicro())
	}
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.terms, " AND ")
}
