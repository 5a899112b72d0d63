package store

import (
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"modernc.org/sqlite"
)

// dialect is all that the SQL of the two databases differs in.
type dialect struct {
	// shared means that several processes write.
	shared bool
	// These are expressions over a row of operations. words has all of its texts.
	terminated, dryRun, finishedAt, cause, words string
	// holds is true if its text has a word, in any case. It takes that as pattern gives it.
	holds   string
	pattern func(word string) string
	// text returns what the database can store of a string.
	text func(string) string
}

var sqliteDialect = &dialect{
	terminated: `data ->> '$.terminated'`, dryRun: `data ->> '$.dryRun' IS NOT NULL`,
	finishedAt: `coalesce(data ->> '$.finishedAt', '')`, cause: `coalesce(data ->> '$.cause.code', 'Unknown')`,
	words: `(SELECT group_concat(atom, ' ') FROM json_tree(data) WHERE type = 'text' AND key NOT IN ('` + strings.Join(unsearched, `', '`) + `'))`,
	holds: `instr(fold(%s), ?)`, pattern: strings.ToLower, text: func(s string) string { return s },
}

var postgresDialect = &dialect{
	shared: true, terminated: "terminated", dryRun: "dry_run", finishedAt: "finished_at", cause: "cause", words: "words",
	holds: `%s ~ ?`, pattern: inAnyCase,
	text: func(s string) string { return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD") },
}

// unsearched are the fields of an operation that a search passes over.
var unsearched = []string{"startedAt", "finishedAt", "time", "kept"}

// SQLite's own lower knows only ASCII.
func init() {
	sqlite.MustRegisterDeterministicScalarFunction("fold", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		return strings.ToLower(fmt.Sprint(args[0])), nil
	})
}

// inAnyCase returns a regular expression, as what PostgreSQL knows of cases depends on how the database was made.
func inAnyCase(word string) string {
	var pattern strings.Builder
	for _, r := range word {
		if lower, upper := unicode.ToLower(r), unicode.ToUpper(r); lower != upper {
			fmt.Fprintf(&pattern, "[%c%c]", lower, upper)
		} else {
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return pattern.String()
}

// result is the Result of a row of operations.
func (d *dialect) result() string {
	return `CASE WHEN ` + unfinished + ` THEN 'running' WHEN phase = 'Succeeded' THEN 'succeeded' WHEN ` + d.terminated + ` THEN 'terminated' ELSE 'failed' END`
}

const unfinished = `phase IN ('Running', 'Terminating')`
