// Package scope lets programs such as the demo and the benchmark use the helpers written for tests.
// A helper takes a T; a test passes its *testing.T, and a program passes a Scope.
package scope

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// T is the part of testing.TB that the helpers need.
type T interface {
	Helper()
	Name() string
	Context() context.Context
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Check ends t if err is not nil.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Scope is a T outside a test. It owns whatever is started in it, until Close.
type Scope struct {
	name   string
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	cleanups []func()
	errs     []error
}

// New returns a scope whose context ends with ctx or on Close.
func New(ctx context.Context, name string) *Scope {
	ctx, cancel := context.WithCancel(ctx)
	return &Scope{name: name, ctx: ctx, cancel: cancel}
}

// Run calls f in a new scope, closes it, and returns every failure.
func Run(ctx context.Context, name string, f func(T)) error {
	s := New(ctx, name)
	if err := s.Try(func() { f(s) }); err != nil {
		s.fail(err)
	}
	return s.Close()
}

type fatal struct{ error }

// Try calls f, and returns the error of a Fatalf inside it.
func (s *Scope) Try(f func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fatal:
			err = r.error
		default:
			panic(r)
		}
	}()
	f()
	return nil
}

// Close runs the cleanups, last first, and returns every failure of the scope.
func (s *Scope) Close() error {
	s.cancel()
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		if err := s.Try(cleanup); err != nil {
			s.fail(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.errs...)
}

func (s *Scope) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs = append(s.errs, err)
}

// Helper does nothing: a scope reports no line numbers.
func (s *Scope) Helper() {}

// Name is the name given to New.
func (s *Scope) Name() string { return s.name }

// Context ends just before the cleanups run.
func (s *Scope) Context() context.Context { return s.ctx }

// Logf prints a line on standard error.
func (s *Scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf records a failure for Close to return. Any goroutine may call it.
func (s *Scope) Errorf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

// Fatalf unwinds to the enclosing Try or Run, which must be on the same goroutine.
func (s *Scope) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

// Failed reports whether a failure has been recorded.
func (s *Scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.errs) > 0
}

// Cleanup registers f to run on Close.
func (s *Scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// TempDir makes a directory that Close removes.
func (s *Scope) TempDir() string {
	dir, err := os.MkdirTemp("", "headway-"+s.name+"-")
	Check(s, err)
	s.Cleanup(func() { Check(s, os.RemoveAll(dir)) })
	return dir
}
