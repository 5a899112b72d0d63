// Package script runs Lua on one Kubernetes object, as Argo CD does for health checks and resource actions.
//
// Argo CD's bundled scripts are trusted, and run in this process. Those that users write run in a child
// process, under limits. Neither reaches a file, a process or the environment, or keeps anything between runs.
package script

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"

	"headway/syncer/internal/script/isolate"
)

const (
	// A script counts as slow for slowFor after a run that took slowRun. Most take less than a millisecond.
	slowRun = 25 * time.Millisecond
	slowFor = 10 * time.Minute
	// bundledTimeout is far above what any bundled script takes on any real object.
	bundledTimeout = 10 * time.Second
	maxRemembered  = 1024
)

// Script is one Lua program. It is safe for concurrent use.
type Script struct {
	source string
	// compiled is nil for a user's script, which only the child parses.
	compiled func() (*lua.FunctionProto, error)
	// checked is set once a user's script is known to compile.
	checked   atomic.Bool
	slowUntil atomic.Int64
}

// known holds users' scripts by their source, so that what was learned of one outlives a change of other settings.
var known = lru.New(maxRemembered)

// New returns a script that a user wrote.
func New(source string) *Script {
	key := sha256.Sum256([]byte(source))
	remembered, _ := known.Get(key)
	s, ok := remembered.(*Script)
	if !ok {
		s = &Script{source: source}
		known.Add(key, s)
	}
	return s
}

func trusted(source string) *Script {
	return &Script{source: source, compiled: sync.OnceValues(func() (*lua.FunctionProto, error) { return compile(source) })}
}

// Check returns why a user's script does not compile, if it does not.
func (s *Script) Check() error {
	if s.checked.Load() {
		return nil
	}
	_, err := child.Call(context.Background(), isolate.Key{Code: "check " + s.source}, call{Source: s.source})
	s.checked.Store(err == nil)
	return err
}

// Slow reports whether a recent run took long, or passed a limit.
func (s *Script) Slow() bool { return time.Now().Unix() < s.slowUntil.Load() }

// Run gives the script the globals obj and actionParams, and returns its result as JSON. An empty table that the
// script made is an empty list. A script that passes a limit fails with an *isolate.StoppedError.
func (s *Script) Run(ctx context.Context, obj *unstructured.Unstructured, params map[string]string) (json.RawMessage, error) {
	if s.compiled != nil {
		code, err := s.compiled()
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, bundledTimeout)
		defer cancel()
		return execute(ctx, code, obj.Object, params)
	}
	key := isolate.Key{Code: s.source, Subject: string(obj.GetUID())}
	result, err := child.Call(ctx, key, call{Source: s.source, Object: obj.Object, Params: params})
	_, stopped := errors.AsType[*isolate.StoppedError](err)
	if stopped || result.Took > slowRun {
		s.slowUntil.Store(time.Now().Add(slowFor).Unix())
	}
	switch {
	case stopped:
		return nil, fmt.Errorf("it %w", err)
	case result.Error != "":
		return nil, errors.New(result.Error)
	}
	return result.Value, err
}

// child runs users' scripts. Its processor time is Argo CD's limit.
var child = isolate.Define("lua", isolate.Limits{MemoryBytes: 128 << 20, CPU: time.Second, OutputBytes: 8 << 20}, runInChild)

func init() { child.ServeIfChild() }

// call without an Object only compiles the source.
type call struct {
	Source string
	Object map[string]any
	Params map[string]string
}

// outcome holds the script's own error, since a run that fails can be slow too.
type outcome struct {
	Value json.RawMessage
	Error string
	Took  time.Duration
}

// hasRun is false in a child until its first run, which is slow for reasons that are not the script's.
var hasRun bool

func runInChild(c call) (outcome, error) {
	s := New(c.Source)
	if s.compiled == nil {
		s.compiled = trusted(c.Source).compiled // Here it can harm nothing.
	}
	code, err := s.compiled()
	if err != nil || c.Object == nil {
		return outcome{}, err
	}
	began := isolate.CPUUsed()
	value, err := execute(context.Background(), code, c.Object, c.Params)
	result := outcome{Value: value}
	if hasRun {
		result.Took = isolate.CPUUsed() - began
	}
	if hasRun = true; err != nil {
		result.Error = err.Error()
	}
	return result, nil
}
