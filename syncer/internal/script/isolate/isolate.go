// Package isolate runs code that users wrote (jq, Lua, templates) in child processes of this binary,
// under limits on memory and time. Code that passes a limit ends its own process and nothing else.
//
// A package defines a function once, and serves it from init, so that every binary that can call it
// (Headway, or a test) can also be its child:
//
//	var query = isolate.Define("jq", limits, runQuery)
//
//	func init() { query.ServeIfChild() }
//
// No process exists until the first call, and an idle one ends by itself.
package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

// Limits bound one call.
type Limits struct {
	// MemoryBytes covers the whole process.
	MemoryBytes int64
	// CPU is processor time, so that a busy machine fails no call that an idle one passes.
	CPU time.Duration
	// OutputBytes bounds the result as JSON, which the caller's process has to hold.
	OutputBytes int
}

// Key says whose call it is, so that a call that passes a limit delays only its like.
type Key struct {
	// Code identifies what the user wrote. Its calls run one at a time.
	Code string
	// Subject identifies what the code runs for, such as an app. It may be empty.
	Subject string
}

// StoppedError is a call that passed a limit, or whose process died. Its text follows a subject: "the script " + err.
type StoppedError struct {
	Reason string
	// RetryAt is when the call can run again. Until then it fails at once, with this error.
	RetryAt time.Time
}

func (e *StoppedError) Error() string { return e.Reason }

// Func is a function that runs in a child process. In and Out travel through encoding/json.
type Func[In, Out any] struct {
	run     func(In) (Out, error)
	pool    *pool
	breaker breaker
}

// Define starts nothing. The name must be unique in the binary.
func Define[In, Out any](name string, limits Limits, run func(In) (Out, error)) *Func[In, Out] {
	return &Func[In, Out]{run: run, pool: newPool("--isolated="+name, limits)}
}

// Dedicated returns the same function with processes of its own, for calls that wait on the network and must not be
// started twice. Its caller makes one at a time. They get this process's environment, for its proxy and cloud identity,
// and one that is idle is kept for at least keepIdle.
func (f *Func[In, Out]) Dedicated(keepIdle time.Duration) *Func[In, Out] {
	pool := newPool(f.pool.argument, f.pool.limits)
	pool.env, pool.keepIdle = os.Environ(), max(pool.keepIdle, keepIdle)
	return &Func[In, Out]{run: f.run, pool: pool}
}

// ServeIfChild returns at once, unless this process was started for f. Then it answers calls until its input is closed, and exits.
func (f *Func[In, Out]) ServeIfChild() {
	if len(os.Args) != 2 || os.Args[1] != f.pool.argument {
		return
	}
	serve(f.pool.limits, func(request []byte) ([]byte, error) {
		var in In
		if err := json.Unmarshal(request, &in); err != nil {
			return nil, err
		}
		out, err := f.run(in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	})
}

// Call runs the function. It fails with a *StoppedError, with the context's error, or with the text of the function's own error.
func (f *Func[In, Out]) Call(ctx context.Context, key Key, in In) (out Out, err error) {
	request, err := json.Marshal(in)
	if err != nil {
		return out, fmt.Errorf("could not be given its input: %w", err)
	}
	turn, err := f.breaker.begin(ctx, key)
	if err != nil {
		return out, err
	}
	answer, err := f.pool.call(ctx, request, turn.suspect)
	turn.end(err)
	switch {
	case err != nil:
		return out, err
	case answer.Failed:
		return out, errors.New(string(answer.Data))
	}
	err = json.Unmarshal(answer.Data, &out)
	return out, err
}
