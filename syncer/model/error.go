package model

import (
	"errors"
	"fmt"
)

// Code is the sort of a refused request, for callers to map to a status or an exit code.
type Code int

// The codes. Any error without one is Internal.
const (
	Internal Code = iota
	// Invalid is a request that is wrong in itself.
	Invalid
	// NotFound is an app, object or entry that does not exist.
	NotFound
	// Conflict is a request that does not fit the present state, such as a sync while one runs.
	Conflict
	// Refused is a request that a project, a sync window or the write gate forbids.
	Refused
	// Unavailable is a repository, cluster or store that cannot be reached now.
	Unavailable
	// Unsupported is a request for something that Headway does not have.
	Unsupported
)

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Errorf is fmt.Errorf with a code. The text is fit to show to the caller.
func Errorf(code Code, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

// CodeOf returns the code of the outermost coded error in err.
func CodeOf(err error) Code {
	coded, _ := errors.AsType[codedError](err)
	return coded.code
}

// Fault is an error of something that many apps may depend on, such as a repository or a cluster.
type Fault struct {
	Kind FaultKind
	// Subject is what failed, such as "repository https://git.example/shop". Apps with the same one share a banner.
	Subject string
	Err     error
}

// FaultKind is the kind of thing that has failed.
type FaultKind int

// The kinds of fault.
const (
	// FaultService is a server that a generator asks.
	FaultService FaultKind = iota
	// FaultRepository is a repository or its host.
	FaultRepository
	// FaultCluster is a destination, and FaultControlCluster the cluster that Headway runs in.
	FaultCluster
	FaultControlCluster
	// FaultAPIService is an aggregated API, and FaultWatch the objects of one kind.
	FaultAPIService
	FaultWatch
	FaultSettings
)

func (f *Fault) Error() string { return f.Subject + ": " + f.Err.Error() }

func (f *Fault) Unwrap() error { return f.Err }

// ErrPanic is wrapped by the error of work that panicked.
var ErrPanic = errors.New("hit a bug in Headway")

// IsFault reports whether err wraps a Fault.
func IsFault(err error) bool { return errors.As(err, new(*Fault)) }

type invalidSpecError struct{ error }

func (e invalidSpecError) Unwrap() error { return e.error }

// InvalidSpec marks an error that lies in the Application or its project, and not in git or the cluster.
func InvalidSpec(err error) error { return invalidSpecError{err} }

// IsInvalidSpec reports whether err has that mark.
func IsInvalidSpec(err error) bool { return errors.As(err, new(invalidSpecError)) }
