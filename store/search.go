package store

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"modernc.org/sqlite"
)

// Search narrows operations or audit entries as a person would: each word of a field must be a part of that field's text, in any case.
type Search struct {
	// Words may be in any of the texts.
	Words, App, Actor, Action string
	// From is the first time that counts, and To the first that does not. Either may be zero.
	From, To time.Time
}

// SQLite's own lower knows only ASCII.
func init() {
	sqlite.MustRegisterDeterministicScalarFunction("fold", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		return strings.ToLower(fmt.Sprint(args[0])), nil
	})
}

// conditions builds a WHERE clause from the fields of a filter that are set.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(term, value string) {
	if value != "" {
		c.always(term, value)
	}
}

func (c *conditions) always(term string, args ...any) {
	c.terms, c.args = append(c.terms, term), append(c.args, args...)
}

func (c *conditions) holds(text, words string) {
	for word := range strings.FieldsSeq(strings.ToLower(words)) {
		c.always("instr(fold("+text+"), ?)", word)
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
