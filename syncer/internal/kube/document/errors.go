package document

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// SyntaxError is YAML or JSON that cannot be parsed.
type SyntaxError struct {
	// File is empty until In names it.
	File    string
	Line    int
	Problem string
}

func (e *SyntaxError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("line %d: %s", e.Line, e.Problem)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem)
}

// In puts a file's name before err, in the form "file:line: problem" where there is a line.
func In(file string, err error) error {
	if syntax, ok := errors.AsType[*SyntaxError](err); ok && syntax.File == "" {
		return &SyntaxError{file, syntax.Line, syntax.Problem}
	}
	return fmt.Errorf("%s: %w", file, err)
}

var (
	yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// The parser counts lines from 0 for these, while the scanner counts from 1.
	yamlParserProblem = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|<document start>|',' or)`)
	yamlQuotes        = regexp.MustCompile("(?s) ?`.*`|'[^']{2,}' ")
	indentProblem     = regexp.MustCompile(`expected (key|'-' indicator|<document start>)|(mapping values|sequence entries) are not allowed`)
)

func (d Document) explain(err error) error {
	problem, line := err.Error(), d.FirstLine()
	if found := yamlLine.FindStringSubmatch(problem); found != nil {
		problem = problem[len(found[0]):]
		if n, err := strconv.Atoi(found[1]); err == nil {
			if line = d.line + n - 1; yamlParserProblem.MatchString(problem) {
				line++
			}
		}
	}
	switch before, _, hasNBSP := bytes.Cut(d.Text, []byte(":\u00a0")); {
	case hasNBSP:
		problem, line = "a colon is followed by a no-break space; type a plain one", d.line+bytes.Count(before, []byte("\n"))
	case strings.HasPrefix(problem, "invalid map key"):
		problem = "a key is not plain text; quote values that begin with {, such as {{ templates }}"
	case indentProblem.MatchString(problem):
		problem += "; check the indentation"
	case strings.Contains(problem, "cannot start any token"):
		problem += "; indent with spaces rather than tabs, and quote values that begin with @, ` or %"
	case !strings.HasPrefix(problem, "did not find") && !strings.HasPrefix(problem, "could not find"):
		problem = yamlQuotes.ReplaceAllString(problem, "")
	}
	return &SyntaxError{Line: line, Problem: "invalid YAML: " + problem}
}
