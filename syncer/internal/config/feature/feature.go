// Package feature is the one table of what Headway supports of Argo CD, and finds where an app, a set or the
// settings depart from it. The controller, headway check and docs/compatibility.md all read it. It does no I/O.
package feature

import "fmt"

// Support is how far Headway has a feature.
type Support string

// The levels of support, from best to worst.
const (
	Works Support = "works"
	// Differs is a feature that is there, but does not behave quite as in Argo CD.
	Differs Support = "differs"
	// Missing is a feature that Headway lacks. Apps are synced without it.
	Missing Support = "missing"
	// Blocks is a feature that Headway lacks, and without which it does not sync.
	Blocks Support = "blocked"
)

// Feature is a row of the table. Its texts are Markdown.
type Feature struct {
	Name    string
	Support Support
	// Note says what Headway does instead, or what to do.
	Note string
}

// Finding is one use of a feature that does not simply work.
type Finding struct {
	Support Support `json:"support"`
	// Where is the field, key or file.
	Where   string `json:"where"`
	Message string `json:"message"`
}

func (f Finding) String() string { return f.Where + ": " + f.Message }

// Blocks reports whether the finding keeps its app or set from being synced.
func (f Finding) Blocks() bool { return f.Support == Blocks }

// use says that a feature is used in a place.
func (f Feature) use(where string, args ...any) Finding {
	return Finding{Support: f.Support, Where: fmt.Sprintf(where, args...), Message: f.Note}
}
