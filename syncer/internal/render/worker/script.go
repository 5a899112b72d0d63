package worker

import "time"

// Script says what a chart's random, time and lookup functions return. The zero value depends on nothing but the files.
type Script struct {
	Mode Mode
	// Known has an entry for each call whose result shows in the manifests, by its index in Output.Draws.
	Known map[int]Known
	// Found has, as JSON, what lookup finds.
	Found map[Lookup][]byte
}

// Mode is what a random or time function returns when its earlier result is not known.
type Mode uint8

// The modes. The first two are cheap and repeatable, and their output is never deployed.
const (
	// Flat gives a stand-in that depends only on the function and its arguments.
	Flat Mode = iota
	// Distinct gives each call another stand-in of the same length.
	Distinct
	// Real gives what Helm would.
	Real
)

// Known is the earlier result of one call.
type Known struct {
	Func string
	// Values are as in Draw. One that is empty is not known.
	Values []string
	// Check means that the arguments are the earlier ones unless a person changed them, so the result must fit them.
	Check bool
}

// Draw is one call of a random or time function.
type Draw struct {
	Func, Args string
	// Values has the result, or a certificate and its key.
	Values []string
	// Shape is a regular expression for real values.
	Shape string
	// Kept means that the Known result was used, and Unrepeatable that none can be.
	Kept, Unrepeatable bool
}

// Lookup is one call of lookup. An empty Name asks for a list.
type Lookup struct {
	APIVersion, Kind, Namespace, Name string
}

// Checksum is one call of a hash function, after something random was drawn.
type Checksum struct {
	Input, Sum string
}

// Trace is what a job's charts asked of the functions that a Script controls.
type Trace struct {
	Draws     []Draw
	Lookups   []Lookup
	Checksums []Checksum
	// RenewAt is when the first of the certificates is to be replaced.
	RenewAt time.Time
}
